//! The entries of the event queue.

use seedfall_contract::NodeId;

use crate::notification::WakeupId;

/// An entry of the event queue.
///
/// Every message passes through one. It is a flat struct because the compiler then keeps it in
/// registers: as an enum with fields, stalled copies measured as a third of the event loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub kind: EventKind,
    /// Whether a sync was requested by the node's executor, whose tokens are separate from those
    /// that the node passes to `Disk::sync`.
    pub is_for_executor: bool,
    /// The node that handles the event.
    pub node: NodeId,
    /// The sender of a message. For other kinds it equals `node`.
    pub sender: NodeId,
    /// The incarnation that may handle the event. Any incarnation may handle a message.
    pub incarnation: u32,
    /// The id of the trace event that caused this event, or 0.
    pub cause: u32,
    /// The slab index of a message or [`KernelEvent`], or the token of a timer or sync.
    pub payload: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventKind {
    Message,
    Timer,
    SyncSucceeded,
    SyncFailed,
    /// From [`Controls::schedule_signal`](crate::Controls::schedule_signal).
    Signal,
    /// A [`KernelEvent`], which no node handles.
    Kernel,
}

impl Default for Event {
    fn default() -> Event {
        Event::new_local(EventKind::Kernel, NodeId::server(0), 0, 0, 0)
    }
}

impl Event {
    /// Creates the arrival of the message at `message_index`.
    #[inline]
    pub fn new_message(sender: NodeId, receiver: NodeId, message_index: u32, cause: u32) -> Event {
        Event {
            sender,
            ..Event::new_local(EventKind::Message, receiver, 0, message_index.into(), cause)
        }
    }

    /// Creates an event for one incarnation of `node`.
    #[inline]
    pub fn new_local(
        kind: EventKind,
        node: NodeId,
        incarnation: u32,
        payload: u64,
        cause: u32,
    ) -> Event {
        Event {
            kind,
            is_for_executor: false,
            node,
            sender: node,
            incarnation,
            cause,
            payload,
        }
    }
}

/// An event that the kernel handles itself.
#[derive(Clone, Copy, Debug)]
pub(crate) enum KernelEvent {
    /// Start a process on the node.
    Boot(NodeId),
    /// Drop the value of the node's stopped process.
    DropProcess(NodeId),
    /// The disk completes its current sync, unless it lost power after `power_cycle`.
    FinishSync { node: NodeId, power_cycle: u32 },
    /// Notify the controller.
    Wakeup(WakeupId),
    /// Replace the schedule seed.
    Reseed(u64),
    /// Return from the event loop.
    Deadline,
}
