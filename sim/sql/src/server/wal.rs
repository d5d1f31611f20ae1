//! The write-ahead log on the simulated disk.
//!
//! ```text
//! frame: | checksum | length | records |
//! ```
//!
//! A frame is written only once all before it are durable, and holds every commit that has arrived
//! since: that is group commit. As in PostgreSQL, the log ends at the first bad checksum, and a
//! write or a sync that fails ends the process.

use seedfall_kernel::{File, Host};

use crate::storage::log::Record;

const HEADER_BYTES: usize = 8;

/// The token of the directory's sync. A disk runs syncs in order, so it ends before any frame's.
pub const DIRECTORY_SYNC: u64 = 1;
const FRAME_SYNC: u64 = 0;

pub struct Wal {
    file: File,
    frame: Vec<u8>,
}

/// The records of the frame that the bytes begin with, and its length, if it is intact.
fn decode(bytes: &[u8]) -> Option<(Vec<Record>, usize)> {
    let (checksum, checked) = bytes.split_first_chunk()?;
    let length = HEADER_BYTES.checked_add(u32::from_le_bytes(*checked.first_chunk()?) as usize)?;
    let intact =
        crc32fast::hash(bytes.get(checksum.len()..length)?) == u32::from_le_bytes(*checksum);
    intact.then(|| {
        (
            postcard::from_bytes(&bytes[HEADER_BYTES..length]).expect("it was written whole"),
            length,
        )
    })
}

impl Wal {
    /// Opens the log and gives its records, which are not durable until the next sync.
    pub fn open(host: &Host) -> (Wal, Vec<Record>) {
        let file = host.disk().open("wal");
        let (bytes, mut records, mut end) = (host.disk().read(file), Vec::new(), 0);
        let mut last = 0;
        while let Some((batch, length)) = decode(&bytes[end..]) {
            records.extend(batch);
            (last, end) = (end, end + length);
        }
        // POSIX does not make a file's name durable with its data, and an earlier process may have
        // crashed right after creating the file.
        if !host.mutated("log-directory-never-synced") {
            host.disk().sync_directory(DIRECTORY_SYNC);
        }
        // After a failed sync the last frame may be only in the page cache, in clean pages that no
        // later sync writes. Writing it again makes them dirty.
        if last < end && !host.mutated("recovered-frame-never-durable") {
            host.disk()
                .write_at(file, last as u64, &bytes[last..end])
                .expect("the file does not grow");
        }
        if end < bytes.len() {
            host.probe("log-tail-trimmed");
            host.disk()
                .truncate(file, end as u64)
                .expect("a file can always shrink");
        }
        (
            Wal {
                file,
                frame: Vec::new(),
            },
            records,
        )
    }

    /// Appends any records, and starts a sync.
    pub fn flush(&mut self, host: &Host, records: &[Record]) {
        if !records.is_empty() {
            self.frame.clear();
            self.frame.resize(HEADER_BYTES, 0);
            self.frame = postcard::to_extend(records, std::mem::take(&mut self.frame))
                .expect("records can be encoded");
            let length = (self.frame.len() - HEADER_BYTES) as u32;
            self.frame[4..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
            let checksum = crc32fast::hash(&self.frame[4..]);
            self.frame[..4].copy_from_slice(&checksum.to_le_bytes());
            if host.disk().append(self.file, &self.frame).is_err() {
                return host.exit();
            }
        }
        host.disk().sync(self.file, FRAME_SYNC);
    }
}
