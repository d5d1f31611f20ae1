//! A client of a real PostgreSQL server.
//!
//! It speaks the wire protocol through `postgres-protocol`. The `postgres` crate does not expose
//! command tags, the transaction status, or the results that precede an error.
#![allow(clippy::disallowed_methods, reason = "a real server runs on real time")]

mod connection;
mod pool;
mod scratch;
mod url;
mod waits;

pub use connection::RemoteConnection;
pub use pool::{POLL_INTERVAL, RemotePool};
pub use scratch::ScratchDatabase;
pub use url::ServerUrl;
pub use waits::{Wait, has_cycle};
