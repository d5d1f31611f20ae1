//! Canopydb: a B+ tree with a write-ahead log and checkpoints.

use canopydb::{Database, DbOptions, EnvOptions, Error, Tree};
use engines_common::seedfall::Test;
use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;

const TREE: &[u8] = b"rows";

struct Canopy {
    database: Database,
    has_concurrent_writers: bool,
}

fn apply(tree: &mut Tree, step: Step<&[u8]>, rows: &mut Rows) -> Result<(), Error> {
    match step {
        Step::Get(key) => rows.push_found(key, tree.get(key)?),
        Step::Put(key, value) => tree.insert(key, value)?,
        Step::Delete(key) => drop(tree.delete(key)?),
        Step::Scan(start, end) => {
            for row in tree.range(start..end)? {
                row.map(|(key, value)| rows.push(key, value))?;
            }
        }
    }
    Ok(())
}

fn convert_error(error: Error) -> EngineError {
    match error {
        Error::WriteConflict | Error::CantCompact => EngineError::Aborted,
        _ => error.into(),
    }
}

impl Engine for Canopy {
    const MAX_KEY_BYTES: u64 = u64::MAX;

    fn open(options: &mut Options) -> EngineResult<Canopy> {
        let mut environment = EnvOptions::new(".");
        environment.page_cache_size = options.draw_size("cache_size", 64 << 10..=16 << 20) as usize;
        environment.use_checksums = options.draw_flag("checksums");
        let mut settings = DbOptions::new();
        settings.checkpoint_target_size =
            options.draw_size("checkpoint_size", 16 << 10..=4 << 20) as usize;
        settings.write_txn_memory_limit =
            options.draw_size("transaction_memory", 64 << 10..=4 << 20) as usize;
        let has_concurrent_writers = options.draw_flag("concurrent_writers");
        let database = Database::with_options(environment, settings)?;
        let writer = database.begin_write()?;
        writer.get_or_create_tree(TREE)?;
        writer.commit_with(true)?;
        Ok(Canopy {
            database,
            has_concurrent_writers,
        })
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        let (is_read_only, is_synced) = (transaction.is_read_only(), transaction.is_synced());
        let mut run_steps = |handle: &canopydb::Transaction| {
            let mut tree = handle.get_tree(TREE)?.expect("`open` created the tree");
            transaction.run(|step, rows| apply(&mut tree, step, rows).map_err(convert_error))
        };
        if is_read_only {
            return run_steps(&*self.database.begin_read()?);
        }
        let writer = self
            .database
            .begin_write_with(self.has_concurrent_writers)?;
        run_steps(&writer)?;
        writer
            .commit_with(is_synced)
            .map(drop)
            .map_err(convert_error)
    }

    fn run_maintenance(&mut self) -> EngineResult {
        self.database.compact().map_err(convert_error)
    }
}

fn create_test() -> Test {
    (Cluster::new().name("canopydb").test_engine::<Canopy>())
        .set("engine-isolation.level", "strong-snapshot-isolation")
        .set("engine-durability.unsynced_survives", "crash")
}

fn main() -> std::process::ExitCode {
    engines_common::run_engine_cli::<Canopy>(create_test())
}
