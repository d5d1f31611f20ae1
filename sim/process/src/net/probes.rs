//! The probes that sockets hit, so that faults can be triggered by network activity.

use seedfall_kernel::Probe;

pub(super) const CONNECTION_ACCEPTED: &str = "connection-accepted";
pub(super) const CONNECTION_FAILED: &str = "connection-failed";
pub(super) const SOCKET_READ: &str = "socket-read";
pub(super) const SOCKET_WRITTEN: &str = "socket-written";

pub(crate) const PROBES: &[Probe] = &[
    Probe::new(CONNECTION_ACCEPTED, "A process accepted a TCP connection"),
    Probe::new(
        CONNECTION_FAILED,
        "A TCP connection was refused, was reset or timed out",
    ),
    Probe::new(SOCKET_READ, "A process read from a TCP or UDP socket"),
    Probe::new(SOCKET_WRITTEN, "A process wrote to a TCP or UDP socket"),
];
