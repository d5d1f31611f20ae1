//! Concurrency control: the lock manager, row locks, SSI and two-phase locking.

mod conditions;
mod deadlock;
mod manager;
mod modes;
mod rows;
mod siread;
mod ssi;

pub use conditions::Claims;
pub use manager::{Acquired, Locks, RelationId, Request, Tag};
pub use modes::{Hold, LockMode, Mode, WaitPolicy};
pub use rows::{RowId, RowLockResult};
pub use siread::Target;
pub use ssi::{SerialId, Ssi};
