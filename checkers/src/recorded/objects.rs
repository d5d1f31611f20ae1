//! Checks histories whose operations each touch one object: a register, string, lock, set or counter.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use seedfall_contract::{Outcome, Value};

use super::Options;
use super::entry::ParseError;
use super::pairing::{Call, Location, Paired, Reader, is_read, matches_pattern};
use crate::counter::CounterHistory;
use crate::finding::quote;
use crate::linearizability::{CasRegister, Linearizability, Model};
use crate::set::SetHistory;
use crate::{Anomaly, Budget, Finding, StaleReads};

/// The operations of a file, each with its object in [`Call::key`] and not in its values.
pub(super) struct ObjectHistory {
    calls: Vec<Call>,
    pub paired: Paired,
}

impl ObjectHistory {
    pub fn read(reader: &Reader) -> Result<ObjectHistory, ParseError> {
        let (calls, paired) = reader.collect_calls()?;
        if let Some(offset) = paired.uninvoked.filter(|_| paired.has_invocations) {
            return ParseError::at(offset, "a completion has no invocation");
        }
        let mut history = ObjectHistory { calls, paired };
        history.split_tuples(matches!(reader.subject, super::Subject::Set))?;
        history.fill_in_updates()?;
        Ok(history)
    }

    fn try_for_each(
        &self,
        mut visit: impl FnMut(&Call) -> Result<(), String>,
    ) -> Result<(), ParseError> {
        (self.calls.iter().zip(&self.paired.locations))
            .try_for_each(|(call, location)| visit(call).map_err(|cause| locate(location, cause)))
    }

    /// In a test of independent keys, every value is a `[key value]` tuple. Moves each key out.
    fn split_tuples(&mut self, has_list_results: bool) -> Result<(), ParseError> {
        // A read of a single object is invoked with nil, so one read of a tuple is proof.
        let is_tuple_read = |call: &Call| {
            is_read(&call.function)
                && matches!(call.input.as_list(), Some([key, Value::Nil]) if !key.is_nil())
        };
        let may_be_tuple = |call: &Call| match call.input.as_list() {
            Some([key, argument]) if call.key.is_nil() && !key.is_nil() => {
                call.function_name() != "cas" || argument.as_list().is_some()
            }
            _ => false,
        };
        if !self.calls.iter().any(is_tuple_read)
            && (has_list_results || !self.calls.iter().all(may_be_tuple))
        {
            return Ok(());
        }
        for (call, location) in self.calls.iter_mut().zip(&self.paired.locations) {
            let split = |tuple: &Value| match tuple.as_list() {
                Some([key, value]) => Ok((key.clone(), value.clone())),
                _ => Err(locate(
                    location,
                    format!("expected [key value], not {}", quote(tuple)),
                )),
            };
            (call.key, call.input) = split(&call.input)?;
            if let Outcome::Ok(output) = &mut call.outcome
                && (is_read(&call.function) || output.as_list().is_some_and(|it| it.len() == 2))
            {
                *output = split(output)?.1;
            }
        }
        Ok(())
    }

    /// Replaces the input of each successful update with its completion's value, as Knossos does:
    /// a database may choose part of the value, such as a version number.
    fn fill_in_updates(&mut self) -> Result<(), ParseError> {
        let mut has_filled_values = false;
        for (call, location) in self.calls.iter_mut().zip(&self.paired.locations) {
            let Outcome::Ok(output) = &call.outcome else {
                continue;
            };
            if is_read(&call.function)
                || *output == call.input
                || output.is_nil()
                || !matches_pattern(&call.input, output)
            {
                continue;
            }
            if call.function_name() == "cas"
                && matches!(call.input.as_list(), Some([Value::Nil, Value::List(_)]))
            {
                let cause =
                    "the value of `cas` must be [expected new], not [version [expected new]]";
                return Err(locate(location, cause.to_owned()));
            }
            (call.input, has_filled_values) = (output.clone(), true);
        }
        if has_filled_values {
            self.fill_in_indeterminate_updates();
        }
        Ok(())
    }

    /// An indeterminate update has no completion to take its value from. Assigns each value that was
    /// read and never written to the earliest such update that it matches.
    fn fill_in_indeterminate_updates(&mut self) {
        let (mut written, mut incomplete) =
            (FxHashSet::default(), FxHashMap::<_, Vec<_>>::default());
        for (index, call) in self
            .calls
            .iter()
            .enumerate()
            .filter(|(_, it)| !is_read(&it.function))
        {
            written.insert((call.key.clone(), call.input.clone()));
            if matches!(call.outcome, Outcome::Unknown(_)) && contains_nil(&call.input) {
                incomplete.entry(call.key.clone()).or_default().push(index);
            }
        }
        for read_index in 0..self.calls.len() {
            let read = &self.calls[read_index];
            let Some(value) = read
                .output()
                .filter(|it| is_read(&read.function) && !it.is_nil())
            else {
                continue;
            };
            if let Some(updates) = incomplete.get_mut(&read.key)
                && written.insert((read.key.clone(), value.clone()))
                && let Some(position) = (0..updates.len())
                    .filter(|it| matches_pattern(&self.calls[updates[*it]].input, value))
                    .min_by_key(|it| self.calls[updates[*it]].interval.invoked)
            {
                self.calls[updates.swap_remove(position)].input = value.clone();
            }
        }
    }

    pub fn check_linearizability(
        &self,
        model: impl Model,
        budget: Budget,
    ) -> Result<Finding, ParseError> {
        let mut checker = Linearizability::new(model);
        self.try_for_each(|call| {
            let with_key = |value: &Value| Value::list([call.key.clone(), value.clone()]);
            let (function, input) = (call.function_name(), with_key(&call.input));
            match &call.outcome {
                Outcome::Failed(_) => checker.validate(function, &input),
                Outcome::Ok(output) if is_read(&call.function) => {
                    checker.add(call.interval, function, &input, Some(&with_key(output)))
                }
                _ => checker.add(call.interval, function, &input, call.output()),
            }
        })?;
        Ok(match checker.finish(budget) {
            Finding::Valid(0) => Finding::Unknown("no operation succeeded".into()),
            finding => finding,
        })
    }

    pub fn check_registers(
        &self,
        initial: Option<&Value>,
        budget: Budget,
    ) -> Result<Finding, ParseError> {
        let model = initial.map_or_else(CasRegister::default, CasRegister::with_initial_value);
        let mut finding = self.check_linearizability(model, budget)?;
        if let (None, Finding::Invalid(anomalies)) = (initial, &mut finding)
            && let Some(value) = self.guess_initial_value(&anomalies[0]).map(quote)
        {
            anomalies[0].summary +=
                &format!("; if registers start at {value} and not nil, pass --initial {value}");
        }
        Ok(finding)
    }

    /// Returns the value that the last operation of `anomaly` observed, if no update of its register
    /// had succeeded before it was invoked.
    fn guess_initial_value(&self, anomaly: &Anomaly) -> Option<&Value> {
        let id = *anomaly.operations.last()?;
        let observer = self.calls.iter().find(|call| call.interval.id == id)?;
        let is_earlier_update = |call: &Call| {
            call.key == observer.key
                && !is_read(&call.function)
                && call.output().is_some()
                && call.interval.completed < observer.interval.invoked
        };
        let observed = match observer.function_name() {
            "cas" => observer.input.as_list()?.first()?,
            _ => observer.output()?,
        };
        (!observed.is_nil() && !self.calls.iter().any(is_earlier_update)).then_some(observed)
    }

    pub fn check_sets(&self, options: &Options) -> Result<Finding, ParseError> {
        let mut sets = BTreeMap::<Value, SetHistory>::new();
        self.try_for_each(|call| {
            let set = sets.entry(call.key.clone()).or_default();
            set.record(
                call.interval,
                call.function_name(),
                &call.input,
                &call.outcome,
            )
        })?;
        let stale_reads = options.stale_reads.unwrap_or(StaleReads::Allowed);
        Ok(merge_findings(
            sets.into_values().map(|set| set.check(stale_reads)),
        ))
    }

    pub fn check_counters(&self, options: &Options) -> Result<Finding, ParseError> {
        let mut counters = BTreeMap::<Value, CounterHistory>::new();
        self.try_for_each(|call| {
            let counter = counters.entry(call.key.clone()).or_default();
            counter.record(
                call.interval,
                call.function_name(),
                &call.input,
                &call.outcome,
            )
        })?;
        // Maelstrom marks the final reads of its counters, which are eventually consistent.
        let has_marks = self.calls.iter().any(|call| call.is_final);
        let stale_reads = match has_marks {
            true => options.stale_reads.unwrap_or(StaleReads::Allowed),
            false => options.stale_reads.unwrap_or(StaleReads::Forbidden),
        };
        // Log lines carry no marks. There, the last operation of each process is final.
        let last_operations: FxHashMap<_, _> =
            (self.calls.iter().map(|it| ((&it.process, &it.key), it))).collect();
        let final_ids: FxHashSet<_> = match has_marks {
            true => self
                .calls
                .iter()
                .filter(|it| it.is_final)
                .map(|it| it.interval.id)
                .collect(),
            false => last_operations.values().map(|it| it.interval.id).collect(),
        };
        let initial = options
            .initial
            .as_ref()
            .and_then(Value::as_int)
            .unwrap_or(0);
        let check =
            |it: CounterHistory| it.check(initial, stale_reads, |id| final_ids.contains(&id));
        Ok(merge_findings(counters.into_values().map(check)))
    }
}

fn locate(location: &Location, cause: String) -> ParseError {
    let offset = location.offset as usize;
    ParseError { offset, cause }
}

fn contains_nil(value: &Value) -> bool {
    value.is_nil()
        || value
            .as_list()
            .is_some_and(|items| items.iter().any(contains_nil))
}

/// Combines the findings on independent objects. As in Jepsen, the result is invalid if any object
/// is, and is not made unknown by an object that had nothing to check.
pub(super) fn merge_findings(findings: impl Iterator<Item = Finding>) -> Finding {
    let merge = |merged, finding| match (merged, finding) {
        (invalid @ Finding::Invalid(_), _) | (_, invalid @ Finding::Invalid(_)) => invalid,
        (Finding::Valid(left), Finding::Valid(right)) => Finding::Valid(left + right),
        (Finding::Unknown(_), finding) | (finding, Finding::Unknown(_)) => finding,
    };
    findings.fold(
        Finding::Unknown("the history has no operations".into()),
        merge,
    )
}
