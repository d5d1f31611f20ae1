//! The requests of the engine workload, and their form in plans and histories.
//!
//! | Function | Input | Result |
//! |---|---|---|
//! | `commit`, `commit-unsynced`, `roll-back`, `read` | A list of steps | For each `get`, an id or nil. For each `scan`, a list of `[key, id]` |
//! | `reopen`, `maintain` | None | Nil |
//!
//! The steps are `["get", key]`, `["scan", start, end]`, `["put", key, id, bytes]`,
//! `["delete", key]` and `["sleep", microseconds]`.

use crate::client::{Key, Reply};
use crate::{Request, Value};

/// The id of a value. Each write of a run has its own.
pub type ValueId = i32;

/// The length of the shortest key, which is only its number.
pub const MIN_KEY_BYTES: u64 = 2;
/// The length of the shortest value, which is only its id and a checksum.
pub const MIN_VALUE_BYTES: u64 = 8;
/// The length of the longest value.
pub const MAX_VALUE_BYTES: u64 = 16 << 20;

const MODES: [(&str, TransactionMode); 4] = [
    ("read", TransactionMode::ReadOnly),
    ("commit", TransactionMode::Synced),
    ("commit-unsynced", TransactionMode::Unsynced),
    ("roll-back", TransactionMode::RolledBack),
];

/// A client of an embedded engine.
#[allow(async_fn_in_trait, reason = "a run has one thread")]
pub trait EngineClient {
    /// Runs `request`, which is an encoded [`EngineRequest`]. It first opens the engine if necessary.
    async fn execute(&self, parameters: EngineParameters, request: &Request) -> Reply<Value>;
}

/// The settings that the engine's process needs. They are constant in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EngineParameters {
    /// The seed of the adapter's [`Options`](super::Options) and of the keys' lengths.
    pub options_seed: u64,
    /// Whether a transaction may both read and write.
    pub has_transactions: bool,
    /// The length of the longest key.
    pub max_key_bytes: u64,
    /// An upper bound on the bytes of the keys and values that one commit writes.
    pub max_commit_bytes: u64,
    /// The percentage of values that are compressible.
    pub compressible_percent: u64,
    /// The number of failed calls after which the engine is closed and opened again.
    pub errors_before_reopen: u64,
}

/// How a transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionMode {
    /// It writes nothing.
    ReadOnly,
    /// It commits durably.
    Synced,
    /// It commits without waiting for the disk.
    Unsynced,
    /// It rolls back.
    RolledBack,
}

/// One step of a requested transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestStep {
    /// Reads a key.
    Get(Key),
    /// Reads from the first key up to the second, which is excluded.
    Scan(Key, Key),
    /// Writes to a key the value with this id and this length in bytes.
    Put(Key, ValueId, u64),
    /// Removes a key.
    Delete(Key),
    /// Keeps the transaction open for this many microseconds.
    Sleep(u64),
}

/// A request to an engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EngineRequest {
    /// Runs a transaction.
    Transact(TransactionMode, Vec<RequestStep>),
    /// Closes the engine cleanly, and opens it again.
    Reopen,
    /// Runs the engine's maintenance.
    Maintain,
}

impl RequestStep {
    /// Returns whether the step changes a key.
    pub fn is_write(self) -> bool {
        matches!(self, RequestStep::Put(..) | RequestStep::Delete(_))
    }

    /// Returns whether the step has a result.
    pub fn is_read(self) -> bool {
        matches!(self, RequestStep::Get(_) | RequestStep::Scan(..))
    }

    fn encode(self) -> Value {
        let encode_list = |name: &str, numbers: &[i64]| {
            Value::list(std::iter::once(name.into()).chain(numbers.iter().copied().map(Value::Int)))
        };
        match self {
            RequestStep::Get(key) => encode_list("get", &[key as i64]),
            RequestStep::Scan(start, end) => encode_list("scan", &[start as i64, end as i64]),
            RequestStep::Put(key, id, length) => {
                encode_list("put", &[key as i64, id.into(), length as i64])
            }
            RequestStep::Delete(key) => encode_list("delete", &[key as i64]),
            RequestStep::Sleep(micros) => encode_list("sleep", &[micros as i64]),
        }
    }

    fn decode(step: &Value) -> Option<RequestStep> {
        let (name, arguments) = step.as_list()?.split_first()?;
        let decode = |value: &Value| u64::try_from(value.as_int()?).ok();
        Some(match (name.as_text()?, arguments) {
            ("get", [key]) => RequestStep::Get(decode(key)?),
            ("scan", [start, end]) => RequestStep::Scan(decode(start)?, decode(end)?),
            ("put", [key, id, length]) => {
                RequestStep::Put(decode(key)?, id.as_int()?.try_into().ok()?, decode(length)?)
            }
            ("delete", [key]) => RequestStep::Delete(decode(key)?),
            ("sleep", [micros]) => RequestStep::Sleep(decode(micros)?),
            _ => return None,
        })
    }
}

impl EngineRequest {
    /// Converts it to the form that plans store.
    pub fn encode(&self) -> Request {
        match self {
            EngineRequest::Transact(mode, steps) => {
                let entry = MODES.iter().find(|(_, candidate)| candidate == mode);
                let (function, _) = entry.expect("every mode has a name");
                Request::new(function, Value::list(steps.iter().map(|it| it.encode())))
            }
            EngineRequest::Reopen => Request::new("reopen", Value::Nil),
            EngineRequest::Maintain => Request::new("maintain", Value::Nil),
        }
    }

    /// Returns `None` if `request` is not an encoded request.
    pub fn decode(request: &Request) -> Option<EngineRequest> {
        match &*request.function {
            "reopen" => Some(EngineRequest::Reopen),
            "maintain" => Some(EngineRequest::Maintain),
            function => {
                let (_, mode) = MODES.iter().find(|(name, _)| *name == function)?;
                let steps = request.input.as_list()?.iter().map(RequestStep::decode);
                Some(EngineRequest::Transact(
                    *mode,
                    steps.collect::<Option<_>>()?,
                ))
            }
        }
    }
}

/// Returns the result of a scan that found `rows`.
pub fn encode_rows(rows: &[(Key, ValueId)]) -> Value {
    Value::list((rows.iter()).map(|(key, id)| Value::list([*key as i64, i64::from(*id)])))
}

/// Iterates over the rows in the `result` of a scan.
pub fn decode_rows(result: &Value) -> impl Iterator<Item = (Key, ValueId)> {
    let rows = result.as_list().unwrap_or_default().iter();
    rows.filter_map(Value::as_ints)
        .map(|[key, id]| (key as Key, id as ValueId))
}
