//! Runs SELECT and VALUES a row at a time, so that LIMIT and EXISTS read and lock no more than
//! they need. Rows are sorted, then locked, then counted against the limit.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::Action;
use super::evaluate::{Current, Stop};
use super::join::{Loops, SavedSlots};
use super::run::{Run, limit_rows};
use super::write::raise_concurrent_change;
use crate::error::{Fallible, raise};
use crate::locking::{RowId, RowLockResult};
use crate::plan::{
    Access, Expr, Grouping, JoinKind, Path, Query, RowMark, ScanOrder, Select, Slots, Source,
};
use crate::syntax::tree::Aggregate;
use crate::types::{Row, accumulate, compare_in_direction};
use crate::{Datum, Type};

#[allow(clippy::large_enum_variant, reason = "there is one for each query")]
pub enum Cursor<'a> {
    Values(std::slice::Iter<'a, Vec<Expr>>),
    Select(Selection<'a>),
}

pub struct Selection<'a> {
    select: &'a Select,
    loops: Loops<'a>,
    /// How many rows to skip and then to return, once that is known.
    window: Option<(u64, u64)>,
    /// All the rows, if they had to be grouped or sorted.
    sorted_rows: Option<std::vec::IntoIter<(Vec<Datum>, SavedSlots)>>,
    /// Whether the current row has the same sort keys as the next.
    is_tied: bool,
    seen: BTreeSet<Vec<Datum>>,
}

impl<'a> Cursor<'a> {
    pub fn new(query: &'a Query) -> Cursor<'a> {
        match query {
            Query::Values(rows) => Cursor::Values(rows.iter()),
            Query::Select(select) => Cursor::Select(Selection {
                select,
                loops: Loops::new(&select.from),
                window: None,
                sorted_rows: None,
                is_tied: false,
                seen: BTreeSet::new(),
            }),
            Query::Modify(_) => unreachable!("only a whole statement or a WITH query writes"),
        }
    }

    pub async fn next(&mut self, run: &mut Run<'a>) -> Fallible<Option<Vec<Datum>>> {
        match self {
            Cursor::Select(selection) => selection.next(run).await,
            Cursor::Values(rows) => match rows.next() {
                Some(row) => run.values(row).await.map(Some),
                None => Ok(None),
            },
        }
    }
}

impl<'a> Selection<'a> {
    async fn next(&mut self, run: &mut Run<'a>) -> Fallible<Option<Vec<Datum>>> {
        let select = self.select;
        let (mut offset_count, remaining_count) = match self.window {
            Some(window) => window,
            None => (
                run.count(select.offset.as_ref(), "2201X", "OFFSET")
                    .await?
                    .unwrap_or(0),
                run.count(select.limit.as_ref(), "2201W", "LIMIT")
                    .await?
                    .unwrap_or(u64::MAX),
            ),
        };
        while remaining_count > 0 && self.advance(run).await? {
            let mut output = run.values(&select.outputs).await?;
            if !select.row_marks.is_empty() {
                match Box::pin(run.lock_rows(&select.row_marks)).await? {
                    Locked::Unchanged => {}
                    Locked::Updated if run.recheck(&select.from).await? => {
                        output = run.values(&select.outputs).await?
                    }
                    Locked::Updated | Locked::Skipped => continue,
                }
            }
            if select.distinct && !self.seen.insert(output.clone()) {
                continue;
            }
            if offset_count == 0 {
                if remaining_count == 1 && run.backend.state().arbitrary_limit == Some(false) {
                    let arbitrary = self.is_order_arbitrary(run).await;
                    if arbitrary {
                        run.backend.state().arbitrary_limit = Some(true);
                    }
                }
                self.window = Some((0, remaining_count - 1));
                return Ok(Some(output));
            }
            offset_count -= 1;
        }
        Ok(None)
    }

    /// Whether only its position in the heap put the current row before the next. This uses up a row.
    async fn is_order_arbitrary(&mut self, run: &mut Run<'a>) -> bool {
        let by_index = |source: &Source| match &source.access {
            _ if matches!(source.kind, JoinKind::Semi | JoinKind::Anti) => true,
            Access::Join(_) | Access::Buffered(_) => false,
            Access::Table(scan) => {
                matches!(&scan.path, Path::Index(path) if path.order != ScanOrder::Heap)
            }
            _ => true,
        };
        match self.sorted_rows {
            Some(_) => self.is_tied && !self.select.order.is_empty(),
            None if self.select.from.sources.iter().all(by_index) => false,
            None => matches!(Box::pin(self.loops.advance(run)).await, Ok(true)),
        }
    }

    async fn advance(&mut self, run: &mut Run<'a>) -> Fallible<bool> {
        if self.select.grouping.is_none() && self.select.order.is_empty() {
            return self.loops.advance(run).await;
        }
        if self.sorted_rows.is_none() {
            self.sorted_rows = Some(Box::pin(self.sort_rows(run)).await?.into_iter());
        }
        let next = self.sorted_rows.as_mut().and_then(Iterator::next);
        let after = self
            .sorted_rows
            .as_ref()
            .and_then(|rest| rest.as_slice().first());
        self.is_tied = next
            .as_ref()
            .zip(after)
            .is_some_and(|(next, after)| next.0 == after.0);
        Ok(next
            .map(|(_, saved)| run.restore_slots(self.get_slots(), saved))
            .is_some())
    }

    /// The slots that make up one of its rows.
    fn get_slots(&self) -> Slots {
        self.select.from.get_slots() | self.select.grouping.as_ref().map_or(0, |it| 1 << it.slot)
    }

    /// Every row or group with its sort keys, in order.
    async fn sort_rows(&mut self, run: &mut Run<'a>) -> Fallible<Vec<(Vec<Datum>, SavedSlots)>> {
        let (select, mut rows) = (self.select, Vec::new());
        if let Some(grouping) = &select.grouping {
            for (saved, totals) in self.groups(run, grouping).await? {
                run.restore_slots(self.get_slots(), saved);
                run.slots[grouping.slot] = Row::from(totals).into();
                if run.all(&grouping.having).await? {
                    rows.push((
                        run.sort_keys(select).await?,
                        run.save_slots(self.get_slots()),
                    ));
                }
            }
        } else {
            while self.loops.advance(run).await? {
                run.check_outputs(&select.outputs)?;
                rows.push((
                    run.sort_keys(select).await?,
                    run.save_slots(self.get_slots()),
                ));
                limit_rows(rows.len())?;
            }
        }
        rows.sort_by(|(a, _), (b, _)| {
            let mut keys = a
                .iter()
                .zip(b)
                .zip(&select.order)
                .map(|((a, b), (_, direction))| compare_in_direction(a, b, *direction));
            keys.find(|it| it.is_ne()).unwrap_or(Ordering::Equal)
        });
        Ok(rows)
    }

    /// The first row and the aggregates of each group.
    async fn groups(
        &mut self,
        run: &mut Run<'a>,
        grouping: &Grouping,
    ) -> Fallible<Vec<(SavedSlots, Vec<Datum>)>> {
        let start = |(aggregate, ..): &(Aggregate, Type, Expr)| {
            if *aggregate == Aggregate::Count {
                Datum::Int(0)
            } else {
                Datum::Null
            }
        };
        let empty = || grouping.aggregates.iter().map(start).collect::<Vec<_>>();
        let (mut groups, mut only) = (
            BTreeMap::new(),
            grouping
                .keys
                .is_empty()
                .then(|| (SavedSlots::new(), empty())),
        );
        while self.loops.advance(run).await? {
            let (_, totals) = match &mut only {
                Some(only) => only,
                None => {
                    limit_rows(groups.len())?;
                    groups
                        .entry(run.values(&grouping.keys).await?)
                        .or_insert_with(|| (run.save_slots(self.get_slots()), empty()))
                }
            };
            for (total, (aggregate, kind, input)) in totals.iter_mut().zip(&grouping.aggregates) {
                *total = accumulate(
                    *aggregate,
                    *kind,
                    std::mem::take(total),
                    run.value(input).await?,
                )?;
            }
            if grouping.first_suffices && !totals[0].is_null() {
                break;
            }
        }
        Ok(only.into_iter().chain(groups.into_values()).collect())
    }
}

enum Locked {
    Unchanged,
    /// The slots now hold versions newer than the snapshot.
    Updated,
    Skipped,
}

impl Run<'_> {
    async fn count(
        &mut self,
        clause: Option<&Expr>,
        state: &'static str,
        name: &str,
    ) -> Fallible<Option<u64>> {
        let Some(clause) = clause else {
            return Ok(None);
        };
        match self.value(clause).await?.as_int() {
            Some(..0) => raise(state, format!("{name} must not be negative")),
            count => Ok(count.map(|it| it as u64)),
        }
    }

    /// Raises the error of any output that has no effects. PostgreSQL evaluates those before it sorts,
    /// so also for the rows that a LIMIT then discards.
    fn check_outputs(&self, outputs: &[Expr]) -> Fallible<()> {
        for output in outputs.iter().filter(|it| !it.children().is_empty()) {
            if let Err(Stop::Error(error)) = self.bindings().evaluate(output) {
                return Err(*error);
            }
        }
        Ok(())
    }

    async fn sort_keys(&mut self, select: &Select) -> Fallible<Vec<Datum>> {
        let mut keys = Vec::with_capacity(select.order.len());
        for (key, _) in &select.order {
            keys.push(self.value(key).await?);
        }
        Ok(keys)
    }

    async fn lock_rows(&mut self, row_marks: &[RowMark]) -> Fallible<Locked> {
        let (backend, mut locked) = (self.backend, Locked::Unchanged);
        for lock in row_marks {
            let Current { row, tid, .. } = self.slots[lock.slot].clone();
            backend
                .step(Action::Lock(lock.table, row.unwrap_or_default(), lock.mode))
                .await;
            let mut row = RowId {
                table: lock.table,
                tid,
            };
            let mut result = backend
                .lock_version(row, lock.mode, lock.wait_policy, true)
                .await?;
            if matches!(result, RowLockResult::Updated | RowLockResult::Deleted)
                && backend.first_updater_wins()
            {
                return raise_concurrent_change("update");
            }
            if result == RowLockResult::Updated {
                result = backend
                    .lock_latest_version(&mut row, lock.mode, lock.wait_policy, true)
                    .await?;
            }
            if result != RowLockResult::Granted {
                return Ok(Locked::Skipped);
            }
            if row.tid != tid {
                self.load_latest_version(lock.slot, row);
                locked = Locked::Updated;
            }
        }
        Ok(locked)
    }
}
