//! The interface of a system under test.

use std::fmt::Debug;
use std::time::Duration;

use seedfall_contract::{Metrics, SettingError, Settings};

use crate::node::{Context, Node};
use crate::probes::Probe;
use crate::run::Run;
use crate::tasks::Io;
use crate::workload::Load;

/// A distributed system under test. The value holds its configuration, and no state of a run.
pub trait System: Sized + 'static {
    /// The messages between its nodes. They are moved, never serialized.
    type Message: Clone + Debug + 'static;
    /// What a workload calls. It implements the client traits that the system supports.
    type Client: 'static;

    /// The system's name in scenarios, which is also the name of its table of settings.
    const NAME: &'static str;
    /// The names that [`Host::mutated`](crate::Host::mutated) accepts.
    const MUTATIONS: &'static [Mutation] = &[];
    /// The names that [`Host::probe`](crate::Host::probe) accepts.
    const PROBES: &'static [Probe] = &[];

    /// Reads the system's table of settings. `load` is the size of the workload.
    fn configure(settings: &Settings, load: Load) -> Result<Self, SettingError>;

    /// Returns the number of servers. The default is 3.
    fn servers(&self) -> u16 {
        3
    }

    /// Starts a server's process, at the start of the run and after every crash. Only the disk is
    /// left from the previous process.
    fn boot(&self, cx: &Context<Self::Message>) -> Box<dyn Node<Self::Message>>;

    /// Starts a client's process.
    fn connect(&self, io: Io<Self::Message>) -> Self::Client;

    /// Returns the system's fault tolerance.
    fn promise(&self) -> Promise {
        Promise::default()
    }

    /// Adds the system's measurements of a finished run to `metrics`.
    fn measure(&self, _run: &Run, _metrics: &mut Metrics) {}
}

/// The fault tolerance that a system claims. Faults stay within these limits.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    /// The maximum number of servers that may stay down or partitioned while the system must be live.
    pub outsiders: u16,
    /// The maximum number of disks that may hold corrupted data at once. A disk counts until its
    /// node calls [`Disk::rebuilt`](crate::Disk::rebuilt).
    pub damaged_disks: u16,
    /// The quiescence period: how long the healed system is idle before and after the final requests.
    pub settle: Duration,
}

impl Default for Promise {
    fn default() -> Promise {
        Promise {
            outsiders: 0,
            damaged_disks: 0,
            settle: Duration::from_millis(500),
        }
    }
}

/// The declaration of a bug that can be enabled, to prove that a checker detects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mutation {
    /// The name in commands and reports.
    pub name: &'static str,
    /// What the system does wrong while the mutation is enabled.
    pub rule: &'static str,
    /// The real system in which the bug occurred, or an empty string.
    pub source: &'static str,
}

impl Mutation {
    /// Declares a mutation with no source.
    pub const fn new(name: &'static str, rule: &'static str) -> Mutation {
        Mutation {
            name,
            rule,
            source: "",
        }
    }

    /// Sets the real system in which the bug occurred.
    pub const fn seen_in(self, source: &'static str) -> Mutation {
        Mutation { source, ..self }
    }
}
