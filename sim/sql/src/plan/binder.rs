//! The state of binding one statement: its scopes of names, and what it has collected.

use std::rc::Rc;

use super::coerce::{Typed, assign, unify};
use super::scope::{Relation, Scope, build_columns, rename_columns};
use super::{
    Effect, EffectKind, Expr, NEW, OLD, Query, Shared, Slot, Slots, TRIGGER_VARIABLES, VARIABLES,
};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::LockMode;
use crate::schema::{Catalog, Schema, SearchPath, StoredExpression, Table, TableId};
use crate::syntax::tree::{self, Body};
use crate::{Column, Type};

/// Stands for everything volatile, in a set of slots.
pub const VOLATILE: Slots = 1 << 63;

pub struct Binder<'a> {
    schema: &'a Schema,
    search_path: SearchPath,
    pub scopes: Vec<Scope>,
    pub effects: Vec<Effect>,
    pub shared: Vec<Shared>,
    pub with_queries: Vec<WithQuery>,
    pub writes: Option<&'static str>,
    /// The lock that each scanned or changed table needs, with its slot.
    pub table_locks: Vec<(Slot, TableId, LockMode)>,
    pub parameters: usize,
    pub slot_count: usize,
    /// Every slot read since the innermost subquery began.
    pub reads: Slots,
    /// The slots of a trigger's variables, which never change while the statement runs.
    pub constant_slots: Slots,
    pub locking_clause_count: usize,
    /// The heading of the scalar subquery that was bound last.
    pub subquery_heading: String,
}

#[derive(Clone)]
pub struct WithQuery {
    pub name: String,
    pub shared: usize,
    /// `None` if it writes and has no RETURNING clause.
    pub columns: Option<Vec<Column>>,
}

/// Increments `slot_count`, and returns the new slot.
pub fn allocate_slot(slot_count: &mut usize) -> Fallible<Slot> {
    if 1 << *slot_count == VOLATILE {
        return Err(SqlError::not_modelled(
            "a statement of more than 30 subqueries and tables",
        ));
    }
    *slot_count += 1;
    Ok(*slot_count - 1)
}

impl<'a> Binder<'a> {
    pub fn new(catalog: Catalog<'a>) -> Binder<'a> {
        Binder {
            schema: catalog.schema,
            search_path: catalog.search_path.clone(),
            scopes: vec![Scope::default()],
            effects: Vec::new(),
            shared: Vec::new(),
            with_queries: Vec::new(),
            writes: None,
            table_locks: Vec::new(),
            parameters: 0,
            slot_count: 0,
            reads: 0,
            constant_slots: 0,
            locking_clause_count: 0,
            subquery_heading: String::new(),
        }
    }

    /// Brings NEW, OLD and the other variables of a trigger on `table` into the outermost scope.
    pub fn add_trigger_variables(&mut self, table: &Rc<Table>) {
        let rows = [("new", NEW), ("old", OLD)].map(|(name, slot)| Relation {
            qualified_only: true,
            ..Relation::from_table(table, name, slot)
        });
        let columns = build_columns(&TRIGGER_VARIABLES);
        let variables = Relation {
            name: String::new(),
            slot: VARIABLES,
            columns,
            table: None,
            qualified_only: false,
            merged_columns: Vec::new(),
        };
        self.scope()
            .relations
            .extend(rows.into_iter().chain([variables]));
        self.slot_count = VARIABLES + 1;
        self.constant_slots = (1 << self.slot_count) - 1;
    }

    pub fn get_catalog(&self) -> Catalog<'_> {
        Catalog {
            schema: self.schema,
            search_path: &self.search_path,
        }
    }

    pub fn scope(&mut self) -> &mut Scope {
        self.scopes
            .last_mut()
            .expect("the outermost scope is never left")
    }

    pub fn allocate_slot(&mut self) -> Fallible<Slot> {
        allocate_slot(&mut self.slot_count)
    }

    /// Binds a default, check or generation expression, in which only `relation` is visible.
    pub fn bind_stored_expression(
        &mut self,
        stored: &StoredExpression,
        relation: Option<Relation>,
    ) -> Fallible<Typed> {
        let scope = Scope {
            relations: relation.into_iter().collect(),
            ..Scope::default()
        };
        let scopes = std::mem::replace(&mut self.scopes, vec![scope]);
        let search_path = std::mem::replace(&mut self.search_path, stored.search_path.clone());
        let bound = self.expression(&stored.expr);
        (self.scopes, self.search_path) = (scopes, search_path);
        bound
    }

    /// Adds an effect that reads the outer slots `reads`, and returns its index.
    pub fn add_effect(&mut self, mut kind: EffectKind, reads: Slots) -> usize {
        let mut outer_columns = Vec::new();
        kind.visit_expressions(&mut |expr| {
            expr.visit_nodes(&mut |node| {
                let nested = node
                    .get_effect()
                    .map_or(&[][..], |it| &self.effects[it].outer_columns);
                let is_outer =
                    |it: &&Expr| matches!(it, Expr::Column(slot, _) if reads & 1 << slot != 0);
                outer_columns.extend(nested.iter().chain([node]).filter(is_outer).cloned());
            });
        });
        self.effects.push(Effect {
            kind,
            once: reads == 0,
            reads,
            outer_columns,
        });
        self.effects.len() - 1
    }

    /// Binds a query inside another. Also returns its columns and the outer slots that it reads.
    pub fn subquery(
        &mut self,
        query: &tree::Query,
        may_write: bool,
    ) -> Fallible<(Query, Vec<Column>, Slots)> {
        if !may_write && matches!(query.body, Body::Modify(_)) {
            return raise(
                "0A000",
                "WITH clause containing a data-modifying statement must be at the top level",
            );
        }
        let outer_slots = ((1 << self.slot_count) - 1) & !self.constant_slots;
        let earlier_reads = std::mem::take(&mut self.reads);
        let (query, columns) = self.bind_query(query, false)?;
        let reads = self.reads & outer_slots;
        self.reads = earlier_reads | reads;
        Ok((query, columns, reads))
    }

    /// Adds a query that a source will scan, and returns its index.
    pub fn add_shared(&mut self, query: Query, reads: Slots) -> usize {
        self.shared.push(Shared::new(query, reads));
        self.shared.len() - 1
    }

    fn bind_with_query(&mut self, with: &tree::WithQuery, may_write: bool) -> Fallible<WithQuery> {
        let (first_effect, locking_clause_count) = (self.effects.len(), self.locking_clause_count);
        let (query, mut columns, reads) = self.subquery(&with.query, may_write)?;
        rename_columns(&mut columns, &with.alias, "WITH query")?;
        let is_materialized = with.is_materialized
            || matches!(query, Query::Modify(_))
            || self.locking_clause_count > locking_clause_count
            || self.effects[first_effect..]
                .iter()
                .any(|it| it.reads & VOLATILE != 0);
        self.shared.push(Shared {
            is_with_query: true,
            is_materialized,
            reference_count: 0,
            ..Shared::new(query, reads)
        });
        Ok(WithQuery {
            name: with.alias.name.clone(),
            shared: self.shared.len() - 1,
            columns: with.query.returns_rows().then_some(columns),
        })
    }

    pub fn bind_query(
        &mut self,
        query: &tree::Query,
        is_outermost: bool,
    ) -> Fallible<(Query, Vec<Column>)> {
        let outer_count = self.with_queries.len();
        for with in &query.with {
            let name = &with.alias.name;
            if self.with_queries[outer_count..]
                .iter()
                .any(|it| it.name == *name)
            {
                return raise(
                    "42712",
                    format!("WITH query name \"{name}\" specified more than once"),
                );
            }
            let bound = self.bind_with_query(with, is_outermost)?;
            self.with_queries.push(bound);
        }
        self.scopes.push(Scope::default());
        let bound = match &query.body {
            Body::Select(select) => self.bind_select(select, !query.with.is_empty())?,
            Body::Values(rows) => self.bind_values(rows)?,
            Body::Modify(modify) => self.bind_modify(modify)?,
            Body::TriggerAssignment(column, value) => {
                (self.bind_trigger_assignment(column, value)?, Vec::new())
            }
        };
        self.scopes.pop();
        self.with_queries.truncate(outer_count);
        Ok(bound)
    }

    fn bind_values(&mut self, rows: &[Vec<tree::Expr>]) -> Fallible<(Query, Vec<Column>)> {
        let (mut bound_rows, mut columns) = (vec![Vec::new(); rows.len()], Vec::new());
        for index in 0..get_values_width(rows)? {
            let cells = rows.iter().map(|row| self.expression(&row[index]));
            let (cells, kind) = unify(cells.collect::<Fallible<_>>()?, "VALUES")?;
            bound_rows
                .iter_mut()
                .zip(cells)
                .for_each(|(row, cell)| row.push(cell));
            columns.push(Column {
                name: format!("column{}", index + 1),
                kind,
            });
        }
        Ok((Query::Values(bound_rows), columns))
    }

    fn bind_trigger_assignment(&mut self, name: &str, value: &tree::Expr) -> Fallible<Query> {
        let table = self.scopes[0].relations[NEW]
            .table
            .clone()
            .expect("NEW is a row of a table");
        let Some(column) = table.find_column(name) else {
            return raise("42703", format!("record \"new\" has no field \"{name}\""));
        };
        let mut row: Vec<_> = (0..table.columns.len())
            .map(|it| Expr::Column(NEW, it))
            .collect();
        // PL/pgSQL converts through text where SQL has no assignment cast.
        let value = self.expression(value)?;
        let through_text = Expr::Cast(Box::new(value.0.clone()), Type::Text);
        row[column] = assign(value, &table.columns[column])
            .or_else(|_| assign((through_text, Type::Unknown), &table.columns[column]))?;
        Ok(Query::Values(vec![row]))
    }

    /// The slots that an expression reads, with [`VOLATILE`] if it calls such a function.
    pub fn reads(&self, expr: &Expr) -> Slots {
        expr.get_read_slots(&self.effects)
    }
}

impl Shared {
    /// A subquery with one reader.
    pub(super) fn new(query: Query, reads: Slots) -> Shared {
        Shared {
            query,
            once: reads == 0,
            reads,
            is_with_query: false,
            is_materialized: false,
            reference_count: 1,
        }
    }
}

pub fn get_values_width(rows: &[Vec<tree::Expr>]) -> Fallible<usize> {
    let width = rows.first().map_or(0, Vec::len);
    match rows.iter().all(|row| row.len() == width) {
        true => Ok(width),
        false => raise("42601", "VALUES lists must all be the same length"),
    }
}
