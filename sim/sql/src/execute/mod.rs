//! Runs SQL as `async` code that yields before each thing that another session could notice.
//!
//! Between two yields a session has the engine to itself, as a real backend has a page that it has
//! latched. No borrow of the shared state is ever held across a yield.

mod clock;
mod commit;
mod constraint;
mod define;
mod evaluate;
mod functions;
mod insert;
mod join;
mod modify;
mod plpgsql;
mod query;
mod run;
mod savepoint;
mod scan;
mod select;
mod sequence;
mod statement;
mod trigger;
mod utility;
mod wait;
mod write;

use std::cell::{RefCell, RefMut};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

pub use clock::StartTimes;
pub use evaluate::{Bindings, Current};
pub use savepoint::Savepoint;
pub use sequence::{CachedSequence, Counter};
pub use trigger::Firing;

use crate::Session;
use crate::error::SqlError;
use crate::locking::{LockMode, Mode};
use crate::schema::{Schema, TableId};
use crate::state::State;
use crate::types::Row;

/// One session's handle to its engine.
pub struct Backend {
    pub shared: Rc<RefCell<State>>,
    pub session: Session,
}

/// The one thing that a step does.
pub enum Action {
    Start,
    Snapshot,
    LockTable(TableId, LockMode),
    /// With its command tag.
    Define(&'static str),
    Read(TableId),
    Lock(TableId, Row, Mode),
    Insert(TableId, Row),
    Update(TableId, Row),
    Delete(TableId, Row),
    Draw(usize),
    AssignXid,
    AdvisoryLock(i64),
    AdvisoryUnlock,
    ListLocks,
    Check,
    Log,
    Durable,
    MarkVisible,
    Release,
    Abort,
}

impl Action {
    pub fn describe(&self, schema: &Schema) -> String {
        let row = |table: &TableId, row: &Row| {
            let values: Vec<_> = row
                .iter()
                .map(|it| {
                    if it.is_null() {
                        "NULL".into()
                    } else {
                        it.to_string()
                    }
                })
                .collect();
            format!("{} ({})", schema.get_table_name(*table), values.join(", "))
        };
        match self {
            Action::Start => "runs".into(),
            Action::Snapshot => "takes a snapshot".into(),
            Action::LockTable(table, mode) => {
                format!(
                    "locks {} in {} mode",
                    schema.get_table_name(*table),
                    mode.get_name()
                )
            }
            Action::Define(tag) => format!("runs {tag}"),
            Action::Read(table) => format!("reads {}", schema.get_table_name(*table)),
            Action::Lock(table, values, mode) => {
                format!("locks {} {}", row(table, values), mode.clause())
            }
            Action::Insert(table, values) => format!("inserts {}", row(table, values)),
            Action::Update(table, values) => format!("updates a row to {}", row(table, values)),
            Action::Delete(table, values) => format!("deletes {}", row(table, values)),
            Action::Draw(sequence) => {
                let sequence = schema.get_sequence(*sequence);
                format!(
                    "draws from {}",
                    sequence.map_or("a dropped sequence", |it| &it.name.name)
                )
            }
            Action::AssignXid => "gets its transaction id".into(),
            Action::AdvisoryLock(key) => format!("takes advisory lock {key}"),
            Action::AdvisoryUnlock => "releases an advisory lock".into(),
            Action::ListLocks => "reads pg_locks".into(),
            Action::Check => "checks for a dangerous structure".into(),
            Action::Log => "writes its commit record".into(),
            Action::Durable => "finds its commit record durable".into(),
            Action::MarkVisible => "commits".into(),
            Action::Release => "releases its locks".into(),
            Action::Abort => "rolls back".into(),
        }
    }
}

pub fn build_deadlock_error() -> SqlError {
    SqlError::new("40P01", "deadlock detected")
}

fn yield_once() -> impl Future<Output = ()> {
    let mut yielded = false;
    poll_fn(move |_| {
        if std::mem::replace(&mut yielded, true) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
}

impl Backend {
    #[inline]
    pub fn state(&self) -> RefMut<'_, State> {
        self.shared.borrow_mut()
    }

    #[inline]
    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        action(&mut self.state())
    }

    /// Begins a step, after ending the one before.
    pub async fn step(&self, action: Action) {
        if self.with(|it| it.has_stepped && !it.runs_until_blocked) {
            yield_once().await;
        }
        let mut state = self.state();
        state.has_stepped = true;
        state.session_mut(self.session).action = action;
    }
}
