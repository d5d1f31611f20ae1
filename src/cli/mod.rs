//! The command line, for any registry.
//!
//! Results go to standard output, and progress, logs and errors to standard error.

mod arguments;
mod check;
mod commands;
mod destination;
mod github;
mod interrupt;
mod json;
mod junit;
mod list;
mod log;
mod pictures;
mod pins;
#[cfg(feature = "sql")]
mod sql;
mod sweep;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use seedfall_harness::report::{Commands, format_comparison, format_mutate, format_replay};
use seedfall_harness::text::quote_shell_word;
use seedfall_harness::{
    Comparison, Error, Mutate, Registry, Replay, ReplayOptions, Status, Sweep, Workers,
    check_image_directory, pin_catches, write_disk_images,
};
use serde::Serialize;

use arguments::{Arguments, Command, CompareArguments, MutateArguments, ReplayArguments};
use commands::ShellCommands;
use json::{CompareJson, Envelope, MutateJson, ReplayJson};
use terminal::{Format, with_progress_bar};

const EXIT_BAD_INPUT: u8 = 2;

/// Runs the command in the process's arguments. Return its result from your own `main`, and your
/// systems have every command that the built-in ones have.
///
/// Replay commands name the program as it was started, unless [`Registry::program`] was set.
pub fn main(registry: impl Into<Registry>) -> ExitCode {
    let mut registry = registry.into();
    let words: Vec<OsString> = std::env::args_os().collect();
    if let (None, Some(program)) = (registry.program_command(), words.first()) {
        registry.program(&quote_shell_word(&program.to_string_lossy()));
    }
    ExitCode::from(match run_command(registry, Arguments::parse_from(words)) {
        Ok(Status::Pass) => 0,
        Ok(Status::Violation) => 1,
        Ok(Status::Inconclusive) => 3,
        Ok(Status::Nondeterministic) => 4,
        Err(error) => {
            terminal::print_error(&error);
            EXIT_BAD_INPUT
        }
    })
}

/// What every command needs.
struct Context {
    registry: Registry,
    commands: Commands,
    format: Format,
}

impl Context {
    /// Prints a result as `text` or as JSON, and returns `status`.
    fn print(&self, status: Status, text: &str, json: impl Serialize) -> Result<Status, Error> {
        self.format.print(&text, || Envelope::new(status, json))?;
        Ok(status)
    }

    fn print_replay(&self, replay: &Replay) -> Result<Status, Error> {
        self.print(
            replay.get_status(),
            &format_replay(replay, &self.commands),
            ReplayJson::new(replay),
        )
    }

    fn new_replay_options(&self, workers: Workers) -> ReplayOptions {
        ReplayOptions {
            tracer: None,
            workers,
            commands: self.commands.clone(),
        }
    }
}

fn run_command(mut registry: Registry, arguments: Arguments) -> Result<Status, Error> {
    #[cfg(madsim)]
    registry.backend(&seedfall_madsim::BACKEND);
    if let Some(name) = &arguments.backend {
        registry.override_backend(name)?;
    }
    let format = if arguments.json {
        Format::Json
    } else {
        Format::Text
    };
    let commands = Commands::new(ShellCommands {
        program: registry.program_command().unwrap_or("seedfall").to_owned(),
        backend: arguments.backend,
    });
    let context = &Context {
        registry,
        commands,
        format,
    };
    match arguments.command {
        Command::List(arguments) => list::run_list(&context.registry, &arguments, format),
        Command::Sweep(arguments) => sweep::run_sweep(context, arguments),
        Command::Merge(arguments) => sweep::run_merge(arguments, format),
        Command::Replay(arguments) => run_replay(context, *arguments),
        Command::Shrink(arguments) => pins::run_shrink(context, arguments),
        Command::Explain(arguments) => pins::run_explain(context, arguments),
        Command::Corpus(arguments) => pins::run_corpus(context, arguments),
        Command::Mutate(arguments) => run_mutate(context, arguments),
        Command::Check(check) => check.run(format),
        Command::Compare(arguments) => run_compare(context, arguments),
        #[cfg(feature = "sql")]
        Command::Sql(arguments) => sql::run(&context.registry, &arguments, format),
    }
}

fn run_replay(context: &Context, arguments: ReplayArguments) -> Result<Status, Error> {
    let (loaded, workers) = arguments.run.load(&context.registry)?;
    let outputs = arguments
        .history
        .iter()
        .chain(arguments.pictures.iter_paths());
    destination::check_files(outputs, loaded.get_input_files())?;
    let image_directory = arguments.disk_image.as_deref();
    image_directory.map(check_image_directory).transpose()?;
    destination::check_directory(image_directory)?;
    let tracer = arguments.log.map(log::LogFilter::into_tracer);
    let replay = loaded.replay(ReplayOptions {
        tracer,
        ..context.new_replay_options(workers)
    })?;
    let status = context.print_replay(&replay)?;
    if let Some(directory) = image_directory {
        eprint!("{}", write_disk_images(&replay, directory, workers)?);
    }
    if let Some(path) = &arguments.history {
        check::write_history(path, replay.run.as_ref())?;
    }
    arguments
        .pictures
        .write_files(&replay, workers, &context.commands)?;
    Ok(status)
}

fn run_mutate(context: &Context, arguments: MutateArguments) -> Result<Status, Error> {
    let (registry, output_directory) = (&context.registry, arguments.output_directory.as_deref());
    destination::check_directory(output_directory)?;
    let mutate = Mutate {
        mutations: arguments.mutations,
        scenarios: arguments.scenarios,
        set: arguments.set,
        start: arguments.search.start,
        budget: arguments.budget,
        max_events: arguments.max_events,
        seeds: arguments.seeds,
        black_box: arguments.black_box,
        workers: arguments.search.jobs.to_workers(),
        commands: context.commands.clone(),
    };
    let report = with_progress_bar(|on_progress| mutate.run_with_progress(registry, on_progress))?;
    let pins = match output_directory {
        Some(directory) => {
            with_progress_bar(|on_progress| pin_catches(registry, &report, directory, on_progress))?
        }
        None => Vec::new(),
    };
    context.print(
        report.get_status(),
        &format_mutate(&report, &pins),
        MutateJson::new(&report, &pins),
    )
}

fn run_compare(context: &Context, arguments: CompareArguments) -> Result<Status, Error> {
    let overrides = arguments.overrides.into_overrides();
    let variants = context
        .registry
        .load_variants(&arguments.scenario, &overrides)?;
    destination::check_files(&arguments.svg, variants.iter().flat_map(|it| &it.files))?;
    let sweep = Sweep {
        seeds: arguments.seeds,
        start: arguments.search.start,
        workers: arguments.search.jobs.to_workers(),
        interrupt: interrupt::register_signals()?,
        commands: context.commands.clone(),
        ..Sweep::default()
    };
    let comparison =
        with_progress_bar(|on_progress| Comparison::run(variants, sweep, on_progress))?;
    let status = context.print(
        comparison.get_status(),
        &format_comparison(&comparison),
        CompareJson::new(&comparison),
    )?;
    if let Some(path) = &arguments.svg {
        pictures::plot::write_plot(path, &arguments.scenario, &comparison)?;
    }
    Ok(status)
}
