//! Reads: at the head, at least at a revision, and exactly at one.

use std::time::Duration;

use seedfall_contract::Value;
use seedfall_contract::client::{ClientError, Reply};
use seedfall_sql::{Connection, Datum, Rows};

use super::Store;

/// A reader that waits for the head asks again after this long, and then after twice as long.
const FIRST_WAIT: Duration = Duration::from_millis(1);
const MOST_ASKED: u32 = 9;

/// The first value of a result, or NULL.
fn scalar(result: Rows) -> Datum {
    let mut values = result.rows.into_iter().flatten();
    values.next().unwrap_or_default()
}

fn first_column(result: &Rows) -> Value {
    Value::list(result.rows.iter().map(|it| it.first().map(Datum::to_value)))
}

/// A revision, and the state that was read at it.
struct Reading {
    revision: Datum,
    state: Value,
}

impl From<Reading> for Value {
    fn from(Reading { revision, state }: Reading) -> Value {
        Value::list([revision.to_value(), state])
    }
}

impl Store<'_> {
    /// The revision of a write, or NULL if it has not committed.
    pub async fn resolve(&self, id: i64) -> Reply<Datum> {
        let (sql, id) = (&self.scheme.resolve, [id.into()]);
        Ok(scalar(self.client.execute(sql, &id).await?))
    }

    pub async fn observe(&self) -> Reply<Value> {
        Ok(self.read_at_head().await?.into())
    }

    /// Reads at the head, and after a pause at the same revision again, as for a second page.
    pub async fn read_twice(&self, pause: Duration) -> Reply<Value> {
        let Reading { revision, state } = self.read_at_head().await?;
        self.tasks.sleep(pause).await;
        // The first read stands, whatever becomes of the second.
        let again = async {
            let connection = self.client.connection().await?;
            self.read_at(connection, revision.clone()).await
        };
        let again = again.await.map(|it| it.state).ok();
        Ok(Value::list(
            [revision.to_value(), state].into_iter().chain(again),
        ))
    }

    /// Waits for the head to reach a write, and reads there.
    pub async fn read_at_least(&self, id: i64) -> Reply<Value> {
        let wanted = self.resolve(id).await?;
        if wanted.is_null() {
            return Ok(Value::Nil);
        }
        for asked in 0..MOST_ASKED {
            let (mut connection, head) = self.head().await?;
            let pair = [head.clone(), wanted.clone()];
            if scalar(connection.execute(&self.scheme.reached, &pair).await?) == true.into() {
                return Ok(self.read_at(connection, head).await?.into());
            }
            connection.rollback().await;
            self.tasks.sleep(FIRST_WAIT * (1 << asked)).await;
        }
        Err(ClientError::Failed("the head did not reach the write"))
    }

    /// Lists every row. It fails unless the head reaches the last write, since a head that never
    /// moved would break no other rule.
    pub async fn audit(&self) -> Reply<Value> {
        let (scheme, mut connection) = (self.scheme, self.client.connection().await?);
        connection.execute(&scheme.begin_audit, &[]).await?;
        let ids = connection.execute(&scheme.application_rows, &[]).await?;
        let writes = connection.execute(&scheme.store_rows, &[]).await?.rows;
        connection.rollback().await;
        if let Some(last) = writes.iter().filter_map(|it| it.first()?.as_int()).max()
            && self.read_at_least(last).await?.is_nil()
        {
            return Err(ClientError::Failed("the last write has no revision"));
        }
        let writes = (writes.iter()).map(|row| Value::list(row.iter().map(Datum::to_value)));
        Ok(Value::list([first_column(&ids), Value::list(writes)]))
    }

    async fn read_at_head(&self) -> Reply<Reading> {
        let (connection, head) = self.head().await?;
        self.read_at(connection, head).await
    }

    /// The head, and the connection on which it may have left a transaction open.
    async fn head(&self) -> Reply<(Connection, Datum)> {
        let mut connection = self.client.connection().await?;
        let keys = [self.keys.into()];
        match scalar(connection.execute(&self.scheme.head, &keys).await?) {
            Datum::Null => Err(ClientError::Failed("there is no head")),
            head => Ok((connection, head)),
        }
    }

    async fn read_at(&self, mut connection: Connection, revision: Datum) -> Reply<Reading> {
        let parameters = [revision.clone(), self.keys.into()];
        let state = first_column(&connection.execute(&self.scheme.read, &parameters).await?);
        if connection.in_transaction() {
            connection.execute(&self.scheme.end_read, &[]).await?;
        }
        Ok(Reading { revision, state })
    }
}
