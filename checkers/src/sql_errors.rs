//! A statement that only ever fails breaks no invariant, so its errors are judged by themselves.

use seedfall_contract::{
    Checker, History, Observation, Observed, SettingError, Settings, Value, Verdict, Violation,
    Visibility,
};

/// A serialization failure, a deadlock, and a statement sent after one of those.
const OF_CONFLICTS: [&str; 3] = ["40001", "40P01", "25P02"];

/// No statement fails, but by a conflict or with a code that the protocol expects.
pub struct SqlErrors {
    expected: Vec<String>,
    checked_count: u64,
}

impl Checker for SqlErrors {
    fn name() -> &'static str {
        "sql-errors"
    }

    fn description() -> &'static str {
        "No statement fails, but by a conflict or with a code that the protocol expects"
    }

    fn visibility() -> Visibility {
        Visibility::BlackBox
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        let listed = settings.text("expected", "")?;
        let codes = listed.split(',').map(str::trim).chain(OF_CONFLICTS);
        Ok(SqlErrors {
            expected: codes.map(str::to_uppercase).collect(),
            checked_count: 0,
        })
    }

    fn observe(&mut self, event: &Observed) -> Result<(), Violation> {
        let Observation::Custom("statement-failed", Value::List(error)) = &event.what else {
            return Ok(());
        };
        let [Value::Text(client), Value::Text(code), Value::Text(message)] = &error[..] else {
            return Ok(());
        };
        self.checked_count += 1;
        if self.expected.iter().any(|expected| **expected == **code) {
            return Ok(());
        }
        let summary = format!("a statement of {client} failed with {code}: {message}");
        Err(Violation::new("unexpected-error", summary)
            .with_detail("if the protocol expects that, add the code to `sql-errors.expected`"))
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.checked_count,
            unit: "errors",
        }
    }
}
