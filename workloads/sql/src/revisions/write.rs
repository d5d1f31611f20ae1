//! A write: one transaction of the application, retried when PostgreSQL asks for that.
//!
//! Its outcome is unknown only if the answer to its commit was lost.

use std::time::Duration;

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::{Request, Value, micros};
use seedfall_sql::{Connection, Datum, Failure};

use super::{Store, pause};

/// Why a write failed, if its last retry did.
pub const GAVE_UP: &str = "every retry failed";
/// The back-off stops growing after this many attempts.
const MOST_DOUBLINGS: u32 = 8;

#[derive(Clone, Copy)]
pub struct Write {
    pub id: i64,
    pub key: i64,
    /// How long the transaction stays open after it has written.
    pub hold: Duration,
    pub manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Plain,
    /// It reads the precondition first.
    Conditional,
    /// It runs the statement of slow transactions.
    Slow,
    /// The application changes its mind after the hold.
    RolledBack,
}

#[derive(Clone, Copy)]
pub struct Retries {
    pub most: u32,
    /// The longest wait before the first retry. It doubles with each.
    pub back_off: Duration,
}

impl Manner {
    const ALL: [Manner; 4] = [
        Manner::Plain,
        Manner::Conditional,
        Manner::Slow,
        Manner::RolledBack,
    ];

    fn name(self) -> &'static str {
        match self {
            Manner::Plain => "commit",
            Manner::Conditional => "conditional",
            Manner::Slow => "slow",
            Manner::RolledBack => "roll back",
        }
    }
}

impl Write {
    pub fn plain(id: i64, key: i64) -> Write {
        Write {
            id,
            key,
            hold: Duration::ZERO,
            manner: Manner::Plain,
        }
    }

    pub fn request(self) -> Request {
        let [id, key, hold] = [self.id, self.key, micros(self.hold) as i64].map(Value::Int);
        let input = Value::list([id, key, hold, self.manner.name().into()]);
        Request::new("write", input)
    }

    pub fn parse(input: &Value) -> Option<Write> {
        let [id, key, hold, manner] = input.as_list()? else {
            return None;
        };
        let mut manners = Manner::ALL.into_iter();
        Some(Write {
            id: id.as_int()?,
            key: key.as_int()?,
            hold: pause(hold)?,
            manner: manners.find(|it| manner.as_text() == Some(it.name()))?,
        })
    }
}

/// Why one attempt did not end in an acknowledged commit.
enum Setback {
    /// A serialization failure or a deadlock.
    Conflict,
    Final(ClientError),
}

impl Setback {
    fn of_commit(failure: Failure) -> Setback {
        match failure {
            Failure::Sql(error) if error.state.is_transient() => Setback::Conflict,
            other => Setback::Final(other.into()),
        }
    }

    /// The server rolls back what was never told to commit.
    fn before_commit(failure: Failure) -> Setback {
        match Setback::of_commit(failure) {
            Setback::Final(ClientError::Unknown(why)) => Setback::Final(ClientError::Failed(why)),
            certain => certain,
        }
    }
}

impl Store<'_> {
    /// Gives the number of attempts that it took.
    pub async fn write(&self, write: Write, retries: Retries) -> Reply<Value> {
        for retry in 0..=retries.most {
            if retry > 0 && !retries.back_off.is_zero() {
                let longest = retries.back_off * (1 << (retry - 1).min(MOST_DOUBLINGS));
                let wait = self.tasks.random_duration(Duration::ZERO..=longest);
                self.tasks.sleep(wait).await;
            }
            let mut connection = self.client.connection().await?;
            let result = self.attempt(&mut connection, write).await;
            connection.rollback().await;
            match result {
                Ok(()) => return Ok(Value::Int(i64::from(retry) + 1)),
                Err(Setback::Conflict) => {}
                Err(Setback::Final(error)) => return Err(error),
            }
        }
        Err(ClientError::Failed(GAVE_UP))
    }

    async fn attempt(&self, connection: &mut Connection, write: Write) -> Result<(), Setback> {
        let (scheme, parameters) = (self.scheme, [write.id, write.key].map(Datum::Int));
        let statements = [
            Some(&scheme.begin),
            (scheme.precondition.as_ref()).filter(|_| write.manner == Manner::Conditional),
            Some(&scheme.write),
            (scheme.slow.as_ref()).filter(|_| write.manner == Manner::Slow),
        ];
        for sql in statements.into_iter().flatten() {
            let result = connection.execute(sql, &parameters).await;
            result.map_err(Setback::before_commit)?;
        }
        if !write.hold.is_zero() {
            self.tasks.sleep(write.hold).await;
        }
        if write.manner == Manner::RolledBack {
            return Err(Setback::Final(ClientError::Failed("rolled back")));
        }
        let result = connection.execute(&scheme.commit, &parameters).await;
        result.map_err(Setback::of_commit)?;
        match connection.in_transaction() {
            true => Err(Setback::Final(ClientError::Unknown("it was left open"))),
            false => Ok(()),
        }
    }
}
