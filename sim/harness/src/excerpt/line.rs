//! One line of an excerpt, and its text.

use std::fmt;

use seedfall_contract::Time;
use seedfall_kernel::trace::TraceEvent;

use crate::text::{abbreviate_text, format_integer};

/// The maximum length of the text of a line's event, which may be SQL.
const MAX_EVENT_LENGTH: usize = 320;
const MAX_RESULT_LENGTH: usize = 140;

/// One line of a trace excerpt.
#[derive(Clone, Debug)]
pub struct ExcerptLine {
    /// The event that it shows.
    pub event: TraceEvent,
    /// Whether it is something that the system did not choose: a fault, a loss of data, a mutation
    /// hit, or a schedule choice that the plan fixes.
    pub is_disturbance: bool,
    /// Remarks on the event, such as why its message was dropped.
    pub(super) notes: Vec<String>,
    /// The reply to the event's request, or the outcome of its operation.
    pub(super) result: Option<LineResult>,
    /// The rare probes of the handlers that the line stands for.
    pub(super) probes: Vec<&'static str>,
    pub(super) repeats: Option<Repeats>,
}

/// The occurrences that a line stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Repeats {
    pub count: u64,
    pub first_time: Time,
    pub last_time: Time,
    /// Whether the trace has gaps, which may hold more of them.
    pub is_lower_bound: bool,
}

impl fmt::Display for Repeats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.is_lower_bound { "at least " } else { "" };
        write!(f, "{prefix}{} times", format_integer(self.count))?;
        if self.first_time < self.last_time {
            write!(f, " from {} to {}", self.first_time, self.last_time)?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(super) struct LineResult {
    pub text: String,
    pub time: Time,
    /// Whether the next line precedes it, so that its time must be shown.
    pub is_interleaved: bool,
}

impl From<TraceEvent> for ExcerptLine {
    fn from(event: TraceEvent) -> ExcerptLine {
        use seedfall_kernel::trace::TraceEventKind::*;
        ExcerptLine {
            is_disturbance: matches!(
                event.kind,
                FaultInjected { .. }
                    | WritesLost(_)
                    | Corrupted { .. }
                    | MutationHit(_)
                    | ChoiceOverridden(_)
                    | SyncFinished { failed: true, .. }
            ),
            event,
            notes: Vec::new(),
            result: None,
            probes: Vec::new(),
            repeats: None,
        }
    }
}

impl fmt::Display for ExcerptLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&abbreviate_text(&self.event.to_string(), MAX_EVENT_LENGTH))?;
        if !self.notes.is_empty() {
            write!(f, " ({})", self.notes.join(", "))?;
        }
        if let Some(result) = &self.result {
            write!(
                f,
                " -> {}",
                abbreviate_text(&result.text, MAX_RESULT_LENGTH)
            )?;
            if result.is_interleaved {
                write!(f, " at {}", result.time)?;
            }
        }
        if !self.probes.is_empty() {
            write!(f, " [{}]", self.probes.join(", "))?;
        }
        self.repeats
            .map_or(Ok(()), |repeats| write!(f, " ({repeats})"))
    }
}

/// Makes each of `lines`, which are in trace order, show the time of a result that is out of order.
pub fn mark_interleaved_results(lines: &mut [ExcerptLine]) {
    for index in 1..lines.len() {
        let next_time = lines[index].event.time;
        if let Some(result) = &mut lines[index - 1].result {
            result.is_interleaved = result.time > next_time;
        }
    }
}
