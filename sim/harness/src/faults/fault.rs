//! One fault of a plan.

use std::time::Duration;

use seedfall_contract::text::duration;
use seedfall_contract::{Ratio, Time};
use seedfall_kernel::fs::DiskState;
use serde::{Deserialize, Serialize};

use super::kind::FaultKind;
use super::target::Target;

/// One fault of a plan. It has no effect if its targets resolve to no node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// When the fault is injected or, with a trigger, starts to wait for it. A time during the
    /// setup means the end of the setup.
    pub at: Time,
    /// The probe hits on which the fault is injected.
    pub trigger: Option<Trigger>,
    /// What the fault does.
    pub action: FaultAction,
    /// The nodes that it affects.
    pub targets: Vec<Target>,
    /// The time from injection to healing. The end of the fault phase heals it at the latest.
    pub duration: Duration,
    /// Whether the fault ignores `duration`, and heals only after the other servers have passed the
    /// liveness check. This applies to a fault that stops one server or partitions it from all other
    /// servers, within the limit of [`Promise::outsiders`](seedfall_kernel::Promise::outsiders).
    pub is_permanent: bool,
}

impl Fault {
    /// Creates a fault on one target at a fixed time. A [`FaultKind`] converts to an action with
    /// default parameters.
    pub fn new(
        at: Time,
        action: impl Into<FaultAction>,
        target: Target,
        duration: Duration,
    ) -> Fault {
        Fault {
            at,
            trigger: None,
            action: action.into(),
            targets: vec![target],
            duration,
            is_permanent: false,
        }
    }

    /// Returns the kind of the fault's action.
    pub fn kind(&self) -> FaultKind {
        self.action.kind()
    }

    /// Returns which unsynced changes survive, if the fault is a power loss.
    pub fn get_disk_state(&self) -> DiskState {
        match self.action {
            FaultAction::PowerLoss(state) => state,
            _ => DiskState::Random,
        }
    }

    /// Returns the parameters of a link fault.
    pub fn link(&self) -> Option<&LinkFault> {
        match &self.action {
            FaultAction::Link(link) => Some(link),
            _ => None,
        }
    }

    /// Returns the parameters of a link fault, for editing.
    pub fn link_mut(&mut self) -> Option<&mut LinkFault> {
        match &mut self.action {
            FaultAction::Link(link) => Some(link),
            _ => None,
        }
    }

    /// Returns the targets, then the peers of a link fault.
    pub fn iter_targets_and_peers(&self) -> impl Iterator<Item = &Target> {
        self.targets
            .iter()
            .chain(self.link().into_iter().flat_map(|link| &link.peers))
    }

    /// Returns the targets, then the peers of a link fault, for editing.
    pub fn iter_targets_and_peers_mut(&mut self) -> impl Iterator<Item = &mut Target> {
        let peers = match &mut self.action {
            FaultAction::Link(link) => link.peers.as_mut_slice(),
            _ => &mut [],
        };
        self.targets.iter_mut().chain(peers)
    }

    /// Returns the delay of a link fault or the offset of a clock jump, if the action has one.
    pub fn delay_mut(&mut self) -> Option<&mut Duration> {
        match &mut self.action {
            FaultAction::ClockJump { offset, .. } => Some(offset),
            FaultAction::Link(link) => link.effect.delay_mut(),
            _ => None,
        }
    }
}

/// What a fault does. [`FaultKind`] describes each variant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "FaultKind describes the variants")]
pub enum FaultAction {
    Crash,
    PowerLoss(DiskState),
    ClusterPowerLoss,
    Pause,
    ClientCrash,
    ClientPause,
    Link(LinkFault),
    ClockJump { offset: Duration, is_backward: bool },
    DiskStall,
    FailedSync,
    DiskFull,
    Corruption,
    ReadError,
    ShortWrite,
}

impl FaultAction {
    /// Returns the action's kind.
    pub fn kind(&self) -> FaultKind {
        match self {
            FaultAction::Crash => FaultKind::Crash,
            FaultAction::PowerLoss(_) => FaultKind::PowerLoss,
            FaultAction::ClusterPowerLoss => FaultKind::ClusterPowerLoss,
            FaultAction::Pause => FaultKind::Pause,
            FaultAction::ClientCrash => FaultKind::ClientCrash,
            FaultAction::ClientPause => FaultKind::ClientPause,
            FaultAction::Link(link) => link.effect.kind(),
            FaultAction::ClockJump { .. } => FaultKind::ClockJump,
            FaultAction::DiskStall => FaultKind::DiskStall,
            FaultAction::FailedSync => FaultKind::FailedSync,
            FaultAction::DiskFull => FaultKind::DiskFull,
            FaultAction::Corruption => FaultKind::Corruption,
            FaultAction::ReadError => FaultKind::ReadError,
            FaultAction::ShortWrite => FaultKind::ShortWrite,
        }
    }

    /// Creates an action of `kind`, with whichever of the parameters that kind has.
    pub(super) fn from_parameters(
        kind: FaultKind,
        delay: Duration,
        is_ordered: bool,
        is_backward: bool,
    ) -> FaultAction {
        let link = |effect| FaultAction::Link(LinkFault::new(effect));
        match kind {
            FaultKind::Crash => FaultAction::Crash,
            FaultKind::PowerLoss => FaultAction::PowerLoss(DiskState::Random),
            FaultKind::ClusterPowerLoss => FaultAction::ClusterPowerLoss,
            FaultKind::Pause => FaultAction::Pause,
            FaultKind::ClientCrash => FaultAction::ClientCrash,
            FaultKind::ClientPause => FaultAction::ClientPause,
            FaultKind::Partition => link(LinkEffect::Partition),
            FaultKind::OneWayPartition => link(LinkEffect::OneWayPartition),
            FaultKind::SlowLink => link(LinkEffect::SlowLink { delay }),
            FaultKind::Clog => link(LinkEffect::Clog),
            FaultKind::Loss => link(LinkEffect::Loss),
            FaultKind::Duplication => link(LinkEffect::Duplication { delay, is_ordered }),
            FaultKind::Reordering => link(LinkEffect::Reordering { delay, is_ordered }),
            FaultKind::ClockJump => FaultAction::ClockJump {
                offset: delay,
                is_backward,
            },
            FaultKind::DiskStall => FaultAction::DiskStall,
            FaultKind::FailedSync => FaultAction::FailedSync,
            FaultKind::DiskFull => FaultAction::DiskFull,
            FaultKind::Corruption => FaultAction::Corruption,
            FaultKind::ReadError => FaultAction::ReadError,
            FaultKind::ShortWrite => FaultAction::ShortWrite,
        }
    }
}

/// The action of a kind with zero delays, on every message to and from every other node.
impl From<FaultKind> for FaultAction {
    fn from(kind: FaultKind) -> FaultAction {
        FaultAction::from_parameters(kind, Duration::ZERO, false, false)
    }
}

impl From<LinkFault> for FaultAction {
    fn from(link: LinkFault) -> FaultAction {
        FaultAction::Link(link)
    }
}

/// The parameters of a fault on the links between its targets and its peers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkFault {
    /// What happens to an affected message.
    pub effect: LinkEffect,
    /// The other ends of the links. An empty list means every other node.
    pub peers: Vec<Target>,
    /// The probability that a message on one of the links is affected.
    pub probability: Ratio,
    /// Whether only messages from the targets are affected. A partition's kind sets its direction.
    pub is_outbound: bool,
}

impl LinkFault {
    /// Creates a fault that affects every message to and from every other node.
    pub fn new(effect: LinkEffect) -> LinkFault {
        LinkFault {
            effect,
            peers: Vec::new(),
            probability: Ratio::ALL,
            is_outbound: false,
        }
    }

    /// Returns whether messages to the targets are unaffected.
    pub fn is_one_way(&self) -> bool {
        match self.effect {
            LinkEffect::Partition => false,
            LinkEffect::OneWayPartition => true,
            _ => self.is_outbound,
        }
    }
}

/// What a link fault does to a message. With `is_ordered`, each affected message or duplicate is
/// exactly `delay` late, so they keep their order. Otherwise `delay` is the maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "FaultKind describes the variants")]
pub enum LinkEffect {
    Partition,
    OneWayPartition,
    SlowLink { delay: Duration },
    Clog,
    Loss,
    Duplication { delay: Duration, is_ordered: bool },
    Reordering { delay: Duration, is_ordered: bool },
}

impl LinkEffect {
    fn kind(self) -> FaultKind {
        match self {
            LinkEffect::Partition => FaultKind::Partition,
            LinkEffect::OneWayPartition => FaultKind::OneWayPartition,
            LinkEffect::SlowLink { .. } => FaultKind::SlowLink,
            LinkEffect::Clog => FaultKind::Clog,
            LinkEffect::Loss => FaultKind::Loss,
            LinkEffect::Duplication { .. } => FaultKind::Duplication,
            LinkEffect::Reordering { .. } => FaultKind::Reordering,
        }
    }

    fn delay_mut(&mut self) -> Option<&mut Duration> {
        match self {
            LinkEffect::SlowLink { delay }
            | LinkEffect::Duplication { delay, .. }
            | LinkEffect::Reordering { delay, .. } => Some(delay),
            _ => None,
        }
    }

    /// Returns the effect's delay, or zero if it has none.
    pub(super) fn delay(mut self) -> Duration {
        self.delay_mut().map_or(Duration::ZERO, |delay| *delay)
    }

    pub(super) fn is_ordered(self) -> bool {
        matches!(
            self,
            LinkEffect::Duplication {
                is_ordered: true,
                ..
            } | LinkEffect::Reordering {
                is_ordered: true,
                ..
            }
        )
    }
}

/// Injects a fault on the next hits of a probe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    /// The name of the probe, or [`Trigger::RARE`].
    pub probe: String,
    /// How many further hits, of any probe, to wait for after a hit of `probe`. Only those count
    /// that the same node makes, or another node while it handles a message from that one. The
    /// last of them is the hit that the fault's targets refer to.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub steps: u32,
    /// The time from a hit to the injection.
    #[serde(default, with = "duration", skip_serializing_if = "Duration::is_zero")]
    pub delay: Duration,
    /// The number of hits on which the fault is injected.
    #[serde(default = "default_times")]
    pub times: u32,
    /// The number of hits that are ignored before those.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skip: u32,
}

impl Trigger {
    /// Stands for any probe that has had few hits so far. A plan cannot know which rare paths its
    /// run takes, so the run chooses a probe and [reports its choice](crate::RunResult::faults).
    /// Faults with equal `at` choose the same hit.
    pub const RARE: &str = "any-rare-probe";

    /// Creates a trigger that fires once, `delay` after the next hit of `probe`.
    pub fn once(probe: &str, delay: Duration) -> Trigger {
        Trigger {
            probe: probe.to_owned(),
            steps: 0,
            delay,
            times: 1,
            skip: 0,
        }
    }
}

fn default_times() -> u32 {
    1
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
