//! The queue model, on histories written as `process:type:function:value` entries.

use seedfall_checkers::recorded::{Subject, check};
use seedfall_checkers::{Budget, Finding};

/// Returns the kind of the first anomaly, or the verdict. An entry `function=value` is a whole
/// successful operation.
fn check_entries(entries: &str) -> String {
    let format_entry = |process: &str, kind: &str, function: &str, value: &str| {
        let value = if kind == "invoke" && function != "enqueue" {
            "nil"
        } else {
            value
        };
        format!("{{:process {process}, :type :{kind}, :f :{function}, :value {value}}}\n")
    };
    let mut text = String::new();
    for entry in entries.split(' ') {
        match Vec::from_iter(entry.split([':', '='])).as_slice() {
            [function, value] => {
                text.extend(["invoke", "ok"].map(|kind| format_entry("9", kind, function, value)));
            }
            [process, kind, function, value] => {
                text += &format_entry(process, kind, function, value)
            }
            _ => panic!("`{entry}` is not an entry"),
        }
    }
    match check(&text, Subject::Queue, Budget::steps(1000)).map(|it| it.finding) {
        Ok(Finding::Valid(_)) => "valid".to_owned(),
        Ok(Finding::Unknown(_)) => "unknown".to_owned(),
        Ok(Finding::Invalid(anomalies)) => anomalies[0].kind.clone(),
        Err(error) => error.cause,
    }
}

#[test]
fn each_history_has_its_verdict() {
    let unknown_dequeue = "0:invoke:dequeue:nil 0:info:dequeue:nil";
    for (entries, expected) in [
        (
            "enqueue=1 enqueue=2 dequeue=1 drain=[2] dequeue=nil",
            "valid",
        ),
        ("enqueue=1 enqueue=2 dequeue=1", "valid"),
        ("enqueue=1", "unknown"),
        (
            "0:invoke:enqueue:1 enqueue=2 0:ok:enqueue:1 drain=[2,1]",
            "valid",
        ),
        (
            "enqueue=1 enqueue=2 0:invoke:dequeue:nil dequeue=2 0:ok:dequeue:1",
            "valid",
        ),
        (
            "0:invoke:enqueue:1 0:info:enqueue:1 enqueue=2 drain=[2] dequeue=1",
            "valid",
        ),
        (
            &format!("enqueue=1 enqueue=2 {unknown_dequeue} drain=[2]"),
            "valid",
        ),
        (
            &format!("enqueue=1 enqueue=2 {unknown_dequeue} drain=[]"),
            "lost-element",
        ),
        (
            &format!("enqueue=1 enqueue=2 dequeue=2 {unknown_dequeue}"),
            "lost-element",
        ),
        ("enqueue=1 dequeue=nil", "lost-element"),
        ("enqueue=1 dequeue=nil dequeue=1", "false-empty"),
        (
            "enqueue=1 enqueue=2 dequeue=2 dequeue=1",
            "reordered-element",
        ),
        ("enqueue=1 enqueue=2 drain=[2,1]", "reordered-element"),
        ("enqueue=1 dequeue=1 dequeue=1", "duplicate-element"),
        ("dequeue=1", "invented-element"),
        ("dequeue=1 enqueue=1", "invented-element"),
        (
            "0:invoke:enqueue:1 0:fail:enqueue:1 dequeue=1",
            "invented-element",
        ),
        ("enqueue=1 enqueue=1", "1 is enqueued twice"),
    ] {
        assert_eq!(check_entries(entries), expected, "{entries}");
    }
}
