//! Rules that drop, delay or duplicate the messages on a set of links.

use std::time::Duration;

use seedfall_contract::{NodeId, Ratio, Time, micros};

use super::node_set::NodeSet;
use crate::random::Random;
use crate::schedule::ChoiceKind;

/// Applies an effect to messages between `nodes` and `peers` at the time that they are sent.
#[derive(Clone, Debug)]
pub struct LinkRule {
    /// The reason that the trace gives for a message that this rule drops.
    pub name: &'static str,
    /// One end of the links.
    pub nodes: NodeSet,
    /// The other end of the links.
    pub peers: NodeSet,
    /// Whether only messages from `nodes` to `peers` are affected.
    pub is_one_way: bool,
    /// What happens to an affected message.
    pub effect: LinkRuleEffect,
    /// The probability that a message on one of the links is affected.
    pub probability: Ratio,
    /// The source of the rule's random choices.
    pub random: Random,
}

/// What a [`LinkRule`] does to a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkRuleEffect {
    /// Drops the message, unless both of its ends are in both sets and so on the same side.
    Partition,
    /// Drops the message.
    Drop,
    /// Adds to the message's latency.
    Delay(ExtraDelay),
    /// Holds the message until this time, after which it takes its normal latency.
    HoldUntil(Time),
    /// Delivers a second copy, later than the first.
    Duplicate(ExtraDelay),
}

/// The distribution of an added delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtraDelay {
    /// Always this value, which preserves the order of messages.
    Fixed(Duration),
    /// Log-uniform between 1/32 of this value and this value.
    UpTo(Duration),
}

impl LinkRule {
    /// Decides whether the rule affects a message on one of its links. If so, returns the delay of
    /// the message or of its duplicate, which is at least a microsecond.
    pub(super) fn choose_delay(
        &mut self,
        choose: impl FnOnce(ChoiceKind, u64, u64) -> u64,
    ) -> Option<Duration> {
        let (kind, delay) = match self.effect {
            LinkRuleEffect::Delay(delay) => (ChoiceKind::Delay, delay),
            LinkRuleEffect::Duplicate(delay) => (ChoiceKind::Duplicate, delay),
            _ => (ChoiceKind::Hit, ExtraDelay::Fixed(Duration::ZERO)),
        };
        let (ExtraDelay::Fixed(max) | ExtraDelay::UpTo(max)) = delay;
        let (max, is_certain) = (micros(max).max(1), self.probability == Ratio::ALL);
        let sampled = match delay {
            ExtraDelay::Fixed(_) if is_certain => return Some(Duration::from_micros(max)),
            _ if !is_certain && !self.random.chance(self.probability) => 0,
            ExtraDelay::Fixed(_) => max,
            ExtraDelay::UpTo(_) => self.random.magnitude(max / 32..=max).max(1),
        };
        let chosen = choose(kind, max, sampled);
        (chosen > 0).then(|| Duration::from_micros(chosen))
    }

    #[inline]
    pub(super) fn covers_link(&self, sender: NodeId, receiver: NodeId) -> bool {
        let is_outbound = self.nodes.contains(sender) && self.peers.contains(receiver);
        let is_inbound = self.nodes.contains(receiver) && self.peers.contains(sender);
        let is_same_side = self.is_partition() && is_outbound && is_inbound;
        !is_same_side && (is_outbound || (is_inbound && !self.is_one_way))
    }

    #[inline]
    pub(super) fn is_partition(&self) -> bool {
        self.effect == LinkRuleEffect::Partition
    }
}
