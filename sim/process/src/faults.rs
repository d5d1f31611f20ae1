//! The default faults of a cluster whose clients are plain functions.

use std::time::Duration;

use seedfall_contract::{Time, micros};
use seedfall_harness::faults::{Fault, FaultContext, FaultGenerator, FaultKind, Targeted, Trigger};
use seedfall_kernel::Random;

/// A fault phase is compressed by up to 2^10.
const MAX_COMPRESSION_BITS: u64 = 10;
const MIN_TIME_SCALE: Duration = Duration::from_micros(100);
const MAX_EARLY_CRASHES: u64 = 4;
const TRIGGER_PROBES: [Option<&str>; 8] = [
    None,
    None,
    Some("socket-written"),
    Some("socket-written"),
    Some("socket-written"),
    Some("socket-read"),
    Some("file-written"),
    Some("file-replaced"),
];

/// The built-in strategies at several time scales, plus early crashes.
///
/// A workload is busy for the whole fault phase, but a plain client may return within
/// milliseconds, and no fault after that can be observed.
#[derive(Default)]
pub(crate) struct MultiScale;

impl FaultGenerator for MultiScale {
    fn name() -> &'static str {
        "multi-scale"
    }

    fn generate(&self, context: &FaultContext, random: &mut Random) -> Vec<Fault> {
        let mut scaled = context.clone();
        if random.one_in(2) {
            let divisor = 1 << random.between(1..=MAX_COMPRESSION_BITS);
            for duration in [
                &mut scaled.duration,
                &mut scaled.interval,
                &mut scaled.max_duration,
            ] {
                *duration = (*duration / divisor).max(MIN_TIME_SCALE);
            }
        }
        let mut faults = Targeted.generate(&scaled, random);
        let crash_count = random.between(0..=MAX_EARLY_CRASHES);
        faults.extend((0..crash_count).map(|_| generate_early_crash(context, random)));
        faults
    }
}

/// Returns a crash or power loss at a log-uniform time. Most wait for the next socket write, which
/// may be an acknowledgement, or for a file operation. Many end before a client that never retries
/// can notice them.
fn generate_early_crash(context: &FaultContext, random: &mut Random) -> Fault {
    let kind = if random.one_in(4) {
        FaultKind::Crash
    } else {
        FaultKind::PowerLoss
    };
    let at = Time(random.magnitude(micros(MIN_TIME_SCALE)..=micros(context.duration)));
    let max_downtime = *random.pick(&[MIN_TIME_SCALE, context.interval]);
    let downtime = Duration::from_micros(random.magnitude(10..=micros(max_downtime)));
    let trigger = random.pick(&TRIGGER_PROBES).map(|probe| Trigger {
        times: random.between(1..=2) as u32,
        ..Trigger::once(probe, Duration::ZERO)
    });
    Fault {
        trigger,
        ..Fault::new(at, kind, context.sample_server(random), downtime)
    }
}
