//! Garbage collection in one range.
//!
//! It has two steps, because a lock in any range may still need its primary's record. First every
//! range is fenced, and the old locks are resolved. Only then does any range discard records. A
//! read from the safe point on gets the same answer before, during and after.

use seedfall_contract::Value;
use seedfall_contract::client::Timestamp;
use seedfall_contract::observation::transaction::{FinalVersions, GcStarted};
use seedfall_kernel::Digest;
use serde::{Deserialize, Serialize};

use super::row::Row;
use super::{Mvcc, Response, probe};
use crate::machine::{Place, Span};

/// How far collection has come.
#[derive(Clone, Copy, Default, Hash, Serialize, Deserialize)]
pub(super) struct Horizon {
    fenced: Timestamp,
    collected: Timestamp,
}

impl Horizon {
    /// Whether a transaction is too old to read or to lock.
    pub fn shuts_out(self, start: Timestamp) -> bool {
        start < self.fenced
    }

    /// Whether the record of how a transaction ended may be gone.
    pub fn forgot(self, start: Timestamp) -> bool {
        start < self.collected
    }
}

impl Mvcc {
    pub(super) fn fence(&mut self, span: Span, safe_point: Timestamp) -> Response {
        self.horizon.fenced = self.horizon.fenced.max(safe_point);
        self.fingerprint = Digest::of(&(self.fingerprint, self.horizon));
        let locks = self.rows(span);
        let locks = locks.filter_map(|(key, row)| Some(row.lock.as_ref()?.obstacle(key)));
        Response::Fenced(locks.filter(|it| it.holder.start < safe_point).collect())
    }

    pub(super) fn collect(
        &mut self,
        span: Span,
        safe_point: Timestamp,
        place: Place<'_>,
    ) -> Response {
        if safe_point > self.horizon.collected {
            self.horizon.collected = safe_point;
            place.host.observe(GcStarted { safe_point });
        }
        let (mut room, mut response) = (place.config.gc_batch, Response::Done);
        for (key, row) in self.rows.range_mut(span.start..span.end) {
            if !trim(row, safe_point, &mut room, place) {
                probe(place, "gc-batch-filled");
                response = Response::ResumeAt(*key);
                break;
            }
        }
        self.fingerprint = Digest::of(&(self.fingerprint, self.horizon, room));
        response
    }

    pub(super) fn report_records(&self, place: Place<'_>) {
        for (&key, row) in self.rows.iter().filter(|_| place.config.gc) {
            if let Some(second_oldest) = row.records.get(1).map(|record| record.at) {
                place.host.observe(FinalVersions { key, second_oldest });
            }
        }
    }
}

/// Discards the records below the safe point, but for the value that is current there, for as long
/// as the batch has room. Returns whether that was all of them.
fn trim(row: &mut Row, safe_point: Timestamp, room: &mut usize, place: Place<'_>) -> bool {
    let old = row.records.partition_point(|record| record.at < safe_point);
    let mut garbage: Vec<usize> = (0..old).collect();
    if let Some(latest) = row.records[..old]
        .iter()
        .rposition(|it| it.value().is_some())
    {
        if row.records[latest].value() != Some(&Value::Nil) {
            garbage.remove(latest);
        } else if (1..=latest).contains(room) && !drops_oldest_first(place) {
            garbage[..=latest].rotate_right(1);
        }
    }
    garbage.retain(|it| row.records[*it].commit.is_some() || drops_markers(place));
    let fits = garbage.len() <= *room;
    garbage.truncate(*room);
    garbage.sort_unstable();
    *room -= garbage.len();
    let mut indexes = 0..;
    (row.records).retain(|_| {
        indexes
            .next()
            .is_some_and(|it| garbage.binary_search(&it).is_err())
    });
    fits
}

/// A deletion must outlast the values that it hides, in case the batch ends between them.
fn drops_oldest_first(place: Place<'_>) -> bool {
    !place.host.mutated("gc-drops-delete-before-older-values")
}

/// The fence refuses an old transaction's commands, so its marker has no work left.
fn drops_markers(place: Place<'_>) -> bool {
    !place.host.mutated("gc-keeps-rollback-markers")
}
