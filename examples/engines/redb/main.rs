//! redb: a copy-on-write B-tree in one file, with one writer at a time.

use engines_common::seedfall::Test;
use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;
#[cfg(not(feature = "v2"))]
use redb::ReadableDatabase;
use redb::{Database, Durability, ReadableTable, TableDefinition, TableError};

type Bytes = &'static [u8];
const TABLE: TableDefinition<Bytes, Bytes> = TableDefinition::new("rows");

struct Redb {
    database: Database,
    #[cfg(not(feature = "v2"))]
    uses_quick_repair: bool,
}

fn read(
    table: &impl ReadableTable<Bytes, Bytes>,
    step: Step<&[u8]>,
    rows: &mut Rows,
) -> EngineResult {
    match step {
        Step::Get(key) => rows.push_found(key, table.get(key)?.as_ref().map(|it| it.value())),
        Step::Scan(start, end) => {
            for row in table.range(start..end)? {
                row.map(|(key, value)| rows.push(key.value(), value.value()))?;
            }
        }
        _ => unreachable!("{step:?} is a write"),
    }
    Ok(())
}

impl Engine for Redb {
    const MAX_KEY_BYTES: u64 = u64::MAX;
    const REPLACES_FILES: bool = false;

    fn open(options: &mut Options) -> EngineResult<Redb> {
        let cache_size = options.draw_size("cache_size", 16 << 10..=16 << 20) as usize;
        #[cfg(not(feature = "v2"))]
        let uses_quick_repair = options.draw_choice("quick_repair", &[false, false, true]);
        Ok(Redb {
            database: Database::builder()
                .set_cache_size(cache_size)
                .create("database")?,
            #[cfg(not(feature = "v2"))]
            uses_quick_repair,
        })
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        if transaction.is_read_only() {
            return match self.database.begin_read()?.open_table(TABLE) {
                Ok(table) => transaction.run(|step, rows| read(&table, step, rows)),
                Err(TableError::TableDoesNotExist(_)) => transaction.run(|_, _| Ok(())),
                Err(error) => Err(error.into()),
            };
        }
        let mut writer = self.database.begin_write()?;
        if !transaction.is_synced() {
            #[cfg(feature = "v2")]
            writer.set_durability(Durability::None);
            #[cfg(not(feature = "v2"))]
            writer.set_durability(Durability::None)?;
        }
        #[cfg(not(feature = "v2"))]
        writer.set_quick_repair(self.uses_quick_repair);
        let mut table = writer.open_table(TABLE)?;
        transaction.run(|step, rows| match step {
            Step::Put(key, value) => Ok(table.insert(key, value).map(drop)?),
            Step::Delete(key) => Ok(table.remove(key).map(drop)?),
            _ => read(&table, step, rows),
        })?;
        drop(table);
        Ok(writer.commit()?)
    }

    fn run_maintenance(&mut self) -> EngineResult {
        #[cfg(feature = "v4")]
        let result = self.database.compact();
        #[cfg(not(feature = "v4"))]
        let result = self.database.compact(redb::CompactionMode::default());
        match result {
            // An unsynced commit counts as in progress.
            Err(redb::CompactionError::TransactionInProgress) => Err(EngineError::Aborted),
            result => Ok(result.map(drop)?),
        }
    }
}

fn create_test() -> Test {
    (Cluster::new().name("redb").test_engine::<Redb>())
        .set("engine-durability.unsynced_survives", "nothing")
}

fn main() -> std::process::ExitCode {
    engines_common::run_engine_cli::<Redb>(create_test())
}

#[test]
fn newest_version_has_only_known_failures() {
    create_test().known("known.txt").run();
}
