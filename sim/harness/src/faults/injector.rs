//! Injects a plan's faults into a run, and heals them.
//!
//! A fault becomes due at its time. It is then injected, or it waits for its trigger and is
//! injected on each of the trigger's hits. Each injection heals after the fault's duration.

use std::collections::BTreeMap;

use seedfall_contract::{NodeId, Time};
use seedfall_kernel::fs::DiskState;
use seedfall_kernel::network::NodeSet;
use seedfall_kernel::probes::FILE_OPERATION;
use seedfall_kernel::trace::TraceEventKind;
use seedfall_kernel::{Controls, Digest, FaultId, ProbeHit, Random, WakeupId};

use super::active::{ActiveFault, get_single_server};
use super::fault::Fault;
use super::kind::FaultKind;
use super::target::{Target, TargetResolver};
use super::triggers::TriggerTable;

/// The bounds within which faults are injected.
#[derive(Clone, Copy)]
pub(crate) struct InjectionLimits {
    /// No fault is injected at or after this time, and only a permanent one lasts beyond it.
    pub end: Time,
    /// The maximum number of disks that hold corrupted data at once.
    pub max_corrupted_disks: u16,
}

/// What the injector does on a wakeup.
enum ScheduledAction {
    /// Inject the fault, or start to wait for its trigger.
    Start {
        fault_index: usize,
    },
    /// Inject a fault that `hit` triggered.
    Inject {
        fault_index: usize,
        hit: ProbeHit,
    },
    Heal(FaultId),
}

pub(crate) struct FaultInjector {
    faults: Vec<Fault>,
    /// For each fault, how many of its injections took effect.
    effect_counts: Vec<u32>,
    limits: InjectionLimits,
    scheduled: BTreeMap<WakeupId, ScheduledAction>,
    triggers: TriggerTable,
    /// In order of injection.
    active: Vec<ActiveFault>,
    injection_count: u32,
    /// The latest leader of each group.
    leaders: BTreeMap<u32, NodeId>,
}

impl FaultInjector {
    /// Creates an injector. Each trigger of `faults` must be rare or name one of `probe_names`.
    pub fn new(faults: &[Fault], probe_names: &[&'static str], limits: InjectionLimits) -> Self {
        FaultInjector {
            faults: faults.to_vec(),
            effect_counts: vec![0; faults.len()],
            limits,
            scheduled: BTreeMap::new(),
            triggers: TriggerTable::new(probe_names),
            active: Vec::new(),
            injection_count: 0,
            leaders: BTreeMap::new(),
        }
    }

    /// Returns the plan's faults, with each rare trigger that fired replaced by its probe.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    pub fn effect_counts(&self) -> &[u32] {
        &self.effect_counts
    }

    /// Schedules every fault. Those whose time has passed are due now.
    pub fn schedule_faults(&mut self, controls: &mut Controls<'_>) {
        for fault_index in 0..self.faults.len() {
            let fault = &self.faults[fault_index];
            // A wakeup would follow the first boot, and so miss its file operations.
            if fault.at <= controls.now() && waits_for_file_operation(fault) {
                self.start_fault(controls, fault_index);
            } else {
                self.schedule_action(controls, fault.at, ScheduledAction::Start { fault_index });
            }
        }
    }

    fn start_fault(&mut self, controls: &mut Controls<'_>, fault_index: usize) {
        let Fault {
            trigger, targets, ..
        } = &self.faults[fault_index];
        match trigger {
            Some(trigger) => self
                .triggers
                .add_trigger(controls, fault_index, trigger, targets),
            None => self.inject_fault(controls, fault_index, None),
        }
    }

    /// Handles a wakeup, if the injector scheduled it.
    pub fn handle_wakeup(&mut self, controls: &mut Controls<'_>, id: WakeupId) {
        match self.scheduled.remove(&id) {
            Some(ScheduledAction::Start { fault_index }) => self.start_fault(controls, fault_index),
            Some(ScheduledAction::Inject { fault_index, hit }) => {
                self.inject_fault(controls, fault_index, Some(hit));
            }
            Some(ScheduledAction::Heal(id)) => self.heal_fault(controls, id),
            None => {}
        }
    }

    pub fn handle_probe_hit(&mut self, controls: &mut Controls<'_>, hit: ProbeHit) {
        for fault_index in self.triggers.handle_hit(controls, &mut self.faults, hit) {
            let fault = &self.faults[fault_index];
            let delay = fault
                .trigger
                .as_ref()
                .map(|it| it.delay)
                .unwrap_or_default();
            // A handler is atomic, so only a link fault can begin in the middle of one.
            if delay.is_zero() && fault.kind().is_link_fault() {
                self.inject_fault(controls, fault_index, Some(hit));
            } else {
                if delay.is_zero()
                    && fault.kind() == FaultKind::PowerLoss
                    && waits_for_file_operation(fault)
                    && (self.resolve_fault(controls, fault_index, Some(hit)))
                        .is_some_and(|active| active.targets.contains(hit.node))
                    && !hit.node.is_client()
                {
                    controls.freeze_disk(hit.node);
                }
                let action = ScheduledAction::Inject { fault_index, hit };
                self.schedule_action(controls, controls.now() + delay, action);
            }
        }
    }

    pub fn record_leader(&mut self, group: u32, node: NodeId) {
        self.leaders.insert(group, node);
    }

    /// Counts the injection `id` as having taken effect, at most once.
    pub fn record_effect(&mut self, id: FaultId) {
        if let Some(active) = self.active.iter_mut().find(|active| active.id == id)
            && !std::mem::replace(&mut active.has_taken_effect, true)
        {
            self.effect_counts[active.fault_index] += 1;
        }
    }

    /// Cancels the waiting faults and heals the active ones, except permanent faults on at most
    /// `max_unavailable` servers. Each corrupted disk lowers that limit by one. Returns the servers
    /// that stay unavailable.
    pub fn heal_faults(
        &mut self,
        controls: &mut Controls<'_>,
        max_unavailable: u16,
    ) -> Vec<NodeId> {
        let corrupted_count = controls.list_corrupted_nodes().len();
        let limit = usize::from(max_unavailable).saturating_sub(corrupted_count);
        self.triggers.clear(controls);
        // Process faults get the first claim on the limit.
        self.active
            .sort_by_key(|it| self.faults[it.fault_index].kind().is_link_fault());
        let (mut unavailable, mut healed_ids) = (Vec::new(), Vec::new());
        for active in &self.active {
            match active.get_unavailable_server(controls, &self.faults[active.fault_index]) {
                Some(node) if unavailable.contains(&node) => {}
                Some(node) if unavailable.len() < limit => unavailable.push(node),
                _ => healed_ids.push(active.id),
            }
        }
        for id in healed_ids {
            self.heal_fault(controls, id);
        }
        unavailable
    }

    /// Returns one line for each active fault.
    pub fn describe_active_faults(&self, now: Time) -> Vec<String> {
        let describe =
            |active: &ActiveFault| active.describe(&self.faults[active.fault_index], now);
        self.active.iter().map(describe).collect()
    }

    fn schedule_action(
        &mut self,
        controls: &mut Controls<'_>,
        time: Time,
        action: ScheduledAction,
    ) {
        self.scheduled
            .insert(controls.schedule_wakeup(time), action);
    }

    fn inject_fault(
        &mut self,
        controls: &mut Controls<'_>,
        fault_index: usize,
        hit: Option<ProbeHit>,
    ) {
        let Some(mut active) = self.resolve_fault(controls, fault_index, hit) else {
            return;
        };
        self.injection_count += 1;
        let (id, fault) = (active.id, &self.faults[fault_index]);
        if controls.is_tracing() {
            let event = TraceEventKind::FaultInjected {
                id,
                fault_index,
                kind_name: fault.kind().name(),
                nodes: active.list_target_nodes(controls),
                description: active.describe(fault, controls.now()),
            };
            controls.trace(None, || event);
        }
        if !active.is_permanent {
            self.scheduled.insert(
                controls.schedule_wakeup(active.end),
                ScheduledAction::Heal(id),
            );
        }
        // The stream depends only on this fault, so that shrinking can remove other faults.
        let mut identity = Digest::of(&(fault.at, fault.kind(), self.effect_counts[fault_index]));
        if let DiskState::Partial(number) = fault.get_disk_state() {
            identity = Digest::of(&(identity, number, fault.trigger.as_ref().map(|it| it.skip)));
        }
        let random = Random::new(controls.get_schedule_seed(), "fault", identity);
        let has_changed = active.apply(controls, fault, random, self.limits.max_corrupted_disks);
        self.active.push(active);
        if has_changed {
            self.record_effect(id);
        }
    }

    /// Resolves the targets and end of an injection now. Returns `None` if it could have no effect.
    fn resolve_fault(
        &self,
        controls: &Controls<'_>,
        fault_index: usize,
        hit: Option<ProbeHit>,
    ) -> Option<ActiveFault> {
        let (fault, now) = (&self.faults[fault_index], controls.now());
        let leaders = &self.leaders;
        let resolver = TargetResolver {
            controls,
            leaders,
            hit,
        };
        let targets = resolver.resolve_targets(match fault.kind() {
            FaultKind::ClusterPowerLoss => &[Target::Servers],
            _ => &fault.targets,
        });
        let peers = match fault.link() {
            Some(link) if !link.peers.is_empty() => resolver.resolve_targets(&link.peers),
            _ => NodeSet::ALL,
        };
        let only_delays = matches!(fault.kind(), FaultKind::SlowLink | FaultKind::Reordering);
        let is_no_op = only_delays && fault.link().is_some_and(|it| it.effect.delay().is_zero());
        if now >= self.limits.end || is_no_op || targets.is_empty() || peers.is_empty() {
            return None;
        }
        // A server that some servers can still reach may stay the leader and block the others forever.
        let isolates_one_server = get_single_server(&targets).is_some() && peers.has_all_servers;
        Some(ActiveFault {
            id: FaultId(self.injection_count),
            fault_index,
            targets,
            peers,
            end: self.limits.end.min(now + fault.duration),
            is_permanent: fault.is_permanent
                && fault.kind().can_be_permanent()
                && isolates_one_server,
            affected_processes: Vec::new(),
            has_taken_effect: false,
        })
    }

    fn heal_fault(&mut self, controls: &mut Controls<'_>, id: FaultId) {
        let Some(index) = self.active.iter().position(|active| active.id == id) else {
            return;
        };
        let active = self.active.remove(index);
        let fault = &self.faults[active.fault_index];
        let kind_name = fault.kind().name();
        controls.trace(None, || TraceEventKind::FaultEnded { id, kind_name });
        active.heal(controls, fault);
    }
}

fn waits_for_file_operation(fault: &Fault) -> bool {
    (fault.trigger.as_ref()).is_some_and(|trigger| trigger.probe == FILE_OPERATION)
}
