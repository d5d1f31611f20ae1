//! Lowers the names of types.

use sqlparser::ast::{ArrayElemTypeDef, DataType};

use super::tree::QualifiedName;
use super::words::lower_qualified_name;
use super::{Parsed, refuse};
use crate::Type;
use crate::error::{Fallible, SqlError};
use crate::schema::Catalog;

/// PostgreSQL's limit on the length of `varchar(n)` and `char(n)`.
const MAX_STRING_LENGTH: i64 = 10_485_760;

/// A type as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeName {
    Builtin(Type),
    /// A type that the schema must define, or an array of it.
    Named {
        name: QualifiedName,
        is_array: bool,
    },
}

impl Catalog<'_> {
    /// Looks a type up. An unknown name may be one of PostgreSQL's own, so it is unsupported.
    pub fn resolve_type(self, type_name: &TypeName) -> Fallible<Type> {
        match type_name {
            TypeName::Builtin(kind) => Ok(*kind),
            TypeName::Named { name, is_array } => match self.find_enum(name) {
                Some((_, element)) if *is_array => Ok(Type::new_array(*element)),
                Some((_, kind)) => Ok(*kind),
                None => Err(SqlError::not_modelled(format!("the type {name}"))),
            },
        }
    }
}

impl TypeName {
    /// Returns the heading of an output column that is a cast to this type.
    pub fn heading(&self) -> &str {
        match self {
            TypeName::Builtin(kind) => kind.catalog_name(),
            TypeName::Named { name, .. } => &name.name,
        }
    }
}

pub fn lower_type(data_type: &DataType) -> Parsed<TypeName> {
    let unsupported = || refuse(format!("the type {data_type}").to_ascii_lowercase());
    let builtin = match data_type {
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => {
            return Ok(match lower_type(element)? {
                TypeName::Builtin(Type::Array(_)) => return unsupported(),
                TypeName::Builtin(element) => TypeName::Builtin(Type::new_array(element)),
                TypeName::Named { name, .. } => TypeName::Named {
                    name,
                    is_array: true,
                },
            });
        }
        DataType::Custom(name, modifiers) => match lower_qualified_name(name)? {
            name if modifiers.is_empty() && find_builtin(&name.name, "").is_none() => {
                let is_array = false;
                return Ok(TypeName::Named { name, is_array });
            }
            name => {
                let modifiers: Vec<_> = modifiers.iter().map(ToString::to_string).collect();
                find_builtin(&name.name, &modifiers.join(","))
            }
        },
        _ => {
            let text = data_type.to_string().to_ascii_lowercase();
            let (prefix, rest) = text.split_once('(').unwrap_or((&text, ""));
            let (modifiers, suffix) = rest.split_once(')').unwrap_or_default();
            find_builtin(&format!("{prefix}{suffix}"), modifiers)
        }
    };
    builtin.map_or_else(unsupported, |kind| Ok(TypeName::Builtin(kind)))
}

/// Returns the type called `name`, with these comma-separated `modifiers`.
fn find_builtin(name: &str, modifiers: &str) -> Option<Type> {
    let modifiers = modifiers.split_terminator(',');
    let modifiers = modifiers.map(|it| it.trim().parse::<i64>().ok());
    let modifiers = modifiers.collect::<Option<Vec<_>>>()?;
    let get_modifier = |min, max| match modifiers[..] {
        [] => Some(None),
        [value] if (min..=max).contains(&value) => Some(Some(value)),
        _ => None,
    };
    let length = get_modifier(1, MAX_STRING_LENGTH).map(|it| it.map(|length| length as u32));
    let digits = get_modifier(0, 6).map(|it| it.map(|digits| digits as u8));
    Some(match name {
        "varchar" | "character varying" | "char varying" => Type::Varchar(length?),
        "char" | "character" => Type::Char(length?.or(Some(1))),
        "bpchar" => Type::Char(length?),
        "timestamp" | "timestamp without time zone" => Type::Timestamp(digits?),
        "timestamptz" | "timestamp with time zone" => Type::TimestampTz(digits?),
        "numeric" | "decimal" | "dec" => Type::Numeric(match modifiers[..] {
            [] => None,
            [precision @ 1..=1000] => Some((precision as u16, 0)),
            [precision @ 1..=1000, scale @ -1000..=1000] => Some((precision as u16, scale as i16)),
            _ => return None,
        }),
        _ if !modifiers.is_empty() => return None,
        "smallint" | "int2" => Type::Int2,
        "integer" | "int" | "int4" => Type::Int4,
        "bigint" | "int8" => Type::Int8,
        "boolean" | "bool" => Type::Bool,
        "text" => Type::Text,
        "bytea" => Type::Bytea,
        "date" => Type::Date,
        "interval" => Type::Interval,
        "uuid" => Type::Uuid,
        "jsonb" => Type::Jsonb,
        "tid" => Type::Tid,
        "xid8" => Type::Xid8,
        "pg_snapshot" => Type::Snapshot,
        _ => return None,
    })
}
