//! `sweep` and `merge`, which both report to standard output, JUnit and GitHub Actions.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use seedfall_contract::NodeId;
use seedfall_contract::text::duration;
use seedfall_harness::report::{Verbosity, format_sweep};
use seedfall_harness::{
    CrashPoints, Error, KnownFailures, Shard, Status, Sweep, SweepReport, merge_reports,
    read_report,
};

use super::arguments::{OverrideArguments, SearchArguments};
use super::terminal::{Format, with_progress_bar};
use super::{Context, destination, github, interrupt, junit};

const DEFAULT_OUTPUT_DIRECTORY: &str = "seedfall-out";

#[derive(Args)]
pub struct SweepArguments {
    /// Names or TOML files, each optionally followed by `:variant` [default: every test scenario]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<String>,
    /// Seeds to run of each scenario [default: its own number, or all that fit the budget]
    #[arg(long, value_name = "N")]
    seeds: Option<u64>,
    /// End after this long, such as 60s
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    budget: Option<Duration>,
    /// Run only shard I of N, counting from 1
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
    /// The directory for the pins of failures, created only if there is one [default: seedfall-out]
    #[arg(long = "out", value_name = "DIR")]
    output_directory: Option<PathBuf>,
    /// Report failures as they were found, with no shrinking and no pins
    #[arg(long, conflicts_with = "output_directory")]
    no_shrink: bool,
    /// Count and tolerate the failures in this file: the `known:` line of each one's report
    #[arg(long = "known", value_name = "FILE")]
    known_file: Option<PathBuf>,
    #[command(flatten)]
    crash_points: CrashPointArguments,
    #[command(flatten)]
    reports: ReportArguments,
    #[command(flatten)]
    overrides: OverrideArguments,
    #[command(flatten)]
    search: SearchArguments,
}

#[derive(Args)]
struct CrashPointArguments {
    /// In place of random faults, cut the power after each file operation in turn, and again in
    /// each recovery; --seeds then defaults to 1
    #[arg(long, conflicts_with = "shard", requires = "scenarios")]
    crash_points: bool,
    /// The server that loses power [default: server-0]
    #[arg(long, value_name = "NODE", requires = "crash_points")]
    server: Option<NodeId>,
    /// Seeded disk states at each point, besides the fixed ones [default: 4]
    #[arg(long, value_name = "N", requires = "crash_points")]
    partial_states: Option<u16>,
    /// Do not cut the power again during recoveries
    #[arg(long, requires = "crash_points")]
    no_recovery: bool,
}

impl CrashPointArguments {
    fn to_options(&self) -> Option<CrashPoints> {
        let defaults = CrashPoints::default();
        self.crash_points.then_some(CrashPoints {
            server: self.server.unwrap_or(defaults.server),
            partial_state_count: (self.partial_states)
                .map_or(defaults.partial_state_count, u32::from),
            includes_recovery: !self.no_recovery,
        })
    }
}

#[derive(Args)]
pub struct MergeArguments {
    /// What `sweep --shard I/N --json` printed, one file for each shard
    #[arg(value_name = "REPORT", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reports: ReportArguments,
}

#[derive(Args)]
struct ReportArguments {
    /// Also write a JUnit report, with one case for each scenario
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also print the counts of each checker, fault kind and rare probe
    #[arg(long, short)]
    verbose: bool,
}

pub fn run_sweep(context: &Context, arguments: SweepArguments) -> Result<Status, Error> {
    let scenarios = context
        .registry
        .load_all(&arguments.scenarios, &arguments.overrides.into_overrides())?;
    destination::check_directory(arguments.output_directory.as_deref())?;
    let inputs = scenarios.iter().flat_map(|scenario| &scenario.files);
    destination::check_files(
        &arguments.reports.junit,
        inputs.chain(&arguments.known_file),
    )?;
    let known = arguments.known_file.map(KnownFailures::read).transpose()?;
    let sweep = Sweep {
        seeds: arguments.seeds,
        start: arguments.search.start,
        budget: arguments.budget,
        shard: arguments.shard,
        workers: arguments.search.jobs.to_workers(),
        is_full_suite: arguments.scenarios.is_empty(),
        shrink: !arguments.no_shrink,
        keep_going: false,
        crash_points: arguments.crash_points.to_options(),
        known: known.unwrap_or_default(),
        commands: context.commands.clone(),
        output_directory: arguments
            .output_directory
            .or(Some(DEFAULT_OUTPUT_DIRECTORY.into())),
        interrupt: interrupt::register_signals()?,
    };
    let report = with_progress_bar(|progress| sweep.run_with_progress(scenarios, progress))?;
    arguments.reports.publish(&report, context.format)
}

pub fn run_merge(arguments: MergeArguments, format: Format) -> Result<Status, Error> {
    destination::check_files(&arguments.reports.junit, &arguments.files)?;
    let read = |path: &PathBuf| Ok((path.display().to_string(), read_report(path)?));
    let shards: Result<_, Error> = arguments.files.iter().map(read).collect();
    arguments.reports.publish(&merge_reports(shards?)?, format)
}

impl ReportArguments {
    /// Writes every form of the report, even if one of them cannot be written.
    fn publish(&self, report: &SweepReport, format: Format) -> Result<Status, Error> {
        let junit = (self.junit.as_ref()).map_or(Ok(()), |path| junit::write_report(path, report));
        let verbosity = if self.verbose {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        };
        let printed = format.print(
            &github::disable_commands(format_sweep(report, verbosity)),
            || report,
        );
        github::publish(report, format);
        printed.and(junit).map(|()| report.verdict)
    }
}
