//! The built-in fault generators, and a custom one.

use std::collections::BTreeSet;

use seedfall_harness::faults::{Fault, FaultContext, FaultGenerator, FaultKind, Target};
use seedfall_kernel::Random;

use super::fixture::*;

/// Returns the faults of each of 200 seeds.
fn generate_plans(kinds: &str, mix: &str) -> Vec<Vec<Fault>> {
    let fixture = Fixture::new(serve_echo).with_setting("workload.clients", 2);
    let model = fixture
        .with_setting("faults.kinds", kinds)
        .with_setting("faults.mix", mix)
        .configure_model();
    (0..200).map(|seed| model.generate_faults(seed)).collect()
}

fn collect_kinds(faults: &[Fault]) -> BTreeSet<FaultKind> {
    faults.iter().map(Fault::kind).collect()
}

fn iter_native_kinds() -> impl Iterator<Item = FaultKind> {
    let kinds = FaultKind::ALL.iter().map(|(_, kind)| *kind);
    kinds.filter(|kind| !kind.needs_system_calls())
}

#[test]
fn seeds_use_different_subsets_that_cover_every_kind() {
    let plans = generate_plans("all", "aimed");
    assert!(BTreeSet::from_iter(plans.iter().map(|faults| collect_kinds(faults))).len() > 50);
    assert_eq!(
        collect_kinds(&plans.concat()),
        iter_native_kinds().collect()
    );
}

#[test]
fn faults_round_trip_through_json() {
    for faults in generate_plans("all", "aimed") {
        let json = serde_json::to_string(&faults).unwrap();
        assert_eq!(serde_json::from_str::<Vec<Fault>>(&json).unwrap(), faults);
    }
}

#[test]
fn each_kind_can_be_generated_alone() {
    for kind in iter_native_kinds() {
        assert_eq!(
            collect_kinds(&generate_plans(kind.name(), "aimed").concat()),
            [kind].into()
        );
    }
}

#[test]
fn only_the_targeted_generator_uses_triggers_and_leaders() {
    let is_leader = |target: &Target| matches!(target, Target::LeaderOrServer(_));
    let is_targeted = |it: &Fault| it.trigger.is_some() || it.targets.iter().any(is_leader);
    assert!(
        generate_plans("all", "aimed")
            .concat()
            .iter()
            .any(is_targeted)
    );
    let counts = ["uniform-sparse", "uniform", "uniform-dense"].map(|mix| {
        let faults = generate_plans("all", mix).concat();
        assert!(!faults.iter().any(|it| is_targeted(it) && !it.is_permanent));
        faults.len()
    });
    assert!(counts.is_sorted_by(|fewer, more| fewer < more));
}

#[test]
fn some_seeds_isolate_one_server_as_the_previous_one_returns() {
    let is_rotation = |faults: &&Vec<Fault>| {
        let is_handover = |[first, second]: &[Fault; 2]| {
            first.at + first.duration == second.at && first.targets != second.targets
        };
        faults.len() > 1 && faults.array_windows().all(is_handover)
    };
    let fixture = Fixture::new(serve_echo).with_setting("faults.kinds", "clog");
    let model = fixture.with_setting("duration", "5s").configure_model();
    let plans = Vec::from_iter((0..200).map(|seed| model.generate_faults(seed)));
    assert!(plans.iter().filter(is_rotation).count() > 10);
}

#[test]
fn some_seeds_follow_one_operation_with_several_faults() {
    let get_step = |fault: &Fault| {
        let trigger = fault.trigger.as_ref()?;
        (trigger.probe == "operation-started").then_some((fault.at, trigger.steps))
    };
    let has_chain = |faults: &&Vec<Fault>| {
        let steps = Vec::from_iter(faults.iter().filter_map(get_step));
        (steps.array_windows()).any(|[first, second]| first.0 == second.0 && first.1 < second.1)
    };
    let plans = generate_plans("all", "aimed");
    assert!(plans.iter().filter(has_chain).count() > 20);
}

/// Pauses and crashes each server in turn.
#[derive(Default)]
struct RollingFaults;

impl FaultGenerator for RollingFaults {
    fn name() -> &'static str {
        "rolling"
    }

    fn supports_kind(&self, kind: FaultKind) -> bool {
        matches!(kind, FaultKind::Crash | FaultKind::Pause)
    }

    fn generate(&self, context: &FaultContext, _: &mut Random) -> Vec<Fault> {
        let faults = (0..context.server_count).flat_map(|number| {
            let (target, at) = (server(number).to_string(), 100 * u64::from(number));
            [FaultKind::Pause, FaultKind::Crash].map(|kind| create_fault(kind, &target, at, 10))
        });
        faults.collect()
    }
}

#[test]
fn custom_generator_replaces_the_default_within_the_enabled_kinds() {
    let mut fixture = Fixture::new(serve_echo)
        .with_setting("faults.kinds", "all")
        .with_setting("faults.except", "pause");
    fixture.model.set_fault_generator::<RollingFaults>();
    let model = fixture.configure_model();
    assert_eq!(model.fault_kinds(), [FaultKind::Crash]);
    fixture.plan.faults = model.generate_faults(0);
    fixture.plan.faults.retain(|fault| !fault.is_permanent);
    assert_eq!(fixture.run().list_stopped_nodes(), [0, 1, 2].map(server));
}
