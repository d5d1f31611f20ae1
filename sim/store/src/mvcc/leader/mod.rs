//! What a range's leader keeps in memory, and the order that it imposes on requests.
//!
//! Where a range computes commit timestamps, no commit may land beneath a read. So a write is
//! stamped with the latest read of its keys, and a later read waits until the write is applied.

mod deadlock;
mod lock_queue;
mod timestamp_cache;

use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::client::{Key, Timestamp};

use self::deadlock::Detector;
use self::lock_queue::LockQueue;
use self::timestamp_cache::TimestampCache;
use super::{Command, Mvcc, Response, Timing};
use crate::machine::{Admission, Leader, Place, Span};

/// A request that waits for the oracle or for a write is woken by it, and needs no alarm.
const UNTIL_WOKEN: Duration = Duration::from_secs(1);

/// One term's memory.
#[derive(Default)]
pub(crate) struct Leadership {
    /// None where every commit timestamp comes from the oracle.
    cache: Option<TimestampCache>,
    /// The stamped writes that are not applied yet: each key, and its least commit timestamp.
    stamped: Vec<(Key, Timestamp)>,
    queue: LockQueue,
    detector: Detector,
    /// The oldest transaction that has prewritten in this term.
    oldest_writer: Option<Timestamp>,
}

impl Leader<Mvcc> for Leadership {
    fn elected(place: Place<'_>) -> Leadership {
        Leadership {
            cache: place
                .config
                .computes_commits()
                .then(TimestampCache::default),
            ..Leadership::default()
        }
    }

    fn wants_timestamp(&self) -> bool {
        self.cache.is_some()
    }

    fn on_timestamp(&mut self, timestamp: Timestamp, place: Place<'_>) {
        if let Some(cache) = &mut self.cache {
            cache.cover_earlier_terms(timestamp, place.host);
        }
    }

    fn admit(
        &mut self,
        state: &Mvcc,
        command: &mut Command,
        waited: Duration,
        place: Place<'_>,
    ) -> Admission<Response> {
        match *command {
            Command::Get { at, .. } | Command::Scan { at, .. } => {
                self.admit_read(command.span(), at, place)
            }
            Command::Refresh { span, to, .. } if refresh_counts_as_read(&self.cache, place) => {
                self.admit_read(span, to, place)
            }
            Command::Prewrite(ref prewrite) => {
                let start = prewrite.holder.start;
                self.oldest_writer = Some(self.oldest_writer.map_or(start, |it| it.min(start)));
                self.admit_write(command)
            }
            Command::OnePhase(_) => self.admit_write(command),
            Command::Lock {
                key,
                holder,
                behind,
            } => {
                if let Some(cache) = &mut self.cache {
                    cache.note(Span::of(key), holder.start);
                }
                let held = state.rows.get(&key).and_then(|row| row.lock.as_ref());
                let held = held.map(|lock| lock.obstacle(key));
                self.queue
                    .admit(key, holder.start, behind, held, waited, place)
            }
            Command::WaitsFor { waiter, holder } => {
                Admission::Reply(self.detector.add_wait(waiter, holder))
            }
            Command::CheckStatus { start, .. } => {
                if self.oldest_writer.is_none_or(|oldest| start < oldest) {
                    place.host.probe("lock-resolved-after-leader-change");
                }
                Admission::Proceed
            }
            _ => Admission::Proceed,
        }
    }

    fn finished(
        &mut self,
        _: &Mvcc,
        command: &Command,
        _: Option<&Response>,
        place: Place<'_>,
    ) -> bool {
        let before = self.stamped.len();
        for write in stamped_writes(command) {
            if let Some(index) = self.stamped.iter().position(|it| *it == write) {
                self.stamped.swap_remove(index);
            }
        }
        (self.queue.finished(command) && wakes_waiters(place)) || self.stamped.len() < before
    }
}

impl Leadership {
    fn admit_read(&mut self, span: Span, at: Timestamp, place: Place<'_>) -> Admission<Response> {
        let Some(cache) = &mut self.cache else {
            return Admission::Proceed;
        };
        cache.note(span, at);
        let hidden = |(key, commit): &(Key, Timestamp)| span.contains(*key) && *commit <= at;
        if self.stamped.iter().any(hidden) && read_awaits_stamped_write(place) {
            return Admission::Park(UNTIL_WOKEN);
        }
        Admission::Proceed
    }

    fn admit_write(&mut self, command: &mut Command) -> Admission<Response> {
        let Some(cache) = self.cache.as_ref() else {
            return Admission::Proceed;
        };
        if !cache.is_complete() {
            return Admission::Park(UNTIL_WOKEN);
        }
        let last_read = timed_keys(command)
            .map(|(key, _)| cache.last_read(key))
            .max();
        if let Some((last_read, timing)) = last_read.zip(timing_mut(command)) {
            timing.last_read = last_read;
        }
        self.stamped.extend(stamped_writes(command));
        Admission::Proceed
    }
}

/// The keys of a write whose commit timestamp the range computes.
fn timed_keys(command: &Command) -> impl Iterator<Item = (Key, Timing)> {
    let (single, several) = match command {
        Command::Prewrite(it) => (it.timing.map(|timing| (it.key, timing)), None),
        Command::OnePhase(it) => (
            None,
            Some(it.changes.iter().map(|(key, _)| (*key, it.timing))),
        ),
        _ => (None, None),
    };
    single.into_iter().chain(several.into_iter().flatten())
}

fn stamped_writes(command: &Command) -> impl Iterator<Item = (Key, Timestamp)> {
    timed_keys(command).filter_map(|(key, timing)| Some((key, timing.least_commit()?)))
}

fn timing_mut(command: &mut Command) -> Option<&mut Timing> {
    match command {
        Command::Prewrite(prewrite) => Rc::make_mut(prewrite).timing.as_mut(),
        Command::OnePhase(writes) => Some(&mut Rc::make_mut(writes).timing),
        _ => None,
    }
}

/// Until the write is applied, there is no lock for the read to stop at.
fn read_awaits_stamped_write(place: Place<'_>) -> bool {
    place.host.probe("read-awaited-write");
    !place.host.mutated("read-overtakes-stamped-write")
}

/// A refresh holds only if later writes are pushed above it.
fn refresh_counts_as_read(cache: &Option<TimestampCache>, place: Place<'_>) -> bool {
    cache.is_some() && !place.host.mutated("refresh-skips-timestamp-cache")
}

/// A waiter's own timer would let it try again too, but only after the key has lain idle.
fn wakes_waiters(place: Place<'_>) -> bool {
    !place.host.mutated("unlock-wakes-no-waiter")
}
