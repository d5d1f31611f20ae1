//! The log on PostgreSQL, and its checkers.

use seedfall_checkers::linearizability::Linearizable;
use seedfall_checkers::log::{Contiguity, Refinement, ShardedLog};
use seedfall_harness::Registry;
use seedfall_sql::Postgres;
use seedfall_sql_workloads::Log;

pub fn register(registry: &mut Registry) {
    registry.model::<Postgres, Log>();

    registry.checker::<Refinement>();
    registry.checker::<Contiguity>();
    registry.checker::<Linearizable<ShardedLog>>();
}
