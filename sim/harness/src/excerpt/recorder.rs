//! Keeps the last events before a violation, and the significant ones from before those.

use std::collections::{BTreeMap, VecDeque};

use seedfall_contract::{Stage, Violation};
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use super::blocked::BlockedClients;
use super::template::get_template;
use crate::text::abbreviate_text;
use crate::{Failure, PROGRESS};

const MAX_RECENT_EVENTS: usize = 30_000;
const MAX_OLDER_EVENTS: usize = 40_000;
const MAX_TEMPLATE_COUNT: usize = 50_000;
/// An older event is kept if its template has occurred at most this often.
const MAX_RARE_COUNT: u64 = 8;
/// Longer text is abbreviated, because a message may hold a whole snapshot.
const MAX_TEXT_LENGTH: usize = 480;

/// The part of a trace that was kept.
pub struct RecordedTrace {
    /// In trace order.
    pub events: Vec<TraceEvent>,
    /// Whether any event was left out.
    pub has_gaps: bool,
    /// The number of events of each template, including those that were not kept.
    template_counts: BTreeMap<String, u64>,
}

impl RecordedTrace {
    pub fn count_template(&self, template: &str) -> u64 {
        self.template_counts.get(template).copied().unwrap_or(1)
    }
}

pub struct Recorder {
    violation: Violation,
    is_liveness_failure: bool,
    older_events: VecDeque<TraceEvent>,
    recent_events: VecDeque<TraceEvent>,
    template_counts: BTreeMap<String, u64>,
    pub blocked_clients: BlockedClients,
}

impl Recorder {
    pub fn new(failure: &Failure) -> Recorder {
        let (violation, is_liveness_failure) = (&failure.violation, failure.checker == PROGRESS);
        Recorder {
            violation: violation.clone(),
            is_liveness_failure,
            older_events: VecDeque::new(),
            recent_events: VecDeque::new(),
            template_counts: BTreeMap::new(),
            blocked_clients: BlockedClients::new(match is_liveness_failure {
                true => &violation.nodes,
                false => &[],
            }),
        }
    }

    pub fn record(&mut self, mut event: TraceEvent) {
        use TraceEventKind::*;
        if self.violation.time.is_some_and(|time| event.time > time) {
            return;
        }
        if let MessageSent { message, .. } | MessageReceived { message, .. } | Log(message) =
            &mut event.kind
            && message.len() > MAX_TEXT_LENGTH
        {
            *message = abbreviate_text(message, MAX_TEXT_LENGTH);
        }
        self.blocked_clients.record(&event);
        self.count_event(&event);
        // A system gets stuck under faults, long before the liveness timeout reports it.
        if self.is_liveness_failure && matches!(event.kind, StageEntered(Stage::Draining { .. })) {
            self.older_events.append(&mut self.recent_events);
        }
        self.recent_events.push_back(event);
        if self.recent_events.len() > MAX_RECENT_EVENTS
            && let Some(evicted) = self.recent_events.pop_front()
            && self.should_keep(&evicted)
        {
            self.older_events.push_back(evicted);
        }
        let excess_count = self.older_events.len().saturating_sub(MAX_OLDER_EVENTS);
        self.older_events.drain(..excess_count);
    }

    fn count_event(&mut self, event: &TraceEvent) {
        use TraceEventKind::*;
        if matches!(event.kind, TimerFired { .. } | MessageReceived { .. }) {
            return;
        }
        let template = get_template(event);
        if let Some(count) = self.template_counts.get_mut(&template) {
            *count += 1;
        } else if self.template_counts.len() < MAX_TEMPLATE_COUNT {
            self.template_counts.insert(template, 1);
        }
    }

    fn should_keep(&self, event: &TraceEvent) -> bool {
        use TraceEventKind::*;
        match &event.kind {
            StageEntered(_) | Booted | Stopped { .. } => true,
            LeaderElected { .. } | LeaderSteppedDown { .. } => true,
            FaultInjected { .. } | WritesLost(_) | Corrupted { .. } | ChoiceOverridden(_) => true,
            SyncFinished { failed: true, .. } => true,
            OperationInvoked { operation, .. } | OperationCompleted { operation, .. } => {
                self.violation.operations.contains(operation)
            }
            _ if self.violation.evidence_times.contains(&event.time) => true,
            TimerFired { .. } => false,
            _ => (self.template_counts.get(&get_template(event)))
                .is_some_and(|count| *count <= MAX_RARE_COUNT),
        }
    }

    pub fn finish(self) -> RecordedTrace {
        let events = Vec::from_iter(self.older_events.into_iter().chain(self.recent_events));
        RecordedTrace {
            has_gaps: events
                .last()
                .is_some_and(|it| it.id as usize != events.len()),
            events,
            template_counts: self.template_counts,
        }
    }
}
