//! Tracks which faults wait for which probes.

use seedfall_contract::{NodeId, Time};
use seedfall_kernel::probes::FILE_OPERATION;
use seedfall_kernel::{Controls, Digest, ProbeHit};

use super::fault::{Fault, Trigger};
use super::target::Target;

/// A probe counts as rare until it has had more hits than this.
const MAX_RARE_HIT_COUNT: u64 = 24;

struct Waiter {
    fault_index: usize,
    remaining_skip_count: u32,
    remaining_hit_count: u32,
    /// If set, the hits of other nodes do not count.
    node: Option<NodeId>,
}

impl Waiter {
    fn new(fault_index: usize, trigger: &Trigger, targets: &[Target]) -> Waiter {
        Waiter {
            fault_index,
            remaining_skip_count: trigger.skip,
            remaining_hit_count: trigger.times,
            node: match targets {
                [Target::Node(node)] if trigger.probe == FILE_OPERATION => Some(*node),
                _ => None,
            },
        }
    }

    /// Counts a hit by `node`, and returns whether it triggers the fault.
    fn count_hit(&mut self, node: NodeId) -> bool {
        if self.node.is_some_and(|expected| expected != node) {
            return false;
        }
        if self.remaining_skip_count > 0 {
            self.remaining_skip_count -= 1;
            return false;
        }
        self.remaining_hit_count -= 1;
        true
    }
}

/// A fault whose probe was hit by `node`, and that waits for its [`Trigger::steps`].
struct StepWaiter {
    fault_index: usize,
    node: NodeId,
    remaining_step_count: u32,
}

pub(super) struct TriggerTable {
    probe_names: Vec<&'static str>,
    /// For each probe, the faults that wait for it.
    waiters: Vec<Vec<Waiter>>,
    /// The indexes of the faults that wait for [`Trigger::RARE`] and have not yet chosen a probe.
    unresolved_fault_indexes: Vec<usize>,
    step_waiters: Vec<StepWaiter>,
}

impl TriggerTable {
    pub fn new(probe_names: &[&'static str]) -> TriggerTable {
        TriggerTable {
            probe_names: probe_names.to_vec(),
            waiters: probe_names.iter().map(|_| Vec::new()).collect(),
            unresolved_fault_indexes: Vec::new(),
            step_waiters: Vec::new(),
        }
    }

    /// Makes the fault at `fault_index` wait for `trigger`, which names a declared probe or is rare.
    pub fn add_trigger(
        &mut self,
        controls: &mut Controls<'_>,
        fault_index: usize,
        trigger: &Trigger,
        targets: &[Target],
    ) {
        if trigger.times == 0 {
            return;
        }
        match self
            .probe_names
            .iter()
            .position(|name| *name == trigger.probe)
        {
            Some(probe_index) => {
                self.waiters[probe_index].push(Waiter::new(fault_index, trigger, targets));
                controls.watch_probe(probe_index, true);
            }
            None => {
                self.unresolved_fault_indexes.push(fault_index);
                self.update_hit_limit(controls);
            }
        }
    }

    /// Returns the indexes of the faults that `hit` triggers. A fault with a rare trigger that
    /// chooses this hit is rewritten in `faults` to name the probe.
    pub fn handle_hit(
        &mut self,
        controls: &mut Controls<'_>,
        faults: &mut [Fault],
        hit: ProbeHit,
    ) -> Vec<usize> {
        if hit.hit_count <= MAX_RARE_HIT_COUNT
            && self.probe_names[hit.probe_index] != FILE_OPERATION
        {
            self.resolve_rare_triggers(faults, hit, controls.now());
        }
        let mut fault_indexes = Vec::new();
        self.step_waiters.retain_mut(|waiter| {
            waiter.remaining_step_count -= u32::from([hit.node, hit.sender].contains(&waiter.node));
            let is_due = waiter.remaining_step_count == 0;
            fault_indexes.extend(is_due.then_some(waiter.fault_index));
            !is_due
        });
        let waiters = &mut self.waiters[hit.probe_index];
        waiters.retain_mut(|waiter| {
            if waiter.count_hit(hit.node) {
                let fault_index = waiter.fault_index;
                match faults[fault_index].trigger.as_ref().map(|it| it.steps) {
                    None | Some(0) => fault_indexes.push(fault_index),
                    Some(remaining_step_count) => self.step_waiters.push(StepWaiter {
                        fault_index,
                        node: hit.node,
                        remaining_step_count,
                    }),
                }
            }
            waiter.remaining_hit_count > 0
        });
        controls.watch_probe(hit.probe_index, !waiters.is_empty());
        self.update_hit_limit(controls);
        fault_indexes
    }

    /// Watches every hit while a fault counts steps, and the rare hits while one has no probe yet.
    fn update_hit_limit(&self, controls: &mut Controls<'_>) {
        controls.watch_rare_probes(if !self.step_waiters.is_empty() {
            u64::MAX
        } else if !self.unresolved_fault_indexes.is_empty() {
            MAX_RARE_HIT_COUNT
        } else {
            0
        });
    }

    /// Each unresolved fault chooses `hit` with probability `1 / (2 + 2 * hit_count)`.
    fn resolve_rare_triggers(&mut self, faults: &mut [Fault], hit: ProbeHit, now: Time) {
        let name = self.probe_names[hit.probe_index];
        self.unresolved_fault_indexes.retain(|&fault_index| {
            let fault = &mut faults[fault_index];
            let hash = Digest::of(&(fault.at, name, hit.hit_count));
            let is_chosen = hash.is_multiple_of(2 + 2 * hit.hit_count);
            if is_chosen && let Some(trigger) = &mut fault.trigger {
                (fault.at, trigger.probe) = (now, name.to_owned());
                self.waiters[hit.probe_index].push(Waiter::new(
                    fault_index,
                    trigger,
                    &fault.targets,
                ));
            }
            !is_chosen
        });
    }

    /// Cancels every waiting fault.
    pub fn clear(&mut self, controls: &mut Controls<'_>) {
        self.unresolved_fault_indexes.clear();
        self.step_waiters.clear();
        self.update_hit_limit(controls);
        for (probe_index, waiters) in self.waiters.iter_mut().enumerate() {
            waiters.clear();
            controls.watch_probe(probe_index, false);
        }
    }
}
