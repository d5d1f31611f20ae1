//! Derived seeds: a seed, and the variations that turn its plan into a similar one.
//!
//! A guided search runs such plans. Their names are text, so they replay like any seed.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use seedfall_contract::text::duration;
use seedfall_contract::{NodeId, Time};
use seedfall_kernel::{Digest, Random};

use crate::faults::vary_faults;
use crate::runner::ClusterSize;
use crate::{Case, Error, Operations, Scenario, seed_from_text};

/// The maximum number of variations of one seed.
pub(crate) const MAX_VARIATION_COUNT: usize = 8;
const SEPARATOR: &str = ":v";
/// A variation without an anchor samples one setting in this many again.
const SETTINGS_PER_RESAMPLED_SETTING: u64 = 3;
/// The fault phase goes on after an anchor for at most this multiple of the seed's `duration`.
const MAX_DURATION_FACTOR: u32 = 3;

/// The time and the node of an event in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Anchor {
    /// The time, which is within the fault phase.
    pub time: Time,
    /// The node.
    pub node: NodeId,
}

/// One random edit of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variation {
    /// Selects the edit.
    pub number: u64,
    /// If set, only the faults from about this event on change. Otherwise the plan gets new
    /// operations, a new schedule, and either new faults or new values of some settings.
    pub anchor: Option<Anchor>,
}

/// A seed and its variations, written `7`, `7:v12` or `7:v12:v30,1.250000s,server-2`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DerivedSeed {
    /// The seed.
    pub seed: u64,
    /// The variations, in the order in which they apply. There may be none.
    pub variations: Vec<Variation>,
}

impl DerivedSeed {
    /// Returns whether `text` begins with a number and the separator of a variation.
    pub(crate) fn has_variations(text: &str) -> bool {
        (text.trim().split_once(SEPARATOR)).is_some_and(|(seed, _)| seed.parse::<u64>().is_ok())
    }
}

impl From<u64> for DerivedSeed {
    fn from(seed: u64) -> DerivedSeed {
        let variations = Vec::new();
        DerivedSeed { seed, variations }
    }
}

impl fmt::Display for DerivedSeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.seed)?;
        for Variation { number, anchor } in &self.variations {
            write!(f, "{SEPARATOR}{number}")?;
            if let Some(Anchor { time, node }) = anchor {
                write!(f, ",{time},{node}")?;
            }
        }
        Ok(())
    }
}

/// Text that does not begin with a number and `:v` is read by [`seed_from_text`].
impl FromStr for DerivedSeed {
    type Err = String;

    fn from_str(text: &str) -> Result<DerivedSeed, String> {
        if !DerivedSeed::has_variations(text) {
            return Ok(seed_from_text(text).into());
        }
        let mut parts = text.trim().split(SEPARATOR);
        let seed = seed_from_text(parts.next().unwrap_or_default());
        let variations = Result::<Vec<_>, _>::from_iter(parts.map(parse_variation))?;
        if variations.len() > MAX_VARIATION_COUNT {
            return Err(format!(
                "a seed has at most {MAX_VARIATION_COUNT} variations"
            ));
        }
        Ok(DerivedSeed { seed, variations })
    }
}

seedfall_contract::serde_as_text!(DerivedSeed);

fn parse_variation(text: &str) -> Result<Variation, String> {
    let parse_fields = || {
        let (number, anchor) = match Vec::from_iter(text.split(','))[..] {
            [number] => (number, None),
            [number, time, node] => {
                let (time, node) = (time.parse().ok()?, node.parse().ok()?);
                (number, Some(Anchor { time, node }))
            }
            _ => return None,
        };
        let number = number.parse().ok()?;
        Some(Variation { number, anchor })
    };
    parse_fields()
        .ok_or_else(|| format!("`v{text}` is not a variation like v12 or v12,1.5s,server-0"))
}

impl Case {
    /// Generates the plan of a seed, and applies its variations.
    pub fn derive(scenario: impl Into<Arc<Scenario>>, seed: &DerivedSeed) -> Result<Case, Error> {
        let case = Case::generate(scenario, seed.seed)?;
        (seed.variations.iter()).try_fold(case, |case, it| case.apply_variation(*it))
    }

    /// Returns the seed and the variations that generated the plan.
    pub fn get_derived_seed(&self) -> DerivedSeed {
        DerivedSeed {
            seed: self.seed,
            variations: self.variations.clone(),
        }
    }

    pub(crate) fn apply_variation(&self, variation: Variation) -> Result<Case, Error> {
        let variations = [&self.variations[..], &[variation]].concat();
        let random = &mut Random::new(self.seed, "variation", Digest::of(&variations));
        let case = match variation.anchor {
            Some(anchor) => self.replace_faults_at(anchor, random)?,
            None => self.resample_plan(random)?,
        };
        Ok(Case { variations, ..case })
    }

    fn resample_plan(&self, random: &mut Random) -> Result<Case, Error> {
        let (run_seed, has_new_faults) = (random.bits(), random.one_in(2));
        let mut settings = self.scenario.sample_settings(run_seed);
        // An earlier variation may have changed `duration`, so it is always sampled again.
        for (key, value) in settings.iter_mut().filter(|(key, _)| *key != "duration") {
            if has_new_faults || !random.one_in(SETTINGS_PER_RESAMPLED_SETTING) {
                value.clone_from(&self.plan.settings[key]);
            }
        }
        let fault_seed = match has_new_faults {
            true => run_seed,
            false => self.fault_seed,
        };
        let scenario = Arc::clone(&self.scenario);
        let mut case = Case::generate_with_settings(scenario, self.seed, settings, fault_seed)?;
        (case.plan.operations, case.plan.schedule_seed) =
            (Operations::Generated(run_seed), run_seed);
        Ok(case)
    }

    fn replace_faults_at(&self, anchor: Anchor, random: &mut Random) -> Result<Case, Error> {
        let (Anchor { time, node }, mut case) = (anchor, self.clone());
        let model = self.scenario.configure_model(&self.plan.settings)?;
        let cluster = ClusterSize::of_model(&model);
        let context = self.scenario.get_anchor_context(&model);
        let Some(context) = context.filter(|_| cluster.contains_anchor(anchor)) else {
            return Err(Error::new(format!(
                "seed {} of {} has no variation at {time} on {node}: that needs a time before \
                 `duration`, an existing node, faults from the generator `aimed`, and neither a \
                 script nor an `event_budget`",
                self.get_derived_seed(),
                self.scenario.name
            )));
        };
        let original =
            (self.scenario).configure_model(&self.scenario.sample_settings(self.seed))?;
        let max_time = original.duration() * MAX_DURATION_FACTOR;
        let end = vary_faults(context, &mut case.plan.faults, anchor, max_time, random);
        (case.plan.settings).insert("duration".to_owned(), duration::format(end).into());
        Ok(case)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_seed_survives_a_round_trip() {
        for text in ["7", "7:v12", "7:v12:v30,1.250000s,server-2"] {
            assert_eq!(text.parse::<DerivedSeed>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn other_text_is_hashed() {
        for text in ["12:30", "main:v2"] {
            assert_eq!(text.parse(), Ok(DerivedSeed::from(seed_from_text(text))));
        }
    }

    #[test]
    fn malformed_variation_is_rejected() {
        let too_many = format!("7{}", ":v1".repeat(MAX_VARIATION_COUNT + 1));
        for text in ["7:v", "7:v1,2s", "7:v1,2s,nobody", &too_many] {
            assert!(
                text.parse::<DerivedSeed>()
                    .unwrap_err()
                    .contains("variation")
            );
        }
    }
}
