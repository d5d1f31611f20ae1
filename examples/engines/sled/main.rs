//! sled, with atomic batches. It has no snapshots, so a lock keeps readers and writers apart.

use std::sync::RwLock;

use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;

struct Sled {
    database: sled::Db,
    /// Writers share it, and a reader holds it exclusively.
    snapshot_lock: RwLock<()>,
}

impl Engine for Sled {
    const REPLACES_FILES: bool = false;

    fn open(options: &mut Options) -> EngineResult<Sled> {
        let cache_size = options.draw_size("cache_size", 4 << 10..=16 << 20);
        let config = sled::Config::new()
            .path("database")
            .flush_every_ms(options.draw_choice("flush_every_ms", &[None, Some(200)]));
        let config = (config.cache_capacity(cache_size))
            .segment_size(options.draw_choice("segment_size", &[4 << 10, 32 << 10, 512 << 10]));
        Ok(Sled {
            database: config.open()?,
            snapshot_lock: RwLock::new(()),
        })
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        let _reader = transaction
            .is_read_only()
            .then(|| self.snapshot_lock.write());
        let mut batch = sled::Batch::default();
        transaction.run(|step, rows| {
            match step {
                Step::Get(key) => rows.push_found(key, self.database.get(key)?),
                Step::Scan(start, end) => (self.database.range(start..end))
                    .try_for_each(|row| row.map(|(key, value)| rows.push(key, value)))?,
                Step::Put(key, value) => batch.insert(key, value),
                Step::Delete(key) => batch.remove(key),
            }
            Ok(())
        })?;
        if !transaction.is_read_only() {
            let _writer = self.snapshot_lock.read()?;
            self.database.apply_batch(batch)?;
        }
        if transaction.is_synced() {
            self.database.flush()?;
        }
        Ok(())
    }

    /// Dropping a database is not documented to flush it.
    fn close(self) -> EngineResult {
        Ok(self.database.flush().map(drop)?)
    }
}

fn main() -> std::process::ExitCode {
    let test = Cluster::new().name("sled").test_engine::<Sled>();
    engines_common::run_engine_cli::<Sled>(test.set("workload.transactions", false))
}
