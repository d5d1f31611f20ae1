//! Fault bursts: many short faults of a few kinds, mostly on a node that just hit a rare probe.
//!
//! The faults are too short to make the cluster unavailable. They delay or restart one node while it
//! is on a rare path, which produces rare orders of events.

use std::time::Duration;

use seedfall_contract::Time;
use seedfall_kernel::Random;

use super::context::{FaultContext, sample_duration};
use super::single::generate_fault;
use crate::faults::fault::{Fault, FaultAction, Trigger};
use crate::faults::kind::FaultKind::{self, *};
use crate::faults::target::Target;

/// The kinds that delay one server. A triggered fault with no delay begins before any sync that the
/// handler requested completes, so a crash or power loss falls inside that sync.
const DELAYING_KINDS: [FaultKind; 8] = [
    Crash,
    PowerLoss,
    Pause,
    Partition,
    OneWayPartition,
    SlowLink,
    Clog,
    DiskStall,
];

pub(super) fn generate_burst(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    let kind_count = random.between(1..=3);
    let samples = (0..kind_count).map(|_| context.sample_enabled_kind(&DELAYING_KINDS, random));
    let mut kinds = Vec::from_iter(samples.flatten());
    if kinds.is_empty() || random.one_in(2) {
        kinds.push(*random.pick(&context.kinds));
    }
    generate_burst_of_kinds(context, &kinds, random)
}

/// Returns no fault if none of `kinds` is enabled.
pub(super) fn generate_burst_of_kinds(
    context: &FaultContext,
    kinds: &[FaultKind],
    random: &mut Random,
) -> Vec<Fault> {
    let mut kinds = context.filter_enabled_kinds(kinds);
    let time_scale = sample_duration(context.interval * 5 / 4, 4, random);
    let trigger_probability = context.sample_trigger_probability([0, 70, 100, 100], random);
    let group_size = *random.pick(&[1, 2]);
    let mut faults = Vec::new();
    for _ in 0..context.interval_count() * random.between(1..=3) {
        let at = context.sample_time(random);
        let trigger = random
            .chance(trigger_probability)
            .then(|| match random.one_in(4) {
                true => Trigger::once(Trigger::RARE, sample_duration(time_scale / 2, 32, random)),
                false => Trigger::once(Trigger::RARE, Duration::ZERO),
            });
        let target = match (&trigger, random.below(8)) {
            (None, _) | (_, 0) => context.sample_server(random),
            (_, 1) => Target::Sender,
            _ => Target::Trigger,
        };
        random.shuffle(&mut kinds);
        for &kind in kinds.iter().take(group_size) {
            let max_duration = context.max_duration.min(time_scale * 2);
            let fault = match DELAYING_KINDS.contains(&kind) {
                true => generate_delaying_fault(context, kind, target, time_scale, random),
                false => generate_fault(context, kind, trigger.is_some(), max_duration, random),
            };
            let trigger = trigger.clone();
            faults.push(Fault {
                at,
                trigger,
                ..fault
            });
        }
    }
    faults
}

fn generate_delaying_fault(
    context: &FaultContext,
    kind: FaultKind,
    target: Target,
    time_scale: Duration,
    random: &mut Random,
) -> Fault {
    let mut sample =
        |max: Duration, ratio| sample_duration(max.min(context.max_duration), ratio, random);
    // A restart has its effect at once. A slow link or disk lets the node work, so it can be longer.
    let duration = match kind {
        Crash | PowerLoss => sample(time_scale, 64),
        SlowLink | DiskStall => sample(time_scale * 8, 6),
        _ => sample(time_scale * 2, 4),
    };
    let mut fault = Fault::new(Time::ZERO, kind, target, duration);
    if let Some(delay) = fault.delay_mut() {
        *delay = sample(time_scale, 2);
    }
    if let FaultAction::Link(link) = &mut fault.action
        && context.server_count > 1
    {
        link.peers = vec![Target::Servers];
        if kind == OneWayPartition && random.one_in(2) {
            std::mem::swap(&mut fault.targets, &mut link.peers);
        }
    }
    fault
}
