//! The oracle as its clients see it: timestamps are unique, and increase in real time.

use rustc_hash::FxHashMap;
use seedfall_contract::client::Timestamp;
use seedfall_contract::observation::replication::{TimestampReceived, TimestampRequested};
use seedfall_contract::{
    Checker, History, NodeId, Observed, Subscriptions, Time, Verdict, Violation,
};

use crate::metadata::checker_metadata;

#[derive(Clone, Copy)]
struct ReceivedTimestamp {
    timestamp: Timestamp,
    node: NodeId,
    time: Time,
}

/// Checks each timestamp against all that were received before it was asked for.
#[derive(Default)]
pub struct TimestampOrder {
    /// In order of timestamp, which is nearly the order of arrival.
    received: Vec<ReceivedTimestamp>,
    /// When each open request was made, and the highest timestamp by then.
    open_requests: FxHashMap<(NodeId, u32), (Time, Option<ReceivedTimestamp>)>,
}

impl Checker for TimestampOrder {
    checker_metadata!(
        "timestamp-order",
        BlackBox,
        "A timestamp is unique, and above every one received before it was asked for"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_timestamp_requested)
            .add(Self::on_timestamp_received);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.received.len() as u64,
            unit: "timestamps",
        }
    }
}

impl TimestampOrder {
    fn on_timestamp_requested(&mut self, event: &Observed<TimestampRequested>) {
        let highest = self.received.last().copied();
        self.open_requests
            .insert((event.node, event.request_id), (event.time, highest));
    }

    fn on_timestamp_received(
        &mut self,
        event: &Observed<TimestampReceived>,
    ) -> Result<(), Violation> {
        let (node, time, timestamp) = (event.node, event.time, event.timestamp);
        let report = |kind, problem: &str, other: ReceivedTimestamp| {
            let detail = format!(
                "{} received {} at {}",
                other.node, other.timestamp.0, other.time
            );
            let violation = Violation::new(kind, format!("{node} was given {problem}"));
            violation
                .with_node(other.node)
                .with_evidence_at(other.time)
                .with_detail(detail)
        };
        if let Some((request_time, Some(highest))) =
            self.open_requests.remove(&(node, event.request_id))
            && timestamp < highest.timestamp
        {
            let violation = report(
                "timestamp-went-back",
                "a timestamp below an earlier one",
                highest,
            );
            let detail = format!(
                "{node} asked at {request_time}, and received {}",
                timestamp.0
            );
            return Err(violation.with_detail(detail));
        }
        let previous = self
            .received
            .iter()
            .rposition(|it| it.timestamp <= timestamp);
        if let Some(duplicate) = previous.map(|index| self.received[index])
            && duplicate.timestamp == timestamp
        {
            return Err(report(
                "timestamp-repeated",
                "a timestamp that was issued before",
                duplicate,
            ));
        }
        let index = previous.map_or(0, |index| index + 1);
        self.received.insert(
            index,
            ReceivedTimestamp {
                timestamp,
                node,
                time,
            },
        );
        Ok(())
    }
}
