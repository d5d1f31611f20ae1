//! The types that seedfall's systems, workloads and checkers share.
//!
//! A system implements the [client traits](client) and reports [events](observation). A workload
//! turns [`Request`]s into calls on those traits, and the results form the [`History`]. A
//! [`Checker`] checks the events and the history. All three read their configuration from
//! [`Settings`]. This crate does not depend on the simulator or on any system.

mod checker;
pub mod client;
pub mod engine;
mod history;
mod node;
pub mod observation;
mod ratio;
mod settings;
mod stage;
pub mod text;
mod time;
mod value;
mod verdict;

pub use checker::{
    Attach, AttachedChecker, Checker, HandlerResult, Metrics, RunCounter, Subscriptions, Visibility,
};
pub use history::{History, HistoryPosition, Operation, Outcome, Phase, Request};
pub use node::NodeId;
pub use observation::{Event, EventBus, Observation, Observed};
pub use ratio::Ratio;
pub use settings::{Domain, Schema, Setting, SettingError, SettingValues, Settings};
pub use stage::Stage;
pub use time::{Time, micros};
pub use value::Value;
pub use verdict::{Verdict, Violation, ViolationDetails};
