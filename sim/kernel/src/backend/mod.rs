//! Lets another simulator, a *back end*, replace the event queue and the network.
//!
//! Disks, clocks, the controller, the digest and the trace stay in the kernel, and keep pushing to
//! its queue. A [`Bridge`] converts the queue's entries into [`Command`]s for the back end, which
//! returns each [`PendingEvent`] when it is due. The kernel's event loop has no branch for this.

mod bridge;
mod command;

pub use bridge::{Bridge, Scheduler, delegate_scheduling};
pub use command::{Command, PendingEvent};
