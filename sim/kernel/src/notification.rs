//! What the kernel reports to its [`Controller`](crate::Controller).

use seedfall_contract::NodeId;

/// Identifies an injected fault. The controller assigns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FaultId(pub u32);

/// Identifies a wakeup from [`Controls::schedule_wakeup`](crate::Controls::schedule_wakeup).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WakeupId(pub(crate) u64);

/// One hit of a watched probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeHit {
    /// The probe's index in [`Runtime::get_probe_names`](crate::Runtime::get_probe_names).
    pub probe_index: usize,
    /// How often the probe has been hit, including this hit.
    pub hit_count: u64,
    /// The node that hit the probe.
    pub node: NodeId,
    /// The sender of the message that `node` was handling, or `node` if there was none.
    pub sender: NodeId,
}

/// An occurrence that test policy may react to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notification {
    /// A scheduled wakeup is due.
    Wakeup(WakeupId),
    /// The node's process is about to run its boot code.
    Booted(NodeId),
    /// The node's process crashed or exited.
    Stopped(NodeId),
    /// A watched probe was hit.
    ProbeHit(ProbeHit),
    /// A node called [`Host::lead`](crate::Host::lead).
    LeaderElected {
        /// The group that the node leads.
        group: u32,
        /// The new leader.
        node: NodeId,
    },
    /// A link or disk fault affected a message or a disk operation for the first time.
    FaultTookEffect(FaultId),
}
