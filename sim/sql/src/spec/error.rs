//! The error of everything that runs a spec.

use std::fmt;

/// Why a spec cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SpecError {
    /// The line at fault, counting from 1. It is 0 if the cause is outside the spec.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
    /// Whether the model rejected SQL that a real server may accept.
    pub is_unsupported: bool,
}

pub type SpecResult<T> = Result<T, SpecError>;

impl SpecError {
    pub(super) fn new(line: usize, cause: impl ToString) -> SpecError {
        SpecError {
            line,
            cause: cause.to_string(),
            is_unsupported: false,
        }
    }

    pub(super) fn without_line(cause: impl ToString) -> SpecError {
        SpecError::new(0, cause)
    }

    pub(super) fn mark_unsupported(mut self) -> SpecError {
        self.is_unsupported = true;
        self
    }
}

impl fmt::Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.cause),
            line => write!(f, "line {line}: {}", self.cause),
        }
    }
}
