//! One injection of a fault: how it is applied to the kernel, described and healed.

use seedfall_contract::text::duration;
use seedfall_contract::{NodeId, Ratio, Time, micros};
use seedfall_kernel::fs::DiskState;
use seedfall_kernel::network::{ExtraDelay, LinkRule, LinkRuleEffect, NodeSet};
use seedfall_kernel::{Controls, DiskFault, FaultId, Random};

use super::fault::{Fault, FaultAction, LinkEffect, LinkFault};

/// A fault that has been injected and has not healed.
pub(super) struct ActiveFault {
    pub id: FaultId,
    /// The fault's index in the plan.
    pub fault_index: usize,
    pub targets: NodeSet,
    pub peers: NodeSet,
    /// When it heals, unless it is permanent.
    pub end: Time,
    pub is_permanent: bool,
    /// The processes that it stopped or paused, with their incarnations afterwards.
    pub affected_processes: Vec<(NodeId, u32)>,
    pub has_taken_effect: bool,
}

impl ActiveFault {
    /// Applies `fault`. Returns whether that changed anything at once. A link or disk fault takes
    /// effect only when the kernel reports that it affected a message or a disk operation.
    pub fn apply(
        &mut self,
        controls: &mut Controls<'_>,
        fault: &Fault,
        mut random: Random,
        max_corrupted_disks: u16,
    ) -> bool {
        if let Some(link) = fault.link() {
            controls.add_link_rule(self.id, self.create_link_rule(fault, link, random));
            return false;
        }
        let mut has_changed = false;
        for node in self.list_affected_nodes(controls, fault) {
            has_changed |=
                self.apply_to_node(controls, fault, node, &mut random, max_corrupted_disks);
        }
        has_changed
    }

    fn apply_to_node(
        &mut self,
        controls: &mut Controls<'_>,
        fault: &Fault,
        node: NodeId,
        random: &mut Random,
        max_corrupted_disks: u16,
    ) -> bool {
        use FaultAction::*;
        if let Some(disk_fault) = self.get_disk_fault(fault) {
            controls.add_disk_fault(node, self.id, disk_fault);
            return false;
        }
        let had_process = match fault.action {
            Crash | ClientCrash => controls.crash(node),
            PowerLoss(_) | ClusterPowerLoss => {
                controls.cut_power(node, fault.get_disk_state(), random)
            }
            Pause | ClientPause => controls.pause(node),
            ClockJump { offset, .. } => {
                controls.shift_wall_clock(node, get_clock_offset_micros(fault));
                return !offset.is_zero();
            }
            Corruption => {
                let corrupted = controls.list_corrupted_nodes();
                let is_allowed = corrupted.len() < max_corrupted_disks.into();
                return is_allowed
                    && !corrupted.contains(&node)
                    && controls.corrupt_disk(node, random);
            }
            _ => false,
        };
        if had_process {
            self.affected_processes
                .push((node, controls.get_incarnation(node)));
        }
        had_process || matches!(fault.action, PowerLoss(_) | ClusterPowerLoss)
    }

    /// Undoes [`ActiveFault::apply`]. Corruption is not undone.
    pub fn heal(self, controls: &mut Controls<'_>, fault: &Fault) {
        match fault.action {
            FaultAction::Link(_) => controls.remove_link_rule(self.id),
            FaultAction::ClockJump { .. } => {
                for node in self.list_affected_nodes(controls, fault) {
                    controls.shift_wall_clock(node, -get_clock_offset_micros(fault));
                }
            }
            FaultAction::Pause | FaultAction::ClientPause => {
                for (node, incarnation) in self.affected_processes {
                    if controls.get_incarnation(node) == incarnation {
                        controls.resume(node);
                    }
                }
            }
            _ if self.get_disk_fault(fault).is_some() => {
                for node in self.list_affected_nodes(controls, fault) {
                    controls.remove_disk_fault(node, self.id);
                }
            }
            _ => self
                .affected_processes
                .iter()
                .for_each(|(node, _)| controls.boot(*node)),
        }
    }

    /// Returns the server that this fault makes unavailable, if it is permanent.
    pub fn get_unavailable_server(&self, controls: &Controls<'_>, fault: &Fault) -> Option<NodeId> {
        // A paused process that another fault has restarted is available again.
        let is_current = |&(node, incarnation): &_| controls.get_incarnation(node) == incarnation;
        let is_in_effect = match fault.action {
            FaultAction::Link(_) => self.has_taken_effect,
            _ => self.affected_processes.iter().any(is_current),
        };
        get_single_server(&self.targets).filter(|_| self.is_permanent && is_in_effect)
    }

    pub fn list_target_nodes(&self, controls: &Controls<'_>) -> Vec<NodeId> {
        match self.targets.as_list() {
            Some(nodes) => nodes.to_vec(),
            None => Vec::from_iter(
                controls
                    .list_nodes()
                    .into_iter()
                    .filter(|it| self.targets.contains(*it)),
            ),
        }
    }

    /// Returns the targets whose role (server or client) the action applies to.
    fn list_affected_nodes(&self, controls: &Controls<'_>, fault: &Fault) -> Vec<NodeId> {
        let mut nodes = self.list_target_nodes(controls);
        nodes.retain(|node| match fault.action {
            FaultAction::ClockJump { .. } => true,
            FaultAction::ClientCrash | FaultAction::ClientPause => node.is_client(),
            _ => !node.is_client(),
        });
        nodes
    }

    fn get_disk_fault(&self, fault: &Fault) -> Option<DiskFault> {
        match fault.action {
            FaultAction::DiskStall => Some(DiskFault::StalledUntil(self.end)),
            FaultAction::FailedSync => Some(DiskFault::FailingSyncs),
            FaultAction::DiskFull => Some(DiskFault::Full),
            FaultAction::ReadError => Some(DiskFault::FailingReads),
            FaultAction::ShortWrite => Some(DiskFault::ShortWrites),
            _ => None,
        }
    }

    fn create_link_rule(&self, fault: &Fault, link: &LinkFault, random: Random) -> LinkRule {
        let extra_delay = match link.effect.is_ordered() {
            true => ExtraDelay::Fixed(link.effect.delay()),
            false => ExtraDelay::UpTo(link.effect.delay()),
        };
        let effect = match link.effect {
            LinkEffect::Partition | LinkEffect::OneWayPartition => LinkRuleEffect::Partition,
            LinkEffect::SlowLink { delay } => LinkRuleEffect::Delay(ExtraDelay::Fixed(delay)),
            LinkEffect::Clog => LinkRuleEffect::HoldUntil(self.end),
            LinkEffect::Loss => LinkRuleEffect::Drop,
            LinkEffect::Duplication { .. } => LinkRuleEffect::Duplicate(extra_delay),
            LinkEffect::Reordering { .. } => LinkRuleEffect::Delay(extra_delay),
        };
        LinkRule {
            name: fault.kind().name(),
            nodes: self.targets.clone(),
            peers: self.peers.clone(),
            is_one_way: link.is_one_way(),
            effect,
            probability: link.probability,
            random,
        }
    }

    /// Returns one line for traces and reports, such as `crash on server-1, for 20ms`.
    pub fn describe(&self, fault: &Fault, now: Time) -> String {
        let (kind, targets, peers) = (fault.kind(), &self.targets, &self.peers);
        let mut parts = vec![match fault.link() {
            None => format!("{kind} on {targets}"),
            Some(link) if link.is_one_way() => format!("{kind} from {targets} to {peers}"),
            Some(_) => format!("{kind} between {targets} and {peers}"),
        }];
        if let Some(link) = fault.link() {
            let (probability, delay) = (link.probability, link.effect.delay());
            parts.extend((probability != Ratio::ALL).then(|| format!("{probability} of messages")));
            parts.extend((!delay.is_zero()).then(|| format!("by {}", duration::format(delay))));
            parts.extend(link.effect.is_ordered().then(|| "in order".to_owned()));
        }
        if let FaultAction::ClockJump {
            offset,
            is_backward,
        } = fault.action
        {
            let direction = if is_backward { "back " } else { "" };
            parts.push(format!("{direction}by {}", duration::format(offset)));
        }
        if fault.get_disk_state() != DiskState::Random {
            parts.push(format!("unsynced changes {}", fault.get_disk_state()));
        }
        if self.is_permanent {
            parts.push("permanent".to_owned());
        } else if fault.action != FaultAction::Corruption {
            parts.push(format!("for {}", duration::format(self.end - now)));
        }
        let mut description = parts.join(", ");
        if let Some(trigger) = &fault.trigger {
            description += &match trigger.steps {
                0 => format!(" (on {})", trigger.probe),
                steps => format!(" (at step {steps} after {})", trigger.probe),
            };
        }
        description
    }
}

/// Returns the only member of `set`, if that is a server.
pub(super) fn get_single_server(set: &NodeSet) -> Option<NodeId> {
    match set.as_list() {
        Some(&[node]) if !node.is_client() => Some(node),
        _ => None,
    }
}

fn get_clock_offset_micros(fault: &Fault) -> i64 {
    match fault.action {
        FaultAction::ClockJump {
            offset,
            is_backward: true,
        } => -(micros(offset) as i64),
        FaultAction::ClockJump { offset, .. } => micros(offset) as i64,
        _ => 0,
    }
}
