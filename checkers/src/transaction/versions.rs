//! The committed versions of every key, and the reads that a later commit must not invalidate.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::transaction::{Content, KeyCommitted};
use seedfall_contract::{Observed, Time, Violation};

use super::by_key::ByKey;

/// One transaction's committed write of a key.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub start: Timestamp,
    pub commit: Timestamp,
    pub content: Content,
    /// When the commit was first reported.
    pub time: Time,
}

/// The latest revision reported for each key. Every replica reports every change, in order.
#[derive(Default)]
pub(super) struct Revisions(ByKey<u32>);

/// Transaction `reader` requires that a key does not change between its read and `until`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadMark {
    pub until: Timestamp,
    pub reader: Timestamp,
    /// When the read, or the commit that extended it, was reported.
    pub time: Time,
}

#[derive(Default)]
pub(super) struct KeyHistory {
    /// Sorted by commit timestamp.
    versions: Vec<Version>,
    /// The mark with the highest timestamp.
    pub read_mark: ReadMark,
}

#[derive(Default)]
pub(super) struct VersionTable {
    histories: ByKey<Option<KeyHistory>>,
    keys: BTreeSet<Key>,
    /// The highest mark on each key range, for the keys that have no history yet.
    range_marks: FxHashMap<(Key, Key), ReadMark>,
}

impl Revisions {
    /// Records a report of `revision`, and returns whether it is the first.
    #[inline]
    pub fn insert(&mut self, key: Key, revision: u32) -> bool {
        let latest = self.0.entry(key);
        let is_new = revision > *latest;
        *latest = revision.max(*latest);
        is_new
    }

    /// Records a report of a commit, and returns its version if the report is the first.
    #[inline]
    pub fn insert_commit(&mut self, event: &Observed<KeyCommitted>) -> Option<Version> {
        self.insert(event.key, event.revision).then_some(Version {
            start: event.start,
            commit: event.commit,
            content: event.content,
            time: event.time,
        })
    }
}

impl VersionTable {
    #[inline]
    pub fn entry(&mut self, key: Key) -> &mut KeyHistory {
        self.histories.entry(key).get_or_insert_with(|| {
            std::hint::cold_path();
            self.keys.insert(key);
            let marks = self
                .range_marks
                .iter()
                .filter(|((from, to), _)| (*from..*to).contains(&key));
            KeyHistory {
                versions: Vec::new(),
                read_mark: marks.map(|(_, mark)| *mark).max().unwrap_or_default(),
            }
        })
    }

    /// Iterates over the keys in `keys` that have a history.
    pub fn range(&self, keys: Range<Key>) -> impl Iterator<Item = (Key, &KeyHistory)> {
        self.keys
            .range(keys)
            .filter_map(|key| Some((*key, self.histories.get_existing(*key).as_ref()?)))
    }

    /// Marks every key in `keys` as read, whether or not it has been written.
    pub fn mark_range(&mut self, keys: Range<Key>, mark: ReadMark) {
        if keys.end - keys.start == 1 {
            return self.entry(keys.start).mark_read(mark);
        }
        let highest = self.range_marks.entry((keys.start, keys.end)).or_default();
        *highest = mark.max(*highest);
        for key in self.keys.range(keys) {
            self.histories
                .entry(*key)
                .get_or_insert_default()
                .mark_read(mark);
        }
    }
}

impl KeyHistory {
    /// Returns the latest version at or below `timestamp`.
    #[inline]
    pub fn get_version_at(&self, timestamp: Timestamp) -> Option<Version> {
        self.get_versions_up_to(timestamp).last().copied()
    }

    #[inline]
    pub fn get_versions_up_to(&self, timestamp: Timestamp) -> &[Version] {
        match self.versions.last() {
            Some(last) if last.commit > timestamp => {
                &self.versions[..self.versions.partition_point(|it| it.commit <= timestamp)]
            }
            _ => &self.versions,
        }
    }

    #[inline]
    pub fn insert(&mut self, version: Version) {
        let index = self.get_versions_up_to(version.commit).len();
        self.versions.insert(index, version);
    }

    #[inline]
    pub fn mark_read(&mut self, mark: ReadMark) {
        self.read_mark = self.read_mark.max(mark);
    }
}

/// Returns the content of a key whose latest version is `version`.
pub(super) fn get_content(version: Option<Version>) -> Content {
    version.map_or(Content::NIL, |version| version.content)
}

/// Adds the report of `version`, if there is one, to the evidence of `violation`.
pub(super) fn add_version_evidence(violation: Violation, version: Option<Version>) -> Violation {
    version.iter().fold(violation, |violation, it| {
        violation.with_evidence_at(it.time)
    })
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (start, commit, content) = (self.start, self.commit, self.content);
        write!(f, "{content}, which {start} committed at {commit}")
    }
}
