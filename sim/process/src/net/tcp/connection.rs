//! The protocol between the two endpoints of a connection: segments, retransmission, and the
//! ways in which a connection ends.
//!
//! A connection outlives the processes at its ends. The `process` parameter is whichever of the two
//! is running, and may act for the other's operating system: it sends for an endpoint that is
//! closed, but wakes only its own threads.
//!
//! On Linux a reset is sent once, and again in reply to each further segment. Here the aborted end
//! retransmits its reset instead, but only if its peer has something to retransmit. Otherwise a lost
//! reset leaves the connection half-open.

use std::rc::Rc;
use std::time::Duration;

use seedfall_kernel::MachineStatus;

use super::endpoint::{AbortCause, Endpoint, Limits, Owner, Phase};
use super::segment::{Segment, SegmentKind};
use super::stream::Span;
use crate::net::notifier::{ALL_EVENTS, Notifier, READABLE, WRITABLE, select_events};
use crate::net::packet::transmit_packet;
use crate::net::probes;
use crate::net::timers::Timers;
use crate::process::Process;

const MIN_RETRANSMISSION_INTERVAL: Duration = Duration::from_millis(200);
/// Lower than Linux's default, so that a stream resumes well within the liveness timeout.
const MAX_RETRANSMISSION_INTERVAL: Duration = Duration::from_millis(3_200);
/// Linux's limit with the default `tcp_retries2`.
const STALL_TIMEOUT: Duration = Duration::from_secs(924);
/// One stall in this many ends sooner, as it does with a low `tcp_retries2` or behind a firewall.
const SHORT_STALL_ODDS: u64 = 4;
const SHORT_STALL_TIMEOUTS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(500)..=Duration::from_secs(5);

impl Endpoint {
    /// Makes `process` the owner of this end, and answers the SYN if this is the listening end.
    pub fn open(&self, process: &Process, notifier: &Rc<Notifier>, limits: Limits) {
        let local = self.local();
        local.limits.set(limits);
        local.owner.get_or_init(|| Owner {
            notifier: Rc::clone(notifier),
            timers: Timers::get_handle(process),
        });
        if self.is_listening_end {
            local.phase.set(Phase::Established);
            local.outgoing.borrow_mut().is_segment_due = true;
            self.flush(process);
        }
    }

    /// Sends a segment to the peer, or passes it to `handle_locally` if that is on the same node.
    /// Returns `false` if it was dropped.
    #[inline]
    pub fn transmit_segment(
        &self,
        process: &Process,
        kind: SegmentKind,
        handle_locally: impl FnOnce(Segment),
    ) -> bool {
        let receiver = self.get_peer();
        let link = (self.local().node, self.remote().node);
        transmit_packet(
            &process.context,
            link,
            Segment { receiver, kind },
            handle_locally,
        )
    }

    /// Sends whatever is due, unless the stream is stalled.
    #[inline]
    pub fn flush(&self, process: &Process) {
        if !self.local().is_stalled.get() && !self.send_unsent_span(process) {
            self.begin_stall(process);
        }
    }

    /// Returns `false` if the segment was dropped.
    #[inline]
    fn send_unsent_span(&self, process: &Process) -> bool {
        let (local, remote) = (self.local(), self.remote());
        let Some(span) = local.outgoing.borrow().get_unsent_span() else {
            return true;
        };
        let consumed = remote.outgoing.borrow().consumed;
        let mark_sent = || {
            local.outgoing.borrow_mut().mark_sent(span);
            remote.outgoing.borrow_mut().advertised = consumed;
        };
        let kind = SegmentKind::Data { span, consumed };
        let is_sent = self.transmit_segment(process, kind, |segment| {
            // The peer may reply before the transmission returns.
            mark_sent();
            segment.receiver.receive_span(process, span, consumed);
        });
        if !is_sent {
            return false;
        }
        if local.node != remote.node {
            mark_sent();
        }
        // The peer's process may be gone, so its reply cannot wait for the segment's arrival.
        if remote.phase.get() == Phase::Aborted || (span.start < span.end && remote.is_closed.get())
        {
            self.get_peer().discard(process, AbortCause::Reset);
            self.get_peer().send_reset_until_delivered(process);
        }
        true
    }

    #[cold]
    fn begin_stall(&self, process: &Process) {
        let (local, context) = (self.local(), &process.context);
        // The retransmissions of a reset stand for those of the peer.
        let limits = match local.phase.get() {
            Phase::Aborted => self.remote().limits.get(),
            _ => local.limits.get(),
        };
        let timeout =
            limits
                .user_timeout
                .unwrap_or_else(|| match context.random_below(SHORT_STALL_ODDS) {
                    0 => context.random_duration(SHORT_STALL_TIMEOUTS),
                    _ => STALL_TIMEOUT,
                });
        local.is_stalled.set(true);
        local.stall_count.update(|count| count + 1);
        self.schedule_retransmission(MIN_RETRANSMISSION_INTERVAL, timeout);
    }

    /// Retransmits after `interval`, until `timeout` has passed. The timer runs in the sender's
    /// process while that has the connection, and otherwise in the receiver's.
    fn schedule_retransmission(&self, interval: Duration, timeout: Duration) {
        let sender = self.local().get_active_owner();
        let Some(owner) = sender.or(self.remote().get_active_owner()) else {
            return;
        };
        let (endpoint, stall_count) = (self.clone(), self.local().stall_count.get());
        let delay = interval.min(timeout);
        owner.timers.set_timer(delay, move |process| {
            if endpoint.local().stall_count.get() == stall_count {
                endpoint.retransmit(process, interval, timeout - delay);
            }
        });
    }

    fn retransmit(&self, process: &Process, interval: Duration, timeout: Duration) {
        let local = self.local();
        let status = process.context.get_machine_status(local.node);
        let is_aborted = local.phase.get() == Phase::Aborted;
        if status == MachineStatus::PoweredOff && !is_aborted {
            self.abort(process);
        } else if timeout.is_zero() && is_aborted {
            self.get_peer().time_out(process);
        } else if timeout.is_zero() {
            self.time_out(process);
        } else if self.send_unsent_span(process) {
            local.is_stalled.set(false);
        } else {
            self.schedule_retransmission(MAX_RETRANSMISSION_INTERVAL.min(interval * 2), timeout);
        }
    }

    /// Cancels the retransmission timer, and sends what is due at once.
    fn restart_transmission(&self, process: &Process) {
        self.local().stall_count.update(|count| count + 1);
        self.local().is_stalled.set(false);
        self.flush(process);
    }

    /// Handles a [`SegmentKind::Data`].
    #[inline]
    pub fn receive_span(&self, process: &Process, span: Span, consumed: u64) {
        let (local, mut events) = (self.local(), 0);
        match local.phase.get() {
            Phase::Aborted => return,
            Phase::Connecting if !span.is_reset => {
                local.phase.set(Phase::Established);
                events = ALL_EVENTS;
            }
            _ => {}
        }
        let was_full = self.count_writable_bytes() == 0;
        let mut outgoing = local.outgoing.borrow_mut();
        outgoing.acknowledged = outgoing.acknowledged.max(consumed);
        let is_fully_shut_down = outgoing.is_fin_queued && local.is_read_shut_down.get();
        drop(outgoing);

        let mut incoming = self.remote().outgoing.borrow_mut();
        let (old_offset, had_fin) = (incoming.delivered, incoming.is_fin_delivered);
        if is_fully_shut_down && span.end > old_offset {
            drop(incoming);
            return self.fail(process, libc::ECONNRESET);
        }
        incoming.deliver(span);
        events |= select_events(was_full, WRITABLE)
            | select_events(incoming.delivered > old_offset, READABLE)
            | select_events(incoming.is_fin_delivered != had_fin, ALL_EVENTS);
        let is_reset = incoming.is_reset_delivered;
        drop(incoming);
        if is_reset {
            self.handle_reset(process);
        }
        if events != 0 {
            local.notify(process, events);
        }
    }

    #[cold]
    fn handle_reset(&self, process: &Process) {
        let errno = match self.local().phase.get() {
            Phase::Connecting => libc::ECONNREFUSED,
            _ if self.is_finished() => return,
            _ if self.remote().outgoing.borrow().is_fin_delivered => libc::EPIPE,
            _ => libc::ECONNRESET,
        };
        self.fail(process, errno);
    }

    /// Gives up retransmitting. As in Linux, that sends no reset.
    fn time_out(&self, process: &Process) {
        self.report_error(process, libc::ETIMEDOUT);
        if self.discard(process, AbortCause::Timeout)
            && self.get_peer().is_awaiting_acknowledgement()
        {
            self.send_reset_until_delivered(process);
        }
    }

    /// Aborts this end, which belongs to `process`, and reports `errno` to it.
    #[cold]
    pub fn fail(&self, process: &Process, errno: i32) {
        self.report_error(process, errno);
        self.abort(process);
    }

    /// Stores `errno` for the owner, if there is one, and wakes its threads.
    fn report_error(&self, process: &Process, errno: i32) {
        let local = self.local();
        if local.get_active_owner().is_some() {
            let (error, peer) = (std::io::Error::from_raw_os_error(errno), self.remote());
            process.context.log(format_args!(
                "TCP connection from port {} to {}:{} fails: {}",
                local.address.port(),
                peer.node,
                peer.address.port(),
                error.kind()
            ));
            process.context.probe(probes::CONNECTION_FAILED);
            local.error.set(Some(errno));
        }
        local.notify(process, ALL_EVENTS);
    }

    /// Enters `Phase::Aborted`, and discards what this end has not sent. Returns `false` if it was
    /// in that phase already.
    fn discard(&self, process: &Process, cause: AbortCause) -> bool {
        let local = self.local();
        if local.phase.replace(Phase::Aborted) == Phase::Aborted {
            return false;
        }
        (local.abort_record).set(Some((process.run.runtime.now(), cause)));
        local.outgoing.borrow_mut().discard_unsent();
        self.restart_transmission(process);
        true
    }

    /// Discards what this end has not sent, and sends a reset.
    #[cold]
    pub fn abort(&self, process: &Process) {
        // The listening end is established before the last segment of the handshake, unlike on Linux.
        let was_connecting = self.local().phase.get() == Phase::Connecting;
        let cause = match process.context.get_machine_status(self.local().node) {
            MachineStatus::PoweredOff => AbortCause::PowerLoss,
            _ => AbortCause::Reset,
        };
        if !self.discard(process, cause) {
            return;
        }
        match was_connecting || self.get_peer().is_awaiting_acknowledgement() {
            true => self.send_reset_until_delivered(process),
            false => self.send_reset_once(process),
        }
    }

    /// Queues a reset, unless one is queued or sent, or no process would observe it.
    fn queue_reset(&self) -> bool {
        self.remote().get_active_owner().is_some()
            && self.local().outgoing.borrow_mut().queue_reset()
    }

    #[cold]
    fn send_reset_until_delivered(&self, process: &Process) {
        if self.queue_reset() {
            self.restart_transmission(process);
        }
    }

    pub fn send_reset_once(&self, process: &Process) {
        if self.queue_reset() && !self.send_unsent_span(process) {
            self.local().outgoing.borrow_mut().discard_unsent();
        }
    }

    /// Ends the owner's use of this end. As in Linux, unread bytes cause a reset.
    pub fn close(&self, process: &Process, is_abortive: bool) {
        let local = self.local();
        local.is_closed.set(true);
        let incoming = self.remote().outgoing.borrow();
        let has_unread_bytes = incoming.count_readable_bytes() > 0;
        let has_bytes_in_flight = incoming.sent > incoming.delivered;
        drop(incoming);
        if is_abortive || has_unread_bytes || local.phase.get() != Phase::Established {
            return self.abort(process);
        }
        local.outgoing.borrow_mut().queue_fin();
        self.restart_transmission(process);
        if has_bytes_in_flight {
            self.abort(process);
        }
    }
}
