//! Fault chains: a few faults at consecutive steps of one request, or of one rare code path.
//!
//! Independent faults rarely affect the same request twice. The faults of a chain share a trigger,
//! and differ in [`Trigger::steps`].

use std::time::Duration;

use seedfall_contract::Time;
use seedfall_kernel::Random;

use super::client_split::ClientSplit;
use super::context::{FaultContext, sample_duration};
use crate::faults::fault::{Fault, Trigger};
use crate::faults::kind::FaultKind::{self, *};
use crate::faults::target::Target;

const OPERATION_STARTED: &str = "operation-started";

/// A link fault of this duration affects only the messages of one handler.
const HANDLER_DURATION: Duration = Duration::from_micros(1);

/// The kinds that affect one request, and leave the servers running.
const REQUEST_KINDS: [FaultKind; 7] = [
    SlowLink,
    SlowLink,
    Loss,
    Duplication,
    Duplication,
    ClientPause,
    ClientCrash,
];

/// The kinds that interrupt a server on a rare path.
const OUTAGE_KINDS: [FaultKind; 8] = [
    Partition,
    Partition,
    Clog,
    PowerLoss,
    Crash,
    ClusterPowerLoss,
    ClusterPowerLoss,
    Pause,
];

/// Follows operations of clients with late, lost and duplicated messages, and with client faults.
pub(super) fn generate_request_chains(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    let kinds = context.filter_enabled_kinds(&REQUEST_KINDS);
    if kinds.is_empty() || context.client_count == 0 {
        return Vec::new();
    }
    let max_delay = sample_duration(context.interval * 8, 8, random).min(context.max_duration);
    let max_step_count = *random.pick(&[8, 16, 32]);
    let mut faults = Vec::new();
    for _ in 0..context.interval_count() * random.between(1..=2) {
        let at = context.sample_time(random);
        let mut steps = random.below(max_step_count);
        for _ in 0..random.between(2..=3) {
            let (kind, delay) = (*random.pick(&kinds), sample_duration(max_delay, 4, random));
            let trigger = create_trigger(OPERATION_STARTED, steps);
            faults.push(create_request_fault(at, trigger, kind, delay));
            steps += random.magnitude(0..=8);
        }
    }
    faults
}

/// Interrupts a server a few steps after it hits a rare probe, when the first effects of that path
/// are on the disk or on the network, and the others are not.
pub(super) fn generate_rare_path_chains(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    let Some(kind) = context.sample_enabled_kind(&OUTAGE_KINDS, random) else {
        return Vec::new();
    };
    // Replicas mask a fault of one server, but not the same fault on all of them. After a pause of
    // all servers, their timers expire at the same time.
    let is_cluster_wide =
        kind == ClusterPowerLoss || (matches!(kind, Crash | Pause) && random.one_in(2));
    let target = if is_cluster_wide {
        Target::Servers
    } else {
        Target::Trigger
    };
    let is_restart = matches!(kind, Crash | PowerLoss | ClusterPowerLoss);
    let client_split = ClientSplit::sample(context, random);
    let rounds = context.divide_into_rounds(if is_restart { 4 } else { 6 });
    let mut faults = Vec::new();
    for round_index in 0..rounds.count {
        let at = rounds.sample_start(round_index, random);
        let mut trigger = create_trigger(Trigger::RARE, 0);
        match random.one_in(2) {
            true => trigger.steps = random.magnitude(1..=15) as u32,
            false => trigger.delay = sample_duration(context.interval / 3, 4, random),
        }
        let duration = match is_restart {
            true => sample_duration(context.max_duration.min(context.interval / 4), 64, random),
            false => context.sample_failover_time(random),
        };
        let mut fault = Fault::new(at, kind, target, duration);
        fault.trigger = Some(trigger);
        if let Some(link) = fault.link_mut().filter(|_| context.server_count > 1) {
            link.peers = vec![Target::Servers];
        }
        if !is_restart && !is_cluster_wide {
            faults.extend(client_split.generate_faults(context, &fault, random));
        }
        faults.push(fault);
    }
    faults
}

fn create_trigger(probe: &str, steps: u64) -> Trigger {
    Trigger {
        steps: steps as u32,
        ..Trigger::once(probe, Duration::ZERO)
    }
}

/// Creates a fault on the messages of the triggering handler, or on the client that it serves.
/// `delay` is how late a message is, or how long the client is stopped.
fn create_request_fault(at: Time, trigger: Trigger, kind: FaultKind, delay: Duration) -> Fault {
    let mut fault = Fault::new(at, kind, Target::Trigger, HANDLER_DURATION);
    fault.trigger = Some(trigger);
    match fault.link_mut() {
        Some(link) => link.is_outbound = true,
        None => (fault.targets, fault.duration) = (vec![Target::Trigger, Target::Sender], delay),
    }
    if let Some(message_delay) = fault.delay_mut() {
        *message_delay = delay;
    }
    fault
}
