//! What a client and the server send each other.
//!
//! The network may lose, repeat and reorder, while a real connection is a stream. So the server
//! names each connection, the client numbers its queries, and only the next one is ever run.

use std::fmt;
use std::time::Duration;

use crate::{Datum, Prepared, Response, TransactionStatus};

/// A message between a client and the server.
#[derive(Clone)]
pub struct Message(pub(super) Kind);

/// A connection, and the number of its next query. No two processes of the server give the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub id: u64,
    pub number: u64,
}

/// A moment at which the server puts a query aside, as an operating system might. A request that
/// names its own stall keeps it under any noise, so the race that it opens survives shrinking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stall {
    /// How many steps the query takes first, not counting those that end in a wait.
    pub after_steps: u32,
    /// How long it is put aside.
    pub lasts: Duration,
}

#[derive(Clone)]
pub enum Kind {
    /// With a number that tells a new attempt from a copy.
    Connect(u64),
    Accepted(Link),
    Query(Link, Prepared, Vec<Datum>, Option<Stall>),
    Answer(Box<Response>, TransactionStatus),
    /// There is no such connection, though a copy of the query may have run while there was.
    Reset,
    Close(Link),
    /// Closes whatever connection the client has, and asks whether any of its SQL still runs.
    Drain,
    Drained(bool),
}

/// The text of an answer shows this many of its rows.
const MAX_TRACED_ROWS: usize = 4;

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Connect(_) => f.write_str("Connect"),
            Kind::Accepted(_) => f.write_str("Accepted"),
            Kind::Reset => f.write_str("Reset"),
            Kind::Close(_) => f.write_str("Close"),
            Kind::Drain => f.write_str("Drain"),
            Kind::Drained(drained) => write!(f, "Drained {drained}"),
            Kind::Query(_, sql, parameters, _) => {
                f.write_str("Query")?;
                for (number, parameter) in (1..).zip(parameters) {
                    write!(f, " ${number}={parameter}")?;
                }
                write!(f, " {sql:?}")
            }
            Kind::Answer(response, _) => match (&response.error, response.results.last()) {
                (Some(error), _) => write!(f, "Error {} {error}", error.state),
                (None, Some(rows)) => {
                    write!(f, "Answer {} {}", rows.command, rows.count)?;
                    for row in rows.rows.iter().take(MAX_TRACED_ROWS) {
                        let values = Vec::from_iter(row.iter().map(ToString::to_string));
                        write!(f, " ({})", values.join(", "))?;
                    }
                    f.write_str(if rows.rows.len() > MAX_TRACED_ROWS {
                        " ..."
                    } else {
                        ""
                    })
                }
                (None, None) => f.write_str("Answer"),
            },
        }
    }
}
