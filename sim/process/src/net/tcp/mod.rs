//! TCP.
//!
//! Both endpoints of a connection share one [`endpoint`] pair, which holds each direction's
//! bytes in a [`stream`]. A segment names a range of offsets, and the receiver may read a byte once
//! the segments up to it have arrived. So faults delay bytes, and never lose, repeat or reorder them.
//!
//! The kernel reports at send time whether a link rule dropped a segment. Only then does a
//! retransmission timer start, so on a healthy link a write costs one segment and no acknowledgement.

mod connection;
mod endpoint;
mod io;
mod keepalive;
mod segment;
mod socket;
mod stream;

pub(super) use self::segment::Segment;
pub(super) use self::socket::{TcpSocket, handle_segment};
