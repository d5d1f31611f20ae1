//! Passes a run's events, counters and history to its checkers.

use seedfall_contract::{
    AttachedChecker, Checker, EventBus, Metrics, RunCounter, Verdict, Violation,
};
use seedfall_kernel::{Counters, Run};

use super::panics::{CaughtPanic, catch_panic};
use super::result::{CHECKER_PANIC, CheckerResult};

/// The names of the [`RunCounter`]s that are not probes.
pub const COUNTER_NAMES: [&str; 3] = ["messages", "bytes-written", "seconds"];

pub(super) struct CheckerSet {
    checkers: Vec<(&'static str, AttachedChecker)>,
    /// The panic of an event handler, which ended the run.
    handler_panic: CaughtPanic,
}

impl CheckerSet {
    /// Subscribes each checker to `bus`.
    pub fn new(checkers: Vec<(&'static str, Box<dyn Checker>)>, bus: &mut EventBus) -> CheckerSet {
        let checkers = checkers
            .into_iter()
            .map(|(name, checker)| (name, checker.attach(bus)));
        CheckerSet {
            checkers: checkers.collect(),
            handler_panic: CaughtPanic::default(),
        }
    }

    /// Returns whether any checker has reported a violation or panicked.
    pub fn has_failed(&self) -> bool {
        self.checkers
            .iter()
            .any(|(_, checker)| checker.has_failed())
    }

    /// Attributes the `panic` that ended the run to a checker, or returns it if none panicked.
    pub fn claim_panic(&mut self, panic: CaughtPanic) -> Option<CaughtPanic> {
        if !self
            .checkers
            .iter()
            .any(|(_, checker)| checker.has_panicked())
        {
            return Some(panic);
        }
        self.handler_panic = panic;
        None
    }

    /// Returns each checker's result, and adds its measurements to `metrics`.
    pub fn finish(
        self,
        run: &Run,
        counters: Counters,
        metrics: &mut Metrics,
    ) -> Vec<CheckerResult> {
        let finish_checker = |(name, attached): &(&'static str, AttachedChecker)| {
            if attached.has_panicked() {
                return report_checker_panic(name, self.handler_panic.clone());
            }
            let verdict = catch_panic(|| {
                let mut checker = attached.borrow_mut();
                for RunCounter { name, count } in checker.run_counters() {
                    match find_count(name, run, counters) {
                        Some(found) => *count = found,
                        None => {
                            return Verdict::Unknown(format!(
                                "`{name}` is not a probe or a counter"
                            ));
                        }
                    }
                }
                let verdict = checker.finish(&run.history);
                checker.measure(metrics);
                verdict
            });
            match (attached.get_violation(), verdict) {
                (Some(violation), _) => CheckerResult::new(name, Verdict::Violated(violation)),
                (None, Ok(verdict)) => CheckerResult::new(name, verdict),
                (None, Err(panic)) => report_checker_panic(name, panic),
            }
        };
        self.checkers.iter().map(finish_checker).collect()
    }
}

/// Returns the count of the probe or counter `name`, ignoring letter case.
fn find_count(name: &str, run: &Run, counters: Counters) -> Option<u64> {
    let seconds = run.simulated_time.as_micros().div_ceil(1_000_000) as u64;
    let counts = [counters.message_count, counters.written_byte_count, seconds];
    let mut named_counts = run
        .probe_hits
        .iter()
        .copied()
        .chain(COUNTER_NAMES.into_iter().zip(counts));
    named_counts
        .find_map(|(counter_name, count)| counter_name.eq_ignore_ascii_case(name).then_some(count))
}

fn report_checker_panic(checker: &'static str, panic: CaughtPanic) -> CheckerResult {
    let violation = Violation::new(
        CHECKER_PANIC,
        format!("the checker itself panicked: {panic}"),
    );
    CheckerResult {
        checker,
        verdict: Verdict::Violated(violation),
        panic_location: panic.location,
    }
}
