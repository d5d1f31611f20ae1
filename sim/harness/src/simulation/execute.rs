//! Runs batches of events until the run ends, and collects its result.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use seedfall_contract::{EventBus, Metrics, Stage, Verdict, Violation};
use seedfall_kernel::{Engine, Run, Runtime};

use super::checkers::CheckerSet;
use super::config::RunConfig;
use super::controller::RunController;
use super::liveness::check_liveness;
use super::panics::{CaughtPanic, catch_panic};
use super::result::{CheckerResult, EVENT_BUDGET, NO_PANIC, PROGRESS, RunOptions, RunResult};

/// A run with more pending messages and timers than this fails before it exhausts memory.
const MAX_PENDING_EVENTS: usize = 2_000_000;

/// Why the event loop returned.
enum Termination {
    /// The controller finished the run.
    Finished,
    CheckerFailed,
    BudgetExceeded(Violation),
    Cancelled,
}

/// Runs until the controller finishes, a check fails or the run is cancelled.
pub(super) fn execute_run(
    runtime: &Runtime,
    mut engine: Box<dyn Engine>,
    controller: &RefCell<RunController>,
    config: &RunConfig,
    mut options: RunOptions,
) -> RunResult {
    let mut bus = EventBus::default();
    let mut checkers = CheckerSet::new(std::mem::take(&mut options.checkers), &mut bus);
    runtime.set_event_bus(bus);
    runtime.set_tracer(options.tracer.take());
    if options.hash_messages {
        runtime.enable_message_digest();
    }
    let mut first_panic = None;
    let start_run = || {
        runtime.control(|controls| {
            controller
                .borrow_mut()
                .start_run(controls, options.disk_recording)
        })
    };
    let termination = catch_panic(start_run).and_then(|()| {
        loop {
            let run = || run_batches(runtime, engine.as_mut(), &checkers, config, &options);
            match catch_panic(run) {
                Err(panic) if options.restart_after_panic && !checkers.has_failed() => {
                    first_panic
                        .get_or_insert_with(|| report_panic(runtime, engine.as_ref(), panic));
                    // No batch may complete in a crash loop, so the limits are checked here too.
                    if let Some(termination) = check_limits(runtime, config, &options) {
                        break Ok(termination);
                    }
                    let node = runtime.get_current_node();
                    catch_panic(|| runtime.control(|controls| controls.exit(node)))?;
                }
                Ok(termination) if controller.borrow().stage == Stage::Completed => {
                    break catch_panic(|| engine.close_nodes()).map(|()| termination);
                }
                result => break result,
            }
        }
    });
    // Deliver the last notifications.
    let _ = catch_panic(|| runtime.control(|_| ()));
    runtime.set_event_bus(EventBus::default());
    runtime.set_tracer(None);

    let is_cancelled = matches!(termination, Ok(Termination::Cancelled));
    let built_in_result = match termination {
        Ok(Termination::Finished) => check_liveness(&controller.borrow(), config, runtime.now())
            .map(|verdict| CheckerResult::new(PROGRESS, verdict)),
        Ok(Termination::BudgetExceeded(violation)) => Some(CheckerResult::new(
            EVENT_BUDGET,
            Verdict::Violated(violation),
        )),
        Ok(Termination::CheckerFailed | Termination::Cancelled) => None,
        Err(panic) => checkers
            .claim_panic(panic)
            .map(|panic| report_panic(runtime, engine.as_ref(), panic)),
    };
    let mut result = collect_result(runtime, &mut controller.borrow_mut(), config);
    let disk_recorder = std::mem::take(&mut controller.borrow_mut().disk_recorder);
    let disk_record = catch_panic(|| runtime.control(|controls| disk_recorder.finish(controls)));
    result.disk_record = disk_record.unwrap_or_default();
    result.is_cancelled = is_cancelled;
    if !is_cancelled {
        result.checker_results =
            checkers.finish(&result.run, runtime.get_counters(), &mut result.metrics);
        result.checker_results.extend(first_panic);
        result.checker_results.extend(built_in_result);
    }
    // The run is over, so a panic in a node's destructor does not count.
    let _ = catch_panic(|| drop(engine));
    result
}

fn run_batches(
    runtime: &Runtime,
    engine: &mut dyn Engine,
    checkers: &CheckerSet,
    config: &RunConfig,
    options: &RunOptions,
) -> Termination {
    while engine.run_batch() {
        if checkers.has_failed() && !options.keep_going {
            return Termination::CheckerFailed;
        }
        if let Some(termination) = check_limits(runtime, config, options) {
            return termination;
        }
    }
    Termination::Finished
}

/// Signals the watchdog, and returns why the run must stop, if it exceeds a limit or is cancelled.
fn check_limits(
    runtime: &Runtime,
    config: &RunConfig,
    options: &RunOptions,
) -> Option<Termination> {
    if let Some(heartbeat) = &options.heartbeat {
        heartbeat.fetch_add(1, Relaxed);
    }
    if let Some(violation) = check_event_budget(runtime, config, options.max_events) {
        return Some(Termination::BudgetExceeded(violation));
    }
    let is_cancelled = (options.cancellation.as_ref()).is_some_and(|flag| flag.load(Relaxed));
    is_cancelled.then_some(Termination::Cancelled)
}

fn check_event_budget(
    runtime: &Runtime,
    config: &RunConfig,
    max_events: Option<u64>,
) -> Option<Violation> {
    let (counters, now) = (runtime.get_counters(), runtime.now());
    let event_limit = config
        .get_event_limit(now)
        .min(max_events.unwrap_or(u64::MAX));
    let summary = if counters.event_count > event_limit {
        format!("the run exceeded its `event_budget` of {event_limit} events")
    } else if counters.peak_pending_count > MAX_PENDING_EVENTS {
        format!("more than {MAX_PENDING_EVENTS} messages and timers were pending at once")
    } else {
        return None;
    };
    Some(
        Violation::new(EVENT_BUDGET, summary)
            .with_time(now)
            .with_node(runtime.get_current_node()),
    )
}

fn report_panic(runtime: &Runtime, engine: &dyn Engine, panic: CaughtPanic) -> CheckerResult {
    let node = engine
        .is_panic_from_current_node()
        .then(|| runtime.get_current_node());
    let origin = node.map_or("a task".to_owned(), |node| node.to_string());
    let text = panic.to_string();
    let mut lines = text.lines();
    let summary = format!("{origin} panicked: {}", lines.next().unwrap_or_default());
    let violation = Violation::new("panic", summary).with_time(runtime.now());
    let violation = node.into_iter().fold(violation, Violation::with_node);
    CheckerResult {
        checker: NO_PANIC,
        verdict: Verdict::Violated(lines.fold(violation, Violation::with_detail)),
        panic_location: panic.location,
    }
}

/// Returns the result of the run so far, without checker results.
fn collect_result(
    runtime: &Runtime,
    controller: &mut RunController,
    config: &RunConfig,
) -> RunResult {
    let (counters, now) = (runtime.get_counters(), runtime.now());
    RunResult {
        run: Run {
            duration: config.duration,
            simulated_time: now.elapsed(),
            event_count: counters.event_count,
            message_count: counters.message_count,
            history: std::mem::take(&mut controller.driver.history),
            probe_hits: runtime.list_probe_hits(),
            samples: runtime.take_samples(),
        },
        checker_results: Vec::new(),
        is_cancelled: false,
        digest: runtime.get_digest(),
        message_digest: runtime.get_message_digest(),
        setup_overran: controller.setup_overran,
        steps: std::mem::take(&mut controller.driver.steps),
        choices: runtime.take_choices(),
        faults: controller.injector.faults().to_vec(),
        fault_effect_counts: controller.injector.effect_counts().to_vec(),
        active_faults: controller.injector.describe_active_faults(now),
        mutation_hit_count: counters.mutation_hit_count,
        reached_mutations: runtime.list_reached_mutations(),
        hit_log: runtime.take_hit_log(),
        metrics: Metrics::new(),
        disk_record: Default::default(),
    }
}
