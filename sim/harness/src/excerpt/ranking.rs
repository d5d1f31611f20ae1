//! Ranks the scored lines. Repeats of a line are folded into it, and each selected line lowers the
//! score of the others of its template, so that no one activity fills the excerpt.

use std::collections::BTreeMap;

use seedfall_kernel::trace::TraceEventKind;

use super::anchors::Anchors;
use super::candidates::{Candidate, build_candidates};
use super::context::Context;
use super::graph::CausalGraph;
use super::line::{ExcerptLine, Repeats};
use super::recorder::RecordedTrace;
use super::scoring::Scorer;
use super::template::{get_template, mask_numbers};

const MAX_LINE_COUNT: usize = 32;
/// Lines with a lower score are left out even if there is room.
const MIN_SCORE: i32 = -10;
/// Fewer occurrences than this are separate lines, since their order may matter.
const MIN_FOLDED_COUNT: usize = 3;
/// This many simultaneous messages are more than a broadcast to the replicas of a group.
const MIN_BURST_LENGTH: usize = 16;
/// Added to the score of the line that stands for a burst.
const BURST_BONUS: i32 = 20;
/// The first selected line of a template subtracts this from the others, the second twice this, and so on.
const REPETITION_PENALTY: i32 = 5;

struct ScoredLine {
    score: i32,
    template: String,
    /// Whether its position matters, so that it is never folded.
    is_unique: bool,
    /// Whether it belongs to the retries of a stuck system, whose numbers do not matter.
    is_retry: bool,
    candidate: Candidate,
}

/// Returns the relevant lines of `trace`, the most relevant first.
pub fn rank_lines(trace: &RecordedTrace, context: &Context) -> Vec<ExcerptLine> {
    let graph = CausalGraph::new(&trace.events);
    let anchors = Anchors::find(trace, &graph, context);
    let scorer = Scorer::new(trace, &graph, &anchors, context);
    let score_line = |mut candidate: Candidate| {
        let score = scorer.score_candidate(&candidate)?;
        // An evidence time does not tell simultaneous observations apart.
        if let Some(count @ 2..) = anchors.evidence.get(&candidate.index) {
            candidate
                .line
                .notes
                .push(format!("one of {count} at this time"));
        }
        Some(ScoredLine {
            score,
            template: get_template(&candidate.line.event),
            is_unique: anchors.evidence.contains_key(&candidate.index)
                || anchors.min_scores.contains_key(&candidate.index),
            is_retry: scorer.is_after_healing(&candidate.line.event),
            candidate,
        })
    };
    let lines = build_candidates(trace, &graph)
        .into_iter()
        .filter_map(score_line);
    let selected = select_lines(fold_repeats(fold_bursts(lines), trace.has_gaps));
    let hit = find_mutation_hit(&graph, &selected).map(|index| trace.events[index].clone().into());
    hit.into_iter()
        .chain(selected.into_iter().map(|it| it.line))
        .collect()
}

/// Replaces many messages of one template, which a node sent at one time, with the best of them.
fn fold_bursts(lines: impl Iterator<Item = ScoredLine>) -> Vec<ScoredLine> {
    let (mut folded, mut groups) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for line in lines {
        let event = &line.candidate.line.event;
        if matches!(event.kind, TraceEventKind::MessageSent { .. }) && !line.is_unique {
            let key = (event.time, event.node, line.template.clone());
            groups.entry(key).or_default().push(line);
        } else {
            folded.push(line);
        }
    }
    for group in groups.into_values() {
        let count = group.len();
        if count < MIN_BURST_LENGTH {
            folded.extend(group);
            continue;
        }
        let best = group.into_iter().max_by_key(|it| it.score);
        folded.extend(best.map(|mut line| {
            (line.candidate.line.notes).push(format!("one of {count} at this time"));
            (line.score, line.is_unique) = (line.score + BURST_BONUS, true);
            line
        }));
    }
    folded.sort_by_key(|line| line.candidate.index);
    folded
}

/// Returns the text that the repeats of a line share, or `None` if it is never folded.
fn get_repeat_key(scored: &ScoredLine) -> Option<String> {
    use TraceEventKind::*;
    let line = &scored.candidate.line;
    let result = line.result.as_ref().map_or("", |it| &it.text);
    Some(match &line.event.kind {
        _ if scored.is_unique => return None,
        OperationInvoked { .. } if scored.candidate.has_succeeded => return None,
        OperationInvoked { .. } => format!("{} {result}", scored.template),
        MessageSent { .. } if scored.is_retry => {
            format!("{} {}", scored.template, mask_numbers(result))
        }
        MessageSent { to, message, .. } => format!("{to} {message} {:?} {result}", line.notes),
        Log(_) | ProbeHit(_) | FileWritten { .. } => scored.template.clone(),
        Observed(_) | ClientLog { .. } | FileChanged(_) | SyncFinished { .. } => {
            line.event.kind.to_string()
        }
        Booted | Stopped { .. } => line.event.kind.to_string(),
        _ => return None,
    })
}

/// Replaces each node's repeats of a line with the best of them, and of equally good ones the latest.
fn fold_repeats(lines: Vec<ScoredLine>, has_gaps: bool) -> Vec<ScoredLine> {
    let (mut folded, mut groups) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for line in lines {
        match get_repeat_key(&line) {
            Some(key) => (groups
                .entry((line.candidate.line.event.node, key))
                .or_default())
            .push(line),
            None => folded.push(line),
        }
    }
    for group in groups.into_values() {
        let [first, last] = [0, group.len() - 1].map(|it| group[it].candidate.line.event.time);
        if group.len() < MIN_FOLDED_COUNT && first != last || group.len() == 1 {
            folded.extend(group);
            continue;
        }
        let repeats = Some(Repeats {
            count: group.len() as u64,
            first_time: first,
            last_time: last,
            is_lower_bound: has_gaps && first < last,
        });
        let mut best = group
            .into_iter()
            .max_by_key(|it| it.score)
            .expect("a group has a line");
        best.candidate.line.repeats = repeats;
        folded.push(best);
    }
    folded
}

fn select_lines(mut lines: Vec<ScoredLine>) -> Vec<Candidate> {
    let mut selected: Vec<ScoredLine> = Vec::new();
    lines.retain(|line| line.score >= MIN_SCORE);
    while selected.len() < MAX_LINE_COUNT
        && let Some(best) =
            (0..lines.len()).max_by_key(|it| (lines[*it].score, lines[*it].candidate.index))
        && lines[best].score >= MIN_SCORE
    {
        let best = lines.swap_remove(best);
        let count = 1 + selected
            .iter()
            .filter(|it| it.template == best.template)
            .count();
        for line in lines.iter_mut().filter(|it| it.template == best.template) {
            line.score -= REPETITION_PENALTY * count as i32;
        }
        selected.push(best);
    }
    selected.into_iter().map(|it| it.candidate).collect()
}

/// Returns the mutation hit that is closest to the best of the `selected` lines. A real bug has no
/// such marker, so it has no influence on the selection.
fn find_mutation_hit(graph: &CausalGraph, selected: &[Candidate]) -> Option<usize> {
    let ranked = selected.iter().zip(0..);
    let sources = ranked.flat_map(|(it, rank)| it.iter_indexes().map(move |index| (index, rank)));
    let distances = graph.compute_distances(sources);
    let hits = (0..graph.events.len())
        .filter(|it| matches!(graph.events[*it].kind, TraceEventKind::MutationHit(_)));
    hits.rev().min_by_key(|index| distances[*index])
}
