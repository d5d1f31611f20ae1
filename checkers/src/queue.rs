//! A FIFO queue of unique elements: `enqueue element`, `dequeue`, which returns an element or nil,
//! and `drain`, which dequeues until the queue is empty and returns a list.
//!
//! Because elements are unique, no search is needed. Element `x` must have been removed by the time
//! that a dequeue completes if that dequeue returns an element that was enqueued after `x`, or was
//! invoked after `x` was enqueued and returns nil.

use rustc_hash::FxHashMap;
use seedfall_contract::engine::CORRUPT_MARKER;
use seedfall_contract::{Outcome, Value};

use crate::finding::quote;
use crate::{Anomaly, Finding, Interval};

#[derive(Clone, Copy)]
enum EnqueueStatus {
    Succeeded,
    Unknown,
    Failed,
}

/// One result of a successful dequeue or drain.
struct Removal {
    interval: Interval,
    /// Its index among the results of a drain.
    index: usize,
    /// Nil if the queue was empty.
    element: Value,
}

impl Removal {
    fn get_deadline(&self) -> (u64, usize) {
        (self.interval.completed, self.index)
    }

    fn precedes(&self, other: &Removal) -> bool {
        self.interval.completed < other.interval.invoked
            || (self.interval.id == other.interval.id && self.index < other.index)
    }
}

/// The operations on one queue.
#[derive(Default)]
pub(crate) struct QueueHistory {
    enqueues: FxHashMap<Value, (Interval, EnqueueStatus)>,
    removals: Vec<Removal>,
    /// The invocation of each indeterminate dequeue, which may have removed one element.
    unknown_dequeues: Vec<u64>,
    /// The invocation of the first indeterminate drain, which may have removed every element.
    first_unknown_drain: Option<u64>,
}

impl QueueHistory {
    /// Records an operation. Operations may be recorded in any order.
    pub fn record(
        &mut self,
        interval: Interval,
        function: &str,
        input: &Value,
        outcome: &Outcome,
    ) -> Result<(), String> {
        match (function, outcome) {
            ("enqueue", _) => return self.record_enqueue(interval, input, outcome),
            ("dequeue" | "drain", Outcome::Failed(_)) | ("reopen" | "maintain", _) => {}
            ("dequeue", Outcome::Unknown(_)) => self.unknown_dequeues.push(interval.invoked),
            ("dequeue", Outcome::Ok(element)) => self.record_removals(interval, [element]),
            ("drain", Outcome::Unknown(_)) => {
                let first = self.first_unknown_drain.get_or_insert(interval.invoked);
                *first = interval.invoked.min(*first);
            }
            ("drain", Outcome::Ok(result)) => {
                let elements = (result.as_list().or(result.is_nil().then_some(&[])))
                    .ok_or_else(|| format!("a drain must return a list, not {}", quote(result)))?;
                self.record_removals(interval, elements.iter().chain([&Value::Nil]));
            }
            _ => return Err(format!("the queue model has no operation `{function}`")),
        }
        Ok(())
    }

    fn record_enqueue(
        &mut self,
        interval: Interval,
        element: &Value,
        outcome: &Outcome,
    ) -> Result<(), String> {
        let status = match outcome {
            Outcome::Ok(_) => EnqueueStatus::Succeeded,
            Outcome::Unknown(_) => EnqueueStatus::Unknown,
            Outcome::Failed(_) => EnqueueStatus::Failed,
        };
        match (self.enqueues.get(element), status) {
            _ if element.is_nil() => return Err("nil cannot be enqueued".to_owned()),
            (None | Some((_, EnqueueStatus::Failed)), _) => {
                self.enqueues.insert(element.clone(), (interval, status));
            }
            (_, EnqueueStatus::Failed) => {}
            _ => return Err(format!("{} is enqueued twice", quote(element))),
        }
        Ok(())
    }

    fn record_removals<'a>(
        &mut self,
        interval: Interval,
        elements: impl IntoIterator<Item = &'a Value>,
    ) {
        let create_removal = |(index, element): (usize, &Value)| Removal {
            interval,
            index,
            element: element.clone(),
        };
        (self.removals).extend(elements.into_iter().enumerate().map(create_removal));
    }

    /// Checks the history. A valid one counts the elements that were dequeued.
    pub fn check(mut self) -> Finding {
        self.removals.sort_by_key(Removal::get_deadline);
        self.unknown_dequeues.sort_unstable();
        let (mut first_removals, mut anomalies) = (FxHashMap::default(), Vec::new());
        for removal in self.removals.iter().filter(|it| !it.element.is_nil()) {
            let first = *first_removals.entry(&removal.element).or_insert(removal);
            add_anomaly(&mut anomalies, self.check_removal(removal, first));
        }
        self.check_order(&first_removals, &mut anomalies);
        match (anomalies.is_empty(), first_removals.len()) {
            (false, _) => Finding::Invalid(anomalies),
            (true, 0) => Finding::Unknown("no element was dequeued".into()),
            (true, element_count) => Finding::Valid(element_count as u64),
        }
    }

    /// Checks the element of `removal`, whose earliest removal is `first`.
    fn check_removal(&self, removal: &Removal, first: &Removal) -> Option<Anomaly> {
        let id = removal.interval.id;
        let marker = removal
            .element
            .as_list()
            .and_then(|it| it.first()?.as_text());
        let (kind, other_id, cause) = match self.enqueues.get(&removal.element) {
            None if marker == Some(CORRUPT_MARKER) => (
                "corrupt-element",
                None,
                "whose bytes no operation enqueued".into(),
            ),
            None => (
                "invented-element",
                None,
                "which no operation enqueued".into(),
            ),
            Some((enqueue, EnqueueStatus::Failed)) => (
                "invented-element",
                Some(enqueue.id),
                "whose enqueue failed".into(),
            ),
            Some((enqueue, _)) if enqueue.invoked > removal.interval.completed => (
                "invented-element",
                Some(enqueue.id),
                "before its enqueue began".into(),
            ),
            Some(_) if !std::ptr::eq(removal, first) => {
                let first_id = first.interval.id;
                (
                    "duplicate-element",
                    Some(first_id),
                    format!("which op {first_id} also dequeued"),
                )
            }
            Some(_) => return None,
        };
        let summary = format!(
            "{kind}: op {id} dequeued {}, {cause}",
            quote(&removal.element)
        );
        Some(Anomaly::new(
            kind,
            summary,
            other_id.into_iter().chain([id]),
        ))
    }

    /// Checks that each acknowledged element was removed before every removal that it must precede.
    fn check_order(
        &self,
        first_removals: &FxHashMap<&Value, &Removal>,
        anomalies: &mut Vec<Anomaly>,
    ) {
        let mut unobserved_count = 0;
        for (element, enqueue, witness) in self.list_deadlines() {
            let (id, witness_id) = (enqueue.id, witness.interval.id);
            let later_enqueue_id = self.enqueues.get(&witness.element).map(|(it, _)| it.id);
            let own_removal = first_removals.get(element);
            let (kind, consequence) = match own_removal {
                Some(removal) if !witness.precedes(removal) => continue,
                Some(removal) => (
                    later_enqueue_id.map_or("false-empty", |_| "reordered-element"),
                    format!("before op {} dequeued it", removal.interval.id),
                ),
                // The deadlines ascend, so a greedy assignment to indeterminate dequeues is optimal.
                None => {
                    let is_in_time = |invoked: &u64| *invoked < witness.interval.completed;
                    if self.first_unknown_drain.as_ref().is_some_and(is_in_time)
                        || self
                            .unknown_dequeues
                            .get(unobserved_count)
                            .is_some_and(is_in_time)
                    {
                        unobserved_count += 1;
                        continue;
                    }
                    ("lost-element", "and no operation dequeued it".to_owned())
                }
            };
            if anomalies.iter().any(|it| it.kind == kind) {
                continue;
            }
            let evidence = match later_enqueue_id {
                Some(_) => format!("dequeued the later {}", quote(&witness.element)),
                None => "found the queue empty".to_owned(),
            };
            let summary = format!(
                "{kind}: op {id} enqueued {}, but op {witness_id} {evidence} {consequence}",
                quote(element)
            );
            let own_removal_id = own_removal.map(|it| it.interval.id);
            let operations = [Some(id), later_enqueue_id, Some(witness_id), own_removal_id];
            anomalies.push(Anomaly::new(
                kind,
                summary,
                operations.into_iter().flatten(),
            ));
        }
    }

    /// Lists each acknowledged element with its enqueue and the earliest removal that its own must
    /// precede, in the order of those removals. It omits the elements that may still be queued.
    fn list_deadlines(&self) -> Vec<(&Value, Interval, &Removal)> {
        // A removal must follow that of each element whose enqueue completed before this position.
        let get_position = |removal: &Removal| match removal.element.is_nil() {
            true => Some(removal.interval.invoked),
            false => self
                .enqueues
                .get(&removal.element)
                .map(|(it, _)| it.invoked),
        };
        let acknowledged = (self.enqueues.iter())
            .filter(|(_, (_, status))| matches!(status, EnqueueStatus::Succeeded));
        let mut acknowledged =
            Vec::from_iter(acknowledged.map(|(element, (it, _))| (element, *it)));
        acknowledged.sort_by_key(|(_, enqueue)| enqueue.completed);
        let (mut remaining, mut deadlines) = (acknowledged.into_iter().peekable(), Vec::new());
        for removal in &self.removals {
            let position = get_position(removal).unwrap_or(0);
            while let Some((element, enqueue)) =
                remaining.next_if(|(_, it)| it.completed < position)
            {
                deadlines.push((element, enqueue, removal));
            }
        }
        deadlines
    }
}

/// Keeps only the first anomaly of each kind.
fn add_anomaly(anomalies: &mut Vec<Anomaly>, anomaly: Option<Anomaly>) {
    let anomaly = anomaly.filter(|new| anomalies.iter().all(|old| old.kind != new.kind));
    anomalies.extend(anomaly);
}
