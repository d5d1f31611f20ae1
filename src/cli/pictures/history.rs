//! Converts an external history to a timeline, with a lane for each process.

use std::collections::{BTreeMap, BTreeSet};

use seedfall_checkers::recorded::{Recorded, Report};
use seedfall_checkers::{Anomaly, Finding};

use super::timeline::{Axis, Kind, Mark, Timeline, Witness};

/// Of a longer history, only the operations near a witness are drawn.
const MAX_OPERATIONS: usize = 100_000;

/// Converts a checked history. `detail` names its model.
pub fn build_timeline(
    name: &str,
    verdict: &'static str,
    detail: &str,
    report: &Report,
) -> Timeline {
    let anomalies = match &report.finding {
        Finding::Invalid(anomalies) => anomalies.as_slice(),
        _ => &[],
    };
    let operations = select_operations(report, anomalies);
    // Shorter names first, so that process 10 follows process 9.
    let get_sort_key = |it: &Recorded| (it.process.len(), it.process.clone());
    let processes: Vec<_> = BTreeSet::from_iter(operations.iter().map(get_sort_key))
        .into_iter()
        .collect();
    let get_end = |it: &Recorded| it.completed.unwrap_or(it.invoked).position;
    let end = operations.iter().map(get_end).max().unwrap_or(0) + 1;
    let marks: Vec<_> = (operations.iter())
        .map(|it| build_mark(it, processes.binary_search(&get_sort_key(it)).ok(), end))
        .collect();
    let indexes: BTreeMap<_, _> = operations.iter().map(|it| it.id).zip(0..).collect();
    let build_witness = |anomaly: &Anomaly| {
        let witness_ids = anomaly
            .operations
            .iter()
            .filter_map(|id| indexes.get(id).copied());
        let edges = (anomaly.edges.iter())
            .filter_map(|it| Some((*indexes.get(&it.from)?, *indexes.get(&it.to)?, it.kind)));
        // After a cycle's operations come the reads that prove the order of its writes.
        let mut on_cycle = (anomaly.operations.iter()).filter(|id| {
            anomaly.edges.is_empty() || anomaly.edges.iter().any(|it| it.from == **id)
        });
        Witness {
            name: anomaly.kind.clone(),
            summary: anomaly.summary.clone(),
            lines: report.violation(anomaly).witness.clone(),
            blamed: on_cycle.next_back().and_then(|id| indexes.get(id).copied()),
            marks: witness_ids.collect(),
            edges: edges.collect(),
            ..Witness::default()
        }
    };
    let (drawn_count, total_count) = (operations.len(), report.operations().len());
    Timeline {
        title: name.to_owned(),
        verdict,
        subtitle: detail.to_owned(),
        note: (drawn_count < total_count).then(|| {
            format!(
                "the history is long, so {drawn_count} of its {total_count} operations are drawn"
            )
        }),
        axis: Axis::Entries,
        lanes: processes
            .iter()
            .map(|(_, name)| format!("process {name}"))
            .collect(),
        witnesses: anomalies.iter().map(build_witness).collect(),
        marks,
    }
}

/// Returns every operation or, of a long history, those of its witnesses and their neighbours.
fn select_operations(report: &Report, anomalies: &[Anomaly]) -> Vec<Recorded> {
    let witness_ids: Vec<_> = anomalies.iter().flat_map(|it| &it.operations).collect();
    if report.operations().len() <= MAX_OPERATIONS || witness_ids.is_empty() {
        return report.operations().take(MAX_OPERATIONS).collect();
    }
    // An operation's number is that of its first entry, and most operations have two.
    let radius = MAX_OPERATIONS / witness_ids.len();
    let near = witness_ids
        .iter()
        .flat_map(|id| id.saturating_sub(radius)..=*id + radius);
    let ids = BTreeSet::from_iter(near).into_iter();
    ids.filter_map(|id| report.operation(id)).collect()
}

fn build_mark(operation: &Recorded, lane: Option<usize>, end_of_history: usize) -> Mark {
    let Recorded {
        id,
        request,
        outcome,
        result,
        invoked,
        completed,
        ..
    } = operation;
    let kind = match outcome.as_str() {
        "ok" => Kind::Ok,
        "fail" => Kind::Failed,
        _ => Kind::Unknown,
    };
    let lines = match completed.filter(|it| it.line != invoked.line) {
        Some(completed) => format!("lines {} and {}", invoked.line, completed.line),
        None => format!("line {}", invoked.line),
    };
    let text = format!("op {id}: {request} → {outcome} {result}");
    let text = format!("{}\n{lines} of the file", text.trim_end());
    let end = completed.map_or(end_of_history, |it| it.position);
    Mark {
        end: end.max(invoked.position) as u64,
        ..Mark::new(kind, lane, invoked.position as u64, text)
    }
}
