//! Nested loops over the sources of a query, and the re-check of a row that was concurrently updated.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use smallvec::SmallVec;

use super::evaluate::Current;
use super::run::{Boxed, Run, limit_rows};
use super::scan::Scan;
use crate::Datum;
use crate::error::Fallible;
use crate::locking::RowId;
use crate::plan::{Access, BufferedJoin, Expr, Join, JoinKind, Slot, Slots, Source, list_slots};
use crate::types::Row;

/// The contents of a set of slots, in order.
pub type SavedSlots = SmallVec<[Current; 1]>;

/// The rows of a [`BufferedJoin`], by their inner keys.
type Buffer = BTreeMap<Vec<Datum>, Rc<Vec<SavedSlots>>>;

pub struct Loops<'a> {
    join: &'a Join,
    is_started: bool,
    levels: SmallVec<[Level<'a>; 1]>,
    /// The buffers that have been filled, by the index of their source.
    buffers: Vec<Option<Buffer>>,
}

struct Level<'a> {
    rows: Rows<'a>,
    /// It has given a row for the current outer row.
    has_matched: bool,
}

#[allow(clippy::large_enum_variant, reason = "nearly every source is a table")]
enum Rows<'a> {
    Table(Scan),
    /// With the number of rows that have been given.
    Listed(Rc<[Row]>, usize),
    Shared(usize, usize),
    Buffered(Rc<Vec<SavedSlots>>, usize),
    Series(RangeInclusive<i64>),
    Nested(Box<Loops<'a>>),
    Exhausted,
}

impl<'a> Loops<'a> {
    pub fn new(join: &'a Join) -> Loops<'a> {
        Loops {
            join,
            is_started: false,
            levels: SmallVec::new(),
            buffers: Vec::new(),
        }
    }

    /// Puts the next combination of rows into the slots, and returns whether there was one.
    pub async fn advance(&mut self, run: &mut Run<'a>) -> Fallible<bool> {
        let sources = &self.join.sources;
        let mut has_row = !std::mem::replace(&mut self.is_started, true)
            && (self.join.conditions.is_empty() || run.all(&self.join.conditions).await?);
        loop {
            if has_row {
                let Some(source) = sources.get(self.levels.len()) else {
                    return Ok(true);
                };
                let rows = match &source.access {
                    Access::Table(scan) => Rows::Table(run.open_scan(source, scan).await?),
                    _ => self.open_other_source(run, source).await?,
                };
                // A hash join whose inner side is empty reads no more of its outer side.
                let is_buffer_empty = matches!(self.buffers.get(self.levels.len()), Some(Some(buffer)) if buffer.is_empty());
                if is_buffer_empty && matches!(source.kind, JoinKind::Inner | JoinKind::Semi) {
                    self.levels.clear();
                    return Ok(false);
                }
                self.levels.push(Level {
                    rows,
                    has_matched: false,
                });
            }
            let depth = self.levels.len();
            let Some(level) = self.levels.last_mut() else {
                return Ok(false);
            };
            let source = &sources[depth - 1];
            let is_loaded = match &mut level.rows {
                Rows::Table(scan) => scan
                    .next(&mut run.backend.state())?
                    .map(|it| run.slots[source.slot] = it)
                    .is_some(),
                Rows::Exhausted => false,
                rows => rows.load_next(run, source).await?,
            };
            if is_loaded {
                let conditions = match &source.access {
                    Access::Table(scan) => &scan.residual,
                    _ => &source.on,
                };
                has_row = conditions.is_empty() || run.all(conditions).await?;
                level.has_matched |= has_row;
                if has_row && matches!(source.kind, JoinKind::Semi | JoinKind::Anti) {
                    level.rows = Rows::Exhausted;
                    has_row = source.kind == JoinKind::Semi;
                }
            } else if !level.has_matched && matches!(source.kind, JoinKind::Left | JoinKind::Anti) {
                run.clear_slots(source.get_slots());
                (level.rows, level.has_matched, has_row) = (Rows::Exhausted, true, true);
            } else {
                self.levels.pop();
                has_row = false;
            }
            has_row = has_row && (source.filter.is_empty() || run.all(&source.filter).await?);
        }
    }

    /// Starts a scan of `source`, which is the next level and is not a table.
    fn open_other_source<'b>(
        &'b mut self,
        run: &'b mut Run<'a>,
        source: &'a Source,
    ) -> Boxed<'b, Rows<'a>> {
        Box::pin(async move {
            Ok(match &source.access {
                Access::Table(_) => unreachable!("the caller opens a table"),
                Access::Shared(index) => {
                    run.open_shared(*index);
                    Rows::Shared(*index, 0)
                }
                Access::AdvisoryLocks => Rows::Listed(run.backend.list_advisory_locks().await, 0),
                Access::Series(first, last) => {
                    match (run.value(first).await?, run.value(last).await?) {
                        (Datum::Int(first), Datum::Int(last)) => {
                            limit_rows(
                                last.saturating_sub(first)
                                    .max(0)
                                    .try_into()
                                    .unwrap_or(usize::MAX),
                            )?;
                            Rows::Series(first..=last)
                        }
                        _ => Rows::Exhausted,
                    }
                }
                Access::Unnest(arrays) => Rows::Listed(run.unnest(arrays).await?, 0),
                Access::Join(join) => Rows::Nested(Box::new(Loops::new(join))),
                Access::Buffered(buffered) => {
                    self.buffers.resize(self.join.sources.len(), None);
                    let buffer = match &mut self.buffers[self.levels.len()] {
                        Some(buffer) => buffer,
                        empty => empty.insert(run.fill_buffer(buffered).await?),
                    };
                    let matches = buffer.get(&run.values(&buffered.outer_keys).await?);
                    matches.map_or(Rows::Exhausted, |it| Rows::Buffered(it.clone(), 0))
                }
            })
        })
    }
}

impl<'a> Rows<'a> {
    /// Puts the next row into the slots of `source`, which is not a table, and returns whether there
    /// was one.
    fn load_next<'b>(&'b mut self, run: &'b mut Run<'a>, source: &'b Source) -> Boxed<'b, bool> {
        Box::pin(async move {
            let take_index = |count: &mut usize| std::mem::replace(count, *count + 1);
            let row = match self {
                Rows::Table(_) | Rows::Exhausted => None,
                Rows::Series(numbers) => numbers.next().map(|it| Row::from([Datum::Int(it)])),
                Rows::Listed(rows, count) => rows.get(take_index(count)).cloned(),
                Rows::Shared(index, count) => {
                    run.read_shared_row(*index, take_index(count)).await?
                }
                Rows::Nested(loops) => return loops.advance(run).await,
                Rows::Buffered(rows, count) => {
                    return Ok(rows
                        .get(take_index(count))
                        .map(|it| run.restore_slots(source.get_slots(), it.clone()))
                        .is_some());
                }
            };
            Ok(row.map(|it| run.slots[source.slot] = it.into()).is_some())
        })
    }
}

impl<'a> Run<'a> {
    pub fn save_slots(&self, slots: Slots) -> SavedSlots {
        list_slots(slots)
            .map(|slot| self.slots[slot].clone())
            .collect()
    }

    pub fn restore_slots(&mut self, slots: Slots, saved: SavedSlots) {
        list_slots(slots)
            .zip(saved)
            .for_each(|(slot, current)| self.slots[slot] = current);
    }

    fn clear_slots(&mut self, slots: Slots) {
        list_slots(slots).for_each(|slot| self.slots[slot] = Current::default());
    }

    /// One row for each index of the longest of `arrays`. Shorter ones are padded with NULLs.
    async fn unnest(&mut self, arrays: &[Expr]) -> Fallible<Rc<[Row]>> {
        let arrays = self.values(arrays).await?;
        let columns: Vec<_> = arrays
            .iter()
            .map(|it| it.as_array().unwrap_or_default())
            .collect();
        let row_count = columns.iter().map(|it| it.len()).max().unwrap_or(0);
        let build_row = |index| {
            columns
                .iter()
                .map(|it: &&[Datum]| it.get(index).cloned().unwrap_or_default())
                .collect::<Row>()
        };
        Ok((0..row_count)
            .map(|index: usize| build_row(index))
            .collect())
    }

    async fn fill_buffer(&mut self, buffered: &'a BufferedJoin) -> Fallible<Buffer> {
        let (mut loops, slots) = (Loops::new(&buffered.join), buffered.join.get_slots());
        let (mut buffer, mut seen_keys, mut row_count) = (Buffer::new(), BTreeSet::new(), 0);
        while loops.advance(self).await? {
            if buffered.distinct_keys.is_empty()
                || seen_keys.insert(self.values(&buffered.distinct_keys).await?)
            {
                let rows = buffer
                    .entry(self.values(&buffered.inner_keys).await?)
                    .or_default();
                Rc::make_mut(rows).push(self.save_slots(slots));
                row_count += 1;
                limit_rows(row_count)?;
            }
        }
        // A bucket of PostgreSQL's hash table lists its newest row first.
        if !buffered.inner_keys.is_empty() {
            buffer
                .values_mut()
                .for_each(|rows| Rc::make_mut(rows).reverse());
        }
        Ok(buffer)
    }

    /// Loads into `slot` the newer version that has been locked in place of the one that it held.
    pub fn load_latest_version(&mut self, slot: Slot, latest: RowId) {
        let state = self.backend.state();
        state.probe("row-rechecked");
        match state.version(latest) {
            Some(version) if !state.mutated("no-recheck-after-wait") => {
                let heap = &state.tables[latest.table as usize].heap;
                self.slots[slot] = Current::stored(heap, latest.tid, version.row.clone());
            }
            _ => self.slots[slot].tid = latest.tid,
        }
    }

    /// Whether the rows in the slots still satisfy `join`: PostgreSQL's EvalPlanQual.
    ///
    /// No source is scanned again. A semi-join is tested against the row that it first matched, and an
    /// anti-join, which matched none, passes. A subquery that was not made a join does run again, with
    /// the statement's snapshot.
    pub fn recheck<'b>(&'b mut self, join: &'b Join) -> Boxed<'b, bool> {
        Box::pin(async move {
            for source in &join.sources {
                let is_match = match source.access.get_join() {
                    _ if source.kind == JoinKind::Anti => true,
                    Some(nested) => {
                        self.all(&nested.conditions).await?
                            && self.recheck(nested).await?
                            && self.all(&source.on).await?
                    }
                    None => self.all(&source.on).await?,
                };
                match source.kind {
                    _ if is_match => {}
                    JoinKind::Left => self.clear_slots(source.get_slots()),
                    _ => return Ok(false),
                }
                if !self.all(&source.filter).await? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }
}
