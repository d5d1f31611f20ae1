//! Records when and where a plan's faults were injected, and converts faults between timed and
//! triggered forms.

use std::collections::BTreeMap;

use seedfall_contract::{NodeId, Time};
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use crate::faults::{Fault, Target, Trigger};
use crate::runner::{new_run_options, run_plan, run_traced};
use crate::{Case, Error, Heartbeat, Plan, RunResult, Scenario};

/// The latest hit of a probe.
#[derive(Clone, Copy)]
pub struct ProbeHit {
    pub probe: &'static str,
    pub node: NodeId,
    time: Time,
    previous_hit_time: Time,
}

/// One injection of a fault, and the state of the run at that time.
pub struct Injection {
    pub fault_index: usize,
    time: Time,
    pub nodes: Vec<NodeId>,
    /// The latest hit of each probe, the most recent first.
    pub recent_hits: Vec<ProbeHit>,
    /// The leader of each group that has had one.
    pub leaders: Vec<NodeId>,
}

#[derive(Default)]
struct InjectionRecorder {
    recent_hits: Vec<ProbeHit>,
    leaders: BTreeMap<u32, NodeId>,
    injections: Vec<Injection>,
}

impl InjectionRecorder {
    fn record(
        &mut self,
        TraceEvent {
            time, node, kind, ..
        }: TraceEvent,
    ) {
        let (probe, node) = match (kind, node) {
            (
                TraceEventKind::FaultInjected {
                    fault_index, nodes, ..
                },
                _,
            ) => {
                return self.injections.push(Injection {
                    fault_index,
                    time,
                    nodes,
                    recent_hits: self.recent_hits.iter().rev().copied().collect(),
                    leaders: self.leaders.values().copied().collect(),
                });
            }
            (TraceEventKind::LeaderElected { group }, Some(node)) => {
                self.leaders.insert(group, node);
                ("leader-elected", node)
            }
            (TraceEventKind::ProbeHit(probe), Some(node)) => (probe, node),
            (TraceEventKind::SyncStarted { .. }, Some(node)) => ("sync-started", node),
            (TraceEventKind::OperationInvoked { .. }, Some(node)) => ("operation-started", node),
            _ => return,
        };
        let index = self.recent_hits.iter().position(|hit| hit.probe == probe);
        let previous_hit_time =
            index.map_or(Time::ZERO, |index| self.recent_hits.remove(index).time);
        self.recent_hits.push(ProbeHit {
            probe,
            node,
            time,
            previous_hit_time,
        });
    }
}

/// Runs `plan` with a tracer, and returns its injections in order of time.
pub fn record_injections(
    scenario: &Scenario,
    plan: &Plan,
    heartbeat: &Heartbeat,
) -> Result<(RunResult, Vec<Injection>), Error> {
    let (options, recorder) = (new_run_options(heartbeat), InjectionRecorder::default());
    let (run, recorder) = run_traced(scenario, plan, options, recorder, InjectionRecorder::record)?;
    Ok((run, recorder.injections))
}

/// Returns `fault` without a trigger, at the time and on the nodes of `injection`.
pub fn to_timed_fault(fault: &Fault, injection: &Injection) -> Fault {
    let mut timed = fault.clone();
    // A timed fault precedes the handlers of its microsecond. A triggered one followed the handler
    // that hit its probe, unless it is a link fault, which applies at once.
    let follows_handler = timed.trigger.take().is_some() && fault.link().is_none();
    timed.at = Time(injection.time.0 + u64::from(follows_handler));
    let needs_trigger = |target: &Target| matches!(target, Target::Trigger | Target::Sender);
    if timed.targets.iter().any(needs_trigger) {
        timed.targets = injection.nodes.iter().copied().map(Target::Node).collect();
    }
    // The trace does not name the peers, so the fault is widened to every peer.
    if let Some(link) = timed
        .link_mut()
        .filter(|it| it.peers.iter().any(needs_trigger))
    {
        link.peers.clear();
    }
    timed
}

/// Returns `fault` triggered by `hit`, and armed halfway between that hit and the previous one.
pub fn to_triggered_fault(fault: &Fault, injection: &Injection, hit: ProbeHit) -> Fault {
    let mut triggered = to_timed_fault(fault, injection);
    triggered.at = Time(hit.previous_hit_time.0.midpoint(hit.time.0));
    triggered.trigger = Some(Trigger::once(hit.probe, injection.time - hit.time));
    if injection.nodes == [hit.node] {
        triggered.targets = vec![Target::Trigger];
    }
    triggered
}

/// Returns every effective injection of `case` as a timed fault, or none if no fault has a trigger.
/// A pin falls back on these if a fix removes the code path that a trigger waits for.
pub fn list_timed_faults(case: &Case, heartbeat: &Heartbeat) -> Result<Vec<Fault>, Error> {
    let Case { scenario, plan, .. } = case;
    if plan.faults.iter().all(|fault| fault.trigger.is_none()) {
        return Ok(Vec::new());
    }
    let (_, injections) = record_injections(scenario, plan, heartbeat)?;
    let faults = injections
        .iter()
        .map(|it| to_timed_fault(&plan.faults[it.fault_index], it));
    let timed = Plan {
        faults: faults.collect(),
        ..plan.clone()
    };
    let effect_counts = run_plan(scenario, &timed, new_run_options(heartbeat))?.fault_effect_counts;
    let effective = timed
        .faults
        .into_iter()
        .zip(effect_counts)
        .filter(|(_, count)| *count > 0);
    Ok(effective.map(|(fault, _)| fault).collect())
}
