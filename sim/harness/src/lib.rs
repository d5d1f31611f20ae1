//! Seedfall's test policy: scenarios, fault generation, sweeps, shrinking and mutation testing.
//!
//! Data flows one way:
//!
//! 1. A [`Registry`] loads a [`Scenario`], which is validated data.
//! 2. A scenario and a seed, or a [`Pin`], give a [`Case`], which holds a [`Plan`].
//! 3. [`run_plan`] runs it on a [`Model`], and a [`SeedResult`] summarizes the [`RunResult`].
//! 4. A [`Sweep`] sums seed results into a [`SweepReport`]. [`Mutate`], [`Comparison`], [`Corpus`],
//!    [`Replay`], [`Shrink`] and [`explain`] are the other consumers of runs.
//! 5. The [`report`] module renders each result as text.
//!
//! [`Test`] does all of this for a `#[test]`. The harness knows no protocol and no command line.

mod case;
mod compare;
mod corpus;
mod crash_points;
mod disk_image;
mod divergence;
mod error;
mod excerpt;
mod explain;
pub mod faults;
mod files;
mod mutate;
mod pin;
mod probes;
mod registry;
mod replay;
pub mod report;
mod runner;
mod scenario;
mod seed_result;
mod seeds;
mod shrink;
mod simulation;
mod status;
mod sweep;
mod test;
pub mod text;
mod timeouts;
mod variation;
mod workers;

pub use case::Case;
pub use compare::Comparison;
pub use corpus::{Corpus, CorpusReport, PinCheck, PinReport, PinStatus};
pub use crash_points::{CrashPoint, CrashPointCoverage, CrashPoints};
pub use disk_image::{check_image_directory, write_disk_images};
pub use error::{Error, find_named};
pub use excerpt::{ExcerptLine, TraceExcerpt};
pub use explain::{CriticalPoint, Explanation, explain};
pub use files::{read_file, write_file};
pub use mutate::{Catch, Mutate, MutateReport, MutationSearch, SearchOutcome, pin_catches};
pub use pin::{ExpectedViolation, LoadedPin, Pin, ReproductionRate, UnknownReference};
pub use probes::iter_built_in_probes;
pub use registry::{CheckerEntry, MutationEntry, Registry};
pub use replay::{Replay, ReplayOptions, TracerFactory};
pub use runner::run_plan;
pub use scenario::{Assignment, Distribution, Listing, Overrides, Purpose, Requirements, Scenario};
pub use seed_result::SeedResult;
pub use seeds::{Seed, SeedRange, Shard, seed_from_text};
pub use shrink::{PlanSize, Shrink, ShrunkFailure};
pub use simulation::{
    Application, Backend, Branch, CHECKER_PANIC, COUNTER_NAMES, CheckerResult, ConfiguredModel,
    DiskRecord, DiskRecording, DriverHandle, EVENT_BUDGET, Isolation, KERNEL, LocalRunner, Model,
    NO_PANIC, Operations, PROGRESS, Plan, PlanError, RunOptions, RunResult, Step,
    install_panic_hook,
};
pub use status::{Failure, Status};
pub use sweep::{
    CheckedCount, Divergence, FailedSeed, FailureGroup, Fingerprint, InconclusiveSeed,
    KnownFailureCount, KnownFailures, Progress, RequiredCoverage, ScenarioReport, ScriptedFault,
    Sweep, SweepReport, Totals, merge_reports, read_report,
};
pub use test::Test;
pub use variation::{Anchor, DerivedSeed, Variation};
pub use workers::{Heartbeat, Limits, NEVER_RETURNS, NO_HANG, Termination, Workers, run_seeds};
