#![doc = include_str!("../docs/tutorial.md")]

#[cfg(feature = "store")]
pub mod builtin;
#[cfg(feature = "cli")]
pub mod cli;

pub use seedfall_checkers as checkers;
pub use seedfall_contract as contract;
pub use seedfall_harness as harness;
pub use seedfall_harness::{Registry, Test};
pub use seedfall_kernel as kernel;
#[cfg(madsim)]
pub use seedfall_madsim as madsim;
#[cfg(feature = "process")]
pub use seedfall_process as process;
#[cfg(feature = "sql")]
pub use seedfall_sql as sql;
#[cfg(feature = "sql")]
pub use seedfall_sql_workloads as sql_workloads;
#[cfg(feature = "store")]
pub use seedfall_store as store;
pub use seedfall_workloads as workloads;

/// What a system, its tests, and a workload or checker of your own usually need.
pub mod prelude {
    pub use std::time::Duration;

    pub use seedfall_checkers::isolation::ListIsolation;
    pub use seedfall_checkers::linearizability::{CasRegister, Linearizable};
    pub use seedfall_contract::client::{
        ClientError, Database, Key, Registers, Reply, Transaction,
    };
    pub use seedfall_contract::{
        Checker, History, NodeId, Observation, Observed, Request, SettingError, Settings,
        Subscriptions, Value, Verdict, Violation, Visibility,
    };
    pub use seedfall_harness::{Registry, Test};
    pub use seedfall_kernel::{
        Address, AsyncNode, Context, DiskError, Generator, Host, Io, Load, Mutation, Node, Probe,
        Promise, Random, System, Tasks, Turn, Workload, join, join_all,
    };
    pub use seedfall_workloads::{ListAppend, Register};
}

#[cfg(all(doctest, feature = "store"))]
#[doc = include_str!("../docs/extending.md")]
struct ExtendingGuide;
