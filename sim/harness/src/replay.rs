//! Runs one seed or pin, with an optional tracer, and keeps the whole run.

use seedfall_kernel::trace::Tracer;

use crate::report::Commands;
use crate::runner::{new_run_options, run_plan};
use crate::seed_result::Rerun;
use crate::sweep::Accumulator;
use crate::{
    Case, Error, Heartbeat, LoadedPin, PinCheck, PinStatus, RunOptions, RunResult, ScenarioReport,
    SeedResult, Status, TraceExcerpt, Workers,
};

/// Creates a tracer on the thread that will use it.
pub type TracerFactory = Box<dyn FnOnce() -> Tracer + Send>;

/// The options of a replay.
#[derive(Default)]
pub struct ReplayOptions {
    /// Receives the events of the first run.
    pub tracer: Option<TracerFactory>,
    /// The watchdog's timeout.
    pub workers: Workers,
    /// Formats the commands in the report.
    pub commands: Commands,
}

/// The result of one seed or pin.
pub struct Replay {
    /// The case that ran.
    pub case: Case,
    /// The run, unless it hung or panicked outside the simulation.
    pub run: Option<RunResult>,
    /// The verdict and the counters.
    pub result: SeedResult,
    /// The report that a sweep of this case alone would give.
    pub report: ScenarioReport,
    /// The events that led to the violation.
    pub excerpt: TraceExcerpt,
    /// The status of the pin, if a pin was replayed without overrides.
    pub pin_check: Option<PinCheck>,
}

impl Replay {
    /// Runs `case`, and then again untraced to check that it is deterministic.
    pub fn run(case: Case, options: ReplayOptions) -> Result<Replay, Error> {
        let (
            ReplayOptions {
                tracer,
                workers,
                commands,
            },
            copy,
        ) = (options, case.clone());
        let output = workers.run_job(move |heartbeat| {
            let tracer = tracer.map(|factory| create_unwatched_tracer(factory, heartbeat));
            let (result, run) =
                SeedResult::run(&copy, Rerun::WithMessages, false, heartbeat, tracer)?;
            let excerpt = match result.failure.as_ref().filter(|_| !result.has_diverged()) {
                Some(failure) => TraceExcerpt::record(&copy, failure, heartbeat)?,
                None => TraceExcerpt::default(),
            };
            Ok::<_, Error>((result, Some(run), excerpt))
        });
        let (result, run, excerpt) = output.unwrap_or_else(|it| {
            Ok((
                SeedResult::from_aborted_job(it),
                None,
                TraceExcerpt::default(),
            ))
        })?;
        let report = Accumulator::report_case(&case, &result, workers, &commands);
        Ok(Replay {
            case,
            run,
            result,
            report,
            excerpt,
            pin_check: None,
        })
    }

    /// Checks `pin` as a corpus does, and replays the deciding run. A pin that was loaded with
    /// overrides is no longer the pinned plan, so it is replayed unchecked.
    pub fn run_pin(pin: &LoadedPin, options: ReplayOptions) -> Result<Replay, Error> {
        if pin.is_overridden() {
            return Replay::run(pin.case.clone(), options);
        }
        let check = PinCheck::run(pin, options.workers)?;
        let mut replay = Replay::run(check.case.clone(), options)?;
        if let PinStatus::Stale(reason) = &check.status {
            replay.report.unmet_requirements = vec![format!("the pin is stale: {reason}")];
        }
        replay.pin_check = Some(check);
        Ok(replay)
    }

    /// Returns the verdict.
    pub fn get_status(&self) -> Status {
        let pin_status = self.pin_check.iter().map(|check| check.status.to_status());
        pin_status.fold(self.report.verdict, Status::max)
    }

    /// Runs the plan again for `tracer`. A run that hangs is traced up to the hang.
    pub fn trace_again(&self, tracer: TracerFactory, workers: Workers) -> Result<(), Error> {
        let case = self.case.clone();
        let result = workers.run_job(move |heartbeat| {
            let tracer = Some(create_unwatched_tracer(tracer, heartbeat));
            run_plan(
                &case.scenario,
                &case.plan,
                RunOptions {
                    tracer,
                    ..new_run_options(heartbeat)
                },
            )
            .map(drop)
        });
        result.unwrap_or(Ok(()))
    }
}

/// Creates a tracer that may block indefinitely without being reported as a hang.
fn create_unwatched_tracer(factory: TracerFactory, heartbeat: &Heartbeat) -> Tracer {
    let (mut tracer, heartbeat) = (factory(), heartbeat.clone());
    Box::new(move |event| heartbeat.suspend_watchdog(|| tracer(event)))
}
