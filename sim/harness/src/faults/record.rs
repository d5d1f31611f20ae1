//! The stored form of a fault, in pins and in a scenario's `[[script]]`.

use std::ops::Not;
use std::time::Duration;

use seedfall_contract::text::duration;
use seedfall_contract::{Ratio, Time};
use seedfall_kernel::fs::DiskState;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::fault::{Fault, FaultAction, LinkEffect, Trigger};
use super::kind::FaultKind;
use super::target::Target;

/// One flat table for every kind. The field names are part of the stored formats. A field that the
/// kind does not have is ignored.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a fault")]
struct FaultRecord {
    at: Time,
    #[serde(default, rename = "on", skip_serializing_if = "Option::is_none")]
    trigger: Option<Trigger>,
    kind: FaultKind,
    targets: Vec<Target>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    peers: Vec<Target>,
    #[serde(rename = "lasts", with = "duration")]
    duration: Duration,
    #[serde(
        default = "default_probability",
        rename = "share",
        skip_serializing_if = "is_certain"
    )]
    probability: Ratio,
    /// The delay of a link fault, or the offset of a clock jump.
    #[serde(
        default,
        rename = "by",
        with = "duration",
        skip_serializing_if = "Duration::is_zero"
    )]
    delay: Duration,
    #[serde(default, rename = "outbound", skip_serializing_if = "Not::not")]
    is_outbound: bool,
    #[serde(default, rename = "in_order", skip_serializing_if = "Not::not")]
    is_ordered: bool,
    #[serde(default, rename = "backward", skip_serializing_if = "Not::not")]
    is_backward: bool,
    #[serde(default, rename = "stays", skip_serializing_if = "Not::not")]
    is_permanent: bool,
    /// The text of a power loss's [`DiskState`], unless that is the default.
    #[serde(default, rename = "unsynced", skip_serializing_if = "Option::is_none")]
    disk_state: Option<String>,
}

fn default_probability() -> Ratio {
    Ratio::ALL
}

fn is_certain(probability: &Ratio) -> bool {
    *probability == Ratio::ALL
}

impl Serialize for Fault {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (link, effect) = (self.link(), self.link().map(|link| link.effect));
        let (delay, is_backward) = match self.action {
            FaultAction::ClockJump {
                offset,
                is_backward,
            } => (offset, is_backward),
            _ => (effect.map_or(Duration::ZERO, LinkEffect::delay), false),
        };
        let record = FaultRecord {
            at: self.at,
            trigger: self.trigger.clone(),
            kind: self.kind(),
            targets: self.targets.clone(),
            peers: link.map(|link| link.peers.clone()).unwrap_or_default(),
            duration: self.duration,
            probability: link.map_or(Ratio::ALL, |link| link.probability),
            delay,
            is_outbound: link.is_some_and(|link| link.is_outbound),
            is_ordered: effect.is_some_and(LinkEffect::is_ordered),
            is_backward,
            is_permanent: self.is_permanent,
            disk_state: Some(self.get_disk_state())
                .filter(|state| *state != DiskState::Random)
                .map(|state| state.to_string()),
        };
        record.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Fault {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Fault, D::Error> {
        let record = FaultRecord::deserialize(deserializer)?;
        let (kind, delay) = (record.kind, record.delay);
        let mut fault = Fault {
            at: record.at,
            trigger: record.trigger,
            action: FaultAction::from_parameters(
                kind,
                delay,
                record.is_ordered,
                record.is_backward,
            ),
            targets: record.targets,
            duration: record.duration,
            is_permanent: record.is_permanent,
        };
        if let Some(link) = fault.link_mut() {
            link.peers = record.peers;
            link.probability = record.probability;
            link.is_outbound = record.is_outbound;
        }
        if let (FaultAction::PowerLoss(state), Some(text)) = (&mut fault.action, record.disk_state)
        {
            *state = text.parse().map_err(serde::de::Error::custom)?;
        }
        Ok(fault)
    }
}
