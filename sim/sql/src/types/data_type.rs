//! The types of columns and expressions.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use super::Datum;
use crate::error::{Fallible, raise};

/// The type of a column or an expression, with its modifier. Number types are in order of width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Type {
    /// `smallint`.
    Int2,
    /// `integer`.
    Int4,
    /// `bigint`.
    Int8,
    /// `numeric`, with its precision and scale.
    Numeric(Option<(u16, i16)>),
    /// `boolean`.
    Bool,
    /// `text`, in the C collation.
    Text,
    /// `varchar`, with its maximum length.
    Varchar(Option<u32>),
    /// `char`, with the length that it is padded to.
    Char(Option<u32>),
    /// `bytea`.
    Bytea,
    /// `date`.
    Date,
    /// `timestamp`, with its number of fractional digits.
    Timestamp(Option<u8>),
    /// `timestamptz`, with its number of fractional digits.
    TimestampTz(Option<u8>),
    /// `interval`.
    Interval,
    /// `uuid`.
    Uuid,
    /// `jsonb`.
    Jsonb,
    /// A type from `CREATE TYPE ... AS ENUM`.
    Enum(&'static EnumType),
    /// A one-dimensional array of this element type.
    Array(&'static Type),
    /// `tid`, the type of `ctid`.
    Tid,
    /// `xid8`, stored as an integer.
    Xid8,
    /// `pg_snapshot`, stored as its text.
    Snapshot,
    /// `void`, stored as empty text.
    Void,
    /// A quoted literal or NULL, which takes the type that its context requires, or else `text`.
    Unknown,
    /// A parameter, whose value is cast at run time to the type that its context requires.
    Parameter,
}

/// The definition of an enum type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EnumType {
    /// Its name.
    pub name: String,
    /// Its labels, in sort order.
    pub labels: Vec<String>,
}

/// PostgreSQL's `typcategory`, which decides overloads and common types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Number,
    String,
    DateTime,
    Array,
    /// A type with no implicit cast to or from any other.
    Single(Type),
}

/// Returns the copy of `value` in `table`, calling `leak` to make it if there is none. Each distinct
/// value is allocated once and never freed, which keeps types such as [`Type`] `Copy`.
pub fn intern<T: Ord + ?Sized>(
    table: &Mutex<BTreeSet<&'static T>>,
    value: &T,
    leak: impl FnOnce(&T) -> &'static T,
) -> &'static T {
    let mut table = table.lock().unwrap_or_else(PoisonError::into_inner);
    table.get(value).copied().unwrap_or_else(|| {
        let interned = leak(value);
        table.insert(interned);
        interned
    })
}

impl Type {
    /// Creates an enum type. Equal definitions give equal types.
    pub fn new_enum(name: String, labels: Vec<String>) -> Type {
        static ENUMS: Mutex<BTreeSet<&EnumType>> = Mutex::new(BTreeSet::new());
        Type::Enum(intern(&ENUMS, &EnumType { name, labels }, |it| {
            Box::leak(Box::new(it.clone()))
        }))
    }

    /// Creates the type of an array of `element`.
    pub fn new_array(element: Type) -> Type {
        static ELEMENTS: Mutex<BTreeSet<&Type>> = Mutex::new(BTreeSet::new());
        Type::Array(intern(&ELEMENTS, &element, |it| Box::leak(Box::new(*it))))
    }

    /// Returns the element type, if this is an array type.
    pub fn element_type(self) -> Option<Type> {
        match self {
            Type::Array(element) => Some(*element),
            _ => None,
        }
    }

    pub(crate) fn without_modifier(self) -> Type {
        match self {
            Type::Numeric(_) => Type::Numeric(None),
            Type::Varchar(_) => Type::Varchar(None),
            Type::Char(_) => Type::Char(None),
            Type::Timestamp(_) => Type::Timestamp(None),
            Type::TimestampTz(_) => Type::TimestampTz(None),
            Type::Array(element) => Type::new_array(element.without_modifier()),
            other => other,
        }
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Type::Int2 | Type::Int4 | Type::Int8)
    }

    pub(crate) fn is_string(self) -> bool {
        self.category() == Category::String
    }

    /// Whether this is the type of an untyped literal or of a parameter.
    pub(crate) fn is_untyped(self) -> bool {
        matches!(self, Type::Unknown | Type::Parameter)
    }

    /// Returns `text` for an untyped literal, and any other type unchanged.
    pub(crate) fn resolve_literal(self) -> Type {
        match self {
            Type::Unknown => Type::Text,
            other => other,
        }
    }

    /// Returns `text` for an untyped literal or a parameter, and any other type unchanged.
    pub(crate) fn resolve_untyped(self) -> Type {
        if self.is_untyped() { Type::Text } else { self }
    }

    pub(crate) fn category(self) -> Category {
        match self {
            Type::Int2 | Type::Int4 | Type::Int8 | Type::Numeric(_) => Category::Number,
            Type::Text | Type::Varchar(_) | Type::Char(_) => Category::String,
            Type::Date | Type::Timestamp(_) | Type::TimestampTz(_) => Category::DateTime,
            Type::Array(_) => Category::Array,
            other => Category::Single(other),
        }
    }

    /// Converts `number` to a value of this integer type. `None` stands for a 64-bit overflow.
    #[inline]
    pub(crate) fn fit(self, number: Option<i64>) -> Fallible<Datum> {
        let is_in_range = |number: &i64| match self {
            Type::Int2 => i16::try_from(*number).is_ok(),
            Type::Int4 => i32::try_from(*number).is_ok(),
            _ => true,
        };
        match number.filter(is_in_range) {
            Some(number) => Ok(Datum::Int(number)),
            None => raise("22003", format!("{self} out of range")),
        }
    }

    /// Returns the name in `pg_type`, which is the heading of a cast to this type.
    pub(crate) fn catalog_name(self) -> &'static str {
        self.names().0
    }

    /// Returns the name in `pg_type` and the name in error messages.
    fn names(self) -> (&'static str, &'static str) {
        let same = |name| (name, name);
        match self {
            Type::Int2 => ("int2", "smallint"),
            Type::Int4 => ("int4", "integer"),
            Type::Int8 => ("int8", "bigint"),
            Type::Numeric(_) => same("numeric"),
            Type::Bool => ("bool", "boolean"),
            Type::Text => same("text"),
            Type::Varchar(_) => ("varchar", "character varying"),
            Type::Char(_) => ("bpchar", "character"),
            Type::Bytea => same("bytea"),
            Type::Date => same("date"),
            Type::Timestamp(_) => ("timestamp", "timestamp without time zone"),
            Type::TimestampTz(_) => ("timestamptz", "timestamp with time zone"),
            Type::Interval => same("interval"),
            Type::Uuid => same("uuid"),
            Type::Jsonb => same("jsonb"),
            Type::Enum(definition) => same(&definition.name),
            Type::Array(element) => element.names(),
            Type::Tid => same("tid"),
            Type::Xid8 => same("xid8"),
            Type::Snapshot => same("pg_snapshot"),
            Type::Void => same("void"),
            Type::Unknown | Type::Parameter => same("unknown"),
        }
    }
}

/// The name that PostgreSQL's error messages use, which has no modifier.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |it: char| matches!(it, 'a'..='z' | '0'..='9' | '_');
        match self {
            Type::Array(element) => write!(f, "{element}[]"),
            Type::Enum(definition) => {
                for (index, part) in definition.name.split('.').enumerate() {
                    let separator = if index == 0 { "" } else { "." };
                    let quote = if part.chars().all(is_plain) { "" } else { "\"" };
                    write!(f, "{separator}{quote}{part}{quote}")?;
                }
                Ok(())
            }
            other => f.write_str(other.names().1),
        }
    }
}
