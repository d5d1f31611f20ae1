//! The parameters of a [`Runtime`](crate::Runtime).

use seedfall_contract::{SettingError, Settings};

use crate::clock::ClockConfig;
use crate::network::NetworkConfig;
use crate::schedule::Choices;
use crate::storage::DiskConfig;

/// The `network`, `disk` and `clock` tables of a scenario.
#[derive(Clone, Debug)]
pub struct HardwareConfig {
    /// Message latencies.
    pub network: NetworkConfig,
    /// Sync latencies and durability rules.
    pub disk: DiskConfig,
    /// Bounds on clock errors.
    pub clock: ClockConfig,
}

impl HardwareConfig {
    /// Reads the three tables from `settings`.
    pub fn read(settings: &Settings) -> Result<HardwareConfig, SettingError> {
        Ok(HardwareConfig {
            network: NetworkConfig::read(&settings.table("network"))?,
            disk: DiskConfig::read(&settings.table("disk"))?,
            clock: ClockConfig::read(&settings.table("clock"))?,
        })
    }
}

impl Default for HardwareConfig {
    fn default() -> HardwareConfig {
        HardwareConfig::read(&Settings::default()).expect("the defaults are within their bounds")
    }
}

/// The nodes, hardware and declared names of one run.
#[derive(Clone, Debug)]
pub struct RuntimeConfig {
    /// The number of servers.
    pub server_count: u16,
    /// The number of clients.
    pub client_count: u16,
    /// The network, disks and clocks.
    pub hardware: HardwareConfig,
    /// The seed of latencies, clock errors and the nodes' own random numbers.
    pub schedule_seed: u64,
    /// The choices that do not come from `schedule_seed`.
    pub choices: Choices,
    /// Whether to record choices for [`Runtime::take_choices`](crate::Runtime::take_choices).
    pub records_choices: bool,
    /// The names that [`Host::probe`](crate::Host::probe) accepts, besides the kernel's own.
    pub probe_names: Vec<&'static str>,
    /// The names that [`Host::mutated`](crate::Host::mutated) accepts.
    pub mutation_names: Vec<&'static str>,
    /// The index in `mutation_names` of the enabled mutation.
    pub enabled_mutation_index: Option<usize>,
}

impl RuntimeConfig {
    /// Returns a configuration with default hardware, seed 0, and no probe or mutation.
    pub fn new(server_count: u16, client_count: u16) -> RuntimeConfig {
        RuntimeConfig {
            server_count,
            client_count,
            hardware: HardwareConfig::default(),
            schedule_seed: 0,
            choices: Choices::default(),
            records_choices: false,
            probe_names: Vec::new(),
            mutation_names: Vec::new(),
            enabled_mutation_index: None,
        }
    }
}
