//! The multi-version data of one range: the state machine that Raft replicates.
//!
//! Every command can be applied twice, or long after it was sent. Two rules make that safe. A
//! transaction that ends on a key leaves a record there, so it can never lock the key again. And
//! time enters only as data in commands, so replicas cannot disagree about an expiry.

mod async_commit;
mod command;
mod gc;
mod leader;
mod one_phase;
mod pessimistic;
mod read;
mod row;
mod stored;
mod two_phase;

use std::collections::BTreeMap;

use seedfall_contract::client::{Key, Timestamp};
use seedfall_kernel::Digest;
use serde::{Deserialize, Serialize};

pub(crate) use command::{Change, Command, Holder, Obstacle, OnePhase, Prewrite, Response, Timing};

use self::row::{Edit, Row};
use crate::machine::{Place, Span, StateMachine};

/// The rows of one range.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Mvcc {
    rows: BTreeMap<Key, Row>,
    horizon: gc::Horizon,
    /// A hash of every change so far.
    fingerprint: u64,
}

impl Mvcc {
    fn rows(&self, span: Span) -> impl Iterator<Item = (Key, &Row)> {
        let rows = self.rows.range(span.start..span.end);
        rows.map(|(key, row)| (*key, row))
    }

    /// Opens a key for one transaction's command.
    fn edit<'a>(&'a mut self, key: Key, start: Timestamp, place: Place<'a>) -> Edit<'a> {
        Edit {
            key,
            start,
            row: self.rows.entry(key).or_default(),
            horizon: self.horizon,
            fingerprint: &mut self.fingerprint,
            place,
        }
    }
}

impl StateMachine for Mvcc {
    type Command = Command;
    type Response = Response;
    type Leader = leader::Leadership;

    fn span(command: &Command) -> Span {
        command.span()
    }

    fn is_read_only(command: &Command) -> bool {
        command.read_timestamp().is_some()
    }

    fn read(&self, command: &Command, place: Place<'_>) -> Response {
        match *command {
            Command::Get { key, at } => self.get(key, at, place),
            Command::Scan { span, at } => self.scan(span, at, place),
            Command::Refresh { span, start, to } => self.refresh(span, start, to, place),
            _ => unreachable!("{command:?} is not a read"),
        }
    }

    fn apply(&mut self, command: &Command, place: Place<'_>) -> Response {
        match *command {
            Command::Prewrite(ref it) => self.edit(it.key, it.holder.start, place).prewrite(it),
            Command::Commit { key, start, commit } => self.edit(key, start, place).commit(commit),
            Command::Rollback { key, start } => self.edit(key, start, place).roll_back(),
            Command::CheckStatus {
                primary,
                start,
                now,
                force,
            } => self.edit(primary, start, place).check_status(now, force),
            Command::Heartbeat(it) => self.edit(it.primary, it.start, place).extend(it.expires),
            Command::Seal { key, start } => self.edit(key, start, place).seal(),
            Command::OnePhase(ref writes) => self.commit_at_once(writes, place),
            Command::Lock { key, holder, .. } => {
                self.edit(key, holder.start, place).acquire(holder)
            }
            Command::Fence { span, safe_point } => self.fence(span, safe_point),
            Command::Collect { span, safe_point } => self.collect(span, safe_point, place),
            Command::WaitsFor { .. } => unreachable!("the leader answers {command:?} itself"),
            Command::Get { .. } | Command::Scan { .. } | Command::Refresh { .. } => {
                self.read(command, place)
            }
        }
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn close(&self, place: Place<'_>) {
        self.report_records(place);
    }

    fn split_off(&mut self, at: Key) -> Mvcc {
        self.fingerprint = Digest::of(&(self.fingerprint, at));
        Mvcc {
            rows: self.rows.split_off(&at),
            ..*self
        }
    }
}

/// Marks a step once for the range, and not once for each replica.
fn probe(place: Place<'_>, name: &'static str) {
    if place.leading {
        place.host.probe(name);
    }
}
