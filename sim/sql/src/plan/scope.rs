//! The relations that are visible at each level of a query, and the resolution of column names.

use std::rc::Rc;

use super::binder::Binder;
use super::coerce::Typed;
use super::{Expr, Slot, Total};
use crate::error::{Fallible, SqlError, raise};
use crate::schema::Table;
use crate::syntax::tree::Alias;
use crate::{Column, Type};

/// System columns and keyword functions that PostgreSQL has and the model does not.
const UNMODELLED_NAMES: [&str; 10] = [
    "xmin",
    "xmax",
    "cmin",
    "cmax",
    "tableoid",
    "current_catalog",
    "current_role",
    "current_user",
    "session_user",
    "user",
];

/// The relations of one level of query.
#[derive(Default)]
pub struct Scope {
    pub relations: Vec<Relation>,
    /// The names and aliases of all its relations so far, visible or not, for error messages.
    pub range_names: Vec<String>,
    /// The slot and the list of its aggregates, while in a clause that allows them.
    pub aggregates: Option<(Slot, Vec<Total>)>,
}

pub struct Relation {
    pub name: String,
    pub slot: Slot,
    pub columns: Vec<Column>,
    pub table: Option<Rc<Table>>,
    /// Its columns are found only under its name.
    pub qualified_only: bool,
    /// The columns of its USING clause, which unqualified mean those of the left side.
    pub merged_columns: Vec<String>,
}

pub fn build_columns(list: &[(&str, Type)]) -> Vec<Column> {
    list.iter()
        .map(|&(name, kind)| Column {
            name: name.to_owned(),
            kind,
        })
        .collect()
}

impl Relation {
    pub fn from_table(table: &Rc<Table>, name: &str, slot: Slot) -> Relation {
        let columns = table.columns.iter().map(|it| Column {
            name: it.name.clone(),
            kind: it.kind,
        });
        Relation {
            name: name.to_owned(),
            slot,
            columns: columns.collect(),
            table: Some(table.clone()),
            qualified_only: false,
            merged_columns: Vec::new(),
        }
    }
}

/// Gives `columns` the names in `alias`. Error messages call the relation a `noun`.
pub fn rename_columns(columns: &mut [Column], alias: &Alias, noun: &str) -> Fallible<()> {
    let (name, available, given) = (&alias.name, columns.len(), alias.columns.len());
    if given > available {
        return raise(
            "42P10",
            format!(
                "{noun} \"{name}\" has {available} columns available but {given} columns specified"
            ),
        );
    }
    columns
        .iter_mut()
        .zip(&alias.columns)
        .for_each(|(column, name)| column.name = name.clone());
    Ok(())
}

impl Binder<'_> {
    pub fn column(&mut self, qualifier: Option<&str>, name: &str) -> Fallible<Typed> {
        for scope in self.scopes.iter().rev() {
            let mut matches = Vec::new();
            let relations = scope
                .relations
                .iter()
                .filter(|it| qualifier.map_or(!it.qualified_only, |name| it.name == name));
            for relation in relations
                .filter(|it| qualifier.is_some() || it.merged_columns.iter().all(|it| it != name))
            {
                let columns = relation
                    .columns
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| it.name == name);
                matches.extend(
                    columns.map(|(index, it)| (Expr::Column(relation.slot, index), it.kind)),
                );
                if name == "ctid" && relation.table.is_some() {
                    matches.push((Expr::Ctid(relation.slot), Type::Tid));
                }
            }
            if matches.len() > 1 {
                return raise("42702", format!("column reference \"{name}\" is ambiguous"));
            }
            if let Some(column) = matches.pop() {
                self.reads |= self.reads(&column.0);
                return Ok(column);
            }
            if qualifier.is_some_and(|name| scope.relations.iter().any(|it| it.name == name)) {
                break;
            }
        }
        self.bind_unknown_name(qualifier, name)
    }

    /// Binds a name that is no column, which is nearly always an error.
    fn bind_unknown_name(&self, qualifier: Option<&str>, name: &str) -> Fallible<Typed> {
        let is_variable = self.constant_slots != 0 && name.starts_with("tg_");
        match qualifier.map(|it| (it, self.find_relation(it))) {
            _ if UNMODELLED_NAMES.contains(&name) || is_variable => Err(SqlError::not_modelled(
                format!("the system column or variable {name}"),
            )),
            None if self.find_relation(name).is_some() => Err(SqlError::not_modelled(format!(
                "the whole-row reference {name}"
            ))),
            None => raise("42703", format!("column \"{name}\" does not exist")),
            Some((qualifier, Some(relation))) if relation.qualified_only => raise(
                "42703",
                format!("record \"{qualifier}\" has no field \"{name}\""),
            ),
            Some((qualifier, Some(_))) => {
                raise("42703", format!("column {qualifier}.{name} does not exist"))
            }
            Some((qualifier, None)) => Err(self.build_missing_relation_error(qualifier)),
        }
    }

    /// The innermost visible relation called `name`.
    pub fn find_relation(&self, name: &str) -> Option<&Relation> {
        self.scopes
            .iter()
            .rev()
            .flat_map(|it| &it.relations)
            .find(|it| it.name == name)
    }

    pub fn build_missing_relation_error(&self, name: &str) -> SqlError {
        let is_hidden = self
            .scopes
            .iter()
            .flat_map(|it| &it.range_names)
            .any(|it| it == name);
        let problem = if is_hidden {
            "invalid reference to"
        } else {
            "missing"
        };
        SqlError::new(
            "42P01",
            format!("{problem} FROM-clause entry for table \"{name}\""),
        )
    }
}
