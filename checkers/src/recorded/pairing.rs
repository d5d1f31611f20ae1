//! Joins each completion to its invocation. The order of the file is the order of time.

use rustc_hash::FxHashMap;
use seedfall_contract::{Outcome, Value};

use super::Subject;
use super::entry::{Entry, Format, ParseError, Type};
use super::report::format_request;
use crate::Interval;
use crate::finding::{is_steps, quote};

/// The maximum number of open operations of one process. In Jepsen it has one.
const MAX_OPEN_OPERATIONS: usize = 100;

/// An invocation joined to its completion.
pub(super) struct Call {
    pub interval: Interval,
    pub process: Value,
    pub function: Value,
    /// The `key` field, which some histories have beside the value.
    pub key: Value,
    pub input: Value,
    pub outcome: Outcome,
    /// Whether the operation is marked `:final? true`.
    pub is_final: bool,
}

impl Call {
    pub fn function_name(&self) -> &str {
        self.function.as_text().unwrap_or("nil")
    }

    pub fn output(&self) -> Option<&Value> {
        match &self.outcome {
            Outcome::Ok(value) => Some(value),
            _ => None,
        }
    }
}

/// Where an operation is in its file, so that a report can parse it again.
#[derive(Clone, Copy)]
pub(super) struct Location {
    pub id: u32,
    /// The byte offset of its first entry.
    pub offset: u32,
    /// The index and byte offset of its completion, which may be that same entry.
    pub completion: Option<(u32, u32)>,
}

/// When an operation that has no invocation is assumed to have started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    /// Immediately before its completion.
    Latest,
    /// Immediately after the previous completion of its process.
    Earliest,
}

/// What pairing learned about a whole file.
#[derive(Default)]
pub(super) struct Paired {
    /// One for each call, in the order in which they were visited.
    pub locations: Vec<Location>,
    pub has_invocations: bool,
    /// The offset of the first `ok` or `fail` that has no invocation.
    pub uninvoked: Option<usize>,
    /// The bank total that `replay --history` recorded.
    pub total: Option<i64>,
}

#[derive(Default)]
struct Process {
    /// The open invocations, each with its entry index.
    open: Vec<(usize, Entry)>,
    idle_since: u64,
    has_invoked: bool,
}

/// Reads the client operations of a file.
pub(super) struct Reader<'a> {
    pub text: &'a str,
    pub format: Format,
    pub subject: Subject,
    pub start: Start,
}

struct Pairing<'a> {
    reader: &'a Reader<'a>,
    visit: &'a mut dyn FnMut(Call) -> Result<(), String>,
    paired: Paired,
    processes: FxHashMap<Value, Process>,
    entry_count: usize,
    has_values: bool,
}

/// Positions are even, which leaves room just before and just after each entry.
fn to_position(entry_index: usize) -> u64 {
    2 * entry_index as u64 + 2
}

pub(super) fn is_read(function: &Value) -> bool {
    matches!(function.as_text(), Some("read" | "get"))
}

impl Reader<'_> {
    /// Passes each operation to `visit` as it completes, and then those that never complete.
    pub fn visit_calls(
        &self,
        visit: &mut dyn FnMut(Call) -> Result<(), String>,
    ) -> Result<Paired, ParseError> {
        let mut pairing = Pairing {
            reader: self,
            visit,
            paired: Paired::default(),
            processes: FxHashMap::default(),
            entry_count: 0,
            has_values: false,
        };
        self.format
            .read(self.text, &mut |entry| pairing.push(entry))?;
        pairing.finish()
    }

    /// Returns every operation, in the order of [`Paired::locations`].
    pub fn collect_calls(&self) -> Result<(Vec<Call>, Paired), ParseError> {
        let mut calls = Vec::new();
        let paired = self.visit_calls(&mut |call| {
            calls.push(call);
            Ok(())
        })?;
        Ok((calls, paired))
    }

    /// Rejects an operation that the model lacks, given the operation's first entry.
    fn validate_function(&self, entry: &Entry) -> Result<(), ParseError> {
        let (functions, name) = (self.subject.list_functions(), entry.function.as_text());
        let is_known = match self.subject {
            // Jepsen's workloads give transactions many names, so their steps identify them.
            Subject::Transactions(..) if is_steps(&entry.value) => true,
            Subject::Transactions(..) if name.is_none() => true,
            // `replay --history` of release 0.1.0 wrote this step of the bank workload.
            Subject::Bank(_) if name == Some("lock") => true,
            _ => name.is_some_and(|name| functions.contains(&name)),
        };
        let cause = match name {
            _ if is_known => return Ok(()),
            Some(name) => format!("the model has no operation `{}`", quote(name)),
            None => "an entry has no `f` field that names its operation".to_owned(),
        };
        ParseError::at(
            entry.offset,
            format!("{cause}; expected {}", functions.join(", ")),
        )
    }
}

impl Pairing<'_> {
    fn push(&mut self, mut entry: Entry) -> Result<(), ParseError> {
        let (index, entry_type) = (self.entry_count, entry.entry_type()?);
        self.entry_count += 1;
        self.paired.total = self.paired.total.or(entry.total.as_int());
        if entry.process.as_text() == Some("nemesis") {
            return Ok(());
        }
        if let Some(name) = entry.function.as_text()
            && name.bytes().any(|byte| byte.is_ascii_uppercase())
        {
            entry.function = name.to_ascii_lowercase().into();
        }
        self.has_values |= entry.has_value;
        match entry_type {
            Type::Invoke => {
                self.reader.validate_function(&entry)?;
                self.paired.has_invocations = true;
                let process = self.processes.entry(entry.process.clone()).or_default();
                process.invoke(index, entry)
            }
            _ => self.complete(index, entry_type, entry),
        }
    }

    fn complete(
        &mut self,
        index: usize,
        entry_type: Type,
        mut entry: Entry,
    ) -> Result<(), ParseError> {
        let process = self.processes.entry(entry.process.clone()).or_default();
        let (completed, completion) = (to_position(index), Some((index, entry.offset)));
        let idle_since = std::mem::replace(&mut process.idle_since, completed + 1);
        let is_mismatch = entry.result == Value::Bool(false);
        let invocation = process.take_invocation(&entry, entry_type, self.reader.subject)?;
        let (id, invoked, output, first_entry) = match invocation {
            Some((id, mut invocation)) => {
                invocation.has_value |= entry.has_value;
                (
                    id,
                    to_position(id),
                    std::mem::take(&mut entry.value),
                    invocation,
                )
            }
            // Jepsen numbers its clients. A named process that only informs is like the nemesis.
            None if entry_type == Type::Info
                && entry.process.as_text().is_some()
                && entry.function.as_text() != Some("txn") =>
            {
                return Ok(());
            }
            None if entry_type != Type::Info && process.has_invoked => {
                return ParseError::at(entry.offset, "a completion has no invocation");
            }
            None => {
                self.reader.validate_function(&entry)?;
                if entry_type != Type::Info {
                    self.paired.uninvoked.get_or_insert(entry.offset);
                }
                let invoked = match self.reader.start {
                    Start::Latest => completed - 1,
                    Start::Earliest => idle_since,
                };
                (index, invoked, entry.value.clone(), entry)
            }
        };
        let outcome = match entry_type {
            Type::Ok => Outcome::Ok(output),
            Type::Fail if is_mismatch => Outcome::Ok(false.into()),
            Type::Fail => Outcome::Failed("fail"),
            _ => Outcome::Unknown("info"),
        };
        let interval = Interval {
            id,
            invoked,
            completed,
        };
        self.emit(interval, first_entry, outcome, completion)
    }

    fn emit(
        &mut self,
        interval: Interval,
        first_entry: Entry,
        outcome: Outcome,
        completion: Option<(usize, usize)>,
    ) -> Result<(), ParseError> {
        let offset = completion.map_or(first_entry.offset, |(_, offset)| offset);
        let needs_value = !matches!(
            first_entry.function.as_text(),
            Some("read" | "get" | "acquire" | "release" | "transfer" | "lock")
                | Some("dequeue" | "drain" | "reopen" | "maintain")
        );
        if needs_value && !first_entry.has_value {
            let cause = format!("`{}` has no `value` field", format_request(&first_entry));
            return ParseError::at(first_entry.offset, cause);
        }
        self.paired.locations.push(Location {
            id: interval.id as u32,
            offset: first_entry.offset as u32,
            completion: completion.map(|(index, offset)| (index as u32, offset as u32)),
        });
        let call = Call {
            interval,
            process: first_entry.process,
            function: first_entry.function,
            key: first_entry.key,
            input: first_entry.value,
            outcome,
            is_final: first_entry.is_final == Value::Bool(true),
        };
        (self.visit)(call).map_err(|cause| ParseError { offset, cause })
    }

    fn finish(mut self) -> Result<Paired, ParseError> {
        let processes = std::mem::take(&mut self.processes).into_values();
        let mut open: Vec<_> = processes.flat_map(|process| process.open).collect();
        open.sort_by_key(|(id, _)| *id);
        for (id, invocation) in open {
            let (invoked, completed) = (to_position(id), to_position(self.entry_count));
            let interval = Interval {
                id,
                invoked,
                completed,
            };
            self.emit(interval, invocation, Outcome::Unknown("info"), None)?;
        }
        match self.paired.locations.first() {
            Some(first) if !self.has_values && self.reader.subject != Subject::Mutex => {
                ParseError::at(first.offset as usize, "no entry has a `value` field")
            }
            _ => Ok(self.paired),
        }
    }
}

impl Process {
    fn invoke(&mut self, index: usize, entry: Entry) -> Result<(), ParseError> {
        if entry.process.is_nil() && !self.open.is_empty() {
            return ParseError::at(
                entry.offset,
                "operations overlap, but have no `process` field",
            );
        }
        if self.open.len() == MAX_OPEN_OPERATIONS {
            let process = quote(&entry.process);
            let cause = format!(
                "process {process} has more than the limit of {MAX_OPEN_OPERATIONS} operations open"
            );
            return ParseError::at(entry.offset, cause);
        }
        self.has_invoked = true;
        self.open.reserve_exact(1);
        self.open.push((index, entry));
        Ok(())
    }

    /// Removes the invocation that `completion` completes. Returns `None` if none is open.
    fn take_invocation(
        &mut self,
        completion: &Entry,
        entry_type: Type,
        subject: Subject,
    ) -> Result<Option<(usize, Entry)>, ParseError> {
        let Some((_, latest)) = self.open.last() else {
            return Ok(None);
        };
        let find_invocation = |is_match: &dyn Fn(&Entry) -> bool| {
            self.open.iter().position(|(_, it)| {
                it.function == completion.function
                    && (it.key == completion.key || completion.key.is_nil())
                    && is_match(it)
            })
        };
        let ignores_values = matches!(subject, Subject::Mutex | Subject::Bank(_));
        // An operation that did not succeed often has an error instead of its value.
        let holds_error = |it: &Entry| {
            entry_type != Type::Ok
                && (it.value.as_int().is_none() || completion.value.as_int().is_none())
        };
        let index = find_invocation(&|it| ignores_values || has_matching_value(it, completion))
            .or_else(|| find_invocation(&holds_error));
        let Some(index) = index else {
            let [invoked, completed] = [latest, completion].map(format_request);
            let process = quote(&completion.process);
            let cause = format!(
                "the completion `{completed}` contradicts the invocation `{invoked}` of process {process}"
            );
            return ParseError::at(completion.offset, cause);
        };
        Ok(Some(self.open.remove(index)))
    }
}

fn has_matching_value(invocation: &Entry, completion: &Entry) -> bool {
    match (&invocation.value, &completion.value) {
        (pattern @ Value::List(_), value) if is_read(&invocation.function) => {
            matches_pattern(pattern, value)
        }
        (_, Value::Nil) => true,
        (pattern, value) => is_read(&invocation.function) || matches_pattern(pattern, value),
    }
}

/// Whether `value` equals `pattern`, with each nil and each read step's result filled in.
pub(super) fn matches_pattern(pattern: &Value, value: &Value) -> bool {
    match (pattern, value) {
        (Value::Nil, _) => true,
        (Value::List(patterns), Value::List(items)) => {
            match patterns.first().and_then(Value::as_text) {
                Some("r") => patterns.get(..2) == items.get(..2),
                _ => {
                    patterns.len() == items.len()
                        && patterns
                            .iter()
                            .zip(items.iter())
                            .all(|(pattern, item)| matches_pattern(pattern, item))
                }
            }
        }
        _ => pattern == value,
    }
}
