//! Generates the targets, duration and parameters of one fault of a given kind.

use std::time::Duration;

use seedfall_contract::{NodeId, Ratio, Time};
use seedfall_kernel::Random;

use super::context::{FaultContext, sample_duration, sample_leader};
use crate::faults::fault::{Fault, FaultAction};
use crate::faults::kind::FaultKind::{self, *};
use crate::faults::target::Target;

/// Generates a fault at time zero with no trigger. If `is_triggered`, the caller will add one, so
/// the targets may refer to it.
pub(super) fn generate_fault(
    context: &FaultContext,
    kind: FaultKind,
    is_triggered: bool,
    max_duration: Duration,
    random: &mut Random,
) -> Fault {
    let target = match kind {
        ClusterPowerLoss => Target::Servers,
        ClientCrash | ClientPause => sample_client_target(context, is_triggered, random),
        _ if (kind == ClockJump || kind.is_link_fault()) && random.one_in(6) => {
            sample_client_target(context, is_triggered, random)
        }
        _ => sample_server_target(context, is_triggered, random),
    };
    // Two faults in three last longer than an election. The third may end before a timeout expires.
    let duration_ratio = if random.one_in(3) { 1_000 } else { 8 };
    let duration = sample_duration(max_duration, duration_ratio, random);
    let delay = match kind {
        ClockJump => sample_duration(context.max_clock_jump, 64, random),
        SlowLink => sample_duration(max_duration / 2, 256, random),
        Duplication | Reordering => sample_duration(max_duration, 32, random),
        _ => Duration::ZERO,
    };
    let is_backward = kind == ClockJump && random.one_in(2);
    let action = FaultAction::from_parameters(kind, delay, false, is_backward);
    let mut fault = Fault::new(Time::ZERO, action, target, duration);
    sample_links(context, &mut fault, is_triggered, random);
    fault
}

/// Chooses the links, direction and probability of a link fault. Other faults are unchanged.
fn sample_links(
    context: &FaultContext,
    fault: &mut Fault,
    is_triggered: bool,
    random: &mut Random,
) {
    let kind = fault.kind();
    let FaultAction::Link(link) = &mut fault.action else {
        return;
    };
    if matches!(kind, Loss | Duplication | Reordering) {
        link.probability = Ratio::percent(*random.pick(&[2, 10, 25, 50, 90]));
        if random.one_in(2) {
            fault.targets = vec![Target::Servers];
            return;
        }
    }
    for _ in 0..random.below(u64::from(context.server_count / 2).min(8)) {
        fault
            .targets
            .push(sample_server_target(context, false, random));
    }
    link.peers = match random.below(6) {
        0 => Vec::new(),
        1 => vec![Target::Clients],
        2 if is_triggered => vec![Target::Sender],
        2 | 3 => vec![context.sample_server(random)],
        _ => vec![Target::Servers],
    };
    link.is_outbound = !matches!(kind, Partition | OneWayPartition) && random.one_in(2);
    if link.is_one_way() && !link.peers.is_empty() && random.one_in(3) {
        std::mem::swap(&mut fault.targets, &mut link.peers);
    }
}

pub(super) fn sample_server_target(
    context: &FaultContext,
    is_triggered: bool,
    random: &mut Random,
) -> Target {
    match random.below(8) {
        0..5 if is_triggered => Target::Trigger,
        5 if is_triggered => Target::Sender,
        choice if choice % 2 == 0 => sample_leader(random),
        _ => context.sample_server(random),
    }
}

fn sample_client_target(context: &FaultContext, is_triggered: bool, random: &mut Random) -> Target {
    match random.below(4) {
        0 | 1 if is_triggered => Target::Trigger,
        2 if is_triggered => Target::Sender,
        _ => Target::Node(NodeId::client(
            random.below(context.client_count.into()) as u16
        )),
    }
}
