//! Results depend only on the plan, and a nondeterministic system is reported.

use std::sync::mpsc::channel;

use seedfall_harness::{ReplayOptions, Status, Sweep, TracerFactory};

use crate::toy::{assert_contains, load_toy, new_sweep, new_workers, replay_seed, run_sweep};

const CHAOS: &[&str] = &["kinds=all", "duration=1s", "mutation=rarely-wrong"];

#[test]
fn results_do_not_depend_on_job_count() {
    let [one, many] = [1, 5].map(|jobs| {
        Sweep {
            workers: new_workers(jobs),
            ..new_sweep(200)
        }
        .run([load_toy(CHAOS)])
        .unwrap()
    });
    assert_eq!(one.totals, many.totals);
    assert!(!one.failures.is_empty());
    assert_eq!(one.failures, many.failures);
}

#[test]
fn traced_replay_has_same_digest_as_sweep() {
    let (sender, events) = channel();
    let alone = (0..20).map(|seed| {
        let sender = sender.clone();
        let tracer: TracerFactory = Box::new(|| Box::new(move |event| sender.send(event).unwrap()));
        let options = ReplayOptions {
            tracer: Some(tracer),
            ..ReplayOptions::default()
        };
        replay_seed(load_toy(CHAOS), seed, options)
            .result
            .totals
            .digest
    });
    assert_eq!(
        alone.fold(0, u64::wrapping_add),
        run_sweep(20, CHAOS).totals.digest
    );
    assert!(events.try_iter().count() > 1000);
}

#[test]
fn hash_map_order_is_reported_with_first_differing_event() {
    let nondeterministic = ["bug=hash-order", "nodes=9"];
    let report = run_sweep(3, &nondeterministic);
    assert_eq!(report.verdict, Status::Nondeterministic);
    let divergence = report.scenarios[0].divergence.as_ref().unwrap();
    for event in &divergence.events {
        assert!(event.as_ref().unwrap().ends_with(": 7"), "{event:?}");
    }
    assert_contains(&report, "two runs of seed 0 differ");
    assert_contains(&report, "the first event that differs");
    let replayed = replay_seed(load_toy(&nondeterministic), 0, ReplayOptions::default());
    assert_eq!(replayed.get_status(), Status::Nondeterministic);
}

#[test]
fn divergence_search_has_same_stack_size_as_sweep() {
    let report = run_sweep(1, &["bug=deep-hash-order", "nodes=9"]);
    assert_contains(&report, "the first event that differs");
}

#[test]
fn real_clock_in_message_is_reported() {
    let report = run_sweep(1, &["bug=clock-in-message"]);
    assert_eq!(report.verdict, Status::Nondeterministic);
    assert_contains(&report, "the first event that differs");
}
