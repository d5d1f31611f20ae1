//! Digests of whole runs. CI checks them in debug and release builds.
//!
//! A refactoring must not change them. After a deliberate change of behaviour, accept the new
//! snapshot with `INSTA_UPDATE=always cargo test --test seedfall golden`.

use crate::json;

const SCENARIOS: [&str; 9] = [
    "token-ring",
    "bank",
    "bank-chaos",
    "replication-chaos",
    "membership-chaos",
    "list-append-chaos",
    "postgres-bank",
    "log-chaos",
    "revisions",
];

#[test]
fn digests_of_whole_runs_are_unchanged() {
    let mut lines = Vec::new();
    for scenario in SCENARIOS {
        for seed in 1..=3 {
            let result = json(&format!("replay {scenario} --seed {seed}"), 0);
            lines.push(format!(
                "{scenario} {seed} {}",
                result["digest"].as_str().unwrap()
            ));
        }
    }
    insta::assert_snapshot!(lines.join("\n"));
}
