//! Generates the names of unnamed indexes, constraints and sequences, after `indexcmds.c`.

use super::{Schema, Table};
use crate::syntax::MAX_IDENTIFIER_BYTES;
use crate::syntax::definition_tree::IndexKind;

/// Joins the parts with underscores, shortening the longer of `table` and `columns` to fit.
fn build_object_name(table: &str, columns: &str, suffix: &str) -> String {
    let overhead = suffix.len() + 1 + usize::from(!columns.is_empty());
    let (mut table_length, mut columns_length) = (table.len(), columns.len());
    while table_length + columns_length + overhead > MAX_IDENTIFIER_BYTES {
        match table_length > columns_length {
            true => table_length -= 1,
            false => columns_length -= 1,
        }
    }
    let table = &table[..table.floor_char_boundary(table_length)];
    match &columns[..columns.floor_char_boundary(columns_length)] {
        "" => format!("{table}_{suffix}"),
        columns => format!("{table}_{columns}_{suffix}"),
    }
}

/// `stem`, then `stem1`, `stem2` and so on.
pub fn generate_numbered_names(stem: &str) -> impl Iterator<Item = String> {
    std::iter::once(stem.to_owned()).chain((1..).map(move |number| format!("{stem}{number}")))
}

impl Table {
    pub fn has_constraint(&self, name: &str) -> bool {
        self.checks.iter().any(|it| it.name == name)
            || self.foreign_keys.iter().any(|it| it.name == name)
            || self
                .live_indexes()
                .any(|(_, it)| it.name == name && it.kind < IndexKind::Unique)
    }
}

impl Schema {
    /// The first name of the form `table_columns_suffix[number]` that no relation or constraint in
    /// the namespace of `table` has.
    pub(super) fn choose_name(&self, table: &Table, columns: &[String], suffix: &str) -> String {
        let columns = columns.join("_");
        let is_free = |name: &String| {
            let mut tables = self
                .all_tables()
                .filter(|it| it.namespace == table.namespace);
            self.find_relation(&table.namespace, name).is_none()
                && !tables.any(|it| it.has_constraint(name))
        };
        let mut names =
            generate_numbered_names(suffix).map(|it| build_object_name(&table.name, &columns, &it));
        names.find(is_free).expect("the names are unbounded")
    }
}
