//! Counters summed over runs, in memory that does not grow with the number of runs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Borrowed from the running build, or owned if it was read from a report.
type Name = Cow<'static, str>;

/// How many items one checker checked without a violation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckedCount {
    /// The number of items.
    pub count: u64,
    /// The plural name of the items. It is empty until the checker has passed a run.
    pub unit: Name,
}

/// Sums over runs. Addition is commutative, so the order of runs and shards does not matter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// The number of seeds that ran.
    pub runs: u64,
    /// The number of seeds with a violation that is not a known failure.
    pub failed: u64,
    /// The number of seeds with a known failure.
    #[serde(default)]
    pub known: u64,
    /// The number of inconclusive seeds.
    pub inconclusive: u64,
    /// The number of seeds that ran twice.
    pub reruns: u64,
    /// The number of seeds whose two runs differed.
    pub diverged: u64,
    /// The simulated time.
    #[serde(rename = "simulated_seconds", with = "as_seconds")]
    pub simulated_time: Duration,
    /// The number of events handled.
    pub events: u64,
    /// The number of messages delivered.
    pub messages: u64,
    /// The wrapping sum of the runs' digests.
    #[serde(with = "as_hexadecimal")]
    pub digest: u64,
    /// How often the mutation's site was reached.
    pub mutation_hits: u64,
    /// What each checker checked.
    #[serde(rename = "judged")]
    pub checked: BTreeMap<Name, CheckedCount>,
    /// How often each enabled fault kind took effect.
    pub faults: BTreeMap<Name, u64>,
    /// How often each probe was hit.
    pub probes: BTreeMap<Name, u64>,
}

impl Totals {
    /// Returns the sum of `parts`.
    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Totals>) -> Totals {
        let mut sum = Totals::default();
        parts.into_iter().for_each(|part| sum.add(part));
        sum
    }

    /// Adds `other`. Counters saturate, because a merged report is untrusted input.
    pub fn add(&mut self, other: &Totals) {
        let add = |sum: &mut u64, addend: u64| *sum = sum.saturating_add(addend);
        add(&mut self.runs, other.runs);
        add(&mut self.failed, other.failed);
        add(&mut self.known, other.known);
        add(&mut self.inconclusive, other.inconclusive);
        add(&mut self.reruns, other.reruns);
        add(&mut self.diverged, other.diverged);
        add(&mut self.events, other.events);
        add(&mut self.messages, other.messages);
        add(&mut self.mutation_hits, other.mutation_hits);
        self.simulated_time = self.simulated_time.saturating_add(other.simulated_time);
        self.digest = self.digest.wrapping_add(other.digest);
        for (checker, checked) in &other.checked {
            let sum = self.checked.entry(checker.clone()).or_default();
            add(&mut sum.count, checked.count);
            if sum.unit.is_empty() {
                sum.unit = checked.unit.clone();
            }
        }
        for (sums, addends) in [
            (&mut self.faults, &other.faults),
            (&mut self.probes, &other.probes),
        ] {
            for (name, count) in addends {
                add(sums.entry(name.clone()).or_default(), *count);
            }
        }
    }

    /// Returns the digest as 16 hexadecimal digits.
    pub fn format_digest(&self) -> String {
        as_hexadecimal::format(self.digest)
    }
}

/// Serializes a duration as a number of seconds, exact to the microsecond.
pub(super) mod as_seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(time.as_micros() as f64 / 1e6)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let micros = f64::deserialize(deserializer)? * 1e6;
        Ok(Duration::from_micros(micros.round() as u64))
    }
}

/// Serializes a digest as 16 hexadecimal digits.
pub(super) mod as_hexadecimal {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn format(digest: u64) -> String {
        format!("{digest:016x}")
    }

    pub fn serialize<S: Serializer>(digest: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format(*digest))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16)
            .map_err(|_| de::Error::custom("a digest is 16 hexadecimal digits"))
    }
}
