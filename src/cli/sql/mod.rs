//! `sql`: runs an isolation spec on the PostgreSQL model or on a real server. Nothing is printed
//! until all of it has run.

mod report;

use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use clap::Args;
use seedfall_harness::text::quote_shell_word;
use seedfall_harness::{
    Error, Heartbeat, Limits, Progress, Registry, SeedRange, Status, Workers, read_file, run_seeds,
};
use seedfall_sql::Config;
use seedfall_sql::spec::{
    Report, ScratchDatabase, Search, SearchOptions, SeedResult, ServerSearch, ServerUrl, Spec,
    SpecError, Summary,
};

use super::arguments::{parse_jobs, parse_seed};
use super::interrupt;
use super::terminal::{self, Format};

const MAX_SPEC_MEBIBYTES: u64 = 16;

#[derive(Args)]
pub struct Arguments {
    /// A file in the format of PostgreSQL's isolation tests
    spec: PathBuf,
    /// Instead of the permutations, run the sessions concurrently from this many seeds, and report
    /// each deadlock, and each outcome or error that no serial order gives
    #[arg(long, value_name = "N")]
    seeds: Option<NonZero<u64>>,
    /// The first seed: a number, or text that is hashed to one
    #[arg(long, value_name = "S", default_value = "0", value_parser = parse_seed, requires = "seeds")]
    start: u64,
    /// Seeds to run at once on the model; no result depends on it [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = parse_jobs, requires = "seeds")]
    jobs: Option<NonZero<usize>>,
    /// A boolean query that must hold after each run; may be repeated
    #[arg(long = "invariant", value_name = "SQL", allow_hyphen_values = true)]
    invariants: Vec<String>,
    /// Count this error, which the application handles, instead of reporting it; may be repeated
    #[arg(long = "allow", value_name = "SQLSTATE", value_parser = parse_sqlstate, value_delimiter = ',', requires = "seeds")]
    allowed_states: Vec<String>,
    /// Run in a temporary database on this PostgreSQL server instead of the model, so that any SQL
    /// works: postgres://USER@HOST:PORT/DATABASE
    #[arg(long, value_name = "URL")]
    server: Option<String>,
}

fn parse_sqlstate(text: &str) -> Result<String, &'static str> {
    let state = text.trim().to_ascii_uppercase();
    let is_valid = state.len() == 5
        && state.bytes().all(|it| it.is_ascii_alphanumeric())
        && state.bytes().any(|it| it.is_ascii_digit());
    (is_valid.then_some(state))
        .ok_or("a SQLSTATE has five digits or letters, such as 23505 or 40P01")
}

/// One invocation of the command.
struct Invocation<'a> {
    arguments: &'a Arguments,
    server: Option<ServerUrl>,
    interrupt: Arc<AtomicBool>,
}

pub fn run(registry: &Registry, arguments: &Arguments, format: Format) -> Result<Status, Error> {
    // The URL is parsed here, because an error from `clap` would print its password.
    let server = arguments.server.as_deref().map(str::parse).transpose();
    let server = server.map_err(|cause| Error::new(format!("invalid --server: {cause}")))?;
    let text = read_file(&arguments.spec, "spec", MAX_SPEC_MEBIBYTES)?;
    let needs_signals = server.is_some() || arguments.seeds.is_some();
    let invocation = Invocation {
        arguments,
        server,
        interrupt: needs_signals
            .then(interrupt::register_signals)
            .transpose()?
            .unwrap_or_default(),
    };
    let convert_error = |error| invocation.convert_error(error);
    let spec = match invocation.server {
        Some(_) => Spec::parse_for_server(&text),
        None => Spec::parse(&text),
    };
    let spec = spec.map_err(convert_error)?;
    let Some(seed_count) = arguments.seeds else {
        let transcript = match &invocation.server {
            None => spec.run_on_model(&Config::default(), &arguments.invariants),
            Some(url) => {
                invocation.use_server(url, |it| spec.run_on_server(it, &arguments.invariants))
            }
        };
        if let Err(error) = &transcript
            && invocation.interrupt.load(Relaxed)
        {
            terminal::print_notes(&[error.to_string()]);
            return Ok(Status::Inconclusive);
        }
        let has_invariants = !arguments.invariants.is_empty();
        return report::print_transcript(
            &transcript.map_err(convert_error)?,
            has_invariants,
            format,
        );
    };
    let unused_steps = spec.unused_steps();
    let report = invocation
        .search(spec, seed_count.get())
        .map_err(convert_error)?;
    terminal::print_notes(&unused_steps);
    report::print_report(&report, &invocation.format_command(registry), format)
}

impl Invocation<'_> {
    fn search(&self, spec: Spec, seed_count: u64) -> Result<Report, SpecError> {
        let options = SearchOptions {
            config: Config::default(),
            allowed_states: self.arguments.allowed_states.clone(),
            invariants: self.arguments.invariants.clone(),
        };
        let (search, mut summary) = (Arc::new(Search::new(spec, options)?), Summary::default());
        let (mut run_count, mut failed_count) = (0, 0);
        let seeds = SeedRange::new(self.arguments.start, seed_count);
        let notes = terminal::with_progress_bar(|on_progress| {
            let on_result = |result: SeedResult| {
                run_count += 1;
                failed_count += u64::from(result.has_failed());
                summary.add(result);
                on_progress(Progress {
                    subject: "",
                    run_count,
                    planned_count: Some(seed_count),
                    failed_count,
                });
            };
            match &self.server {
                None => self
                    .search_model(&search, seeds, on_result)
                    .map(|()| Vec::new()),
                Some(url) => self.search_server(url, &search, seeds, on_result),
            }
        })?;
        let mut report = summary.into_report(&search)?;
        report.notes.extend(notes);
        if report.run_count < seed_count {
            let doubt = format!(
                "interrupted after {} of {seed_count} seeds",
                report.run_count
            );
            report.doubts.push(doubt);
        }
        Ok(report)
    }

    fn search_model(
        &self,
        search: &Arc<Search>,
        seeds: SeedRange,
        mut on_result: impl FnMut(SeedResult),
    ) -> Result<(), SpecError> {
        let mut workers = Workers::default();
        workers.jobs = self.arguments.jobs.unwrap_or(workers.jobs);
        let limits = Limits::from_budget(None, Arc::clone(&self.interrupt));
        let search = Arc::clone(search);
        let run_seed = move |seed, heartbeat: &Heartbeat| {
            // The model's own limits bound a seed, which may take longer than the watchdog allows.
            let mut result = None;
            heartbeat.suspend_watchdog(|| result = Some(search.run_seed(seed)));
            result.expect("the closure has run")
        };
        let mut status = Ok(());
        run_seeds(seeds, workers, &limits, run_seed, |seed, result| {
            let result = result.unwrap_or_else(|failure| {
                Err(SpecError {
                    line: 0,
                    cause: format!(
                        "the model panicked on seed {seed}: {}",
                        failure.violation.summary
                    ),
                    is_unsupported: true,
                })
            });
            status = result.map(&mut on_result);
            if status.is_ok() {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        status
    }

    /// The seeds share one database, so they run in turn on this thread. Returns the search's notes.
    fn search_server(
        &self,
        url: &ServerUrl,
        search: &Search,
        seeds: SeedRange,
        mut on_result: impl FnMut(SeedResult),
    ) -> Result<Vec<String>, SpecError> {
        self.use_server(url, |database| {
            let mut server = ServerSearch::open(search, database)?;
            match seeds
                .iter()
                .try_for_each(|seed| server.run_seed(seed).map(&mut on_result))
            {
                Err(_) if self.interrupt.load(Relaxed) => Ok(Vec::new()),
                status => status.and_then(|()| server.finish()),
            }
        })
    }

    /// Calls `work` on a scratch database at `url`, which is dropped whatever the result.
    fn use_server<T>(
        &self,
        url: &ServerUrl,
        work: impl FnOnce(&mut ScratchDatabase) -> Result<T, SpecError>,
    ) -> Result<T, SpecError> {
        let mut database = ScratchDatabase::create(url, Arc::clone(&self.interrupt))?;
        let result = work(&mut database);
        database.remove().and(result)
    }

    fn convert_error(&self, error: SpecError) -> Error {
        let hint = match error.is_unsupported {
            true => "; to run it on a real PostgreSQL, pass --server URL",
            false => "",
        };
        let (path, cause) = (self.arguments.spec.display(), error.cause);
        Error::new(match error.line {
            0 => format!("{cause}{hint}"),
            line => format!("{path}:{line}: {cause}{hint}"),
        })
    }

    /// Returns the command line without its seeds, and without the server's password.
    fn format_command(&self, registry: &Registry) -> String {
        let program = registry.program_command().unwrap_or("seedfall");
        let path = self.arguments.spec.to_string_lossy();
        let mut command = format!("{program} sql {}", quote_shell_word(&path));
        for (option, values) in [
            ("invariant", &self.arguments.invariants),
            ("allow", &self.arguments.allowed_states),
            (
                "server",
                &self.server.iter().map(ToString::to_string).collect(),
            ),
        ] {
            command.extend(
                values
                    .iter()
                    .map(|it| format!(" --{option} {}", quote_shell_word(it))),
            );
        }
        command
    }
}
