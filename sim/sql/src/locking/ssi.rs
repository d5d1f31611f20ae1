//! Serializable snapshot isolation, after PostgreSQL's `predicate.c`.
//!
//! A conflict runs from a reader to a concurrent writer of what it read. Every anomaly has a
//! *pivot* with one conflict in and one out, where the far end of the conflict out commits first. One
//! transaction of each such structure is aborted, the pivot if it still can be.
//!
//! Prepares and commits are numbered by one counter. A conflict out is dangerous for a reader if it
//! prepared by the reader's *horizon*: its commit, or its snapshot if it is read-only.

use std::collections::VecDeque;

use super::siread::{Sireads, Target};
use crate::Config;
use crate::error::{Fallible, raise};
use crate::storage::Xid;

const NEVER: u64 = u64::MAX;

/// Serializable transactions are numbered as they take their snapshots.
pub type SerialId = u32;

struct Serial {
    /// The counter when it took its snapshot.
    began: u64,
    xmin: Xid,
    prepared: u64,
    committed: u64,
    read_only: bool,
    wrote: bool,
    /// It will abort, or has, or is forgotten.
    doomed: bool,
    /// It takes no more part, and is dropped once all before it are.
    gone: bool,
    /// The conflicts in from readers that were running at the time, in order of arrival.
    readers: Vec<SerialId>,
    newest_reader: SerialId,
    /// The latest horizon of the readers that had already committed.
    readers_horizon: u64,
    /// The earliest prepare among its conflicts out.
    earliest_conflict_out: u64,
    held: Vec<Target>,
}

impl Serial {
    fn horizon(&self) -> u64 {
        if self.read_only {
            self.began
        } else {
            self.committed
        }
    }

    fn is_running(&self) -> bool {
        !self.gone && self.committed == NEVER
    }

    /// Whether it is the pivot between a reader of this horizon and one of its conflicts out.
    fn is_pivot_for(&self, horizon: u64) -> bool {
        self.earliest_conflict_out != NEVER
            && self.earliest_conflict_out <= horizon.min(self.committed)
    }
}

/// A READ ONLY DEFERRABLE transaction that waits to learn whether its snapshot is safe.
struct DeferredReader {
    id: SerialId,
    /// The read-write transactions that were running at its snapshot and still are.
    writers: Vec<SerialId>,
    is_unsafe: bool,
}

pub struct Ssi {
    deferred_readers: Vec<DeferredReader>,
    serials: VecDeque<Serial>,
    first: SerialId,
    oldest_running: SerialId,
    running_writers: u32,
    counter: u64,
    /// The committed that keep their locks, each with the next transaction id at its commit.
    retained: VecDeque<(SerialId, Xid)>,
    locks: Sireads,
    /// How many locks writers have looked at, as PostgreSQL would have one by one.
    pub examined: u64,
    /// How often PostgreSQL would have taken `SerializableXactHashLock` for anything else: to begin,
    /// check, end or forget a transaction, or to look up the writer of a version that was passed over.
    pub latch_turns: u64,
}

fn raise_serialization_failure<T>() -> Fallible<T> {
    raise(
        "40001",
        "could not serialize access due to read/write dependencies among transactions",
    )
}

impl Ssi {
    pub fn new(config: &Config) -> Ssi {
        Ssi {
            deferred_readers: Vec::new(),
            serials: VecDeque::new(),
            first: 0,
            oldest_running: 0,
            running_writers: 0,
            counter: 1,
            retained: VecDeque::new(),
            locks: Sireads::new(config),
            examined: 0,
            latch_turns: 0,
        }
    }

    pub fn lock_count(&self) -> u64 {
        self.locks.count
    }

    fn get(&self, id: SerialId) -> Option<&Serial> {
        self.serials.get(id.checked_sub(self.first)? as usize)
    }

    /// A transaction that still matters.
    fn live(&self, id: SerialId) -> Option<&Serial> {
        self.get(id).filter(|it| !it.doomed)
    }

    fn at(&mut self, id: SerialId) -> &mut Serial {
        &mut self.serials[(id - self.first) as usize]
    }

    /// Registers a snapshot. A read-only one needs no tracking if no writer is running.
    pub fn begin(&mut self, xmin: Xid, read_only: bool) -> Option<SerialId> {
        self.latch_turns += 1;
        if read_only && self.running_writers == 0 {
            return None;
        }
        self.running_writers += u32::from(!read_only);
        self.serials.push_back(Serial {
            began: self.counter,
            xmin,
            prepared: NEVER,
            committed: NEVER,
            read_only,
            wrote: false,
            doomed: false,
            gone: false,
            readers: Vec::new(),
            newest_reader: 0,
            readers_horizon: 0,
            earliest_conflict_out: NEVER,
            held: Vec::new(),
        });
        Some(self.first + self.serials.len() as SerialId - 1)
    }

    /// Starts to track whether the snapshot of the read-only transaction `id` is safe.
    pub fn defer_reader(&mut self, id: SerialId) {
        let serials = (self.first..).zip(&self.serials);
        let writers = serials.filter(|(_, it)| it.is_running() && !it.doomed && !it.read_only);
        self.deferred_readers.push(DeferredReader {
            id,
            writers: writers.map(|(writer, _)| writer).collect(),
            is_unsafe: false,
        });
    }

    pub fn has_deferred_readers(&self) -> bool {
        !self.deferred_readers.is_empty()
    }

    /// The transactions that the deferred reader `id` waits for. Empty once its wait is over.
    pub fn get_awaited_writers(&self, id: SerialId) -> &[SerialId] {
        let reader = self.deferred_readers.iter().find(|it| it.id == id);
        reader.map_or(&[], |it| &it.writers)
    }

    /// Stops tracking the deferred reader `id`, and returns whether its snapshot is safe.
    pub fn finish_deferred_reader(&mut self, id: SerialId) -> bool {
        let mut readers = self.deferred_readers.iter();
        let is_unsafe = readers.any(|it| it.id == id && it.is_unsafe);
        self.abort(id);
        !is_unsafe
    }

    /// A snapshot is unsafe if a concurrent writer commits with a conflict out to a transaction that
    /// committed before the snapshot. `earliest_conflict_out` is `NEVER` if it has none, or aborts.
    fn update_deferred_readers(&mut self, ended: SerialId, earliest_conflict_out: u64) {
        self.deferred_readers.retain(|it| it.id != ended);
        for reader in &mut self.deferred_readers {
            let began = self.serials[(reader.id - self.first) as usize].began;
            reader.is_unsafe |= earliest_conflict_out <= began && reader.writers.contains(&ended);
            reader
                .writers
                .retain(|it| *it != ended && !reader.is_unsafe);
        }
    }

    #[inline]
    pub fn check_doom(&self, id: SerialId) -> Fallible<()> {
        self.live(id)
            .map_or_else(raise_serialization_failure, |_| Ok(()))
    }

    /// Takes a SIREAD lock, and says whether that led to a promotion.
    pub fn read(&mut self, reader: SerialId, target: Target) -> bool {
        let held = &mut self.serials[(reader - self.first) as usize].held;
        self.locks.acquire(reader, held, target)
    }

    /// Notes that the reader has passed over a change by a concurrent writer.
    pub fn read_past(&mut self, reader: SerialId, writer: SerialId) -> Fallible<()> {
        self.latch_turns += 1;
        self.conflict(reader, writer, reader)
    }

    /// Notes a write to a target, and so a conflict from each of its readers.
    pub fn write(
        &mut self,
        writer: SerialId,
        target: Target,
        in_subtransaction: bool,
    ) -> Fallible<()> {
        self.check_doom(writer)?;
        self.at(writer).wrote = true;
        for target in target.and_parents() {
            let Some(readers) = self.locks.targets.get(&target).cloned() else {
                continue;
            };
            self.examined += readers.running.len() as u64 + u64::from(readers.committed);
            let own = self.at(writer);
            own.readers_horizon = own.readers_horizon.max(readers.horizon);
            if own.is_pivot_for(readers.horizon) {
                return raise_serialization_failure();
            }
            for &reader in &readers.running {
                self.conflict(reader, writer, writer)?;
            }
            // The row lock now guards this row better than the writer's own SIREAD lock did.
            // In a subtransaction both are kept, because a rollback would release the row lock.
            if target.is_row() && !in_subtransaction && readers.running.contains(&writer) {
                self.at(writer).held.retain(|it| *it != target);
                self.locks.release(target, Some(writer));
            }
        }
        Ok(())
    }

    fn conflict(&mut self, reader: SerialId, writer: SerialId, finder: SerialId) -> Fallible<()> {
        let (Some(from), Some(to)) = (self.live(reader), self.live(writer)) else {
            return Ok(());
        };
        if reader == writer || (reader <= to.newest_reader && to.readers.contains(&reader)) {
            return Ok(());
        }
        let prepared = to.prepared;
        if to.is_pivot_for(from.horizon())
            || (prepared != NEVER && self.has_reader_from(from, prepared))
        {
            if finder == writer || prepared != NEVER {
                return raise_serialization_failure();
            }
            self.at(writer).doomed = true;
        }
        let to = self.at(writer);
        to.readers.push(reader);
        to.newest_reader = to.newest_reader.max(reader);
        let from = self.at(reader);
        from.earliest_conflict_out = from.earliest_conflict_out.min(prepared);
        Ok(())
    }

    /// Whether a pivot has a conflict in from a reader whose horizon is this late.
    fn has_reader_from(&self, pivot: &Serial, earliest: u64) -> bool {
        let mut readers = pivot.readers.iter().filter_map(|it| self.live(*it));
        pivot.readers_horizon >= earliest || readers.any(|it| it.horizon() >= earliest)
    }

    /// The check before a commit: dooms each pivot for which this would be the first conflict out.
    pub fn doom_pivots(&mut self, id: SerialId) -> Fallible<()> {
        self.latch_turns += 1;
        self.check_doom(id)?;
        for position in 0..self.at(id).readers.len() {
            let near = self.at(id).readers[position];
            let Some(pivot) = self.live(near).filter(|it| it.committed == NEVER) else {
                continue;
            };
            if self.has_reader_from(pivot, NEVER) {
                if pivot.prepared != NEVER {
                    return raise_serialization_failure();
                }
                self.at(near).doomed = true;
            }
        }
        Ok(())
    }

    /// From here on the transaction cannot be aborted.
    pub fn prepare(&mut self, id: SerialId) {
        self.counter += 1;
        let prepared = self.counter;
        self.at(id).prepared = prepared;
        for position in 0..self.at(id).readers.len() {
            let reader = self.at(id).readers[position];
            if self.live(reader).is_some() {
                let reader = self.at(reader);
                reader.earliest_conflict_out = reader.earliest_conflict_out.min(prepared);
            }
        }
    }

    pub fn commit(&mut self, id: SerialId, next_xid: Xid) {
        self.latch_turns += 1;
        self.counter += 1;
        let serial = &mut self.serials[(id - self.first) as usize];
        self.running_writers -= u32::from(!serial.read_only);
        serial.committed = self.counter;
        serial.read_only = !serial.wrote;
        serial
            .held
            .iter()
            .for_each(|it| self.locks.retain(*it, id, serial.horizon()));
        let earliest_conflict_out = if serial.wrote {
            serial.earliest_conflict_out
        } else {
            NEVER
        };
        self.update_deferred_readers(id, earliest_conflict_out);
        self.retained.push_back((id, next_xid));
        self.clean_up();
    }

    pub fn abort(&mut self, id: SerialId) {
        self.latch_turns += 1;
        self.running_writers -= u32::from(!self.at(id).read_only);
        self.update_deferred_readers(id, NEVER);
        self.forget(id);
        self.clean_up();
    }

    pub fn release_locks(&mut self, id: SerialId) {
        let running = self.at(id).is_running().then_some(id);
        for target in std::mem::take(&mut self.at(id).held) {
            self.locks.release(target, running);
        }
    }

    fn forget(&mut self, id: SerialId) {
        self.latch_turns += 1;
        self.release_locks(id);
        let serial = self.at(id);
        (serial.gone, serial.doomed) = (true, true);
    }

    /// Forgets the committed transactions that no running one overlaps.
    fn clean_up(&mut self) {
        while self
            .get(self.oldest_running)
            .is_some_and(|it| !it.is_running())
        {
            self.oldest_running += 1;
        }
        let xmin = self.get(self.oldest_running).map_or(Xid::MAX, |it| it.xmin);
        while let Some((id, _)) = self
            .retained
            .pop_front_if(|(_, next_xid)| *next_xid <= xmin)
        {
            self.forget(id);
        }
        while self.serials.pop_front_if(|it| it.gone).is_some() {
            self.first += 1;
        }
    }

    /// Gives the readers of one index page a lock on another, which takes over some of its keys.
    pub fn copy_locks(&mut self, [from, to]: [Target; 2]) {
        if !self.locks.targets.contains_key(&from) {
            return;
        }
        for (id, serial) in (self.first..).zip(&mut self.serials) {
            if serial.held.contains(&from) && !serial.held.contains(&to) {
                serial.held.push(to);
                self.locks.targets.entry(to).or_default().running.push(id);
                self.locks.count += 1;
                if !serial.is_running() {
                    self.locks.retain(to, id, serial.horizon());
                }
            }
        }
    }
}
