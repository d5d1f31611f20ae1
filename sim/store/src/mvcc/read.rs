//! Snapshot reads. An answer given for a timestamp stays true for it: a read that a pending commit
//! could change is turned away with the lock.

use seedfall_contract::Value;
use seedfall_contract::client::{Key, Timestamp};

use super::row::Row;
use super::{Mvcc, Obstacle, Response};
use crate::machine::{Place, Span};

impl Mvcc {
    pub(super) fn get(&self, key: Key, at: Timestamp, place: Place<'_>) -> Response {
        if self.horizon.shuts_out(at) && get_heeds_safe_point(place) {
            return Response::TooOld;
        }
        let Some(row) = self.rows.get(&key) else {
            return Response::Value(Value::Nil);
        };
        match pending_write(key, row, at) {
            Some(obstacle) if read_stops_at_lock(place) => Response::Locked(obstacle),
            _ => Response::Value(row.value_at(at)),
        }
    }

    pub(super) fn scan(&self, span: Span, at: Timestamp, place: Place<'_>) -> Response {
        if self.horizon.shuts_out(at) {
            return Response::TooOld;
        }
        let mut found = Vec::new();
        for (key, row) in self.rows(span) {
            match (pending_write(key, row, at), row.value_at(at)) {
                (Some(obstacle), _) if read_stops_at_lock(place) => {
                    return Response::Locked(obstacle);
                }
                (_, Value::Nil) => {}
                (_, value) => found.push((key, value)),
            }
        }
        Response::Rows(found)
    }

    /// Looks at every key of the span, and not only at those that were read: a key that has
    /// gained its first value is a phantom.
    pub(super) fn refresh(
        &self,
        span: Span,
        start: Timestamp,
        to: Timestamp,
        place: Place<'_>,
    ) -> Response {
        if self.horizon.shuts_out(start) {
            return Response::TooOld;
        }
        for (key, row) in self.rows(span) {
            let mut since = row.after(start).iter().take_while(|it| it.at <= to);
            if since.any(|record| record.value().is_some())
                && (!row.value_at(start).is_nil() || refresh_sees_phantom(place))
            {
                return Response::Conflict;
            }
            if let Some(obstacle) = pending_write(key, row, to)
                && obstacle.holder.start != start
                && refresh_stops_at_lock(place)
            {
                return Response::Locked(obstacle);
            }
        }
        Response::Done
    }
}

/// The lock of a transaction that may yet commit a value at or below `at`. A pessimistic lock is
/// none: its transaction has still to prewrite, and will commit above this read.
fn pending_write(key: Key, row: &Row, at: Timestamp) -> Option<Obstacle> {
    let lock = row.lock.as_ref()?;
    (lock.staged_write()?.least_commit <= at).then(|| lock.obstacle(key))
}

fn read_stops_at_lock(place: Place<'_>) -> bool {
    !place.host.mutated("read-ignores-pending-lock")
}

fn get_heeds_safe_point(place: Place<'_>) -> bool {
    !place.host.mutated("read-below-safe-point-succeeds")
}

fn refresh_sees_phantom(place: Place<'_>) -> bool {
    !place.host.mutated("refresh-misses-phantom")
}

fn refresh_stops_at_lock(place: Place<'_>) -> bool {
    !place.host.mutated("refresh-ignores-pending-lock")
}
