//! The trace: a readable record of a run, produced only while a tracer is attached.

mod event;
mod message_digest;

use seedfall_contract::{NodeId, Time};

pub use self::event::{DropReason, TraceEvent, TraceEventKind};
pub(crate) use self::message_digest::MessageDigest;

/// Receives each event as it happens.
pub type Tracer = Box<dyn FnMut(TraceEvent)>;

/// Numbers trace events and passes them to the tracer. Id 0 stands for no event.
#[derive(Default)]
pub(crate) struct TraceLog {
    pub tracer: Option<Tracer>,
    /// The digest of the contents of sent messages, if it was requested.
    pub message_digest: Option<MessageDigest>,
    /// The id of the latest event.
    pub last_id: u32,
    /// The id of the event whose consequences are being simulated.
    pub cause: u32,
}

impl TraceLog {
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.tracer.is_some()
    }

    #[cold]
    pub fn emit(&mut self, time: Time, node: Option<NodeId>, kind: TraceEventKind) {
        if let Some(tracer) = &mut self.tracer {
            self.last_id = self.last_id.wrapping_add(1);
            tracer(TraceEvent {
                id: self.last_id,
                cause: Some(self.cause).filter(|id| *id != 0),
                time,
                node,
                kind,
            });
        }
    }
}
