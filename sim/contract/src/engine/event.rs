//! What the process that hosts an engine reports to checkers.

use std::fmt;

use super::ValueId;
use crate::client::Key;

/// A method of [`Engine`](super::Engine).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EngineCall {
    /// `open`.
    Open,
    /// `transact`, for the scan of all keys that follows every open.
    Scan,
    /// `transact`, for a request.
    Transaction,
    /// [`Queue::enqueue`](super::Queue::enqueue).
    Enqueue,
    /// [`Queue::dequeue`](super::Queue::dequeue).
    Dequeue,
    /// `run_maintenance`.
    Maintenance,
    /// `close`.
    Close,
}

impl EngineCall {
    /// Returns its name in reports.
    pub fn get_name(self) -> &'static str {
        match self {
            EngineCall::Open => "open",
            EngineCall::Scan => "scan",
            EngineCall::Transaction => "transaction",
            EngineCall::Enqueue => "enqueue",
            EngineCall::Dequeue => "dequeue",
            EngineCall::Maintenance => "maintenance",
            EngineCall::Close => "close",
        }
    }
}

/// An event of an embedded engine.
///
/// An *epoch* lasts from one [`Opened`](Self::Opened) to the next. A transaction runs in the last
/// epoch that began at or before the time of its completion.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum EngineEvent {
    /// The adapter drew these options, as `name=value, ...`.
    Configured(String),
    /// The engine opened, and a scan before any other transaction found these rows.
    Opened(Vec<(Key, ValueId)>),
    /// A queue opened.
    QueueOpened,
    /// A clean close begins.
    Closing,
    /// This call failed, with this message.
    Failed(EngineCall, String),
    /// A read returned bytes that were never written, as described.
    WrongData(String),
}

impl fmt::Debug for EngineEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            EngineEvent::Configured(options) => write!(f, "engine options: {options}"),
            EngineEvent::Opened(rows) => write!(f, "engine opened with {} keys", rows.len()),
            EngineEvent::QueueOpened => f.write_str("queue opened"),
            EngineEvent::Closing => f.write_str("engine closing"),
            EngineEvent::Failed(call, message) => {
                write!(f, "engine {} failed: {message}", call.get_name())
            }
            EngineEvent::WrongData(description) => f.write_str(description),
        }
    }
}
