//! Selects the few trace events that a failure report shows.
//!
//! The selection knows no message or observation type, and never reads a violation's text:
//!
//! 1. [`recorder`] keeps a bounded part of the trace, and counts the events of each template.
//! 2. [`graph`] links the events by cause and by program order.
//! 3. [`anchors`] finds the events that the violation names, and the faults.
//! 4. [`candidates`] merges related events, such as a request and its reply, into candidate lines.
//! 5. [`scoring`] prefers the lines that are causally close to an anchor, and rare.
//! 6. [`ranking`] folds repeats, and orders the lines.

mod anchors;
mod blocked;
mod candidates;
mod context;
mod graph;
mod line;
mod ranking;
mod recorder;
mod scoring;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use line::ExcerptLine;
use recorder::Recorder;
use seedfall_contract::{EventBus, Settings};

use crate::runner::{new_run_options, run_traced};
use crate::timeouts::diagnose_timeouts;
use crate::{Case, Error, Failure, Heartbeat};

/// The context of a violation.
#[derive(Clone, Debug, Default)]
pub struct TraceExcerpt {
    /// For a liveness failure, what each blocked client last sent and received.
    pub blocked_client_states: Vec<String>,
    /// For a liveness failure, a note if a timeout is shorter than the hardware allows.
    pub timeout_note: Option<String>,
    /// The selected lines, the most relevant first.
    ranked_lines: Vec<ExcerptLine>,
}

impl TraceExcerpt {
    /// Runs `case` again with a tracer, in memory that does not grow with the length of the run.
    pub(crate) fn record(
        case: &Case,
        failure: &Failure,
        heartbeat: &Heartbeat,
    ) -> Result<TraceExcerpt, Error> {
        let (options, recorder) = (new_run_options(heartbeat), Recorder::new(failure));
        let (run, recorder) = run_traced(
            &case.scenario,
            &case.plan,
            options,
            recorder,
            Recorder::record,
        )?;
        if run.is_cancelled {
            return Ok(TraceExcerpt::default());
        }
        let mut blocked_client_states = recorder.blocked_clients.describe_states();
        if !blocked_client_states.is_empty() && run.active_faults.is_empty() {
            blocked_client_states.insert(0, "no fault is active".to_owned());
        }
        let context = context::Context {
            failure,
            history: &run.history,
            fault_effect_counts: &run.fault_effect_counts,
            checked_types: list_checked_types(case, failure),
        };
        Ok(TraceExcerpt {
            blocked_client_states,
            timeout_note: diagnose_timeouts(case, failure, heartbeat)?,
            ranked_lines: ranking::rank_lines(&recorder.finish(), &context),
        })
    }

    /// Returns the `max_count` most relevant lines, in trace order.
    pub fn select_lines(&self, max_count: usize) -> Vec<ExcerptLine> {
        let mut lines = Vec::from_iter(self.ranked_lines.iter().take(max_count).cloned());
        lines.sort_by_key(|line| (line.event.time, line.event.id));
        line::mark_interleaved_results(&mut lines);
        lines
    }

    /// Iterates over the [disturbances](ExcerptLine::is_disturbance), the most relevant first.
    pub fn iter_disturbances(&self) -> impl Iterator<Item = &ExcerptLine> {
        self.ranked_lines.iter().filter(|line| line.is_disturbance)
    }
}

/// Returns the names of the event types to which the checker of `failure` subscribes.
fn list_checked_types(case: &Case, failure: &Failure) -> BTreeSet<&'static str> {
    let (settings, mut bus) = (
        Settings::new(case.plan.settings.clone()),
        EventBus::default(),
    );
    let mut checkers = case.scenario.checkers.iter();
    if let Some(entry) = checkers.find(|it| it.name == failure.checker)
        && let Ok(checker) = entry.configure(&settings)
    {
        checker.attach(&mut bus);
    }
    bus.iter_type_names().collect()
}
