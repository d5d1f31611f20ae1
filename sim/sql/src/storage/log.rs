//! What the write-ahead log holds, and the state that is rebuilt from it.
//!
//! A transaction's changes are logged together as it commits, so recovery has nothing to undo.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Tid, Transactions, Version, Xid};
use crate::execute::Counter;
use crate::prepare;
use crate::schema::TableId;
use crate::state::State;
use crate::types::Row;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    Insert(TableId, Tid, Row),
    Delete(TableId, Tid),
    /// This statement of this text.
    Define(String, usize),
    /// The sequence has given no value from this one on.
    Sequence(usize, i64),
    Commit(Xid),
    /// The search path of the next `Define`, if it is not the default.
    SearchPath(Vec<String>),
}

impl State {
    /// Rebuilds an empty database. Rows keep their tids, by which later records will name them.
    pub fn recover(&mut self, log: impl Iterator<Item = Record>) {
        let (mut rows, mut sequences, mut last) =
            (BTreeMap::new(), BTreeMap::new(), self.transactions.frozen);
        let mut search_path = None;
        for record in log {
            match record {
                Record::Insert(table, tid, row) => drop(rows.insert((table, tid), row)),
                Record::Delete(table, tid) => drop(rows.remove(&(table, tid))),
                Record::Sequence(sequence, next) => drop(sequences.insert(sequence, next)),
                Record::Commit(xid) => last = last.max(xid),
                Record::SearchPath(namespaces) => search_path = Some(namespaces.into()),
                Record::Define(text, statement) => {
                    let sql = prepare(&text).expect("it was prepared before it was logged");
                    let applied = sql.statements()[statement]
                        .apply_definition(&self.schema, &search_path.take());
                    let defined = applied.and_then(|it| self.install_schema(it.schema.clone()));
                    defined.expect("it ran on the same schema before it was logged");
                }
            }
        }
        self.transactions = Transactions::after(last);
        for ((table, tid), row) in rows {
            let stored = &mut self.tables[table as usize];
            for index in &mut stored.indexes {
                if let Ok(Some(entry)) = index.build_entry(&row) {
                    index.insert(entry, tid);
                }
            }
            stored.heap.put(tid, Version::new(row, last, 0, tid));
        }
        for (sequence, next) in sequences {
            if let Some(counter) = self.counters.get_mut(sequence) {
                *counter = Counter::new(next);
            }
        }
    }
}
