//! The commands that take one seed or pin, `shrink` and `explain`, and the command `corpus`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use seedfall_contract::text::duration;
use seedfall_harness::report::{
    format_corpus, format_explanation, format_replay, format_shrunk_failure,
};
use seedfall_harness::{
    Case, Corpus, CrashPoint, DerivedSeed, Error, Limits, LoadedPin, PinCheck, Registry, Replay,
    ReplayOptions, Shrink, Status, Workers,
};

use super::arguments::{JobArguments, OverrideArguments, WatchdogArguments, parse_derived_seed};
use super::json::{CorpusJson, ExplainJson, ReplayJson, ShrinkJson};
use super::terminal::with_progress_bar;
use super::{Context, destination, interrupt};

/// Selects one run: a seed of a scenario, or a pin.
#[derive(Args)]
pub struct RunArguments {
    /// A name or a TOML file, optionally followed by `:variant`; or, without --seed, a pin file
    #[arg(value_name = "SCENARIO|PIN")]
    reference: String,
    /// The seed: a number, text that is hashed to one, or a derived seed from `mutate`
    #[arg(long, value_name = "S", value_parser = parse_derived_seed)]
    seed: Option<DerivedSeed>,
    /// Run this crash point of the seed, as `sweep --crash-points` named it
    #[arg(long, value_name = "POINT", requires = "seed")]
    crash_point: Option<CrashPoint>,
    #[command(flatten)]
    overrides: OverrideArguments,
    #[command(flatten)]
    watchdog: WatchdogArguments,
}

#[derive(Args)]
pub struct ShrinkArguments {
    #[command(flatten)]
    run: RunArguments,
    /// Write the pin to this file, or into this directory [default for a pin: its own file]
    #[arg(long = "out", value_name = "PIN")]
    output: Option<PathBuf>,
    /// Stop after this long, and keep the best plan so far
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    budget: Option<Duration>,
}

#[derive(Args)]
pub struct CorpusArguments {
    /// A directory of pins, or one pin
    #[arg(value_name = "DIR", default_value = "seeds")]
    path: PathBuf,
    /// Rewrite the pins that have moved or become stale
    #[arg(long)]
    refresh: bool,
    #[command(flatten)]
    jobs: JobArguments,
}

pub enum SeedOrPin {
    Seed(Box<Case>),
    Pin(Box<LoadedPin>),
}

impl RunArguments {
    pub fn load(self, registry: &Registry) -> Result<(SeedOrPin, Workers), Error> {
        let (reference, overrides) = (self.reference, self.overrides.into_overrides());
        let (lowercase, path) = (reference.to_lowercase(), Path::new(&reference));
        let is_pin = lowercase.ends_with(".json")
            || (self.seed.is_none() && !lowercase.ends_with(".toml") && path.is_file());
        let loaded = match (is_pin, &self.seed) {
            (true, None) => SeedOrPin::Pin(LoadedPin::read(registry, path, &overrides)?.into()),
            (true, Some(_)) => {
                return Err(Error::new("a pin holds its own plan, and takes no --seed"));
            }
            (false, seed) => {
                let scenario = registry.load(&reference, &overrides)?;
                let seed = seed
                    .as_ref()
                    .ok_or_else(|| Error::new(format!("the scenario {reference} needs --seed")))?;
                let workers = self.watchdog.to_workers();
                SeedOrPin::Seed(Box::new(match self.crash_point {
                    None => Case::derive(scenario, seed)?,
                    Some(_) if !seed.variations.is_empty() => {
                        return Err(Error::new("a derived seed takes no --crash-point"));
                    }
                    point => Case::generate_at(scenario, seed.seed, point, workers)?,
                }))
            }
        };
        Ok((loaded, self.watchdog.to_workers()))
    }
}

impl SeedOrPin {
    pub fn get_input_files(&self) -> &[PathBuf] {
        match self {
            SeedOrPin::Seed(case) => &case.scenario.files,
            SeedOrPin::Pin(pin) => &pin.case.scenario.files,
        }
    }

    pub fn replay(self, options: ReplayOptions) -> Result<Replay, Error> {
        match self {
            SeedOrPin::Seed(case) => Replay::run(*case, options),
            SeedOrPin::Pin(pin) => Replay::run_pin(&pin, options),
        }
    }

    /// Returns the case to analyze: for a moved pin, one with a schedule seed that still fails. A
    /// stale pin may fail in an unrelated way, so it is only replayed, which ends the command.
    fn select_case(
        self,
        context: &Context,
        workers: Workers,
    ) -> Result<ControlFlow<Status, Case>, Error> {
        let pin = match self {
            SeedOrPin::Seed(case) => return Ok(ControlFlow::Continue(*case)),
            SeedOrPin::Pin(pin) if pin.is_overridden() => {
                return Ok(ControlFlow::Continue(pin.case));
            }
            SeedOrPin::Pin(pin) => pin,
        };
        let check = PinCheck::run(&pin, workers)?;
        if check.status.to_status() != Status::Inconclusive {
            return Ok(ControlFlow::Continue(check.case));
        }
        let replay = Replay::run_pin(&pin, context.new_replay_options(workers))?;
        context.print_replay(&replay).map(ControlFlow::Break)
    }
}

pub fn run_shrink(context: &Context, arguments: ShrinkArguments) -> Result<Status, Error> {
    let limits = Limits::from_budget(arguments.budget, Default::default());
    let reference = PathBuf::from(&arguments.run.reference);
    let (loaded, workers) = arguments.run.load(&context.registry)?;
    let own_file =
        matches!(&loaded, SeedOrPin::Pin(pin) if !pin.is_overridden()).then_some(reference);
    let output = (arguments.output.or(own_file))
        .ok_or_else(|| Error::new("--out is required, as in --out seeds/my-bug.json"))?;
    let is_directory =
        output.is_dir() || output.to_string_lossy().ends_with(std::path::is_separator);
    match &loaded {
        _ if is_directory => destination::check_directory(Some(&output))?,
        SeedOrPin::Seed(_) => destination::check_files([&output], loaded.get_input_files())?,
        // A pin may be shrunk in place.
        SeedOrPin::Pin(_) => destination::check_files([&output], [])?,
    }
    let case = match loaded.select_case(context, workers)? {
        ControlFlow::Continue(case) => case,
        ControlFlow::Break(status) => return Ok(status),
    };
    let limits = Limits {
        interrupt: interrupt::register_signals()?,
        ..limits
    };
    let Some(mut shrunk) = with_progress_bar(|_| Shrink { limits, workers }.run(&case))? else {
        return report_unshrinkable(context, case, workers);
    };
    let is_written = match is_directory {
        true => shrunk.save_in(&output).map(|()| true)?,
        false => shrunk.save(&output)?,
    };
    let text = if is_written {
        let body = format_shrunk_failure(&shrunk, &context.commands);
        format!(
            "{}: {}\n{body}",
            shrunk.case.format_name(),
            shrunk.pin.expected
        )
    } else {
        format!(
            "{} is unchanged: it holds a better pin than this unfinished one",
            output.display()
        )
    };
    context.print(
        Status::Pass,
        &text,
        ShrinkJson::new(&shrunk, is_written, &context.commands),
    )
}

/// Replays a case that passes, hangs or is nondeterministic.
fn report_unshrinkable(context: &Context, case: Case, workers: Workers) -> Result<Status, Error> {
    let replay = Replay::run(case, context.new_replay_options(workers))?;
    let status = replay.get_status().max(Status::Inconclusive);
    let reason = match replay.result.failure {
        None => "there is no failure to shrink",
        Some(_) => "this failure cannot be shrunk",
    };
    let report = format_replay(&replay, &context.commands);
    let text = format!(
        "{report}\n{}: {reason}, so no pin was written",
        status.name()
    );
    context.print(status, &text, ReplayJson::new(&replay))
}

pub fn run_explain(context: &Context, arguments: RunArguments) -> Result<Status, Error> {
    let (loaded, workers) = arguments.load(&context.registry)?;
    let case = match loaded.select_case(context, workers)? {
        ControlFlow::Continue(case) => case,
        ControlFlow::Break(status) => return Ok(status),
    };
    let explanation = with_progress_bar(|_| seedfall_harness::explain(case, workers))?;
    let text = format_explanation(&explanation, &context.commands);
    context.print(
        explanation.get_status(),
        &text,
        ExplainJson::new(&explanation, &context.commands),
    )
}

pub fn run_corpus(context: &Context, arguments: CorpusArguments) -> Result<Status, Error> {
    let corpus = Corpus {
        refresh: arguments.refresh,
        workers: arguments.jobs.to_workers(),
    };
    let report = with_progress_bar(|on_progress| {
        corpus.run_with_progress(&context.registry, &arguments.path, on_progress)
    })?;
    let text = format_corpus(&report, &context.commands);
    context.print(
        report.get_status(),
        &text,
        CorpusJson::new(&report, &context.commands),
    )
}
