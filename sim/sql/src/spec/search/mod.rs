//! The search for races: it runs a spec's sessions concurrently, and checks each run.
//!
//! A seed and a `scheduler` drive a `run` on a `target`, which gives a `history`. The `checker`
//! looks for deadlocks, tests the invariants, and replays the transactions in `serial` orders. The
//! caller owns the loop over seeds, and folds their results into a `summary`.

mod checker;
mod finding;
mod history;
mod mask;
mod member;
mod model_search;
mod model_target;
mod run;
mod scheduler;
mod script;
mod serial;
mod server_search;
mod server_target;
mod summary;
mod target;
mod trace;

pub use finding::{Check, Finding, SeedResult};
pub use model_search::{Search, SearchOptions};
pub use server_search::ServerSearch;
pub use summary::{Failure, Report, Summary};
