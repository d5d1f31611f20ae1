//! The settings that bound a run and pace its clients.

use std::time::Duration;

use seedfall_contract::{SettingError, Settings, Time, micros};

#[derive(Clone, Copy, Debug)]
pub(super) struct RunConfig {
    /// `duration`: the end of the fault phase.
    pub duration: Duration,
    /// `patience`: how long a healed system may take to complete a request.
    pub liveness_timeout: Duration,
    /// `workload.think`: the maximum time between two operations of a client.
    pub max_think_time: Duration,
    /// `event_budget`: see [`RunConfig::get_event_limit`].
    event_budget: u64,
}

impl RunConfig {
    /// Reads the settings of a run with `node_count` servers and clients in total.
    pub fn read(settings: &Settings, node_count: u64) -> Result<RunConfig, SettingError> {
        let up_to_hours = |hours| Duration::from_millis(1)..=Duration::from_hours(hours);
        let duration =
            settings.duration("duration", Duration::from_secs(10), up_to_hours(24 * 30))?;
        // Far above any healthy run, and low enough to stop a livelock within seconds.
        let default_budget = 2_000_000 + 1_000 * duration.as_secs() * (node_count + 100);
        let think_range = Duration::ZERO..=Duration::from_hours(1);
        Ok(RunConfig {
            duration,
            liveness_timeout: settings.duration(
                "patience",
                Duration::from_secs(60),
                up_to_hours(24),
            )?,
            event_budget: settings.integer("event_budget", default_budget as i64, 1..=i64::MAX)?,
            max_think_time: settings.table("workload").duration(
                "think",
                Duration::ZERO,
                think_range,
            )?,
        })
    }

    pub fn get_fault_phase_end(&self) -> Time {
        Time::ZERO + self.duration
    }

    /// Returns the maximum number of events up to `now`. A run that waits for a long-delayed message
    /// gets `event_budget` again for each multiple of the normal maximum length of a run.
    pub fn get_event_limit(&self, now: Time) -> u64 {
        let period_count = now.0 / micros(self.duration + self.liveness_timeout * 4) + 1;
        self.event_budget.saturating_mul(period_count)
    }
}
