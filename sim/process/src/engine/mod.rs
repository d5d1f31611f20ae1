//! The storage-engine kit: hosts an [`Engine`] or a [`Queue`] in a process, under its workload and
//! checkers. `docs/engines.md` and `docs/queues.md` are its manual.

#[cfg(supported)]
pub(crate) mod events;
mod host;
mod key_value;
mod payload;
mod queue;

use seedfall_checkers::engine::{EngineDurability, EngineErrors, EngineIsolation, QueueOrder};
pub use seedfall_contract::engine::{
    Engine, EngineError, EngineResult, EngineTransaction, Options, Queue, Rows, Step,
};
use seedfall_harness::Test;
use seedfall_workloads::{KeyValue, QueueWorkload};

use self::key_value::KeyValueEngine;
pub use self::key_value::run_real_transaction;
use self::queue::QueueEngine;
use crate::Cluster;
use crate::storage_faults::StorageFaults;

pub(crate) const ENGINE_OPENING: &str = "engine-opening";
const ENGINE_CLOSING: &str = "engine-closing";
const ENGINE_MAINTAINING: &str = "engine-maintaining";
const ENGINE_REPLACED_FILE: &str = "engine-replaced-file";

/// What each seed draws. Large sizes are rare, because they cost far more CPU time.
const SETTINGS: &[(&str, &str)] = &[
    ("faults.except", r#"["corruption"]"#),
    ("disk.sync", r#"{ any = ["100us", "1ms", "12ms", "12ms"] }"#),
    ("workload.think", r#"{ any = ["0s", "100us", "20ms"] }"#),
    ("workload.clients", "{ any = [1, 2, 2, 3, 4] }"),
    (
        "workload.interval",
        r#"{ any = ["100ms", "250ms", "500ms"] }"#,
    ),
    (
        "workload.value_bytes",
        "{ any = [16, 256, 256, 4096, 4096, 20000, 20000, 60000, 60000, 400000] }",
    ),
    (
        "workload.compressible",
        r#"{ any = ["0%", "50%", "100%"] }"#,
    ),
    ("workload.reopens", r#"{ any = ["0%", "1%", "5%"] }"#),
    ("workload.maintenance", r#"{ any = ["0%", "0%", "3%"] }"#),
    ("workload.errors_before_reopen", "{ any = [1, 4, 16] }"),
    ("workload.options_seed", "{ between = [0, 999999] }"),
];
const KEY_VALUE_SETTINGS: &[(&str, &str)] = &[
    ("workload.keys", "{ any = [2, 8, 32, 512] }"),
    ("workload.steps", "{ any = [2, 4, 4, 16, 100] }"),
    ("workload.transactions", "{ any = [false, true, true] }"),
    ("workload.synced", r#"{ any = ["10%", "50%", "100%"] }"#),
];
/// A queue that is mostly empty, that is sometimes empty, or that grows.
const ENQUEUE_PROBABILITIES: &str = r#"{ any = ["45%", "55%", "70%"] }"#;
const KEY_LENGTHS: [u64; 16] = [
    2, 2, 2, 16, 16, 16, 16, 16, 16, 128, 128, 128, 1024, 1024, 4096, 200_000,
];

impl Cluster {
    /// Returns the test of the storage engine `E`, in a server of its own: the `key-value` workload
    /// and the engine checkers, under crashes, power loss and disk errors.
    pub fn test_engine<E: Engine>(self) -> Test {
        let cluster = self.embedded::<KeyValue>(host::serve_engine::<KeyValueEngine<E>>);
        configure_key_value_test(create_test(cluster, E::REPLACES_FILES), E::MAX_KEY_BYTES)
    }

    /// Returns the test of the queue `Q`, in a server of its own: the `queue` workload and checker,
    /// under crashes, power loss and disk errors.
    pub fn test_queue<Q: Queue>(self) -> Test {
        let cluster = self.embedded::<QueueWorkload>(host::serve_engine::<QueueEngine<Q>>);
        create_test(cluster, Q::REPLACES_FILES)
            .set("workload.enqueues", ENQUEUE_PROBABILITIES)
            .checker::<QueueOrder>()
    }
}

fn create_test(cluster: Cluster, replaces_files: bool) -> Test {
    let cluster = cluster
        .probe(ENGINE_OPENING, "The engine began to open")
        .probe(ENGINE_CLOSING, "The engine began a clean close")
        .probe(ENGINE_MAINTAINING, "The engine began its maintenance");
    let description = "The engine replaced or removed a file between its open and a clean close";
    let cluster = match replaces_files {
        true => cluster.sometimes(ENGINE_REPLACED_FILE, description),
        false => cluster.probe(ENGINE_REPLACED_FILE, description),
    };
    apply_settings(cluster.test(), SETTINGS)
        .fault_generator::<StorageFaults>()
        .checker::<EngineErrors>()
}

fn apply_settings(test: Test, settings: &[(&str, &str)]) -> Test {
    (settings.iter()).fold(test, |test, (key, value)| test.set(key, value))
}

fn configure_key_value_test(test: Test, max_key_bytes: u64) -> Test {
    let key_lengths = KEY_LENGTHS.map(|length| length.min(max_key_bytes));
    apply_settings(test, KEY_VALUE_SETTINGS)
        .set("workload.key_bytes", format!("{{ any = {key_lengths:?} }}"))
        .checker::<EngineDurability>()
        .checker::<EngineIsolation>()
}
