//! Binds FROM and WHERE.

use std::rc::Rc;

use super::binder::Binder;
use super::coerce::{argument, unify};
use super::operator::apply;
use super::scope::{Relation, build_columns, rename_columns};
use super::{Access, Expr, Join, JoinKind, Path, Slot, Source, TableScan};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::LockMode;
use crate::schema::Table;
use crate::syntax::tree::{self, Comparison, Operator, QualifiedName};
use crate::{Column, Type};

const PG_LOCKS_COLUMNS: [(&str, Type); 7] = [
    ("locktype", Type::Text),
    ("classid", Type::Int8),
    ("objid", Type::Int8),
    ("objsubid", Type::Int2),
    ("pid", Type::Int4),
    ("mode", Type::Text),
    ("granted", Type::Bool),
];

impl Source {
    pub(super) fn new(slot: Slot, access: Access, kind: JoinKind) -> Source {
        Source {
            slot,
            access,
            kind,
            on: Vec::new(),
            filter: Vec::new(),
        }
    }
}

fn build_table_access(table: &Rc<Table>, for_update: bool) -> (Access, Vec<Column>) {
    let scan = TableScan {
        table: table.clone(),
        path: Path::Sequential,
        keyed: Vec::new(),
        residual: Vec::new(),
        for_update,
    };
    (
        Access::Table(scan),
        Relation::from_table(table, "", 0).columns,
    )
}

impl Binder<'_> {
    /// Binds the sources and the filter, and brings the sources into the current scope.
    pub fn bind_join(
        &mut self,
        from: &[tree::Source],
        filter: Option<&tree::Expr>,
    ) -> Fallible<Join> {
        let (mut join, mut item_start) = (Join::default(), 0);
        for source in from {
            if source.starts_item {
                item_start = self.scope().relations.len();
            }
            let mut bound = self.bind_source(source)?;
            let earlier_items: Vec<_> = self.scope().relations.drain(..item_start).collect();
            let mut conditions = self.conditions(source.on.as_ref(), "JOIN/ON")?;
            conditions.extend(self.bind_using_clause(source)?);
            self.scope().relations.splice(..0, earlier_items);
            match source.is_nullable {
                true => bound.on = conditions,
                false => join.conditions.extend(conditions),
            }
            join.sources.push(bound);
        }
        join.conditions.extend(self.conditions(filter, "WHERE")?);
        Ok(join)
    }

    /// The equalities of the USING clause of `source`, which is the last relation in scope.
    fn bind_using_clause(&mut self, source: &tree::Source) -> Fallible<Vec<Expr>> {
        let right = self
            .scope()
            .relations
            .last_mut()
            .expect("the source is in scope");
        right.merged_columns = source.using.clone();
        let mut conditions = Vec::new();
        for name in &source.using {
            let [left, right] = [(None, "left"), (Some(&*source.alias.name), "right")].map(|(qualifier, side)| {
                self.column(qualifier, name).map_err(|error| match error.state.0 {
                    "42702" => SqlError::new("42702", format!("common column name \"{name}\" appears more than once in {side} table")),
                    _ => SqlError::new("42703", format!("column \"{name}\" specified in USING clause does not exist in {side} table")),
                })
            });
            conditions.push(apply(Operator::Compare(Comparison::Equal), vec![left?, right?])?.0);
        }
        Ok(conditions)
    }

    /// Binds the table that a statement changes. A WITH query of the same name does not hide it.
    pub fn bind_target(&mut self, source: &tree::Source) -> Fallible<(Source, Rc<Table>)> {
        let tree::Relation::Named(name) = &source.relation else {
            return Err(SqlError::not_modelled("a change to anything but a table"));
        };
        let table = self.get_catalog().resolve_table(name)?.clone();
        let (access, columns) = build_table_access(&table, true);
        Ok((self.add_relation(source, access, columns)?, table))
    }

    fn bind_source(&mut self, source: &tree::Source) -> Fallible<Source> {
        let (access, mut columns) = match &source.relation {
            tree::Relation::Named(name) => self.bind_named_relation(name)?,
            tree::Relation::Derived { query, is_lateral } => {
                let visible_count = if *is_lateral {
                    self.scope().relations.len()
                } else {
                    0
                };
                let siblings = self.scope().relations.split_off(visible_count);
                let (query, columns, reads) = self.subquery(query, false)?;
                self.scope().relations.extend(siblings);
                (Access::Shared(self.add_shared(query, reads)), columns)
            }
            tree::Relation::Series(first, last) => {
                self.bind_series(first, last, &source.alias.name)?
            }
            tree::Relation::Unnest(arrays) => self.bind_unnest(arrays, &source.alias.name)?,
        };
        columns
            .iter_mut()
            .for_each(|it| it.kind = it.kind.resolve_literal());
        self.add_relation(source, access, columns)
    }

    fn add_relation(
        &mut self,
        source: &tree::Source,
        access: Access,
        mut columns: Vec<Column>,
    ) -> Fallible<Source> {
        let name = source.alias.name.clone();
        if let Some(other) = self.scope().relations.iter().find(|it| it.name == name) {
            if let (Some(other), Access::Table(scan)) = (&other.table, &access)
                && (&other.name, &scan.table.name) == (&name, &name)
                && other.id != scan.table.id
            {
                return Err(SqlError::not_modelled(format!(
                    "two tables called {name} in one FROM clause, without aliases"
                )));
            }
            return raise(
                "42712",
                format!("table name \"{name}\" specified more than once"),
            );
        }
        rename_columns(&mut columns, &source.alias, "table")?;
        let (slot, mut table) = (self.allocate_slot()?, None);
        if let Access::Table(scan) = &access {
            let mode = if scan.for_update {
                LockMode::RowExclusive
            } else {
                LockMode::AccessShare
            };
            self.table_locks.push((slot, scan.table.id, mode));
            self.scope().range_names.push(scan.table.name.clone());
            table = Some(scan.table.clone());
        }
        self.scope().range_names.push(name.clone());
        self.scope().relations.push(Relation {
            name,
            slot,
            columns,
            table,
            qualified_only: false,
            merged_columns: Vec::new(),
        });
        Ok(Source::new(
            slot,
            access,
            if source.is_nullable {
                JoinKind::Left
            } else {
                JoinKind::Inner
            },
        ))
    }

    fn bind_named_relation(&mut self, name: &QualifiedName) -> Fallible<(Access, Vec<Column>)> {
        let namespace = name.namespace.as_deref();
        if let Some(with) = self
            .with_queries
            .iter()
            .rfind(|it| namespace.is_none() && it.name == name.name)
        {
            let Some(columns) = with.columns.clone() else {
                return raise(
                    "0A000",
                    format!("WITH query \"{name}\" does not have a RETURNING clause"),
                );
            };
            self.shared[with.shared].reference_count += 1;
            self.reads |= self.shared[with.shared].reads;
            Ok((Access::Shared(with.shared), columns))
        } else if name.name == "pg_locks" && matches!(namespace, None | Some("pg_catalog")) {
            Ok((Access::AdvisoryLocks, build_columns(&PG_LOCKS_COLUMNS)))
        } else {
            Ok(build_table_access(
                self.get_catalog().resolve_table(name)?,
                false,
            ))
        }
    }

    fn bind_series(
        &mut self,
        first: &tree::Expr,
        last: &tree::Expr,
        name: &str,
    ) -> Fallible<(Access, Vec<Column>)> {
        let bounds = [self.expression(first)?, self.expression(last)?];
        let (_, kind) = unify(bounds.to_vec(), "generate_series")?;
        if !(kind.is_integer() || kind.is_untyped()) {
            return Err(SqlError::not_modelled(format!("generate_series of {kind}")));
        }
        let [first, last] = bounds.map(|it| argument(it, Type::Int8, "generate_series"));
        Ok((
            Access::Series(first?, last?),
            build_columns(&[(name, kind.min(Type::Int8))]),
        ))
    }

    fn bind_unnest(
        &mut self,
        arrays: &[tree::Expr],
        alias: &str,
    ) -> Fallible<(Access, Vec<Column>)> {
        let name = if arrays.len() == 1 { alias } else { "unnest" };
        let (mut bound_arrays, mut columns) = (Vec::new(), Vec::new());
        for (array, kind) in self.list(arrays)? {
            let Some(element_type) = kind.element_type() else {
                return Err(SqlError::not_modelled(format!("unnest of {kind}")));
            };
            bound_arrays.push(array);
            columns.push((name, element_type));
        }
        Ok((Access::Unnest(bound_arrays), build_columns(&columns)))
    }
}
