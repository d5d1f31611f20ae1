//! A server's durable state: one file of checksummed records, replayed into the crate's
//! `MemStorage`.
//!
//! Each record is synced before the next is written, so a power loss can tear only the last. Damage
//! to synced bytes is not survived, and the log is never compacted.

use raft::eraftpb::{Entry, HardState};
use raft::storage::MemStorage;
use seedfall::kernel::File;
use seedfall::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{DIRECTORY_NOT_SYNCED, RECOVERED_RECORD_TRUSTED, SYNC_SKIPPED, VOTE_NOT_PERSISTED};

#[derive(Serialize, Deserialize)]
enum Record {
    /// A process started.
    Boot,
    /// What one `Ready` asked to have stored. The entries replace any from their first index on.
    Ready {
        term: u64,
        vote: u64,
        commit: u64,
        entries: Vec<StoredEntry>,
    },
}

#[derive(Serialize, Deserialize)]
struct StoredEntry {
    term: u64,
    index: u64,
    data: Vec<u8>,
}

pub struct Log {
    tasks: Tasks,
    file: File,
    /// Shared with the `RawNode`, which reads it.
    pub storage: MemStorage,
    /// How many processes have started on this disk, this one included.
    pub boots: u64,
}

impl Log {
    /// Reads what the last process left, and makes all of that durable.
    pub async fn recover(tasks: &Tasks, voters: Vec<u64>) -> Result<Log, DiskError> {
        let mut log = Log {
            tasks: tasks.clone(),
            file: tasks.disk().open("log"),
            storage: MemStorage::new_with_conf_state((voters, [])),
            boots: 0,
        };
        let bytes = tasks.disk().read(log.file);
        let (mut last, mut intact) = (0, 0);
        while let Some((record, rest)) = decode(&bytes[intact..]) {
            log.absorb(record);
            (last, intact) = (intact, bytes.len() - rest.len());
        }
        // After a failed sync the last record may be only in the page cache, and marked clean, so
        // a sync alone would not write it.
        if last < intact && !tasks.mutated(RECOVERED_RECORD_TRUSTED) {
            let record = &bytes[last..intact];
            tasks.disk().write_at(log.file, last as u64, record)?;
        }
        if intact < bytes.len() {
            tasks.probe("torn-tail-trimmed");
            tasks.disk().truncate(log.file, intact as u64)?;
        }
        // Without a first record the file may be new, and POSIX requires a sync of the directory to
        // make its name durable.
        if log.boots == 0 && !tasks.mutated(DIRECTORY_NOT_SYNCED) {
            tasks.sync_directory().await?;
        } else {
            tasks.sync(log.file).await?;
        }
        log.append(Record::Boot).await?;
        Ok(log)
    }

    /// Makes a hard state and entries durable, both or neither.
    pub async fn store(&mut self, state: &HardState, entries: &[Entry]) -> Result<(), DiskError> {
        let stored = |entry: &Entry| StoredEntry {
            term: entry.term,
            index: entry.index,
            data: entry.data.to_vec(),
        };
        let omits_vote = state.vote != 0 && self.tasks.mutated(VOTE_NOT_PERSISTED);
        let record = Record::Ready {
            term: state.term,
            vote: if omits_vote { 0 } else { state.vote },
            commit: state.commit,
            entries: entries.iter().map(stored).collect(),
        };
        self.append(record).await
    }

    async fn append(&mut self, record: Record) -> Result<(), DiskError> {
        self.tasks.disk().append(self.file, &encode(&record))?;
        if !self.tasks.mutated(SYNC_SKIPPED) {
            self.tasks.sync(self.file).await?;
        }
        self.absorb(record);
        Ok(())
    }

    fn absorb(&mut self, record: Record) {
        match record {
            Record::Boot => self.boots += 1,
            Record::Ready {
                term,
                vote,
                commit,
                entries,
            } => {
                let entries: Vec<_> = entries.into_iter().map(Entry::from).collect();
                let mut storage = self.storage.wl();
                storage.append(&entries).expect("memory does not fail");
                let state = storage.mut_hard_state();
                (state.term, state.vote, state.commit) = (term, vote, commit);
            }
        }
    }
}

impl From<StoredEntry> for Entry {
    fn from(stored: StoredEntry) -> Entry {
        Entry {
            term: stored.term,
            index: stored.index,
            data: stored.data.into(),
            ..Entry::default()
        }
    }
}

fn encode(record: &Record) -> Vec<u8> {
    let body = postcard::to_allocvec(record).expect("a record is plain data");
    postcard::to_allocvec(&(crc32fast::hash(&body), body)).expect("bytes are plain data")
}

/// The first record, if it is whole, and the bytes after it.
fn decode(bytes: &[u8]) -> Option<(Record, &[u8])> {
    let ((checksum, body), rest): ((u32, &[u8]), _) = postcard::take_from_bytes(bytes).ok()?;
    if checksum != crc32fast::hash(body) {
        return None;
    }
    Some((postcard::from_bytes(body).ok()?, rest))
}
