//! Derived seeds: what a variation keeps of its parent, and that a guided catch replays.

use seedfall::builtin::registry;
use seedfall::contract::{NodeId, Time};
use seedfall::harness::faults::FaultKind;
use seedfall::harness::{Case, Overrides, RunOptions, run_plan};

use crate::{json, seedfall, stderr};

fn derive_case(seed: &str, set: &[&str]) -> Case {
    let overrides = Overrides {
        set: set.iter().map(|text| text.parse().unwrap()).collect(),
        ..Overrides::default()
    };
    let scenario = registry().load("replication-chaos", &overrides).unwrap();
    Case::derive(scenario, &seed.parse().unwrap()).unwrap()
}

/// Lists the client and the completion time of each operation that completed before `end`.
fn list_completions(case: &Case, end: Time) -> Vec<(NodeId, Time)> {
    let run = run_plan(&case.scenario, &case.plan, RunOptions::default()).unwrap();
    let completions = (run.history.iter()).filter_map(|it| Some((it.client, it.completed?.time)));
    completions.filter(|(_, time)| *time < end).collect()
}

#[test]
fn anchored_variation_keeps_the_run_before_its_anchor() {
    // A variation may begin two fault intervals before its anchor.
    let (parent, shared_end) = (derive_case("3", &[]), Time(1_300_000));
    let expected = list_completions(&parent, shared_end);
    assert!(expected.len() > 5, "{expected:?}");
    for number in 0..12 {
        let child = derive_case(&format!("3:v{number},1.5s,server-1"), &[]);
        assert_ne!(child.plan, parent.plan);
        assert_eq!(list_completions(&child, shared_end), expected);
    }
}

#[test]
fn variations_keep_to_the_enabled_kinds_and_the_sampled_values() {
    let set = ["faults.kinds=pause,clog"];
    let parent = derive_case("3", &set);
    let mut changed_count = 0;
    for number in 0..20 {
        let case = derive_case(&format!("3:v{number}:v{number},1s,client-0"), &set);
        let mut kinds = case.plan.faults.iter().map(|fault| fault.kind());
        assert!(kinds.all(|kind| matches!(kind, FaultKind::Pause | FaultKind::Clog)));
        let key = "store.checkpoint_entries";
        let values = (case.scenario.get_distribution(key).unwrap()).list_boundary_values();
        assert!(values.contains(&case.plan.settings[key]));
        changed_count += u32::from(case.plan.settings[key] != parent.plan.settings[key]);
    }
    assert!((1..10).contains(&changed_count), "{changed_count}");
}

#[test]
fn guided_catch_replays_and_does_not_depend_on_job_count() {
    let mutation = "split-child-state-not-atomic";
    let find_catch = |start: u32, jobs: u32| {
        let options = format!("--scenario replication-chaos --start {start}000 --jobs {jobs}");
        json(&format!("mutate {mutation} {options}"), 0)["mutations"][0].take()
    };
    let (start, catch) = (0..8)
        .map(|start| (start, find_catch(start, 1)))
        .find(|(_, catch)| catch["seed"].as_str().unwrap().contains(":v"))
        .expect("some catch is a variation");
    assert_eq!(find_catch(start, 4)["seed"], catch["seed"]);
    let seed = catch["seed"].as_str().unwrap();
    let replay = format!("replay replication-chaos --seed {seed}");
    let replayed = json(&format!("{replay} --mutation {mutation}"), 1);
    for key in ["seed", "checker", "summary"] {
        assert!(!catch[key].is_null(), "{key}");
        assert_eq!(replayed[key], catch[key]);
    }
    json(&replay, 0);
}

#[test]
fn impossible_variation_is_an_error() {
    for (arguments, cause) in [
        ("bank-chaos --seed 3:v1,1h,server-0", "no variation at"),
        ("bank-chaos --seed 3:v1,1s,server-99", "no variation at"),
        ("store-failover --seed 3:v1,1s,server-0", "no variation at"),
        ("bank-chaos --seed 3:v1,1s", "not a variation"),
    ] {
        let message = stderr(&seedfall(&format!("replay {arguments}")).code(2));
        assert!(message.contains(cause), "{message}");
    }
}
