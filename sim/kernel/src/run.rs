//! The record of a finished run, from which systems and workloads compute their metrics.

use std::time::Duration;

use seedfall_contract::{Operation, Time};

/// One point of a time series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The name of the series.
    pub name: &'static str,
    /// The true time.
    pub time: Time,
    /// The value.
    pub value: i64,
}

/// What happened in a finished run.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The configured end of the fault phase.
    pub duration: Duration,
    /// The total simulated time.
    pub simulated_time: Duration,
    /// The number of events that nodes handled.
    pub event_count: u64,
    /// The number of messages that were delivered.
    pub message_count: u64,
    /// The clients' operations, in order of invocation.
    pub history: Vec<Operation>,
    /// The name and hit count of every declared probe.
    pub probe_hits: Vec<(&'static str, u64)>,
    /// The workload's [series](crate::Generator::series), then the points that nodes recorded with
    /// [`Host::sample`](crate::Host::sample).
    pub samples: Vec<Sample>,
}

impl Run {
    /// Returns how often the probe named `probe` was hit.
    ///
    /// # Panics
    ///
    /// If no such probe is declared.
    #[track_caller]
    pub fn hits(&self, probe: &str) -> u64 {
        match self.probe_hits.iter().find(|(name, _)| *name == probe) {
            Some((_, hit_count)) => *hit_count,
            None => panic!("probe `{probe}` is not declared in System::PROBES"),
        }
    }
}
