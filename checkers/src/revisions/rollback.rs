//! A write and the application's row commit together or roll back together, as the client was told.
//!
//! A write of unknown outcome may do either.

use seedfall_contract::{Checker, History, Outcome, SettingError, Settings, Verdict, Violation};

use super::record::{Audit, writes};
use super::{Stop, verdict};

/// The `shared-rollback` checker.
pub struct SharedRollback;

impl Checker for SharedRollback {
    fn name() -> &'static str {
        "shared-rollback"
    }

    fn description() -> &'static str {
        "A write commits or rolls back with the application's row, as its client was told"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(SharedRollback)
    }

    fn finish(&mut self, history: &History) -> Verdict {
        verdict(judge(history), "writes")
    }
}

fn judge(history: &History) -> Result<u64, Stop> {
    let (Some(audit), writes) = (Audit::of(history)?, writes(history)) else {
        return Ok(0);
    };
    let kept = (audit.store.iter().map(|it| &it.id)).chain(&audit.application);
    for id in writes.keys().chain(kept) {
        let write = writes.get(id);
        let in_store = audit.stored(*id).is_some();
        let in_application = audit.application.binary_search(id).is_ok();
        let outcome = write.map(|it| &it.operation.outcome);
        let (kind, what) = match (in_store, in_application, outcome) {
            (true, false, _) => (
                "write-without-row",
                "was kept without the application's row",
            ),
            (false, true, _) => (
                "row-without-write",
                "is gone, but not the application's row",
            ),
            (false, _, Some(Outcome::Ok(_))) => ("committed-write-lost", "committed and is gone"),
            (true, _, Some(Outcome::Failed(_))) => ("failed-write-kept", "failed and was kept"),
            (true, _, None) => ("write-from-nowhere", "is kept, though nobody made it"),
            _ => continue,
        };
        let violation = (audit.entry).shows(Violation::new(kind, format!("write {id} {what}")));
        let violation = (write.iter()).fold(violation, |it, write| write.explains(it));
        return Err(violation.into());
    }
    Ok(writes.len() as u64)
}
