//! `check`, `replay --history`, and the history checkers inside a simulation.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{json, seedfall, stderr};

const STALE: &str = "0 :invoke :write 1\n0 :ok :write 1\n1 :invoke :read nil\n1 :ok :read nil\n";

#[test]
fn check_gives_each_file_a_verdict_and_exits_with_the_worst() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    let good = file("good.log", &STALE.replace(":ok :read nil", ":ok :read 1"));
    let (stale, empty) = (file("stale.log", STALE), file("empty.edn", "[]"));
    json(&format!("check {good} --model cas-register"), 0);
    json(&format!("check {good} {empty} --model cas-register"), 3);
    let result = json(
        &format!("check {good} {stale} {empty} --model cas-register"),
        1,
    );
    let verdicts = [0, 1, 2].map(|place| &result["results"][place]["verdict"]);
    assert_eq!(verdicts, ["valid", "invalid", "unknown"]);
    assert_eq!(result["results"][1]["anomalies"][0], "stale-read");
    assert_eq!(
        result["results"][1]["witnesses"][0]["operations"][1]["completed"]["line"],
        4
    );

    let cut = file("cut.edn", "{:type :invoke, :f :read}\n{:type :o");
    let refused = seedfall(&format!("check {cut} {stale} --model cas-register")).code(2);
    assert!(stderr(&refused).contains("cut.edn:2: the file ends"));
    seedfall(&format!("check {good} --model kv --level serializable")).code(2);
}

#[test]
fn check_reads_what_replay_writes() {
    let folder = tempfile::tempdir().unwrap();
    for (scenario, name, model) in [
        ("register-chaos", "run.edn", "cas-register"),
        ("register-chaos", "run.jsonl", "cas-register"),
        ("serializable-chaos", "run.edn", "list-append"),
        ("serializable-chaos", "run.json", "list-append"),
        ("bank-chaos", "run.edn", "bank"),
        ("bank-chaos --set locks=in-order", "run.json", "bank"),
        ("register-chaos --set keys=1", "run.edn", "cas-register"),
        ("set-chaos", "run.edn", "set --stale-reads forbid"),
        ("counter-chaos", "run.jsonl", "counter"),
    ] {
        let path = folder.path().join(name).display().to_string();
        json(&format!("replay {scenario} --seed 1 --history {path}"), 0);
        json(&format!("check {path} --model {model}"), 0);
    }
}

#[test]
fn each_history_checker_catches_a_bug_that_check_then_finds_in_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.edn").display().to_string();
    for (scenario, checker, model) in [
        ("register-chaos", "linearizable", "cas-register"),
        ("set-chaos", "set", "set --stale-reads forbid"),
        ("counter-chaos", "counter", "counter"),
        (
            "list-append-chaos",
            "list-append",
            "list-append --level strong-snapshot-isolation",
        ),
    ] {
        let (mutation, alone) = (
            "read-ignores-pending-lock",
            format!("--set checkers={checker}"),
        );
        let hunt = json(
            &format!("mutate {mutation} --black-box --scenario {scenario} {alone} --jobs 1"),
            0,
        );
        let catch = &hunt["mutations"][0];
        assert_eq!(catch["checker"], checker);
        let seed = catch["seed"].as_str().unwrap();
        json(
            &format!(
                "replay {scenario} --seed {seed} --mutation {mutation} {alone} --history {path}"
            ),
            1,
        );
        json(&format!("check {path} --model {model}"), 1);
    }
}

#[test]
fn check_reads_gzip_stdin_and_logs_that_are_not_utf8() {
    let log = [
        STALE.as_bytes(),
        b"INFO jepsen.core - Analysis invalid \x91\n",
    ]
    .concat();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&log).unwrap();
    let compressed = encoder.finish().unwrap();
    let truncated = compressed[..compressed.len() / 2].to_vec();
    for (input, exit_code) in [(log, 1), (compressed, 1), (truncated, 2)] {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_seedfall"));
        command.args(["check", "-", "--model", "cas-register"]);
        command.write_stdin(input).assert().code(exit_code);
    }
}

#[test]
fn export_of_one_register_has_no_key_tuples() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("run.edn").display().to_string();
    json(
        &format!("replay register-chaos --seed 1 --set keys=1 --history {path}"),
        0,
    );
    let text = fs::read_to_string(path).unwrap();
    assert!(
        text.contains(":type :invoke, :f :read, :value nil"),
        "{text}"
    );
    assert!(!text.contains(":value [0 "), "{text}");
}
