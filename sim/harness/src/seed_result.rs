//! Runs one case and decides its verdict, for every command.

use std::time::Duration;

use seedfall_contract::{History, Metrics, Phase, Verdict};
use seedfall_kernel::trace::Tracer;

use crate::runner::{ClusterSize, find_failure, new_run_options, run_plan};
use crate::workers::thread::get_cpu_time;
use crate::{
    Case, CheckedCount, Error, Failure, Heartbeat, Operations, PROGRESS, RunOptions, RunResult,
    Scenario, Status, Totals,
};

/// The outcome of one case. Its size does not depend on the length of the run.
#[derive(Clone, Debug, Default)]
pub struct SeedResult {
    /// The violation to report.
    pub failure: Option<Failure>,
    /// Why the run checked too little to pass.
    pub inconclusive_reason: Option<String>,
    /// Whether that reason is a checker's `Unknown` verdict.
    pub has_unknown_verdict: bool,
    /// Whether a limit stopped the run. Its other fields then mean nothing.
    pub is_cancelled: bool,
    /// The run's counters.
    pub totals: Totals,
    /// The number of the plan's operations that clients started.
    pub operation_count: u64,
    /// How often each scripted fault took effect.
    pub script_effect_counts: Vec<u64>,
    /// The mutations of the system whose sites the run reached.
    pub(crate) reached_mutations: Vec<&'static str>,
    /// The run's metrics.
    pub metrics: Metrics,
    /// The CPU time, including the rerun.
    pub cpu_time: Duration,
}

/// When a plan is run a second time, to check that it is deterministic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rerun {
    Never,
    IfFailed,
    Always,
    /// Always, and the two runs also compare the contents of their messages.
    WithMessages,
}

impl SeedResult {
    /// Runs `case`. The tracer sees only the first run.
    pub(crate) fn run(
        case: &Case,
        rerun: Rerun,
        keep_going: bool,
        heartbeat: &Heartbeat,
        tracer: Option<Tracer>,
    ) -> Result<(SeedResult, RunResult), Error> {
        let (Case { scenario, plan, .. }, start_time) = (case, get_cpu_time());
        let run_once = |tracer| {
            let hash_messages = rerun == Rerun::WithMessages;
            run_plan(
                scenario,
                plan,
                RunOptions {
                    keep_going,
                    tracer,
                    hash_messages,
                    disk_recording: case.get_disk_recording(),
                    ..new_run_options(heartbeat)
                },
            )
        };
        let run = run_once(tracer)?;
        let mut result = SeedResult::from_run(scenario, &run);
        // A shrunk plan may need no operation, so only a generated one must have some.
        if result.get_status() == Status::Pass
            && matches!(plan.operations, Operations::Generated(_))
            && let Some(reason) = describe_idle_fault_phase(&run.history)
            && scenario.model.has_requests
            && ClusterSize::of(scenario, plan)?.client_count > 0
        {
            result.inconclusive_reason = Some(reason.to_owned());
        }
        result.count_fault_effects(case, &run);
        let must_rerun = match rerun {
            Rerun::Never => false,
            Rerun::IfFailed => result.failure.is_some(),
            Rerun::Always | Rerun::WithMessages => true,
        };
        if must_rerun
            && !run.is_cancelled
            && let second = run_once(None)?
            && !second.is_cancelled
        {
            let has_same_verdict = match (&result.failure, find_failure(scenario, &second)) {
                (Some(first), Some(second)) => first.has_same_kind(&second),
                (first, second) => *first == second,
            };
            let has_same_digests =
                (run.digest, run.message_digest) == (second.digest, second.message_digest);
            result.totals.reruns = 1;
            result.totals.diverged = (!has_same_verdict || !has_same_digests).into();
        }
        result.totals.inconclusive = (result.get_status() == Status::Inconclusive).into();
        result.cpu_time = get_cpu_time() - start_time;
        Ok((result, run))
    }

    /// Summarizes one run, without fault counts.
    pub(crate) fn from_run(scenario: &Scenario, run: &RunResult) -> SeedResult {
        let failure = find_failure(scenario, run);
        let mut totals = Totals {
            runs: 1,
            failed: failure.is_some().into(),
            simulated_time: run.simulated_time,
            events: run.event_count,
            messages: run.message_count,
            digest: run.digest,
            mutation_hits: run.mutation_hit_count,
            probes: run
                .probe_hits
                .iter()
                .map(|&(name, hits)| (name.into(), hits))
                .collect(),
            ..Totals::default()
        };
        let mut unknown_reason = None;
        for result in &run.checker_results {
            match &result.verdict {
                Verdict::Held { judged, unit } => {
                    let checked = CheckedCount {
                        count: *judged,
                        unit: (*unit).into(),
                    };
                    totals.checked.insert(result.checker.into(), checked);
                }
                Verdict::Unknown(reason) => {
                    unknown_reason.get_or_insert_with(|| {
                        format!("{} returned no verdict: {reason}", result.checker)
                    });
                }
                Verdict::Violated(_) => {}
            }
        }
        let mut checked = totals.checked.iter();
        // Liveness alone shows no safety property, and checks of the setup show no test.
        let other_reason = if run.setup_overran {
            Some("the setup took all of `duration`, so no operation or fault ran")
        } else if !checked.any(|(checker, it)| checker != PROGRESS && it.count > 0) {
            Some("no checker checked anything")
        } else {
            None
        };
        SeedResult {
            failure,
            has_unknown_verdict: unknown_reason.is_some(),
            inconclusive_reason: unknown_reason.or(other_reason.map(str::to_owned)),
            is_cancelled: run.is_cancelled,
            totals,
            operation_count: run.steps.len() as u64,
            reached_mutations: run.reached_mutations.clone(),
            metrics: run.metrics.clone(),
            ..SeedResult::default()
        }
    }

    /// Returns the result of a job that hung or panicked, and so produced no run.
    pub(crate) fn from_aborted_job(failure: Failure) -> SeedResult {
        SeedResult {
            failure: Some(failure),
            totals: Totals {
                runs: 1,
                failed: 1,
                ..Totals::default()
            },
            ..SeedResult::default()
        }
    }

    fn count_fault_effects(&mut self, case: &Case, run: &RunResult) {
        let (counts, script) = (&mut self.totals.faults, &case.scenario.script);
        counts.extend(
            case.required_fault_kinds
                .iter()
                .map(|kind| (kind.name().into(), 0)),
        );
        self.script_effect_counts = vec![0; script.len()];
        let faults = case.plan.faults.iter().zip(&run.fault_effect_counts);
        for (fault, &effects) in faults.filter(|(_, effects)| **effects > 0) {
            *counts.entry(fault.kind().name().into()).or_default() += u64::from(effects);
            for ((scripted, _), count) in script.iter().zip(&mut self.script_effect_counts) {
                *count += if scripted == fault { effects.into() } else { 0 };
            }
        }
    }

    /// Whether the rerun differed from the first run.
    pub fn has_diverged(&self) -> bool {
        self.totals.diverged > 0
    }

    /// Returns the verdict.
    pub fn get_status(&self) -> Status {
        if self.has_diverged() {
            Status::Nondeterministic
        } else if self.failure.is_some() {
            Status::Violation
        } else if self.inconclusive_reason.is_some() {
            Status::Inconclusive
        } else {
            Status::Pass
        }
    }
}

/// Returns the reason, if no operation of the fault phase succeeded. The final requests then check
/// a state that no client changed or read under faults.
fn describe_idle_fault_phase(history: &History) -> Option<&'static str> {
    let mut operations = history
        .iter()
        .filter(|it| it.phase == Phase::Main)
        .peekable();
    if operations.peek().is_none() {
        return Some("no client operation ran in the fault phase");
    }
    (operations.all(|it| it.output().is_none()))
        .then_some("no client operation of the fault phase succeeded")
}
