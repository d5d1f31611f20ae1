//! Sending a packet of any protocol, and showing its payload in the trace.

use std::fmt;

use seedfall_contract::NodeId;
use seedfall_kernel::Context;

/// Sends `packet` over the kernel's network, or passes it to `handle_locally` if it stays on one
/// node. Returns `false` if it was dropped.
#[inline]
pub(super) fn transmit_packet<M: Clone + fmt::Debug + 'static, P: fmt::Display + Into<M>>(
    context: &Context<M>,
    (sender, receiver): (NodeId, NodeId),
    packet: P,
    handle_locally: impl FnOnce(P),
) -> bool {
    if sender != receiver {
        return context.transmit(sender, receiver, packet.into());
    }
    context.log(format_args!("loopback: {packet}"));
    handle_locally(packet);
    true
}

/// Formats a payload of `length` bytes for the trace. `bytes` yields those that are still stored.
pub(super) fn format_payload(
    f: &mut fmt::Formatter<'_>,
    length: usize,
    bytes: impl Iterator<Item = u8>,
) -> fmt::Result {
    const MAX_PREVIEW_LENGTH: usize = 96;
    let preview = Vec::from_iter(bytes.take(length.min(MAX_PREVIEW_LENGTH)));
    let ellipsis = if preview.len() < length { "..." } else { "" };
    write!(f, "{length} bytes \"{}\"{ellipsis}", preview.escape_ascii())
}
