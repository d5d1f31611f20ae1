//! The latest timestamp at which each key has been read. It may err high, and never low.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_kernel::Host;

use crate::machine::Span;

/// The most spans kept apart. Older ones raise the floor.
const MOST_SPANS: usize = 8;

#[derive(Default)]
pub(super) struct TimestampCache {
    /// Whether the floor lies above the reads that earlier leaders served.
    complete: bool,
    /// Every key counts as read at this timestamp.
    floor: Timestamp,
    keys: FxHashMap<Key, Timestamp>,
    spans: VecDeque<(Span, Timestamp)>,
}

impl TimestampCache {
    /// Takes a timestamp issued after the election. Reads leave no trace in the log, so this is
    /// all that a new leader can know of those before it.
    pub fn cover_earlier_terms(&mut self, fresh: Timestamp, host: &Host) {
        self.complete = true;
        if !host.mutated("max-ts-stale-on-new-leader") {
            self.floor = self.floor.max(fresh);
        }
    }

    pub fn note(&mut self, span: Span, at: Timestamp) {
        if span == Span::of(span.start) {
            let latest = self.keys.entry(span.start).or_default();
            *latest = at.max(*latest);
            return;
        }
        self.spans.push_back((span, at));
        if self.spans.len() > MOST_SPANS
            && let Some((_, evicted)) = self.spans.pop_front()
        {
            self.floor = self.floor.max(evicted);
        }
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    pub fn last_read(&self, key: Key) -> Timestamp {
        let scans = self.spans.iter().filter(|(span, _)| span.contains(key));
        let reads = scans.map(|(_, at)| at).chain(self.keys.get(&key));
        reads.copied().fold(self.floor, Timestamp::max)
    }
}
