//! The client traits, served by one table: a key is a row, and its value is stored as JSON.

use std::ops::Range;

use seedfall_contract::Value;
use seedfall_contract::client::{self, ClientError, Database, Key, Registers, Reply};

use super::{Client, Connection};
use crate::{Datum, Prepared, Rows, prepare};

pub struct Statements {
    pub create: Prepared,
    pub rollback: Prepared,
    begin: Prepared,
    commit: Prepared,
    get: Prepared,
    lock: Prepared,
    lock_absent: Prepared,
    scan: Prepared,
    put: Prepared,
    delete: Prepared,
    swap: Prepared,
    swap_absent: Prepared,
}

impl Statements {
    pub const CREATE: &str = "CREATE TABLE keyed (k bigint PRIMARY KEY, v text)";

    pub fn new() -> Statements {
        let sql = |text| prepare(text).expect("the model supports its own SQL");
        Statements {
            create: sql(Statements::CREATE),
            rollback: sql("ROLLBACK"),
            begin: sql("BEGIN"),
            commit: sql("COMMIT"),
            get: sql("SELECT v FROM keyed WHERE k = $1"),
            lock: sql("SELECT v FROM keyed WHERE k = $1 FOR UPDATE"),
            // Only a row can be locked, so a key with no value is given one that holds NULL.
            lock_absent: sql("INSERT INTO keyed VALUES ($1, NULL)
                ON CONFLICT (k) DO UPDATE SET v = keyed.v RETURNING v"),
            scan: sql(
                "SELECT v, k FROM keyed WHERE k >= $1 AND k < $2 AND v IS NOT NULL ORDER BY k",
            ),
            // An upsert alone would not notice that the row in its snapshot has been deleted.
            put: sql(
                "WITH old AS (UPDATE keyed SET v = $2 WHERE k = $1 RETURNING k)
                INSERT INTO keyed SELECT $1, $2 WHERE NOT EXISTS (SELECT k FROM old)
                ON CONFLICT (k) DO UPDATE SET v = $2",
            ),
            delete: sql("DELETE FROM keyed WHERE k = $1"),
            swap: sql("UPDATE keyed SET v = $2 WHERE k = $1 AND v = $3"),
            swap_absent: sql("INSERT INTO keyed VALUES ($1, $2)
                ON CONFLICT (k) DO UPDATE SET v = $2 WHERE keyed.v IS NULL"),
        }
    }
}

fn number(key: Key) -> Datum {
    Datum::Int(key.try_into().unwrap_or(i64::MAX))
}

fn encode(value: &Value) -> Datum {
    match value {
        Value::Nil => Datum::Null,
        _ => serde_json::to_string(value)
            .expect("any value is JSON")
            .as_str()
            .into(),
    }
}

/// The value in the first column of a row.
fn decode(row: Option<&Vec<Datum>>) -> Value {
    match row.map(|it| &it[0]) {
        // Numbers and lists of them are read as such, since `Value` tries each of its forms in turn.
        Some(Datum::Text(text)) => (text.parse().map(Value::Int))
            .or_else(|_| serde_json::from_str::<Vec<i64>>(text).map(Value::list))
            .unwrap_or_else(|_| serde_json::from_str(text).expect("it was stored as JSON")),
        _ => Value::Nil,
    }
}

/// An open transaction of a [`Client`], at the server's default isolation level.
pub struct Transaction {
    client: Client,
    connection: Connection,
}

impl Transaction {
    async fn run(
        &mut self,
        pick: fn(&Statements) -> &Prepared,
        parameters: &[Datum],
    ) -> Reply<Rows> {
        Ok(self
            .connection
            .execute(pick(&self.client.options().keyed), parameters)
            .await?)
    }
}

impl Database for Client {
    type Transaction = Transaction;

    async fn begin(&self) -> Reply<Transaction> {
        let mut transaction = Transaction {
            client: self.clone(),
            connection: self.connection().await?,
        };
        match transaction.run(|it| &it.begin, &[]).await {
            Ok(_) => Ok(transaction),
            Err(ClientError::Failed(reason) | ClientError::Unknown(reason)) => {
                Err(ClientError::Failed(reason))
            }
        }
    }
}

impl client::Transaction for Transaction {
    async fn get(&mut self, key: Key) -> Reply<Value> {
        Ok(decode(
            self.run(|it| &it.get, &[number(key)]).await?.rows.first(),
        ))
    }

    async fn get_for_update(&mut self, key: Key) -> Reply<Value> {
        let mut found = self.run(|it| &it.lock, &[number(key)]).await?;
        if found.count == 0 {
            found = self.run(|it| &it.lock_absent, &[number(key)]).await?;
        }
        Ok(decode(found.rows.first()))
    }

    async fn scan(&mut self, keys: Range<Key>) -> Reply<Vec<(Key, Value)>> {
        let found = self
            .run(|it| &it.scan, &[keys.start, keys.end].map(number))
            .await?;
        let pair = |row: &Vec<Datum>| {
            (
                row[1].as_int().expect("a key is a number") as Key,
                decode(Some(row)),
            )
        };
        Ok(found.rows.iter().map(pair).collect())
    }

    async fn put(&mut self, key: Key, value: Value) -> Reply<()> {
        self.run(|it| &it.put, &[number(key), encode(&value)])
            .await
            .map(drop)
    }

    async fn delete(&mut self, key: Key) -> Reply<()> {
        self.run(|it| &it.delete, &[number(key)]).await.map(drop)
    }

    async fn commit(mut self) -> Reply<()> {
        match self.run(|it| &it.commit, &[]).await?.command {
            "COMMIT" => Ok(()),
            _ => Err(ClientError::Failed("an earlier statement failed")),
        }
    }

    async fn rollback(self) {
        self.connection.rollback().await;
    }
}

impl Registers for Client {
    async fn read(&self, key: Key) -> Reply<Value> {
        Ok(decode(
            self.execute(&self.options().keyed.get, &[number(key)])
                .await?
                .rows
                .first(),
        ))
    }

    async fn write(&self, key: Key, value: Value) -> Reply<()> {
        self.execute(&self.options().keyed.put, &[number(key), encode(&value)])
            .await?;
        Ok(())
    }

    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool> {
        let keyed = &self.options().keyed;
        let sql = if expected.is_nil() {
            &keyed.swap_absent
        } else {
            &keyed.swap
        };
        Ok(self
            .execute(sql, &[number(key), encode(&value), encode(&expected)])
            .await?
            .count
            > 0)
    }
}
