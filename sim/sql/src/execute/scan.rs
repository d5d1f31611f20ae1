//! Reads a table, leaving the SIREAD locks and finding the conflicts that PostgreSQL would.
//!
//! A sequential scan locks the table, and tests the visibility of a page of versions at a time. An index scan locks
//! each leaf page that it visits, and each version that it returns.

use std::ops::Range;

use smallvec::SmallVec;

use super::Action;
use super::evaluate::Current;
use super::run::Run;
use crate::error::Fallible;
use crate::locking::{SerialId, Target};
use crate::plan::{Expr, IndexPath, Path, ScanOrder, Source, TableScan};
use crate::schema::TableId;
use crate::state::State;
use crate::storage::{Edge, Key, NO_XID, Position, Snapshot, Status, Tid, Version, View};
use crate::{Datum, Serializability};

/// Each list is kept in reverse, and taken from its end.
pub struct Scan {
    table: TableId,
    view: View,
    /// The reader in SSI, with its transaction's snapshot, which decides who is concurrent.
    serial: Option<(SerialId, Snapshot)>,
    unread: Unread,
    /// Index entries whose versions have yet to be visited.
    roots: SmallVec<[Tid; 4]>,
    visible: SmallVec<[Tid; 4]>,
}

enum Unread {
    Tids(Range<Tid>),
    Ranges {
        index: usize,
        order: ScanOrder,
        ranges: SmallVec<[Range<Position>; 1]>,
    },
}

impl Run<'_> {
    pub async fn open_scan(&mut self, source: &Source, plan: &TableScan) -> Fallible<Scan> {
        let (backend, table) = (self.backend, plan.table.id);
        let unread = match &plan.path {
            Path::Sequential => Unread::Tids(0..0),
            Path::Index(path) => Unread::Ranges {
                index: path.index,
                order: path.order,
                ranges: self.compute_ranges(path).await?,
            },
            Path::Ctid(ctid) => {
                let ctid = self.value(ctid).await?;
                let tid = backend.state().tables[table as usize].heap.at(&ctid);
                Unread::Tids(tid.map_or(0..0, |it| it..it.saturating_add(1)))
            }
        };
        backend.step(Action::Read(table)).await;
        let mut snapshot = self.snapshot;
        if backend.state().uses_claims(backend.session) {
            Box::pin(backend.claim_read(table, self.build_claim(source, plan), plan.for_update))
                .await?;
            snapshot = backend.state().transactions.snapshot();
        }
        let state = &mut *backend.state();
        let own = state.transaction(backend.session);
        let view = View {
            snapshot,
            xid: own.xid,
            command: own.command,
        };
        let mut scan = Scan {
            table,
            view,
            serial: own.serial.zip(own.snapshot),
            unread,
            roots: SmallVec::new(),
            visible: SmallVec::new(),
        };
        if let Path::Sequential = plan.path {
            scan.unread = Unread::Tids(0..state.tables[table as usize].heap.end());
            scan.lock(state, Target::table(table));
        }
        Ok(scan)
    }

    /// What a scan locks under two-phase locking.
    fn build_claim(&self, source: &Source, plan: &TableScan) -> Vec<Expr> {
        let exact = self.backend.state().config.serializability == Serializability::PredicateLocks;
        let conditions = source
            .on
            .iter()
            .enumerate()
            .filter(|(index, _)| exact || plan.keyed.contains(index));
        conditions
            .filter_map(|(_, it)| self.bindings().close(it, source.slot))
            .collect()
    }

    /// The parts of the index to read, the first last. A comparison with NULL matches nothing.
    async fn compute_ranges(
        &mut self,
        path: &IndexPath,
    ) -> Fallible<SmallVec<[Range<Position>; 1]>> {
        let mut prefixes = SmallVec::<[Key; 1]>::from_buf([Key::new()]);
        for choices in &path.equal {
            if let [only] = &choices[..] {
                let value = self.value(only).await?;
                prefixes.iter_mut().for_each(|it| it.push(value.clone()));
                continue;
            }
            let mut values = self.values(choices).await?;
            values.sort_unstable();
            values.dedup();
            super::run::limit_rows(prefixes.len() * values.len())?;
            prefixes = prefixes
                .iter()
                .flat_map(|prefix| values.iter().map(|it| extend_key(prefix, it)))
                .collect();
        }
        let (mut lower, mut upper) = (None, None);
        for (bound, inclusive) in &path.lower {
            lower = lower.max(Some((
                self.value(bound).await?,
                if *inclusive {
                    Edge::Before
                } else {
                    Edge::After
                },
            )));
            upper = Some((Datum::Null, Edge::Before));
        }
        for (bound, inclusive) in &path.upper {
            let bound = (
                self.value(bound).await?,
                if *inclusive {
                    Edge::After
                } else {
                    Edge::Before
                },
            );
            if bound.0.is_null() {
                prefixes.clear();
            }
            upper = upper.into_iter().chain([bound]).min();
        }
        let position = |prefix: &Key, bound: &Option<(Datum, Edge)>, otherwise| match bound {
            Some((value, edge)) => Position(extend_key(prefix, value), *edge),
            None => Position(prefix.clone(), otherwise),
        };
        let prefixes = prefixes.iter().filter(|it| !it.iter().any(Datum::is_null));
        let ranges = prefixes
            .map(|it| position(it, &lower, Edge::Before)..position(it, &upper, Edge::After));
        let mut ranges: SmallVec<_> = ranges.filter(|it| it.start < it.end).collect();
        if path.order != ScanOrder::Backward {
            ranges.reverse();
        }
        Ok(ranges)
    }
}

fn extend_key(prefix: &Key, value: &Datum) -> Key {
    prefix.iter().chain([value]).cloned().collect()
}

impl Scan {
    pub fn next(&mut self, state: &mut State) -> Fallible<Option<Current>> {
        loop {
            let heap = &state.tables[self.table as usize].heap;
            if let Some(tid) = self.visible.pop() {
                let Some(version) = heap.get(tid) else {
                    continue;
                };
                return Ok(Some(Current::stored(heap, tid, version.row.clone())));
            }
            match (&mut self.unread, self.roots.last()) {
                (&mut Unread::Ranges { order, index, .. }, Some(&root)) => {
                    let batch = if order == ScanOrder::Heap {
                        heap.get_page_tids(root)
                    } else {
                        root..root + 1
                    };
                    while let Some(&root) = self.roots.last().filter(|it| batch.contains(it)) {
                        self.roots.pop();
                        self.visit_entry(state, index, order, root)?;
                    }
                }
                (Unread::Ranges { ranges, .. }, None) if !ranges.is_empty() => {
                    self.read_leaves(state)
                }
                (Unread::Tids(tids), _) if tids.start < tids.end => {
                    let page = tids.start..heap.get_page_tids(tids.start).end.min(tids.end);
                    tids.start = page.end;
                    for tid in page {
                        self.visit_version(state, tid)?;
                    }
                }
                _ => return Ok(None),
            }
            self.visible.reverse();
        }
    }

    /// Reads the next leaf page or, for a bitmap scan, all of them.
    fn read_leaves(&mut self, state: &mut State) {
        while let Unread::Ranges {
            index,
            order,
            ranges,
        } = &mut self.unread
            && let Some(range) = ranges.last_mut()
        {
            let (index, order) = (*index, *order);
            let visit = state.tables[self.table as usize].indexes[index]
                .visit(range, order == ScanOrder::Backward);
            match (visit.as_ref().and_then(|it| it.rest), order) {
                (Some(edge), ScanOrder::Backward) => range.end = edge.clone(),
                (Some(edge), _) => range.start = edge.clone(),
                (None, _) => drop(ranges.pop()),
            }
            if let Some(visit) = &visit {
                self.roots.extend(visit.entries.iter().map(|(_, tid)| *tid));
            }
            // An index with no page yet can only be locked whole.
            let target = visit.map_or(Target::index(self.table, index), |it| {
                Target::index_page(self.table, index, it.page)
            });
            if self.serial.is_some() && !state.mutated("index-gaps-unlocked") {
                self.lock(state, target);
            }
            match order {
                ScanOrder::Heap => {}
                ScanOrder::Forward => return self.roots.reverse(),
                ScanOrder::Backward => return,
            }
        }
        self.roots.sort_unstable_by(|a, b| b.cmp(a));
    }

    /// Visits the chain that an entry of `index` points to. An index scan, unlike a bitmap scan, kills an
    /// entry whose versions are all dead. PostgreSQL then skips it, so a doomed reader does not fail there.
    fn visit_entry(
        &mut self,
        state: &mut State,
        index: usize,
        order: ScanOrder,
        root: Tid,
    ) -> Fallible<()> {
        let (table, index_bit) = (self.table as usize, 1_u32.unbounded_shl(index as u32));
        let is_killed = |it: &Version| it.killed_entries & index_bit != 0;
        if self.serial.is_some() && state.tables[table].heap.get(root).is_some_and(is_killed) {
            state.versions_read += state.tables[table].heap.chain(root).count() as u64;
            return Ok(());
        }
        self.visit_chain(state, root)?;
        if self.visible.is_empty()
            && order != ScanOrder::Heap
            && state.is_chain_dead(self.table, root)
            && let Some(version) = state.tables[table].heap.get_mut(root)
        {
            version.killed_entries |= index_bit;
        }
        Ok(())
    }

    fn visit_chain(&mut self, state: &mut State, root: Tid) -> Fallible<()> {
        let mut next = state.tables[self.table as usize]
            .heap
            .chain(root)
            .next()
            .map(|(tid, _)| tid);
        while let Some(tid) = next {
            if self.visit_version(state, tid)? {
                break;
            }
            let heap = &state.tables[self.table as usize].heap;
            let successor = heap.get(tid).and_then(|it| heap.successor(it));
            next = successor
                .filter(|(_, it)| it.root == root)
                .map(|(tid, _)| tid);
        }
        Ok(())
    }

    /// Lists a version if it is visible, and says whether it is.
    #[inline]
    fn visit_version(&mut self, state: &mut State, tid: Tid) -> Fallible<bool> {
        let heap = &state.tables[self.table as usize].heap;
        let Some(version) = heap.get(tid) else {
            return Ok(false);
        };
        state.versions_read += 1;
        let visible = state.transactions.is_visible(version, self.view);
        if visible {
            self.visible.push(tid);
        }
        let Some((reader, snapshot)) = self.serial else {
            return Ok(visible);
        };
        state.ssi.check_doom(reader)?;
        let (target, own) = (
            Target::row(self.table, heap.page(tid), tid),
            state.transactions.is_own(version.xmin, self.view.xid),
        );
        let writer = if visible {
            version.updater
        } else {
            version.xmin
        };
        if writer != NO_XID
            && !state.transactions.had_ended(writer, snapshot)
            && !state.transactions.is(writer, Status::Aborted)
            && let Some(writer) = state.transactions.entry(writer).serial
            && !state.mutated("newer-versions-ignored")
        {
            state.ssi.read_past(reader, writer)?;
        }
        if visible && !own {
            self.lock(state, target);
        }
        Ok(visible)
    }

    fn lock(&self, state: &mut State, target: Target) {
        if self
            .serial
            .is_some_and(|(reader, _)| state.ssi.read(reader, target))
        {
            state.probe("siread-promoted");
        }
    }
}
