//! What CI relies on: shards, JUnit, GitHub Actions, files and signals.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const RING: &str = "sweep token-ring --set duration=1s --seeds 4";
const BUG: &str = "--mutation held-token-passed-early";

fn command(directory: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_seedfall"));
    command
        .current_dir(directory)
        .args(words.split_whitespace());
    command.env_remove("GITHUB_ACTIONS");
    command
}

#[track_caller]
fn finish(command: &mut Command, code: i32) -> [String; 2] {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let streams = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(code), "{streams:?}");
    streams
}

#[test]
fn merged_shards_have_the_digest_and_failures_of_the_whole() {
    let directory = tempfile::tempdir().unwrap();
    let run = |words: &str, code| finish(&mut command(directory.path(), words), code);
    let write = |name: &str, text: &str| fs::write(directory.path().join(name), text).unwrap();
    let [first, second, whole] = ["1/2", "2/2", "1/1"].map(|shard| {
        run(
            &format!("{RING} {BUG} --no-shrink --shard {shard} --json"),
            1,
        )[0]
        .clone()
    });
    write("1.json", &first);
    write(
        "2.json",
        &format!("\u{feff}{}", second.replace('\n', "\r\n")),
    );
    let [merged, whole]: [Value; 2] = [&run("merge 2.json 1.json --json", 1)[0], &whole]
        .map(|text| serde_json::from_str(text).unwrap());
    for field in ["digest", "failures", "runs", "probes", "simulated_seconds"] {
        assert_eq!(merged[field], whole[field], "{field}");
    }
    for (text, expected) in [
        (r#"{"version": 2}"#, "version 2, is newer"),
        ("", "is empty"),
        (&second[..second.len() / 2], "not the whole output"),
        (&run("list --json", 0)[0], "missing field"),
    ] {
        write("2.json", text);
        let [_, error] = run("merge 1.json 2.json", 2);
        assert!(
            error.contains("2.json") && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn junit_has_a_case_for_each_scenario_and_no_success_but_a_pass() {
    let directory = tempfile::tempdir().unwrap();
    let variants = "version = 1\nextends = 'token-ring'\nduration = '1s'\n[variants.good]\n\
        [variants.bad]\nmutation = 'held-token-passed-early'\n[variants.idle]\ncheckers = []";
    fs::write(directory.path().join("<a&b>.toml"), variants).unwrap();
    let words = "sweep <a&b>.toml:good <a&b>.toml:bad <a&b>.toml:idle --seeds 1 --no-shrink";
    finish(
        command(directory.path(), words).args(["--junit", "new/junit.xml"]),
        1,
    );
    let xml = fs::read_to_string(directory.path().join("new/junit.xml")).unwrap();
    let counts = ["<testcase ", "<failure ", "<error "].map(|tag| xml.matches(tag).count());
    assert_eq!(counts, [3, 1, 1], "{xml}");
    assert!(xml.contains("&lt;a&amp;b&gt;.toml:bad") && xml.contains("replay: "));
}

#[test]
fn github_gets_annotations_and_a_summary_and_json_stays_json() {
    let directory = tempfile::tempdir().unwrap();
    let summary = directory.path().join("summary.md");
    fs::write(&summary, "An earlier step\n").unwrap();
    let mut sweep = command(
        directory.path(),
        &format!("{RING} {BUG} --no-shrink --json"),
    );
    sweep
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", &summary);
    let [json, annotations] = finish(&mut sweep, 1);
    serde_json::from_str::<Value>(&json).unwrap();
    assert!(annotations.contains("%0A  replay: "), "{annotations}");
    assert!(
        annotations
            .lines()
            .all(|line| line.starts_with("::error title=FAILED token-ring"))
    );
    let markdown = fs::read_to_string(summary).unwrap();
    assert!(markdown.starts_with("An earlier step") && markdown.contains("| violation | 4 | 4 |"));
}

#[test]
fn a_failure_leaves_a_pin_that_the_merged_report_replays() {
    let directory = tempfile::tempdir().unwrap();
    let run = |words: &str, code| finish(&mut command(directory.path(), words), code);
    for number in [1, 2] {
        let [report, _] = run(
            &format!("{RING} {BUG} --shard {number}/2 --out pins --json"),
            1,
        );
        fs::write(directory.path().join(format!("{number}.json")), report).unwrap();
    }
    let [report, _] = run("merge 1.json 2.json --junit junit.xml", 1);
    let replay = &report[report.find("replay pins/").expect(&report)..];
    let replay = replay.lines().next().unwrap();
    assert!(report.contains("shrunk: ") && run(replay, 1)[0].contains("token-count"));
    assert!(
        fs::read_to_string(directory.path().join("junit.xml"))
            .unwrap()
            .contains(replay)
    );
}

#[test]
fn a_pass_leaves_no_file_and_a_bad_destination_stops_the_sweep_from_starting() {
    let directory = tempfile::tempdir().unwrap();
    finish(&mut command(directory.path(), RING), 0);
    finish(command(directory.path(), RING).args(["--out", "a/b"]), 0);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    fs::write(directory.path().join("file"), "").unwrap();
    for option in [
        "--out file",
        "--out file/a",
        "--junit file/a.xml",
        "--junit .",
    ] {
        let words = format!("sweep token-ring --budget 1h {option}");
        let [result, error] = finish(&mut command(directory.path(), &words), 2);
        assert!(
            result.is_empty() && error.contains("cannot write"),
            "{error}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
#[allow(clippy::disallowed_methods, reason = "it waits for a real process")]
fn a_signal_prints_the_results_so_far_and_is_no_pass() {
    for signal in ["INT", "TERM"] {
        let directory = tempfile::tempdir().unwrap();
        let mut sweep = command(
            directory.path(),
            "sweep token-ring --budget 1min --jobs 1 --json",
        );
        let child = sweep.stdout(std::process::Stdio::piped()).spawn().unwrap();
        // Its first thread after the main one starts once it is catching signals.
        let threads = format!("/proc/{}/task", child.id());
        while fs::read_dir(&threads).unwrap().count() < 2 {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        let kill = format!("kill -{signal} {}", child.id());
        finish(Command::new("sh").args(["-c", &kill]), 0);
        let output = child.wait_with_output().unwrap();
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), &result["ending"]),
            (Some(3), &"interrupted".into())
        );
    }
}

#[test]
fn known_failures_appear_in_json_and_junit() {
    let directory = tempfile::tempdir().unwrap();
    let run = |words: &str, code| finish(&mut command(directory.path(), words), code);
    let sweep = format!("{RING} {BUG} --no-shrink --known known.txt --json --junit junit.xml");
    assert!(run(&sweep, 2)[1].contains("cannot read known.txt"));
    let path = directory.path().join("known.txt");
    fs::write(&path, "progress (no-progress)").unwrap();
    let report: Value = serde_json::from_str(&run(&sweep, 1)[0]).unwrap();
    assert_eq!(report["unmatched_entries"][0], "progress (no-progress)");

    let signature = &report["scenarios"][0]["violations"][0]["signature"];
    fs::write(&path, signature.as_str().unwrap()).unwrap();
    let report: Value = serde_json::from_str(&run(&sweep, 3)[0]).unwrap();
    assert_eq!([&report["known"], &report["failed"]], [4, 0]);
    let junit = fs::read_to_string(directory.path().join("junit.xml")).unwrap();
    assert!(junit.contains("KNOWN token-ring"), "{junit}");
}
