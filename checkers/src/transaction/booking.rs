//! No committed transaction of the `booking` workload finds a slot booked twice.

use seedfall_contract::{
    Checker, History, Metrics, SettingError, Settings, Value, Verdict, Violation,
};

use super::attach_operation;

/// The `single-booking` checker.
#[derive(Default)]
pub struct SingleBooking {
    /// How many times a slot was found booked twice. The guest who finds that cancels both.
    double_bookings: usize,
}

impl Checker for SingleBooking {
    fn name() -> &'static str {
        "single-booking"
    }

    fn description() -> &'static str {
        "No slot ever has two bookings: there are no phantoms"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(Self::default())
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let ours = history
            .iter()
            .enumerate()
            .filter(|(_, it)| matches!(&*it.request.function, "book" | "inspect"));
        let counts = ours.flat_map(|(index, operation)| {
            let counts = operation
                .output()
                .and_then(Value::as_list)
                .unwrap_or_default();
            counts.iter().map(move |count| (index, count))
        });
        let mut doubled = counts.clone().filter(|(_, count)| count.as_int() > Some(1));
        self.double_bookings = doubled.clone().count();
        let Some((index, count)) = doubled.next() else {
            return Verdict::Held {
                judged: counts.count() as u64,
                unit: "looks at a slot",
            };
        };
        let violation = Violation::new("phantom", format!("a slot had {count} bookings"));
        Verdict::Violated(attach_operation(violation, index, &history[index]))
    }

    fn measure(&self, metrics: &mut Metrics) {
        metrics.insert("double_bookings".into(), self.double_bookings as f64);
    }
}
