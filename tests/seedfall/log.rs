//! The log holds, each of its checkers can fail, and a fork explains itself.

use std::fs;

use crate::{json, seedfall, stderr};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Sweeps a copy of the statements as their comment tells a user to, with one more edit.
fn sweep_edited(part: &str, with: &str) -> assert_cmd::assert::Assert {
    let text = fs::read_to_string(format!("{ROOT}/scenarios/log-statements.toml")).unwrap();
    assert!(text.contains(part), "{part}");
    let text = text.replace(r#"purpose = "base""#, r#"extends = "log-chaos""#);
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().display();
    fs::write(format!("{folder}/mine.toml"), text.replace(part, with)).unwrap();
    seedfall(&format!(
        "sweep {folder}/mine.toml --seeds 5 --out {folder}"
    ))
}

#[test]
fn each_checker_catches_a_fork_alone() {
    for checker in ["log-refinement", "log-contiguous", "log-linearizable"] {
        let only = format!(r#"--set checkers=["{checker}"] --mutation log-without-key-share"#);
        let mut replays = (0..60).map(|seed| seedfall(&format!("replay log --seed {seed} {only}")));
        let failed = replays.find(|it| it.get_output().status.code() == Some(1));
        let report = failed.expect(checker).get_output().stdout.clone();
        let report = String::from_utf8(report).unwrap();
        assert!(report.contains(&format!(": {checker} (")), "{report}");
    }
}

#[test]
fn only_serializable_saves_a_weaker_design() {
    let result = json("compare log-designs --seeds 150 --set workload.length=4", 0);
    for row in result["rows"].as_array().unwrap() {
        let variant = row["variant"].as_str().unwrap();
        let is_safe = variant.ends_with("serializable") || variant.starts_with("full-design");
        assert_eq!(row["metrics"]["violations"] == 0.0, is_safe, "{variant}");
    }
}

#[test]
fn upgrades_finish_and_recovery_reveals_commits() {
    let result = json("compare log-upgrade --seeds 60 --set faults.kinds=crash", 0);
    let mean = |metric: &str| result["rows"][0]["metrics"][metric].as_f64().unwrap();
    assert_eq!(mean("violations"), 0.0);
    assert!(mean("releases_reached") > 2.5);
    for metric in ["truncated", "mismatches", "unknown", "shown_by_recovery"] {
        assert!(mean(metric) > 0.0, "{metric}");
    }
}

#[test]
fn the_fork_without_a_lock_is_explained_step_by_step() {
    let explained = seedfall(&format!("explain {ROOT}/seeds/log-without-key-share.json")).code(0);
    let text = String::from_utf8_lossy(&explained.get_output().stdout).into_owned();
    let mut rest = text.split_once("Trace excerpt:").expect(&text).1;
    for step in [
        "INSERT INTO entries",
        "takes a snapshot",
        "stalls for",
        "client-1 inserts entries",
        "truncate",
        "client-0 inserts entries",
        "commits",
    ] {
        rest = rest.split_once(step).expect(&text).1;
    }
}

#[test]
fn a_copy_of_the_statements_runs_and_is_judged() {
    let head = "SELECT seq, value FROM entries WHERE shard = $1 ORDER BY seq DESC LIMIT 1";
    sweep_edited(head, &format!("BEGIN; {head}; COMMIT")).code(0);
    sweep_edited("ORDER BY seq LIMIT $3", "ORDER BY seq DESC LIMIT $3").code(1);
    // A statement that always fails does nothing wrong, but must not pass.
    sweep_edited("RETURNING seq", "RETURNING seq / 0").code(1);
    let refused = sweep_edited("ORDER BY seq DESC", "ORDER BY nothing DESC").code(2);
    assert!(stderr(&refused).contains("nothing"), "{}", stderr(&refused));
}
