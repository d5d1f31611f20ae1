//! Choices, as plans and reports hold them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seedfall_contract::text::duration;
use seedfall_contract::{NodeId, Time};
use serde::{Deserialize, Serialize};

use crate::clock::{EPOCH_MICROS, UNIT_RATE};

/// What a [`Choice`] decides, the unit of its value, and its default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChoiceKind {
    /// The microseconds that a message takes beyond its link's minimum. The default is 0.
    Latency,
    /// Whether a link fault with a probability drops or holds a message. The default is 0, for no.
    Hit,
    /// The microseconds by which a link fault delays a message. The default is 0.
    Delay,
    /// The microseconds after which a link fault repeats a message. The default is 0, for never.
    Duplicate,
    /// The microseconds that a sync takes. The default is the mean.
    Sync,
    /// The rate of a machine's clocks, multiplied by 2^32. The default is exact.
    ClockRate,
    /// The wall time at the start of the run, in microseconds. The default is exact.
    ClockOrigin,
    /// A value of [`Host::choose`](crate::Host::choose). The default is 0.
    Decision,
    /// A random number. It has no neutral value, so its default comes from a stream of the schedule
    /// seed that only choices with the same node and subject share.
    Random,
}

impl ChoiceKind {
    /// Returns whether values of this kind are microseconds.
    pub fn is_duration(self) -> bool {
        use ChoiceKind::*;
        matches!(self, Latency | Delay | Duplicate | Sync)
    }
}

/// The value of one decision. The other four fields are its identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The node that sends, syncs or decides.
    pub node: NodeId,
    /// What is decided.
    pub kind: ChoiceKind,
    /// What it is decided about, such as `AppendEntries to server-1` or a range of numbers.
    pub subject: Arc<str>,
    /// The number of earlier choices with the same node, kind and subject.
    pub index: u32,
    /// The value. A run clamps it to the range that its settings allow.
    pub value: u64,
}

/// Describes the choice as something that its node does.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (subject, value, number) = (&self.subject, self.value, u64::from(self.index) + 1);
        let length = duration::format(Duration::from_micros(value));
        match self.kind {
            ChoiceKind::Latency => write!(f, "{subject} (no. {number}) is {length} late"),
            ChoiceKind::Hit => write!(f, "{subject} (no. {number}) is hit by a link fault"),
            ChoiceKind::Delay => write!(f, "{subject} (no. {number}) is delayed by {length}"),
            ChoiceKind::Duplicate => {
                write!(f, "{subject} (no. {number}) arrives again {length} later")
            }
            ChoiceKind::Sync => write!(f, "sync no. {number} takes {length}"),
            ChoiceKind::ClockRate => {
                let error_ppm = value.abs_diff(UNIT_RATE).saturating_mul(1_000_000) / UNIT_RATE;
                let direction = if value > UNIT_RATE { "fast" } else { "slow" };
                write!(f, "clock runs {error_ppm} ppm {direction}")
            }
            ChoiceKind::ClockOrigin => {
                let offset = duration::format(Duration::from_micros(value.abs_diff(EPOCH_MICROS)));
                let direction = if value > EPOCH_MICROS {
                    "ahead"
                } else {
                    "behind"
                };
                write!(f, "wall clock is {offset} {direction}")
            }
            ChoiceKind::Decision => write!(f, "{subject} (no. {number}) is {value}"),
            ChoiceKind::Random => write!(f, "random {subject} (no. {number}) is {value}"),
        }
    }
}

/// The choices that a plan fixes. With the default value, a run samples every choice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    /// Whether a choice that is not in `overrides` has its [default](ChoiceKind), or is sampled.
    pub uses_defaults: bool,
    /// The fixed choices. One that the run does not reach has no effect.
    pub overrides: Vec<Choice>,
}

/// A choice that a run made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordedChoice {
    /// When it was made.
    pub time: Time,
    /// Whether its value is the default.
    pub is_default: bool,
    /// The choice.
    pub choice: Choice,
}
