//! The JSON form of a pin's choices. A value is text, because 64 bits do not survive every JSON tool.

use std::sync::Arc;
use std::time::Duration;

use seedfall_contract::text::duration;
use seedfall_contract::{NodeId, micros};
use seedfall_kernel::schedule::{Choice, ChoiceKind};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ChoiceRecord {
    node: NodeId,
    kind: ChoiceKind,
    subject: Arc<str>,
    index: u32,
    value: String,
}

pub fn serialize<S: Serializer>(choices: &[Choice], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(choices.iter().map(|choice| ChoiceRecord {
        node: choice.node,
        kind: choice.kind,
        subject: Arc::clone(&choice.subject),
        index: choice.index,
        value: match choice.kind.is_duration() {
            true => duration::format(Duration::from_micros(choice.value)),
            false => choice.value.to_string(),
        },
    }))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Choice>, D::Error> {
    let to_choice = |record: ChoiceRecord| {
        let text = record.value.trim();
        let value = match record.kind.is_duration() {
            true => duration::parse(text).map(micros),
            false => {
                (text.parse()).map_err(|_| format!("`{text}` is not a 64-bit unsigned integer"))
            }
        };
        Ok(Choice {
            node: record.node,
            kind: record.kind,
            subject: record.subject,
            index: record.index,
            value: value
                .map_err(|cause| de::Error::custom(format!("a choice's `value`: {cause}")))?,
        })
    };
    let records = Vec::<ChoiceRecord>::deserialize(deserializer)?;
    records.into_iter().map(to_choice).collect()
}
