//! The network: decides when a message arrives and how many times.

mod node_set;
mod rule;

use std::collections::BTreeSet;
use std::time::Duration;

use seedfall_contract::{NodeId, Ratio, SettingError, Settings, Time, micros};

pub use self::node_set::NodeSet;
pub use self::rule::{ExtraDelay, LinkRule, LinkRuleEffect};
use crate::digest::Digest;
use crate::notification::FaultId;
use crate::random::Random;
use crate::schedule::ChoiceKind;

/// The distribution of message latencies.
#[derive(Clone, Debug, Default)]
pub struct NetworkConfig {
    /// The minimum latency.
    pub min_latency: Duration,
    /// Each link adds a constant that is at most this.
    pub max_link_offset: Duration,
    /// Each message adds a uniform sample that is at most this.
    pub max_jitter: Duration,
    /// The probability that a message also has a tail latency.
    pub tail_probability: Ratio,
    /// The maximum tail latency.
    pub max_tail_latency: Duration,
}

impl NetworkConfig {
    pub(crate) fn read(settings: &Settings) -> Result<NetworkConfig, SettingError> {
        let read_duration = |key, default_micros, min_micros| {
            let range = Duration::from_micros(min_micros)..=Duration::from_hours(1);
            settings.duration(key, Duration::from_micros(default_micros), range)
        };
        Ok(NetworkConfig {
            min_latency: read_duration("latency", 200, 1)?,
            max_link_offset: read_duration("spread", 40, 0)?,
            max_jitter: read_duration("jitter", 60, 0)?,
            tail_probability: settings.ratio(
                "tail_chance",
                Ratio::per_million(2_000),
                Ratio::ALL,
            )?,
            max_tail_latency: read_duration("tail", 30_000, 0)?,
        })
    }
}

/// A [`NetworkConfig`] in the units that sampling uses.
#[derive(Default)]
struct LatencyModel {
    min_micros: u64,
    max_link_offset_micros: u64,
    max_jitter_micros: u64,
    max_tail_micros: u64,
    /// The tail probability, multiplied by 2^32.
    tail_threshold: u64,
    /// Link offsets come from a hash with this salt, so no table grows with pairs of nodes.
    link_salt: u64,
}

#[inline(always)]
fn scale_by_high_bits(max: u64, bits: u64) -> u64 {
    (max * (bits >> 32)) >> 32
}

struct ActiveRule {
    id: FaultId,
    rule: LinkRule,
    has_taken_effect: bool,
}

impl ActiveRule {
    fn record_effect(&mut self, on_first_effect: impl FnOnce(FaultId)) {
        if !std::mem::replace(&mut self.has_taken_effect, true) {
            on_first_effect(self.id);
        }
    }
}

/// The result of applying the link rules to a message.
pub(crate) enum Delivery {
    Arrives {
        arrival: Time,
        duplicate_arrival: Option<Time>,
    },
    /// Dropped by the rule with this name.
    Dropped(&'static str),
}

pub(crate) struct Network {
    latency: LatencyModel,
    /// In the order in which they were added, which is the order in which they apply.
    rules: Vec<ActiveRule>,
    /// Whether a [back end](crate::backend) adds latencies and applies partitions.
    is_delegated: bool,
    last_delayed_arrival: Time,
}

impl Network {
    pub fn new(config: &NetworkConfig, schedule_seed: u64) -> Network {
        let latency = LatencyModel {
            min_micros: micros(config.min_latency),
            max_link_offset_micros: micros(config.max_link_offset),
            max_jitter_micros: micros(config.max_jitter),
            max_tail_micros: micros(config.max_tail_latency),
            tail_threshold: config.tail_probability.of(1 << 32),
            link_salt: Digest::of(&schedule_seed) | 1,
        };
        Network {
            latency,
            rules: Vec::new(),
            is_delegated: false,
            last_delayed_arrival: Time::ZERO,
        }
    }

    /// Leaves latencies and partitions to a back end. Other rules still apply here.
    pub fn delegate(&mut self) {
        self.latency = LatencyModel::default();
        self.is_delegated = true;
    }

    /// Returns the minimum latency of a link, in microseconds.
    #[inline(always)]
    pub fn get_min_latency(&self, sender: NodeId, receiver: NodeId) -> u64 {
        let model = &self.latency;
        let link_hash = (sender.code() << 16 | receiver.code()).wrapping_mul(model.link_salt);
        model.min_micros + scale_by_high_bits(model.max_link_offset_micros, link_hash)
    }

    /// Samples the microseconds that a message takes beyond the minimum.
    #[inline(always)]
    pub fn sample_extra_latency(&self, random: &mut Random) -> u64 {
        let (model, bits) = (&self.latency, random.bits());
        let jitter = scale_by_high_bits(model.max_jitter_micros + 1, bits);
        if u64::from(bits as u32) < model.tail_threshold {
            std::hint::cold_path();
            return jitter + random.magnitude(model.max_tail_micros / 64..=model.max_tail_micros);
        }
        jitter
    }

    /// Returns the largest result of [`Network::sample_extra_latency`].
    pub fn get_max_extra_latency(&self) -> u64 {
        let model = &self.latency;
        model.max_jitter_micros + u64::from(model.tail_threshold > 0) * model.max_tail_micros
    }

    pub fn add_rule(&mut self, id: FaultId, rule: LinkRule) {
        self.rules.push(ActiveRule {
            id,
            rule,
            has_taken_effect: false,
        });
    }

    pub fn remove_rule(&mut self, id: FaultId) {
        self.rules.retain(|active| active.id != id);
    }

    #[inline]
    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Applies the rules to a message that is sent at `now` and would arrive at `normal_arrival`.
    /// `choose` returns the value of a choice, given its kind, its maximum and its sampled value.
    pub fn apply_rules(
        &mut self,
        (sender, receiver): (NodeId, NodeId),
        now: Time,
        normal_arrival: Time,
        mut choose: impl FnMut(ChoiceKind, u64, u64) -> u64,
        mut on_first_effect: impl FnMut(FaultId),
    ) -> Delivery {
        let (mut arrival, mut duplicate_arrival) = (normal_arrival, None);
        // A node's messages to itself do not cross the network.
        for active in self.rules.iter_mut().filter(|_| sender != receiver) {
            let rule = &mut active.rule;
            if (self.is_delegated && rule.is_partition()) || !rule.covers_link(sender, receiver) {
                continue;
            }
            let Some(delay) = rule.choose_delay(&mut choose) else {
                continue;
            };
            active.record_effect(&mut on_first_effect);
            match active.rule.effect {
                LinkRuleEffect::Partition | LinkRuleEffect::Drop => {
                    return Delivery::Dropped(active.rule.name);
                }
                LinkRuleEffect::Delay(_) => arrival = arrival + delay,
                LinkRuleEffect::HoldUntil(release) => {
                    arrival = arrival.max(release + (normal_arrival - now));
                }
                LinkRuleEffect::Duplicate(_) => duplicate_arrival = Some(arrival + delay),
            }
        }
        let last_arrival = arrival.max(duplicate_arrival.unwrap_or(arrival));
        if last_arrival > normal_arrival {
            self.last_delayed_arrival = self.last_delayed_arrival.max(last_arrival);
        }
        Delivery::Arrives {
            arrival,
            duplicate_arrival,
        }
    }

    /// Returns the latest arrival time of any message that a rule delayed or duplicated.
    pub fn get_last_delayed_arrival(&self) -> Time {
        self.last_delayed_arrival
    }

    /// Returns the directed links between `nodes` that a partition covers.
    pub fn list_partitioned_links(&self, nodes: &[NodeId]) -> BTreeSet<(NodeId, NodeId)> {
        let mut links = BTreeSet::new();
        let rules = self.rules.iter().map(|active| &active.rule);
        for rule in rules.filter(|rule| rule.is_partition()) {
            for &sender in nodes {
                let receivers = nodes.iter().filter(|node| rule.covers_link(sender, **node));
                links.extend(receivers.map(|receiver| (sender, *receiver)));
            }
        }
        links
    }

    /// Records that the first partition covering the link took effect, and returns its name.
    pub fn record_partition_effect(
        &mut self,
        (sender, receiver): (NodeId, NodeId),
        on_first_effect: impl FnOnce(FaultId),
    ) -> Option<&'static str> {
        let mut rules = self.rules.iter_mut();
        let active =
            rules.find(|it| it.rule.is_partition() && it.rule.covers_link(sender, receiver))?;
        active.record_effect(on_first_effect);
        Some(active.rule.name)
    }

    pub fn reseed(&mut self, schedule_seed: u64) {
        for active in &mut self.rules {
            active.rule.random = Random::new(schedule_seed, "link-rule", active.id.0.into());
        }
    }
}
