//! Sweeps that tolerate known failures.

use seedfall_harness::{KnownFailures, Status, Sweep, SweepReport, merge_reports};

use crate::toy::{assert_contains, load_toy, new_sweep};

const TWO_BUGS: &str = "bug={ any = ['none', 'wrong', 'panic'] }";

fn run_shard(shard: &str, known: &str, set: &[&str]) -> SweepReport {
    let sweep = Sweep {
        known: KnownFailures::parse(known, "known.txt").unwrap(),
        shard: shard.parse().unwrap(),
        shrink: false,
        ..new_sweep(30)
    };
    let report = sweep.run([load_toy(set)]).unwrap();
    serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap()
}

#[test]
fn each_printed_signature_tolerates_only_its_own_failure() {
    let original = run_shard("1/1", "", &[TWO_BUGS]);
    let text = original.to_string();
    let lines = Vec::from_iter(text.lines().filter(|line| line.starts_with("  known:")));
    let groups = &original.scenarios[0].failure_groups;
    assert_eq!((lines.len(), groups.len()), (2, 2));

    let partial = run_shard("1/1", lines[0], &[TWO_BUGS]);
    assert_eq!(partial.verdict, Status::Violation);
    assert_eq!(partial.totals.known, groups[0].count);
    assert_eq!(partial.scenarios[0].failure_groups, groups[1..]);

    let tolerant = run_shard("1/1", &lines.join("\n"), &[TWO_BUGS]);
    tolerant.assert_passed();
    assert_eq!(tolerant.totals.known, original.totals.failed);
    assert_eq!(tolerant.totals.digest, original.totals.digest);
    assert_contains(&tolerant, "KNOWN toy: outer (not-zero), in ");
}

#[test]
fn known_failures_contribute_no_coverage() {
    for (set, expected) in [
        (&["bug=wrong"][..], "every seed had a known failure"),
        (
            &["bug={ any = ['wrong', 'wrong', 'wrong', 'silent'] }"],
            "seeds inconclusive, and",
        ),
        (
            &[
                "bug={ any = ['wrong', 'silent'] }",
                "after_seeds=1",
                "require.probes=ticked",
            ],
            "probe ticked was never hit",
        ),
    ] {
        let report = run_shard("1/1", "outer (not-zero)", set);
        assert_eq!(report.verdict, Status::Inconclusive, "{report}");
        assert_contains(&report, expected);
    }
}

#[test]
fn merge_sums_known_failures_and_reports_unmatched_entries() {
    let known = "outer (not-zero)\nno-panic (panic)\nouter (fixed-bug)";
    let run_named = |shard: &str, known| (shard.to_owned(), run_shard(shard, known, &[TWO_BUGS]));
    let [first, second, (_, whole)] = ["1/2", "2/2", "1/1"].map(|shard| run_named(shard, known));
    assert!(!first.1.to_string().contains("UNMATCHED"));
    let merged = merge_reports(vec![second, first.clone()]).unwrap();
    merged.assert_passed();
    assert_eq!(
        merged.scenarios[0].known_failures,
        whole.scenarios[0].known_failures
    );
    assert_eq!(merged.unmatched_entries, ["outer (fixed-bug)"]);
    assert_contains(&merged, "UNMATCHED known failure: outer (fixed-bug)");

    let error = merge_reports(vec![first, run_named("2/2", "")]).unwrap_err();
    assert_contains(error, "differ in --known");
}
