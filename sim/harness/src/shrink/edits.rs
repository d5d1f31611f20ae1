//! Pure edits of a plan whose operations are listed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use seedfall_contract::text::duration;
use seedfall_contract::{NodeId, Phase, Time};
use serde::Serialize;

use crate::faults::Target;
use crate::runner::ClusterSize;
use crate::{Operations, Plan, RunResult, Step};

/// The size of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct PlanSize {
    /// The number of operations.
    #[serde(rename = "operations")]
    pub operation_count: usize,
    /// The number of faults.
    #[serde(rename = "faults")]
    pub fault_count: usize,
}

impl PlanSize {
    pub(crate) fn of(plan: &Plan) -> PlanSize {
        PlanSize {
            operation_count: get_steps(plan).len(),
            fault_count: plan.faults.len(),
        }
    }

    pub(crate) fn count_items(self) -> usize {
        self.operation_count + self.fault_count
    }
}

pub fn get_steps(plan: &Plan) -> &[Step] {
    match &plan.operations {
        Operations::Listed(steps) => steps,
        Operations::Generated(_) => &[],
    }
}

pub fn get_steps_mut(plan: &mut Plan) -> &mut Vec<Step> {
    match &mut plan.operations {
        Operations::Listed(steps) => steps,
        Operations::Generated(_) => unreachable!("the shrinker lists the operations first"),
    }
}

pub fn set_duration(plan: &mut Plan, length: Duration) {
    let text = duration::format(length.max(Duration::from_millis(1)));
    plan.settings.insert("duration".to_owned(), text.into());
}

/// Returns two copies of `plan` without the faults that had no effect in `run` and the steps that
/// never started. The first also binds each rare trigger to its probe, which may change the run.
pub fn prune_unused(plan: &Plan, run: &RunResult, cluster: ClusterSize) -> [Plan; 2] {
    [&run.faults, &plan.faults].map(|faults| {
        let mut pruned = plan.clone();
        let effective = faults
            .iter()
            .zip(&run.fault_effect_counts)
            .filter(|(_, count)| **count > 0);
        pruned.faults = effective.map(|(fault, _)| fault.clone()).collect();
        let exists =
            |target: &Target| !matches!(target, Target::Node(node) if !cluster.contains(*node));
        for fault in &mut pruned.faults {
            fault.targets.retain(exists);
            fault
                .link_mut()
                .into_iter()
                .for_each(|link| link.peers.retain(exists));
        }
        let mut started_counts: BTreeMap<NodeId, usize> = BTreeMap::new();
        for operation in run.history.iter().filter(|it| it.phase == Phase::Main) {
            *started_counts.entry(operation.client).or_default() += 1;
        }
        get_steps_mut(&mut pruned).retain(|step| {
            let remaining = started_counts.entry(step.client).or_default();
            std::mem::replace(remaining, remaining.saturating_sub(1)) > 0
        });
        pruned
    })
}

/// Removes `span` and its steps from a fault phase that ends at `end`. Later times move earlier.
pub fn remove_time_span(plan: &mut Plan, span: Range<Time>, end: Time) {
    let shift = |time: Time| Time(time.0 - (time.0.clamp(span.start.0, span.end.0) - span.start.0));
    let steps = get_steps_mut(plan);
    steps.retain(|step| !span.contains(&step.at));
    steps.iter_mut().for_each(|step| step.at = shift(step.at));
    for fault in &mut plan.faults {
        let is_inside = span.contains(&fault.at) && fault.at + fault.duration <= span.end;
        if fault.trigger.is_none() && !is_inside {
            fault.duration = shift(fault.at + fault.duration) - shift(fault.at);
        }
        fault.at = shift(fault.at);
    }
    set_duration(plan, shift(end).elapsed());
}

/// Applies `rename` to the node of every step and every fault target.
pub fn rename_nodes(plan: &mut Plan, rename: impl Fn(NodeId) -> NodeId) {
    let steps = get_steps_mut(plan);
    steps
        .iter_mut()
        .for_each(|step| step.client = rename(step.client));
    steps.sort_by_key(|step| step.at);
    for target in plan
        .faults
        .iter_mut()
        .flat_map(|it| it.iter_targets_and_peers_mut())
    {
        if let Target::Node(node) = target {
            *node = rename(*node);
        }
    }
}

/// Lists the clients that have a step, sorted.
pub fn list_active_clients(plan: &Plan) -> Vec<NodeId> {
    let mut clients: Vec<_> = get_steps(plan).iter().map(|step| step.client).collect();
    clients.sort_unstable();
    clients.dedup();
    clients
}

/// Maps the plan's nodes into a smaller `cluster`. Active clients get the lowest numbers.
pub fn remap_nodes(plan: &mut Plan, cluster: ClusterSize) {
    let active = list_active_clients(plan);
    let must_renumber = active.iter().any(|client| !cluster.contains(*client));
    let client_count = cluster.client_count.max(1);
    rename_nodes(plan, |node| match active.binary_search(&node) {
        _ if !node.is_client() => NodeId::server(node.number() % cluster.server_count),
        Ok(index) if must_renumber => NodeId::client(index as u16 % client_count),
        _ => NodeId::client(node.number() % client_count),
    });
}

/// Rounds `length` down to two significant digits.
pub fn round_duration(length: Duration) -> Duration {
    let micros = seedfall_contract::micros(length).max(1);
    let unit = 10_u64.pow(micros.ilog10().saturating_sub(1));
    Duration::from_micros(micros / unit * unit)
}
