//! A Multi-Raft Percolator store that runs under seedfall.
//!
//! Keys are divided into ranges, and each range is a Raft group, as is the timestamp oracle. A
//! server keeps one replica of many groups on one write-ahead log. From the bottom up:
//!
//! | Module | Job |
//! |---|---|
//! | `raft` | The consensus protocol, with no I/O |
//! | `wal` | Records on disk, group commit, and telling a torn write from corruption |
//! | `context` | What a server's replicas share; connects Raft's outputs to the network and the log |
//! | `range` | One replica of a group: requests, checkpoints, splits, moves and the oracle |
//! | `server` | The node: dispatch, recovery, and the creation and removal of replicas |
//! | `router` | The client's routing cache and retries |
//! | `mvcc`, `transaction` | Percolator, on the servers and in the client |

mod catalogue;
mod config;
mod context;
mod entry;
mod layout;
mod machine;
mod message;
mod mvcc;
mod oracle_clock;
mod raft;
mod range;
mod router;
mod server;
mod transaction;
mod wal;

use std::rc::Rc;

use seedfall_contract::{Metrics, SettingError, Settings};
use seedfall_kernel::{Context, Io, Load, Mutation, Node, Probe, Promise, Run, System};

pub use message::Message;
pub use transaction::{Client, Transaction};

use config::Config;
use machine::StateMachine;
use router::Router;
use server::Server;

type Data = mvcc::Mvcc;
type Command = <Data as StateMachine>::Command;
type Response = <Data as StateMachine>::Response;

/// The store, named `store` in scenarios.
pub struct Store(Rc<Config>);

/// Concatenates two constant slices.
macro_rules! concat_slices {
    ($first:expr, $second:expr) => {
        &{
            let mut all = [$first[0]; $first.len() + $second.len()];
            let (first, second) = all.split_at_mut($first.len());
            first.copy_from_slice($first);
            second.copy_from_slice($second);
            all
        }
    };
}

impl System for Store {
    type Message = Message;
    type Client = Client;

    const NAME: &'static str = "store";
    const MUTATIONS: &'static [Mutation] =
        concat_slices!(catalogue::MUTATIONS, transaction::MUTATIONS);
    const PROBES: &'static [Probe] = concat_slices!(catalogue::PROBES, transaction::PROBES);

    fn configure(settings: &Settings, load: Load) -> Result<Store, SettingError> {
        Ok(Store(Rc::new(Config::from_settings(settings, load)?)))
    }

    fn servers(&self) -> u16 {
        self.0.layout.store_count
    }

    fn boot(&self, cx: &Context<Message>) -> Box<dyn Node<Message>> {
        Box::new(Server::boot(cx, Rc::clone(&self.0)))
    }

    fn connect(&self, io: Io<Message>) -> Client {
        let router = Router::new(io, Rc::clone(&self.0));
        Client::new(router, Rc::clone(&self.0.transaction))
    }

    fn promise(&self) -> Promise {
        self.0.get_fault_tolerance()
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        transaction::measure(run, metrics);
    }
}
