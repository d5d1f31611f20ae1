//! Clients of the PostgreSQL model.
//!
//! None of them holds any SQL. Each reads its statements from the scenario, so a copy of the file
//! is enough to try another version of a protocol.

mod log;
mod overload;
mod revisions;
mod script;

pub use log::Log;
pub use overload::Overload;
pub use revisions::Revisions;
pub use script::Script;
