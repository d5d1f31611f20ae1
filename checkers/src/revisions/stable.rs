//! Every read at one revision gives the same state, whoever reads and however much later.

use rustc_hash::FxHashMap;
use seedfall_contract::{Checker, History, SettingError, Settings, Verdict, Violation};

use super::record::Read;
use super::{Stop, verdict};

/// The `stable-reads` checker.
pub struct StableReads;

impl Checker for StableReads {
    fn name() -> &'static str {
        "stable-reads"
    }

    fn description() -> &'static str {
        "Every read at exactly one revision gives the same state"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(StableReads)
    }

    fn finish(&mut self, history: &History) -> Verdict {
        verdict(judge(history), "second reads")
    }
}

/// Counts only the reads that asked for a revision again: the others were all at the head.
fn judge(history: &History) -> Result<u64, Stop> {
    let (mut firsts, mut judged) = (FxHashMap::default(), 0);
    for read in Read::all(history) {
        judged += u64::from(read.again.is_some());
        let first = *firsts.entry(read.revision).or_insert(read);
        let mut states = [read.state].into_iter().chain(read.again);
        if let Some(other) = states.find(|it| *it != first.state) {
            let summary = format!("two reads at revision {} differ", read.revision);
            let violation = Violation::new("reads-differ", summary)
                .with_detail(format!("one gave {:?}", first.state))
                .with_detail(format!("the other gave {other:?}"));
            let violation = match first.entry.index == read.entry.index {
                true => violation,
                false => first.entry.explains(violation),
            };
            return Err(read.entry.shows(violation).into());
        }
    }
    Ok(judged)
}
