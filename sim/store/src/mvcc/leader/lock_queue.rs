//! Transactions that wait for a key's lock. The oldest goes first.
//!
//! The queue only saves work: the log decides who gets a lock. So it may forget, as it does when
//! the leader changes.

use std::time::Duration;

use seedfall_contract::client::{Key, Timestamp};
use seedfall_kernel::Instant;

use crate::machine::{Admission, Place};
use crate::mvcc::{Command, Obstacle, Response};

struct Waiter {
    key: Key,
    start: Timestamp,
    /// It keeps its place until then, also while its client is away checking on the holder.
    until: Instant,
}

#[derive(Default)]
pub(super) struct LockQueue {
    waiters: Vec<Waiter>,
    /// The keys with a lock request in the log.
    claimed: Vec<Key>,
}

impl LockQueue {
    /// Proposes a lock request if it is likely to succeed, and else parks it or names the holder.
    pub fn admit(
        &mut self,
        key: Key,
        start: Timestamp,
        behind: Option<Timestamp>,
        held: Option<Obstacle>,
        waited: Duration,
        place: Place<'_>,
    ) -> Admission<Response> {
        let (now, patience) = (place.host.now(), longest_wait(place));
        (self.waiters).retain(|it| now < it.until && (it.key, it.start) != (key, start));
        let outranked = self.claimed.contains(&key)
            || (self.waiters.iter()).any(|it| it.key == key && it.start < start);
        let left = patience.saturating_sub(waited);
        let admission = match held.map(|obstacle| (obstacle, obstacle.holder.start)) {
            Some((_, holder)) if Some(holder) == behind && !left.is_zero() => {
                place.host.probe("lock-request-queued");
                Admission::Park(left)
            }
            Some((obstacle, holder)) if holder != start => {
                Admission::Reply(Response::Locked(obstacle))
            }
            None if outranked && !left.is_zero() => Admission::Park(left),
            _ => {
                self.claimed.push(key);
                return Admission::Proceed;
            }
        };
        let until = now + patience;
        self.waiters.push(Waiter { key, start, until });
        admission
    }

    /// Returns whether the command may have changed what a waiter waits for.
    pub fn finished(&mut self, command: &Command) -> bool {
        let touches = |waiter: &Waiter| command.span().contains(waiter.key);
        let awaited = self.waiters.iter().any(touches);
        match *command {
            Command::Lock { key, .. } => {
                if let Some(index) = self.claimed.iter().position(|it| *it == key) {
                    self.claimed.swap_remove(index);
                }
            }
            Command::Rollback { key, start } => {
                self.waiters.retain(|it| (it.key, it.start) != (key, start));
            }
            _ => {}
        }
        awaited
    }
}

/// A waiter must hear of the holder before it takes the silence for a dead leader. Only then does
/// it check whether the holder is still alive.
fn longest_wait(place: Place<'_>) -> Duration {
    let (wait, limit) = (place.config.lock_wait, place.config.request_timeout / 2);
    if wait > limit && !place.host.mutated("lock-wait-outlasts-request") {
        return limit;
    }
    wait
}
