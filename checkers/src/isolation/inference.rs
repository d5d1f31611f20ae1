//! Orders the writes that no read orders, wherever the other order would close a forbidden cycle.
//!
//! Version `a` of a key must precede version `b` if `a`'s writer has to take its snapshot before
//! `b`'s commits, or has to commit before some reader of `b` takes its snapshot. Each order found
//! adds dependencies, which may force more, so this repeats until nothing is new. It never guesses:
//! a history that fails only once every combination of the remaining choices is tried gets through.
//!
//! What leads to what is worked out for a batch of versions at a time, a bit each, so memory stays
//! linear. A batch looks only as far along the history as it can find an order that others do not imply.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Level;
use super::batch_set::Set;
use super::dependencies::Dependencies;
use super::graph::{Graph, Shape, group};
use super::transactions::NONE;
use crate::Budget;

/// Why each inferred order of two versions holds.
pub(super) type Causes = FxHashMap<[u32; 2], Cause>;

#[derive(Clone, Copy)]
pub(super) struct Cause {
    /// The reader of the later version that forced it, if the two writers alone did not.
    pub reader: u32,
    /// How many edges there were then.
    pub edges: u32,
}

pub(super) enum Inferred {
    NoCycle,
    Cycle,
    OutOfBudget,
}

/// Adds every forced order to `all`, stopping at the first that closes a cycle.
pub(super) fn infer(
    all: &mut Dependencies,
    level: Level,
    shape: Shape,
    budget: Budget,
    causes: &mut Causes,
) -> Inferred {
    let mut earlier = vec![SmallVec::new(); all.history.versions.len()];
    let (mut steps, mut edge_counts) = (0, vec![all.edges.len()]);
    loop {
        let graph = Graph::new(all, &all.edges, shape);
        let Some(order) = graph.sorted() else {
            // What was inferred from a contradiction would only blur the witness.
            let is_acyclic = |count: &usize| {
                Graph::new(all, &all.edges[..*count], shape)
                    .sorted()
                    .is_some()
            };
            let first = edge_counts.partition_point(is_acyclic);
            all.edges.truncate(edge_counts[first]);
            return Inferred::Cycle;
        };
        let round = Round::new(all, &graph, order, &mut earlier);
        let Some(mut found) = round.run(&mut steps, budget) else {
            return Inferred::OutOfBudget;
        };
        if found.is_empty() {
            return Inferred::NoCycle;
        }
        found.sort_by_key(|(_, reader)| *reader != NONE);
        edge_counts.clear();
        let edges = all.edges.len() as u32;
        for (versions @ [first, second], reader) in found {
            all.order(first, second, level);
            causes.entry(versions).or_insert(Cause { reader, edges });
            edge_counts.push(all.edges.len());
            if all.edges.len() * size_of_val(&all.edges[0]) > budget.bytes {
                return Inferred::OutOfBudget;
            }
        }
    }
}

/// One pass over every batch, on one graph.
struct Round<'a> {
    all: &'a Dependencies<'a>,
    graph: &'a Graph,
    order: Vec<u32>,
    /// The position of each node in that order.
    positions: Vec<u32>,
    /// For each version, those that have been ordered right before it.
    earlier: &'a mut [SmallVec<[u32; 2]>],
    /// For each position, the versions of the batch whose writer's snapshot, or commit, leads to it.
    from_snapshot: Vec<Set>,
    from_commit: Vec<Set>,
    /// For each position, the versions of the batch that precede another of their key whose commit
    /// leads to it. What they would be ordered before there, that other version is ordered before.
    superseded: Vec<Set>,
    /// The positions whose three sets may not be empty.
    touched: Vec<u32>,
    /// The uses of unordered versions, grouped by position, and where each group starts.
    uses: Vec<Use>,
    first_use: Vec<u32>,
    /// For each key of `Dependencies::unordered`, its versions in the batch.
    members: Vec<Set>,
    /// For each version, those of the batch that precede it; and itself, if it is in the batch.
    preceding: Vec<Set>,
    found: Vec<([u32; 2], u32)>,
}

/// The commit of a version's writer, or the snapshot of one of its readers.
#[derive(Clone, Copy)]
struct Use {
    key: u32,
    version: u32,
    is_write: bool,
}

impl<'a> Round<'a> {
    fn new(
        all: &'a Dependencies,
        graph: &'a Graph,
        order: Vec<u32>,
        earlier: &'a mut [SmallVec<[u32; 2]>],
    ) -> Round<'a> {
        let mut positions = vec![0; order.len()];
        (0..)
            .zip(&order)
            .for_each(|(position, node)| positions[*node as usize] = position);
        let mut round = Round {
            all,
            graph,
            from_snapshot: vec![Set::default(); order.len()],
            from_commit: vec![Set::default(); order.len()],
            superseded: vec![Set::default(); order.len()],
            touched: Vec::new(),
            uses: Vec::new(),
            first_use: Vec::new(),
            members: vec![Set::default(); all.unordered.len()],
            preceding: vec![Set::default(); earlier.len()],
            order,
            positions,
            earlier,
            found: Vec::new(),
        };
        (round.first_use, round.uses) = group(round.order.len(), || round.iter_uses());
        round
    }

    /// Returns each use, with its position.
    fn iter_uses(&self) -> impl Iterator<Item = (usize, Use)> {
        let keys = (0..).zip(&self.all.unordered);
        let versions = keys.flat_map(|(key, versions)| versions.iter().map(move |it| (key, *it)));
        versions.flat_map(move |(key, version)| {
            let reads = self.readers(version).map(|it| (self.snapshot(it), false));
            let uses = reads.chain([(self.commit(self.writer(version)), true)]);
            uses.map(move |(position, is_write)| {
                (
                    position,
                    Use {
                        key,
                        version,
                        is_write,
                    },
                )
            })
        })
    }

    fn get_use_range(&self, positions: Range<usize>) -> Range<usize> {
        self.first_use[positions.start] as usize..self.first_use[positions.end] as usize
    }

    fn snapshot(&self, transaction: u32) -> usize {
        self.positions[self.graph.snapshot(transaction) as usize] as usize
    }

    fn commit(&self, transaction: u32) -> usize {
        self.positions[self.graph.commit(transaction) as usize] as usize
    }

    fn writer(&self, version: u32) -> u32 {
        self.all.history.version(version).writer
    }

    fn readers(&self, version: u32) -> impl Iterator<Item = u32> + use<'a> {
        let reads = self
            .all
            .readers(self.all.history.version(version).key, version);
        reads.iter().map(|read| read.reader)
    }

    fn run(mut self, steps: &mut u64, budget: Budget) -> Option<Vec<([u32; 2], u32)>> {
        let mut last_positions = vec![0; self.members.len()];
        for position in 0..self.order.len() {
            for it in &self.uses[self.get_use_range(position..position + 1)] {
                last_positions[it.key as usize] = position;
            }
        }
        let writes = self.uses.iter().filter(|it| it.is_write);
        let sources = Vec::from_iter(writes.map(|it| (it.key as usize, it.version)));
        // The latest come first, so that an order which they imply is not added again.
        for batch in sources.rchunks(Set::CAPACITY) {
            for (member, (key, _)) in batch.iter().enumerate() {
                self.members[*key].add(Set::of(member));
            }
            let limit = 1 + batch.iter().map(|(key, _)| last_positions[*key]).max()?;
            let window = self.spread(batch, limit);
            *steps += window.len() as u64;
            self.order_window(batch, window);
            for (key, _) in batch {
                self.members[*key] = Set::default();
            }
            for position in self.touched.drain(..) {
                for sets in [
                    &mut self.from_snapshot,
                    &mut self.from_commit,
                    &mut self.superseded,
                ] {
                    sets[position as usize] = Set::default();
                }
            }
            if *steps > budget.steps || budget.is_overdue() || self.found.len() > budget.bytes / 64
            {
                return None;
            }
        }
        Some(self.found)
    }

    /// Marks what the batch leads to, until every version of it is superseded or the position is
    /// `limit`. Returns the positions whose sets are complete.
    fn spread(&mut self, batch: &[(usize, u32)], limit: usize) -> Range<usize> {
        let (mut start, mut end) = (usize::MAX, 0);
        for (member, (_, version)) in batch.iter().enumerate() {
            let writer = self.writer(*version);
            let (snapshot, commit) = (self.snapshot(writer), self.commit(writer));
            self.from_snapshot[snapshot].add(Set::of(member));
            self.from_commit[commit].add(Set::of(member));
            self.touched.extend([snapshot as u32, commit as u32]);
            (start, end) = (start.min(snapshot), end.max(commit + 1));
        }
        let mut position = start;
        while position < end {
            let (from_snapshot, from_commit) =
                (self.from_snapshot[position], self.from_commit[position]);
            if from_snapshot.last().is_some() {
                let superseded = self.get_superseded_after(batch, position);
                let is_live = from_snapshot.without(superseded).last().is_some();
                for arc in self.graph.arcs(self.order[position]) {
                    let next = self.positions[arc.to as usize] as usize;
                    if next < limit {
                        if self.from_snapshot[next].last().is_none() {
                            self.touched.push(next as u32);
                        }
                        self.from_snapshot[next].add(from_snapshot);
                        self.from_commit[next].add(from_commit);
                        self.superseded[next].add(superseded);
                        end = if is_live { end.max(next + 1) } else { end };
                    }
                }
            }
            position += 1;
        }
        start..end
    }

    /// Returns the versions of the batch that are superseded at every successor of `position`.
    fn get_superseded_after(&self, batch: &[(usize, u32)], position: usize) -> Set {
        let mut superseded = self.superseded[position];
        for it in &self.uses[self.get_use_range(position..position + 1)] {
            if it.is_write {
                let preceding = self.from_snapshot[position].within(self.members[it.key as usize]);
                superseded.add(preceding.without_last_if(|last| batch[last].1 == it.version));
            }
        }
        superseded
    }

    /// Orders the batch before the versions of its keys that are used in `window`.
    fn order_window(&mut self, batch: &[(usize, u32)], window: Range<usize>) {
        let uses = self.uses[self.get_use_range(window)].iter();
        let uses = uses.filter(|it| self.members[it.key as usize].last().is_some());
        let mut used = Vec::from_iter(uses.map(|it| (it.key, it.version)));
        used.sort_unstable();
        used.dedup();
        for of_key in used.chunk_by(|one, other| one.0 == other.0) {
            let versions = of_key.iter().map(|(_, version)| *version);
            self.order_key(batch, self.members[of_key[0].0 as usize], versions.clone());
            versions.for_each(|it| self.preceding[it as usize] = Set::default());
        }
    }

    /// The batch's versions whose writers commit before this transaction's snapshot.
    fn visible_to(&self, batch: &[(usize, u32)], members: Set, reader: u32) -> Set {
        let visible = self.from_commit[self.snapshot(reader)].within(members);
        // A transaction that is one node leads to itself, and is then the latest that does.
        visible.without_last_if(|last| self.writer(batch[last].1) == reader)
    }

    /// Orders the `members` of the batch, which are of one key, before that key's other versions.
    fn order_key(
        &mut self,
        batch: &[(usize, u32)],
        members: Set,
        versions: impl Iterator<Item = u32> + Clone,
    ) {
        let directly = |round: &Self, version| {
            round.from_snapshot[round.commit(round.writer(version))].within(members)
        };
        for version in versions.clone() {
            let mut preceding = directly(self, version);
            self.readers(version)
                .for_each(|reader| preceding.add(self.visible_to(batch, members, reader)));
            self.preceding[version as usize] = preceding;
        }
        for version in versions {
            let known = self.earlier[version as usize]
                .iter()
                .map(|it| self.preceding[*it as usize]);
            let mut left = known.fold(self.preceding[version as usize], Set::without);
            while let Some(member) = left.last() {
                let first = batch[member].1;
                left = left.without(Set::of(member));
                if first != version {
                    let holds = |set: Set| set.within(Set::of(member)).last().is_some();
                    let forces = |reader: &u32| holds(self.visible_to(batch, members, *reader));
                    let reader = match holds(directly(self, version)) {
                        true => None,
                        false => self.readers(version).find(forces),
                    };
                    self.found.push(([first, version], reader.unwrap_or(NONE)));
                    self.earlier[version as usize].push(first);
                    left = left.without(self.preceding[first as usize]);
                }
            }
        }
    }
}
