//! Built-in functions and operators whose result depends only on their arguments.
//!
//! Each overload is one line of a `routines!` table. Comparisons, integer arithmetic and string
//! concatenation are not here, because the evaluator runs them inline.

/// Declares a table of strict routines. A body may use `?`, and its value converts into a `Datum`.
macro_rules! routines {
    ($($name:literal($($argument:ident: $parameter:ty),*) -> $result:ident = $body:expr;)*) => {
        &[$(Routine {
            name: $name,
            parameters: &[$(<$parameter as Argument>::TYPE),*],
            result: $result,
            is_variadic: false,
            is_strict: true,
            implementation: |arguments| {
                let [$($argument),*] = arguments else {
                    unreachable!("the planner checks the number of arguments");
                };
                $(let $argument = <$parameter as Argument>::extract($argument)?;)*
                Ok(Datum::from($body))
            },
        }),*]
    };
}

mod array;
mod datetime;
mod json;
mod number;
mod resolve;
mod text;

use std::fmt;

pub use resolve::{Overload, RoutineKind, resolve_overload};

use super::datum::PaddedText;
use super::interval::Interval;
use super::json::Json;
use super::numeric::Numeric;
use super::{Datum, Extended, Timestamp, Type};
use crate::error::{Fallible, SqlError};

const BOOL: Type = Type::Bool;
const INT2: Type = Type::Int2;
const INT4: Type = Type::Int4;
const INT8: Type = Type::Int8;
const NUMERIC: Type = Type::Numeric(None);
const TEXT: Type = Type::Text;
const DATE: Type = Type::Date;
const TIMESTAMP: Type = Type::Timestamp(None);
const TIMESTAMPTZ: Type = Type::TimestampTz(None);
const INTERVAL: Type = Type::Interval;
const JSONB: Type = Type::Jsonb;
const XID8: Type = Type::Xid8;
const TEXT_ARRAY: Type = Type::Array(&TEXT);
/// In a signature, `anycompatible`: the common type of all such arguments and array elements.
const ELEMENT: Type = Type::Unknown;
/// In a signature, `anycompatiblearray`.
const ARRAY: Type = Type::Array(&ELEMENT);
/// In a signature, `"any"`: the argument keeps its own type.
const ANY: Type = Type::Parameter;

static TABLES: [&[Routine]; 8] = [
    array::STRICT,
    array::NON_STRICT,
    datetime::STRICT,
    json::STRICT,
    json::NON_STRICT,
    number::STRICT,
    text::STRICT,
    text::NON_STRICT,
];

type Implementation = fn(&[Datum]) -> Fallible<Datum>;

/// One overload of a function or an operator.
pub struct Routine {
    name: &'static str,
    parameters: &'static [Type],
    result: Type,
    /// The last parameter may occur any number of times, including none.
    is_variadic: bool,
    /// The result is NULL if any argument is.
    is_strict: bool,
    implementation: Implementation,
}

impl Routine {
    /// Declares a routine that also runs on NULL arguments. It is variadic if its last parameter is
    /// `ANY`.
    const fn new_non_strict(
        name: &'static str,
        parameters: &'static [Type],
        result: Type,
        implementation: Implementation,
    ) -> Routine {
        Routine {
            name,
            parameters,
            result,
            is_variadic: matches!(parameters.last(), Some(Type::Parameter)),
            is_strict: false,
            implementation,
        }
    }

    /// Runs the routine on `arguments`, which have the types of its resolved [`Overload`].
    pub fn call(&self, arguments: &[Datum]) -> Fallible<Datum> {
        if self.is_strict && arguments.iter().any(Datum::is_null) {
            return Ok(Datum::Null);
        }
        (self.implementation)(arguments)
    }
}

impl PartialEq for Routine {
    fn eq(&self, other: &Routine) -> bool {
        (self.name, self.parameters) == (other.name, other.parameters)
    }
}

impl Eq for Routine {}

impl fmt::Debug for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.parameters)
    }
}

fn find_routines(name: &str) -> impl Iterator<Item = &'static Routine> {
    let routines = TABLES.iter().copied().flatten();
    routines.filter(move |routine| routine.name == name)
}

/// Whether the model has a function or an operator called `name`.
pub fn is_routine_name(name: &str) -> bool {
    find_routines(name).next().is_some()
}

/// The body of an overload that PostgreSQL has and the model lacks.
fn reject(feature: &str) -> Fallible<Datum> {
    Err(SqlError::not_modelled(feature))
}

/// A Rust type that a routine receives for an argument of the SQL type `TYPE`.
trait Argument<'a>: Sized {
    const TYPE: Type;

    fn extract(datum: &'a Datum) -> Fallible<Self>;
}

struct DateArgument(Timestamp);
struct TimestampTzArgument(Timestamp);
struct TextArray<'a>(&'a [Datum]);
struct Xid8(i64);
struct SnapshotText<'a>(&'a str);

/// Implements [`Argument`]. Each pattern matches the datum and its `as_extended()`.
macro_rules! arguments {
    ($lifetime:lifetime; $($rust_type:ty: $sql_type:expr, $pattern:pat => $value:expr;)*) => {$(
        impl<$lifetime> Argument<$lifetime> for $rust_type {
            const TYPE: Type = $sql_type;

            fn extract(datum: &$lifetime Datum) -> Fallible<Self> {
                match (datum, datum.as_extended()) {
                    $pattern => Ok($value),
                    #[allow(unreachable_patterns, reason = "`ANY` matches every datum")]
                    _ => Err(SqlError::new("42P18", "could not determine data type of parameter")),
                }
            }
        }
    )*};
}

arguments! { 'a;
    &'a Datum: ANY, (datum, _) => datum;
    bool: BOOL, (Datum::Bool(flag), _) => *flag;
    i16: INT2, (Datum::Int(number), _) => *number as i16;
    i32: INT4, (Datum::Int(number), _) => *number as i32;
    i64: INT8, (Datum::Int(number), _) => *number;
    Xid8: XID8, (Datum::Int(number), _) => Xid8(*number);
    &'a str: TEXT, (Datum::Text(text), _) => text;
    SnapshotText<'a>: Type::Snapshot, (Datum::Text(text), _) => SnapshotText(text);
    &'a [u8]: Type::Bytea, (Datum::Bytes(bytes), _) => bytes;
    &'a PaddedText: Type::Char(None), (_, Some(Extended::Char(text))) => text;
    &'a Numeric: NUMERIC, (_, Some(Extended::Numeric(number))) => number;
    DateArgument: DATE, (_, Some(Extended::Date(date))) => DateArgument(*date);
    Timestamp: TIMESTAMP, (_, Some(Extended::Timestamp(time))) => *time;
    TimestampTzArgument: TIMESTAMPTZ,
        (_, Some(Extended::TimestampTz(time))) => TimestampTzArgument(*time);
    &'a Interval: INTERVAL, (_, Some(Extended::Interval(interval))) => interval;
    &'a Json: JSONB, (_, Some(Extended::Json(json))) => json;
    &'a [Datum]: ARRAY, (_, Some(Extended::Array(elements))) => elements;
    TextArray<'a>: TEXT_ARRAY, (_, Some(Extended::Array(elements))) => TextArray(elements);
}
