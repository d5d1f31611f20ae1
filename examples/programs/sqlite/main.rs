//! Bundled SQLite as an embedded engine, under the list-append workload, crashes and power loss.

use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use seedfall::prelude::*;
use seedfall::process::instrument::is_mutation_enabled;
use seedfall::process::{Cluster, Sessions, block_on};

struct Sqlite<'a>(&'a Connection);

struct SqliteTransaction<'a>(rusqlite::Transaction<'a>);

/// Only a commit can take effect, so every other error is a definite failure.
fn convert_error(_: rusqlite::Error) -> ClientError {
    ClientError::Failed("SQLite returned an error")
}

fn parse_value(json: String) -> Value {
    serde_json::from_str(&json).expect("a stored value is JSON")
}

impl<'a> Database for Sqlite<'a> {
    type Transaction = SqliteTransaction<'a>;

    async fn begin(&self) -> Reply<SqliteTransaction<'a>> {
        rusqlite::Transaction::new_unchecked(self.0, TransactionBehavior::Immediate)
            .map(SqliteTransaction)
            .map_err(convert_error)
    }
}

impl Transaction for SqliteTransaction<'_> {
    async fn get(&mut self, key: Key) -> Reply<Value> {
        let query = "SELECT value FROM entries WHERE key = ?";
        let json = self.0.query_row(query, [key as i64], |row| row.get(0));
        Ok(json
            .optional()
            .map_err(convert_error)?
            .map(parse_value)
            .into())
    }

    /// An immediate transaction already excludes every other writer.
    async fn get_for_update(&mut self, key: Key) -> Reply<Value> {
        self.get(key).await
    }

    async fn scan(&mut self, keys: Range<Key>) -> Reply<Vec<(Key, Value)>> {
        let query = "SELECT key, value FROM entries WHERE key >= ? AND key < ? ORDER BY key";
        let mut statement = self.0.prepare(query).map_err(convert_error)?;
        let rows = statement.query_map([keys.start as i64, keys.end as i64], |row| {
            Ok((row.get::<_, i64>(0)? as Key, parse_value(row.get(1)?)))
        });
        rows.and_then(Iterator::collect).map_err(convert_error)
    }

    async fn put(&mut self, key: Key, value: Value) -> Reply<()> {
        let json = serde_json::to_string(&value).expect("a value is JSON");
        let result = self
            .0
            .execute("REPLACE INTO entries VALUES (?, ?)", (key as i64, json));
        result.map(drop).map_err(convert_error)
    }

    async fn delete(&mut self, key: Key) -> Reply<()> {
        let result = self
            .0
            .execute("DELETE FROM entries WHERE key = ?", [key as i64]);
        result.map(drop).map_err(convert_error)
    }

    async fn commit(self) -> Reply<()> {
        self.0
            .commit()
            .map_err(|_| ClientError::Unknown("the commit failed"))
    }

    /// Dropping a `rusqlite` transaction rolls it back.
    async fn rollback(self) {}
}

fn open_connection() -> rusqlite::Result<Connection> {
    let connection = Connection::open("database")?;
    // Deleting the journal is what commits, and only EXTRA then syncs the directory.
    let level = if is_mutation_enabled("synchronous-full") {
        "FULL"
    } else {
        "EXTRA"
    };
    connection.pragma_update(None, "synchronous", level)?;
    Ok(connection)
}

fn run_engine(sessions: Sessions) {
    let schema = "CREATE TABLE IF NOT EXISTS entries (key INTEGER PRIMARY KEY, value TEXT)";
    // SQLite deletes the journal of an empty database, although a process that crashed in a rollback
    // may have left that truncation unsynced. A power loss then leaves a malformed file.
    if let Ok(file) = std::fs::File::open("database") {
        file.sync_all().unwrap();
    }
    open_connection().unwrap().execute(schema, []).unwrap();
    // A process that crashed in that sync left a commit that is visible and not yet durable.
    std::fs::File::open(".").unwrap().sync_all().unwrap();
    sessions.serve_each(|session| {
        // Opening reads the schema, which fails while other connections keep the database busy.
        let connection = std::iter::repeat_with(open_connection)
            .find_map(Result::ok)
            .unwrap();
        block_on(session.serve_database(&Sqlite(&connection)));
    });
}

fn create_test() -> Test {
    Cluster::new()
        .embedded::<ListAppend>(run_engine)
        .mutation(
            "synchronous-full",
            "A commit returns before the journal's deletion is durable",
        )
        .test()
        .checker::<ListIsolation>()
        .set("duration", "2s")
}

fn main() -> std::process::ExitCode {
    seedfall::cli::main(create_test())
}

#[test]
fn transactions_are_serializable_and_durable() {
    create_test().run();
}

#[test]
fn commit_without_a_directory_sync_is_caught() {
    create_test().mutate();
}
