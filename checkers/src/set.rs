//! Jepsen's grow-only set: `add element` inserts an element, and `read` returns every element.
//!
//! The rules are those of Jepsen's `set-full` checker. Unlike it, this checker also reports an
//! element whose only add failed, or began after the read completed.

use rustc_hash::FxHashMap;
use seedfall_contract::{Checker, History, Outcome, SettingError, Settings, Value, Verdict};

use crate::finding::{Numbering, quote, record_history};
use crate::{Anomaly, Finding, Interval, StaleReads};

/// An operation, and the position at which it was invoked or completed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Endpoint {
    position: u64,
    id: usize,
}

struct Element {
    value: Value,
    /// The earliest invocation of an add that did not fail.
    first_attempt: Option<Endpoint>,
    failed_add: Option<usize>,
    /// The earliest completion that proves the element present: of its add, or of a read.
    confirmation: Option<Endpoint>,
}

struct Read {
    interval: Interval,
    /// Sorted, distinct indexes into [`SetHistory::elements`].
    elements: Vec<u32>,
}

/// The operations on one set.
#[derive(Default)]
pub(crate) struct SetHistory {
    numbering: Numbering,
    elements: Vec<Element>,
    reads: Vec<Read>,
}

fn keep_earliest(earliest: &mut Option<Endpoint>, position: u64, id: usize) {
    let endpoint = Endpoint { position, id };
    *earliest = Some(earliest.map_or(endpoint, |it| it.min(endpoint)));
}

impl SetHistory {
    fn intern(&mut self, value: &Value) -> u32 {
        let index = self.numbering.number(value);
        if index as usize == self.elements.len() {
            self.elements.push(Element {
                value: value.clone(),
                first_attempt: None,
                failed_add: None,
                confirmation: None,
            });
        }
        index
    }

    /// Records an operation. Operations may be recorded in any order.
    pub fn record(
        &mut self,
        interval: Interval,
        function: &str,
        input: &Value,
        outcome: &Outcome,
    ) -> Result<(), String> {
        match (function, outcome) {
            ("read", Outcome::Ok(result)) => return self.record_read(interval, result),
            ("read", _) => {}
            // Maelstrom's broadcast workload is a set whose add has another name.
            ("add" | "broadcast", _) => self.record_add(interval, input, outcome),
            _ => return Err(format!("the set model has no operation `{function}`")),
        }
        Ok(())
    }

    fn record_add(&mut self, interval: Interval, value: &Value, outcome: &Outcome) {
        let index = self.intern(value);
        let element = &mut self.elements[index as usize];
        match outcome {
            Outcome::Failed(_) => element.failed_add = Some(interval.id),
            _ => keep_earliest(&mut element.first_attempt, interval.invoked, interval.id),
        }
        if let Outcome::Ok(_) = outcome {
            keep_earliest(&mut element.confirmation, interval.completed, interval.id);
        }
    }

    fn record_read(&mut self, interval: Interval, result: &Value) -> Result<(), String> {
        let values = (result.as_list().or(result.is_nil().then_some(&[])))
            .ok_or_else(|| format!("a read must return a set or a list, not {}", quote(result)))?;
        let mut elements: Vec<_> = values.iter().map(|value| self.intern(value)).collect();
        elements.sort_unstable();
        elements.dedup();
        for index in &elements {
            let confirmation = &mut self.elements[*index as usize].confirmation;
            keep_earliest(confirmation, interval.completed, interval.id);
        }
        self.reads.push(Read { interval, elements });
        Ok(())
    }

    /// Checks the history. A valid one counts the elements of its final read.
    pub fn check(mut self, stale_reads: StaleReads) -> Finding {
        self.reads.sort_by_key(|read| read.interval.invoked);
        let Some((final_read, earlier_reads)) = self.reads.split_last() else {
            return Finding::Unknown("no read of the set succeeded".into());
        };
        let mut anomalies = self.find_unexpected_elements();
        let mut confirmed: Vec<_> = (self.elements.iter().zip(0..))
            .filter(|(element, _)| element.first_attempt.is_some())
            .filter_map(|(element, index)| Some((element.confirmation?, index)))
            .collect();
        confirmed.sort_unstable();
        anomalies.extend(self.find_missing_element("lost-element", final_read, &confirmed));
        if stale_reads == StaleReads::Forbidden && anomalies.is_empty() {
            let find_stale = |read| self.find_missing_element("stale-read", read, &confirmed);
            anomalies.extend(earlier_reads.iter().find_map(find_stale));
        }
        match (anomalies.is_empty(), final_read.elements.len()) {
            (false, _) => Finding::Invalid(anomalies),
            (true, 0) => Finding::Unknown("no add succeeded before the final read".into()),
            (true, element_count) => Finding::Valid(element_count as u64),
        }
    }

    /// Returns the first `unexpected-element` and the first `dirty-read`.
    fn find_unexpected_elements(&self) -> Vec<Anomaly> {
        let mut anomalies = FxHashMap::default();
        for Read { interval, elements } in &self.reads {
            for element in elements.iter().map(|it| &self.elements[*it as usize]) {
                let (kind, add, cause) = match (element.first_attempt, element.failed_add) {
                    (Some(add), _) if add.position < interval.completed => continue,
                    (_, Some(add)) => ("dirty-read", Some(add), "whose add failed"),
                    (Some(add), _) => ("unexpected-element", Some(add.id), "before its add began"),
                    _ => ("unexpected-element", None, "which no operation added"),
                };
                anomalies.entry(kind).or_insert_with(|| {
                    let (id, value) = (interval.id, quote(&element.value));
                    let summary = format!("{kind}: op {id} read {value}, {cause}");
                    Anomaly::new(kind, summary, add.into_iter().chain([id]))
                });
            }
        }
        (["unexpected-element", "dirty-read"].iter())
            .filter_map(|kind| anomalies.remove(kind))
            .collect()
    }

    /// Finds an element that `read` lacks and that was confirmed before `read` was invoked.
    /// `confirmed` holds each element's confirmation and index, sorted by position.
    fn find_missing_element(
        &self,
        kind: &str,
        read: &Read,
        confirmed: &[(Endpoint, u32)],
    ) -> Option<Anomaly> {
        let required_count = confirmed.partition_point(|it| it.0.position < read.interval.invoked);
        let mut missing = (confirmed[..required_count].iter())
            .filter(|(_, index)| read.elements.binary_search(index).is_err());
        let (confirmation, index) = missing.next()?;
        let element = &self.elements[*index as usize];
        let summary = format!(
            "{kind}: op {} lacks {}, which op {} had confirmed before it began (missing elements: {})",
            read.interval.id,
            quote(&element.value),
            confirmation.id,
            1 + missing.count(),
        );
        let add = element.first_attempt.map(|it| it.id);
        let operations = add.into_iter().chain([confirmation.id, read.interval.id]);
        Some(Anomaly::new(kind, summary, operations))
    }
}

/// The `set` checker.
pub struct SetElements {
    stale_reads: StaleReads,
}

impl Checker for SetElements {
    fn name() -> &'static str {
        "set"
    }

    fn description() -> &'static str {
        "A set keeps every acknowledged element, and holds none whose add failed or never ran"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        let stale_reads = settings.choice("stale_reads", &StaleReads::NAMES)?;
        Ok(SetElements { stale_reads })
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let mut set = SetHistory::default();
        let recorded = record_history(history, |interval, function, input, outcome| {
            set.record(interval, function, input, outcome)
        });
        match recorded {
            Ok(()) => set
                .check(self.stale_reads)
                .into_count_verdict(history, "elements"),
            Err(cause) => Verdict::Unknown(cause),
        }
    }
}
