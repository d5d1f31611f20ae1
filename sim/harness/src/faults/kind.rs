//! The names of the kinds of fault.

use std::fmt;
use std::str::FromStr;

macro_rules! fault_kinds {
    ($($variant:ident $name:literal $description:literal,)*) => {
        /// A kind of fault: a [`FaultAction`](super::FaultAction) without its parameters.
        ///
        /// The discriminant seeds each fault's random stream, so add new kinds at the end.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum FaultKind {
            $(#[doc = $description] $variant,)*
        }

        impl FaultKind {
            /// Every kind, with its name.
            pub const ALL: &[(&str, FaultKind)] = &[$(($name, FaultKind::$variant),)*];

            /// Returns a one-line description.
            pub fn description(self) -> &'static str {
                match self {
                    $(FaultKind::$variant => $description,)*
                }
            }
        }
    };
}

fault_kinds! {
    Crash "crash" "A server's process is killed and restarted; the page cache survives",
    PowerLoss "power-loss" "A server loses power: unsynced changes are dropped, torn or reordered",
    ClusterPowerLoss "cluster-power-loss" "Every server loses power at once",
    Pause "pause" "A server's process is paused while its clocks keep running",
    ClientCrash "client-crash" "A client is killed during an operation and restarted",
    ClientPause "client-pause" "A client is paused while its clocks keep running",
    Partition "partition" "Links drop every message, in both directions",
    OneWayPartition "one-way-partition" "Links drop every message in one direction",
    SlowLink "slow-link" "Links add a fixed delay to every message",
    Clog "clog" "Links hold their messages, and release them together",
    Loss "loss" "Links drop a fraction of their messages",
    Duplication "duplication" "Links deliver a fraction of their messages twice",
    Reordering "reordering" "Links delay a fraction of their messages, so that later ones overtake them",
    ClockJump "clock-jump" "A wall clock jumps, and jumps back when the fault heals",
    DiskStall "disk-stall" "A disk completes no sync",
    FailedSync "failed-sync" "Syncs fail, and any part of their data may be on disk",
    DiskFull "disk-full" "No file can grow",
    Corruption "corruption" "A few synced bytes are corrupted",
    ReadError "read-error" "Reads of an unmodified program's files fail with EIO",
    ShortWrite "short-write" "Writes to an unmodified program's files write only a prefix",
}

impl FaultKind {
    /// Returns the kind's name in scenarios and reports.
    pub fn name(self) -> &'static str {
        FaultKind::ALL[self as usize].0
    }

    /// Returns whether the kind acts on the links between a fault's targets and its peers.
    pub fn is_link_fault(self) -> bool {
        use FaultKind::*;
        matches!(
            self,
            Partition | OneWayPartition | SlowLink | Clog | Loss | Duplication | Reordering
        )
    }

    /// Returns whether the kind acts only on system calls. [`Disk`](seedfall_kernel::Disk) has no
    /// way to report it.
    pub fn needs_system_calls(self) -> bool {
        matches!(self, FaultKind::ReadError | FaultKind::ShortWrite)
    }

    /// Returns whether the kind can keep a server unavailable during the liveness check.
    pub fn can_be_permanent(self) -> bool {
        use FaultKind::*;
        matches!(
            self,
            Crash | PowerLoss | Pause | Partition | OneWayPartition
        )
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for FaultKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match FaultKind::ALL.iter().find(|(name, _)| *name == text) {
            Some((_, kind)) => Ok(*kind),
            None => Err(format!("`{text}` is not a kind of fault")),
        }
    }
}

seedfall_contract::serde_as_text!(FaultKind);
