//! The `seedfall` binary and the built-in scenarios, end to end.

mod builtin;
mod ci;
mod commands;
mod crash_points;
mod durability;
mod formats;
mod golden;
mod histories;
mod log;
#[cfg(not(madsim))]
mod madsim;
#[cfg(feature = "sql")]
mod overload;
mod pictures;
mod pins;
mod postgres;
mod replication;
mod revisions;
mod snapshots;
#[cfg(feature = "sql")]
mod sql;
mod variations;

use assert_cmd::Command;
use assert_cmd::assert::Assert;
use serde_json::Value;

/// Runs the binary on words with spaces between them.
fn seedfall(words: &str) -> Assert {
    Command::new(env!("CARGO_BIN_EXE_seedfall"))
        .env_remove("GITHUB_ACTIONS")
        .args(words.split_whitespace())
        .assert()
}

/// The JSON result of a command that must end with this exit code.
#[track_caller]
fn json(words: &str, code: i32) -> Value {
    let assert = seedfall(&format!("{words} --json")).code(code).stderr("");
    let result: Value = serde_json::from_slice(&assert.get_output().stdout).unwrap();
    assert_eq!(result["version"], 1);
    result
}

fn stderr(assert: &Assert) -> String {
    String::from_utf8_lossy(&assert.get_output().stderr).into_owned()
}

/// The text result of a command that must end with this exit code.
#[track_caller]
fn stdout(words: &str, code: i32) -> String {
    String::from_utf8_lossy(&seedfall(words).code(code).get_output().stdout).into_owned()
}
