//! A forward simulation: the table's live rows must move only as the abstract log could.
//!
//! A step that changes a shard's entries must be one whole abstract operation, which its client was
//! running and whose result it was given, unless it lost the answer. Any other operation must have
//! the result that it would have in some state between its start and its end. Each operation thus
//! gets an instant of its own, which proves the run linearizable with no search.

use rustc_hash::FxHashMap;
use seedfall_contract::{
    Checker, History, Metrics, Observed, Operation, Outcome, Time, Value, Verdict, Violation,
};
use smallvec::SmallVec;

use super::model::{Call, Effect, Entries};
use super::table::{Change, Row, Table, entries};
use super::witness::{Story, doer, edit};
use crate::finding::quote;
use crate::metadata::checker_metadata;

/// Every step changes nothing, or is an operation of the abstract log with the same result.
#[derive(Default)]
pub struct Refinement {
    table: Table,
    changes: Vec<Change>,
    /// The operations that took effect in the log but that only recovery made visible.
    recovered: u64,
}

/// Every state that a shard has had. Entries never change, so each is a range of one list.
struct Shard {
    values: Vec<i64>,
    states: Vec<State>,
}

struct State {
    since: Time,
    first: usize,
    next: usize,
}

impl Default for Shard {
    fn default() -> Shard {
        let empty = State {
            since: Time::ZERO,
            first: 0,
            next: 0,
        };
        Shard {
            values: Vec::new(),
            states: vec![empty],
        }
    }
}

impl Shard {
    fn entries(&self, state: &State) -> Entries<'_> {
        Entries {
            first: state.first as i64,
            values: &self.values[state.first..state.next],
        }
    }

    fn now(&self) -> Entries<'_> {
        self.entries(&self.states[self.states.len() - 1])
    }

    fn apply(&mut self, effect: Effect, since: Time) {
        let mut first = self.now().first as usize;
        match effect {
            Effect::Nothing => {}
            Effect::Append(value) => self.values.push(value),
            Effect::Remove(count) => first += count,
        }
        let next = self.values.len();
        self.states.push(State { since, first, next });
    }

    /// The states from one time to another. A tie counts as an overlap.
    fn between(&self, start: Time, end: Time) -> impl Iterator<Item = Entries<'_>> {
        let first = self.states.partition_point(|it| it.since < start).max(1) - 1;
        let states = self.states[first..].iter();
        (states.take_while(move |it| it.since <= end)).map(|it| self.entries(it))
    }
}

/// The abstract logs, as they follow the changes.
struct Simulation<'a> {
    story: Story<'a>,
    /// The shard and call of each operation that has yet to be given a step.
    calls: Vec<Option<(i64, Call)>>,
    writers: FxHashMap<(i64, Call), SmallVec<[usize; 1]>>,
    shards: FxHashMap<i64, Shard>,
    judged: u64,
    recovered: u64,
}

/// Why a change is not a step of the abstract log.
struct Misstep {
    kind: &'static str,
    reason: String,
    /// The call that it looks like.
    call: Option<Call>,
}

fn end(operation: &Operation) -> Time {
    operation.completed.map_or(Time(u64::MAX), |it| it.time)
}

impl<'a> Simulation<'a> {
    fn new(history: &'a History, changes: &'a [Change]) -> Result<Simulation<'a>, String> {
        let (mut calls, mut writers) = (Vec::new(), FxHashMap::<_, SmallVec<_>>::default());
        for (id, Operation { request, .. }) in history.iter().enumerate() {
            let call = Call::parse(&request.function, &request.input)
                .map_err(|cause| format!("op {id}: {cause}"))?;
            if let Some(write @ (_, Call::CompareAndSet { .. } | Call::Truncate { .. })) = call {
                writers.entry(write).or_default().push(id);
            }
            calls.push(call);
        }
        Ok(Simulation {
            story: Story::new(history, changes),
            calls,
            writers,
            shards: FxHashMap::default(),
            judged: 0,
            recovered: 0,
        })
    }

    fn run(&mut self) -> Result<(), Violation> {
        for (place, change) in self.story.changes.iter().enumerate() {
            if let Err(Misstep { kind, reason, call }) = self.follow(place, change) {
                let culprit = self.culprit(change, call);
                let who = culprit.map_or_else(|| doer(change), |id| format!("op {id}"));
                let summary = format!("shard {}: {who} {}, {reason}", change.shard, edit(change));
                let kind = change.client.map_or("wrong-recovery", |_| kind);
                let violation = Violation::new(kind, summary).with_time(change.time);
                return Err(self.story.of_change(violation, place, culprit));
            }
        }
        (0..self.calls.len()).try_for_each(|id| self.check_read(id))
    }

    /// Takes the abstract steps of one change. A recovery may reveal several commits at once, and
    /// appending first allows every outcome that any order of them has.
    fn follow(&mut self, place: usize, change: &Change) -> Result<(), Misstep> {
        let (removed, added) = (entries(&change.removed), entries(&change.added));
        if change.client.is_some() && added.len() + removed.len().min(1) > 1 {
            return Err(Misstep {
                kind: "not-one-operation",
                reason: "which no one operation does".into(),
                call: None,
            });
        }
        for &Row { number, value } in added {
            let call = Call::CompareAndSet { number, value };
            let next = self.shards.entry(change.shard).or_default().now().next();
            if number != next {
                return Err(Misstep {
                    kind: if number < next { "fork" } else { "gap" },
                    reason: format!("but the next entry had to be {next}"),
                    call: Some(call),
                });
            }
            self.take_step(place, change, call)?;
        }
        let Some(last) = removed.last() else {
            return Ok(());
        };
        let truncate = Call::Truncate {
            cut: last.number.saturating_add(1),
        };
        let log = self.shards.entry(change.shard).or_default().now();
        let oldest = (log.first..).zip(log.values).take(removed.len());
        let is_prefix = oldest.eq(removed.iter().map(|row| (row.number, &row.value)));
        let (kind, reason) = match truncate.effect(log) {
            Effect::Remove(_) if is_prefix => return self.take_step(place, change, truncate),
            _ if last.number == log.next() - 1 => ("head-removed", "and with that the head"),
            _ => ("gap", "which were not the oldest entries"),
        };
        Err(Misstep {
            kind,
            reason: reason.into(),
            call: None,
        })
    }

    /// The operations, begun by the time of a change, that made this call on its client's behalf.
    fn askers(&self, change: &Change, call: Call) -> impl Iterator<Item = usize> {
        let writers = self.writers.get(&(change.shard, call));
        writers.into_iter().flatten().copied().filter(|id| {
            let operation = &self.story.history[*id];
            operation.invoked.time <= change.time
                && change.client.is_none_or(|it| it == operation.client)
        })
    }

    /// Applies a call, and gives it to an operation. One that was told this result has no other
    /// chance of a step, so it comes before one whose outcome is unknown.
    fn take_step(&mut self, place: usize, change: &Change, call: Call) -> Result<(), Misstep> {
        let log = self.shards[&change.shard].now();
        let (effect, answer, history) = (call.effect(log), call.answer(log), self.story.history);
        let free = || (self.askers(change, call)).filter(|id| self.calls[*id].is_some());
        let told = free()
            .find(|id| history[*id].output() == Some(&answer) && change.time <= end(&history[*id]));
        let unsure = || free().find(|id| matches!(history[*id].outcome, Outcome::Unknown(_)));
        let id = told.or_else(unsure).ok_or_else(|| Misstep {
            kind: "unclaimed-change",
            reason: format!("but no operation that could have done so ended with {answer}"),
            call: Some(call),
        })?;
        self.calls[id] = None;
        self.story.credit(place, id);
        self.judged += 1;
        self.recovered += u64::from(change.client.is_none());
        let shard = self.shards.entry(change.shard).or_default();
        shard.apply(effect, change.time);
        Ok(())
    }

    /// The operation to blame for a commit: the one that asked for it, or its client's latest.
    fn culprit(&self, change: &Change, call: Option<Call>) -> Option<usize> {
        let client = change.client?;
        let is_latest = |it: &Operation| it.client == client && it.invoked.time <= change.time;
        let asker = call.and_then(|call| self.askers(change, call).last());
        asker.or_else(|| self.story.history.iter().rposition(is_latest))
    }

    /// Judges an operation that was given no step, and so must have changed nothing.
    fn check_read(&mut self, id: usize) -> Result<(), Violation> {
        let operation = &self.story.history[id];
        let (Some((shard, call)), Some(output)) = (self.calls[id], operation.output()) else {
            return Ok(());
        };
        self.judged += 1;
        let log = &*self.shards.entry(shard).or_default();
        let states = || log.between(operation.invoked.time, end(operation));
        if states().any(|it| call.effect(it) == Effect::Nothing && call.answer(it) == *output) {
            return Ok(());
        }
        let is_write = matches!(output, Value::Bool(true) | Value::Int(1..));
        let (kind, reason) = match is_write {
            true => ("write-not-made", "no step of its own did that"),
            false => ("wrong-result", "no state while it ran gives that"),
        };
        let summary = format!(
            "shard {shard}: op {id}, {}, gave {}, but {reason}",
            operation.request.function,
            quote(output)
        );
        let violation = Violation::new(kind, summary).with_time(end(operation));
        Err(self.story.of_result(violation, shard, id))
    }
}

impl Checker for Refinement {
    checker_metadata!(
        "log-refinement",
        WhiteBox,
        "Every step leaves a log as it was, or is one of its operations with the same result"
    );

    fn observe(&mut self, event: &Observed) -> Result<(), Violation> {
        self.changes.extend(self.table.see(event));
        Ok(())
    }

    fn finish(&mut self, history: &History) -> Verdict {
        if let Some(verdict) = self.table.unreadable() {
            return verdict;
        }
        let mut simulation = match Simulation::new(history, &self.changes) {
            Ok(simulation) => simulation,
            Err(cause) => return Verdict::Unknown(cause),
        };
        let result = simulation.run();
        self.recovered = simulation.recovered;
        result.map_or_else(Verdict::Violated, |()| Verdict::Held {
            judged: simulation.judged,
            unit: "operations",
        })
    }

    fn measure(&self, metrics: &mut Metrics) {
        metrics.insert("shown_by_recovery".into(), self.recovered as f64);
    }
}
