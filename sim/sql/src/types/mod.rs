//! SQL types and values: their text forms, casts, operators, functions and aggregates.
//!
//! Nothing here reads the state of a server. The time zone is UTC and the collation is C. A value
//! that PostgreSQL accepts and the model cannot represent is rejected as unsupported.

mod aggregate;
mod array;
mod cast;
mod data_type;
mod datum;
mod interval;
mod json;
mod numeric;
mod routines;
mod timestamp;

pub(crate) use aggregate::{Collector, CollectorFunction, accumulate, compare_in_direction};
pub(crate) use cast::{CastContext, find_cast_context};
pub use data_type::Type;
pub(crate) use data_type::intern;
pub use datum::Datum;
use datum::Extended;
pub(crate) use datum::Row;
pub(crate) use routines::{Overload, Routine, RoutineKind, is_routine_name, resolve_overload};
pub(crate) use timestamp::Timestamp;

use crate::error::{Fallible, SqlError};

/// The maximum length of a computed string in bytes, and of a computed array in elements.
const MAX_VALUE_LENGTH: usize = 1 << 24;

/// Rejects a computed value whose `length` exceeds `MAX_VALUE_LENGTH`.
pub(crate) fn check_value_length(length: usize) -> Fallible<()> {
    if length > MAX_VALUE_LENGTH {
        let feature = format!("a value of more than {MAX_VALUE_LENGTH} bytes");
        return Err(SqlError::not_modelled(feature));
    }
    Ok(())
}

/// Builds error 22P02 for `text`, which is not a value of `kind`.
fn invalid_input(text: &str, kind: Type) -> SqlError {
    let message = format!("invalid input syntax for type {kind}: \"{text}\"");
    SqlError::new("22P02", message)
}
