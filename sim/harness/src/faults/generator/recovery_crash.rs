//! Crashes during recovery: stops a server in the middle of a sync, and again as it recovers.
//!
//! A quick restart finds writes that are only in the page cache, or a sync that is still in progress.
//! If recovery treats those as durable, the next power loss exposes it.

use std::time::Duration;

use seedfall_contract::Time;
use seedfall_kernel::{RESTART_DELAY, Random};

use super::context::{FaultContext, sample_duration};
use crate::faults::fault::{Fault, Trigger};
use crate::faults::kind::FaultKind::{self, *};
use crate::faults::target::Target;

/// The number of intervals that one round's restarts need.
const INTERVALS_PER_ROUND: u64 = 3;

/// Returns no fault if no enabled kind stops a process.
pub(super) fn generate_recovery_crashes(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    let first_kind = context.sample_enabled_kind(&[Crash, Crash, PowerLoss, FailedSync], random);
    let boot_kind =
        context.sample_enabled_kind(&[PowerLoss, FailedSync, FailedSync, Corruption], random);
    let last_kind = context.sample_enabled_kind(&[PowerLoss, PowerLoss, Crash], random);
    let (Some(first_kind), Some(last_kind)) = (first_kind, last_kind) else {
        return Vec::new();
    };
    let rounds = context.divide_into_rounds(INTERVALS_PER_ROUND);
    let max_duration = sample_duration(context.max_duration.min(context.interval / 2), 32, random);
    let mut faults = Vec::new();
    for round_index in 0..rounds.count {
        let at = rounds.sample_start(round_index, random);
        let mut add_fault = |kind, probe, delay, duration| {
            faults.push(create_triggered_fault(at, kind, probe, delay, duration));
        };
        let probe = *random.pick(&["sync-started", "sync-started", Trigger::RARE]);
        add_fault(
            first_kind,
            probe,
            Duration::ZERO,
            sample_duration(max_duration, 8, random),
        );
        if let Some(kind) = boot_kind {
            add_fault(
                kind,
                "booted",
                Duration::ZERO,
                sample_duration(max_duration, 4, random),
            );
        }
        let delay = sample_duration(context.interval * 2, 32, random);
        add_fault(
            last_kind,
            "booted",
            delay,
            sample_duration(max_duration, 8, random),
        );
    }
    faults
}

/// Fails a sync, which makes most servers exit, then cuts the power soon after the restart.
///
/// The pages of the failed sync can outlive the process. A recovery that trusts them is exposed
/// only if the power fails before the server overwrites them.
pub(super) fn generate_failed_sync_restarts(
    context: &FaultContext,
    random: &mut Random,
) -> Vec<Fault> {
    // In a shorter fault phase, the restart would take the time of every other fault.
    if context.duration < RESTART_DELAY * 4 {
        return Vec::new();
    }
    // The only server has no replica to mask its loss, so it gets this strategy most often.
    let rarity = context.server_count.min(4).into();
    if !context.is_enabled(FailedSync) || !context.is_enabled(PowerLoss) || !random.one_in(rarity) {
        return Vec::new();
    }
    let rounds = context.divide_into_rounds(INTERVALS_PER_ROUND);
    let max_duration = context.max_duration.min(context.interval);
    let mut faults = Vec::new();
    for round_index in 0..rounds.count {
        let at = rounds.sample_start(round_index, random);
        let [failure, delay, outage] =
            [4, 16, 64].map(|ratio| sample_duration(max_duration, ratio, random));
        faults.push(create_triggered_fault(
            at,
            FailedSync,
            "sync-started",
            Duration::ZERO,
            failure,
        ));
        faults.push(create_triggered_fault(
            at, PowerLoss, "booted", delay, outage,
        ));
    }
    faults
}

fn create_triggered_fault(
    at: Time,
    kind: FaultKind,
    probe: &str,
    delay: Duration,
    duration: Duration,
) -> Fault {
    Fault {
        trigger: Some(Trigger::once(probe, delay)),
        ..Fault::new(at, kind, Target::Trigger, duration)
    }
}
