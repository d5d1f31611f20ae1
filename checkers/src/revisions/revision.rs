//! Revisions of both kinds: numbers, and PostgreSQL's snapshots.

use seedfall_contract::Value;
use smallvec::SmallVec;

use super::Stop;

/// The set of stamps that a revision covers. Under a number, a write's stamp is its own revision.
/// Under a snapshot, it is the id of its transaction.
pub struct Revision {
    /// It covers none above this.
    pub highest: i64,
    /// It covers all others but these.
    running: SmallVec<[i64; 16]>,
}

impl Revision {
    pub fn parse(value: &Value) -> Result<Revision, Stop> {
        let parsed = match value {
            Value::Int(number) => Some(Revision {
                highest: *number,
                running: SmallVec::new(),
            }),
            other => other.as_text().and_then(Revision::snapshot),
        };
        parsed.ok_or_else(|| {
            Stop::Unreadable(format!(
                "revision {value} is neither a number nor a snapshot"
            ))
        })
    }

    /// Reads `xmin:xmax:id,id`.
    fn snapshot(text: &str) -> Option<Revision> {
        let (xmax, running) = text.split_once(':')?.1.split_once(':')?;
        let running = running.split_terminator(',').map(|it| it.parse().ok());
        Some(Revision {
            highest: xmax.parse::<i64>().ok()?.checked_sub(1)?,
            running: running.collect::<Option<_>>()?,
        })
    }

    pub fn covers(&self, stamp: i64) -> bool {
        stamp <= self.highest && !self.running.contains(&stamp)
    }
}
