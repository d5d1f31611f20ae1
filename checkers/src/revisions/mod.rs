//! Checkers of a store that numbers its writes, from what the `revisions` workload saw.
//!
//! Each write has a key, and an id that is greater than those of the key's earlier writes. A read
//! gives a revision and a *state*: the id of the newest write of each key at that revision. The
//! closing audit lists every write with its *stamp*, which says what revisions it belongs to.

mod order;
mod own_writes;
mod record;
mod revision;
mod rollback;
mod stable;
#[cfg(test)]
mod tests;

pub use order::RevisionOrder;
pub use own_writes::ReadYourWrites;
pub use rollback::SharedRollback;
pub use stable::StableReads;

use seedfall_contract::{Verdict, Violation};

/// Why judging ended before the history did.
enum Stop {
    Violated(Violation),
    /// A scheme's statement gave something of the wrong shape.
    Unreadable(String),
}

impl From<Violation> for Stop {
    fn from(violation: Violation) -> Stop {
        Stop::Violated(violation)
    }
}

fn verdict(judged: Result<u64, Stop>, unit: &'static str) -> Verdict {
    match judged {
        Ok(judged) => Verdict::Held { judged, unit },
        Err(Stop::Violated(violation)) => Verdict::Violated(violation),
        Err(Stop::Unreadable(reason)) => Verdict::Unknown(reason),
    }
}
