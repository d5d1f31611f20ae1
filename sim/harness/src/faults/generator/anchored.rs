//! Replaces the faults of a plan from one event of its run on.
//!
//! The run before that event stays the same, so the new faults meet the state that the event marks.

use std::time::Duration;

use seedfall_contract::{Time, micros};
use seedfall_kernel::Random;

use super::client_split::ClientSplit;
use super::context::{FaultContext, LEADER_ELECTED, sample_duration, sample_leader};
use super::{Targeted, generate_faults};
use crate::Anchor;
use crate::faults::fault::{Fault, Trigger};
use crate::faults::kind::FaultKind::{self, *};
use crate::faults::target::Target;

/// The possible numbers of intervals from the anchor to the end of the fault phase.
const REMAINING_INTERVAL_COUNTS: [u32; 3] = [12, 12, 30];

/// A repeated kind has a higher weight.
const SERVER_KINDS: [FaultKind; 13] = [
    Partition,
    Partition,
    Partition,
    Clog,
    SlowLink,
    Crash,
    PowerLoss,
    PowerLoss,
    ClusterPowerLoss,
    ClusterPowerLoss,
    Pause,
    DiskStall,
    DiskStall,
];
const CLIENT_KINDS: [FaultKind; 5] = [Partition, Clog, SlowLink, ClientCrash, ClientPause];

/// Edits `faults`, which are sorted by time, and returns the new end of the fault phase. That is at
/// most `max_remaining_time` after the anchor.
pub(crate) fn vary_faults(
    context: &FaultContext,
    faults: &mut Vec<Fault>,
    anchor: Anchor,
    max_remaining_time: Duration,
    random: &mut Random,
) -> Duration {
    let remaining_time =
        max_remaining_time.min(context.interval * *random.pick(&REMAINING_INTERVAL_COUNTS));
    let end = Duration::from_millis((anchor.time.elapsed() + remaining_time).as_millis() as u64);
    let is_background = |it: &&mut Fault| it.at + it.duration == Time::ZERO + context.duration;
    for fault in faults.iter_mut().filter(is_background) {
        fault.duration = (Time::ZERO + end) - fault.at;
    }
    let (mut later, at) = (
        faults.split_off(faults.partition_point(|it| it.at <= anchor.time)),
        sample_start(context, anchor.time, random),
    );
    match random.below(9) {
        0 if make_last_outage_permanent(context, faults) => {}
        1..3 => {
            let mut remainder = context.clone();
            remainder.duration = ((Time::ZERO + end) - at).max(context.interval);
            let generated = generate_faults(&Targeted, &remainder, random.bits());
            faults.extend(generated.into_iter().map(|fault| Fault {
                at: at + fault.at.elapsed(),
                ..fault
            }));
        }
        _ => {
            if random.one_in(2) {
                faults.append(&mut later);
            }
            faults.extend(generate_interruption(context, at, anchor, random));
        }
    }
    faults.retain(|fault| fault.at.elapsed() < end);
    faults.sort_by_key(|fault| fault.at);
    end
}

/// Samples a time shortly before `time`, directly after its handler, or up to a failover later.
fn sample_start(context: &FaultContext, time: Time, random: &mut Random) -> Time {
    let interval = context.interval;
    match random.below(6) {
        0 => Time((time.0).saturating_sub(micros(sample_duration(interval * 2, 256, random)))),
        1..4 => time + Duration::from_micros(1),
        4 => time + sample_duration(interval / 4, 128, random),
        _ => time + sample_duration(interval * 4, 16, random),
    }
}

/// Returns `false` if there is no outage, or if the system tolerates no further permanent one.
fn make_last_outage_permanent(context: &FaultContext, faults: &mut [Fault]) -> bool {
    let permanent_count = faults.iter().filter(|it| it.is_permanent).count();
    let outage = (faults.iter_mut().rev())
        .find(|it| it.kind().can_be_permanent())
        .filter(|_| permanent_count < context.max_unavailable_servers.into());
    outage.map(|it| it.is_permanent = true).is_some()
}

/// Generates a fault at `at`, usually on the node of `anchor`. It may also divide the clients, and
/// isolate the next leader.
fn generate_interruption(
    context: &FaultContext,
    at: Time,
    anchor: Anchor,
    random: &mut Random,
) -> Vec<Fault> {
    let (target, kinds) = match random.below(5) {
        0 => (sample_leader(random), &SERVER_KINDS[..]),
        1 => (context.sample_server(random), &SERVER_KINDS[..]),
        _ if anchor.node.is_client() => (Target::Node(anchor.node), &CLIENT_KINDS[..]),
        _ => (Target::Node(anchor.node), &SERVER_KINDS[..]),
    };
    let Some(kind) = context.sample_enabled_kind(kinds, random) else {
        return Vec::new();
    };
    let is_on_server = !matches!(target, Target::Node(node) if node.is_client());
    let is_restart = kind == ClusterPowerLoss
        || (matches!(kind, Crash | PowerLoss | ClientCrash) && random.one_in(2));
    let duration = match is_restart {
        true => sample_duration(context.max_duration.min(context.interval / 4), 64, random),
        false => context.sample_failover_time(random),
    };
    let mut fault = create_outage(context, at, kind, target, duration);
    if let Some(delay) = fault.delay_mut() {
        *delay = sample_duration(context.max_duration.min(context.interval * 4), 16, random);
    }
    let mut faults = Vec::new();
    if is_on_server && !is_restart {
        faults = ClientSplit::sample(context, random).generate_faults(context, &fault, random);
        fault.is_permanent =
            context.max_unavailable_servers > 0 && kind.can_be_permanent() && random.one_in(6);
    }
    faults.push(fault);
    if context.is_enabled(Partition) && random.one_in(4) {
        let delay = match random.one_in(2) {
            true => Duration::ZERO,
            false => sample_duration(context.interval * 2, 16, random),
        };
        let duration = context.sample_failover_time(random);
        faults.push(Fault {
            trigger: Some(Trigger::once(LEADER_ELECTED, delay)),
            ..create_outage(context, at, Partition, Target::Trigger, duration)
        });
    }
    faults
}

/// A link fault affects the links to the servers, or all links if there is only one server.
fn create_outage(
    context: &FaultContext,
    at: Time,
    kind: FaultKind,
    target: Target,
    duration: Duration,
) -> Fault {
    let target = match kind {
        ClusterPowerLoss => Target::Servers,
        _ => target,
    };
    let mut fault = Fault::new(at, kind, target, duration);
    if let Some(link) = fault.link_mut().filter(|_| context.server_count > 1) {
        link.peers = vec![Target::Servers];
    }
    fault
}
