//! The input of a fault generator, and the samplers that the built-in ones share.

use std::time::Duration;

use seedfall_contract::{NodeId, Ratio, SettingError, Settings, Time, micros};
use seedfall_kernel::{Probe, Promise, Random};

use crate::faults::kind::FaultKind;
use crate::faults::target::Target;

/// A longer fault phase gets no more faults than one of this many intervals.
const MAX_INTERVAL_COUNT: u64 = 100_000;

/// The name of the probe that [`Host::lead`](seedfall_kernel::Host::lead) hits.
pub(super) const LEADER_ELECTED: &str = "leader-elected";

/// The `faults` table of a scenario, and the cluster that the faults are for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FaultContext {
    /// The enabled kinds: `faults.kinds` without `faults.except`.
    pub kinds: Vec<FaultKind>,
    /// `faults.gap`: the typical time between faults, and the duration of a short one.
    pub interval: Duration,
    /// `faults.longest`: the maximum duration of a fault, and the maximum delay of a message.
    pub max_duration: Duration,
    /// `faults.jump`: the maximum offset of a clock jump.
    pub max_clock_jump: Duration,
    /// The end of the fault phase.
    pub duration: Duration,
    /// The number of servers.
    pub server_count: u16,
    /// The number of clients.
    pub client_count: u16,
    /// The maximum number of servers that permanent faults may keep unavailable.
    pub max_unavailable_servers: u16,
    /// The probes that the system declares.
    pub system_probes: &'static [Probe],
}

impl FaultContext {
    /// Reads the `faults` table, which is `settings`.
    pub(crate) fn read(
        settings: &Settings,
        duration: Duration,
        (server_count, client_count): (u16, u16),
        promise: Promise,
        system_probes: &'static [Probe],
    ) -> Result<FaultContext, SettingError> {
        let read_duration = |key, default_millis| {
            let range = Duration::from_millis(1)..=Duration::from_hours(24);
            settings.duration(key, Duration::from_millis(default_millis), range)
        };
        let mut kinds = settings.choices("kinds", FaultKind::ALL)?;
        let excluded = settings.choices("except", FaultKind::ALL)?;
        kinds.retain(|kind| !excluded.contains(kind));
        Ok(FaultContext {
            kinds,
            interval: read_duration("gap", 250)?,
            max_duration: read_duration("longest", 4_000)?,
            max_clock_jump: read_duration("jump", 10_000)?,
            duration,
            server_count,
            client_count,
            max_unavailable_servers: promise.outsiders,
            system_probes,
        })
    }

    /// Returns whether `kind` is enabled.
    pub fn is_enabled(&self, kind: FaultKind) -> bool {
        self.kinds.contains(&kind)
    }

    /// Returns the length of the fault phase in intervals, clamped to between 2 and 100,000.
    pub fn interval_count(&self) -> u64 {
        (micros(self.duration) / micros(self.interval)).clamp(2, MAX_INTERVAL_COUNT)
    }

    /// Samples a time uniformly from the fault phase.
    pub fn sample_time(&self, random: &mut Random) -> Time {
        Time(random.below(micros(self.duration)))
    }

    /// Samples a server uniformly.
    pub fn sample_server(&self, random: &mut Random) -> Target {
        Target::Node(NodeId::server(random.below(self.server_count.into()) as u16))
    }

    /// Samples a time in which a failover usually completes: 4 to 8 intervals, and at most
    /// the maximum duration of a fault.
    pub(super) fn sample_failover_time(&self, random: &mut Random) -> Duration {
        sample_duration(self.interval * 8, 2, random).min(self.max_duration)
    }

    pub(super) fn filter_enabled_kinds(&self, kinds: &[FaultKind]) -> Vec<FaultKind> {
        Vec::from_iter(kinds.iter().copied().filter(|kind| self.is_enabled(*kind)))
    }

    /// Samples one of the enabled elements of `kinds`. A repeated element has a higher weight.
    pub(super) fn sample_enabled_kind(
        &self,
        kinds: &[FaultKind],
        random: &mut Random,
    ) -> Option<FaultKind> {
        let enabled = self.filter_enabled_kinds(kinds);
        (!enabled.is_empty()).then(|| *random.pick(&enabled))
    }

    /// Samples, from `percentages`, the probability that a fault of this seed has a trigger. It is
    /// halved for a system that declares no probe.
    pub(super) fn sample_trigger_probability(
        &self,
        percentages: [u32; 4],
        random: &mut Random,
    ) -> Ratio {
        let percentage = *random.pick(&percentages);
        Ratio::percent(percentage / if self.system_probes.is_empty() { 2 } else { 1 })
    }

    /// Divides the fault phase into equal rounds of about `intervals_per_round` intervals each.
    pub(super) fn divide_into_rounds(&self, intervals_per_round: u64) -> Rounds {
        let count = self.interval_count().div_ceil(intervals_per_round);
        Rounds {
            count,
            length_micros: micros(self.duration) / count,
        }
    }
}

/// Equal, consecutive parts of the fault phase.
pub(super) struct Rounds {
    pub count: u64,
    length_micros: u64,
}

impl Rounds {
    /// Samples a time from the first half of the round at `index`.
    pub fn sample_start(&self, index: u64, random: &mut Random) -> Time {
        Time(self.length_micros * index + random.below(self.length_micros / 2))
    }
}

/// Samples a duration log-uniformly between `max / ratio` and `max`, and rounds it down to two
/// significant digits so that reports are readable.
pub(super) fn sample_duration(max: Duration, ratio: u64, random: &mut Random) -> Duration {
    let sample = random
        .magnitude(micros(max).div_ceil(ratio)..=micros(max))
        .max(1);
    let unit = 10_u64.pow(sample.ilog10().saturating_sub(1));
    Duration::from_micros(sample / unit * unit)
}

/// Samples the leader of one of the first few groups, or a server if the system has no leaders.
pub(super) fn sample_leader(random: &mut Random) -> Target {
    Target::LeaderOrServer(random.below(12) as u32)
}
