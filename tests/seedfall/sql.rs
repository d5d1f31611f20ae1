//! The `sql` command's output and exit codes.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{json, seedfall, stderr};

const LAST_SEAT: &str = "sim/sql/tests/specs/races/last-seat";

/// Writes a spec in which two sessions run `steps`, and returns its file and its path.
fn write_spec(steps: &[&str]) -> (NamedTempFile, String) {
    let mut text =
        "setup { CREATE TABLE t (k int PRIMARY KEY) } teardown { DROP TABLE t }\n".to_owned();
    for session in ["a", "b"] {
        text += &format!("session {session}\n");
        for (index, sql) in steps.iter().enumerate() {
            text += &format!("step {session}{index} {{ {sql} }}\n");
        }
    }
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}

const UPSERT: [&str; 3] = [
    "BEGIN; SELECT k FROM t",
    "INSERT INTO t VALUES (1)",
    "COMMIT",
];

#[test]
fn spec_prints_its_permutations() {
    let expected = fs::read_to_string(format!("{LAST_SEAT}.out")).unwrap();
    assert_eq!(
        json(&format!("sql {LAST_SEAT}.spec"), 0)["output"],
        expected
    );
    seedfall(&format!("sql {LAST_SEAT}.spec"))
        .code(0)
        .stdout(expected);
}

#[cfg(unix)]
#[test]
fn failure_has_replay_command_that_keeps_the_options() {
    let (_file, path) = write_spec(&UPSERT);
    let program = env!("CARGO_BIN_EXE_seedfall");
    let run_shell = |command: &str| {
        let output = Command::new("sh")
            .args(["-c", &format!("{command} --json")])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["failures"][0].take()
    };
    let options = "--allow 23505 --invariant \"SELECT 'a' = '\\$b'\" --seeds 50";
    let failure = run_shell(&format!("{program} sql {path} {options}"));
    assert_eq!(failure["checker"], "invariant");
    let replay = failure["replay"].as_str().unwrap();
    let replayed = run_shell(&format!(
        "{program}{}",
        &replay[replay.find(" sql ").unwrap()..]
    ));
    assert_eq!(
        (&replayed["trace"], &replayed["findings"]),
        (&failure["trace"], &failure["findings"])
    );
}

#[test]
fn exit_code_follows_the_verdict() {
    let (_file, path) = write_spec(&UPSERT);
    let report = json(&format!("sql {path} --seeds 50"), 1);
    assert_eq!(report["failures"][0]["checker"], "serial-errors");
    for jobs in [1, 3] {
        assert_eq!(
            json(&format!("sql {path} --seeds 50 --jobs {jobs}"), 1),
            report
        );
    }
    let report = json(&format!("sql {path} --seeds 50 --allow 40p01,23505"), 0);
    assert!(report["accepted_errors"]["23505"].as_u64() > Some(0));
    seedfall(&format!("sql {path} --seeds 50 --allow unique")).code(2);
    seedfall(&format!("sql {path} --invariant VALUES(false)")).code(1);
    let (_file, path) = write_spec(&["BEGIN; SELECT k FROM t; ROLLBACK"]);
    assert_eq!(
        json(&format!("sql {path} --seeds 20"), 3)["verdict"],
        "inconclusive"
    );
}

#[test]
fn unsupported_sql_is_rejected_before_any_output() {
    let (_file, path) = write_spec(&["SELECT 1", "SELECT * FROM pg_class"]);
    let error = stderr(&seedfall(&format!("sql {path}")).code(2).stdout(""));
    assert!(
        [":4: ", "pg_class", "--server"]
            .iter()
            .all(|it| error.contains(it)),
        "{error}"
    );
}

#[test]
fn server_errors_never_print_the_password() {
    let directory = tempfile::tempdir().unwrap();
    let url = format!(
        "postgres://ann:hunter2@/app?host={}",
        directory.path().display()
    );
    for (suffix, expected) in [("", "cannot connect"), ("&sslmode=require", "TLS")] {
        let error =
            stderr(&seedfall(&format!("sql {LAST_SEAT}.spec --server {url}{suffix}")).code(2));
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

/// Tests that need the private server of `.ci/with-postgres`.
#[cfg(unix)]
#[allow(clippy::disallowed_methods, reason = "a real server runs on real time")]
mod with_server {
    use std::process::Stdio;
    use std::time::Duration;

    use seedfall::sql::spec::RemoteConnection;

    use super::*;

    fn read_variable(name: &str) -> String {
        std::env::var(name).expect("run under .ci/with-postgres")
    }

    fn get_url() -> String {
        format!(
            "postgres://postgres@/postgres?host={}",
            read_variable("SEEDFALL_POSTGRES")
        )
    }

    #[test]
    #[ignore = "needs a server: run it under .ci/with-postgres"]
    fn isolationtester_repeats_printed_permutations() {
        for option in [String::new(), format!("--server {}", get_url())] {
            let (file, path) = write_spec(&UPSERT);
            let report = json(&format!("sql {path} --seeds 50 {option}"), 1);
            let permutation = report["failures"][0]["permutation"].as_str().unwrap();
            fs::write(
                &file,
                fs::read_to_string(&file).unwrap() + permutation + "\n",
            )
            .unwrap();
            let output = Command::new(read_variable("SEEDFALL_ISOLATIONTESTER"))
                .arg(get_url())
                .stdin(file.reopen().unwrap())
                .output();
            let output = String::from_utf8(output.unwrap().stdout).unwrap();
            assert!(output.contains("duplicate key") && output.matches("(0 rows)").count() == 2);
            seedfall(&format!("sql {path} {option}"))
                .code(0)
                .stdout(output);
        }
    }

    #[test]
    #[ignore = "needs a server: run it under .ci/with-postgres"]
    fn interrupt_drops_the_scratch_database() {
        let mut monitor = RemoteConnection::open(&get_url().parse().unwrap(), &[]).unwrap();
        let (_file, path) = write_spec(&["SELECT pg_sleep(200)"]);
        for options in [&[][..], &["--seeds", "5"]] {
            let mut child = Command::new(env!("CARGO_BIN_EXE_seedfall"))
                .args(["sql", &path, "--server", &get_url()])
                .args(options)
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            let database = loop {
                let rows = monitor
                    .query("SELECT datname FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
                if let Some(name) = rows.unwrap().concat().pop() {
                    break name.to_string();
                }
                assert_eq!(child.try_wait().unwrap(), None);
                std::thread::sleep(Duration::from_millis(20));
            };
            assert!(database.starts_with("seedfall_"), "{database}");
            Command::new("kill")
                .args(["-INT", &child.id().to_string()])
                .status()
                .unwrap();
            assert_eq!(child.wait().unwrap().code(), Some(3));
            let remaining = monitor.query(&format!(
                "SELECT 1 FROM pg_database WHERE datname = '{database}'"
            ));
            assert_eq!(remaining.unwrap().len(), 0);
        }
    }
}
