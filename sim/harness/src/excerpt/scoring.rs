//! Scores a candidate line: the weight of its kind, plus its rarity, minus the logarithm of its
//! causal distance from an anchor. Ten points are a factor of two in frequency or in distance.

use std::collections::BTreeMap;

use seedfall_contract::{NodeId, Phase, Stage, Time};
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use super::anchors::Anchors;
use super::candidates::Candidate;
use super::context::Context;
use super::graph::CausalGraph;
use super::line::ExcerptLine;
use super::recorder::RecordedTrace;
use super::template::get_template;

/// The scores of the lines that are relevant at any distance.
const EVIDENCE_SCORE: i32 = 1000;
const FAULT_SCORE: i32 = 75;
const CHOICE_SCORE: i32 = 70;
/// The rarity of a template that occurs once.
const MAX_RARITY: i32 = 40;
const MIN_RARITY: i32 = -20;
/// The least rarity of a client's request, which is frequent in any run and still tells most.
const MIN_REQUEST_RARITY: i32 = 15;
/// The least rarity of what a stuck system still does after healing, since that always repeats.
const MIN_STUCK_RARITY: i32 = 40;
/// The distance up to which an event counts as adjacent to an anchor.
const DISTANCE_UNIT: u64 = 6;
const MAX_DISTANCE_PENALTY: i32 = 60;
/// The most that is subtracted for an event of the start-up, which is rare in every run.
const MAX_START_UP_PENALTY: u32 = 30;
/// Subtracted for a message that has no number, and so names no key, term or value.
const NO_DATA_PENALTY: i32 = 15;

pub struct Scorer<'a> {
    trace: &'a RecordedTrace,
    context: &'a Context<'a>,
    anchors: &'a Anchors,
    distances: Vec<u32>,
    start_up_end: Time,
    /// For a liveness failure, the end of the fault phase.
    healing_time: Option<Time>,
    boot_counts: BTreeMap<Option<NodeId>, u64>,
}

impl<'a> Scorer<'a> {
    pub fn new(
        trace: &'a RecordedTrace,
        graph: &CausalGraph,
        anchors: &'a Anchors,
        context: &'a Context,
    ) -> Scorer<'a> {
        Scorer {
            trace,
            context,
            anchors,
            distances: graph.compute_distances(anchors.distances.iter().map(|(a, b)| (*a, *b))),
            start_up_end: find_start_up_end(&trace.events),
            healing_time: find_healing_time(&trace.events)
                .filter(|_| context.is_liveness_failure()),
            boot_counts: count_boots(&trace.events),
        }
    }

    /// Returns `None` for a line that is never shown.
    pub fn score_candidate(&self, candidate: &Candidate) -> Option<i32> {
        use TraceEventKind::*;
        let (line, event) = (&candidate.line, &candidate.line.event);
        match event.kind {
            _ if self.anchors.evidence.contains_key(&candidate.index) => {
                return Some(EVIDENCE_SCORE);
            }
            FaultInjected { fault_index, .. } => {
                return (self.context.fault_effect_counts[fault_index] > 0).then_some(FAULT_SCORE);
            }
            StageEntered(Stage::Draining { .. }) => {
                return self.healing_time.and(Some(FAULT_SCORE));
            }
            ChoiceOverridden(_) | MessageSent { .. } if line.is_disturbance => {
                return Some(CHOICE_SCORE);
            }
            _ => {}
        }
        let distance = candidate
            .iter_indexes()
            .map(|it| self.distances[it])
            .min()?;
        let distance_penalty = compute_log_points(u64::from(distance) + DISTANCE_UNIT)
            - compute_log_points(DISTANCE_UNIT);
        let is_start_up = event.time < self.start_up_end
            && !self.anchors.distances.contains_key(&candidate.index);
        let start_up_penalty = distance.min(MAX_START_UP_PENALTY) as i32 * i32::from(is_start_up);
        let score = self.get_weight(line)? + self.compute_rarity(candidate)
            - distance_penalty.min(MAX_DISTANCE_PENALTY)
            - start_up_penalty;
        let min_scores = candidate
            .iter_indexes()
            .filter_map(|it| self.anchors.min_scores.get(&it));
        Some(min_scores.fold(score, |score, it| score.max(*it)))
    }

    /// Whether the failure is one of liveness, and `event` is after the fault phase.
    pub fn is_after_healing(&self, event: &TraceEvent) -> bool {
        self.healing_time.is_some_and(|time| event.time > time)
    }

    /// Returns how much a line of this kind tells.
    fn get_weight(&self, line: &ExcerptLine) -> Option<i32> {
        use TraceEventKind::*;
        let (event, named) = (&line.event, &self.context.failure.violation.operations);
        Some(match &event.kind {
            WritesLost(_) | Corrupted { .. } | SyncFinished { failed: true, .. } => 70,
            LeaderElected { .. } | LeaderSteppedDown { .. } => 45,
            Booted if event.time > Time::ZERO => 30,
            // The witness already describes the operations that it names.
            OperationInvoked { operation, .. } if named.contains(operation) => 0,
            OperationInvoked { operation, .. } => match self.context.history.get(*operation)?.phase
            {
                Phase::Main => 45,
                Phase::Setup | Phase::Closing => 15,
            },
            MessageSent { message, .. } | MessageReceived { message, .. } => {
                let result = line.result.as_ref().map_or("", |it| &it.text);
                let has_data = [message, result]
                    .iter()
                    .any(|it| it.contains(char::is_numeric));
                // A transport's control packets, such as `SYN` and `FIN`, are all capitals.
                let is_control = message.contains(char::is_uppercase)
                    && ![message, result]
                        .iter()
                        .any(|it| it.contains(char::is_lowercase));
                let weight = match is_client_message(event) {
                    _ if is_control => 0,
                    true => 40,
                    false => 15,
                };
                weight + 10 * i32::from(!line.notes.is_empty())
                    - NO_DATA_PENALTY * i32::from(!has_data)
            }
            ProbeHit(_) | Log(_) | FileChanged(_) => 25,
            ClientLog { .. } => 20,
            Observed(_) if self.context.is_checked(event) => 20,
            FileWritten { .. } | SyncFinished { .. } => 10,
            Observed(_) | Stopped { .. } | OperationCompleted { .. } => 0,
            _ => return None,
        })
    }

    fn compute_rarity(&self, candidate: &Candidate) -> i32 {
        use TraceEventKind::*;
        let event = &candidate.line.event;
        let mut count = self.trace.count_template(&get_template(event));
        // A line that a node logs at every boot is as rare as one that it logs once.
        if matches!(event.kind, Log(_)) {
            count = count.div_ceil(self.boot_counts.get(&event.node).copied().unwrap_or(1));
        }
        let count = candidate
            .probe_counts
            .iter()
            .fold(count, |count, it| count.min(it.0));
        let is_stuck = self.is_after_healing(event)
            && (!candidate.probe_counts.is_empty()
                || matches!(event.kind, Log(_) | ClientLog { .. }));
        (MAX_RARITY - compute_log_points(count)).max(match event.kind {
            _ if is_stuck => MIN_STUCK_RARITY,
            MessageSent { .. } if is_client_message(event) => MIN_REQUEST_RARITY,
            _ => MIN_RARITY,
        })
    }
}

fn is_client_message(event: &TraceEvent) -> bool {
    use TraceEventKind::*;
    let (MessageSent { to: peer, .. } | MessageReceived { from: peer, .. }) = event.kind else {
        return false;
    };
    peer.is_client() || event.node.is_some_and(NodeId::is_client)
}

/// Returns the time of the first fault or completed operation.
fn find_start_up_end(events: &[TraceEvent]) -> Time {
    use TraceEventKind::*;
    let first = (events.iter())
        .find(|it| matches!(it.kind, FaultInjected { .. } | OperationCompleted { .. }));
    first.map_or(Time::ZERO, |event| event.time)
}

fn find_healing_time(events: &[TraceEvent]) -> Option<Time> {
    let is_healing = |it: &&TraceEvent| {
        matches!(
            it.kind,
            TraceEventKind::StageEntered(Stage::Draining { .. })
        )
    };
    Some(events.iter().find(is_healing)?.time)
}

fn count_boots(events: &[TraceEvent]) -> BTreeMap<Option<NodeId>, u64> {
    let mut counts = BTreeMap::new();
    for event in events.iter().filter(|it| it.kind == TraceEventKind::Booted) {
        *counts.entry(event.node).or_default() += 1;
    }
    counts
}

/// Returns ten times the binary logarithm of `number`, interpolated linearly between powers of two.
fn compute_log_points(number: u64) -> i32 {
    let exponent = number.max(1).ilog2();
    (10 * exponent + ((10 * u128::from(number.max(1))) >> exponent) as u32 - 10) as i32
}
