//! Every read gives the latest commit at or below its effective timestamp.
//!
//! A read can be wrong at once, or be invalidated by a later commit with a lower timestamp.

use seedfall_contract::client::Key;
use seedfall_contract::observation::transaction::{Content, GapRead, KeyCommitted, KeyRead};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Verdict, Violation};

use super::versions::{
    KeyHistory, ReadMark, Revisions, VersionTable, add_version_evidence, get_content,
};
use crate::metadata::checker_metadata;

/// The `snapshot-reads` checker.
#[derive(Default)]
pub struct SnapshotReads {
    revisions: Revisions,
    versions: VersionTable,
    read_count: u64,
}

impl Checker for SnapshotReads {
    checker_metadata!(
        "snapshot-reads",
        WhiteBox,
        "Every read gives the latest commit at or below its timestamp"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_key_read)
            .add(Self::on_gap_read)
            .add(Self::on_key_committed);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.read_count,
            unit: "reads",
        }
    }
}

impl SnapshotReads {
    fn on_key_read(&mut self, event: &Observed<KeyRead>) -> Result<(), Violation> {
        self.read_count += 1;
        let mark = ReadMark {
            until: event.read_timestamp.max(event.start),
            reader: event.start,
            time: event.time,
        };
        let history = self.versions.entry(event.key);
        history.mark_read(mark);
        check_read(event.key, history, mark, event.content)
    }

    fn on_gap_read(&mut self, event: &Observed<GapRead>) -> Result<(), Violation> {
        self.read_count += 1;
        let mark = ReadMark {
            until: event.start,
            reader: event.start,
            time: event.time,
        };
        self.versions.mark_range(event.from..event.to, mark);
        let mut histories = self.versions.range(event.from..event.to);
        histories.try_for_each(|(key, history)| check_read(key, history, mark, Content::NIL))
    }

    fn on_key_committed(&mut self, event: &Observed<KeyCommitted>) -> Result<(), Violation> {
        let version = self.revisions.insert_commit(event);
        let Some(version) = version.filter(|it| it.content != Content::UNCHANGED) else {
            return Ok(());
        };
        let (key, history) = (event.key, self.versions.entry(event.key));
        let ReadMark {
            until,
            reader,
            time,
        } = history.read_mark;
        if version.commit <= until {
            let summary = format!("a commit on key {key} has a timestamp below a finished read");
            let content = get_content(history.get_version_at(until));
            return Err(Violation::new("commit-beneath-read", summary)
                .with_evidence_at(time)
                .with_detail(format!(
                    "{reader} read key {key} at {until} and got {content}"
                ))
                .with_detail(format!("afterwards the key received {version}")));
        }
        history.insert(version);
        Ok(())
    }
}

#[inline]
fn check_read(
    key: Key,
    history: &KeyHistory,
    mark: ReadMark,
    actual: Content,
) -> Result<(), Violation> {
    let ReadMark { until, reader, .. } = mark;
    let latest = history.get_version_at(until);
    if actual == get_content(latest) {
        return Ok(());
    }
    let summary = format!("a read of key {key} did not match its snapshot");
    Err(
        add_version_evidence(Violation::new("wrong-read", summary), latest)
            .with_detail(format!(
                "{reader} read key {key} at {until} and got {actual}"
            ))
            .with_detail(match latest {
                Some(version) => format!("the latest version there is {version}"),
                None => "nothing was committed to the key by then".to_owned(),
            }),
    )
}
