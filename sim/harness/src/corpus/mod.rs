//! Checks a directory of pins, and refreshes those whose timing has changed.

mod check;

use std::path::{Path, PathBuf};

pub use check::{PinCheck, PinStatus};

use crate::mutate::{find_best_pin, find_catch};
use crate::pin::store::list_pin_files;
use crate::report::{Commands, format_corpus};
use crate::workers::Pool;
use crate::{
    Error, Limits, LoadedPin, Mutate, Overrides, Pin, Progress, Registry, Shrink, Status, Workers,
};

/// The options for checking pins.
#[derive(Clone, Copy, Debug, Default)]
pub struct Corpus {
    /// Whether to rewrite outdated pins, and to search again for the mutation of a stale one.
    pub refresh: bool,
    /// The worker pool's configuration.
    pub workers: Workers,
}

/// The result for one pin.
#[derive(Clone)]
pub struct PinReport {
    /// The pin's file.
    pub path: PathBuf,
    /// The pin, after any refresh.
    pub loaded: LoadedPin,
    /// Its status.
    pub check: PinCheck,
    /// Whether the file was rewritten.
    pub is_refreshed: bool,
}

impl PinReport {
    /// Whether the deciding run has another schedule seed than the pin.
    pub fn has_moved(&self) -> bool {
        self.check.case.plan.schedule_seed != self.loaded.pin.schedule_seed
    }

    /// Whether it has moved, or names something that this build lacks.
    pub fn is_outdated(&self) -> bool {
        self.has_moved() || !self.loaded.unknown_references.is_empty()
    }
}

/// The results for a directory of pins.
#[must_use = "the pins have passed only if its status says so"]
pub struct CorpusReport {
    /// The directory or file that was checked.
    pub path: PathBuf,
    /// The pins, in order of path.
    pub pins: Vec<PinReport>,
    /// The registry's mutations that have no pin.
    pub unpinned_mutations: Vec<&'static str>,
}

impl CorpusReport {
    /// Returns a pass if there is a pin and every pin passes.
    pub fn get_status(&self) -> Status {
        let statuses = self.pins.iter().map(|pin| pin.check.status.to_status());
        statuses.max().unwrap_or(Status::Inconclusive)
    }

    /// Panics with the report unless it passed.
    #[track_caller]
    pub fn assert_passed(&self) {
        let report = format_corpus(self, &Commands::default());
        assert!(
            self.get_status() == Status::Pass,
            "the pins did not pass\n\n{report}"
        );
    }
}

impl Corpus {
    /// Checks one pin, or every `.json` file in and below a directory. All are loaded first.
    pub fn run(self, registry: &Registry, path: impl AsRef<Path>) -> Result<CorpusReport, Error> {
        self.run_with_progress(registry, path.as_ref(), &mut |_| {})
    }

    /// Checks the pins, and calls `on_progress` after each.
    pub fn run_with_progress(
        self,
        registry: &Registry,
        path: &Path,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<CorpusReport, Error> {
        let load = |file: &PathBuf| {
            Ok((
                file.clone(),
                LoadedPin::read(registry, file, &Overrides::default())?,
            ))
        };
        let pins = list_pin_files(path)?
            .iter()
            .map(load)
            .collect::<Result<_, Error>>()?;
        self.check_pins(registry, path, pins, on_progress)
    }

    pub(crate) fn check_pins(
        self,
        registry: &Registry,
        path: &Path,
        pins: Vec<(PathBuf, LoadedPin)>,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<CorpusReport, Error> {
        let planned_count = Some(pins.len() as u64);
        let mut pool = Pool::new(self.workers, Limits::default());
        for (path, loaded) in pins {
            pool.submit((path, loaded.clone()), move |heartbeat| {
                check::check_pin(&loaded, heartbeat)
            });
        }
        let mut reports = Vec::new();
        while let Some(((path, loaded), result)) = pool.wait_for_next() {
            let check = result.unwrap_or_else(|it| Ok(PinCheck::from_aborted_job(&loaded, it)))?;
            let mut report = PinReport {
                path,
                loaded,
                check,
                is_refreshed: false,
            };
            if self.refresh {
                pool.pause();
                self.refresh_pin(registry, &mut report)?;
            }
            reports.push(report);
            on_progress(Progress {
                run_count: reports.len() as u64,
                planned_count,
                ..Progress::default()
            });
        }
        let mut unpinned = registry.list_mutations()?;
        unpinned.retain(|entry| {
            !reports
                .iter()
                .any(|it| it.loaded.pin.is_for_mutation(entry))
        });
        Ok(CorpusReport {
            path: path.to_owned(),
            pins: reports,
            unpinned_mutations: unpinned.iter().map(|it| it.mutation.name).collect(),
        })
    }

    /// Replaces the pin's file, but only with a pin that passes its check.
    fn refresh_pin(self, registry: &Registry, report: &mut PinReport) -> Result<(), Error> {
        let Some(pin) = self.build_replacement(registry, report)? else {
            return Ok(());
        };
        let mut loaded = LoadedPin::resolve(registry, pin, &report.path, &Overrides::default())?;
        let check = PinCheck::run(&loaded, self.workers)?;
        if check.status.to_status() == Status::Pass {
            loaded.pin.set_schedule(&check.case.plan);
            loaded.pin.write(&report.path)?;
            (report.loaded, report.check, report.is_refreshed) = (loaded, check, true);
        }
        Ok(())
    }

    fn build_replacement(
        self,
        registry: &Registry,
        report: &PinReport,
    ) -> Result<Option<Pin>, Error> {
        let (LoadedPin { pin, case, .. }, check) = (&report.loaded, &report.check);
        let shrunk = match (&check.status, &pin.mutation) {
            (PinStatus::Reproduces, _) if report.is_outdated() => Shrink {
                workers: self.workers,
                ..Shrink::default()
            }
            .run(&check.case)?,
            (PinStatus::Fixed | PinStatus::Stale(_), None) if report.is_outdated() => {
                let mut pin = pin.clone();
                pin.set_schedule(&check.case.plan);
                pin.update_configuration(case)?;
                return Ok(Some(pin));
            }
            (PinStatus::Stale(_), Some(mutation)) => {
                let options = Mutate {
                    black_box: pin.black_box,
                    workers: self.workers,
                    ..Mutate::default()
                };
                match find_catch(
                    registry,
                    &options,
                    case.scenario.model.system,
                    mutation,
                    pin.seed,
                )? {
                    Some(catch) => find_best_pin(registry, &options, &catch)?,
                    None => None,
                }
            }
            _ => None,
        };
        Ok(shrunk.map(|it| it.pin))
    }
}
