//! Seedfall's deterministic runtime: an event queue, a network, disks, clocks and processes.
//!
//! The crate has three groups of users:
//!
//! - **Systems under test** implement [`System`] and [`Node`], or run `async` code on an
//!   [`AsyncNode`]. A node reaches the outside only through its [`Context`].
//! - **Workloads** implement [`Generator`] and [`Workload`].
//! - **Test policy** (the harness, or a test that steps a run by hand) creates a [`Runtime`] and a
//!   [`Simulation`], acts on them through [`Controls`], and reacts to them as a [`Controller`].
//!
//! The kernel knows no protocol, and does not decide which faults occur, what clients do or
//! whether a run passed.
//!
//! ```
//! use std::time::Duration;
//! use seedfall_contract::{NodeId, Time};
//! use seedfall_kernel::{AsyncNode, Runtime, RuntimeConfig, Simulation};
//!
//! let runtime = Runtime::new(RuntimeConfig::new(2, 0));
//! let mut simulation = Simulation::new(&runtime, |cx| {
//!     AsyncNode::boot(cx, |io| async move { io.send(NodeId::server(0), "hello") })
//! });
//! runtime.control(|controls| controls.boot_all());
//! simulation.run_until(Time::ZERO + Duration::from_secs(1));
//! assert_eq!(runtime.get_counters().message_count, 2);
//! ```

// A module imports no module of a later group, and there is no import cycle within a group.

// Data structures.
mod digest;
mod message_slab;
mod name_table;
mod notification;
mod queue;
mod random;

// Hardware models, each of which owns its state, and the choices that they make.
mod clock;
pub mod fs;
pub mod network;
pub mod schedule;
mod storage;

// The state of a run, and the operations of test policy on it.
mod config;
mod controls;
mod event;
mod machine;
pub mod probes;
mod run;
mod runtime;
pub mod trace;
mod world;

// The API of a node.
mod disk;
mod host;
mod node;
mod tasks;

// The interfaces of systems and workloads.
mod system;
mod workload;

// The event loop, and its replacement by another scheduler.
pub mod backend;
mod simulation;

pub use clock::{ClockConfig, Instant, WallTime};
pub use config::{HardwareConfig, RuntimeConfig};
pub use controls::{Controls, RESTART_DELAY};
pub use digest::Digest;
pub use disk::{Disk, DiskError, File, RawDisk};
pub use host::Host;
pub use machine::MachineStatus;
pub use node::{Address, Context, Node};
pub use notification::{FaultId, Notification, ProbeHit, WakeupId};
pub use probes::Probe;
pub use random::Random;
pub use run::{Run, Sample};
pub use runtime::{Controller, CurrentRuntimeGuard, Runtime, get_current_location};
pub use simulation::{AnySimulation, Engine, Simulation};
pub use storage::{DiskConfig, DiskFault, FileOperation};
pub use system::{Mutation, Promise, System};
pub use tasks::{Aborted, AsyncNode, Io, JoinHandle, Tasks, join, join_all};
pub use workload::{Generator, Idle, Load, Turn, Workload};
pub use world::Counters;
