//! Reads and writes on a connection, with the short counts that the seed chooses.

use std::cell::Cell;
use std::time::Duration;

use super::endpoint::{Endpoint, Phase};
use crate::call::{Call, CallResult, Errno};
use crate::net::notifier::{
    ERROR, HANG_UP, Notifier, READ_CLOSED, READABLE, WRITABLE, select_events,
};
use crate::net::probes;
use crate::net::transfer::{copy_from_queue, copy_to_queue, receive_parts, transfer_all};
use crate::process::Process;
use crate::sys::Buffer;

const MAX_SEGMENT_LENGTH: usize = 64 << 10;
/// Linux accepts this many bytes even under memory pressure (the minimum of `tcp_wmem`).
const MIN_SHORT_WRITE_LENGTH: usize = 4 << 10;
const SHORT_READ: &str = "count of bytes that a read leaves";
const SHORT_WRITE: &str = "count of bytes that a write leaves";
const SPLIT_SEGMENT: &str = "count of bytes moved to a later segment";

/// Decides which transfers are split. The odds fall from 1 in 4 to 1 in 64 as transfers go by, so a
/// short connection is still tested and a long one is not slowed.
#[derive(Default)]
struct Splitter {
    transfer_count: Cell<u64>,
}

impl Splitter {
    /// Returns `length`, or sometimes a value in `min_length..length`. `name` is that of the choice
    /// of their difference.
    #[inline]
    fn choose_length(
        &self,
        process: &Process,
        name: &'static str,
        min_length: usize,
        length: usize,
    ) -> usize {
        if length <= min_length {
            return length;
        }
        self.transfer_count.update(|count| count + 1);
        let odds = (4 + self.transfer_count.get() / 4).min(64);
        let max_shortfall = (length - min_length) as u64;
        let shortfall =
            process
                .context
                .choose(name, max_shortfall, |random| match random.one_in(odds) {
                    true => random.between(1..=max_shortfall),
                    false => 0,
                });
        length - shortfall as usize
    }
}

/// A socket's end of a connection.
pub(super) struct ConnectionIo {
    pub endpoint: Endpoint,
    /// The process has seen that the bytes up to this offset are there, so no read stops before it.
    observed_offset: Cell<u64>,
    reads: Splitter,
    writes: Splitter,
    segments: Splitter,
}

impl ConnectionIo {
    pub fn new(endpoint: Endpoint) -> ConnectionIo {
        ConnectionIo {
            endpoint,
            observed_offset: Cell::new(0),
            reads: Splitter::default(),
            writes: Splitter::default(),
            segments: Splitter::default(),
        }
    }

    /// Returns the number of readable bytes, which the process then knows.
    pub fn observe_readable_bytes(&self) -> usize {
        let incoming = self.endpoint.remote().outgoing.borrow();
        self.observed_offset.set(incoming.delivered);
        incoming.count_readable_bytes()
    }

    /// Returns the pending error. A call that has moved bytes leaves it for the next call.
    fn take_error(&self, call: &Call) -> Option<i32> {
        let error = &self.endpoint.local().error;
        match call.progress {
            0 => error.take(),
            _ => error.get(),
        }
    }

    #[inline]
    pub fn receive(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        flags: i32,
        (notifier, timeout): (&Notifier, Option<Duration>),
    ) -> CallResult {
        let (local, incoming) = (self.endpoint.local(), &self.endpoint.remote().outgoing);
        let length = Buffer::get_total_length(buffers);
        receive_parts(call, length, flags, |call, remaining| {
            let readable_count = incoming.borrow().count_readable_bytes();
            if readable_count > 0 {
                return self.read_bytes(call, buffers, remaining.min(readable_count), flags);
            }
            if incoming.borrow().is_fin_delivered {
                Ok(0)
            } else if let Some(errno) = self.take_error(call) {
                Err(Errno(errno))
            } else if local.is_read_shut_down.get() || local.phase.get() == Phase::Aborted {
                Ok(0)
            } else {
                Err(notifier.wait(call, "read", timeout))
            }
        })
    }

    /// Reads at most `max_count` bytes, all of which have arrived.
    #[inline]
    fn read_bytes(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        max_count: usize,
        flags: i32,
    ) -> CallResult {
        let process = call.process;
        let mut incoming = self.endpoint.remote().outgoing.borrow_mut();
        let observed_count = self.observed_offset.get().saturating_sub(incoming.consumed) as usize;
        let count = match flags & libc::MSG_WAITALL {
            0 => (self.reads).choose_length(process, SHORT_READ, observed_count.max(1), max_count),
            _ => max_count,
        };
        copy_from_queue(call, buffers, count, &incoming.bytes)?;
        if flags & libc::MSG_PEEK == 0 {
            incoming.consume(count);
        } else {
            let end = incoming.consumed + count as u64;
            self.observed_offset.update(|offset| offset.max(end));
        }
        drop(incoming);
        if count < max_count {
            let port = self.endpoint.local().address.port();
            let line = format_args!("short read on port {port}: {count} of {max_count} bytes");
            process.context.log(line);
            // The rest arrives now. An edge-triggered reader takes a short read for an empty buffer.
            self.endpoint.local().notify(process, READABLE);
        }
        self.update_window(process);
        process.context.probe(probes::SOCKET_READ);
        Ok(count)
    }

    /// Tells the peer how much has been read, if half of the receive buffer has been freed since
    /// the last segment to it.
    #[inline]
    pub fn update_window(&self, process: &Process) {
        let (local, incoming) = (
            self.endpoint.local(),
            self.endpoint.remote().outgoing.borrow(),
        );
        let freed_count = (incoming.consumed - incoming.advertised) as usize;
        drop(incoming);
        if freed_count >= local.limits.get().receive_buffer_size / 2
            && local.phase.get() == Phase::Established
        {
            local.outgoing.borrow_mut().is_segment_due = true;
            self.endpoint.flush(process);
        }
    }

    #[inline]
    pub fn send(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        (notifier, timeout): (&Notifier, Option<Duration>),
    ) -> CallResult {
        let (process, endpoint, local) = (call.process, &self.endpoint, self.endpoint.local());
        let requested_length = Buffer::get_total_length(buffers);
        let length = match timeout {
            Some(Duration::ZERO) => (self.writes).choose_length(
                process,
                SHORT_WRITE,
                MIN_SHORT_WRITE_LENGTH,
                requested_length,
            ),
            _ => requested_length,
        };
        let count = transfer_all(call, length, |call, remaining| {
            if local.phase.get() == Phase::Aborted || local.outgoing.borrow().is_fin_queued {
                return Err(Errno(self.take_error(call).unwrap_or(libc::EPIPE)));
            }
            let max_count = remaining.min(endpoint.count_writable_bytes());
            if local.phase.get() == Phase::Connecting || (max_count == 0 && remaining > 0) {
                return Err(notifier.wait(call, "write", timeout));
            }
            let mut count = max_count.min(MAX_SEGMENT_LENGTH);
            if call.progress == 0 && local.node != endpoint.remote().node {
                count = self
                    .segments
                    .choose_length(process, SPLIT_SEGMENT, 1, count);
            }
            copy_to_queue(call, buffers, count, &mut local.outgoing.borrow_mut().bytes)?;
            endpoint.flush(process);
            Ok(count)
        })?;
        if length < requested_length {
            // An edge-triggered writer takes a short write for a full buffer.
            notifier.notify(process, WRITABLE);
        }
        process.context.probe(probes::SOCKET_WRITTEN);
        Ok(count)
    }

    #[inline]
    pub fn get_readiness(&self) -> u32 {
        let (local, incoming) = (
            self.endpoint.local(),
            self.endpoint.remote().outgoing.borrow(),
        );
        let is_aborted = match local.phase.get() {
            Phase::Connecting => return 0,
            phase => phase == Phase::Aborted,
        };
        let is_read_closed =
            is_aborted || incoming.is_fin_delivered || local.is_read_shut_down.get();
        let is_write_closed = is_aborted || local.outgoing.borrow().is_fin_queued;
        let is_writable = is_write_closed || self.endpoint.count_writable_bytes() > 0;
        select_events(incoming.count_readable_bytes() > 0, READABLE)
            | select_events(is_read_closed, READABLE | READ_CLOSED)
            | select_events(is_writable, WRITABLE)
            | select_events(is_read_closed && is_write_closed, HANG_UP)
            | select_events(local.error.get().is_some(), ERROR)
    }
}
