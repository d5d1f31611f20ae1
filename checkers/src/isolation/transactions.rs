//! Transactions as flat arrays of numbers.
//!
//! Each value of each key is one *version*, which at most one transaction may write. That is what
//! lets a read name the write that it saw.

use std::ops::Range;

use rustc_hash::FxHashMap;
use seedfall_contract::Value;
use smallvec::SmallVec;

use crate::Interval;
use crate::finding::{Numbering, quote};

/// No transaction or version. As a version, it is the initial state.
pub(super) const NONE: u32 = u32::MAX;
/// A key with more versions than this finds them by hash.
const MAX_SCANNED: usize = 32;

/// What a key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datatype {
    /// A list, with the steps `["append", key, element]` and `["r", key, list]`.
    List,
    /// A register, with the steps `["w", key, value]` and `["r", key, value]`.
    Register,
}

/// How a transaction ended, as far as its client knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    /// It committed, and its reads are known.
    Committed,
    /// It did not commit and never will.
    Aborted,
    /// It may have committed, or may still.
    Unknown,
}

pub(super) struct Transaction {
    pub interval: Interval,
    pub process: u32,
    pub status: TransactionStatus,
    steps: Range<u32>,
}

#[derive(Clone)]
pub(super) enum Step {
    /// The versions seen, as a range of [`Transactions::seen`]. A register shows at most one.
    Read {
        key: u32,
        seen: Range<u32>,
    },
    Write {
        key: u32,
        version: u32,
    },
}

pub(super) struct Version {
    pub value: Value,
    pub key: u32,
    pub writer: u32,
    /// The writer's write to the same key before this one.
    pub previous: u32,
    /// Whether it is the writer's last write to the key.
    pub is_final: bool,
}

pub(super) struct Key {
    pub name: Value,
    pub versions: SmallVec<[u32; 4]>,
    /// The longest list read, and who read it.
    pub longest: Range<u32>,
    pub longest_reader: u32,
    last_written: u32,
}

/// A history of transactions that is being gathered, to be checked at a level.
pub struct Transactions {
    pub(super) datatype: Datatype,
    pub(super) all: Vec<Transaction>,
    pub(super) keys: Vec<Key>,
    pub(super) versions: Vec<Version>,
    steps: Vec<Step>,
    seen: Vec<u32>,
    key_numbers: Numbering,
    processes: Numbering,
    crowded: FxHashMap<(u32, Value), u32>,
}

impl Transactions {
    /// An empty history.
    pub fn new(datatype: Datatype) -> Transactions {
        Transactions {
            datatype,
            all: Vec::new(),
            keys: Vec::new(),
            versions: Vec::new(),
            steps: Vec::new(),
            seen: Vec::new(),
            key_numbers: Numbering::default(),
            processes: Numbering::default(),
            crowded: FxHashMap::default(),
        }
    }

    /// Adds a transaction, given as a list of steps. They may be added in any order.
    pub fn add(
        &mut self,
        interval: Interval,
        process: &Value,
        status: TransactionStatus,
        steps: &Value,
    ) -> Result<(), String> {
        let write = match self.datatype {
            Datatype::List => "append",
            Datatype::Register => "w",
        };
        let Some(steps) = steps.as_list() else {
            return Err(format!("expected a list of steps, not {}", quote(steps)));
        };
        let (number, first) = (self.all.len() as u32, self.steps.len() as u32);
        let process = self.processes.number(process);
        self.all.push(Transaction {
            interval,
            process,
            status,
            steps: first..first,
        });
        for step in steps {
            match step.as_list() {
                Some([Value::Text(function), key, result @ ..])
                    if &**function == "r" && result.len() < 2 =>
                {
                    if status == TransactionStatus::Committed {
                        self.read(number, key, result.first().unwrap_or(&Value::Nil))?;
                    }
                }
                Some([Value::Text(function), key, value]) if &**function == write => {
                    self.write(number, key, value)?
                }
                _ => {
                    return Err(format!(
                        "the model has no step {}, only [r key value] and [{write} key value]",
                        quote(step)
                    ));
                }
            }
        }
        self.all[number as usize].steps.end = self.steps.len() as u32;
        Ok(())
    }

    fn read(&mut self, reader: u32, key: &Value, result: &Value) -> Result<(), String> {
        let values = match (self.datatype, result) {
            (_, Value::Nil) => &[],
            (Datatype::Register, value) => std::slice::from_ref(value),
            (Datatype::List, Value::List(values)) => &**values,
            (Datatype::List, _) => {
                return Err(format!("a read must return a list, not {}", quote(result)));
            }
        };
        let key = self.key(key);
        // Most reads are a prefix of the longest, and share its place.
        let longest = self.keys[key as usize].longest.clone();
        let pairs = self.seen(&longest).iter().zip(values);
        let common = pairs
            .take_while(|(version, value)| self.version(**version).value == **value)
            .count();
        let mut start = longest.start;
        if common < values.len() {
            let shared = start as usize..start as usize + common;
            start = self.seen.len() as u32;
            self.seen.extend_from_within(shared);
            for value in &values[common..] {
                let version = self.find_or_add(key, value);
                self.seen.push(version);
            }
        }
        let seen = start..start + values.len() as u32;
        if values.len() > longest.len() {
            let key = &mut self.keys[key as usize];
            (key.longest, key.longest_reader) = (seen.clone(), reader);
        }
        self.steps.push(Step::Read { key, seen });
        Ok(())
    }

    fn write(&mut self, writer: u32, name: &Value, value: &Value) -> Result<(), String> {
        if value.is_nil() && self.datatype == Datatype::Register {
            return Err(format!(
                "a write of nil to key {} cannot be told from its initial state",
                quote(name)
            ));
        }
        let key = self.key(name);
        let version = self.find_or_add(key, value);
        // A client may try an aborted write again.
        match self.version(version).writer {
            NONE => {}
            _ if self.transaction(writer).status == TransactionStatus::Aborted => return Ok(()),
            other if self.transaction(other).status == TransactionStatus::Aborted => {}
            other => {
                let (value, name, other) = (quote(value), quote(name), self.id(other));
                return Err(format!(
                    "op {other} already wrote {value} to key {name}, and the check needs each value written once"
                ));
            }
        }
        let mut previous = std::mem::replace(&mut self.keys[key as usize].last_written, version);
        match self.versions.get_mut(previous as usize) {
            Some(earlier) if earlier.writer == writer => earlier.is_final = false,
            _ => previous = NONE,
        }
        let entry = &mut self.versions[version as usize];
        (entry.writer, entry.previous, entry.is_final) = (writer, previous, true);
        self.steps.push(Step::Write { key, version });
        Ok(())
    }

    fn key(&mut self, name: &Value) -> u32 {
        let key = self.key_numbers.number(name);
        if key as usize == self.keys.len() {
            self.keys.push(Key {
                name: name.clone(),
                versions: SmallVec::new(),
                longest: 0..0,
                longest_reader: NONE,
                last_written: NONE,
            });
        }
        key
    }

    /// A short scan of one key's versions stays in the cache, where a table of them all would not.
    fn find_or_add(&mut self, key: u32, value: &Value) -> u32 {
        let (known, next) = (
            &mut self.keys[key as usize].versions,
            self.versions.len() as u32,
        );
        let mut scanned = known.iter().take(MAX_SCANNED);
        let version = match scanned.find(|it| self.versions[**it as usize].value == *value) {
            Some(version) => *version,
            None if known.len() < MAX_SCANNED => next,
            None => *self.crowded.entry((key, value.clone())).or_insert(next),
        };
        if version == next {
            known.push(next);
            self.versions.push(Version {
                value: value.clone(),
                key,
                writer: NONE,
                previous: NONE,
                is_final: true,
            });
        }
        version
    }

    pub(super) fn transaction(&self, number: u32) -> &Transaction {
        &self.all[number as usize]
    }

    pub(super) fn version(&self, number: u32) -> &Version {
        &self.versions[number as usize]
    }

    pub(super) fn steps(&self, transaction: u32) -> &[Step] {
        let Range { start, end } = self.transaction(transaction).steps;
        &self.steps[start as usize..end as usize]
    }

    pub(super) fn seen(&self, range: &Range<u32>) -> &[u32] {
        &self.seen[range.start as usize..range.end as usize]
    }

    /// The number that a witness calls the transaction by.
    pub(super) fn id(&self, transaction: u32) -> usize {
        self.transaction(transaction).interval.id
    }

    pub(super) fn key_name(&self, key: u32) -> String {
        format!("key {}", quote(&self.keys[key as usize].name))
    }

    pub(super) fn value(&self, version: u32) -> String {
        quote(&self.version(version).value)
    }

    /// A read's result as its client saw it.
    pub(super) fn result(&self, seen: &[u32]) -> String {
        let mut values = seen
            .iter()
            .map(|version| self.version(*version).value.clone());
        quote(match self.datatype {
            Datatype::List => Value::list(values),
            Datatype::Register => values.next().unwrap_or_default(),
        })
    }
}
