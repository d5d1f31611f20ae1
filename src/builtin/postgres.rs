//! The PostgreSQL model, with the workloads that run on it.

use seedfall_checkers::transaction::SingleBooking;
use seedfall_checkers::{AppendsKept, SqlErrors};
use seedfall_harness::Registry;
use seedfall_sql::Postgres;
use seedfall_sql_workloads::{Overload, Script};
use seedfall_store::Store;
use seedfall_workloads::{Bank, Booking, ListAppend, OnCall, Register};

pub fn register(registry: &mut Registry) {
    registry.model::<Postgres, Bank>();
    registry.model::<Postgres, OnCall>();
    registry.model::<Postgres, ListAppend>();
    registry.model::<Postgres, Register>();
    registry.model::<Postgres, Script>();
    registry.model::<Postgres, Overload>();
    registry.model::<Postgres, Booking>();
    registry.model::<Store, Booking>();

    registry.checker::<SingleBooking>();
    registry.checker::<AppendsKept>();
    registry.checker::<SqlErrors>();
}
