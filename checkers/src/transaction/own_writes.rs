//! A transaction of the `mixed` workload reads what it has written itself.
//!
//! Those reads never reach a server, so no other checker sees them.

use std::collections::BTreeMap;
use std::ops::Range;

use seedfall_contract::{Checker, History, SettingError, Settings, Value, Verdict, Violation};

use super::attach_operation;

/// The `own-writes` checker.
#[derive(Default)]
pub struct OwnWrites {
    reads: u64,
}

impl Checker for OwnWrites {
    fn name() -> &'static str {
        "own-writes"
    }

    fn description() -> &'static str {
        "A transaction's gets and scans show its own puts and deletes"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(Self::default())
    }

    fn finish(&mut self, history: &History) -> Verdict {
        for (index, operation) in history.iter().enumerate() {
            if operation.request.function == "transaction"
                && let Some(steps) = operation.request.input.as_list()
                && let Some(results) = operation.output().and_then(Value::as_list)
                && let Err(violation) = self.follow(steps, results)
            {
                return Verdict::Violated(attach_operation(violation, index, operation));
            }
        }
        Verdict::Held {
            judged: self.reads,
            unit: "reads of own writes",
        }
    }
}

impl OwnWrites {
    fn follow(&mut self, steps: &[Value], results: &[Value]) -> Result<(), Violation> {
        let mut written = BTreeMap::new();
        for (step, result) in steps.iter().zip(results) {
            let Some([Value::Text(name), Value::Int(key), rest @ ..]) = step.as_list() else {
                continue;
            };
            match (&**name, rest) {
                ("put", [value]) => _ = written.insert(*key, value),
                ("delete", _) => _ = written.insert(*key, &Value::Nil),
                ("get" | "lock", _) => self.compare(&written, *key..key + 1, |_| result)?,
                ("scan", [Value::Int(end)]) if key < end => {
                    self.compare(&written, *key..*end, |key| scanned(result, key))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn compare<'a>(
        &mut self,
        written: &BTreeMap<i64, &Value>,
        keys: Range<i64>,
        read: impl Fn(i64) -> &'a Value,
    ) -> Result<(), Violation> {
        for (&key, &wrote) in written.range(keys) {
            self.reads += 1;
            let got = read(key);
            if got != wrote {
                let summary = format!("a transaction wrote {wrote} to key {key}, then read {got}");
                return Err(Violation::new("own-write-missed", summary));
            }
        }
        Ok(())
    }
}

/// The value that a scan's pairs give a key.
fn scanned(pairs: &Value, key: i64) -> &Value {
    let mut pairs = pairs.as_list().unwrap_or_default().iter();
    let found = pairs.find_map(|pair| match pair.as_list()? {
        [Value::Int(found), value] if *found == key => Some(value),
        _ => None,
    });
    found.unwrap_or(&Value::Nil)
}
