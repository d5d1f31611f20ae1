//! Comparisons of variants.

use seedfall_harness::report::format_comparison;
use seedfall_harness::{Comparison, Error, Status};

use crate::toy::{assert_contains, new_registry, new_sweep, parse_overrides};

const TABLE: &str = r#"
version = 1
extends = "toy"
purpose = "compare"
metrics = ["nodes"]
[variants.small]
toy.nodes = 1
[variants.broken]
toy.nodes = 5
mutation = "wrong-inside"
"#;

fn run_comparison(set: &[&str]) -> Result<Comparison, Error> {
    let variants = new_registry()
        .scenario("table", TABLE)
        .load_variants("table", &parse_overrides(set))?;
    Comparison::run(variants, new_sweep(4), &mut |_| {})
}

#[test]
fn variants_keep_order_and_violations_are_only_counted() {
    let comparison = run_comparison(&[]).unwrap();
    assert_eq!(comparison.get_status(), Status::Pass);
    let expected = "\
variant  seeds  nodes  violations
small    4      1      0
broken   4      5      1
";
    assert_contains(format_comparison(&comparison), expected);
    assert_contains(
        format_comparison(&comparison),
        "replay: seed 0 of table:broken",
    );
}

#[test]
fn unmeasured_metric_is_rejected() {
    let error = run_comparison(&["metrics=ndoes"]).err().unwrap();
    assert_contains(&error, "no run measured `ndoes`");
    assert_contains(&error, "nodes");
}
