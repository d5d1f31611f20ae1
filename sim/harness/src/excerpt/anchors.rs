//! Finds the events from which causal distance is measured.

use std::collections::{BTreeMap, BTreeSet};

use seedfall_contract::{NodeId, Phase, Stage, Time};
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use super::context::Context;
use super::graph::CausalGraph;
use super::recorder::RecordedTrace;
use super::template::get_template;

/// The initial distance of an event of a client during an operation that the violation names.
const NAMED_OPERATION_DISTANCE: u32 = 2;
/// The same for a final request, which only reveals the state that earlier operations left.
const FINAL_REQUEST_DISTANCE: u32 = 16;
/// The same for any other operation of a plan so small that all of it is probably necessary.
const OTHER_OPERATION_DISTANCE: u32 = 16;
const MAX_SMALL_PLAN_OPERATIONS: usize = 12;
/// The initial distance of a crash, a restart or a loss of data.
const FAULT_DISTANCE: u32 = 6;
const LEADER_CHANGE_DISTANCE: u32 = 16;
/// Only this many of the latest faults, and of the latest leader changes, are anchors.
const MAX_FAULT_ANCHORS: usize = 12;
/// The number of power losses whose preceding file operations are shown: the latest of the
/// violation's nodes, and then of others.
const MAX_POWER_LOSSES: usize = 2;
const MAX_FILE_OPERATIONS_PER_LOSS: usize = 8;
/// The least score of the last event before a power loss. It decreases for earlier ones.
const BEFORE_LOSS_SCORE: i32 = 60;
/// The least score of the first few ancestors of the last evidence, however frequent they are.
const DIRECT_CAUSE_SCORE: i32 = 25;
const MAX_DIRECT_CAUSES: usize = 12;
const MAX_EVIDENCE_TIMES: usize = 8;
/// The number of hits that are shown of each probe that the violation counts.
const MAX_COUNTED_HITS: usize = 2;
/// The least score of those hits, and of the messages that caused them.
const COUNTED_HIT_SCORE: i32 = 65;
/// The number of other sendings that are shown of the message that caused the last evidence.
const MAX_RESENDINGS: usize = 2;
/// The number of different last messages that are shown of a node whose final state is wrong.
const MAX_LAST_MESSAGES: usize = 4;
const LAST_MESSAGE_SCORE: i32 = 45;
/// The number of exchanges between servers that are shown from the end of a liveness failure.
const MAX_STUCK_EXCHANGES: usize = 2;
const STUCK_EXCHANGE_SCORE: i32 = 60;
/// Those are chosen among this many of the last events.
const STUCK_EVENT_COUNT: usize = 1_000;

#[derive(Default)]
pub struct Anchors {
    /// The observation on which the checker failed, and those on which its witness relies, each with
    /// the number of simultaneous observations that could be meant instead.
    pub evidence: BTreeMap<usize, usize>,
    /// The initial distance of each anchor.
    pub distances: BTreeMap<usize, u32>,
    /// The least score of each direct cause, and of each event just before a power loss.
    pub min_scores: BTreeMap<usize, i32>,
}

impl Anchors {
    pub fn find(trace: &RecordedTrace, graph: &CausalGraph, context: &Context) -> Anchors {
        let mut anchors = Anchors::default();
        anchors.add_evidence(trace, context);
        anchors.add_direct_causes(graph);
        anchors.add_resendings(graph);
        anchors.add_counted_hits(graph, context);
        anchors.add_last_messages(graph, context);
        anchors.add_stuck_exchanges(trace, graph, context);
        anchors.add_operations(&trace.events, context);
        anchors.add_faults(&trace.events);
        anchors.add_power_losses(&trace.events, context);
        anchors.add_leader_changes(&trace.events);
        anchors
    }

    fn insert(&mut self, index: usize, distance: u32) {
        let current = self.distances.entry(index).or_insert(distance);
        *current = distance.min(*current);
    }

    fn add_evidence(&mut self, trace: &RecordedTrace, context: &Context) {
        let (events, violation) = (&trace.events, &context.failure.violation);
        let is_source = |event: &TraceEvent| {
            matches!(&event.kind, TraceEventKind::Observed(text) if violation.source_event.as_ref() == Some(text))
                && context.is_involved(event)
        };
        let source = events.iter().rposition(is_source);
        self.evidence.extend(source.map(|index| (index, 1)));
        for time in violation.evidence_times.iter().take(MAX_EVIDENCE_TIMES) {
            self.evidence
                .extend(find_observation(trace, context, *time, source));
        }
        // A panic has no source event, but is the last thing that its node did.
        let last = (events.iter().rposition(|it| context.is_involved(it)))
            .filter(|_| source.is_none() && violation.operations.is_empty())
            .filter(|_| !events.iter().any(|it| context.is_counted_hit(it)));
        for index in Vec::from_iter(self.evidence.keys().copied().chain(last)) {
            self.insert(index, 0);
        }
    }

    fn add_direct_causes(&mut self, graph: &CausalGraph) {
        if let Some(last) = self.evidence.keys().next_back() {
            let causes = graph.iter_ancestors(*last).take(MAX_DIRECT_CAUSES);
            (self.min_scores).extend(causes.map(|index| (index, DIRECT_CAUSE_SCORE)));
        }
    }

    /// If the message that caused the last evidence was sent before, the first sending tells why.
    fn add_resendings(&mut self, graph: &CausalGraph) {
        let last = self.evidence.keys().next_back();
        let Some(send) = last.and_then(|it| graph.find_causing_send(*it)) else {
            return;
        };
        let get_text = |index: usize| match &graph.events[index].kind {
            TraceEventKind::MessageSent { message, .. } => Some(message),
            _ => None,
        };
        let others = (0..send).rev().filter(|it| get_text(*it) == get_text(send));
        // A message that is sent again and again, such as a heartbeat, is routine.
        let others = Vec::from_iter(others.take(MAX_RESENDINGS + 1));
        if others.len() <= MAX_RESENDINGS {
            for index in others {
                self.add_with_cause(graph, index, DIRECT_CAUSE_SCORE);
            }
        }
    }

    fn add_counted_hits(&mut self, graph: &CausalGraph, context: &Context) {
        let hits = (0..graph.events.len()).filter(|it| context.is_counted_hit(&graph.events[*it]));
        for index in hits.rev().take(MAX_COUNTED_HITS) {
            self.add_with_cause(graph, index, COUNTED_HIT_SCORE);
        }
    }

    /// A wrong state that is found only at the end of the run has no causing message. Its node's last
    /// exchanges show why it persists, although they are frequent.
    fn add_last_messages(&mut self, graph: &CausalGraph, context: &Context) {
        let violation = &context.failure.violation;
        let is_caused = |index: &usize| graph.find_causing_send(*index).is_some();
        let is_at_end = (graph.events.iter())
            .any(|it| it.kind == TraceEventKind::StageEntered(Stage::CatchingUp));
        if !is_at_end
            || violation.nodes.is_empty()
            || !violation.operations.is_empty()
            || self.evidence.keys().any(is_caused)
        {
            return;
        }
        let mut templates = BTreeSet::new();
        let sends = (graph.events.iter().enumerate().rev())
            .take_while(|(_, it)| it.kind != TraceEventKind::StageEntered(Stage::CatchingUp))
            .filter(|(_, it)| matches!(it.kind, TraceEventKind::MessageSent { .. }))
            .filter(|(_, it)| context.is_involved(it) && templates.insert(get_template(it)));
        for (index, _) in sends.take(MAX_LAST_MESSAGES) {
            self.add_with_cause(graph, index, LAST_MESSAGE_SCORE);
        }
    }

    /// Clients' retries show only that a system is stuck. The least frequent of the messages that its
    /// servers still exchange show why.
    fn add_stuck_exchanges(
        &mut self,
        trace: &RecordedTrace,
        graph: &CausalGraph,
        context: &Context,
    ) {
        if !context.is_liveness_failure() {
            return;
        }
        let events = &trace.events;
        // A relayed request, or its reply, only repeats what the client's own lines show.
        let is_between_servers = |index: &usize| {
            let mut chain = [*index]
                .into_iter()
                .chain(graph.iter_ancestors(*index).take(MAX_DIRECT_CAUSES));
            matches!(events[*index].kind, TraceEventKind::MessageSent { to, .. } if !to.is_client())
                && !chain.any(|it| events[it].node.is_some_and(NodeId::is_client))
        };
        let recent = events.len().saturating_sub(STUCK_EVENT_COUNT)..events.len();
        let last_indexes = BTreeMap::from_iter(recent.filter(is_between_servers).map(|index| {
            let template = get_template(&events[index]);
            ((trace.count_template(&template), template), index)
        }));
        for index in last_indexes.into_values().take(MAX_STUCK_EXCHANGES) {
            self.add_with_cause(graph, index, STUCK_EXCHANGE_SCORE);
        }
    }

    /// Makes the event at `index` an anchor, and gives it and the message that caused it `min_score`.
    fn add_with_cause(&mut self, graph: &CausalGraph, index: usize, min_score: i32) {
        self.insert(index, 0);
        for index in graph.find_causing_send(index).into_iter().chain([index]) {
            self.min_scores.insert(index, min_score);
        }
    }

    fn add_operations(&mut self, events: &[TraceEvent], context: &Context) {
        use TraceEventKind::*;
        let (history, named) = (context.history, &context.failure.violation.operations);
        let main_count = history.iter().filter(|it| it.phase == Phase::Main).count();
        let get_distance = |operation: usize| match history.get(operation)?.phase {
            Phase::Closing if named.contains(&operation) && !context.is_liveness_failure() => {
                Some(FINAL_REQUEST_DISTANCE)
            }
            _ if named.contains(&operation) => Some(NAMED_OPERATION_DISTANCE),
            Phase::Main if main_count <= MAX_SMALL_PLAN_OPERATIONS => {
                Some(OTHER_OPERATION_DISTANCE)
            }
            _ => None,
        };
        let mut distances_by_client = BTreeMap::new();
        for (index, event) in events.iter().enumerate() {
            if let OperationInvoked { operation, .. } = event.kind {
                distances_by_client.insert(event.node, get_distance(operation));
            }
            // What a client does after an operation, such as unlocking, still belongs to it.
            let client = match event.kind {
                ClientLog { client, .. } => Some(client),
                _ => event.node,
            };
            if let Some(Some(distance)) = distances_by_client.get(&client) {
                self.insert(index, *distance);
            }
        }
    }

    fn add_faults(&mut self, events: &[TraceEvent]) {
        use TraceEventKind::*;
        let faults = events
            .iter()
            .enumerate()
            .filter(|(_, event)| match event.kind {
                Stopped { .. } | WritesLost(_) | Corrupted { .. } => true,
                SyncFinished { failed, .. } => failed,
                Booted => event.time > Time::ZERO,
                _ => false,
            });
        for (index, _) in faults.rev().take(MAX_FAULT_ANCHORS) {
            self.insert(index, FAULT_DISTANCE);
        }
    }

    /// A durability bug is in the order of the last writes, syncs and renames, and of the
    /// acknowledgement that followed them.
    fn add_power_losses(&mut self, events: &[TraceEvent], context: &Context) {
        use TraceEventKind::*;
        let losses = (0..events.len())
            .rev()
            .filter(|it| events[*it].kind == Stopped { power_lost: true });
        let mut losses = Vec::from_iter(losses);
        losses.sort_by_key(|loss| !context.is_involved(&events[*loss]));
        for (loss, rank) in losses.into_iter().take(MAX_POWER_LOSSES).zip(0..) {
            let earlier = (0..loss)
                .rev()
                .filter(|it| events[*it].node == events[loss].node);
            let earlier = earlier.take_while(|it| events[*it].kind != Booted);
            let is_file_operation = |it: &usize| {
                matches!(
                    events[*it].kind,
                    FileWritten { .. } | FileChanged(_) | SyncFinished { .. }
                )
            };
            let is_output = |it: &usize| {
                matches!(
                    events[*it].kind,
                    MessageSent { .. } | OperationCompleted { .. }
                )
            };
            let file_operations = earlier
                .clone()
                .filter(is_file_operation)
                .take(MAX_FILE_OPERATIONS_PER_LOSS);
            for (index, position) in file_operations
                .zip(0..)
                .chain(earlier.filter(is_output).zip(0..2))
            {
                self.min_scores
                    .insert(index, BEFORE_LOSS_SCORE - 15 * rank - 2 * position);
            }
        }
    }

    /// A group's first election is not a change.
    fn add_leader_changes(&mut self, events: &[TraceEvent]) {
        let mut groups = BTreeSet::new();
        let changes = (0..events.len()).filter(|index| match events[*index].kind {
            TraceEventKind::LeaderElected { group } => !groups.insert(group),
            TraceEventKind::LeaderSteppedDown { .. } => true,
            _ => false,
        });
        for index in Vec::from_iter(changes)
            .into_iter()
            .rev()
            .take(MAX_FAULT_ANCHORS)
        {
            self.insert(index, LEADER_CHANGE_DISTANCE);
        }
    }
}

/// Returns the index of the observation at `time` that the checker most likely relied on, other than
/// `source`, and the number of observations that are as likely.
fn find_observation(
    trace: &RecordedTrace,
    context: &Context,
    time: Time,
    source: Option<usize>,
) -> Option<(usize, usize)> {
    let events = &trace.events;
    let start = events.partition_point(|it| it.time < time);
    let indexes = (start..events.len()).take_while(|it| events[*it].time == time);
    let checked = indexes.filter(|it| Some(*it) != source && context.is_checked(&events[*it]));
    let get_rank = |index: &usize| {
        let (event, template) = (&events[*index], get_template(&events[*index]));
        (
            !context.is_involved(event),
            trace.count_template(&template),
            template,
        )
    };
    let best = checked.clone().min_by_key(get_rank)?;
    Some((
        best,
        checked.filter(|it| get_rank(it) == get_rank(&best)).count(),
    ))
}
