//! The live rows of the log's table, as the server reports them, and each change to a shard's.

use std::collections::{BTreeMap, VecDeque};

use seedfall_contract::{NodeId, Observation, Observed, Time, Value, Verdict};

/// A row of one shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub number: i64,
    pub value: i64,
}

/// What one step did to one shard. The rows are in order, and none is both removed and added.
pub struct Change {
    pub time: Time,
    pub shard: i64,
    /// Whose commit it was, unless recovery brought it to light.
    pub client: Option<NodeId>,
    pub removed: Vec<Row>,
    pub added: Vec<Row>,
}

#[derive(Default)]
pub struct Table {
    name: Option<Value>,
    /// The rows of each shard, in order. A table with no key may hold a row twice.
    shards: BTreeMap<i64, VecDeque<Row>>,
    /// Why the reports cannot be judged.
    problem: Option<String>,
}

/// The rows of a list that are entries.
pub fn entries(rows: &[Row]) -> &[Row] {
    &rows[rows.partition_point(|row| row.number < 0)..]
}

fn parse(rows: &Value) -> Option<Vec<(i64, Row)>> {
    let row = |row: &Value| match row.as_list()? {
        &[Value::Int(shard), Value::Int(number), Value::Int(value), ..] => {
            Some((shard, Row { number, value }))
        }
        _ => None,
    };
    rows.as_list()?.iter().map(row).collect()
}

impl Table {
    pub fn rows(&self, shard: i64) -> &VecDeque<Row> {
        &self.shards[&shard]
    }

    /// Takes in an observation, and gives its changes.
    pub fn see(&mut self, event: &Observed) -> Vec<Change> {
        let Observation::Custom(kind @ ("rows-committed" | "rows-recovered"), fact) = &event.what
        else {
            return Vec::new();
        };
        let name = fact.as_list().and_then(<[Value]>::first).cloned();
        if *self.name.get_or_insert(name.clone().into()) != name.into() {
            self.problem = Some("`postgres.watch` must name the log's table alone".into());
        }
        if self.problem.is_some() {
            return Vec::new();
        }
        let changes = self.read(event.time, kind, fact);
        changes.unwrap_or_else(|| {
            let problem = "the watched table must begin with three integers that are not NULL: \
                the shard, the number and the value";
            self.problem = Some(problem.into());
            Vec::new()
        })
    }

    fn read(&mut self, time: Time, kind: &str, fact: &Value) -> Option<Vec<Change>> {
        let (client, removed, added) = match (kind, fact.as_list()?) {
            ("rows-committed", [_, client, removed, added]) => {
                let client = NodeId::client(client.as_int()?.try_into().ok()?);
                (Some(client), parse(removed)?, parse(added)?)
            }
            ("rows-recovered", [_, rows]) => {
                let shards = self.shards.iter();
                let known = shards.flat_map(|(shard, rows)| rows.iter().map(|row| (*shard, *row)));
                (None, known.collect(), parse(rows)?)
            }
            _ => return None,
        };
        let gone = removed.into_iter().map(|(shard, row)| (shard, row, -1));
        let come = added.into_iter().map(|(shard, row)| (shard, row, 1));
        let mut edits: Vec<(i64, Row, isize)> = gone.chain(come).collect();
        edits.sort_unstable();
        let mut changes = Vec::new();
        for edits in edits.chunk_by(|a, b| a.0 == b.0) {
            let mut change = Change {
                time,
                shard: edits[0].0,
                client,
                removed: Vec::new(),
                added: Vec::new(),
            };
            for same in edits.chunk_by(|a, b| a.1 == b.1) {
                let net: isize = same.iter().map(|edit| edit.2).sum();
                let list = match net < 0 {
                    true => &mut change.removed,
                    false => &mut change.added,
                };
                list.extend(std::iter::repeat_n(same[0].1, net.unsigned_abs()));
            }
            if !(change.removed.is_empty() && change.added.is_empty()) {
                change.apply(self.shards.entry(change.shard).or_default());
                changes.push(change);
            }
        }
        Some(changes)
    }

    /// The verdict of a checker that needs the table, if that could not be read.
    pub fn unreadable(&self) -> Option<Verdict> {
        let unwatched = "no rows were reported: `postgres.watch` must name the log's table";
        let unwatched = self.name.is_none().then(|| unwatched.to_owned());
        self.problem.clone().or(unwatched).map(Verdict::Unknown)
    }
}

impl Change {
    pub fn apply(&self, rows: &mut VecDeque<Row>) {
        for row in &self.removed {
            if let Ok(place) = rows.binary_search(row) {
                rows.remove(place);
            }
        }
        for row in &self.added {
            rows.insert(rows.partition_point(|it| it < row), *row);
        }
    }
}
