//! The result of checking a file, which can show any of its operations again.

use std::cell::OnceCell;

use seedfall_contract::{Value, Violation};

use super::entry::{Entry, Format};
use super::pairing::Location;
use crate::finding::{is_steps, quote};
use crate::{Anomaly, Finding};

/// The result of checking a file. It holds only the offsets of operations, and borrows their text.
pub struct Report<'a> {
    /// The verdict. Its operations are numbered by their first entry, counting from zero.
    pub finding: Finding,
    text: &'a str,
    format: Format,
    /// In order of invocation.
    locations: Vec<Location>,
    line_ends: OnceCell<Vec<usize>>,
}

/// One operation of a file, formatted for display. The middle of a long value is elided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recorded {
    /// The number of its first entry.
    pub id: usize,
    /// The process that ran it.
    pub process: String,
    /// Its function, and the value of its first entry unless the result repeats that with more.
    pub request: String,
    /// `ok`, `fail` or `info`.
    pub outcome: String,
    /// The value of its completion, or nothing if that only repeats the request.
    pub result: String,
    /// Its invocation, or its completion if it has none.
    pub invoked: Point,
    /// Its completion, if it has one.
    pub completed: Option<Point>,
}

/// The location of one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// Its number among all entries.
    pub position: usize,
    /// Its line, counting from one.
    pub line: usize,
    /// Its `time` field, which Jepsen gives in nanoseconds.
    pub time: Option<u64>,
}

impl<'a> Report<'a> {
    pub(super) fn new(
        finding: Finding,
        text: &'a str,
        format: Format,
        mut locations: Vec<Location>,
    ) -> Report<'a> {
        locations.sort_by_key(|location| location.id);
        Report {
            finding,
            text,
            format,
            locations,
            line_ends: OnceCell::new(),
        }
    }

    /// Every operation of a client, in order of invocation.
    pub fn operations(&self) -> impl ExactSizeIterator<Item = Recorded> {
        self.locations.iter().map(|location| self.read(location))
    }

    /// The operation with this number.
    pub fn operation(&self, id: usize) -> Option<Recorded> {
        let found = self
            .locations
            .binary_search_by_key(&id, |location| location.id as usize);
        found.ok().map(|index| self.read(&self.locations[index]))
    }

    /// An anomaly of this report, with its witness in lines.
    pub fn violation(&self, anomaly: &Anomaly) -> Violation {
        anomaly.violation(|id| {
            self.operation(id)
                .map(|it| it.describe())
                .unwrap_or_default()
        })
    }

    fn read(&self, location: &Location) -> Recorded {
        let read = |(position, offset): (u32, u32)| {
            let entry = self
                .format
                .entry_at(self.text, offset as usize)
                .unwrap_or_default();
            let ends = self
                .line_ends
                .get_or_init(|| memchr::memchr_iter(b'\n', self.text.as_bytes()).collect());
            let line = 1 + ends.partition_point(|end| *end < offset as usize);
            let time = entry.time.as_int().and_then(|time| time.try_into().ok());
            (
                Point {
                    position: position as usize,
                    line,
                    time,
                },
                entry,
            )
        };
        let (invoked, mut first) = read((location.id, location.offset));
        let (completed, last) = location.completion.map(read).unzip();
        let last = last.unwrap_or_else(|| Entry {
            kind: "info".into(),
            value: first.value.clone(),
            ..Entry::default()
        });
        if last.value != first.value && is_steps(&last.value) {
            first.value = Value::Nil;
        }
        let has_result =
            last.value != first.value || matches!(first.function.as_text(), Some("read" | "get"));
        Recorded {
            id: location.id as usize,
            process: format_name(&first.process),
            request: format_request(&first),
            outcome: format_name(&last.kind),
            result: if has_result {
                quote(&last.value)
            } else {
                String::new()
            },
            invoked,
            completed,
        }
    }
}

impl Recorded {
    fn describe(&self) -> String {
        let Recorded {
            process,
            request,
            outcome,
            result,
            invoked,
            ..
        } = self;
        let (line, entry) = (invoked.line, invoked.position);
        let interval = match self.completed {
            None => format!("from line {line} on"),
            Some(end) if end.position == entry => format!("line {line}"),
            Some(end) if end.line == line => format!("entries {entry} to {}", end.position),
            Some(end) => format!("lines {line} to {}", end.line),
        };
        format!("of process {process}, {interval}: {request} -> {outcome} {result}")
            .trim_end()
            .to_owned()
    }
}

fn format_name(value: &Value) -> String {
    value.as_text().map_or_else(|| quote(value), quote)
}

/// Formats an entry's function, key and value, and omits those that are nil.
pub(super) fn format_request(entry: &Entry) -> String {
    let parts = [
        (&entry.function, format_name(&entry.function)),
        (&entry.key, quote(&entry.key)),
        (&entry.value, quote(&entry.value)),
    ];
    let present = parts.into_iter().filter(|(value, _)| !value.is_nil());
    present.map(|(_, text)| text).collect::<Vec<_>>().join(" ")
}
