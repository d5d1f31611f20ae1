//! Revisions in commit order, on the PostgreSQL model.

use seedfall_checkers::revisions::{ReadYourWrites, RevisionOrder, SharedRollback, StableReads};
use seedfall_harness::Registry;
use seedfall_sql::Postgres;
use seedfall_sql_workloads::Revisions;

pub fn register(registry: &mut Registry) {
    registry.model::<Postgres, Revisions>();

    registry.checker::<RevisionOrder>();
    registry.checker::<ReadYourWrites>();
    registry.checker::<StableReads>();
    registry.checker::<SharedRollback>();
}
