//! Each command's output and exit codes, on a short token ring.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{json, seedfall, stderr};

const RING: &str = "token-ring --set duration=1s";
const BUG: &str = "held-token-passed-early";

/// Pastes a replay command into a shell, and gives the checker that fails.
#[cfg(unix)]
fn run_in_shell(command: &Value) -> Value {
    let command = format!("{} --json", command.as_str().unwrap());
    let output = Command::new("sh").args(["-c", &command]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{command}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["checker"].take()
}

#[test]
fn every_list_has_names_and_descriptions() {
    for what in [
        "",
        "mutations",
        "workloads",
        "checkers",
        "faults",
        "probes",
        "settings token-ring",
    ] {
        let items = json(&format!("list {what}"), 0)["items"].take();
        let items = items.as_array().unwrap();
        assert!(!items.is_empty(), "{what}");
        assert!(
            items
                .iter()
                .all(|item| item["name"].is_string() && item["description"].is_string())
        );
    }
}

#[test]
fn scenarios_are_listed_by_purpose_with_the_tests_first() {
    let text = String::from_utf8(seedfall("list").get_output().stdout.clone()).unwrap();
    let markers = [
        "Tests",
        "\ntoken-ring",
        "\nExperiments",
        "\ncontention",
        "\nBases",
        "\nstore ",
    ];
    assert!(
        markers.map(|it| text.find(it).unwrap()).is_sorted(),
        "{text}"
    );
}

#[test]
fn a_sweep_reports_its_totals_and_a_text_start_moves_its_seeds() {
    let result = json(&format!("sweep {RING} --seeds 3"), 0);
    assert_eq!((&result["runs"], &result["failed"]), (&3.into(), &0.into()));
    assert!(
        result["messages"].as_u64() > Some(1000)
            && result["simulated_seconds"].as_f64() >= Some(3.0)
    );
    assert_ne!(
        json(&format!("sweep {RING} --seeds 3 --start 9fceb02"), 0)["digest"],
        result["digest"]
    );
    assert_eq!(
        json(&format!("sweep {RING} --seeds 3 --shard 2/2"), 0)["runs"],
        1
    );
    assert_eq!(
        json(&format!("sweep {RING} --seeds 0"), 3)["verdict"],
        "inconclusive"
    );
}

#[test]
#[cfg(unix)]
fn printed_replay_commands_reproduce_their_failures() {
    let distribution = "--set network.latency={any=['1ms','2ms']}";
    let swept = json(
        &format!("sweep {RING} {distribution} --seeds 2 --mutation {BUG}"),
        1,
    );
    assert_eq!(swept["failures"][1]["seed"], "1");
    assert_eq!(run_in_shell(&swept["failures"][1]["replay"]), "token-count");
    let search = json(&format!("mutate {BUG} --set duration=1s"), 0)["mutations"][0].take();
    assert_eq!(search["caught"], true);
    assert_eq!(run_in_shell(&search["replay"]), search["checker"]);
}

#[test]
fn runs_that_are_all_setup_are_no_pass() {
    let swept = json("sweep bank --seeds 2 --set duration=1ms", 3);
    let replayed = json("replay bank --seed 0 --set duration=1ms", 3);
    for gaps in [&swept["scenarios"][0]["gaps"], &replayed["gaps"]] {
        assert!(gaps.to_string().contains("the setup took all"), "{gaps}");
    }
}

#[test]
fn mutate_without_any_run_is_inconclusive() {
    for limit in ["--seeds 0", "--budget 0s"] {
        let result = json(&format!("mutate {BUG} --set duration=1s {limit}"), 3);
        assert_eq!(result["mutations"][0]["caught"], false);
    }
}

#[test]
fn seeds_without_client_operations_are_inconclusive() {
    let result = json("replay bank --seed 0 --set think=1h --set duration=1s", 3);
    assert!(result["gaps"].to_string().contains("no client operation"));
}

#[test]
fn report_names_timeout_shorter_than_hardware_allows() {
    let assert = seedfall("replay log --seed 0 --set latency=10ms --set client_timeout=15ms");
    let report = String::from_utf8(assert.code(1).get_output().stdout.clone()).unwrap();
    assert!(
        report.contains("longer `postgres.client_timeout` (15ms)"),
        "{report}"
    );
}

#[test]
fn the_log_is_filtered_by_level_topic_and_node() {
    let log = |filter: &str| {
        stderr(&seedfall(&format!("replay {RING} --seed 1 --log {filter}")).success())
    };
    assert!(log("all").contains("0.000000s server-0  sends #1"));
    assert!(log("info").contains("boots") && !log("info").contains("sends"));
    let narrow = log("network,server-1");
    assert!(
        narrow.lines().count() > 10
            && narrow
                .lines()
                .all(|line| line[12..].starts_with("server-1"))
    );
    assert!(!narrow.contains("boots"));
}

#[test]
fn compare_reads_a_file_and_counts_violations_without_failing() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mine.toml");
    let text = "version = 1\nextends = 'token-ring'\nduration = '5s'\n\
        [variants.good]\n[variants.bad]\nmutation = 'tick-drops-held-token'";
    std::fs::write(&path, text).unwrap();
    let rows = json(&format!("compare {}", path.display()), 0)["rows"].take();
    let row = |at: usize| {
        (
            rows[at]["variant"].as_str(),
            rows[at]["metrics"]["violations"].as_f64(),
        )
    };
    assert_eq!(
        [row(0), row(1)],
        [(Some("good"), Some(0.0)), (Some("bad"), Some(1.0))]
    );
}

#[test]
fn bad_input_exits_2_and_names_its_cause() {
    let cases = [
        ("sweep token-rign", "did you mean `token-ring`?"),
        ("sweep missing.toml", "cannot read missing.toml"),
        ("sweep --mutation held-token-pased-early", BUG),
        ("mutate held-token-pased-early", BUG),
        (
            "sweep token-ring --set duraton=1s",
            "did you mean `duration`?",
        ),
        (
            "sweep token-ring --set duration=0s",
            "`duration`: must be from",
        ),
        ("sweep token-ring --set duration", "KEY=VALUE"),
        ("sweep --shard 0/2", "I from 1 to N"),
        ("sweep --jobs 0", "from 1 to"),
        ("sweep --budget soon", "not a duration"),
        ("sweep --start=", "cannot be empty"),
        (
            "replay token-ring --seed 1 --log netwrok",
            "did you mean `network`?",
        ),
    ];
    for (words, expected) in cases {
        let message = stderr(&seedfall(words).code(2).stdout(""));
        assert!(message.contains(expected), "{words}: {message}");
    }
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let directory = tempfile::tempdir().unwrap();
    let pin = include_str!("../../seeds/held-token-passed-early.json");
    let files = [
        ("pin.json", pin),
        ("base.toml", "version = 1\nextends = 'token-ring'"),
        (
            "mine.toml",
            "version = 1\nextends = 'base.toml'\n[variants.a]",
        ),
        ("run.edn", "0 :ok :read [5]"),
    ];
    for (name, text) in files {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    for (words, cause) in [
        ("replay @/pin.json --history @/./pin.json", "reads it"),
        (
            "replay @/mine.toml:a --seed 0 --html @/mine.toml",
            "reads it",
        ),
        ("shrink @/mine.toml --seed 0 --out @/mine.toml", "reads it"),
        ("sweep @/mine.toml --junit @/base.toml", "reads it"),
        ("compare @/mine.toml --svg @/base.toml", "reads it"),
        ("check @/run.edn --model bank --html @/run.edn", "reads it"),
        ("merge @/pin.json --junit @/pin.json", "reads it"),
        ("replay @/pin.json --html @/a --perfetto @/a", "two options"),
    ] {
        let words = words.replace('@', directory.path().to_str().unwrap());
        let message = stderr(&seedfall(&words).code(2).stdout(""));
        assert!(message.contains(cause), "{words}: {message}");
    }
    for (name, text) in files {
        let kept = std::fs::read_to_string(directory.path().join(name));
        assert_eq!(kept.unwrap(), text);
    }
}

#[test]
fn closed_pipes_leave_the_exit_code_alone() {
    for words in [
        "list".to_owned(),
        "list --json".to_owned(),
        format!("replay {RING} --seed 1 --log"),
    ] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let mut command = Command::new(env!("CARGO_BIN_EXE_seedfall"));
        let status = command
            .args(words.split(' '))
            .stdout(closed())
            .stderr(closed())
            .status();
        assert_eq!(status.unwrap().code(), Some(0), "{words}");
    }
}

#[test]
fn sweep_prints_counts_only_if_verbose() {
    let sweep = format!("sweep {RING} --seeds 1");
    assert_eq!(crate::stdout(&sweep, 0).lines().count(), 5);
    assert!(crate::stdout(&format!("{sweep} --verbose"), 0).contains("checked token-count"));
}

#[test]
fn replay_writes_disk_images_only_to_a_new_directory() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("image");
    let command = format!(
        "replay bank --seed 0 --set duration=1s --disk-image {}",
        directory.display()
    );
    assert!(crate::stderr(&seedfall(&command).code(0)).contains("server-2: its disk"));
    assert!(directory.join("server-2").is_dir());
    assert!(crate::stderr(&seedfall(&command).code(2)).contains("already exists"));
}
