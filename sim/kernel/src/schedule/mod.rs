//! The schedule as data: each random decision of a run is a *choice* with a stable identity.
//!
//! A run normally samples its choices from sequential streams, which is fast, but one extra message
//! shifts every later latency of its sender. A run with [`Choices`] looks each one up by its
//! identity instead, so it survives edits of the plan and of the system.

mod choice;
mod chooser;
mod message_name;

pub use self::choice::{Choice, ChoiceKind, Choices, RecordedChoice};
pub(crate) use self::chooser::{ChoicePoint, Chooser, Subject};
pub(crate) use self::message_name::MessageName;
