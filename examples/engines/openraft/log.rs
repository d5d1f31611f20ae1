//! The log and the vote: a copy in memory, and a file of checksummed records that one thread writes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use engines_common::seedfall::process::instrument::is_mutation_enabled;
use serde::{Deserialize, Serialize};

use crate::api::{Entry, LogId, Vote};
use crate::observer::Observer;
use crate::rpc::encode;

const PATH: &str = "log";

#[derive(Serialize, Deserialize)]
pub enum Record {
    /// Replaces everything before it.
    Checkpoint(Log),
    Vote(Vote),
    Committed(Option<LogId>),
    Append(Vec<Entry>),
    /// Drops the entries from this index on.
    Truncate(u64),
    /// Drops the entries up to and including this one.
    Purge(LogId),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Log {
    pub vote: Option<Vote>,
    pub committed: Option<LogId>,
    pub last_purged: Option<LogId>,
    entries: BTreeMap<u64, Entry>,
}

impl Log {
    fn apply_record(&mut self, record: Record) {
        match record {
            Record::Checkpoint(log) => *self = log,
            Record::Vote(vote) => self.vote = Some(vote),
            Record::Committed(log_id) => self.committed = log_id,
            Record::Append(entries) => self
                .entries
                .extend(entries.into_iter().map(|it| (it.log_id.index, it))),
            Record::Truncate(index) => drop(self.entries.split_off(&index)),
            Record::Purge(log_id) => {
                self.entries = self.entries.split_off(&(log_id.index + 1));
                self.last_purged = Some(log_id);
            }
        }
    }

    pub fn get_entries(&self, range: impl RangeBounds<u64>) -> Vec<Entry> {
        self.entries
            .range(range)
            .map(|(_, entry)| entry.clone())
            .collect()
    }

    pub fn get_last_log_id(&self) -> Option<LogId> {
        let last_entry = self.entries.values().next_back();
        last_entry.map(|entry| entry.log_id).or(self.last_purged)
    }
}

/// The bytes of a record, and what to call once they are durable.
type PendingWrite = (Vec<u8>, Box<dyn FnOnce() + Send>);

#[derive(Clone)]
pub struct LogStore {
    log: Arc<Mutex<Log>>,
    writer: mpsc::Sender<PendingWrite>,
    observer: Observer,
}

impl LogStore {
    /// Recovers the records up to the first invalid one, and replaces them with a checkpoint.
    pub fn open(observer: Observer) -> io::Result<LogStore> {
        let (bytes, mut log) = (read_file(PATH)?.unwrap_or_default(), Log::default());
        let mut rest = &bytes[..];
        while let Some((record, tail)) = decode_record(rest) {
            log.apply_record(record);
            rest = tail;
        }
        let mut file = replace_file(PATH, &encode_record(&Record::Checkpoint(log.clone())))?;
        observer.on_log_recovered(&log);
        let (writer, writes) = mpsc::channel::<PendingWrite>();
        std::thread::spawn(move || {
            for (bytes, on_durable) in writes {
                file.write_all(&bytes).unwrap();
                if !is_mutation_enabled("log-not-synced") {
                    file.sync_data().unwrap();
                }
                on_durable();
            }
        });
        let log = Arc::new(Mutex::new(log));
        Ok(LogStore {
            log,
            writer,
            observer,
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    /// Makes `record` readable at once, and calls `on_durable` once it is synced.
    pub fn submit_record(&self, record: Record, on_durable: impl FnOnce() + Send + 'static) {
        let report_durable = self.observer.on_record_submitted(&record);
        let bytes = encode_record(&record);
        self.lock().apply_record(record);
        let on_durable = || {
            report_durable();
            on_durable();
        };
        self.writer.send((bytes, Box::new(on_durable))).unwrap();
    }

    /// Returns once `record` is synced.
    pub async fn write_record<E>(&self, record: Record) -> Result<(), E> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        self.submit_record(record, || _ = sender.send(()));
        receiver.await.expect("the writer thread never ends");
        Ok(())
    }
}

fn encode_record(record: &Record) -> Vec<u8> {
    let bytes = encode(record);
    encode(&(crc32fast::hash(&bytes), bytes))
}

/// Returns the record at the start of `input`, if that is valid, and the bytes after it.
fn decode_record(input: &[u8]) -> Option<(Record, &[u8])> {
    let ((checksum, bytes), tail) = postcard::take_from_bytes::<(u32, &[u8])>(input).ok()?;
    let record = postcard::from_bytes(bytes).ok()?;
    (checksum == crc32fast::hash(bytes)).then_some((record, tail))
}

/// Returns `None` if no file is at `path`.
pub fn read_file(path: &str) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Atomically and durably makes `bytes` the contents of `path`.
pub fn replace_file(path: &str, bytes: &[u8]) -> io::Result<File> {
    let temporary_path = format!("{path}.new");
    let mut file = File::create(&temporary_path)?;
    file.write_all(bytes)?;
    if !is_mutation_enabled("replacement-not-synced") {
        file.sync_all()?;
    }
    fs::rename(temporary_path, path)?;
    File::open(".")?.sync_all()?;
    Ok(file)
}
