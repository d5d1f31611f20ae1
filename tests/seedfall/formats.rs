//! Files of version 1 of each stored format, as the first release wrote or read them, open whole.

use std::fs;
use std::path::{Path, PathBuf};

use seedfall::builtin::registry;
use seedfall::harness::{Case, LoadedPin, Overrides, Pin, read_report};
use serde_json::Value;

use crate::json;

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/seedfall/fixtures/v1")
        .join(name)
}

fn read_fixture(name: &str) -> Value {
    serde_json::from_slice(&fs::read(get_fixture_path(name)).unwrap()).unwrap()
}

/// Asserts that `actual` has every field of `expected`. It may have further fields.
fn assert_superset(actual: &Value, expected: &Value, path: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, value) in expected {
                let path = format!("{path}.{key}");
                assert_superset(actual.get(key).expect(&path), value, &path);
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            (actual.iter().zip(expected))
                .for_each(|(actual, expected)| assert_superset(actual, expected, path));
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

#[test]
fn scenario_samples_same_settings_and_passes() {
    let path = get_fixture_path("scenario.toml").display().to_string();
    let variant = registry()
        .load(&format!("{path}:log-reads"), &Overrides::default())
        .unwrap();
    assert!(
        variant
            .list_mutations()
            .any(|it| it.name == "single-account-pair")
    );
    let plan = Case::generate(variant, 7).unwrap().plan;
    assert_superset(
        &serde_json::to_value(plan.settings).unwrap(),
        &read_fixture("scenario-settings.json"),
        "settings",
    );
    let report = json(&format!("sweep {path}"), 0);
    assert_eq!(report["runs"], 2);
    assert_eq!(
        report["scenarios"][0]["script"].as_array().unwrap().len(),
        2
    );
}

#[test]
fn pins_round_trip_and_resolve() {
    for name in ["pin.json", "pin-triggered.json"] {
        let path = get_fixture_path(name);
        let rewritten: Value =
            serde_json::from_str(&Pin::read(&path).unwrap().to_string()).unwrap();
        assert_eq!(rewritten, read_fixture(name));
        let loaded = LoadedPin::read(&registry(), &path, &Overrides::default()).unwrap();
        assert_eq!(loaded.unknown_references, []);
    }
    let corpus = json(
        &format!("corpus {}", get_fixture_path("pin.json").display()),
        0,
    );
    assert_eq!(corpus["pins"][0]["result"], "reproduces");
}

#[test]
fn reports_round_trip_and_merge() {
    let [first, second] = ["report-1.json", "report-2.json"].map(|name| {
        let report = read_report(&get_fixture_path(name)).unwrap();
        assert_superset(
            &serde_json::to_value(report).unwrap(),
            &read_fixture(name),
            name,
        );
        get_fixture_path(name).display().to_string()
    });
    let merged = json(&format!("merge {first} {second}"), 1);
    assert_eq!(merged["failures"].as_array().unwrap().len(), 4);
    assert_eq!(merged["digest"], "144337127454f26f");
}

#[test]
fn histories_are_read_whole() {
    for name in ["history.edn", "history.json"] {
        let path = get_fixture_path(name);
        let result = json(&format!("check {} --model cas-register", path.display()), 0);
        let invocation_count = fs::read_to_string(path).unwrap().matches("invoke").count();
        assert_eq!(result["results"][0]["operations"], invocation_count);
    }
}
