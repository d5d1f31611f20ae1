//! The schemes of revisions show what their tables claim, in runs a twentieth as long.

use serde_json::Value;

use crate::{json, seedfall, stderr};

const SHORT: &str = "--set duration=1s --set workload.slow_hold=750ms --set workload.readers=1";

/// The metrics of one variant, by name.
fn metrics(variant: &str, settings: &str) -> impl Fn(&str) -> f64 + use<> {
    let result: Value = json(&format!("compare {variant} {SHORT} {settings}"), 0);
    move |name| result["rows"][0]["metrics"][name].as_f64().unwrap()
}

#[test]
fn each_scheme_has_its_price() {
    let [control, lock, watermark, commit, snapshot, xmin] = [
        "no-ordering",
        "lock-held",
        "watermark",
        "assign-at-commit",
        "snapshot",
        "xmin",
    ]
    .map(|variant| metrics(&format!("revision-schemes:{variant}"), ""));
    assert!(control("violations") > 0.9 * control("observations"));
    assert!(xmin("violations") > 0.0);
    for correct in [&lock, &watermark, &commit, &snapshot] {
        assert!(correct("violations") == 0.0 && correct("observations") > 100.0);
    }
    assert!(lock("writes_per_second") < 0.2 * control("writes_per_second"));
    assert!(lock("writer_wait_p99_ms") > 500.0);
    assert!(watermark("visibility_lag_p99_ms") > 500.0);
    assert!(commit("writes_per_second") > 0.8 * control("writes_per_second"));
    assert!(commit("writer_wait_p99_ms").max(commit("visibility_lag_p99_ms")) < 50.0);
}

#[test]
fn a_lock_held_for_long_is_slow_but_correct() {
    for (variant, most) in [("early-trigger", 400.0), ("slow-disk", 100.0)] {
        let trap = metrics(&format!("revision-traps:{variant}"), "");
        assert!(
            (50.0..most).contains(&trap("writes_per_second")),
            "{variant}"
        );
        assert_eq!(trap("violations"), 0.0);
    }
}

#[test]
fn rewriting_fails_far_more_attempts_than_the_batch_map() {
    let [rewrite, map] =
        ["rewrite", "batch-map"].map(|it| metrics(&format!("revision-retries:{it}"), "--seeds 1"));
    assert!(rewrite("failed_attempts_percent") > 10.0 * map("failed_attempts_percent"));
    assert_eq!(map("gave_up"), 0.0);
}

#[test]
fn every_correct_scheme_survives_faults() {
    let variants = ["lock-held", "watermark", "rewrite", "snapshot"];
    let names = variants.map(|it| format!("revisions:{it}")).join(" ");
    json(&format!("sweep revisions {names} --seeds 40"), 0);
}

#[test]
fn a_head_that_never_moves_is_no_pass() {
    let result = json("replay revisions --seed 0 --set workload.head=SELECT(0)", 1);
    assert_eq!(result["checker"], "progress");
}

#[test]
fn a_scheme_that_lacks_a_statement_is_bad_input() {
    let assert = seedfall("replay revisions --seed 0 --set workload.head=\"\"").code(2);
    assert!(stderr(&assert).contains("must hold a statement"));
}
