//! The interface for running a model's plans outside the calling process.

use std::time::Duration;

use super::plan::Plan;
use super::result::{RunOptions, RunResult};

/// Runs a plan in the calling process, with the scenario's checkers. An error is a message.
pub type LocalRunner<'a> = &'a dyn Fn(&Plan, RunOptions) -> Result<RunResult, String>;

/// Runs plans in other processes, so that a node that corrupts memory cannot end a sweep.
pub trait Isolation: Send + Sync {
    /// Has a fork of this process pass `plan` to `run_locally`, and returns the result with the CPU
    /// time that the fork used. A fork may be reused for later calls with equal `checker_names`.
    fn run_plan(
        &self,
        plan: &Plan,
        options: RunOptions,
        checker_names: &[&'static str],
        run_locally: LocalRunner<'_>,
    ) -> Result<(RunResult, Duration), String>;
}
