//! Runs unmodified Rust programs as nodes of a simulation. [`Cluster`] is the entry point, and
//! `docs/process.md` the manual.
//!
//! A node's function runs in a private copy of the test executable, with its own statics, heap and
//! threads. Its calls to libc, and its raw system calls, reach safe handlers that act on the
//! kernel's network, disks and clocks. All `unsafe` code is in the module `sys`.
#![cfg_attr(not(supported), allow(unused))]

mod cluster;
pub mod engine;
mod events;
mod faults;
mod request;
mod storage_faults;
mod wire;
mod workload;

#[cfg(supported)]
mod application;
#[cfg(supported)]
mod call;
#[cfg(supported)]
mod calls;
#[cfg(supported)]
mod clock;
#[cfg(supported)]
mod descriptor;
#[cfg(supported)]
mod diagnosis;
#[cfg(supported)]
mod fs;
#[cfg(supported)]
mod guest;
#[cfg(supported)]
mod liveness;
#[cfg(supported)]
mod machine;
#[cfg(supported)]
mod net;
#[cfg(supported)]
mod node;
#[cfg(supported)]
mod preemption;
#[cfg(supported)]
mod process;
#[cfg(supported)]
mod scheduler;
#[cfg(supported)]
#[allow(unsafe_code)]
mod sys;
#[cfg(supported)]
mod worker;

pub use cluster::Cluster;
pub use events::{ProcessEvent, observe};
pub use seedfall_instrument as instrument;
pub use storage_faults::StorageFaults;
pub use workload::{ProcessClient, ProcessTransaction, Session, Sessions, block_on};
