//! Index definitions, and the primary key and unique constraints that they enforce.

use std::rc::Rc;

use super::builder::SchemaBuilder;
use super::names::generate_numbered_names;
use super::{ObjectName, Table, TableId, TriggerAction};
use crate::error::{Fallible, raise};
use crate::plan::{Expr, ExpressionUsage, bind_table_expression};
use crate::syntax::definition_tree::{self as tree, Deferral, Event, IndexKind};
use crate::syntax::tree::Expr as SyntaxExpr;

/// Its expressions read the table's row from slot 0.
#[derive(Clone, Debug)]
pub struct Index {
    pub name: String,
    pub kind: IndexKind,
    /// The access method, if it is not `btree`. Such an index is never scanned and has no entries.
    pub other_method: Option<String>,
    pub keys: Vec<Expr>,
    /// The key columns, if no key is an expression.
    pub plain_columns: Option<Vec<usize>>,
    /// For each key, whether it is ascending with NULLs last, as every key is in storage.
    pub has_default_order: Vec<bool>,
    /// The conjuncts of a partial index's WHERE clause.
    pub predicate: Vec<Expr>,
    /// Every column in a key, in INCLUDE or in the predicate. An update of any is not heap-only.
    pub referenced_columns: Vec<usize>,
    pub nulls_are_distinct: bool,
    pub deferral: Deferral,
    pub is_dropped: bool,
}

impl Index {
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.kind != IndexKind::Plain
    }

    /// The key columns, if the index is unique over plain columns and all rows.
    pub fn get_unique_columns(&self) -> Option<&[usize]> {
        self.plain_columns
            .as_deref()
            .filter(|_| self.is_unique() && self.predicate.is_empty())
    }
}

impl Table {
    pub fn get_primary_key(&self) -> Option<&[usize]> {
        let (_, index) = self
            .live_indexes()
            .find(|(_, it)| it.kind == IndexKind::PrimaryKey)?;
        index.plain_columns.as_deref()
    }
}

impl tree::Index {
    /// The name of each key and included column, as it appears in a generated index name.
    fn get_column_names(&self) -> Vec<String> {
        let keys = self
            .keys
            .iter()
            .map(|key| key.expr.get_heading().unwrap_or("expr"));
        let mut names: Vec<String> = Vec::new();
        for stem in keys.chain(self.included_columns.iter().map(String::as_str)) {
            names.extend(generate_numbered_names(stem).find(|it| !names.contains(it)));
        }
        names
    }

    /// Whether two constraints need the same index. A second primary key is an error instead.
    pub(super) fn is_redundant_with(&self, other: &tree::Index) -> bool {
        let get_identity = |it: &tree::Index| {
            (
                it.get_column_names(),
                it.keys.len(),
                it.nulls_are_distinct,
                it.deferral,
            )
        };
        self.kind.max(other.kind) != IndexKind::PrimaryKey
            && get_identity(self) == get_identity(other)
    }
}

impl SchemaBuilder<'_> {
    pub fn add_index(
        &mut self,
        id: TableId,
        definition: &tree::Index,
        name: Option<&String>,
        if_not_exists: bool,
    ) -> Fallible<()> {
        let table = self.get_table(id);
        let is_primary = definition.kind == IndexKind::PrimaryKey;
        if is_primary && table.get_primary_key().is_some() {
            return raise(
                "42P16",
                format!(
                    "multiple primary keys for table \"{}\" are not allowed",
                    table.name
                ),
            );
        }
        let name = name.cloned().unwrap_or_else(|| match definition.kind {
            IndexKind::PrimaryKey => self.schema.choose_name(&table, &[], "pkey"),
            IndexKind::UniqueConstraint => {
                self.schema
                    .choose_name(&table, &definition.get_column_names(), "key")
            }
            IndexKind::Unique | IndexKind::Plain => {
                self.schema
                    .choose_name(&table, &definition.get_column_names(), "idx")
            }
        });
        let index = Rc::new(self.bind_index(&table, definition, name.clone())?);
        if !self.reserve_relation_name(
            &ObjectName {
                namespace: table.namespace.clone(),
                name,
            },
            if_not_exists,
        )? {
            return Ok(());
        }
        if index.kind < IndexKind::Unique {
            table.check_constraint_name(&index.name)?;
        }
        for column in index.plain_columns.iter().flatten().filter(|_| is_primary) {
            self.set_not_null(id, *column)?;
        }
        if index.deferral != Deferral::NotDeferrable {
            let prefix = if is_primary {
                "PK_ConstraintTrigger"
            } else {
                "Unique_ConstraintTrigger"
            };
            let action = TriggerAction::CheckUnique(table.indexes.len(), index.clone());
            self.add_internal_trigger(
                id,
                prefix,
                &[Event::Insert, Event::Update],
                index.deferral,
                action,
            );
        }
        self.get_table_mut(id).indexes.push(index);
        Ok(())
    }

    fn bind_index(
        &self,
        table: &Rc<Table>,
        definition: &tree::Index,
        name: String,
    ) -> Fallible<Index> {
        let resolve_column = |name: &str| match table.find_column(name) {
            Some(column) => Ok(column),
            None if definition.kind < IndexKind::Unique => raise(
                "42703",
                format!("column \"{name}\" named in key does not exist"),
            ),
            None => raise("42703", format!("column \"{name}\" does not exist")),
        };
        let (mut keys, mut referenced_columns, mut predicate) =
            (Vec::new(), Vec::new(), Vec::new());
        for key in &definition.keys {
            if let SyntaxExpr::Column(None, name) = &key.expr {
                let column = resolve_column(name)?;
                if definition.kind < IndexKind::Unique && referenced_columns.contains(&column) {
                    let kind = if definition.kind == IndexKind::PrimaryKey {
                        "primary key"
                    } else {
                        "unique"
                    };
                    return raise(
                        "42701",
                        format!("column \"{name}\" appears twice in {kind} constraint"),
                    );
                }
            }
            let bound = bind_table_expression(
                self.get_catalog(),
                table,
                &key.expr,
                ExpressionUsage::IndexKey,
            )?;
            keys.push(bound.expr);
            referenced_columns.extend(bound.columns);
        }
        for name in &definition.included_columns {
            referenced_columns.push(resolve_column(name)?);
        }
        if let Some(expr) = &definition.predicate {
            let bound = bind_table_expression(
                self.get_catalog(),
                table,
                expr,
                ExpressionUsage::IndexPredicate,
            )?;
            bound.expr.split_conjuncts(&mut predicate);
            referenced_columns.extend(bound.columns);
        }
        let to_column = |key: &Expr| match key {
            Expr::Column(_, column) => Some(*column),
            _ => None,
        };
        Ok(Index {
            name,
            kind: definition.kind,
            other_method: definition.other_method.clone(),
            plain_columns: keys.iter().map(to_column).collect(),
            keys,
            has_default_order: definition
                .keys
                .iter()
                .map(|it| it.has_default_order)
                .collect(),
            predicate,
            referenced_columns,
            nulls_are_distinct: definition.nulls_are_distinct,
            deferral: definition.deferral,
            is_dropped: false,
        })
    }
}
