//! The files that draw a run or a table. `tests/browser` opens the page itself.

use std::fs;

use serde_json::Value;

use crate::{json, seedfall, stderr};

/// Runs a command that ends in an option naming a file, and returns its result and that file.
fn run_and_read_output(arguments: &str, code: i32) -> (Value, String) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("picture");
    let result = json(&format!("{arguments} {}", path.display()), code);
    (result, fs::read_to_string(path).unwrap())
}

#[test]
fn perfetto_trace_has_every_message_and_operation_and_ends_every_slice() {
    let (result, trace) =
        run_and_read_output("replay bank-chaos --seed 1 --set duration=2s --perfetto", 0);
    let trace: Value = serde_json::from_str(&trace).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let count = |field: &str, value: Value| events.iter().filter(|it| it[field] == value).count();
    let ends = ["flow_out", "flow_in"].map(|end| count(end, true.into()) as u64);
    assert_eq!(ends, [result["messages"].as_u64().unwrap(); 2]);
    assert_eq!(
        count("cat", "ok".into()),
        result["probes"]["operation-succeeded"]
    );
    assert_eq!(count("ph", "b".into()), count("ph", "e".into()));
    assert!(count("cat", "fault".into()) > 0 && count("cat", "leader".into()) > 0);
}

#[test]
fn history_text_cannot_close_the_script_element() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("history.edn");
    let text = r#"{:process 0 :type :invoke :f :read} {:process 0 :type :ok :f :read :value "</script><!--"}"#;
    fs::write(&path, text).unwrap();
    let arguments = format!("check {} --model cas-register --html", path.display());
    let (_, page) = run_and_read_output(&arguments, 1);
    let (_, data) = page.split_once(r#"type="application/json">"#).unwrap();
    let data: Value = serde_json::from_str(data.split_once('<').unwrap().0).unwrap();
    assert!(
        data[0]["marks"][0][5]
            .as_str()
            .unwrap()
            .contains("</script><!--")
    );
    assert_eq!(data[0]["witnesses"][0]["marks"][0], 0);
}

#[test]
fn plot_names_every_variant_and_column() {
    let (result, svg) =
        run_and_read_output("compare contention --seeds 1 --set duration=200ms --svg", 0);
    let variants = result["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| &row["variant"]);
    for name in variants.chain(result["columns"].as_array().unwrap()) {
        assert!(svg.lines().any(|line| name == line), "{name}");
    }
}

#[test]
fn unwritable_output_is_rejected_before_the_run() {
    for arguments in [
        "replay token-ring --seed 1 --html Cargo.toml/a",
        "replay token-ring --seed 1 --perfetto .",
        "compare contention --svg Cargo.toml/a",
    ] {
        assert!(stderr(&seedfall(arguments).code(2).stdout("")).contains("cannot write"));
    }
}
