//! Runs a plan with a scenario's model and checkers. Every run of the harness starts here.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use seedfall_contract::NodeId;
use seedfall_kernel::trace::{TraceEvent, Tracer};

use crate::workers::thread::run_concurrently;
use crate::{
    Anchor, ConfiguredModel, Error, Failure, Heartbeat, NO_HANG, Plan, PlanError, RunOptions,
    RunResult, Scenario,
};

/// Setting up a run takes about as long as simulating this many events.
pub(crate) const SETUP_COST_EVENTS: u64 = 500;
/// Recognising that an isolated node hangs takes about as long as simulating this many.
const HANG_COST_EVENTS: u64 = 5_000_000;
/// How many trace events a run on another thread may be ahead of their consumer.
pub(crate) const TRACE_BUFFER_EVENTS: usize = 1024;

/// Runs `plan`, adding the scenario's checkers to `options`.
///
/// On the kernel, the run uses the calling thread. Another back end gets a new thread per run,
/// because it keeps state in thread-locals and seeds `HashMap` once per thread.
pub fn run_plan(
    scenario: &Scenario,
    plan: &Plan,
    mut options: RunOptions,
) -> Result<RunResult, Error> {
    match scenario.model.backend {
        None => {
            // Clients do not see a panic, but they do see what a restart, or a crash loop, causes.
            options.restart_after_panic |= scenario.overrides.black_box;
            run_on_current_thread(scenario, plan, options)
        }
        Some(_) => run_on_new_thread(scenario, plan, options),
    }
}

fn run_on_current_thread(
    scenario: &Scenario,
    plan: &Plan,
    options: RunOptions,
) -> Result<RunResult, Error> {
    // The model knows only the system's mutations. A scenario's mutation becomes settings.
    let (mutation, mut resolved) = (plan.mutation.as_deref(), Cow::Borrowed(plan));
    let mut is_changed = false;
    if let Some(declared) = scenario.get_declared_mutation(mutation) {
        resolved
            .to_mut()
            .settings
            .extend(declared.settings.clone()?);
        resolved.to_mut().mutation = None;
        is_changed = resolved.settings != plan.settings;
    }
    let result = (scenario.model).run_with_checkers(&resolved, &scenario.checkers, options);
    let mut run = result.map_err(|cause| match cause {
        PlanError::Setting(cause) => scenario.locate_error(mutation, &cause),
        other => Error::new(other).at(&scenario.location),
    })?;
    // A scenario's mutation has no site in the code, and counts as hit if it changes a setting.
    run.mutation_hit_count += u64::from(is_changed);
    Ok(run)
}

/// The tracer stays on the calling thread. Checkers are not `Send`, so `options` must have none.
fn run_on_new_thread(
    scenario: &Scenario,
    plan: &Plan,
    options: RunOptions,
) -> Result<RunResult, Error> {
    let RunOptions {
        checkers,
        keep_going,
        restart_after_panic: _,
        tracer,
        heartbeat,
        cancellation,
        hash_messages,
        record_choices,
        max_events,
        disk_recording,
    } = options;
    if !checkers.is_empty() {
        return Err(Error::new("a back end runs only the scenario's checkers"));
    }
    let (sender, events) = sync_channel(TRACE_BUFFER_EVENTS);
    let sender = tracer.is_some().then_some(sender);
    let run = move || {
        let tracer = sender.map(|it| Box::new(move |event| drop(it.send(event))) as Tracer);
        let checkers = Vec::new();
        let options = RunOptions {
            checkers,
            keep_going,
            restart_after_panic: false,
            tracer,
            heartbeat,
            cancellation,
            hash_messages,
            record_choices,
            max_events,
            disk_recording,
        };
        run_on_current_thread(scenario, plan, options)
    };
    let forward_events = || tracer.map(|tracer| events.into_iter().for_each(tracer));
    run_concurrently(run, forward_events)?.0
}

/// Returns options that connect a run to the watchdog, and stop it at its first violation.
pub(crate) fn new_run_options(heartbeat: &Heartbeat) -> RunOptions {
    heartbeat.beat();
    RunOptions {
        heartbeat: Some(Arc::clone(&heartbeat.count)),
        cancellation: Some(Arc::clone(&heartbeat.cancellation)),
        ..RunOptions::default()
    }
}

/// Runs `plan`, and passes each trace event to `on_event` with `state`, which is then returned.
pub(crate) fn run_traced<S: 'static>(
    scenario: &Scenario,
    plan: &Plan,
    mut options: RunOptions,
    state: S,
    on_event: fn(&mut S, TraceEvent),
) -> Result<(RunResult, S), Error> {
    let shared = Rc::new(RefCell::new(Some(state)));
    let tracer_state = Rc::clone(&shared);
    options.tracer = Some(Box::new(move |event| {
        if let Some(state) = &mut *tracer_state.borrow_mut() {
            on_event(state, event);
        }
    }));
    let run = run_plan(scenario, plan, options)?;
    Ok((run, shared.take().expect("the state is taken only here")))
}

/// Returns the failure to report for `run`: the earliest. In a black-box scenario, a client-visible
/// violation takes precedence over a crash.
pub fn find_failure(scenario: &Scenario, run: &RunResult) -> Option<Failure> {
    let failures = Failure::list(run).into_iter();
    failures.min_by_key(|failure| scenario.overrides.black_box && failure.is_crash())
}

/// Returns the cost of `run`, in events.
pub(crate) fn get_cost(run: &RunResult) -> u64 {
    let has_hung = run
        .violation()
        .is_some_and(|(checker, _)| checker == NO_HANG);
    run.event_count + SETUP_COST_EVENTS + u64::from(has_hung) * HANG_COST_EVENTS
}

/// The dimensions of a plan's run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ClusterSize {
    pub server_count: u16,
    pub client_count: u16,
    pub key_count: u64,
    /// The length of the fault phase.
    pub duration: Duration,
}

impl ClusterSize {
    pub fn of(scenario: &Scenario, plan: &Plan) -> Result<ClusterSize, Error> {
        Ok(ClusterSize::of_model(
            &scenario.configure_model(&plan.settings)?,
        ))
    }

    pub fn of_model(model: &ConfiguredModel) -> ClusterSize {
        ClusterSize {
            server_count: model.server_count(),
            client_count: model.load().clients,
            key_count: model.load().keys,
            duration: model.duration(),
        }
    }

    pub fn contains_anchor(self, anchor: Anchor) -> bool {
        self.contains(anchor.node) && anchor.time.elapsed() < self.duration
    }

    pub fn contains(self, node: NodeId) -> bool {
        node.number()
            < if node.is_client() {
                self.client_count
            } else {
                self.server_count
            }
    }

    pub fn fits_within(self, other: ClusterSize) -> bool {
        self.server_count <= other.server_count
            && self.client_count <= other.client_count
            && self.key_count <= other.key_count
    }
}
