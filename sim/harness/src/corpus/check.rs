//! Determines the status of one pin on this build.
//!
//! A plan that no longer fails proves little, because any change may have shifted its timing. So it
//! is retried under other schedule seeds, and a pass must exercise what the pin describes.

use seedfall_contract::Phase;

use crate::error::matches_name;
use crate::runner::{get_cost, new_run_options, run_plan};
use crate::text::format_count;
use crate::{
    Case, Error, Failure, Heartbeat, LoadedPin, PROGRESS, Pin, Plan, RunResult, SeedResult, Status,
    UnknownReference, Workers,
};

/// Enough schedule seeds are tried for this many failures at the pin's reproduction rate.
const EXPECTED_FAILURE_COUNT: u32 = 24;
const MIN_TRIAL_COUNT: u32 = 64;
const MAX_TRIAL_COUNT: u32 = 4_096;
/// No further schedule seed is tried after this many events.
const EVENT_LIMIT: u64 = 20_000_000;
const MAX_LISTED_PROBES: usize = 3;

/// The status of a pin on this build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PinStatus {
    /// It fails as expected with its mutation, and passes without.
    Reproduces,
    /// It has no mutation, still exercises its faults and operations, and passes.
    Fixed,
    /// It fails without a mutation.
    Fails(Failure),
    /// It shows nothing on this build, for the given reason.
    Stale(String),
    /// Two runs of its plan differed.
    Nondeterministic,
}

impl PinStatus {
    /// Returns the verdict that it counts as.
    pub fn to_status(&self) -> Status {
        match self {
            PinStatus::Reproduces | PinStatus::Fixed => Status::Pass,
            PinStatus::Fails(_) => Status::Violation,
            PinStatus::Stale(_) => Status::Inconclusive,
            PinStatus::Nondeterministic => Status::Nondeterministic,
        }
    }

    /// Returns one line on why it is not a pass.
    pub fn get_reason(&self) -> Option<&str> {
        match self {
            PinStatus::Reproduces | PinStatus::Fixed => None,
            PinStatus::Fails(failure) => Some(&failure.violation.summary),
            PinStatus::Stale(reason) => Some(reason),
            PinStatus::Nondeterministic => Some("two runs of its plan differed"),
        }
    }

    /// The name in reports.
    pub fn name(&self) -> &'static str {
        match self {
            PinStatus::Reproduces => "reproduces",
            PinStatus::Fixed => "fixed",
            PinStatus::Fails(_) => "fails",
            PinStatus::Stale(_) => "stale",
            PinStatus::Nondeterministic => "nondeterministic",
        }
    }
}

/// The status of a pin, and the run that shows it.
#[derive(Clone)]
pub struct PinCheck {
    /// The status.
    pub status: PinStatus,
    /// The deciding run. It may have another schedule seed, the pin's timed faults, or no mutation.
    pub case: Case,
    /// The number of schedule seeds tried.
    pub trial_count: u32,
}

impl PinCheck {
    /// Checks `loaded` under the watchdog.
    pub fn run(loaded: &LoadedPin, workers: Workers) -> Result<PinCheck, Error> {
        let copy = loaded.clone();
        let result = workers.run_job(move |heartbeat| check_pin(&copy, heartbeat));
        result.unwrap_or_else(|failure| Ok(PinCheck::from_aborted_job(loaded, failure)))
    }

    /// A hang, or a panic outside the run, fails the pin whatever it expects.
    pub(super) fn from_aborted_job(loaded: &LoadedPin, failure: Failure) -> PinCheck {
        PinCheck {
            status: PinStatus::Fails(failure),
            case: loaded.case.clone(),
            trial_count: 1,
        }
    }
}

pub(super) fn check_pin(loaded: &LoadedPin, heartbeat: &Heartbeat) -> Result<PinCheck, Error> {
    let mut checker = PinChecker::new(loaded, heartbeat);
    let mut status = match checker.plan.mutation {
        Some(_) => checker.check_with_mutation()?,
        None => checker.check_without_mutation(false)?,
    };
    // A fix may have removed the code path that a trigger waits for.
    if matches!(status, PinStatus::Stale(_))
        && checker.plan.mutation.is_none()
        && !loaded.pin.timed_faults.is_empty()
    {
        checker = PinChecker::new(loaded, heartbeat);
        checker.plan.faults.clone_from(&loaded.pin.timed_faults);
        status = checker.check_without_mutation(true)?;
    }
    let case = match status {
        PinStatus::Stale(_) => loaded.case.clone(),
        PinStatus::Fails(_) => loaded.case.with_plan(checker.plan).without_mutation(),
        _ => loaded.case.with_plan(checker.plan),
    };
    Ok(PinCheck {
        status,
        case,
        trial_count: checker.trial_count,
    })
}

struct PinChecker<'a> {
    loaded: &'a LoadedPin,
    heartbeat: &'a Heartbeat,
    /// The pin's plan, with the current schedule seed.
    plan: Plan,
    trial_count: u32,
    spent_events: u64,
}

impl<'a> PinChecker<'a> {
    fn new(loaded: &'a LoadedPin, heartbeat: &'a Heartbeat) -> PinChecker<'a> {
        PinChecker {
            loaded,
            heartbeat,
            plan: loaded.case.plan.clone(),
            trial_count: 1,
            spent_events: 0,
        }
    }

    fn run(&mut self, plan: Plan) -> Result<(RunResult, SeedResult), Error> {
        let scenario = &self.loaded.case.scenario;
        let run = run_plan(scenario, &plan, new_run_options(self.heartbeat))?;
        self.spent_events += get_cost(&run);
        let result = SeedResult::from_run(scenario, &run);
        Ok((run, result))
    }

    /// Moves to the next schedule seed. Returns `false` if enough have been tried.
    fn advance_schedule_seed(&mut self) -> bool {
        let rate = self.loaded.pin.reproduction_rate;
        let required = rate
            .runs
            .saturating_mul(EXPECTED_FAILURE_COUNT)
            .checked_div(rate.failed);
        let limit = required
            .unwrap_or(MAX_TRIAL_COUNT)
            .clamp(MIN_TRIAL_COUNT, MAX_TRIAL_COUNT);
        let has_next = self.trial_count < limit && self.spent_events < EVENT_LIMIT;
        if has_next {
            self.trial_count += 1;
            (self.plan).resample_schedule(self.plan.schedule_seed.wrapping_add(1));
        }
        has_next
    }

    /// Returns `status` only if the current plan has `digest` again.
    fn confirm(&mut self, status: PinStatus, digest: u64) -> Result<PinStatus, Error> {
        let (rerun, _) = self.run(self.plan.clone())?;
        Ok(if rerun.digest == digest {
            status
        } else {
            PinStatus::Nondeterministic
        })
    }

    fn format_trial_count(&self) -> String {
        format_count(self.trial_count.into(), "schedule seed")
    }

    fn check_with_mutation(&mut self) -> Result<PinStatus, Error> {
        let (pin, mut first_reason) = (&self.loaded.pin, None);
        loop {
            let (run, result) = self.run(self.plan.clone())?;
            let is_expected = result
                .failure
                .as_ref()
                .is_some_and(|it| pin.expected.matches(it));
            if is_expected || first_reason.is_none() {
                let (_, control) = self.run(Plan {
                    mutation: None,
                    ..self.plan.clone()
                })?;
                if is_expected && control.get_status() == Status::Pass {
                    return self.confirm(PinStatus::Reproduces, run.digest);
                } else if let Some(failure) = control.failure {
                    return Ok(PinStatus::Fails(failure));
                }
            }
            let reason = first_reason.get_or_insert_with(|| {
                let reason = match &result.failure {
                    _ if is_expected => "its control run is inconclusive".to_owned(),
                    Some(other) => format!("it fails {}", other.format_title()),
                    None if run.mutation_hit_count == 0 => "its mutation is not reached".to_owned(),
                    None => self
                        .find_unexercised(&run, &result)
                        .unwrap_or("it passes".into()),
                };
                reason + &describe_missed_probes(pin, &result)
            });
            if !self.advance_schedule_seed() {
                let (expected, trials) = (&pin.expected, self.format_trial_count());
                let reason =
                    format!("{expected} does not occur under any of {trials}; as pinned, {reason}");
                return Ok(PinStatus::Stale(reason));
            }
        }
    }

    fn check_without_mutation(&mut self, uses_timed_faults: bool) -> Result<PinStatus, Error> {
        let (mut first_pass, mut first_reason) = (None, None);
        loop {
            let (run, result) = self.run(self.plan.clone())?;
            if let Some(failure) = result.failure {
                return self.confirm(PinStatus::Fails(failure), run.digest);
            }
            match self.find_unexercised(&run, &result) {
                Some(reason) => first_reason = first_reason.or(Some(reason)),
                None => first_pass = first_pass.or_else(|| Some((self.plan.clone(), run.digest))),
            }
            if !self.advance_schedule_seed() {
                break;
            }
        }
        let unknown: Vec<_> = (self.loaded.unknown_references.iter())
            .filter(|it| !(uses_timed_faults && matches!(it, UnknownReference::Probe(_))))
            .map(ToString::to_string)
            .collect();
        match first_pass {
            _ if !unknown.is_empty() => Ok(PinStatus::Stale(format!(
                "it passes, but may not be the same test: this build has no {}",
                unknown.join(", no ")
            ))),
            Some((plan, digest)) => {
                self.plan = plan;
                self.confirm(PinStatus::Fixed, digest)
            }
            None => Ok(PinStatus::Stale(format!(
                "it passes, but exercises its whole plan under none of {}; as pinned, {}",
                self.format_trial_count(),
                first_reason.unwrap_or_default()
            ))),
        }
    }

    /// Describes the first part of the pin that a run without a violation did not exercise.
    fn find_unexercised(&self, run: &RunResult, result: &SeedResult) -> Option<String> {
        let pin = &self.loaded.pin;
        let started_count = run
            .history
            .iter()
            .filter(|it| it.phase == Phase::Main)
            .count();
        let is_checker_idle = result.totals.checked.iter().any(|(checker, checked)| {
            checked.count == 0
                && checker != PROGRESS
                && matches_name(&pin.expected.checker, checker)
        });
        if let Some(index) = run.fault_effect_counts.iter().position(|count| *count == 0) {
            let fault = &self.plan.faults[index];
            Some(format!(
                "its {} at {} has no effect",
                fault.kind(),
                fault.at
            ))
        } else if started_count < pin.operations.len() {
            Some(format!(
                "only {started_count} of its {} operations run",
                pin.operations.len()
            ))
        } else if is_checker_idle {
            Some(format!("{} checks nothing", pin.expected.checker))
        } else {
            result.inconclusive_reason.clone()
        }
    }
}

/// The missed probes hint at where the run has left the pinned path.
fn describe_missed_probes(pin: &Pin, result: &SeedResult) -> String {
    let probes = pin.probes.iter().map(String::as_str);
    let missed = probes.filter(|probe| {
        result
            .totals
            .probes
            .get(*probe)
            .is_none_or(|hits| *hits == 0)
    });
    match Vec::from_iter(missed.take(MAX_LISTED_PROBES)).as_slice() {
        [] => String::new(),
        missed => format!(", and no longer hits {}", missed.join(", ")),
    }
}
