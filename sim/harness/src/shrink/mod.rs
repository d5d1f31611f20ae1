//! Reduces a failing plan to a small one that fails the same way, under as many schedule seeds as
//! possible. Its schedule is then reduced to the few choices that the failure needs.
//!
//! The shrinker edits the plan, not the seed. Its budget is counted in simulated events, so a
//! shrink that is not stopped gives the same pin on every machine.

mod chunks;
mod edits;
mod faults;
mod injections;
mod passes;
mod schedule;
mod settings;
mod shrinker;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use edits::PlanSize;
pub(crate) use edits::set_duration;
pub(crate) use settings::disables_jitter;
use shrinker::Shrinker;

use crate::case::PinFile;
use crate::pin::store::{save_pin, save_pin_in};
use crate::report::RunReference;
use crate::{
    Case, Error, Failure, Heartbeat, Limits, Overrides, Pin, Scenario, TraceExcerpt, Workers,
};

/// Each step before and after the passes gets this long, even if the deadline has passed.
const DEADLINE_GRACE_PERIOD: Duration = Duration::from_secs(10);
/// The same, after an interrupt.
const INTERRUPT_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// The options of a shrink. By default it runs to completion.
#[derive(Clone, Debug, Default)]
pub struct Shrink {
    /// When to stop and keep the best plan so far.
    pub limits: Limits,
    /// The watchdog's timeout. A shrink uses one thread.
    pub workers: Workers,
}

impl Shrink {
    /// Shrinks the failure of `seed`. See [`Shrink::run`].
    pub fn seed(&self, scenario: &Scenario, seed: u64) -> Result<Option<ShrunkFailure>, Error> {
        self.run(&Case::generate(scenario.clone(), seed)?)
    }

    /// Shrinks the failure of `case`. Returns `None` if it passes, hangs, panics outside its run, or
    /// does not fail the same way twice.
    pub fn run(&self, case: &Case) -> Result<Option<ShrunkFailure>, Error> {
        let Some(mut shrinker) = self.run_step(case, Shrinker::new)?.flatten() else {
            return Ok(None);
        };
        let (original_size, best) = (
            shrinker.original_size,
            Arc::new(Mutex::new(shrinker.best.clone())),
        );
        let published = Arc::clone(&best);
        let passes_result = self
            .workers
            .run_job_within(self.limits.clone(), move |heartbeat| {
                shrinker.attach(heartbeat, published);
                passes::run_passes(&mut shrinker);
                !heartbeat.is_cancelled()
            });
        let best = best.lock().expect("no run happens under the lock").clone();
        let shrunk = case.with_plan(best.plan);
        let mut pin = Pin::new(&shrunk, &best.failure)?;
        // A candidate that hung would hang again, so such a shrink is complete too.
        pin.is_fully_shrunk = passes_result.is_some_and(|result| result.unwrap_or(true));
        pin.reproduction_rate = best.reproduction_rate;
        pin.probes = best.hit_probes.iter().map(ToString::to_string).collect();
        pin.timed_faults =
            (self.run_step(&shrunk, injections::list_timed_faults)?).unwrap_or_default();
        let failure = best.failure.clone();
        let excerpt = self.run_step(&shrunk, move |case, heartbeat| {
            TraceExcerpt::record(case, &failure, heartbeat)
        })?;
        Ok(Some(ShrunkFailure {
            pin,
            case: Case {
                pin_file: None,
                ..shrunk
            },
            failure: best.failure,
            excerpt: excerpt.unwrap_or_default(),
            original_size,
            origin: case.to_reference(),
        }))
    }

    /// Returns `None` if `step` hangs, panics or does not get to start.
    #[allow(clippy::disallowed_methods, reason = "a budget is wall time")]
    fn run_step<T: Send + 'static>(
        &self,
        case: &Case,
        step: impl FnOnce(&Case, &Heartbeat) -> Result<T, Error> + Send + 'static,
    ) -> Result<Option<T>, Error> {
        let deadline = match self.limits.is_interrupted() {
            true => Some(Instant::now() + INTERRUPT_GRACE_PERIOD),
            false => {
                (self.limits.deadline).map(|end| end.max(Instant::now() + DEADLINE_GRACE_PERIOD))
            }
        };
        let limits = Limits {
            deadline,
            ..Limits::default()
        };
        let case = case.clone();
        let result = self
            .workers
            .run_job_within(limits, move |heartbeat| step(&case, heartbeat));
        result.and_then(Result::ok).transpose()
    }
}

/// The result of a shrink.
#[derive(Clone)]
pub struct ShrunkFailure {
    /// The pin to save.
    pub pin: Pin,
    /// The shrunk plan.
    pub case: Case,
    /// How the shrunk plan fails.
    pub failure: Failure,
    /// The events that led to the failure.
    pub excerpt: TraceExcerpt,
    /// The size of the plan before shrinking.
    pub original_size: PlanSize,
    /// The seed or pin that was shrunk.
    pub origin: RunReference,
}

impl ShrunkFailure {
    /// Writes the pin to `path`. Returns `false` if the file holds a better pin of the same failure,
    /// which is kept. A file that holds a different failure is an error.
    pub fn save(&mut self, path: &Path) -> Result<bool, Error> {
        let is_written = save_pin(&self.pin, path)?;
        self.set_path(path);
        Ok(is_written)
    }

    /// Writes the pin to a new file in `directory`, named by [`Pin::format_file_stem`].
    pub fn save_in(&mut self, directory: &Path) -> Result<(), Error> {
        self.save_with_stem(directory, &self.pin.format_file_stem())
    }

    pub(crate) fn save_with_stem(&mut self, directory: &Path, stem: &str) -> Result<(), Error> {
        self.set_path(&save_pin_in(&self.pin, directory, stem)?);
        Ok(())
    }

    fn set_path(&mut self, path: &Path) {
        self.case.pin_file = Some(PinFile {
            path: path.to_owned(),
            overrides: Overrides::default(),
            original_assignments: Vec::new(),
        });
    }

    /// Returns the path of the saved pin.
    pub fn get_path(&self) -> Option<&Path> {
        self.case.pin_file.as_ref().map(|file| file.path.as_path())
    }

    /// Returns the saved pin or, if it was not saved, the origin.
    pub fn to_reference(&self) -> RunReference {
        self.get_path()
            .map_or_else(|| self.origin.clone(), |_| self.case.to_reference())
    }
}
