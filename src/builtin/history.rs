//! The workloads that are judged by their history alone, and the checkers that suit any system.

use seedfall_checkers::isolation::ListIsolation;
use seedfall_checkers::linearizability::{CasRegister, Linearizable};
use seedfall_checkers::{Availability, CounterBounds, SetElements, WorkLimits};
use seedfall_harness::Registry;
use seedfall_store::Store;
use seedfall_workloads::{Counter, ListAppend, Register, Set};

pub fn register(registry: &mut Registry) {
    registry.model::<Store, Register>();
    registry.model::<Store, ListAppend>();
    registry.model::<Store, Set>();
    registry.model::<Store, Counter>();

    registry.checker::<Linearizable<CasRegister>>();
    registry.checker::<ListIsolation>();
    registry.checker::<SetElements>();
    registry.checker::<CounterBounds>();
    registry.checker::<Availability>();
    registry.checker::<WorkLimits>();
}
