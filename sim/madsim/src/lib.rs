//! Seedfall's second back end: the same plans on madsim's scheduler and network.
//!
//! Every node is a madsim node. Crashes are its kills and restarts, pauses its pauses, and
//! partitions its clogs. Disks, clocks, clients' operations and checkers stay the kernel's.
//!
//! `BACKEND` runs any system of the kernel unchanged. `service` takes a `Service`, which is written
//! against madsim's own API.
//!
//! madsim simulates only under `--cfg madsim`. Without that flag, this crate is empty.

#![cfg(madsim)]

mod agenda;
mod cluster;
mod scheduler;
mod service;
mod wire;

use std::net::IpAddr;

use seedfall_contract::NodeId;
use seedfall_harness::Backend;
use seedfall_harness::Model;
use seedfall_kernel::{System, Workload};

use cluster::Traffic;
use scheduler::Madsim;
pub use service::{Machine, Service, service};

const NAME: &str = "madsim";

/// Runs a system of the kernel on madsim, with its messages carried by madsim's endpoints.
pub static BACKEND: Backend = Backend {
    name: NAME,
    unsupported_faults: &[],
    // madsim draws every latency evenly from one range.
    unsupported_settings: &["network.spread", "network.tail_chance", "network.tail"],
    create_scheduler: |bridge| Madsim::start(bridge, Traffic::Carried),
};

/// Pairs a system of the kernel with a workload, to run on madsim and nowhere else.
pub fn system<S: System, W: Workload<S::Client>>() -> Model {
    let mut model = Model::new::<S, W>();
    model.backend = Some(&BACKEND);
    model
}

/// A node's address on madsim's network: `10.1.0.0` and up for servers, `10.2.0.0` for clients.
pub fn address(node: NodeId) -> IpAddr {
    let [high, low] = node.number().to_be_bytes();
    IpAddr::from([10, 1 + u8::from(node.is_client()), high, low])
}
