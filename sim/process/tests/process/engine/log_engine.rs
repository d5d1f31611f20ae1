//! A small, correct storage engine, with a mutation for each check of the engine kit.
//!
//! Its file is a log of records, each of which is one commit. Transactions are optimistic.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex};

use seedfall_process::engine::*;
use seedfall_process::instrument::is_mutation_enabled;

type Table = BTreeMap<Vec<u8>, Vec<u8>>;

pub struct LogEngine {
    state: Mutex<State>,
    /// Empty, unless a mutation keeps the rows whose deletes were in the log.
    deleted_rows: Table,
    /// The log is rewritten once this many bytes have been appended.
    max_appended_bytes: usize,
}

struct State {
    table: Arc<Table>,
    file: File,
    appended_bytes: usize,
    /// Whether a write or a sync has failed, so that the end of the file is unknown.
    is_poisoned: bool,
}

fn compute_checksum(payload: &[u8]) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    hasher.write(payload);
    hasher.finish().to_le_bytes()
}

fn append_field(output: &mut Vec<u8>, field: &[u8]) {
    output.extend((field.len() as u32).to_le_bytes());
    output.extend(field);
}

fn take_field<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(input.split_off(..4)?.try_into().ok()?);
    input.split_off(..length as usize)
}

/// Encodes `writes` as one record. An empty value deletes its key.
fn encode_record<'a>(writes: impl IntoIterator<Item = (&'a Vec<u8>, &'a Vec<u8>)>) -> Vec<u8> {
    let (mut payload, mut record) = (Vec::new(), Vec::new());
    for (key, value) in writes {
        append_field(&mut payload, key);
        append_field(&mut payload, value);
    }
    append_field(&mut record, &compute_checksum(&payload));
    append_field(&mut record, &payload);
    record
}

fn take_record<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (checksum, payload) = (take_field(input)?, take_field(input)?);
    (checksum == compute_checksum(payload) || is_mutation_enabled("checksum-unchecked"))
        .then_some(payload)
}

fn apply_write(table: &mut Table, key: &[u8], value: &[u8]) {
    match value {
        [] => table.remove(key),
        _ => table.insert(key.into(), value.into()),
    };
}

fn read_log(deleted_rows: &mut Table) -> io::Result<Table> {
    let log = match fs::read("log") {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        result => result?,
    };
    let (mut input, mut table) = (&log[..], Table::new());
    while !input.is_empty() {
        let Some(mut payload) = take_record(&mut input) else {
            if is_mutation_enabled("torn-tail-rejected") {
                return Err(io::Error::other("the log is corrupt"));
            }
            break;
        };
        while let Some((key, value)) = take_field(&mut payload).zip(take_field(&mut payload)) {
            if value.is_empty() && is_mutation_enabled("get-sees-deleted-row") {
                deleted_rows.extend(table.remove_entry(key));
            }
            apply_write(&mut table, key, value);
        }
    }
    Ok(table)
}

/// Durably replaces the log with one that holds `table`, and returns it.
fn rewrite_log(table: &Table) -> io::Result<File> {
    let mut file = File::create("log.new")?;
    file.write_all(&encode_record(table))?;
    file.sync_all()?;
    fs::rename("log.new", "log")?;
    File::open(".")?.sync_all()?;
    Ok(file)
}

impl LogEngine {
    fn append_commit(&self, state: &mut State, writes: &Table, is_synced: bool) -> io::Result<()> {
        if state.appended_bytes > self.max_appended_bytes {
            (state.file, state.appended_bytes) = (rewrite_log(&state.table)?, 0);
        }
        let bytes = if is_mutation_enabled("record-per-write") {
            writes.iter().flat_map(|it| encode_record([it])).collect()
        } else if is_mutation_enabled("deletes-logged-first") {
            let (deletes, puts): (Vec<_>, Vec<_>) = writes.iter().partition(|it| it.1.is_empty());
            [deletes, puts].map(encode_record).concat()
        } else {
            encode_record(writes)
        };
        state.appended_bytes += bytes.len();
        if !is_synced && is_mutation_enabled("unsynced-commit-not-logged") {
            return Ok(());
        }
        match state.file.write_all(&bytes) {
            Err(_) if is_mutation_enabled("write-error-ignored") => {}
            result => result?,
        }
        match is_synced && !is_mutation_enabled("sync-skipped") {
            true => state.file.sync_data(),
            false => Ok(()),
        }
    }
}

impl Engine for LogEngine {
    fn open(options: &mut Options) -> EngineResult<LogEngine> {
        let mut deleted_rows = Table::new();
        let table = read_log(&mut deleted_rows)?;
        let state = State {
            file: rewrite_log(&table)?,
            table: Arc::new(table),
            appended_bytes: 0,
            is_poisoned: false,
        };
        let max_log_size = options.draw_size("max_log_size", 1 << 10..=1 << 20) as usize;
        Ok(LogEngine {
            state: Mutex::new(state),
            deleted_rows,
            max_appended_bytes: match is_mutation_enabled("log-never-rewritten") {
                true => usize::MAX,
                false => max_log_size,
            },
        })
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        let snapshot = Arc::clone(&self.state.lock().unwrap().table);
        let (mut view, mut writes) = (Table::clone(&snapshot), Table::new());
        let result = transaction.run(|step, rows| {
            let (key, value) = match step {
                Step::Put(key, value) => (key, value),
                Step::Delete(key) => (key, &[][..]),
                Step::Get(key) => {
                    let is_missed = key.ends_with(&[1]) && is_mutation_enabled("get-misses-key");
                    let value = view.get(key).or(self.deleted_rows.get(key));
                    rows.push_found(key, value.filter(|_| !is_missed));
                    return Ok(());
                }
                Step::Scan(start, end) => {
                    let range = view.range(start.to_vec()..end.to_vec());
                    range.for_each(|(key, value)| rows.push(key, value));
                    return Ok(());
                }
            };
            apply_write(&mut view, key, value);
            writes.insert(key.into(), value.into());
            Ok(())
        });
        if writes.is_empty() {
            return result;
        }
        let state = &mut *self.state.lock().unwrap();
        if result.is_err() && is_mutation_enabled("rollback-logged") {
            state.file.write_all(&encode_record(&writes))?;
        }
        result?;
        if !Arc::ptr_eq(&snapshot, &state.table) && !is_mutation_enabled("conflict-ignored") {
            return Err(EngineError::Aborted);
        }
        if state.is_poisoned && !is_mutation_enabled("append-after-error") {
            return Err(EngineError::Failed("an earlier write failed".to_owned()));
        }
        (self.append_commit(state, &writes, transaction.is_synced()))
            .inspect_err(|_| state.is_poisoned = true)?;
        let mut table = Table::clone(&state.table);
        (writes.iter()).for_each(|(key, value)| apply_write(&mut table, key, value));
        state.table = Arc::new(table);
        Ok(())
    }
}
