//! Client requests and their outcomes.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::client::ClientError;
use crate::{NodeId, Time, Value};

/// A client request. It is plain data, so a plan can list, store and remove it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Request {
    /// The operation name, such as `transfer` or `read`.
    pub function: Cow<'static, str>,
    /// Its argument.
    #[serde(default, skip_serializing_if = "Value::is_nil")]
    pub input: Value,
}

impl Request {
    /// A request to run `function` on `input`.
    pub fn new(function: &'static str, input: impl Into<Value>) -> Request {
        Request {
            function: function.into(),
            input: input.into(),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.input {
            Value::Nil => f.write_str(&self.function),
            input => write!(f, "{} {input}", self.function),
        }
    }
}

/// An operation's outcome, as its client observed it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// It took effect, with this result.
    Ok(Value),
    /// It did not take effect and never will, for this reason.
    Failed(&'static str),
    /// It may take effect at any time after it was invoked, or never.
    Unknown(&'static str),
}

impl From<Result<Value, ClientError>> for Outcome {
    fn from(result: Result<Value, ClientError>) -> Outcome {
        match result {
            Ok(value) => Outcome::Ok(value),
            Err(ClientError::Failed(reason)) => Outcome::Failed(reason),
            Err(ClientError::Unknown(reason)) => Outcome::Unknown(reason),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Outcome::Ok(value) => write!(f, "ok {value}"),
            Outcome::Failed(reason) => write!(f, "failed: {reason}"),
            Outcome::Unknown(reason) => write!(f, "unknown: {reason}"),
        }
    }
}

/// The position of an invocation or completion. Two can have equal times, but not equal orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HistoryPosition {
    /// The index among all invocations and completions.
    pub order: u64,
    /// The true time.
    pub time: Time,
}

/// The part of a run that an operation belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It prepares the data, before any fault.
    Setup,
    /// It is one of the plan's operations, run under faults.
    Main,
    /// It checks liveness and reads the final state, after faults have healed.
    Closing,
}

/// One request, from invocation to outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// The client that ran it. A client runs one operation at a time.
    pub client: NodeId,
    /// The part of the run that it belongs to.
    pub phase: Phase,
    /// The request.
    pub request: Request,
    /// The invocation.
    pub invoked: HistoryPosition,
    /// The completion, or `None` if the client was still waiting when the run ended.
    pub completed: Option<HistoryPosition>,
    /// The outcome, which is unknown until the completion.
    pub outcome: Outcome,
}

impl Operation {
    /// The result, if the operation is known to have taken effect.
    pub fn output(&self) -> Option<&Value> {
        match &self.outcome {
            Outcome::Ok(value) => Some(value),
            _ => None,
        }
    }
}

/// Every operation of a run, in order of invocation.
pub type History = [Operation];
