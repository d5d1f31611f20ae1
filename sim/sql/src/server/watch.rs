//! Reports the rows of watched tables to checkers.
//!
//! The last `rows-recovered` and each `rows-committed` since add up to what a new snapshot sees.

use std::mem::take;

use seedfall_contract::{Observation, Value};

use super::node::{Cx, Server};
use crate::Datum;

fn listed(rows: &[impl AsRef<[Datum]>]) -> Value {
    let values = |row: &[Datum]| Value::list(row.iter().map(Datum::to_value));
    Value::list(rows.iter().map(|row| values(row.as_ref())))
}

impl Server {
    /// Reports what the last step made visible.
    pub fn report_commits(&self, cx: &Cx, client: u16) {
        for changes in self.served(|it| take(&mut it.committed_changes)) {
            let state = self.engine.state.borrow();
            let fact = Value::list([
                state.schema.get_table_name(changes.table).into(),
                Value::Int(client.into()),
                listed(&changes.removed),
                listed(&changes.added),
            ]);
            cx.observe(Observation::Custom("rows-committed", fact));
        }
    }

    /// Reports every row, since a commit may have reached the log and never been shown. This waits
    /// for the end of recovery, before which such a commit can still be lost.
    pub fn report_recovery(&self, cx: &Cx) {
        if self.options.watched.is_empty() {
            return;
        }
        for (table, rows) in self.engine.dump() {
            if self.options.watched.contains(&table) {
                let fact = Value::list([table.into(), listed(&rows)]);
                cx.observe(Observation::Custom("rows-recovered", fact));
            }
        }
    }
}
