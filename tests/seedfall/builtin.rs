//! Every built-in scenario loads, and every test scenario is deterministic.

use seedfall::builtin::registry;
use seedfall::harness::{Case, Overrides, Purpose};
use serde_json::Value;

use crate::{json, seedfall};

#[test]
fn every_scenario_and_variant_loads_and_plans() {
    let registry = registry();
    for listing in registry.list_scenarios().unwrap() {
        assert!(
            !listing.description.is_empty(),
            "{} has no description",
            listing.name
        );
        if listing.purpose != Purpose::Base {
            for variant in registry
                .load_variants(&listing.name, &Overrides::default())
                .unwrap()
            {
                (0..20).for_each(|seed| drop(Case::generate(variant.clone(), seed).unwrap()));
            }
        }
    }
}

#[test]
fn digests_do_not_depend_on_jobs_logging_or_other_seeds() {
    let digest =
        |result: &Value| u64::from_str_radix(result["digest"].as_str().unwrap(), 16).unwrap();
    let [one, two] = [1, 2].map(|jobs| {
        let mut result = json(&format!("sweep --seeds 2 --jobs {jobs}"), 0);
        for scenario in result["scenarios"].as_array_mut().unwrap() {
            scenario["cpu_seconds"].take();
        }
        result
    });
    assert_eq!(one["scenarios"], two["scenarios"]);
    for scenario in one["scenarios"].as_array().unwrap() {
        let replay = format!("replay {} --json", scenario["name"].as_str().unwrap());
        let alone = ["--seed 0", "--seed 1 --log info"].map(|rest| {
            digest(
                &serde_json::from_slice(&seedfall(&format!("{replay} {rest}")).get_output().stdout)
                    .unwrap(),
            )
        });
        assert_eq!(
            alone[0].wrapping_add(alone[1]),
            digest(scenario),
            "{replay}"
        );
    }
}
