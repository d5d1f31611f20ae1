//! The fault generator for a program whose only interesting resource is its disk.

use std::time::Duration;

use seedfall_contract::{Time, micros};
use seedfall_harness::faults::FaultKind::{self, *};
use seedfall_harness::faults::{Fault, FaultAction, FaultContext, FaultGenerator, Trigger};
use seedfall_kernel::Random;
use seedfall_kernel::fs::DiskState;

use crate::engine::ENGINE_OPENING;

/// The triggers of every program. A repeated element has a higher weight, and `None` is no trigger.
const COMMON_PROBES: [Option<&str>; 13] = [
    None,
    Some("file-written"),
    Some("file-written"),
    Some("file-created"),
    Some("file-replaced"),
    Some("file-resized"),
    Some("sync-started"),
    Some("sync-started"),
    Some("sync-started"),
    Some("sync-finished"),
    Some("operation-started"),
    Some("operation-succeeded"),
    Some(Trigger::RARE),
];
const STRUCTURAL_PROBES: [&str; 3] = ["file-created", "file-replaced", "file-resized"];
const MAX_SERIES_LENGTH: usize = 6;
/// About the longest that a sync takes.
const MAX_SYNC_MICROS: u64 = 16_000;
/// The prefixes of the probes that every cluster declares. Its other probes are triggers too.
const BUILT_IN_PREFIXES: [&str; 4] = ["client-", "connection-", "file-", "socket-"];
const STOP_KIND_SETS: [&[FaultKind]; 8] = [
    &[],
    &[Crash],
    &[PowerLoss],
    &[PowerLoss],
    &[PowerLoss],
    &[PowerLoss, Crash],
    &[PowerLoss, Crash],
    &[PowerLoss, PowerLoss, PowerLoss, Crash],
];
/// Half of the seeds have no disk error, so that a bug in their handling hides no other bug.
const ERROR_KIND_SETS: [&[FaultKind]; 8] = [
    &[DiskFull],
    &[DiskFull],
    &[DiskFull, ShortWrite],
    &[FailedSync],
    &[FailedSync],
    &[ReadError],
    &[ShortWrite],
    &[DiskFull, FailedSync, ReadError, ShortWrite],
];
const DELAY_KINDS: [FaultKind; 4] = [DiskStall, DiskStall, Pause, ClockJump];
/// A change of a file takes about a microsecond, so a burst of changes takes about this long.
const WRITE_BURST_MICROS: u64 = 32;

/// The generator `storage`: brief crashes, power losses and disk errors, most of which follow a file
/// operation. Each seed uses a subset of the kinds.
#[derive(Default)]
pub struct StorageFaults;

impl FaultGenerator for StorageFaults {
    fn name() -> &'static str {
        "storage"
    }

    fn supports_kind(&self, kind: FaultKind) -> bool {
        let mut kind_sets = STOP_KIND_SETS.iter().chain(&ERROR_KIND_SETS);
        DELAY_KINDS.contains(&kind) || kind_sets.any(|kinds| kinds.contains(&kind))
    }

    fn generate(&self, context: &FaultContext, random: &mut Random) -> Vec<Fault> {
        let stop_kinds = *random.pick(&STOP_KIND_SETS);
        let mut faults = generate_faults(context, stop_kinds, random);
        if !faults.is_empty() && random.one_in(2) {
            let series = generate_series(context, &faults, random);
            faults.extend(series);
        }
        if random.one_in(2) {
            let error_kinds = *random.pick(&ERROR_KIND_SETS);
            faults.extend(generate_faults(context, error_kinds, random));
        }
        if let Some(first) = faults.first_mut().filter(|_| random.one_in(4)) {
            // This interrupts the creation of the files.
            first.at = Time::ZERO;
            first.trigger = Some(Trigger::once("file-created", sample_delay(context, random)));
        }
        if !faults.is_empty() && random.one_in(3) {
            let recovery_faults = generate_recovery_faults(context, &faults, random);
            faults.extend(recovery_faults);
        }
        if random.one_in(4) {
            faults.extend(generate_faults(context, &DELAY_KINDS, random));
        }
        faults
    }
}

/// Generates faults of the enabled `kinds`: at least one, and at most one for each interval.
fn generate_faults(context: &FaultContext, kinds: &[FaultKind], random: &mut Random) -> Vec<Fault> {
    let kinds = Vec::from_iter(kinds.iter().copied().filter(|it| context.is_enabled(*it)));
    if kinds.is_empty() {
        return Vec::new();
    }
    let names = context.system_probes.iter().map(|probe| probe.name);
    let own_probes = Vec::from_iter(
        names.filter(|name| !BUILT_IN_PREFIXES.iter().any(|it| name.starts_with(it))),
    );
    let max_count = context.interval_count();
    let count = random.magnitude(max_count.div_ceil(10)..=max_count);
    let generate_fault = |_| {
        let kind = *random.pick(&kinds);
        let probe = match &own_probes[..] {
            // The start of a sync is when a power loss has the most to lose, reorder or tear.
            _ if kind == PowerLoss && random.one_in(2) => Some("sync-started"),
            probes @ [_, ..] if random.one_in(4) => Some(*random.pick(probes)),
            _ => *random.pick(&COMMON_PROBES),
        };
        let at = context.sample_time(random);
        create_fault(context, kind, at, probe, random)
    };
    (0..count).map(generate_fault).collect()
}

/// Generates a fault like one of `faults` after most of the next few hits of one probe. A program
/// seldom changes the structure of its files, so faults at random times seldom meet such a change.
fn generate_series(context: &FaultContext, faults: &[Fault], random: &mut Random) -> Vec<Fault> {
    let probe = *random.pick(&STRUCTURAL_PROBES);
    let (at, mut skip) = (Time(context.sample_time(random).0 / 4), 0);
    let generate_fault = |_| {
        let kind = random.pick(faults).kind();
        let fault = create_fault(context, kind, at, None, random);
        let delay = Duration::from_micros(random.magnitude(1..=MAX_SYNC_MICROS));
        let trigger = Some(Trigger {
            skip,
            ..Trigger::once(probe, delay)
        });
        skip += random.between(1..=2) as u32;
        Fault { trigger, ..fault }
    };
    (0..MAX_SERIES_LENGTH).map(generate_fault).collect()
}

/// Follows half of `faults` with another of their kinds, inside the next recovery.
fn generate_recovery_faults(
    context: &FaultContext,
    faults: &[Fault],
    random: &mut Random,
) -> Vec<Fault> {
    let is_engine = (context.system_probes.iter()).any(|probe| probe.name == ENGINE_OPENING);
    let probe = if is_engine { ENGINE_OPENING } else { "booted" };
    let generate_fault = |first: &Fault| {
        let kind = random.pick(faults).kind();
        let fault = create_fault(context, kind, first.at, Some(probe), random);
        random.one_in(2).then_some(fault)
    };
    faults.iter().filter_map(generate_fault).collect()
}

/// Samples the time from a trigger to its fault.
fn sample_delay(context: &FaultContext, random: &mut Random) -> Duration {
    Duration::from_micros(match random.below(4) {
        0 | 1 => 0,
        2 => random.magnitude(1..=WRITE_BURST_MICROS),
        _ => {
            random.magnitude(WRITE_BURST_MICROS..=WRITE_BURST_MICROS + micros(context.interval) / 2)
        }
    })
}

fn create_fault(
    context: &FaultContext,
    kind: FaultKind,
    at: Time,
    probe: Option<&str>,
    random: &mut Random,
) -> Fault {
    let max_duration = micros(context.interval.min(context.max_duration));
    let durations = match kind {
        Crash | PowerLoss => 10..=max_duration / 4,
        DiskStall | Pause | ClockJump => max_duration / 4..=micros(context.max_duration) / 2,
        // An error that ends before the retry, or before the next write, is the hardest to handle.
        DiskFull | ReadError | ShortWrite if random.one_in(2) => 1..=WRITE_BURST_MICROS,
        _ => max_duration / 64..=max_duration,
    };
    let duration = Duration::from_micros(random.magnitude(durations));
    let action = match kind {
        ClockJump => FaultAction::ClockJump {
            offset: Duration::from_micros(random.magnitude(1..=micros(context.max_clock_jump))),
            is_backward: random.one_in(2),
        },
        PowerLoss if !random.one_in(4) => FaultAction::PowerLoss(DiskState::Partial(1)),
        _ => kind.into(),
    };
    Fault {
        trigger: probe.map(|probe| Trigger::once(probe, sample_delay(context, random))),
        ..Fault::new(at, action, context.sample_server(random), duration)
    }
}
