//! The reads, the writes and the audit of a history, in the checkers' terms.

use std::collections::BTreeMap;

use seedfall_contract::{History, Operation, Value, Violation};

use super::Stop;
use crate::transaction::attach_operation;

/// An operation with its place in the history.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub index: usize,
    pub operation: &'a Operation,
}

impl Entry<'_> {
    /// Makes this the operation whose result shows the violation.
    pub fn shows(self, violation: Violation) -> Violation {
        attach_operation(violation, self.index, self.operation)
    }

    /// Adds this operation and its outcome to the witness.
    pub fn explains(self, violation: Violation) -> Violation {
        let (index, it) = (self.index, self.operation);
        let ended = it.completed.unwrap_or(it.invoked).time;
        let line = format!(
            "op {index} of {}, {}, ran from {} to {ended}: {}",
            it.client, it.request, it.invoked.time, it.outcome
        );
        violation
            .with_detail(line)
            .with_node(it.client)
            .involving(index)
    }
}

/// The operations of these functions.
pub fn entries<'a>(history: &'a History, functions: &[&str]) -> impl Iterator<Item = Entry<'a>> {
    (history.iter().enumerate())
        .filter(|(_, it)| functions.contains(&&*it.request.function))
        .map(|(index, operation)| Entry { index, operation })
}

/// The operation of each write, by its id.
pub fn writes(history: &History) -> BTreeMap<i64, Entry<'_>> {
    let id = |it: Entry| it.operation.request.input.as_list()?.first()?.as_int();
    (entries(history, &["write"]).filter_map(|it| Some((id(it)?, it)))).collect()
}

/// One read of the state.
#[derive(Clone, Copy)]
pub struct Read<'a> {
    pub entry: Entry<'a>,
    pub revision: &'a Value,
    pub state: &'a [Value],
    /// What the same operation read when it asked for the revision again.
    pub again: Option<&'a [Value]>,
}

impl<'a> Read<'a> {
    pub fn of(entry: Entry<'a>) -> Option<Read<'a>> {
        let [revision, state, again @ ..] = entry.operation.output()?.as_list()? else {
            return None;
        };
        Some(Read {
            entry,
            revision,
            state: state.as_list()?,
            again: again.first().and_then(Value::as_list),
        })
    }

    pub fn all(history: &'a History) -> impl Iterator<Item = Read<'a>> {
        entries(history, &["observe", "at-least", "at-exactly"]).filter_map(Read::of)
    }

    /// The id of the newest write of a key that it found.
    pub fn newest(&self, key: usize) -> Result<Option<i64>, Stop> {
        match self.state.get(key) {
            Some(Value::Int(id)) => Ok(Some(*id)),
            Some(Value::Nil) => Ok(None),
            _ => Err(Stop::Unreadable(format!(
                "a read gave {:?}, which has neither an id nor nil for key {key}",
                self.state
            ))),
        }
    }
}

/// A write that the store holds at the end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stored {
    pub id: i64,
    pub key: u16,
    pub stamp: i64,
}

/// What is in the database at the end.
pub struct Audit<'a> {
    pub entry: Entry<'a>,
    /// The ids of the application's rows, in order.
    pub application: Vec<i64>,
    /// In order of id.
    pub store: Vec<Stored>,
}

impl<'a> Audit<'a> {
    /// The last audit, unless the run ended before one.
    pub fn of(history: &'a History) -> Result<Option<Audit<'a>>, Stop> {
        let audits = entries(history, &["audit"]);
        let last = audits.filter_map(|it| Some((it, it.operation.output()?)));
        let Some((entry, output)) = last.last() else {
            return Ok(None);
        };
        let problem = "the audit did not give ids, and then rows of an id, a key and a stamp";
        let audit = Audit::parse(entry, output).ok_or_else(|| Stop::Unreadable(problem.into()));
        audit.map(Some)
    }

    fn parse(entry: Entry<'a>, output: &Value) -> Option<Audit<'a>> {
        let [Value::List(application), Value::List(store)] = output.as_list()? else {
            return None;
        };
        let stored = |row: &Value| {
            let [id, key, stamp] = row.as_ints()?;
            let key = key.try_into().ok()?;
            Some(Stored { id, key, stamp })
        };
        let mut audit = Audit {
            entry,
            application: (application.iter().map(Value::as_int)).collect::<Option<_>>()?,
            store: store.iter().map(stored).collect::<Option<_>>()?,
        };
        audit.application.sort_unstable();
        audit.store.sort_unstable();
        Some(audit)
    }

    pub fn stored(&self, id: i64) -> Option<Stored> {
        let place = self.store.binary_search_by_key(&id, |it| it.id);
        place.ok().map(|it| self.store[it])
    }
}

/// A key's newest write, in words.
pub fn write_name(id: Option<i64>) -> String {
    id.map_or("no write".to_owned(), |id| format!("write {id}"))
}
