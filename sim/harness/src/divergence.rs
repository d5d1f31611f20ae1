//! Finds the first trace event at which two runs of one plan differ.
//!
//! The runs are concurrent and are compared event by event, so neither trace is stored.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use seedfall_kernel::trace::{TraceEvent, Tracer};

use crate::runner::{TRACE_BUFFER_EVENTS, new_run_options, run_plan, run_traced};
use crate::workers::thread::run_concurrently;
use crate::{Case, Error, Heartbeat, RunOptions, Workers};

/// Nondeterminism with two equally likely outcomes escapes this many pairs once in a million times.
pub(crate) const MAX_PAIR_COUNT: usize = 20;
/// The number of events that are kept from before the difference.
const CONTEXT_EVENT_COUNT: usize = 3;

/// The first difference between two traces.
#[derive(Clone, Debug, Default)]
pub(crate) struct TraceDifference {
    /// The length of the common prefix.
    pub shared_event_count: u64,
    /// The end of the common prefix.
    pub context: VecDeque<TraceEvent>,
    /// The next event of each trace, or `None` where it had ended.
    pub events: [Option<TraceEvent>; 2],
}

/// Runs pairs of traced runs of `case` until two differ.
pub(crate) fn find_trace_difference(
    case: Case,
    keep_going: bool,
    workers: Workers,
) -> Option<TraceDifference> {
    let search = move |heartbeat: &Heartbeat| {
        (0..MAX_PAIR_COUNT)
            .map_while(|_| compare_pair(&case, keep_going, heartbeat).ok())
            .find(|difference| difference.events[0] != difference.events[1])
    };
    workers.run_job(search).ok()?
}

struct TraceComparer {
    /// The events of the other run, until the first difference.
    other_events: Option<Receiver<TraceEvent>>,
    difference: TraceDifference,
}

impl TraceComparer {
    fn compare_next(&mut self, event: Option<TraceEvent>) {
        let (Some(other_events), difference) = (&self.other_events, &mut self.difference) else {
            return;
        };
        match [other_events.recv().ok(), event] {
            [Some(other), Some(event)] if other == event => {
                difference.shared_event_count += 1;
                difference.context.push_back(event);
                if difference.context.len() > CONTEXT_EVENT_COUNT {
                    difference.context.pop_front();
                }
            }
            events => (difference.events, self.other_events) = (events, None),
        }
    }
}

fn compare_pair(
    case: &Case,
    keep_going: bool,
    heartbeat: &Heartbeat,
) -> Result<TraceDifference, Error> {
    let Case { scenario, plan, .. } = case;
    let (sender, receiver) = sync_channel(TRACE_BUFFER_EVENTS);
    let new_options = |tracer| RunOptions {
        keep_going,
        tracer,
        ..new_run_options(heartbeat)
    };
    let produce = || {
        let tracer: Tracer = Box::new(move |event| drop(sender.send(event)));
        run_plan(scenario, plan, new_options(Some(tracer))).map(drop)
    };
    let compare = || {
        let comparer = TraceComparer {
            other_events: Some(receiver),
            difference: TraceDifference::default(),
        };
        let on_event = |it: &mut TraceComparer, event| it.compare_next(Some(event));
        let (_, mut comparer) = run_traced(scenario, plan, new_options(None), comparer, on_event)?;
        comparer.compare_next(None);
        Ok(comparer.difference)
    };
    let (produced, difference) = run_concurrently(produce, compare)?;
    produced.and(difference)
}
