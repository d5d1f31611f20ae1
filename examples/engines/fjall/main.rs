//! fjall: an LSM tree with a journal, atomic batches and optimistic transactions.

use std::sync::Arc;

use engines_common::seedfall::Test;
use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;
use fjall::compaction::Leveled;
use fjall::{
    Keyspace, KeyspaceCreateOptions, KvSeparationOptions, OptimisticTxDatabase, PersistMode,
    Readable,
};

/// With several, the first worker sends each compaction to itself in a loop until another takes it.
/// Finding those loops makes a seed a hundred times slower, so the default is one.
const WORKER_THREADS: &str = "worker_threads";

struct Fjall {
    keyspace: Keyspace,
    database: OptimisticTxDatabase,
    /// A batch bypasses conflict detection, so a run uses either batches or transactions.
    has_transactions: bool,
}

impl Fjall {
    fn read(&self, reader: &impl Readable, step: Step<&[u8]>, rows: &mut Rows) -> EngineResult {
        match step {
            Step::Get(key) => rows.push_found(key, reader.get(&self.keyspace, key)?),
            Step::Scan(start, end) => {
                for row in reader.range(&self.keyspace, start..end) {
                    row.into_inner().map(|(key, value)| rows.push(key, value))?;
                }
            }
            _ => unreachable!("{step:?} is a write"),
        }
        Ok(())
    }
}

impl Engine for Fjall {
    const MAX_KEY_BYTES: u64 = 65_535;

    fn open(options: &mut Options) -> EngineResult<Fjall> {
        let strategy = Leveled::default()
            .with_l0_threshold(options.draw_size("l0_threshold", 2..=4) as u8)
            .with_table_target_size(options.draw_size("table_size", 4 << 10..=1 << 20));
        let separation = KvSeparationOptions::default().file_target_size(64 << 10);
        let keyspace_options = KeyspaceCreateOptions::default()
            .max_memtable_size(options.draw_size("memtable_size", 1 << 10..=4 << 20))
            .compaction_strategy(Arc::new(strategy))
            .with_kv_separation(options.draw_flag("kv_separation").then_some(separation));
        let database = OptimisticTxDatabase::builder("database")
            .cache_size(options.draw_size("cache_size", 16 << 10..=16 << 20))
            .worker_threads(std::env::var(WORKER_THREADS).map_or(Ok(1), |it| it.parse())?)
            .open()?;
        Ok(Fjall {
            keyspace: database.inner().keyspace("rows", || keyspace_options)?,
            database,
            has_transactions: options.has_transactions(),
        })
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        if transaction.is_read_only() {
            let snapshot = self.database.read_tx();
            return transaction.run(|step, rows| self.read(&snapshot, step, rows));
        }
        let mode = Some(match transaction.is_synced() {
            true => PersistMode::SyncAll,
            false => PersistMode::Buffer,
        });
        if self.has_transactions {
            let mut writer = self.database.write_tx()?.durability(mode);
            transaction.run(|step, rows| {
                match step {
                    Step::Put(key, value) => writer.insert(&self.keyspace, key, value),
                    Step::Delete(key) => writer.remove(&self.keyspace, key),
                    _ => self.read(&writer, step, rows)?,
                }
                Ok(())
            })?;
            return writer.commit()?.map_err(|_conflict| EngineError::Aborted);
        }
        let mut batch = self.database.inner().batch().durability(mode);
        transaction.run(|step, _| {
            match step {
                Step::Put(key, value) => batch.insert(&self.keyspace, key, value),
                Step::Delete(key) => batch.remove(&self.keyspace, key),
                _ => unreachable!("a batch has no {step:?}"),
            }
            Ok(())
        })?;
        Ok(batch.commit()?)
    }
}

fn create_test() -> Test {
    (Cluster::new()
        .name("fjall")
        .setting(WORKER_THREADS, 1, 1..=4))
    .test_engine::<Fjall>()
    .set("engine-durability.unsynced_survives", "crash")
}

fn main() -> std::process::ExitCode {
    engines_common::run_engine_cli::<Fjall>(create_test())
}

#[test]
fn newest_version_has_only_known_failures() {
    create_test().known("known.txt").run();
}
