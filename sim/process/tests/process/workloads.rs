//! The built-in workloads and checkers, on an embedded engine.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use seedfall_checkers::isolation::ListIsolation;
use seedfall_checkers::linearizability::{CasRegister, Linearizable};
use seedfall_contract::Value;
use seedfall_contract::client::{Database, Key, Registers, Reply, Transaction};
use seedfall_harness::Test;
use seedfall_process::{Cluster, Sessions};
use seedfall_workloads::{ListAppend, Register};

use crate::assert_fails;

/// An engine that keeps its data in memory, and so loses it in a crash.
#[derive(Default)]
struct MemoryEngine(Mutex<BTreeMap<Key, Value>>);

impl Registers for MemoryEngine {
    async fn read(&self, key: Key) -> Reply<Value> {
        Ok(self.0.lock().unwrap().get(&key).cloned().into())
    }

    async fn write(&self, key: Key, value: Value) -> Reply<()> {
        self.0.lock().unwrap().insert(key, value);
        Ok(())
    }

    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool> {
        let mut values = self.0.lock().unwrap();
        let current = values.entry(key).or_default();
        Ok((*current == expected).then(|| *current = value).is_some())
    }
}

/// Holds the engine's lock, and works on a copy of its data.
struct MemoryTransaction<'a>(MutexGuard<'a, BTreeMap<Key, Value>>, BTreeMap<Key, Value>);

impl<'a> Database for &'a MemoryEngine {
    type Transaction = MemoryTransaction<'a>;

    async fn begin(&self) -> Reply<MemoryTransaction<'a>> {
        let guard = self.0.lock().unwrap();
        let copy = guard.clone();
        Ok(MemoryTransaction(guard, copy))
    }
}

impl Transaction for MemoryTransaction<'_> {
    async fn get(&mut self, key: Key) -> Reply<Value> {
        Ok(self.1.get(&key).cloned().into())
    }

    async fn get_for_update(&mut self, key: Key) -> Reply<Value> {
        self.get(key).await
    }

    async fn scan(&mut self, keys: Range<Key>) -> Reply<Vec<(Key, Value)>> {
        Ok(self
            .1
            .range(keys)
            .map(|(key, value)| (*key, value.clone()))
            .collect())
    }

    async fn put(&mut self, key: Key, value: Value) -> Reply<()> {
        self.1.insert(key, value);
        Ok(())
    }

    async fn delete(&mut self, key: Key) -> Reply<()> {
        self.1.remove(&key);
        Ok(())
    }

    async fn commit(mut self) -> Reply<()> {
        *self.0 = self.1;
        Ok(())
    }

    async fn rollback(self) {}
}

/// Checks that `test` passes while nothing crashes, and that a crash then shows as `anomaly`.
fn assert_volatile(test: Test, anomaly: &str) {
    let test = test
        .set("seeds", 20)
        .set("duration", "300ms")
        .set("faults.gap", "50ms")
        .set("workload.think", "30ms");
    test.clone().set("faults.kinds", r#"["pause"]"#).run();
    assert_fails(test, &["violation", anomaly]);
}

#[test]
fn register_workload_drives_an_engine_on_threads() {
    let serve = |sessions: Sessions| sessions.serve_registers(&MemoryEngine::default());
    let test = Cluster::new().embedded::<Register>(serve).test();
    assert_volatile(
        test.checker::<Linearizable<CasRegister>>(),
        "linearizable (",
    );
}

#[test]
fn register_workload_drives_an_engine_in_tokio_tasks() {
    let serve = |sessions: Sessions| {
        let engine = &*Box::leak(Box::<MemoryEngine>::default());
        let runtime = tokio::runtime::Runtime::new().unwrap();
        for session in sessions {
            runtime.spawn(session.serve_registers(engine));
        }
        runtime.block_on(std::future::pending())
    };
    let test = Cluster::new().embedded::<Register>(serve).test();
    assert_volatile(
        test.checker::<Linearizable<CasRegister>>(),
        "linearizable (",
    );
}

#[test]
fn list_append_workload_drives_a_transactional_engine() {
    let serve = |sessions: Sessions| sessions.serve_database(&&MemoryEngine::default());
    let test = Cluster::new().embedded::<ListAppend>(serve).test();
    assert_volatile(test.checker::<ListIsolation>(), "list-append (");
}
