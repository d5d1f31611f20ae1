//! Finds the time at which a failure became almost certain.
//!
//! The run is replayed up to some time and then branches: each branch gets a new schedule seed,
//! loses the faults that were not yet injected, and gets newly generated ones. The fraction of
//! branches that fail rises with that time, and bisection finds where. A run without faults gets
//! no new ones, because they could only hide its failure.

mod brancher;
mod window;

use brancher::Brancher;
use seedfall_contract::Time;
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use crate::runner::{find_failure, get_cost, new_run_options, run_traced};
use crate::{Case, Error, Failure, Heartbeat, Status, TraceExcerpt, Workers};

/// The approximate number of events that all branches together may simulate.
const TOTAL_EVENT_BUDGET: u64 = 60_000_000;
/// The approximate number of times from which branches start.
const BRANCH_POINT_COUNT: u64 = 50;
const MIN_BRANCH_COUNT: u64 = 10;
const MAX_BRANCH_COUNT: u64 = 50;

/// A time at which the failure became more likely.
#[derive(Clone, Debug)]
pub struct CriticalPoint {
    /// The time.
    pub time: Time,
    /// The percentage of failing branches from just before that time.
    pub percent_before: u64,
    /// The percentage of failing branches from just after it.
    pub percent_after: u64,
    /// The most significant event at that time. If only a timer fired, it is the timer's first
    /// effect, and if nothing happened, the last event before.
    pub event: Option<TraceEvent>,
}

/// The result of [`explain`].
pub struct Explanation {
    /// The case that was explained.
    pub case: Case,
    /// Its failure. If there is none, the other fields are empty.
    pub failure: Option<Failure>,
    /// The events that led to the failure.
    pub excerpt: TraceExcerpt,
    /// Whether the branches got newly generated faults.
    pub has_new_faults: bool,
    /// The number of branches from each time.
    pub branch_count: u64,
    /// The percentage of failing branches at a few times.
    pub curve: Vec<(Time, u64)>,
    /// The time at which the failure became likely and, if it differs, the time at which it became
    /// almost certain. It is empty if the failure was almost certain from the start.
    pub critical_points: Vec<CriticalPoint>,
    /// The most significant events from the first critical point to the last.
    pub window_events: Vec<TraceEvent>,
}

impl Explanation {
    /// Returns the times of the first and the last critical point.
    pub fn get_window(&self) -> [Time; 2] {
        let points = &self.critical_points;
        [points.first(), points.last()].map(|point| point.map_or(Time::ZERO, |it| it.time))
    }

    /// Returns the critical point with the largest increase.
    pub fn get_decisive_point(&self) -> Option<&CriticalPoint> {
        let points = self.critical_points.iter();
        points.max_by_key(|it| it.percent_after.saturating_sub(it.percent_before))
    }

    /// Returns a pass if there was a failure to explain.
    pub fn get_status(&self) -> Status {
        match self.failure {
            Some(_) => Status::Pass,
            None => Status::Inconclusive,
        }
    }
}

/// Explains the failure of `case`.
pub fn explain(case: Case, workers: Workers) -> Result<Explanation, Error> {
    let result = workers.run_job(move |heartbeat| explain_on_worker(&case, heartbeat));
    result.map_err(|it| Error::new(format!("cannot explain the run: {}", it.violation.summary)))?
}

fn explain_on_worker(case: &Case, heartbeat: &Heartbeat) -> Result<Explanation, Error> {
    let record_injection = |injections: &mut Vec<_>, event: TraceEvent| {
        if let TraceEventKind::FaultInjected { fault_index, .. } = event.kind {
            injections.push((event.time, fault_index));
        }
    };
    let options = new_run_options(heartbeat);
    let (run, injections) = run_traced(
        &case.scenario,
        &case.plan,
        options,
        Vec::new(),
        record_injection,
    )?;
    let affordable_count = TOTAL_EVENT_BUDGET / BRANCH_POINT_COUNT / get_cost(&run);
    let mut explanation = Explanation {
        case: case.clone(),
        failure: find_failure(&case.scenario, &run),
        excerpt: TraceExcerpt::default(),
        has_new_faults: !injections.is_empty(),
        branch_count: affordable_count.clamp(MIN_BRANCH_COUNT, MAX_BRANCH_COUNT),
        curve: Vec::new(),
        critical_points: Vec::new(),
        window_events: Vec::new(),
    };
    let Some(failure) = &explanation.failure else {
        return Ok(explanation);
    };
    explanation.excerpt = TraceExcerpt::record(case, failure, heartbeat)?;
    let max_events = 4 * run.event_count + 50_000;
    let mut brancher = Brancher::new(
        case,
        failure,
        injections,
        explanation.branch_count,
        max_events,
        heartbeat,
    );
    // Every branch from after the last event is the original run.
    let end = Time::ZERO + run.simulated_time;
    let points = brancher.find_critical_points(Time(end.0 + 1))?;
    let violation_time = failure.violation.time.unwrap_or(end);
    let mut times = Vec::from_iter((0..4).map(|quarter| Time(violation_time.0 * quarter / 4)));
    times.extend(points.iter().flat_map(|it| [it.time, Time(it.time.0 + 1)]));
    times.sort_unstable();
    times.dedup();
    for time in times {
        explanation
            .curve
            .push((time, brancher.measure_percent(time)?));
    }
    (explanation.critical_points, explanation.window_events) =
        window::record_window(case, points, heartbeat)?;
    Ok(explanation)
}
