//! A deterministic model of PostgreSQL's concurrency control, which runs real SQL.
//!
//! [`prepare`] parses SQL once. An [`Engine`] runs it one [`Step`] at a time, in whichever order
//! its driver chooses, and knows no simulator. [`Postgres`] is the engine as a simulated
//! server, which workloads reach through a [`Client`].

mod config;
mod engine;
mod error;
mod execute;
mod locking;
mod plan;
mod response;
mod schema;
mod server;
pub mod spec;
mod state;
mod storage;
mod syntax;
mod types;

pub use config::{Config, Isolation, Serializability};
pub use engine::{AssumedPlan, Engine, Session, Step, TransactionStatus};
pub use error::{Refusal, SqlError, SqlState};
pub use response::{Column, Response, Rows};
pub use server::{
    Client, Connection, Failure, Message, Postgres, Stall, Transaction, prepare_setting,
    sql_setting,
};
pub use syntax::{Prepared, prepare};
pub use types::{Datum, Type};
