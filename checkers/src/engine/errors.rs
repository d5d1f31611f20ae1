//! The engine always opens, and no call fails without a cause.

use seedfall_contract::engine::{EngineCall, EngineEvent};
use seedfall_contract::{
    Checker, History, Observed, SettingError, Settings, Subscriptions, Verdict, Violation,
};

use super::timeline::Timeline;

/// The number of words of an error message that identify it.
const MAX_KIND_WORDS: usize = 12;

/// The `engine-errors` checker. A call may fail only in a process to which the disk has returned an
/// error. A process that cannot open the engine exits, so the next one has no such excuse.
#[derive(Default)]
pub struct EngineErrors(Timeline);

impl EngineErrors {
    fn check_event(&mut self, event: &Observed<EngineEvent>) -> Result<(), Violation> {
        let EngineEvent::Failed(call, message) = &event.what else {
            return Ok(());
        };
        if self.0.has_disk_error_in_process {
            return Ok(());
        }
        // An engine that has never opened has no data to lose, so that is a lesser bug.
        let name = match call {
            EngineCall::Open if self.0.opens.is_empty() => "creation",
            _ => call.get_name(),
        };
        let kind = format!("{name}-failed-{}", summarize_message(message));
        let summary = format!("{name} failed in a process that had no disk error: {message}");
        Err(self.0.create_violation(&kind, summary, event.time))
    }
}

/// Returns the first distinct words of `message`, without numbers and paths, joined by hyphens.
fn summarize_message(message: &str) -> String {
    let text = message.to_ascii_lowercase().replace("i/o", "io");
    let all_words = (text.split_whitespace().filter(|word| !word.contains('/')))
        .flat_map(|word| word.split(|it: char| !it.is_ascii_alphanumeric()))
        .filter(|word| !word.is_empty() && !word.contains(|it: char| it.is_ascii_digit()));
    let mut words = Vec::new();
    for word in all_words {
        if words.len() < MAX_KIND_WORDS && !words.contains(&word) {
            words.push(word);
        }
    }
    words.join("-")
}

impl Checker for EngineErrors {
    fn name() -> &'static str {
        "engine-errors"
    }

    fn description() -> &'static str {
        "The engine always opens, and no call fails unless the disk has returned an error"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(EngineErrors::default())
    }

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        Timeline::subscribe(subscriptions, |checker| &mut checker.0);
        subscriptions.add(Self::check_event);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.0.opens.len() as u64,
            unit: "opens",
        }
    }
}
