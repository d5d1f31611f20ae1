//! The trait that an adapter implements.

use std::time::Duration;

use super::{Options, TransactionMode};

/// An embedded key-value engine. Several threads call it at once, and its methods may block.
pub trait Engine: Send + Sync + Sized + 'static {
    /// The length of the longest key that the engine accepts.
    const MAX_KEY_BYTES: u64 = 1 << 10;

    /// Whether the engine replaces or removes files as it runs. If so, a sweep in which it never
    /// did is inconclusive, because its thresholds were too large for a flush or a compaction.
    const REPLACES_FILES: bool = true;

    /// Opens the engine's files below the working directory, and creates them if they are missing.
    fn open(options: &mut Options) -> EngineResult<Self>;

    /// Begins a transaction, passes its steps to [`EngineTransaction::run`], and commits it unless
    /// that fails.
    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult;

    /// Runs a compaction, a checkpoint or other maintenance. No transaction is open.
    fn run_maintenance(&mut self) -> EngineResult {
        Ok(())
    }

    /// Closes the engine. The default drops it.
    fn close(self) -> EngineResult {
        Ok(())
    }
}

/// Why a call of an [`Engine`] failed. `?` converts any error to [`EngineError::Failed`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EngineError {
    /// The call had no effect, for a reason that needs no fault, such as a write conflict.
    Aborted,
    /// Any other error, with its message. It is a violation unless the disk has returned an error.
    /// A commit that fails this way may or may not have taken effect.
    Failed(String),
}

impl<E: std::error::Error> From<E> for EngineError {
    fn from(error: E) -> EngineError {
        EngineError::Failed(error.to_string())
    }
}

/// The result of a call of an [`Engine`].
pub type EngineResult<T = ()> = Result<T, EngineError>;

/// One step of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<B> {
    /// Reads a key. If it has a value, add that row to the [`Rows`].
    Get(B),
    /// Reads from the first key up to the second, which is excluded. Add the rows in key order.
    Scan(B, B),
    /// Writes a key and its value.
    Put(B, B),
    /// Removes a key, which may be absent.
    Delete(B),
}

/// The rows that one step has read.
#[derive(Debug, Default)]
pub struct Rows(Vec<(Vec<u8>, Vec<u8>)>);

impl Rows {
    /// Adds a row.
    pub fn push(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.0.push((key.as_ref().into(), value.as_ref().into()));
    }

    /// Adds a row if `value` is not `None`.
    pub fn push_found(&mut self, key: &[u8], value: Option<impl AsRef<[u8]>>) {
        value.into_iter().for_each(|value| self.push(key, value));
    }

    /// Iterates over the keys and values, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(key, value)| (&key[..], &value[..]))
    }
}

/// A transaction for an [`Engine`] to run.
#[derive(Debug)]
pub struct EngineTransaction {
    mode: TransactionMode,
    /// Each step, and the time to sleep after it.
    steps: Vec<(Step<Vec<u8>>, Duration)>,
    /// The rows of each step, once all have run.
    results: Option<Vec<Rows>>,
}

impl EngineTransaction {
    /// Creates a transaction from each of its steps and the time to sleep after that step.
    pub fn new(mode: TransactionMode, steps: Vec<(Step<Vec<u8>>, Duration)>) -> EngineTransaction {
        EngineTransaction {
            mode,
            steps,
            results: None,
        }
    }

    /// Returns whether it only reads, so that a snapshot can serve it.
    pub fn is_read_only(&self) -> bool {
        self.mode == TransactionMode::ReadOnly
    }

    /// Returns whether its commit must be durable when it returns.
    pub fn is_synced(&self) -> bool {
        self.mode == TransactionMode::Synced
    }

    /// Calls `apply` with each step in order. On an error, which is also how the workload asks for
    /// a rollback, return that error and do not commit.
    #[allow(clippy::disallowed_methods, reason = "the thread is a simulated one")]
    pub fn run(
        &mut self,
        mut apply: impl FnMut(Step<&[u8]>, &mut Rows) -> EngineResult,
    ) -> EngineResult {
        self.results = None;
        let mut results = Vec::with_capacity(self.steps.len());
        for (step, delay) in &self.steps {
            let step = match step {
                Step::Get(key) => Step::Get(&key[..]),
                Step::Scan(start, end) => Step::Scan(&start[..], &end[..]),
                Step::Put(key, value) => Step::Put(&key[..], &value[..]),
                Step::Delete(key) => Step::Delete(&key[..]),
            };
            apply(step, results.push_mut(Rows::default()))?;
            if !delay.is_zero() {
                std::thread::sleep(*delay);
            }
        }
        if self.mode == TransactionMode::RolledBack {
            return Err(EngineError::Aborted);
        }
        self.results = Some(results);
        Ok(())
    }

    /// Returns the rows of each step, or `None` unless the last [`run`](Self::run) succeeded.
    pub fn into_results(self) -> Option<Vec<Rows>> {
        self.results
    }
}
