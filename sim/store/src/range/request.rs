//! Requests that a leader has accepted, and the queue of those that must wait.

use std::time::Duration;

use seedfall_contract::observation::replication::Group;
use seedfall_kernel::Instant;

use crate::context::{ServerContext, Timer};
use crate::message::{Caller, Operation};

pub(super) struct PendingRequest {
    pub caller: Caller,
    pub operation: Operation,
    /// The epoch of the descriptor that the caller has cached.
    pub epoch: u32,
    /// When the request first had to wait for the state machine or for a window of timestamps.
    pub wait_start: Option<Instant>,
}

/// Requests that cannot be served yet. They are retried together, in order of arrival.
#[derive(Default)]
pub(super) struct ParkedRequests {
    pub requests: Vec<PendingRequest>,
    is_retry_due: bool,
    /// The deadline of the earliest retry timer that is running.
    timer_deadline: Option<Instant>,
}

impl ParkedRequests {
    /// Parks `request`, and makes sure of a retry within `timeout`.
    pub fn park_with_timeout(
        &mut self,
        mut request: PendingRequest,
        timeout: Duration,
        group: Group,
        cx: &ServerContext,
    ) {
        request.wait_start.get_or_insert(cx.now);
        self.requests.push(request);
        let deadline = cx.now + timeout;
        if self.timer_deadline.is_none_or(|other| deadline < other) {
            self.timer_deadline = Some(deadline);
            cx.start_timer(Timer::Retry(group), timeout);
        }
    }

    /// Schedules a retry for the end of the current event.
    #[inline]
    pub fn schedule_retry(&mut self) {
        self.is_retry_due = true;
    }

    /// Timers cannot be cancelled, so this ignores one that an earlier deadline has superseded.
    pub fn on_timer(&mut self, now: Instant) {
        self.is_retry_due |= self.timer_deadline.take_if(|it| now >= *it).is_some();
    }

    /// Removes and returns the requests, if there are any and a retry is due.
    #[inline]
    pub fn take_if_due(&mut self) -> Option<Vec<PendingRequest>> {
        (std::mem::take(&mut self.is_retry_due) && !self.requests.is_empty())
            .then(|| std::mem::take(&mut self.requests))
    }
}
