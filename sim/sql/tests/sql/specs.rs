//! Each spec under `tests/specs` has, beside it, what PostgreSQL's `isolationtester` printed for it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use seedfall_sql::Config;
use seedfall_sql::spec::{Spec, SpecError};

/// Each anomaly's spec, and how many of the three levels, from the weakest, allow it.
pub const ANOMALIES: [(&str, usize); 17] = [
    ("g0-dirty-write", 0),
    ("g1a-aborted-read", 0),
    ("g1b-intermediate-read", 0),
    ("g1c-circular-flow", 0),
    ("observed-transaction-vanishes", 0),
    ("phantom-read", 1),
    ("phantom-write", 1),
    ("lost-update", 1),
    ("read-skew", 1),
    ("read-skew-by-condition", 1),
    ("read-skew-in-a-write", 1),
    ("non-repeatable-read", 1),
    ("write-skew", 2),
    ("write-skew-by-condition", 2),
    ("read-only-anomaly", 2),
    ("write-skew-with-locks", 0),
    ("write-skew-by-condition-with-locks", 2),
];

fn get_spec_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/specs")
}

pub fn read_spec(name: &str) -> String {
    fs::read_to_string(get_spec_directory().join(name).with_extension("spec")).unwrap()
}

pub fn list_specs() -> Vec<PathBuf> {
    let list_entries = |directory: PathBuf| {
        fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let mut specs: Vec<_> = list_entries(get_spec_directory())
        .flat_map(list_entries)
        .collect();
    specs.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "spec")
    });
    specs.sort();
    assert!(specs.len() > ANOMALIES.len());
    specs
}

/// Standard error, then standard output.
fn run_spec(text: &str) -> Result<String, SpecError> {
    let transcript = Spec::parse(text)?.transcript(&Config::default())?;
    let notes: String = transcript
        .notes
        .iter()
        .flat_map(|note| [note, "\n"])
        .collect();
    Ok(notes + &transcript.output)
}

#[test]
fn every_spec_prints_what_isolationtester_printed() {
    for path in list_specs() {
        let expected = fs::read_to_string(path.with_extension("out")).unwrap();
        let actual = run_spec(&fs::read_to_string(&path).unwrap());
        assert_eq!(actual, Ok(expected), "{}", path.display());
    }
}

/// With `RECORD` set, it writes the outputs instead.
#[test]
#[ignore = "needs a server: run it under .ci/with-postgres"]
fn the_recorded_outputs_are_isolationtesters() {
    let variable = |name| env::var(name).expect("run under .ci/with-postgres");
    for path in list_specs() {
        let (reader, writer) = io::pipe().unwrap();
        let mut tester = Command::new(variable("SEEDFALL_ISOLATIONTESTER"))
            .arg(format!(
                "host={} port=5432 user=postgres",
                variable("SEEDFALL_POSTGRES")
            ))
            .env("PGISOLATIONTIMEOUT", "4")
            .env("PG_TEST_TIMEOUT_DEFAULT", "2")
            .stdin(File::open(&path).unwrap())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let real = io::read_to_string(reader)
            .unwrap()
            .replace("after 4 seconds", "after 300 seconds");
        assert!(
            tester.wait().unwrap().success(),
            "{}: {real}",
            path.display()
        );
        let recorded = path.with_extension("out");
        match env::var_os("RECORD") {
            Some(_) => fs::write(recorded, real).unwrap(),
            None => assert_eq!(
                real,
                fs::read_to_string(recorded).unwrap(),
                "{}",
                path.display()
            ),
        }
    }
}

/// A spec has a permutation for each level, and selects the word ANOMALY where it sees one.
#[test]
fn each_level_allows_the_anomalies_that_postgresql_allows() {
    for (name, levels) in ANOMALIES {
        let output = run_spec(&read_spec(&format!("anomalies/{name}"))).unwrap();
        let permutations = output.split("starting permutation").skip(1);
        let seen: Vec<_> = permutations
            .map(|output| output.contains("\nANOMALY\n"))
            .collect();
        assert_eq!(seen, [levels > 0, levels > 1, levels > 2], "{name}");
    }
}

#[test]
fn a_spec_saved_on_windows_prints_the_same() {
    let text = read_spec("format/layout");
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(run_spec(&saved).unwrap(), run_spec(&text).unwrap());
}

#[test]
fn a_bad_spec_is_rejected_with_its_line_and_cause() {
    let two =
        "session a\nstep x { SELECT 1 }\nstep y { SELECT 1 }\nsession b\nstep z { SELECT 1 }\n";
    let session = |name| {
        format!("session {name}\n")
            + &(0..9)
                .map(|step| format!("step {name}{step} {{}} "))
                .collect::<String>()
    };
    let cases = [
        ("# nothing\n".to_owned(), 1, "expected `session`"),
        ("session a\n\nsession b".into(), 3, "expected `step`"),
        (
            "session a\nSTEP x { SELECT 1 }".into(),
            2,
            "keywords are in lower case",
        ),
        ("session a\nstep x { SELECT 1\n\n".into(), 2, "never closed"),
        ("session \"a\nstep x {}".into(), 1, "not closed"),
        (
            "-- remark\nsession a".into(),
            1,
            "a comment starts with `#`",
        ),
        (format!("{two}step x {{}}"), 6, "two steps are named `x`"),
        (
            format!("{two}permutation x\n  w"),
            7,
            "no step is named `w`",
        ),
        (format!("{two}permutation x(y) y"), 6, "same session"),
        (
            format!("{two}permutation x(z)"),
            6,
            "not in this permutation",
        ),
        (
            format!("{two}permutation x(z notices 1) z"),
            6,
            "never be satisfied",
        ),
        (
            format!("{two}permutation x(z notices 1) y z"),
            6,
            "never be satisfied",
        ),
        (
            format!("{two}permutation x\nsession c"),
            7,
            "sessions come before",
        ),
        (
            ["a", "b", "c"].map(session).join("\n"),
            6,
            "more than 100000 permutations",
        ),
        (
            "session a\nstep x {\n SELECT ';';\n\n SELECT 1\n + ) 2\n}".into(),
            6,
            "cannot parse",
        ),
        (
            "session a\nstep x {\n SELECT 1;\n LISTEN news;\n}".into(),
            4,
            "LISTEN",
        ),
        (
            "setup { SELECT 1;\nSELECT * FROM t }\nsession a step x {}".into(),
            2,
            "\"t\" does not exist",
        ),
    ];
    for (text, line, cause) in cases {
        let error = run_spec(&text).unwrap_err();
        assert!(
            error.line == line && error.cause.contains(cause),
            "{text}\ngave {error}"
        );
    }
}

#[test]
fn braces_inside_a_string_do_not_end_a_block() {
    let output =
        run_spec(r#"session a step x { SELECT '{"k": {}}'::jsonb } step y { SELECT '{' }"#);
    let output = output.unwrap();
    assert!(output.contains("\n{\"k\": {}}\n") && output.contains("step y: SELECT '{'\n"));
}

#[test]
fn invariants_are_checked_after_each_permutation() {
    let text = crate::searches::build_spec("UPDATE t SET v = v + 1", "UPDATE t SET v = v * 2");
    let invariants = ["SELECT v = 2 FROM t".to_owned()];
    let transcript = Spec::parse(&text)
        .unwrap()
        .run_on_model(&Config::default(), &invariants);
    let violations = transcript.unwrap().violations;
    assert!(
        matches!(&violations[..], [(line, _)] if line == "permutation b0 a0"),
        "{violations:?}"
    );
}
