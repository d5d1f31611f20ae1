//! The engine as a simulated server, and its client.
//!
//! The server gives each step a core and a cost, and each commit a place on the disk. Its client
//! speaks SQL, and serves the client traits from one table.

mod catalogue;
mod client;
mod keyed;
mod message;
mod node;
mod options;
mod scheduler;
mod wal;
mod watch;

use std::rc::Rc;

use seedfall_contract::{Metrics, SettingError, Settings};
use seedfall_kernel::{Context, Io, Load, Mutation, Node, Probe, Run, System};

pub use client::{Client, Connection, Failure};
pub use keyed::Transaction;
pub use message::{Message, Stall};
pub use options::{prepare_setting, sql_setting};

use self::options::Options;

/// The `postgres` system: one server.
pub struct Postgres(Rc<Options>);

impl System for Postgres {
    type Message = Message;
    type Client = Client;

    const NAME: &'static str = "postgres";
    const MUTATIONS: &'static [Mutation] = catalogue::MUTATIONS;
    const PROBES: &'static [Probe] = catalogue::PROBES;

    fn configure(settings: &Settings, _: Load) -> Result<Postgres, SettingError> {
        Options::read(settings).map(|it| Postgres(Rc::new(it)))
    }

    fn servers(&self) -> u16 {
        1
    }

    fn boot(&self, cx: &Context<Message>) -> Box<dyn Node<Message>> {
        Box::new(node::Server::boot(cx, self.0.clone()))
    }

    fn connect(&self, io: Io<Message>) -> Client {
        Client::new(io, self.0.clone())
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        for (metric, probe) in [
            ("lock_waits", "lock-awaited"),
            ("deadlocks", "deadlock-detected"),
            ("serialization_failures", "serialization-failed"),
            ("siread_promotions", "siread-promoted"),
        ] {
            metrics.insert(metric.into(), run.hits(probe) as f64);
        }
    }
}
