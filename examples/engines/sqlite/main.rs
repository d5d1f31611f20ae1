//! Bundled SQLite, with a rollback journal or a write-ahead log. The threads share one connection.

use std::sync::Mutex;

use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;
use rusqlite::{Connection, params_from_iter};

struct Sqlite(Mutex<Connection>);

impl Engine for Sqlite {
    const MAX_KEY_BYTES: u64 = u64::MAX;
    const REPLACES_FILES: bool = false;

    fn open(options: &mut Options) -> EngineResult<Sqlite> {
        let connection = Connection::open("database")?;
        // Below EXTRA, a commit in the journal mode DELETE is documented not to be durable.
        connection.execute_batch(&format!(
            "PRAGMA synchronous = EXTRA; PRAGMA page_size = {}; PRAGMA cache_size = {};
             PRAGMA journal_mode = {}; PRAGMA wal_autocheckpoint = {};
             CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, value BLOB)",
            options.draw_choice("page_size", &[512, 4096]),
            options.draw_size("cache_size", 1..=2000),
            options.draw_choice(
                "journal_mode",
                &["DELETE", "TRUNCATE", "PERSIST", "WAL", "WAL"]
            ),
            options.draw_size("wal_autocheckpoint", 1..=1000),
        ))?;
        Ok(Sqlite(Mutex::new(connection)))
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        let mut connection = self.0.lock()?;
        let inner = connection.transaction()?;
        transaction.run(|step, rows| {
            let (sql, parameters) = match step {
                Step::Get(key) => ("SELECT * FROM rows WHERE key = ?", vec![key]),
                Step::Scan(start, end) => (
                    "SELECT * FROM rows WHERE key >= ? AND key < ? ORDER BY key",
                    vec![start, end],
                ),
                Step::Put(key, value) => ("REPLACE INTO rows VALUES (?, ?)", vec![key, value]),
                Step::Delete(key) => ("DELETE FROM rows WHERE key = ?", vec![key]),
            };
            let mut statement = inner.prepare(sql)?;
            let mut results = statement.query(params_from_iter(parameters))?;
            while let Some(row) = results.next()? {
                rows.push(row.get_ref(0)?.as_blob()?, row.get_ref(1)?.as_blob()?);
            }
            Ok(())
        })?;
        Ok(inner.commit()?)
    }

    fn run_maintenance(&mut self) -> EngineResult {
        Ok(self.0.lock()?.execute_batch("VACUUM")?)
    }
}

fn main() -> std::process::ExitCode {
    let test = Cluster::new().name("sqlite").test_engine::<Sqlite>();
    engines_common::run_engine_cli::<Sqlite>(test)
}
