//! One direction of a TCP connection: its bytes, and how far they have been sent, delivered and
//! read. It does no I/O.

use std::collections::{BTreeMap, VecDeque};

/// The part of a stream that a segment carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u64,
    pub end: u64,
    /// The sender has shut the stream down at `end`.
    pub is_fin: bool,
    /// The sender has aborted the connection at `end`.
    pub is_reset: bool,
}

/// The offsets satisfy `acknowledged <= advertised <= consumed <= delivered <= sent <= written`.
#[derive(Default)]
pub(super) struct Stream {
    /// The bytes from `consumed` to the end of what has been written.
    pub bytes: VecDeque<u8>,
    /// What the sender knows to have been read.
    pub acknowledged: u64,
    /// The value of `consumed` in the receiver's latest segment.
    pub advertised: u64,
    /// What the receiving process has read.
    pub consumed: u64,
    /// What has arrived without a gap.
    pub delivered: u64,
    /// What has been sent in segments that the network did not drop.
    pub sent: u64,
    /// Whether a segment is due even if it has no bytes.
    pub is_segment_due: bool,
    pub is_fin_queued: bool,
    is_fin_sent: bool,
    /// Whether a reset is due, or has been sent in a segment that the network did not drop.
    pub is_reset_queued: bool,
    pub is_fin_delivered: bool,
    pub is_reset_delivered: bool,
    /// The spans that arrived after a gap, by start and end.
    out_of_order: BTreeMap<(u64, u64), Span>,
}

impl Stream {
    #[inline]
    pub fn get_written_offset(&self) -> u64 {
        self.consumed + self.bytes.len() as u64
    }

    #[inline]
    pub fn count_readable_bytes(&self) -> usize {
        (self.delivered - self.consumed) as usize
    }

    #[inline]
    pub fn count_unacknowledged_bytes(&self) -> usize {
        (self.get_written_offset() - self.acknowledged) as usize
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.consumed += count as u64;
        if count == self.bytes.len() {
            self.bytes.clear();
        } else {
            self.bytes.drain(..count);
        }
    }

    pub fn queue_fin(&mut self) {
        self.is_segment_due |= !std::mem::replace(&mut self.is_fin_queued, true);
    }

    /// Makes a reset follow what has been sent. Returns `false` if one does already.
    pub fn queue_reset(&mut self) -> bool {
        let is_new = !std::mem::replace(&mut self.is_reset_queued, true);
        self.is_segment_due |= is_new;
        is_new
    }

    /// Discards the bytes, the FIN and the reset that have not been sent.
    pub fn discard_unsent(&mut self) {
        self.bytes.truncate((self.sent - self.consumed) as usize);
        self.is_fin_queued = self.is_fin_sent;
        self.is_reset_queued = false;
        self.is_segment_due = false;
    }

    /// Returns whether bytes or a FIN have been sent and have not arrived.
    pub fn has_segments_in_flight(&self) -> bool {
        self.sent > self.delivered || (self.is_fin_sent && !self.is_fin_delivered)
    }

    /// Returns everything that is still to be sent, if anything is.
    #[inline]
    pub fn get_unsent_span(&self) -> Option<Span> {
        let (start, end) = (self.sent, self.get_written_offset());
        (start < end || self.is_segment_due).then_some(Span {
            start,
            end,
            is_fin: self.is_fin_queued,
            is_reset: self.is_reset_queued,
        })
    }

    #[inline]
    pub fn mark_sent(&mut self, span: Span) {
        self.sent = span.end;
        self.is_fin_sent = span.is_fin;
        self.is_segment_due = false;
    }

    /// Records the arrival of `span`, which may be a duplicate or may follow a gap.
    #[inline]
    pub fn deliver(&mut self, span: Span) {
        if span.start > self.delivered {
            let stored = (self.out_of_order.entry((span.start, span.end))).or_insert(span);
            stored.is_fin |= span.is_fin;
            stored.is_reset |= span.is_reset;
            return;
        }
        self.deliver_in_order(span);
        while !self.out_of_order.is_empty()
            && let Some(entry) = self.out_of_order.first_entry()
            && entry.get().start <= self.delivered
        {
            let span = entry.remove();
            self.deliver_in_order(span);
        }
    }

    #[inline]
    fn deliver_in_order(&mut self, span: Span) {
        self.delivered = self.delivered.max(span.end);
        self.is_fin_delivered |= span.is_fin;
        self.is_reset_delivered |= span.is_reset;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send_bytes(stream: &mut Stream, bytes: &[u8]) -> Span {
        stream.bytes.extend(bytes);
        let span = stream.get_unsent_span().unwrap();
        stream.mark_sent(span);
        span
    }

    #[test]
    fn bytes_and_fin_wait_for_earlier_segments() {
        let mut stream = Stream::default();
        let [first, second] = [b"abc", b"def"].map(|bytes| send_bytes(&mut stream, bytes));
        stream.queue_fin();
        let fin = send_bytes(&mut stream, b"");
        for span in [fin, second, second] {
            stream.deliver(span);
        }
        assert_eq!((stream.delivered, stream.is_fin_delivered), (0, false));
        stream.deliver(first);
        stream.deliver(first);
        assert_eq!((stream.delivered, stream.is_fin_delivered), (6, true));
    }

    #[test]
    fn abort_discards_unsent_bytes_and_unsent_fin() {
        let mut stream = Stream::default();
        send_bytes(&mut stream, b"abc");
        stream.bytes.extend(b"def");
        stream.queue_fin();
        stream.discard_unsent();
        stream.queue_reset();
        let span = stream.get_unsent_span().unwrap();
        assert_eq!((span.end, span.is_fin, span.is_reset), (3, false, true));
    }
}
