//! Converts the recording of a run to a timeline, with a lane for each node.

use std::collections::BTreeSet;

use seedfall_contract::NodeId;
use seedfall_harness::report::Commands;
use seedfall_harness::{Failure, Replay};

use super::MAX_EXCERPT_LINES;
use super::recorder::{RecordedMark, Recording};
use super::timeline::{Axis, Kind, Mark, Timeline, Witness};

/// As many as fit above the fold of a small window.
const MAX_CAUSES: usize = 4;

pub fn build_timeline(recording: Recording, replay: &Replay, commands: &Commands) -> Timeline {
    let nodes = BTreeSet::from_iter(recording.marks.iter().flat_map(get_nodes).flatten());
    let nodes = Vec::from_iter(nodes);
    let failure = replay.result.failure.as_ref();
    let witness = failure.map(|failure| build_witness(failure, replay, &recording, &nodes));
    let assign_lanes = |recorded: RecordedMark| {
        let [lane, to] = get_nodes(&recorded).map(|node| nodes.binary_search(&node?).ok());
        Mark {
            lane,
            to,
            ..recorded.mark
        }
    };
    Timeline {
        title: replay.case.format_name(),
        verdict: replay.get_status().name(),
        subtitle: commands.format_replay(&replay.case.to_reference()),
        note: recording.note,
        axis: Axis::Microseconds,
        lanes: nodes.iter().map(ToString::to_string).collect(),
        marks: recording.marks.into_iter().map(assign_lanes).collect(),
        witnesses: witness.into_iter().collect(),
    }
}

/// Returns the mark's node and, for a message, its receiver.
fn get_nodes(recorded: &RecordedMark) -> [Option<NodeId>; 2] {
    [recorded.node, recorded.message.map(|(_, to)| to)]
}

fn build_witness(
    failure: &Failure,
    replay: &Replay,
    recording: &Recording,
    nodes: &[NodeId],
) -> Witness {
    let (violation, marks) = (&failure.violation, &recording.marks);
    let find_operation =
        |operation: &usize| marks.iter().position(|it| it.operation == Some(*operation));
    let mut witness_marks = Vec::from_iter(violation.operations.iter().filter_map(find_operation));
    let lines = replay.excerpt.select_lines(MAX_EXCERPT_LINES);
    let excerpt = BTreeSet::from_iter(
        lines
            .iter()
            .filter_map(|it| recording.find_mark(it.event.id)),
    );
    if witness_marks.is_empty() {
        witness_marks.extend(excerpt.iter().filter(|index| {
            let mark = &marks[**index].mark;
            mark.kind == Kind::Observation && violation.source_event.as_ref() == Some(&mark.text)
        }));
    }
    let causes = replay
        .excerpt
        .iter_disturbances()
        .filter_map(|it| recording.find_mark(it.event.id));
    let lanes = violation.nodes.iter();
    Witness {
        name: failure.format_title(),
        summary: violation.summary.clone(),
        lines: violation.witness.clone(),
        time: violation.time.map(|time| time.0),
        lanes: lanes
            .filter_map(|node| nodes.binary_search(node).ok())
            .collect(),
        blamed: witness_marks.last().copied(),
        marks: BTreeSet::from_iter(witness_marks).into_iter().collect(),
        excerpt: excerpt.into_iter().collect(),
        causes: BTreeSet::from_iter(causes.take(MAX_CAUSES))
            .into_iter()
            .collect(),
        edges: Vec::new(),
    }
}
