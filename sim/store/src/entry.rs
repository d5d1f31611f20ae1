//! The entries of the store's Raft logs.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use seedfall_contract::client::Key;
use seedfall_contract::observation::replication::{Group, Term};
use seedfall_kernel::Digest;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Command;
use crate::raft::{LogEntry, Membership};
use crate::wal::{Change, Record};

/// A record up to this size is stored without an allocation of its own.
const INLINE_RECORD_BYTES: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Payload {
    /// A new leader's first entry.
    Noop,
    Command(Command),
    /// The oracle reserves the timestamps `start..end`.
    ReserveTimestamps {
        start: u64,
        end: u64,
    },
    Membership(Rc<Membership>),
    /// The keys from this one on become a new range.
    Split(Key),
}

/// One entry, shared by every log and message that holds it, so that it is encoded only once.
pub(crate) struct Entry {
    pub term: Term,
    pub payload: Payload,
    /// The entry's encoding in the write-ahead log, which is the same on every replica.
    pub record: SmallVec<[u8; INLINE_RECORD_BYTES]>,
    /// A hash of `record`.
    pub hash: u64,
}

impl Entry {
    pub fn new(group: Group, term: Term, payload: Payload) -> Rc<Entry> {
        let record = Record::Replica(group, Change::Append(term, Cow::Borrowed(&payload)));
        let mut buffer = [0; INLINE_RECORD_BYTES];
        let record = match postcard::to_slice(&record, &mut buffer).map(|bytes| bytes.len()) {
            Ok(length) => SmallVec::from_buf_and_len(buffer, length),
            Err(_) => postcard::to_allocvec(&record)
                .expect("an entry is serialisable")
                .into(),
        };
        Rc::new(Entry {
            term,
            payload,
            hash: Digest::of(&record[..]),
            record,
        })
    }
}

impl LogEntry for Rc<Entry> {
    fn new_noop(group: Group, term: Term) -> Rc<Entry> {
        Entry::new(group, term, Payload::Noop)
    }

    #[inline]
    fn term(&self) -> Term {
        self.term
    }

    #[inline]
    fn as_membership(&self) -> Option<&Rc<Membership>> {
        match &self.payload {
            Payload::Membership(membership) => Some(membership),
            _ => None,
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.payload {
            Payload::Command(command) => command.fmt(f),
            Payload::Membership(membership) => membership.fmt(f),
            other => other.fmt(f),
        }
    }
}
