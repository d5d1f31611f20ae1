//! The orders between committed transactions that their reads and writes force.
//!
//! Their number is linear in the history. Where many transactions all precede many others, the
//! edges pass through a *junction*: a node that is no transaction.

use super::reads::{Read, Reads};
use super::transactions::{Datatype, NONE, TransactionStatus, Transactions};
use super::{Base, Level, Order};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// The later overwrote what the earlier wrote.
    WriteWrite,
    /// The later read what the earlier wrote.
    WriteRead,
    /// An anti-dependency: the later overwrote what the earlier read.
    ReadWrite,
    Process,
    RealTime,
}

#[derive(Clone, Copy)]
pub(super) struct Dependency {
    pub from: u32,
    pub to: u32,
    pub kind: Kind,
    /// The version that `from` wrote or read, and the one that `to` did.
    pub versions: [u32; 2],
}

pub(super) struct Dependencies<'a> {
    pub history: &'a Transactions,
    pub edges: Vec<Dependency>,
    /// Transactions, then junctions.
    pub nodes: u32,
    /// For each key with several, the committed final writes whose order no read shows.
    pub unordered: Vec<Vec<u32>>,
    /// Reads, grouped by key and version, and where the readers of each version start.
    reads: Vec<Read>,
    first_read: Vec<u32>,
}

impl<'a> Dependencies<'a> {
    pub fn of(history: &'a Transactions, reads: &mut Reads, level: Level) -> Dependencies<'a> {
        // The initial state of a key counts as one more version.
        let slot = |read: &Read| match read.version {
            NONE => history.versions.len() + read.key as usize,
            version => version as usize,
        };
        let external = std::mem::take(&mut reads.external);
        let (first_read, sorted) =
            super::graph::group(history.versions.len() + history.keys.len(), || {
                external.iter().map(|read| (slot(read), *read))
            });
        for readers in sorted.chunk_by(|one, other| slot(one) == slot(other)) {
            reads.check_lost_update(readers);
        }
        let mut all = Dependencies {
            history,
            edges: Vec::new(),
            nodes: history.all.len() as u32,
            unordered: Vec::new(),
            reads: sorted,
            first_read,
        };
        let is_committed = |version: u32| {
            reads
                .committed
                .get(history.version(version).writer as usize)
                == Some(&true)
        };
        if level.base >= Base::ReadCommitted {
            for read in external
                .iter()
                .filter(|read| read.version != NONE && is_committed(read.version))
            {
                all.add(
                    history.version(read.version).writer,
                    Kind::WriteRead,
                    read.reader,
                    [read.version; 2],
                );
            }
        }
        let mut is_listed = vec![false; history.versions.len()];
        for (key, entry) in (0..).zip(&history.keys) {
            let mut latest = NONE;
            if history.datatype == Datatype::List {
                for &version in history.seen(&entry.longest) {
                    if !std::mem::replace(&mut is_listed[version as usize], true)
                        && is_committed(version)
                    {
                        all.order(latest, version, level);
                        latest = version;
                    }
                }
            }
            let is_open = |it: &u32| {
                !is_listed[*it as usize] && history.version(*it).is_final && is_committed(*it)
            };
            all.order_after(
                key,
                latest,
                entry.versions.iter().copied().filter(is_open).collect(),
                level,
            );
        }
        all.add_time(&reads.committed, level.order);
        all
    }

    pub fn is_junction(&self, node: u32) -> bool {
        node as usize >= self.history.all.len()
    }

    /// Those that read this version of the key, which may be its initial state.
    pub fn readers(&self, key: u32, version: u32) -> &[Read] {
        &self.reads[self.reader_range(key, version)]
    }

    fn reader_range(&self, key: u32, version: u32) -> std::ops::Range<usize> {
        let slot = match version {
            NONE => self.history.versions.len() + key as usize,
            version => version as usize,
        };
        self.first_read[slot] as usize..self.first_read[slot + 1] as usize
    }

    fn add(&mut self, from: u32, kind: Kind, to: u32, versions: [u32; 2]) {
        if from != to {
            self.edges.push(Dependency {
                from,
                to,
                kind,
                versions,
            });
        }
    }

    fn junction(&mut self) -> u32 {
        self.nodes += 1;
        self.nodes - 1
    }

    /// Records that one version of a key comes before another.
    pub fn order(&mut self, earlier: u32, later: u32, level: Level) {
        let (key, writer) = (
            self.history.version(later).key,
            self.history.version(later).writer,
        );
        self.order_writers(earlier, later);
        if level.has_snapshots() {
            for read in self.reader_range(key, earlier) {
                self.add(
                    self.reads[read].reader,
                    Kind::ReadWrite,
                    writer,
                    [earlier, later],
                );
            }
        }
    }

    /// Records that each of the `open` versions comes after `latest`, in an order not yet known.
    fn order_after(&mut self, key: u32, latest: u32, open: Vec<u32>, level: Level) {
        let history = self.history;
        let readers = self.reader_range(key, latest);
        if open.len().min(readers.len()) <= 2 || !level.has_snapshots() {
            open.iter()
                .for_each(|version| self.order(latest, *version, level));
        } else {
            // A reader that also writes would reach itself through the junction, so it goes round
            // it. Any second one is a lost update, which is already reported.
            let (junction, mut overwriter) = (self.junction(), None);
            for read in readers {
                match self.reads[read] {
                    Read {
                        reader,
                        overwrite: NONE,
                        ..
                    } => self.add(reader, Kind::ReadWrite, junction, [latest, NONE]),
                    Read { reader, .. } => overwriter = Some(reader),
                }
            }
            for &version in &open {
                let writer = history.version(version).writer;
                self.order_writers(latest, version);
                for from in overwriter.into_iter().chain([junction]) {
                    self.add(from, Kind::ReadWrite, writer, [latest, version]);
                }
            }
        }
        if open.len() > 1 {
            self.unordered.push(open);
        }
    }

    fn order_writers(&mut self, earlier: u32, later: u32) {
        if earlier != NONE {
            let [from, to] = [earlier, later].map(|it| self.history.version(it).writer);
            self.add(from, Kind::WriteWrite, to, [earlier, later]);
        }
    }

    /// Adds the order of each process, and of real time. Only an acknowledged transaction precedes
    /// others: one with an unknown outcome may commit at any later time.
    fn add_time(&mut self, committed: &[bool], order: Order) {
        if order == Order::Any {
            return;
        }
        let history = self.history;
        let mut events = Vec::with_capacity(2 * history.all.len());
        for (number, it) in (0..)
            .zip(&history.all)
            .filter(|(number, _)| committed[*number as usize])
        {
            events.push((it.interval.invoked, false, number));
            if it.status == TransactionStatus::Committed {
                events.push((it.interval.completed.max(it.interval.invoked), true, number));
            }
        }
        events.sort_unstable();
        let mut last_of_process = vec![NONE; history.all.len()];
        // The junction that everything completed so far leads to, and whether anything follows it.
        let (mut now, mut is_followed) = (NONE, true);
        for (_, is_completion, number) in events {
            let last = &mut last_of_process[history.transaction(number).process as usize];
            if is_completion {
                *last = number;
            } else if *last != NONE {
                self.add(*last, Kind::Process, number, [NONE; 2]);
            }
            if order == Order::RealTime && is_completion {
                if std::mem::take(&mut is_followed) {
                    let before = std::mem::replace(&mut now, self.junction());
                    if before != NONE {
                        self.add(before, Kind::RealTime, now, [NONE; 2]);
                    }
                }
                self.add(number, Kind::RealTime, now, [NONE; 2]);
            } else if now != NONE {
                self.add(now, Kind::RealTime, number, [NONE; 2]);
                is_followed = true;
            }
        }
    }
}
