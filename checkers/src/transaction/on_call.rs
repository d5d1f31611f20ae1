//! No committed transaction of the `on-call` workload finds a shift with nobody on call.

use seedfall_contract::{
    Checker, History, Metrics, SettingError, Settings, Value, Verdict, Violation,
};

use super::attach_operation;

/// The `someone-on-call` checker.
#[derive(Default)]
pub struct SomeoneOnCall {
    /// How many times a shift was found empty. The transaction that finds it fills it again.
    write_skews: u64,
}

impl Checker for SomeoneOnCall {
    fn name() -> &'static str {
        "someone-on-call"
    }

    fn description() -> &'static str {
        "Every shift always has a doctor on call: there is no write skew"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(Self::default())
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let (mut judged, mut first) = (0, None);
        for (index, operation) in history.iter().enumerate() {
            if !matches!(&*operation.request.function, "toggle" | "roll-call") {
                continue;
            }
            for on_call in operation
                .output()
                .and_then(Value::as_list)
                .unwrap_or_default()
            {
                judged += 1;
                if *on_call == Value::Int(0) {
                    self.write_skews += 1;
                    first.get_or_insert((index, operation));
                }
            }
        }
        match first {
            None => Verdict::Held {
                judged,
                unit: "looks at a shift",
            },
            Some((index, operation)) => {
                let violation = Violation::new("write-skew", "a shift had nobody on call");
                Verdict::Violated(attach_operation(violation, index, operation))
            }
        }
    }

    fn measure(&self, metrics: &mut Metrics) {
        metrics.insert("write_skews".into(), self.write_skews as f64);
    }
}
