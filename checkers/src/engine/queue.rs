//! The checker of the `queue` workload.

use seedfall_contract::{
    Checker, History, SettingError, Settings, Subscriptions, Verdict, Violation,
};

use super::timeline::Timeline;
use crate::finding::record_history;
use crate::queue::QueueHistory;

/// The `queue` checker.
#[derive(Default)]
pub struct QueueOrder(Timeline);

impl QueueOrder {
    /// Adds to the kind of `violation` the most damaging stop among its operations, so that a
    /// race and a durability bug with the same anomaly are reported apart.
    fn add_stop(&self, violation: Violation, history: &History) -> Violation {
        let invocations = violation
            .operations
            .iter()
            .map(|id| history[*id].invoked.time);
        let (Some(start), Some(end)) = (invocations.min(), violation.time) else {
            return violation;
        };
        let stops = self
            .0
            .stops
            .iter()
            .filter(|(time, _)| (start..=end).contains(time));
        let Some((time, stop)) = stops.max_by_key(|(_, stop)| stop.power_lost) else {
            return violation;
        };
        let cause = if stop.power_lost {
            "power-loss"
        } else {
            "crash"
        };
        let kind = format!("{}-across-{cause}", violation.kind);
        violation.with_kind(kind).with_evidence_at(*time)
    }
}

impl Checker for QueueOrder {
    fn name() -> &'static str {
        "queue"
    }

    fn description() -> &'static str {
        "A queue returns each acknowledged element once, intact and in order, and no other"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(QueueOrder::default())
    }

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        Timeline::subscribe(subscriptions, |checker| &mut checker.0);
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let mut queue = QueueHistory::default();
        let recorded = record_history(history, |interval, function, input, outcome| {
            queue.record(interval, function, input, outcome)
        });
        match recorded.map(|()| queue.check().into_count_verdict(history, "elements")) {
            Ok(Verdict::Violated(violation)) => {
                Verdict::Violated(self.0.qualify_violation(self.add_stop(violation, history)))
            }
            Ok(verdict) => verdict,
            Err(cause) => Verdict::Unknown(cause),
        }
    }
}
