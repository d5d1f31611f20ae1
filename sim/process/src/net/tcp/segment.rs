//! What the two ends of a connection send each other.

use std::fmt;

use super::endpoint::Endpoint;
use super::stream::Span;
use crate::net::packet::format_payload;

#[derive(Clone, Copy)]
pub(super) enum SegmentKind {
    Syn,
    /// A part of the sender's stream, and how much of the receiver's stream the sender has read.
    Data {
        span: Span,
        consumed: u64,
    },
    KeepaliveProbe,
    KeepaliveReply,
}

#[derive(Clone)]
pub(in crate::net) struct Segment {
    pub(super) receiver: Endpoint,
    pub(super) kind: SegmentKind,
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sender, receiver) = (self.receiver.remote(), self.receiver.local());
        let ports = format!("{}->{}", sender.address.port(), receiver.address.port());
        let name = match self.kind {
            SegmentKind::Syn => "SYN",
            SegmentKind::KeepaliveProbe => "keepalive probe",
            SegmentKind::KeepaliveReply => "keepalive reply",
            SegmentKind::Data { span, .. } if span.is_reset => "RST",
            SegmentKind::Data { span, .. } if span.start < span.end => {
                write!(f, "TCP {ports} offset {}, ", span.start)?;
                let stream = sender.outgoing.borrow();
                // The bytes of a duplicate may have been read already.
                let index = (span.start.checked_sub(stream.consumed)).unwrap_or(u64::MAX);
                let bytes = stream.bytes.iter().copied().skip(index as usize);
                format_payload(f, (span.end - span.start) as usize, bytes)?;
                return f.write_str(if span.is_fin { ", FIN" } else { "" });
            }
            SegmentKind::Data { span, .. } if span.is_fin => "FIN",
            SegmentKind::Data { .. } => "ACK",
        };
        write!(f, "{name} {ports}")
    }
}
