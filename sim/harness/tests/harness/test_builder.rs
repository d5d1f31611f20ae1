//! `Test`, including the pins that it finds in its package.

use std::path::Path;
use std::process::Command;

use seedfall_harness::{Distribution, Overrides, Registry, Shrink, Test};
use seedfall_kernel::Idle;

use crate::toy::{OUTER, Toy, Zero, assert_contains, load_toy};

fn new_test() -> Test {
    Test::new::<Toy, Idle>()
        .checker::<Zero<OUTER>>()
        .set("seeds", 2)
        .set("duration", "100ms")
}

#[test]
fn set_accepts_toml_bare_text_and_tables() {
    let test = (new_test().set("toy", "{ tick = '7ms' }"))
        .set("toy.nodes", "{ between = [2, 5] }")
        .set("toy.bug", "wrong")
        .set("variants.small.toy.nodes", 1);
    let registry = Registry::from(test);
    let scenario = registry.load("toy", &Overrides::default()).unwrap();
    let get = |key| scenario.get_distribution(key).unwrap().clone();
    assert_eq!(get("toy.tick"), Distribution::Constant("7ms".into()));
    assert_eq!(get("toy.bug"), Distribution::Constant("wrong".into()));
    assert_eq!(get("toy.nodes"), Distribution::Integer(2, 5));
    assert!(registry.load("toy:small", &Overrides::default()).is_ok());

    let error = Registry::from(new_test().set("toy.ndoes", 3)).load("toy", &Overrides::default());
    assert_contains(error.err().unwrap(), "Test::set: unknown key `toy.ndoes`");
}

#[test]
#[ignore = "a subprocess of `pin_with_unknown_checker_is_not_skipped`"]
fn run_in_current_directory() {
    new_test().run();
}

#[test]
fn known_failure_is_tolerated_unless_every_seed_has_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "outer (not-zero)\n").unwrap();
    let test = new_test().set("seeds", 8).known(file.path());
    (test.clone().set("toy.bug", "{ any = ['none', 'wrong'] }")).run();
    let run_test = std::panic::AssertUnwindSafe(|| test.set("toy.bug", "wrong").run());
    let message = std::panic::catch_unwind(run_test).unwrap_err();
    assert_contains(
        message.downcast::<String>().unwrap(),
        "every seed had a known failure",
    );
}

/// Returns the output of [`run_in_current_directory`] in `directory`, which must fail.
fn run_failing_test(directory: &Path) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--ignored", "run_in_current_directory"])
        .current_dir(directory);
    let output = command.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn pin_with_unknown_checker_is_not_skipped() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("seeds/pin.json");
    let shrunk = Shrink::default().seed(&load_toy(&["bug=wrong"]), 0);
    let mut pin = shrunk.unwrap().unwrap().pin;
    assert_eq!(pin.checkers, ["outer", "inner"]);
    pin.write(&path).unwrap();
    let output = run_failing_test(directory.path());
    assert_contains(&output, "FAILED seeds/pin.json: outer (not-zero)");
    assert_contains(&output, "replay: SEEDFALL_SEED=seeds/pin.json cargo test");

    pin.expected.checker = "inner".to_owned();
    pin.write(&path).unwrap();
    assert_contains(
        run_failing_test(directory.path()),
        "unknown checker `inner`",
    );
}
