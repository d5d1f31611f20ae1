//! The columns that are not compared on a real server, because no replay repeats their values.

use std::collections::BTreeSet;

use super::history::{History, StatementResult, Tables};
use super::script::Scripts;
use crate::Datum;

/// A table, or a statement of a batch.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum RowSource {
    Table(String),
    Statement { batch: usize, index: usize },
}

/// A set of columns, each given by its source and its index. On the model it is empty.
#[derive(Default)]
pub struct ColumnMask(BTreeSet<(RowSource, usize)>);

/// Returns every list of rows in `history`.
fn list_rows(history: &mut History) -> Vec<(RowSource, &mut Vec<Vec<Datum>>)> {
    let tables = history.tables.iter_mut();
    let mut lists: Vec<_> = tables
        .map(|(name, rows)| (RowSource::Table(name.clone()), rows))
        .collect();
    for execution in history
        .transactions
        .iter_mut()
        .flat_map(|it| &mut it.executions)
    {
        let (batch, results) = (execution.batch, execution.results.iter_mut().enumerate());
        lists.extend(
            results.map(|(index, it)| (RowSource::Statement { batch, index }, &mut it.rows)),
        );
    }
    lists
}

impl ColumnMask {
    /// Adds each column whose values differ between two replays of one serial order.
    pub fn add_differences(&mut self, mut first: History, mut second: History) {
        let get_column = |rows: &[Vec<Datum>], column: usize| {
            let mut values: Vec<_> = rows.iter().map(|row| row.get(column).cloned()).collect();
            values.sort_unstable();
            values
        };
        let pairs = list_rows(&mut first)
            .into_iter()
            .zip(list_rows(&mut second));
        for ((source, left), (other_source, right)) in pairs {
            if source == other_source && left.len() == right.len() {
                let columns = 0..left.first().map_or(0, Vec::len);
                let differing =
                    columns.filter(|it| get_column(left, *it) != get_column(right, *it));
                self.0
                    .extend(differing.map(|column| (source.clone(), column)));
            }
        }
    }

    /// Replaces the masked values with a placeholder, and sorts the rows again.
    fn apply(&self, source: &RowSource, rows: &mut [Vec<Datum>]) {
        for (_, column) in self.0.iter().filter(|(it, _)| it == source) {
            let values = rows.iter_mut().filter_map(|row| row.get_mut(*column));
            values
                .filter(|it| !it.is_null())
                .for_each(|it| *it = "...".into());
            rows.sort_unstable();
        }
    }

    pub fn apply_to_history(&self, history: &mut History) {
        for (source, rows) in list_rows(history) {
            self.apply(&source, rows);
        }
    }

    pub fn apply_to_tables(&self, tables: &mut Tables) {
        for (name, rows) in tables.iter_mut().filter(|_| !self.0.is_empty()) {
            self.apply(&RowSource::Table(name.clone()), rows);
        }
    }

    pub fn apply_to_results(&self, batch: usize, results: &mut [StatementResult]) {
        for (index, result) in results.iter_mut().enumerate() {
            self.apply(&RowSource::Statement { batch, index }, &mut result.rows);
        }
    }

    /// Returns a note that lists the columns, if there are any.
    pub fn describe(&self, scripts: &Scripts) -> Option<String> {
        let columns = self.0.iter().map(|(source, column)| match source {
            RowSource::Table(name) => format!("column {} of {name}", column + 1),
            RowSource::Statement { batch, .. } => {
                format!(
                    "column {} of step {}",
                    column + 1,
                    scripts.batches[*batch].label
                )
            }
        });
        let list = columns.collect::<Vec<_>>().join(", ");
        (!list.is_empty()).then(|| format!("not compared, because no run repeats them: {list}"))
    }
}
