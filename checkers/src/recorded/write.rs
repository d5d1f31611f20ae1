//! Writes a run's history as Jepsen would have recorded it.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use seedfall_contract::{History, Operation, Outcome, Value};
use serde_json::{Map, Value as Json, json};

use super::entry::{RESULT_FIELD, TOTAL_FIELD, VERSION, VERSION_FIELD};

/// How to spell a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// One EDN map to a line.
    Edn,
    /// One JSON array.
    Json,
    /// One JSON object to a line.
    JsonLines,
}

/// Writes one entry for each invocation and completion, in order.
pub fn write(history: &History, syntax: Syntax, out: &mut dyn Write) -> io::Result<()> {
    let mut events = Vec::new();
    let bank_total = find_bank_total(history);
    let has_one_register = has_one_register(history);
    // Jepsen's bank has neither operation, and neither changes the total.
    let is_omitted = |function: &str| bank_total.is_some() && matches!(function, "open" | "lock");
    for operation in history
        .iter()
        .filter(|it| !is_omitted(&it.request.function))
    {
        events.push((operation.invoked, None, operation));
        events.extend(
            operation
                .completed
                .map(|moment| (moment, Some(&operation.outcome), operation)),
        );
    }
    events.sort_by_key(|(moment, ..)| moment.order);
    let clients = history
        .iter()
        .map(|it| u64::from(it.client.number()) + 1)
        .max()
        .unwrap_or(0);
    let mut processes = FxHashMap::default();
    let (opener, separator, closer) = match syntax {
        Syntax::Json => ("[", ",\n", "]\n"),
        _ => ("", "\n", "\n"),
    };
    out.write_all(opener.as_bytes())?;
    for (index, (moment, outcome, operation)) in events.into_iter().enumerate() {
        let process = processes
            .entry(operation.client)
            .or_insert(u64::from(operation.client.number()));
        let mut entry = json!({ "index": index, "time": moment.time.0.saturating_mul(1000), "process": *process });
        describe(operation, outcome, &mut entry);
        if has_one_register && let Some(value) = entry["value"].get_mut(1).map(Json::take) {
            entry["value"] = value;
        }
        // In Jepsen a process ends with its first unknown outcome, and a new one replaces it.
        if matches!(outcome, Some(Outcome::Unknown(_))) {
            *process += clients;
        }
        match index {
            0 => {
                entry[VERSION_FIELD] = VERSION.into();
                if let Some(total) = bank_total {
                    entry[TOTAL_FIELD] = total.into();
                }
            }
            _ => out.write_all(separator.as_bytes())?,
        }
        match syntax {
            Syntax::Edn => out.write_all(edn(&entry, false).as_bytes())?,
            _ => serde_json::to_writer(&mut *out, &entry)?,
        }
    }
    out.write_all(closer.as_bytes())
}

/// Returns the total that the `bank` workload opened with, or `None` for another workload.
fn find_bank_total(history: &History) -> Option<i64> {
    let opening = history.iter().find(|it| it.request.function == "open")?;
    let [account_count, balance] = opening.request.input.as_ints()?;
    account_count.checked_mul(balance)
}

/// Whether every operation is a `read`, `write` or `cas` of one key. Knossos reads such a history
/// only if its values are not `[key value]` tuples.
fn has_one_register(history: &History) -> bool {
    let mut keys = history.iter().map(|Operation { request, .. }| {
        match (&*request.function, request.input.as_list()) {
            ("read" | "write" | "cas", Some([key, _])) => Some(key),
            _ => None,
        }
    });
    let first_key = keys.next().flatten();
    first_key.is_some() && keys.all(|key| key == first_key)
}

fn describe(operation: &Operation, outcome: Option<&Outcome>, entry: &mut Json) {
    let (function, input) = (&*operation.request.function, &operation.request.input);
    let output = outcome.and(operation.output());
    let is_mismatch = function == "cas" && output == Some(&Value::Bool(false));
    let (kind, error) = match outcome {
        None => ("invoke", None),
        Some(Outcome::Ok(_)) if is_mismatch => ("fail", None),
        Some(Outcome::Ok(_)) => ("ok", None),
        Some(Outcome::Failed(reason)) => ("fail", Some(*reason)),
        Some(Outcome::Unknown(reason)) => ("info", Some(*reason)),
    };
    let (function, value) = match (function, input.as_ints(), output) {
        ("transfer", Some([from, to, asked]), _) => (
            function,
            json!({ "from": from, "to": to, "amount": output.and_then(Value::as_int).unwrap_or(asked) }),
        ),
        ("audit" | "close", _, Some(Value::List(balances))) => {
            let accounts = balances
                .iter()
                .enumerate()
                .map(|(account, balance)| (account.to_string(), json!(balance)));
            ("read", Map::from_iter(accounts).into())
        }
        ("audit" | "close", _, None) => ("read", Json::Null),
        ("cas", ..) | (.., None | Some(Value::Nil)) => (function, json!(input)),
        (.., Some(output)) => (function, json!(output)),
    };
    (entry["type"], entry["f"], entry["value"]) = (kind.into(), function.into(), value);
    if let Some(error) = error {
        entry["error"] = error.into();
    }
    if is_mismatch {
        entry[RESULT_FIELD] = false.into();
    }
}

/// Text is a keyword where Jepsen has one: as a type, a function, or the head of a step.
fn edn(value: &Json, is_name: bool) -> String {
    let is_word = |text: &str| {
        text.starts_with(|it: char| it.is_ascii_alphabetic())
            && text
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '-')
    };
    match value {
        Json::Null => "nil".to_owned(),
        Json::String(text) if is_name && is_word(text) => format!(":{text}"),
        Json::Array(items) => {
            let items: Vec<_> = items
                .iter()
                .enumerate()
                .map(|(index, item)| edn(item, index == 0))
                .collect();
            format!("[{}]", items.join(" "))
        }
        Json::Object(fields) => {
            let field = |(name, value): (&String, _)| {
                let colon = if name.starts_with(|it: char| it.is_ascii_digit()) {
                    ""
                } else {
                    ":"
                };
                format!(
                    "{colon}{name} {}",
                    edn(value, name == "type" || name == "f")
                )
            };
            format!(
                "{{{}}}",
                fields.iter().map(field).collect::<Vec<_>>().join(", ")
            )
        }
        plain => plain.to_string(),
    }
}
