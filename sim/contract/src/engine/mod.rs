//! The interface between an embedded storage engine, its workload and its checkers.
//!
//! An adapter implements [`Engine`] on byte keys and values. The workload and the history know only
//! the numbers of keys and the ids of values, from which the engine's process derives the bytes.

mod adapter;
mod event;
mod options;
mod queue;
mod request;

pub use adapter::{Engine, EngineError, EngineResult, EngineTransaction, Rows, Step};
pub use event::{EngineCall, EngineEvent};
pub use options::{Options, mix_bits, sample_magnitude};
pub use queue::{CORRUPT_MARKER, Queue, decode_element, encode_element};
pub use request::{
    EngineClient, EngineParameters, EngineRequest, MAX_VALUE_BYTES, MIN_KEY_BYTES, MIN_VALUE_BYTES,
    RequestStep, TransactionMode, ValueId, decode_rows, encode_rows,
};
