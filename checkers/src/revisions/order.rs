//! Once a revision has been observed, no write at or below it appears later, and none vanishes.
//!
//! Each read is compared with the final state at its revision. That judges writes of unknown
//! outcome too: the audit says whether they committed, and where.

use seedfall_contract::{Checker, History, Metrics, SettingError, Settings, Verdict, Violation};

use super::record::{Audit, Read, Stored, write_name, writes};
use super::revision::Revision;
use super::{Stop, verdict};

/// The `revision-order` checker.
#[derive(Default)]
pub struct RevisionOrder {
    observations: u64,
    violations: u64,
}

/// The final writes of one key, in order of id.
#[derive(Clone, Default)]
struct Versions {
    writes: Vec<Stored>,
    /// The lowest stamp from each write on. Unlike the stamps, these are sure to be in order.
    lowest: Vec<i64>,
}

impl Versions {
    fn by_key(audit: &Audit) -> Vec<Versions> {
        let mut keys: Vec<Versions> = Vec::new();
        for write in &audit.store {
            let key = usize::from(write.key);
            keys.resize_with(keys.len().max(key + 1), Versions::default);
            keys[key].writes.push(*write);
            keys[key].lowest.push(write.stamp);
        }
        for Versions { lowest, .. } in &mut keys {
            for place in (1..lowest.len()).rev() {
                lowest[place - 1] = lowest[place - 1].min(lowest[place]);
            }
        }
        keys
    }

    fn newest_at(&self, revision: &Revision) -> Option<Stored> {
        let end = self.lowest.partition_point(|it| *it <= revision.highest);
        let mut writes = self.writes[..end].iter().copied();
        writes.rfind(|it| revision.covers(it.stamp))
    }
}

/// A key for which a read and the final state at its revision differ.
struct Difference {
    key: usize,
    found: Option<i64>,
    expected: Option<Stored>,
}

impl Difference {
    fn first(read: Read, keys: &[Versions]) -> Result<Option<Difference>, Stop> {
        let revision = Revision::parse(read.revision)?;
        for key in 0..keys.len().max(read.state.len()) {
            let expected = keys.get(key).and_then(|it| it.newest_at(&revision));
            let found = read.newest(key)?;
            if found != expected.map(|it| it.id) {
                return Ok(Some(Difference {
                    key,
                    found,
                    expected,
                }));
            }
        }
        Ok(None)
    }

    fn violation(&self, read: Read, audit: &Audit, history: &History) -> Violation {
        let (key, revision) = (self.key, read.revision);
        let (id, kind, what) = match (self.expected, self.found) {
            (Some(late), found) if Some(late.id) > found => (
                late.id,
                "write-below-observed-revision",
                "appeared at or below",
            ),
            (_, found) => (
                found.unwrap_or_default(),
                "observed-write-vanished",
                "vanished from",
            ),
        };
        let summary = format!("write {id} {what} revision {revision}, which a reader had observed");
        let fate = match audit.stored(id) {
            Some(write) => format!("in the end write {id} has the stamp {}", write.stamp),
            None => format!("in the end the store does not hold write {id}"),
        };
        let found = write_name(self.found);
        let violation = (read.entry.shows(Violation::new(kind, summary)))
            .with_detail(format!("at that revision it found {found} for key {key}"))
            .with_detail(fate);
        match writes(history).get(&id) {
            Some(write) => write.explains(violation),
            None => violation,
        }
    }
}

impl RevisionOrder {
    /// Counts only the reads that found a write, as a head that stays at the start proves nothing.
    fn judge(&mut self, history: &History) -> Result<u64, Stop> {
        let Some(audit) = Audit::of(history)? else {
            return Ok(0);
        };
        let (keys, mut first, mut judged) = (Versions::by_key(&audit), None, 0);
        for read in Read::all(history) {
            self.observations += 1;
            judged += u64::from(read.state.iter().any(|it| !it.is_nil()));
            if let Some(difference) = Difference::first(read, &keys)? {
                self.violations += 1;
                first.get_or_insert_with(|| difference.violation(read, &audit, history));
            }
        }
        first.map_or(Ok(judged), |it| Err(it.into()))
    }
}

impl Checker for RevisionOrder {
    fn name() -> &'static str {
        "revision-order"
    }

    fn description() -> &'static str {
        "Once a revision has been observed, no write at or below it appears or vanishes"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(Self::default())
    }

    fn finish(&mut self, history: &History) -> Verdict {
        verdict(self.judge(history), "observations")
    }

    fn measure(&self, metrics: &mut Metrics) {
        metrics.insert("observations".into(), self.observations as f64);
        metrics.insert("violations".into(), self.violations as f64);
    }
}
