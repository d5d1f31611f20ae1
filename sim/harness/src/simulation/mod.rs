//! Runs one plan on the kernel.
//!
//! A [`Model`] pairs a system with a workload. Running a [`Plan`] on it creates a kernel runtime and
//! attaches three pieces of test policy:
//!
//! - the client driver gives clients their requests and records the history;
//! - the fault injector ([`crate::faults`]) applies the plan's faults;
//! - the checker set passes observations and the history to the checkers.
//!
//! The run controller moves the run through its [stages](seedfall_contract::Stage), and routes the
//! kernel's notifications to the driver and the injector.

mod application;
mod backend;
mod checkers;
mod config;
mod controller;
mod disk_recorder;
mod driver;
mod execute;
mod isolation;
mod liveness;
mod model;
mod panics;
mod plan;
mod result;

pub use application::Application;
pub use backend::{Backend, KERNEL};
pub use checkers::COUNTER_NAMES;
pub use controller::DriverHandle;
pub use disk_recorder::{DiskRecord, DiskRecording};
pub use isolation::{Isolation, LocalRunner};
pub use model::{ConfiguredModel, Model};
pub use panics::install_panic_hook;
pub use plan::{Branch, Operations, Plan, PlanError, Step};
pub use result::{
    CHECKER_PANIC, CheckerResult, EVENT_BUDGET, NO_PANIC, PROGRESS, RunOptions, RunResult,
};
