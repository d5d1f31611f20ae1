//! Runs what a test and its environment ask for, and returns the report.

use std::io::{self, Write};
use std::path::Path;

use super::environment::{Environment, TestCommands};
use crate::error::matches_name;
use crate::pin::store::list_pin_files;
use crate::report::{self, Commands, Verbosity};
use crate::text::format_count;
use crate::{
    Case, Corpus, CorpusReport, CrashPoints, DerivedSeed, Error, KnownFailures, LoadedPin, Mutate,
    Overrides, Pin, PinStatus, Registry, Replay, ReplayOptions, Scenario, Status, Sweep,
    TracerFactory, Workers, check_image_directory, write_disk_images,
};

/// The directory of committed pins, relative to the package.
const PIN_DIRECTORY: &str = "seeds";
/// The directory for the pins of new failures.
const OUTPUT_DIRECTORY: &str = "seedfall-out";

/// A verdict and its report.
pub type Outcome = Result<(Status, String), Error>;

/// A test whose scenario is loaded.
pub struct Session {
    registry: Registry,
    scenario: Scenario,
    environment: Environment,
    commands: Commands,
    known: KnownFailures,
}

impl Session {
    pub fn new(
        registry: Registry,
        scenario_name: &str,
        known_file: Option<&Path>,
    ) -> Result<Session, Error> {
        let environment = Environment::read()?;
        let overrides = Overrides {
            mutation: environment.mutation.clone(),
            ..Overrides::default()
        };
        let known = known_file.map(KnownFailures::read).transpose()?;
        Ok(Session {
            // A seed that is run alone shows its failure, even a known one.
            known: known
                .filter(|_| environment.seed_or_pin.is_none())
                .unwrap_or_default(),
            scenario: registry.load(scenario_name, &overrides)?,
            registry,
            environment,
            commands: Commands::new(TestCommands::for_current_test()),
        })
    }

    /// Runs the seed or pin that the environment names, or else `default_action`.
    pub fn run(&self, default_action: &dyn Fn(&Session) -> Outcome) -> Outcome {
        let Some(seed_or_pin) = &self.environment.seed_or_pin else {
            return match (
                &self.environment.image_directory,
                self.environment.crash_point,
            ) {
                (Some(_), _) => Err(Error::new("SEEDFALL_DISK_IMAGE needs SEEDFALL_SEED")),
                (_, Some(_)) => Err(Error::new("SEEDFALL_CRASH_POINT needs SEEDFALL_SEED")),
                (None, None) => default_action(self),
            };
        };
        let image_directory = self.environment.image_directory.as_deref();
        image_directory.map(check_image_directory).transpose()?;
        let print_events: TracerFactory = Box::new(|| Box::new(|event| println!("{event}")));
        let options = ReplayOptions {
            tracer: self.environment.trace.then_some(print_events),
            commands: self.commands.clone(),
            ..ReplayOptions::default()
        };
        let replay = match (seed_or_pin.parse(), self.environment.crash_point) {
            (Ok(seed), None) => {
                if self.environment.trace || image_directory.is_some() {
                    let case = Case::generate(self.scenario.clone(), seed)?;
                    self.write_requested_images(&Replay::run(case, options)?)?;
                }
                return self.run_sweep(seed, Some(1), None);
            }
            (Ok(seed), point) => {
                let case = Case::generate_at(self.scenario.clone(), seed, point, options.workers)?;
                Replay::run(case, options)?
            }
            (Err(_), None) if DerivedSeed::has_variations(seed_or_pin) => {
                let seed = seed_or_pin.parse::<DerivedSeed>().map_err(Error::new)?;
                Replay::run(Case::derive(self.scenario.clone(), &seed)?, options)?
            }
            (Err(_), None) => {
                let path = Path::new(seed_or_pin);
                let pin = self.load_pin(Pin::read(path)?, path, &self.scenario.overrides)?;
                Replay::run_pin(&pin, options)?
            }
            (Err(_), Some(_)) => return Err(Error::new("a pin takes no SEEDFALL_CRASH_POINT")),
        };
        self.write_requested_images(&replay)?;
        Ok((
            replay.get_status(),
            report::format_replay(&replay, &self.commands),
        ))
    }

    fn write_requested_images(&self, replay: &Replay) -> Result<(), Error> {
        if let Some(directory) = &self.environment.image_directory {
            print!(
                "{}",
                write_disk_images(replay, directory, Workers::default())?
            );
        }
        Ok(())
    }

    pub fn run_pins_and_sweep(&self, crash_points: Option<CrashPoints>) -> Outcome {
        let (mut pins, mut text) = (self.check_pins()?, String::new());
        pins.pins.retain(|pin| match &pin.check.status {
            PinStatus::Fails(failure) if let Some(entry) = self.known.find_entry(failure) => {
                text += &format!("KNOWN {}: {entry}\n", pin.path.display());
                false
            }
            _ => true,
        });
        if !pins.pins.is_empty() {
            text += &(report::format_corpus(&pins, &self.commands) + "\n");
            if pins.get_status() != Status::Pass {
                return Ok((pins.get_status(), text));
            }
        }
        let seeds =
            (self.environment.seed_count).or(crash_points.map(|_| self.scenario.seed_count));
        let (status, sweep_text) = self.run_sweep(self.environment.start, seeds, crash_points)?;
        Ok((status, text + &sweep_text))
    }

    /// Tests share one directory of pins. A pin holds its whole plan, so a test runs every pin of
    /// its system and workload, whichever scenario found it.
    fn check_pins(&self) -> Result<CorpusReport, Error> {
        let directory = Path::new(PIN_DIRECTORY);
        let paths = directory
            .exists()
            .then(|| list_pin_files(directory))
            .transpose()?;
        let (mut pins, mut skipped_count) = (Vec::new(), 0);
        for path in paths.unwrap_or_default() {
            let pin = Pin::read(&path)?;
            match self.has_same_model(&pin) {
                true => pins.push((
                    path.clone(),
                    self.load_pin(pin, &path, &Overrides::default())?,
                )),
                false => skipped_count += 1,
            }
        }
        if skipped_count > 0 {
            // This bypasses libtest's capture, because after a rename no test may run those pins.
            let (name, skipped) = (&self.scenario.name, format_count(skipped_count, "pin"));
            writeln!(
                io::stderr(),
                "seedfall: {name} skips {skipped} of another system or workload in {PIN_DIRECTORY}/"
            )
            .ok();
        }
        let corpus = Corpus {
            refresh: self.environment.refresh,
            ..Corpus::default()
        };
        corpus.check_pins(&self.registry, directory, pins, &mut |_| {})
    }

    fn has_same_model(&self, pin: &Pin) -> bool {
        let model = &self.scenario.model;
        matches_name(&pin.system, model.system) && matches_name(&pin.workload, model.workload)
    }

    fn load_pin(
        &self,
        mut pin: Pin,
        path: &Path,
        overrides: &Overrides,
    ) -> Result<LoadedPin, Error> {
        if self.has_same_model(&pin) {
            pin.scenario.clone_from(&self.scenario.name);
        }
        LoadedPin::resolve(&self.registry, pin, path, overrides)
    }

    fn run_sweep(
        &self,
        start: u64,
        seeds: Option<u64>,
        crash_points: Option<CrashPoints>,
    ) -> Outcome {
        let sweep = Sweep {
            crash_points,
            start,
            seeds,
            known: self.known.clone(),
            output_directory: Some(OUTPUT_DIRECTORY.into()),
            commands: self.commands.clone(),
            ..Sweep::default()
        };
        let report = sweep.run([self.scenario.clone()])?;
        // This bypasses libtest's capture, because the test may pass.
        for entry in &report.unmatched_entries {
            let name = &self.scenario.name;
            writeln!(
                io::stderr(),
                "seedfall: no seed of {name} has the known failure {entry}"
            )
            .ok();
        }
        // libtest shows the report of a pass only on request, so it has the counts.
        let verbosity = if report.verdict == Status::Pass {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        };
        Ok((report.verdict, report::format_sweep(&report, verbosity)))
    }

    pub fn run_mutations(&self) -> Outcome {
        let mutations = match &self.environment.mutation {
            Some(name) => vec![name.clone()],
            None => self
                .scenario
                .list_mutations()
                .map(|it| it.name.to_owned())
                .collect(),
        };
        if mutations.is_empty() {
            return Ok((
                Status::Inconclusive,
                "the system declares no mutation".to_owned(),
            ));
        }
        let mutate = Mutate {
            mutations,
            scenarios: vec![self.scenario.name.clone()],
            start: self.environment.start,
            seeds: self.environment.seed_count,
            commands: self.commands.clone(),
            ..Mutate::default()
        };
        let report = mutate.run(&self.registry)?;
        Ok((report.get_status(), report::format_mutate(&report, &[])))
    }
}
