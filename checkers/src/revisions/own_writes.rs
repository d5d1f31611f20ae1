//! A committed write has a revision that covers it, and a read at least there finds it.

use std::collections::BTreeMap;

use seedfall_contract::{Checker, History, SettingError, Settings, Verdict, Violation};

use super::record::{Audit, Entry, Read, entries, write_name, writes};
use super::revision::Revision;
use super::{Stop, verdict};

/// The `read-your-writes` checker.
pub struct ReadYourWrites;

impl Checker for ReadYourWrites {
    fn name() -> &'static str {
        "read-your-writes"
    }

    fn description() -> &'static str {
        "A committed write has a revision that covers it, and a read at least there finds it"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(ReadYourWrites)
    }

    fn finish(&mut self, history: &History) -> Verdict {
        verdict(judge(history), "reads at least at a revision")
    }
}

fn judge(history: &History) -> Result<u64, Stop> {
    let (writes, audit, mut judged) = (writes(history), Audit::of(history)?, 0);
    for entry in entries(history, &["resolve", "at-least"]) {
        let (input, output) = (&entry.operation.request.input, entry.operation.output());
        let (id, key) = match input.as_ints() {
            Some([id, key]) => (id, key as usize),
            None => (input.as_int().unwrap_or_default(), 0),
        };
        let fault = match (Read::of(entry), output) {
            (_, None) => None,
            (Some(read), _) => {
                judged += 1;
                missed(read, id, key)?
            }
            (_, Some(nil)) if nil.is_nil() => unresolved(entry, id, &writes),
            (_, Some(revision)) => {
                let stored = audit.as_ref().and_then(|it| it.stored(id));
                let parsed = Revision::parse(revision)?;
                stored.filter(|it| !parsed.covers(it.stamp)).map(|it| {
                    let summary = format!(
                        "write {id} was given revision {revision}, but its stamp is {}",
                        it.stamp
                    );
                    Violation::new("revision-excludes-write", summary)
                })
            }
        };
        if let Some(violation) = fault.map(|it| entry.shows(it)) {
            let write = writes.get(&id).into_iter();
            return Err(write.fold(violation, |it, write| write.explains(it)).into());
        }
    }
    Ok(judged)
}

fn missed(read: Read, id: i64, key: usize) -> Result<Option<Violation>, Stop> {
    let found = read.newest(key)?;
    Ok((found < Some(id)).then(|| {
        let (found, revision) = (write_name(found), read.revision);
        let summary = format!("a read at least at the revision of write {id} did not find it");
        Violation::new("own-write-missed", summary).with_detail(format!(
            "it read at revision {revision}, and found {found} for key {key}"
        ))
    }))
}

/// A write of unknown outcome may have no revision yet, or ever.
fn unresolved(question: Entry, id: i64, writes: &BTreeMap<i64, Entry>) -> Option<Violation> {
    let write = writes.get(&id)?.operation;
    let acknowledged = write.output().is_some() && write.completed? < question.operation.invoked;
    acknowledged.then(|| {
        let summary = format!("write {id} was acknowledged, and then had no revision");
        Violation::new("committed-write-unresolved", summary)
    })
}
