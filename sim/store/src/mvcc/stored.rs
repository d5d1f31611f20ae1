//! A value as it goes to disk. [`Value`] itself is written without tags, for people to read, and
//! a binary format cannot read that back.

use std::sync::Arc;

use seedfall_contract::Value;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
enum Tagged {
    Nil,
    Bool(bool),
    Int(i64),
    Text(Arc<str>),
    List(Vec<Tagged>),
    Decimal(Arc<str>),
}

impl From<&Value> for Tagged {
    fn from(value: &Value) -> Tagged {
        match value {
            Value::Nil => Tagged::Nil,
            Value::Bool(flag) => Tagged::Bool(*flag),
            Value::Int(number) => Tagged::Int(*number),
            Value::Text(text) => Tagged::Text(Arc::clone(text)),
            Value::Decimal(digits) => Tagged::Decimal(Arc::clone(digits)),
            Value::List(items) => Tagged::List(items.iter().map(Tagged::from).collect()),
        }
    }
}

impl From<Tagged> for Value {
    fn from(tagged: Tagged) -> Value {
        match tagged {
            Tagged::Nil => Value::Nil,
            Tagged::Bool(flag) => Value::Bool(flag),
            Tagged::Int(number) => Value::Int(number),
            Tagged::Text(text) => Value::Text(text),
            Tagged::Decimal(digits) => Value::Decimal(digits),
            Tagged::List(items) => Value::list(items),
        }
    }
}

pub fn serialize<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    Tagged::from(value).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Tagged::deserialize(deserializer).map(Value::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mvcc::Change;

    #[test]
    fn every_kind_of_value_comes_back_from_its_bytes() {
        let inner = Value::list([Value::Nil, true.into(), "text".into()]);
        let value = Value::list([Value::Int(-7), inner]);
        let bytes = postcard::to_allocvec(&Change::Set(value.clone())).unwrap();
        let change: Change = postcard::from_bytes(&bytes).unwrap();
        assert_eq!(change.value(), Some(&value));
    }
}
