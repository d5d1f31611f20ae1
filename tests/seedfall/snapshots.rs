//! Snapshots of the help text and of the shape of each JSON result. After an intended change, run
//! with `INSTA_UPDATE=always`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{json, stdout};

/// The keys of these objects are data, and not field names.
const MAP_FIELDS: [&str; 6] = [
    "judged",
    "faults",
    "fault_effects",
    "probes",
    "settings",
    "metrics",
];

/// Adds `path: type` for every leaf of `value` to `lines`.
fn collect_shape(value: &Value, path: &str, lines: &mut BTreeSet<String>) {
    let type_name = match value {
        Value::Object(fields) if !fields.is_empty() => {
            let is_map = MAP_FIELDS
                .iter()
                .any(|name| path.ends_with(&format!(".{name}")));
            for (key, value) in fields {
                collect_shape(
                    value,
                    &format!("{path}.{}", if is_map { "*" } else { key }),
                    lines,
                );
            }
            return;
        }
        Value::Array(items) if !items.is_empty() => {
            return items
                .iter()
                .for_each(|item| collect_shape(item, &format!("{path}[]"), lines));
        }
        Value::Object(_) => "object",
        Value::Array(_) => "array",
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    lines.insert(format!("{path}: {type_name}\n"));
}

#[test]
fn help() {
    let commands = [
        "list", "sweep", "merge", "replay", "shrink", "explain", "corpus", "mutate", "compare",
    ];
    let pages = commands.map(|command| stdout(&format!("{command} -h"), 0));
    insta::assert_snapshot!(stdout("-h", 0) + "\n" + &pages.join("\n"));
}

#[test]
fn json_shapes() {
    let directory = tempfile::tempdir().unwrap();
    let (ring, bug) = ("token-ring --set duration=1s", "held-token-passed-early");
    let mut text = String::new();
    for (command, exit_code) in [
        ("list scenarios".to_owned(), 0),
        ("list mutations".to_owned(), 0),
        ("list settings token-ring".to_owned(), 0),
        (
            format!("sweep {ring} --mutation {bug} --shard 1/2 --seeds 4 --out DIR"),
            1,
        ),
        (format!("replay {ring} --seed 0 --mutation {bug}"), 1),
        (
            format!("shrink {ring} --seed 0 --mutation {bug} --out DIR/pin.json"),
            0,
        ),
        ("explain DIR/pin.json".to_owned(), 0),
        ("corpus DIR/pin.json".to_owned(), 0),
        (format!("mutate {bug} --set duration=1s"), 0),
        (format!("compare {ring} --seeds 1"), 0),
    ] {
        let mut result = json(
            &command.replace("DIR", directory.path().to_str().unwrap()),
            exit_code,
        );
        // The baseline of `mutate` has the shape of a sweep.
        if let Some(Value::Object(baseline)) = result.get_mut("baseline") {
            baseline.clear();
        }
        let mut lines = BTreeSet::new();
        collect_shape(&result, "", &mut lines);
        text += &format!("$ {command}\n{}\n", String::from_iter(lines));
    }
    insta::assert_snapshot!(text);
}
