//! Drives a client, or an embedded engine, that lives in a process.
//!
//! The workload runs in the simulator, on a [`ProcessClient`]. Each call of a client trait is copied
//! into the process as a [`Command`], which a [`Session`] applies to the user's implementation.

mod proxy;
mod session;
mod table;

use std::borrow::Cow;
use std::pin::Pin;

use seedfall_contract::client::{Key, Reply};
use seedfall_contract::engine::EngineParameters;
use seedfall_contract::{Request, Value};
use seedfall_kernel::{Generator, Tasks, Workload};

pub use self::proxy::{ProcessClient, ProcessTransaction};
pub(crate) use self::session::send_request;
pub use self::session::{Session, Sessions, block_on};
pub(crate) use self::table::{SESSION_TIMER, SessionTable};
use crate::wire::{Wire, wire_enum};

/// A [`Workload`] with its type erased.
pub(crate) trait AnyWorkload: Generator {
    fn apply_boxed<'a>(
        &'a self,
        client: &'a ProcessClient,
        tasks: &'a Tasks,
        request: &'a Request,
    ) -> Pin<Box<dyn Future<Output = Reply<Value>> + 'a>>;
}

impl<W: Workload<ProcessClient>> AnyWorkload for W {
    fn apply_boxed<'a>(
        &'a self,
        client: &'a ProcessClient,
        tasks: &'a Tasks,
        request: &'a Request,
    ) -> Pin<Box<dyn Future<Output = Reply<Value>> + 'a>> {
        Box::pin(self.apply(client, tasks, request))
    }
}

/// One call of a client trait. A transaction's id is unique in the run.
#[derive(Debug)]
enum Command {
    Read(Key),
    Write(Key, Value),
    CompareAndSet(Key, Value, Value),
    Begin(u64),
    InTransaction(u64, Statement),
    Commit(u64),
    Rollback(u64),
    /// The function and the input of a request.
    Engine(EngineParameters, Cow<'static, str>, Value),
}

#[derive(Debug)]
enum Statement {
    Get(Key),
    GetForUpdate(Key),
    Scan(Key, Key),
    Put(Key, Value),
    Delete(Key),
}

wire_enum! {
    Command {
        Read(key), Write(key, value), CompareAndSet(key, expected, value), Begin(id),
        InTransaction(id, statement), Commit(id), Rollback(id), Engine(parameters, function, input),
    }
}
wire_enum! {
    Statement { Get(key), GetForUpdate(key), Scan(start, end), Put(key, value), Delete(key) }
}
