//! The anomalies that one read or two show with no cycle, and the reads that are left to order.

use std::ops::Range;

use super::transactions::{Datatype, NONE, Step, TransactionStatus, Transactions};
use super::{Base, Level};
use crate::Anomaly;

/// A read of what other transactions wrote.
#[derive(Clone, Copy)]
pub(super) struct Read {
    pub key: u32,
    /// The latest version that it saw.
    pub version: u32,
    pub reader: u32,
    /// The reader's last write to the key, if it went on to make one.
    pub overwrite: u32,
}

/// What the reads of a history show.
pub(super) struct Reads<'a> {
    history: &'a Transactions,
    level: Level,
    /// The first anomaly of each kind.
    pub anomalies: Vec<Anomaly>,
    /// For each transaction, whether it is known to have committed.
    pub committed: Vec<bool>,
    pub external: Vec<Read>,
    /// For each version, the last read that held it, counting from one.
    met_in: Vec<u32>,
    count: u32,
}

/// What the transaction being walked has done to one key.
#[derive(Clone)]
struct Touch {
    transaction: u32,
    written: u32,
    /// Its first read of what others wrote, and the place of its latest in [`Reads::external`].
    seen: Option<Range<u32>>,
    read: u32,
}

impl<'a> Reads<'a> {
    pub fn of(history: &'a Transactions, level: Level) -> Reads<'a> {
        let mut reads = Reads {
            history,
            level,
            anomalies: Vec::new(),
            committed: history
                .all
                .iter()
                .map(|it| it.status == TransactionStatus::Committed)
                .collect(),
            external: Vec::new(),
            met_in: vec![0; history.versions.len()],
            count: 0,
        };
        let untouched = Touch {
            transaction: NONE,
            written: NONE,
            seen: None,
            read: NONE,
        };
        let mut touches = vec![untouched.clone(); history.keys.len()];
        for transaction in 0..history.all.len() as u32 {
            for step in history.steps(transaction) {
                let (Step::Read { key, .. } | Step::Write { key, .. }) = *step;
                let touch = &mut touches[key as usize];
                if touch.transaction != transaction {
                    *touch = Touch {
                        transaction,
                        ..untouched.clone()
                    };
                }
                match step {
                    Step::Read { seen, .. } => reads.read(key, seen, touch),
                    Step::Write { version, .. } => {
                        touch.written = *version;
                        if let Some(read) = reads.external.get_mut(touch.read as usize) {
                            read.overwrite = *version;
                        }
                    }
                }
            }
        }
        reads
    }

    fn report(
        &mut self,
        from: Base,
        kind: &str,
        transactions: [u32; 2],
        summary: impl FnOnce() -> String,
    ) {
        if self.level.base >= from && self.anomalies.iter().all(|it| it.kind != kind) {
            let cited = transactions.into_iter().filter(|it| *it != NONE);
            let summary = format!("{kind}, {}", summary());
            self.anomalies.push(Anomaly::new(
                kind,
                summary,
                cited.map(|it| self.history.id(it)),
            ));
        }
    }

    fn read(&mut self, key: u32, range: &Range<u32>, touch: &mut Touch) {
        let (history, reader) = (self.history, touch.transaction);
        let seen = history.seen(range);
        let what = || {
            format!(
                "op {} read {} as {}",
                history.id(reader),
                history.key_name(key),
                history.result(seen)
            )
        };
        self.check_versions(reader, seen, what);
        let is_ordered =
            history.datatype == Datatype::Register || self.check_prefix(key, reader, seen, what);

        let (mut foreign, mut own) = (seen, touch.written);
        while own != NONE {
            let Some(rest) = foreign.strip_suffix(&[own]) else {
                let summary = || {
                    format!(
                        "a transaction missed its own write: {} after writing {}",
                        what(),
                        history.value(touch.written)
                    )
                };
                return self.report(Base::ReadCommitted, "internal", [reader, NONE], summary);
            };
            if history.datatype == Datatype::Register {
                return;
            }
            (foreign, own) = (rest, history.version(own).previous);
        }
        if let Some(early) = foreign
            .iter()
            .find(|it| history.version(**it).writer == reader)
        {
            let summary = || {
                format!(
                    "a read from the future: {} before it wrote {}",
                    what(),
                    history.value(*early)
                )
            };
            return self.report(Base::ReadCommitted, "future-read", [reader, NONE], summary);
        }
        let version = foreign.last().copied().unwrap_or(NONE);
        if let Some(latest) = history
            .versions
            .get(version as usize)
            .filter(|it| !it.is_final)
        {
            let summary = || {
                format!(
                    "intermediate read: {}, but op {} wrote the key again after {}",
                    what(),
                    history.id(latest.writer),
                    history.value(version)
                )
            };
            self.report(Base::ReadCommitted, "G1b", [latest.writer, reader], summary);
        }
        match touch.seen.as_ref().map(|first| history.seen(first)) {
            None => touch.seen = Some(range.start..range.start + foreign.len() as u32),
            Some(first) if first == foreign => return,
            Some(first) => {
                let summary = || {
                    format!(
                        "non-repeatable read: {}, having found {} before",
                        what(),
                        history.result(first)
                    )
                };
                self.report(Base::SnapshotIsolation, "internal", [reader, NONE], summary);
            }
        }
        if is_ordered {
            touch.read = self.external.len() as u32;
            self.external.push(Read {
                key,
                version,
                reader,
                overwrite: touch.written,
            });
        }
    }

    /// Each version seen was written, by a transaction that committed, once and in its order.
    fn check_versions(&mut self, reader: u32, seen: &[u32], what: impl Fn() -> String) {
        let history = self.history;
        self.count += 1;
        for &number in seen {
            let version = history.version(number);
            let (writer, value) = (version.writer, || history.value(number));
            if std::mem::replace(&mut self.met_in[number as usize], self.count) == self.count {
                let summary = || {
                    format!(
                        "a write applied twice: {}, with {} repeated",
                        what(),
                        value()
                    )
                };
                self.report(
                    Base::ReadUncommitted,
                    "duplicate-elements",
                    [writer, reader],
                    summary,
                );
            }
            match history.all.get(writer as usize).map(|it| it.status) {
                None => {
                    let summary = || {
                        format!(
                            "garbage read: {}, but nobody wrote {} to it",
                            what(),
                            value()
                        )
                    };
                    self.report(
                        Base::ReadUncommitted,
                        "never-written",
                        [reader, NONE],
                        summary,
                    );
                }
                Some(TransactionStatus::Aborted) => {
                    let summary = || {
                        format!(
                            "aborted read: {}, but op {}, which wrote {}, failed",
                            what(),
                            history.id(writer),
                            value()
                        )
                    };
                    self.report(Base::ReadCommitted, "G1a", [writer, reader], summary);
                }
                Some(TransactionStatus::Unknown) if self.level.base >= Base::ReadCommitted => {
                    self.committed[writer as usize] = true
                }
                Some(_) => {}
            }
            if history.datatype == Datatype::List
                && self
                    .met_in
                    .get(version.previous as usize)
                    .is_some_and(|met| *met != self.count)
            {
                let summary = || {
                    format!(
                        "a torn transaction: {}, but op {} appended {} before {}",
                        what(),
                        history.id(writer),
                        history.value(version.previous),
                        value()
                    )
                };
                self.report(
                    Base::ReadCommitted,
                    "incompatible-order",
                    [writer, reader],
                    summary,
                );
            }
        }
    }

    /// A list only grows, so every read of it starts the longest.
    fn check_prefix(
        &mut self,
        key: u32,
        reader: u32,
        seen: &[u32],
        what: impl Fn() -> String,
    ) -> bool {
        let history = self.history;
        let key = &history.keys[key as usize];
        let (longest, other) = (history.seen(&key.longest), key.longest_reader);
        let is_prefix = longest.starts_with(seen);
        if !is_prefix {
            let summary = || {
                format!(
                    "diverging reads: {} and op {} as {}, and neither starts the other",
                    what(),
                    history.id(other),
                    history.result(longest)
                )
            };
            self.report(
                Base::ReadCommitted,
                "incompatible-order",
                [reader, other],
                summary,
            );
        }
        is_prefix
    }

    /// Finds two transactions that overwrote the version that both read. `readers` all read one.
    pub fn check_lost_update(&mut self, readers: &[Read]) {
        let history = self.history;
        let mut writers = readers.iter().filter(|read| read.overwrite != NONE);
        if let Some(first) = writers.next()
            && let Some(second) = writers.find(|read| read.reader != first.reader)
        {
            let summary = || {
                let [one, other] = [first, second].map(|read| history.id(read.reader));
                format!(
                    "an overwritten update: op {one} and op {other} both read the same state of {}, and both wrote it",
                    history.key_name(first.key)
                )
            };
            self.report(
                Base::SnapshotIsolation,
                "lost-update",
                [first.reader, second.reader],
                summary,
            );
        }
    }
}
