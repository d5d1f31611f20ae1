//! Turns the furthest order that a search found into a few operations that show why it ends.

use super::search::Stuck;
use super::{Model, Object};
use crate::{Anomaly, Edge, Interval};

/// The most overlapping operations that a witness lists.
const MAX_OVERLAPPING: usize = 5;

pub(super) fn anomaly<M: Model>(model: &M, object: &Object<M::Action>, stuck: &Stuck) -> Anomaly {
    stale_read(model, object, stuck).unwrap_or_else(|| impossible(model, object, stuck))
}

/// A read that would have fitted earlier in the order, before something that ended before it began.
fn stale_read<M: Model>(model: &M, object: &Object<M::Action>, stuck: &Stuck) -> Option<Anomaly> {
    let action = |index: &u32| &object.actions[*index as usize];
    let interval = |index: &u32| object.intervals[*index as usize];
    let (read, mut state, mut last_fit) = (interval(&stuck.action), model.initial_state(), None);
    if !model.is_read(action(&stuck.action)) {
        return None;
    }
    for (place, index) in stuck.order.iter().enumerate() {
        if model.step(&state, action(&stuck.action)).is_some() {
            last_fit = Some(place);
        }
        state = model.step(&state, action(index))?;
    }
    let (before, after) = stuck.order.split_at(last_fit?);
    let is_write = |index: &&u32| !model.is_read(action(index));
    let place = after
        .iter()
        .position(|it| interval(it).completed < read.invoked)?;
    let missed = interval(after[..=place].iter().rfind(is_write)?).id;
    let (proof, read) = (interval(&after[place]).id, read.id);
    let source = before.iter().rfind(is_write).map(|it| interval(it).id);

    let summary = format!("stale read: op {read} missed the write of op {missed}");
    let mut anomaly = Anomaly::new(
        "stale-read",
        summary,
        source.into_iter().chain([missed, proof, read]),
    );
    let mut edge = |from, kind, to, reason| {
        anomaly.edges.push(Edge {
            from,
            to,
            kind,
            reason,
        })
    };
    if proof != missed {
        edge(
            missed,
            "wr",
            proof,
            format!("op {proof} saw what op {missed} wrote"),
        );
    }
    edge(
        proof,
        "realtime",
        read,
        format!("op {proof} ended before op {read} began"),
    );
    let seen = source.map_or("the initial state".to_owned(), |id| {
        format!("what op {id} left")
    });
    edge(
        read,
        "rw",
        missed,
        format!("op {read} saw {seen}, from before op {missed}"),
    );
    Some(anomaly)
}

fn impossible<M: Model>(model: &M, object: &Object<M::Action>, stuck: &Stuck) -> Anomaly {
    let culprit = object.intervals[stuck.action as usize];
    let is_write = |index: &usize| !model.is_read(&object.actions[*index]);
    let writes = || {
        stuck
            .order
            .iter()
            .map(|it| *it as usize)
            .filter(is_write)
            .map(|it| object.intervals[it])
    };
    let settled = writes().rfind(|it| it.completed < culprit.invoked);
    let overlaps = |it: &Interval| {
        it.id != culprit.id && it.invoked <= culprit.completed && it.completed >= culprit.invoked
    };
    let mut overlapping: Vec<_> = (0..object.actions.len())
        .filter(is_write)
        .map(|it| object.intervals[it])
        .filter(overlaps)
        .collect();
    overlapping.sort_by_key(|it| it.invoked);
    let latest = &overlapping[overlapping.len().saturating_sub(MAX_OVERLAPPING)..];
    let after = settled.map_or("the initial state".to_owned(), |it| format!("op {}", it.id));
    let summary = format!(
        "not linearizable: no order lets op {} end as it did; it follows {after}, and overlaps {} of the writes",
        culprit.id,
        overlapping.len()
    );
    let cited = settled.iter().chain(latest).chain([&culprit]);
    Anomaly::new("not-linearizable", summary, cited.map(|it| it.id))
}
