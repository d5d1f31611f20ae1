//! The grammar of the command line. The comments here are its help.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use seedfall_contract::text::duration;
use seedfall_harness::{Assignment, DerivedSeed, Overrides, Workers, seed_from_text};

use super::log::LogFilter;
use super::pictures::Pictures;
use super::pins::{CorpusArguments, RunArguments, ShrinkArguments};
use super::sweep::{MergeArguments, SweepArguments};

const MAX_JOBS: usize = 1024;

const EXIT_CODES: &str = "\
Exit codes:
  0  passed
  1  a violation, or a missed mutation
  2  bad usage or bad input
  3  inconclusive: too little was checked for a pass
  4  nondeterminism: two runs of one plan differed";

/// Deterministic simulation testing for distributed systems
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    pub json: bool,
    /// The simulator to run on: `kernel` or `madsim` [default: the scenario's or the pin's]
    #[arg(long, global = true, value_name = "NAME")]
    pub backend: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// List scenarios, mutations, workloads, checkers, faults, probes or settings
    List(ListArguments),
    /// Run many seeds, and report the ones that fail
    Sweep(SweepArguments),
    /// Merge the reports of a sweep's shards, and check its requirements
    Merge(MergeArguments),
    /// Run one seed or pin again, optionally with its log
    Replay(Box<ReplayArguments>),
    /// Minimize a failing seed, and save it as a pin (a regression case)
    Shrink(ShrinkArguments),
    /// Find the time at which the failure of a seed or pin became almost certain
    Explain(RunArguments),
    /// Check that each pin fails with its mutation, and passes without
    Corpus(CorpusArguments),
    /// Enable each mutation in turn, and search for a seed that catches it
    Mutate(MutateArguments),
    /// Run each variant of a scenario, and print a table of mean metrics
    Compare(CompareArguments),
    /// Check histories that Jepsen or another tool recorded
    Check(super::check::Check),
    /// Run an isolation spec on the PostgreSQL model or a real server, or search it for races
    #[cfg(feature = "sql")]
    Sql(super::sql::Arguments),
}

#[derive(Args)]
pub struct ListArguments {
    /// What to list
    #[arg(
        value_enum,
        value_name = "WHAT",
        default_value = "scenarios",
        ignore_case = true
    )]
    pub kind: ListKind,
    /// For `settings`, the scenario whose keys to list
    #[arg(required_if_eq("kind", "settings"))]
    pub scenario: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ListKind {
    Scenarios,
    Mutations,
    Workloads,
    Checkers,
    Faults,
    Probes,
    Settings,
}

#[derive(Args)]
pub struct ReplayArguments {
    #[command(flatten)]
    pub run: RunArguments,
    /// Log events to standard error: `all`, or a comma-separated list of levels, topics and nodes
    ///
    /// Levels: info, debug, trace. Topics: run, process, fault, leader, mutation, client, probe,
    /// observation, node, disk, network, timer. Nodes: server-0, client-2. For example,
    /// `--log info,network,server-1`.
    #[arg(long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "all")]
    pub log: Option<LogFilter>,
    /// Write the client history, for `check` or Elle: as EDN, or as JSON to a .json or .jsonl file
    #[arg(long, value_name = "FILE")]
    pub history: Option<PathBuf>,
    /// Write each server's disk, as of its last boot before the failure, to this new directory
    #[arg(long, value_name = "DIR")]
    pub disk_image: Option<PathBuf>,
    #[command(flatten)]
    pub pictures: Pictures,
}

#[derive(Args)]
pub struct MutateArguments {
    /// The mutations [default: all]
    #[arg(value_name = "MUTATION")]
    pub mutations: Vec<String>,
    /// The wall time to search for each mutation; running out of it is inconclusive
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    pub budget: Option<Duration>,
    /// The events to simulate for each mutation [default without --budget or --seeds: 200000000]
    #[arg(long, value_name = "N")]
    pub max_events: Option<u64>,
    /// The maximum number of seeds for each mutation
    #[arg(long, value_name = "N")]
    pub seeds: Option<u64>,
    /// Search this scenario; may be repeated [default: the system's test scenarios]
    #[arg(long = "scenario", value_name = "SCENARIO")]
    pub scenarios: Vec<String>,
    /// Override a key of the scenarios; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<Assignment>,
    /// Count only client-visible violations, including liveness; a panic does not count
    #[arg(long)]
    pub black_box: bool,
    /// Shrink each catch whose mutation has no pin in this directory, and write its pin there
    #[arg(long = "out", value_name = "DIR")]
    pub output_directory: Option<PathBuf>,
    #[command(flatten)]
    pub search: SearchArguments,
}

#[derive(Args)]
pub struct CompareArguments {
    /// A name or a TOML file
    pub scenario: String,
    /// Seeds to run of each variant [default: the scenario's own number]
    #[arg(long, value_name = "N")]
    pub seeds: Option<u64>,
    /// Plot the table, and any time series that the scenario records
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
    #[command(flatten)]
    pub overrides: OverrideArguments,
    #[command(flatten)]
    pub search: SearchArguments,
}

#[derive(Args)]
pub struct OverrideArguments {
    /// Enable a mutation
    #[arg(long, value_name = "NAME")]
    mutation: Option<String>,
    /// Override a key, given in full or as a unique suffix; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Assignment>,
    /// Run only the checkers of client-visible behaviour
    #[arg(long)]
    black_box: bool,
}

impl OverrideArguments {
    pub fn into_overrides(self) -> Overrides {
        Overrides {
            mutation: self.mutation,
            set: self.set,
            black_box: self.black_box,
        }
    }
}

#[derive(Args)]
pub struct SearchArguments {
    /// The first seed: a number, or text such as a commit hash that is hashed to one
    #[arg(long, value_name = "S", default_value = "0", value_parser = parse_seed)]
    pub start: u64,
    #[command(flatten)]
    pub jobs: JobArguments,
}

#[derive(Args)]
pub struct JobArguments {
    /// Seeds to run at once; no result depends on it [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = parse_jobs)]
    jobs: Option<NonZero<usize>>,
    #[command(flatten)]
    watchdog: WatchdogArguments,
}

impl JobArguments {
    pub fn to_workers(&self) -> Workers {
        let defaults = self.watchdog.to_workers();
        Workers {
            jobs: self.jobs.unwrap_or(defaults.jobs),
            ..defaults
        }
    }
}

#[derive(Args)]
pub struct WatchdogArguments {
    /// Report a handler or checker that uses this much CPU time without returning [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    hang_after: Option<Duration>,
}

impl WatchdogArguments {
    pub fn to_workers(&self) -> Workers {
        let defaults = Workers::default();
        Workers {
            hang_after: self.hang_after.unwrap_or(defaults.hang_after),
            ..defaults
        }
    }
}

/// Rejects empty text, because an unset shell variable would always give the same seeds.
pub fn parse_seed(text: &str) -> Result<u64, &'static str> {
    match text.trim() {
        "" => Err("a seed is a number or some text, and cannot be empty"),
        text => Ok(seed_from_text(text)),
    }
}

pub fn parse_derived_seed(text: &str) -> Result<DerivedSeed, String> {
    parse_seed(text)?;
    text.parse()
}

pub fn parse_jobs(text: &str) -> Result<NonZero<usize>, String> {
    let jobs = text
        .trim()
        .parse()
        .ok()
        .filter(|jobs: &NonZero<usize>| jobs.get() <= MAX_JOBS);
    jobs.ok_or_else(|| format!("must be an integer from 1 to {MAX_JOBS}"))
}
