//! What the sessions of one run were told, and the rows that they left.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use crate::{Datum, Response, SqlError, SqlState};

/// The name and the sorted rows of each table.
pub type Tables = Vec<(String, Vec<Vec<Datum>>)>;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct History {
    /// The transactions of all sessions, in the order in which they ended.
    pub transactions: Vec<Transaction>,
    pub tables: Tables,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Transaction {
    pub session: usize,
    pub executions: Vec<Execution>,
    pub end: TransactionEnd,
    /// The number of transactions that had ended when its first batch was sent.
    pub predecessor_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TransactionEnd {
    Committed,
    Aborted,
    /// The session disconnected while it was open.
    LeftOpen,
}

/// One batch, as it ran.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Execution {
    pub batch: usize,
    /// The number of batches that started before it, from which its `now()` follows.
    pub tick: u32,
    /// What a replay needs to be given the same sequence values.
    pub draws: Vec<i64>,
    pub results: Vec<StatementResult>,
    pub error: Option<SqlError>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StatementResult {
    pub command: &'static str,
    pub row_count: u64,
    /// Sorted, because their order may depend on where they are stored.
    pub rows: Vec<Vec<Datum>>,
}

impl StatementResult {
    pub fn convert_all(response: Response) -> (Vec<StatementResult>, Option<SqlError>) {
        let results = response.results.into_iter().map(|mut result| {
            result.rows.sort_unstable();
            StatementResult {
                command: result.command,
                row_count: result.count,
                rows: result.rows,
            }
        });
        (results.collect(), response.error)
    }
}

/// Whether a statement with the tag `command` can read or write data.
pub fn accesses_data(command: &str) -> bool {
    const CONTROL_COMMANDS: [&str; 9] = [
        "BEGIN",
        "START",
        "COMMIT",
        "ROLLBACK",
        "SAVEPOINT",
        "RELEASE",
        "SET",
        "RESET",
        "SHOW",
    ];
    !CONTROL_COMMANDS.iter().any(|it| command.starts_with(it))
}

impl Execution {
    /// Returns its error, unless that only repeats an earlier failure of the transaction.
    pub fn get_cause(&self) -> Option<&SqlError> {
        (self.error.as_ref()).filter(|error| error.state != SqlState::IN_FAILED_TRANSACTION)
    }

    pub fn has_query(&self) -> bool {
        self.results.iter().any(|it| it.command == "SELECT")
    }
}

impl Transaction {
    pub fn errors(&self) -> impl DoubleEndedIterator<Item = &SqlError> {
        self.executions.iter().filter_map(Execution::get_cause)
    }

    fn commands(&self) -> impl Iterator<Item = &'static str> {
        let results = self.executions.iter().flat_map(|it| &it.results);
        results.map(|result| result.command)
    }

    /// Whether it did more than begin, end and change settings.
    pub fn has_work(&self) -> bool {
        self.errors().next().is_some() || self.commands().any(accesses_data)
    }

    pub fn has_only_queries(&self) -> bool {
        self.has_work()
            && self
                .commands()
                .all(|it| it == "SELECT" || !accesses_data(it))
    }
}

impl History {
    /// Hashes the outcome: the results of committed transactions, the errors and the final rows.
    /// Times and UUIDs are omitted, or nearly every seed would have an outcome of its own.
    pub fn digest_outcome(&self) -> u64 {
        fn hash(value: impl Hash) -> u64 {
            let mut hasher = FxHasher::default();
            value.hash(&mut hasher);
            // The hash is nearly linear, and sums of it must not collide.
            let bits = hasher.finish();
            (bits ^ bits >> 29)
                .wrapping_mul(0xbf58_476d_1ce4_e5b9)
                .rotate_left(31)
        }
        let hash_row = |row: &Vec<Datum>| {
            let values = row.iter().filter(|value| !value.is_time_or_uuid());
            values.fold(1, |digest, value| hash((digest, value)))
        };
        let hash_rows = |rows: &[Vec<Datum>]| rows.iter().map(hash_row).fold(0, u64::wrapping_add);
        let mut digest = (self.tables.iter()).fold(0, |it, (_, rows)| hash((it, hash_rows(rows))));
        for transaction in &self.transactions {
            for execution in &transaction.executions {
                let is_committed = transaction.end == TransactionEnd::Committed;
                let results = execution.results.iter().filter(|_| is_committed);
                let results = results.fold(0, |digest, result| {
                    hash((digest, result.row_count, hash_rows(&result.rows)))
                });
                let state = execution.get_cause().map(|error| error.state);
                if is_committed || state.is_some() {
                    digest = digest.wrapping_add(hash((execution.batch, results, state)));
                }
            }
        }
        digest
    }
}
