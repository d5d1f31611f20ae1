//! Service goes on, where a scenario gives it no reason to stop.
//!
//! Safety holds in a system that refuses or delays its work, and `progress` asks only for an answer
//! at the end. So retries and timeouts hide lost wake-ups, broken fallbacks and needless aborts.
//! This checker is for scenarios whose operations cannot conflict, and whose faults, if any, the
//! system claims to mask.

use std::time::Duration;

use seedfall_contract::{
    Checker, History, Operation, Outcome, SettingError, Settings, Verdict, Violation,
};

use crate::transaction::attach_operation;

/// The `availability` checker.
pub struct Availability {
    /// The longest that an operation may take.
    within: Duration,
}

impl Checker for Availability {
    fn name() -> &'static str {
        "availability"
    }

    fn description() -> &'static str {
        "Every operation succeeds, and takes no longer than `availability.within`"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        let allowed = Duration::from_micros(1)..=Duration::from_secs(24 * 3600);
        let within = settings.duration("within", Duration::from_secs(60), allowed)?;
        Ok(Availability { within })
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let mut judged = 0;
        for (index, operation) in history.iter().enumerate() {
            match self.judge(operation) {
                Ok(count) => judged += count,
                Err(violation) => {
                    return Verdict::Violated(attach_operation(violation, index, operation));
                }
            }
        }
        Verdict::Held {
            judged,
            unit: "operations",
        }
    }
}

impl Availability {
    /// Returns whether the operation had ended, as a count. One that never does is for `progress`.
    fn judge(&self, operation: &Operation) -> Result<u64, Violation> {
        let Some(completed) = operation.completed else {
            return Ok(0);
        };
        let (began, within) = (operation.invoked.time, self.within);
        if !matches!(operation.outcome, Outcome::Ok(_)) {
            let summary = format!("an operation ended {}", operation.outcome);
            return Err(Violation::new("operation-refused", summary));
        }
        if began + within < completed.time {
            let took = completed.time.elapsed() - began.elapsed();
            let summary = format!("an operation took {took:?}, and may take {within:?}");
            return Err(Violation::new("operation-late", summary));
        }
        Ok(1)
    }
}
