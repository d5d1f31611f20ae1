//! The settings and the pacing that the workloads of embedded engines share.
//!
//! The clients act in bursts that begin at multiples of `interval`, so that their requests overlap
//! although a run has few of them.

use std::time::Duration;

use seedfall_contract::engine::{
    EngineParameters, EngineRequest, MAX_VALUE_BYTES, MIN_KEY_BYTES, MIN_VALUE_BYTES,
};
use seedfall_contract::{Ratio, Request, SettingError, Settings, Time, micros};
use seedfall_kernel::{Random, Turn};

#[derive(Clone, Copy, Debug)]
pub(crate) struct EngineLoad {
    pub client_count: u16,
    /// It has no transactions, and the shortest keys.
    pub parameters: EngineParameters,
    pub max_value_bytes: u64,
    interval: Duration,
    reopen_probability: Ratio,
    maintenance_probability: Ratio,
}

impl EngineLoad {
    pub fn configure(settings: &Settings) -> Result<EngineLoad, SettingError> {
        let read_ratio = |key| settings.ratio(key, Ratio::percent(0), Ratio::ALL);
        let lengths = MIN_VALUE_BYTES as i64..=MAX_VALUE_BYTES as i64;
        let intervals = Duration::from_millis(1)..=Duration::from_hours(1);
        let max_value_bytes = settings.integer("value_bytes", 4096, lengths)?;
        Ok(EngineLoad {
            client_count: settings.integer("clients", 2, 1..=128)?,
            max_value_bytes,
            interval: settings.duration("interval", Duration::from_millis(250), intervals)?,
            reopen_probability: read_ratio("reopens")?,
            maintenance_probability: read_ratio("maintenance")?,
            parameters: EngineParameters {
                options_seed: settings.integer("options_seed", 0, 0..=i64::MAX)?,
                has_transactions: false,
                max_key_bytes: MIN_KEY_BYTES,
                max_commit_bytes: max_value_bytes,
                compressible_percent: read_ratio("compressible")?.of(100),
                errors_before_reopen: settings.integer("errors_before_reopen", 1, 1..=100)?,
            },
        })
    }

    pub fn sample_value_length(&self, random: &mut Random) -> u64 {
        random.magnitude(MIN_VALUE_BYTES..=self.max_value_bytes)
    }

    /// Returns a reopen or a maintenance request, each with its probability.
    pub fn sample_exclusive_request(&self, random: &mut Random) -> Option<Request> {
        match random.chance(self.reopen_probability) {
            true => Some(EngineRequest::Reopen.encode()),
            false => (random.chance(self.maintenance_probability))
                .then(|| EngineRequest::Maintain.encode()),
        }
    }

    pub fn sample_start(&self, turn: Turn, random: &mut Random) -> Time {
        match random.one_in(2) {
            true => turn.now,
            false => Time((turn.now.0 + 1).next_multiple_of(micros(self.interval))),
        }
    }
}
