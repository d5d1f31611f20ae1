//! The options and the result of one run.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use seedfall_contract::{Checker, Metrics, Time, Verdict, Violation};
use seedfall_kernel::Run;
use seedfall_kernel::probes::LoggedHit;
use seedfall_kernel::schedule::RecordedChoice;
use seedfall_kernel::trace::Tracer;

use super::disk_recorder::{DiskRecord, DiskRecording};
use super::plan::Step;
use crate::faults::Fault;

/// The built-in liveness check: after healing, every operation completes and the final requests succeed.
pub const PROGRESS: &str = "progress";
/// The built-in check that nothing panics.
pub const NO_PANIC: &str = "no-panic";
/// The built-in check that a run stays within `event_budget`.
pub const EVENT_BUDGET: &str = "event-budget";
/// The kind of the violation that is reported for a checker that panicked.
pub const CHECKER_PANIC: &str = "checker-panic";

/// The observers of a run. They can stop it early, and cannot otherwise change it.
#[derive(Default)]
pub struct RunOptions {
    /// The checkers, with their names.
    pub checkers: Vec<(&'static str, Box<dyn Checker>)>,
    /// Whether the run continues after a violation. Otherwise it stops within 512 events.
    pub keep_going: bool,
    /// Whether the run continues after a node panics, with a restart of that node as if it had
    /// exited. The first panic is still a result. Unmodified programs do not support this.
    pub restart_after_panic: bool,
    /// Receives every trace event.
    pub tracer: Option<Tracer>,
    /// Incremented every 512 events, so that a watchdog can tell a long run from a hang.
    pub heartbeat: Option<Arc<AtomicU64>>,
    /// Polled every 512 events. If `true`, the run stops and sets [`RunResult::is_cancelled`].
    pub cancellation: Option<Arc<AtomicBool>>,
    /// Whether to compute [`RunResult::message_digest`], which formats messages.
    pub hash_messages: bool,
    /// Whether to fill [`RunResult::choices`].
    pub record_choices: bool,
    /// Lowers the plan's `event_budget` to this many events.
    pub max_events: Option<u64>,
    /// What to record in [`RunResult::disk_record`].
    pub disk_recording: DiskRecording,
}

/// The verdict of one checker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckerResult {
    /// The checker's name.
    pub checker: &'static str,
    /// Its verdict.
    pub verdict: Verdict,
    /// If the verdict reports a panic, of the system or of the checker, its `file:line:column`.
    pub panic_location: Option<String>,
}

impl CheckerResult {
    /// Creates a result that does not report a panic.
    pub fn new(checker: &'static str, verdict: Verdict) -> CheckerResult {
        CheckerResult {
            checker,
            verdict,
            panic_location: None,
        }
    }

    /// Returns the violation, if the verdict is one.
    pub fn violation(&self) -> Option<&Violation> {
        match &self.verdict {
            Verdict::Violated(violation) => Some(violation),
            _ => None,
        }
    }
}

/// A finished run and its verdicts. It dereferences to the [`Run`].
#[derive(Clone, Debug, Default)]
pub struct RunResult {
    /// The history, probe hits and totals.
    pub run: Run,
    /// The results of [`RunOptions::checkers`], then of the built-in check that ended the run, if any.
    pub checker_results: Vec<CheckerResult>,
    /// Whether [`RunOptions::cancellation`] stopped the run. It then has no checker results.
    pub is_cancelled: bool,
    /// The hash of the order of events, the observations and the history.
    pub digest: u64,
    /// The hash of the contents of messages, if [`RunOptions::hash_messages`] was set.
    pub message_digest: Option<u64>,
    /// Whether the setup lasted until the end of the fault phase, which left no time for the plan.
    pub setup_overran: bool,
    /// The plan's operations that were assigned to clients.
    pub steps: Vec<Step>,
    /// The run's choices, if [`RunOptions::record_choices`] was set. A plan that overrides all of
    /// them has the same run, and one that also has an edit stays close to it.
    pub choices: Vec<RecordedChoice>,
    /// The plan's faults. Each [rare](crate::faults::Trigger::RARE) trigger that fired is replaced
    /// by the probe that it chose.
    pub faults: Vec<Fault>,
    /// For each of `faults`, how many of its injections took effect.
    pub fault_effect_counts: Vec<u32>,
    /// A description of each fault that had not healed when the run ended.
    pub active_faults: Vec<String>,
    /// How often a node reached the site of the plan's mutation.
    pub mutation_hit_count: u64,
    /// The mutations of the system whose sites a node reached, whether or not they were enabled.
    pub reached_mutations: Vec<&'static str>,
    /// The first hits of the site of the plan's mutation, and of each probe from then on.
    pub hit_log: Vec<LoggedHit>,
    /// The measurements of the checkers, the workload and the system.
    pub metrics: Metrics,
    /// What [`RunOptions::disk_recording`] asked for.
    pub disk_record: DiskRecord,
}

impl RunResult {
    /// Returns the earliest violation and its checker. Among equal times, the first listed wins.
    pub fn violation(&self) -> Option<(&'static str, &Violation)> {
        let results = self.checker_results.iter();
        let violations = results.filter_map(|result| Some((result.checker, result.violation()?)));
        violations.min_by_key(|(_, violation)| violation.time.unwrap_or(Time(u64::MAX)))
    }
}

impl Deref for RunResult {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}
