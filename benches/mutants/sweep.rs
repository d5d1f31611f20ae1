//! The only test that a mutant of the store faces: the store's test scenarios, each with its own
//! number of seeds, up to the first failure.
//!
//! It prints one line for `run` to read: `outcome`, a word, and a detail. A pass gives the sweep's
//! digest, which shows whether the mutant changed any run.

use std::num::NonZero;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use seedfall::harness::{
    EVENT_BUDGET, Error, NO_HANG, NO_PANIC, Overrides, Status, Sweep, SweepReport, Workers,
};

fn main() -> Result<ExitCode, Error> {
    let mut scenarios = seedfall::builtin::registry().load_all(&[], &Overrides::default())?;
    scenarios.retain(|scenario| scenario.model.system == "store");
    let interrupt = Arc::new(AtomicBool::new(false));
    let sweep = Sweep {
        workers: Workers {
            jobs: NonZero::<usize>::MIN,
            hang_after: Duration::from_secs(2),
        },
        shrink: false,
        is_full_suite: true,
        interrupt: Arc::clone(&interrupt),
        ..Sweep::default()
    };
    let report = sweep.run_with_progress(scenarios, &mut |progress| {
        interrupt.store(progress.failed_count > 0, Ordering::Relaxed);
    })?;
    let (word, detail) = classify_report(&report);
    println!("{report}\noutcome\t{word}\t{detail}");
    Ok(ExitCode::from(u8::from(word != "passed")))
}

fn classify_report(report: &SweepReport) -> (&'static str, String) {
    let scenarios = || report.scenarios.iter();
    if let Some(group) = scenarios().flat_map(|it| &it.failure_groups).next() {
        let is_crash = [NO_PANIC, EVENT_BUDGET, NO_HANG].contains(&group.checker.as_str());
        let detail = format!("{} within {} seeds", group.checker, report.totals.runs);
        return (if is_crash { "breakdown" } else { "violation" }, detail);
    }
    let unmet = scenarios().flat_map(|it| &it.unmet_requirements).next();
    match report.verdict {
        Status::Pass => ("passed", report.totals.format_digest()),
        _ => ("inconclusive", unmet.cloned().unwrap_or_default()),
    }
}
