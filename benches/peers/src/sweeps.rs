//! Sweeps of the built-in scenarios, as users run them: with the digest and every checker on.

use std::num::NonZero;
use std::time::Duration;

use seedfall::harness::{Assignment, Overrides, Scenario, Status, Sweep, SweepReport, Workers};

/// What was simulated.
pub struct Work {
    pub events: u64,
    pub messages: u64,
    pub time: Duration,
}

impl Work {
    /// A sweep runs some seeds twice, and both runs count. It may be too short to meet its
    /// scenario's requirements, but nothing may fail.
    pub fn of(report: &SweepReport) -> Work {
        assert!(report.verdict <= Status::Inconclusive, "{report}");
        let totals = &report.totals;
        let with_reruns = (totals.runs + totals.reruns) as f64 / totals.runs as f64;
        Work {
            events: (totals.events as f64 * with_reruns) as u64,
            messages: (totals.messages as f64 * with_reruns) as u64,
            time: totals.simulated_time.mul_f64(with_reruns),
        }
    }
}

/// Reads `KEY=VALUE` words with spaces between them.
pub fn assignments(words: &str) -> Vec<Assignment> {
    let words = words.split_whitespace();
    words.map(|word| word.parse().unwrap()).collect()
}

/// A built-in scenario with some [`assignments`].
pub fn scenario(name: &str, set: &str) -> Scenario {
    let overrides = Overrides {
        set: assignments(set),
        ..Overrides::default()
    };
    let registry = seedfall::builtin::registry();
    registry.load(name, &overrides).unwrap()
}

pub fn sweep(start: u64, seeds: u64, jobs: usize) -> Sweep {
    Sweep {
        seeds: Some(seeds),
        start,
        workers: Workers {
            jobs: NonZero::new(jobs).unwrap(),
            ..Workers::default()
        },
        ..Sweep::default()
    }
}

/// Sweeps a scenario on one core.
pub fn run(scenario: Scenario, start: u64, seeds: u64) -> Work {
    Work::of(&sweep(start, seeds, 1).run([scenario]).unwrap())
}
