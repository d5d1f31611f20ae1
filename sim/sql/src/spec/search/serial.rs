//! Searches for a serial order of a run's transactions that reproduces its history.
//!
//! An order keeps each session's transactions in sequence. It reproduces the history if every
//! statement gets the same result and the same rows are left.

use rustc_hash::FxHashSet;

use super::history::{Execution, History, StatementResult, Tables, Transaction, TransactionEnd};
use super::mask::ColumnMask;
use super::member::{Member, describe_difference, select_members};
use super::script::Scripts;
use super::target::Target;
use super::trace::format_rows;
use crate::spec::block::Block;
use crate::spec::error::SpecResult;
use crate::{SqlError, TransactionStatus};

pub enum Verdict {
    Reproduced,
    /// No order reproduces the history. The text says how the nearest one differs.
    Impossible(String),
    /// No order was found, which proves nothing for this reason.
    Unknown(&'static str),
}

/// The draws that each batch of a member is given.
type Draws = Vec<Vec<i64>>;

pub struct SerialSearch<'a> {
    scripts: &'a Scripts,
    target: &'a mut dyn Target,
    history: &'a History,
    mask: &'a ColumnMask,
    /// In the order in which they ended, which usually fits and is tried first.
    members: Vec<Member<'a>>,
    /// The order so far, as indexes into `members`.
    order: Vec<(usize, Draws)>,
    is_ordered: Vec<bool>,
    /// Two orders of the same members that leave the same rows have the same continuations.
    visited: FxHashSet<(Vec<bool>, Tables, Vec<usize>)>,
    /// Some order failed `tolerates_own_sequence_values`, so `visited` must tell orders apart.
    depends_on_sequence_order: bool,
    /// One of those orders respects real time. Others must then too, or the late commit could simply be
    /// ordered after every reader that skipped it.
    requires_real_time: bool,
    /// How far the nearest order got, and its description.
    nearest: Option<(usize, String)>,
    remaining_replays: u64,
    doubt: Option<&'static str>,
}

impl<'a> SerialSearch<'a> {
    /// Prepares a search in which the errors that satisfy `is_checked` must recur.
    pub fn new(
        scripts: &'a Scripts,
        target: &'a mut dyn Target,
        history: &'a History,
        mask: &'a ColumnMask,
        is_checked: &dyn Fn(&SqlError) -> bool,
    ) -> SerialSearch<'a> {
        let members = select_members(history, is_checked);
        SerialSearch {
            scripts,
            target,
            history,
            mask,
            is_ordered: vec![false; members.len()],
            members,
            order: Vec::new(),
            visited: FxHashSet::default(),
            depends_on_sequence_order: false,
            requires_real_time: false,
            nearest: None,
            remaining_replays: 0,
            doubt: None,
        }
    }

    /// Searches, replaying at most `max_replays` transactions.
    pub fn find_order(mut self, max_replays: u64) -> SpecResult<Verdict> {
        self.remaining_replays = max_replays;
        self.target.reset()?;
        if self.extend_order()? {
            return Ok(Verdict::Reproduced);
        }
        let aborted = self
            .history
            .transactions
            .iter()
            .filter(|it| it.end != TransactionEnd::Committed);
        let mut batches = aborted
            .flat_map(|it| &it.executions)
            .map(|it| &self.scripts.batches[it.batch]);
        Ok(match (self.doubt, self.nearest) {
            (Some(doubt), _) => Verdict::Unknown(doubt),
            _ if batches.any(|batch| batch.uses_session_locks) => Verdict::Unknown(
                "a transaction that did not commit took or released a session's advisory lock",
            ),
            (None, Some((_, nearest))) if self.remaining_replays > 0 => {
                Verdict::Impossible(nearest)
            }
            _ => Verdict::Unknown("there are too many serial orders to try them all"),
        })
    }

    /// Replays every member in the order in which it ended, and returns what that gives.
    pub fn replay_in_end_order(mut self) -> SpecResult<History> {
        self.target.reset()?;
        let mut history = History::default();
        for index in 0..self.members.len() {
            let mut transaction = self.members[index].transaction.clone();
            transaction
                .executions
                .truncate(self.members[index].executions.len());
            for execution in &mut transaction.executions {
                (execution.results, _) =
                    self.replay_batch(transaction.session, execution, &execution.draws)?;
            }
            self.end_member(index)?;
            history.transactions.push(transaction);
        }
        history.tables = self.target.dump()?;
        Ok(history)
    }

    /// Returns whether the order so far, which is the target's state, can be completed.
    fn extend_order(&mut self) -> SpecResult<bool> {
        let mut tables = self.target.dump()?;
        self.mask.apply_to_tables(&mut tables);
        let candidates = self.list_candidates();
        if candidates.is_empty() {
            let changed = tables.iter().filter(|it| !self.history.tables.contains(it));
            let changed =
                changed.map(|(name, rows)| format!("{name} is left with {}", format_rows(rows)));
            let difference = changed.collect::<Vec<_>>().join(" and ");
            self.record_difference(self.order.len() + 1, &difference);
            return Ok(tables == self.history.tables && self.tolerates_own_sequence_values()?);
        }
        let order = self.order.iter().filter(|_| self.depends_on_sequence_order);
        let order = order.map(|(index, _)| *index).collect();
        if !self
            .visited
            .insert((self.is_ordered.clone(), tables, order))
        {
            return Ok(false);
        }
        let mut needs_rebuild = false;
        for index in candidates {
            let recorded = self.members[index]
                .executions
                .iter()
                .map(|(it, _)| it.draws.clone());
            let (mut choices, mut tried) =
                (vec![recorded.collect::<Draws>()], FxHashSet::default());
            while let Some(draws) = choices.pop() {
                if self.remaining_replays == 0 {
                    return Ok(false);
                }
                if std::mem::replace(&mut needs_rebuild, true) {
                    self.rebuild_state()?;
                }
                let (difference, alternatives) = self.replay_member(index, &draws)?;
                choices.extend(
                    alternatives
                        .into_iter()
                        .filter(|it| tried.insert(it.clone())),
                );
                self.order.push((index, draws));
                self.is_ordered[index] = true;
                match difference {
                    Some(difference) => self.record_difference(self.order.len(), &difference),
                    None if self.requires_real_time && !self.respects_real_time() => {}
                    None if self.extend_order()? => return Ok(true),
                    None => {}
                }
                self.is_ordered[index] = false;
                self.order.pop();
            }
        }
        Ok(false)
    }

    /// Returns whether the complete order also gives the history's row counts when sequences give their
    /// own values. A replay is otherwise handed the run's values, in an order that no serial run may draw
    /// them in, which would hide a reader that skips a lower id that commits late.
    fn tolerates_own_sequence_values(&mut self) -> SpecResult<bool> {
        let has_draws = |it: &Transaction| it.executions.iter().any(|it| !it.draws.is_empty());
        let mut drawing = self.history.transactions.iter().filter(|it| has_draws(it));
        // A transaction that did not commit leaves a gap in the values, which the order does not.
        if drawing.clone().count() < 2 || drawing.any(|it| it.end != TransactionEnd::Committed) {
            return Ok(true);
        }
        self.target.reset()?;
        self.target.stop_forcing_sequences();
        for (index, draws) in self.order.clone() {
            self.remaining_replays = self.remaining_replays.saturating_sub(1);
            for (position, forced) in draws.iter().enumerate() {
                let (expected, is_checked) = self.members[index].executions[position];
                let (mut results, error) =
                    self.replay_batch(self.get_session(index), expected, forced)?;
                for (actual, expected) in results.iter_mut().zip(&expected.results) {
                    if actual.row_count == expected.row_count {
                        actual.clone_from(expected);
                    }
                }
                let difference = describe_difference(expected, &results, error.as_ref());
                if let Some(difference) = difference.filter(|_| is_checked) {
                    let label = &self.scripts.batches[expected.batch].label;
                    let text =
                        format!("sequences give other values, and step {label} {difference}");
                    self.record_difference(self.order.len() + 2, &text);
                    self.depends_on_sequence_order = true;
                    self.requires_real_time |= self.respects_real_time();
                    return Ok(false);
                }
            }
            self.end_member(index)?;
        }
        Ok(true)
    }

    /// Whether each ordered member follows every member that ended before it started.
    fn respects_real_time(&self) -> bool {
        let mut is_ordered = vec![false; self.members.len()];
        self.order.iter().all(|(index, _)| {
            let predecessor_count = self.members[*index].transaction.predecessor_count;
            is_ordered[*index] = true;
            let mut members = self.members.iter().zip(&is_ordered);
            members.all(|(it, is_ordered)| *is_ordered || it.history_index >= predecessor_count)
        })
    }

    fn get_session(&self, index: usize) -> usize {
        self.members[index].transaction.session
    }

    /// Returns the first unordered member of each session that may run next.
    fn list_candidates(&self) -> Vec<usize> {
        let last = self.order.last().map(|(index, _)| *index);
        let bound = last.filter(|index| self.members[*index].is_bound_to_next);
        let required_session = bound.map(|index| self.get_session(index));
        let mut is_listed = vec![false; self.scripts.spec.sessions.len()];
        (0..self.members.len())
            .filter(|index| !self.is_ordered[*index])
            .filter(|index| required_session.is_none_or(|it| it == self.get_session(*index)))
            .filter(|index| !std::mem::replace(&mut is_listed[self.get_session(*index)], true))
            .collect()
    }

    fn rebuild_state(&mut self) -> SpecResult<()> {
        self.target.reset()?;
        for (index, draws) in self.order.clone() {
            self.replay_member(index, &draws)?;
        }
        Ok(())
    }

    /// Runs a member alone. Returns its first difference from the history, and other draws to try.
    fn replay_member(
        &mut self,
        index: usize,
        draws: &Draws,
    ) -> SpecResult<(Option<String>, Vec<Draws>)> {
        self.remaining_replays = self.remaining_replays.saturating_sub(1);
        let (session, mut alternatives) = (self.get_session(index), Vec::new());
        for (position, forced) in draws.iter().enumerate() {
            let (expected, is_checked) = self.members[index].executions[position];
            let (mut results, error) = self.replay_batch(session, expected, forced)?;
            self.mask.apply_to_results(expected.batch, &mut results);
            self.doubt = self.doubt.or(self.target.get_replay_doubt());
            if alternatives.is_empty() {
                for replacement in self.target.list_alternative_draws(session, forced) {
                    let mut alternative = draws.clone();
                    alternative[position] = replacement;
                    alternatives.push(alternative);
                }
            }
            let is_blocked = error.as_ref().is_some_and(|it| it.state.0.is_empty());
            if (is_checked || is_blocked)
                && let Some(difference) = describe_difference(expected, &results, error.as_ref())
            {
                let label = &self.scripts.batches[expected.batch].label;
                return Ok((Some(format!("step {label} {difference}")), alternatives));
            }
        }
        self.end_member(index)?;
        Ok((None, alternatives))
    }

    /// A batch that blocks gets an error with an empty SQLSTATE.
    fn replay_batch(
        &mut self,
        session: usize,
        execution: &Execution,
        draws: &[i64],
    ) -> SpecResult<(Vec<StatementResult>, Option<SqlError>)> {
        let block = &self.scripts.batches[execution.batch].block;
        self.target.force_draws(session, draws)?;
        self.target.start(session, block, execution.tick)?;
        let Some(response) = self.target.run(session)? else {
            return Ok((Vec::new(), Some(SqlError::new("", "it waits for a lock"))));
        };
        block.check_supported(&response)?;
        Ok(StatementResult::convert_all(response))
    }

    /// Ends a failed transaction. As in the run, a session disconnects after its last one.
    fn end_member(&mut self, index: usize) -> SpecResult<()> {
        let session = self.get_session(index);
        if (index + 1..self.members.len()).all(|later| self.get_session(later) != session) {
            return self.target.disconnect(session);
        }
        if self.target.get_status(session) == TransactionStatus::Failed {
            self.target.start(session, &Block::new("ROLLBACK", 0), 0)?;
            self.target.run(session)?;
        }
        Ok(())
    }

    /// Keeps `difference` if no order has got as far as `progress`.
    fn record_difference(&mut self, progress: usize, difference: &str) {
        if difference.is_empty() || self.nearest.as_ref().is_some_and(|it| it.0 >= progress) {
            return;
        }
        let get_name = |(index, _): &(usize, Draws)| {
            let session = self.get_session(*index);
            let count_before = |end| {
                (0..end)
                    .filter(|it| self.get_session(*it) == session)
                    .count()
            };
            match (
                &self.scripts.spec.sessions[session].name,
                count_before(self.members.len()),
            ) {
                (name, 1) => name.clone(),
                (name, _) => format!("{name}#{}", count_before(*index) + 1),
            }
        };
        let order = self
            .order
            .iter()
            .map(get_name)
            .collect::<Vec<_>>()
            .join(", ");
        self.nearest = Some((
            progress,
            format!("nearest serial order: {order}; there {difference}"),
        ));
    }
}
