//! One run of a plan: its slots, and the effects and shared rows that it has worked out so far.

use std::pin::Pin;

use smallvec::{SmallVec, smallvec};

use super::evaluate::{Bindings, Current, Known, Stop};
use super::modify::Modification;
use super::select::Cursor;
use super::trigger::TriggerFrame;
use super::{Backend, Firing};
use crate::Datum;
use crate::error::{Fallible, SqlError, raise};
use crate::plan::{EffectKind, Expr, NEW, OLD, Plan, Query, VARIABLES};
use crate::storage::Snapshot;
use crate::types::Row;

/// The most rows that a query gives, sorts or inserts.
const MAX_ROW_COUNT: usize = 1_000_000;

pub type Boxed<'a, T> = Pin<Box<dyn Future<Output = Fallible<T>> + 'a>>;

pub struct Run<'a> {
    pub backend: &'a Backend,
    pub plan: &'a Plan,
    pub snapshot: Snapshot,
    /// In a foreign key's action, the transaction's snapshot, which must see each row that it changes.
    pub crosscheck: Option<Snapshot>,
    /// The depth of the triggers that it fires.
    pub trigger_depth: u32,
    pub slots: SmallVec<[Current; 4]>,
    /// The AFTER triggers that its changes have queued.
    pub firings: Vec<Firing>,
    parameters: &'a [Datum],
    effects: Vec<Option<Known>>,
    shared: Vec<Option<SharedRows<'a>>>,
}

/// The rows so far of a WITH query or a subquery in FROM. It runs only as far as it is read.
struct SharedRows<'a> {
    rows: Vec<Row>,
    /// `None` once it has run to its end.
    producer: Option<Producer<'a>>,
}

enum Producer<'a> {
    Reader(Box<Cursor<'a>>),
    Writer(Box<Modification<'a>>),
}

pub fn limit_rows(count: usize) -> Fallible<()> {
    match count <= MAX_ROW_COUNT {
        true => Ok(()),
        false => Err(SqlError::not_modelled(format!(
            "more than {MAX_ROW_COUNT} rows in one query"
        ))),
    }
}

impl<'a> Run<'a> {
    pub fn new(
        backend: &'a Backend,
        plan: &'a Plan,
        parameters: &'a [Datum],
        snapshot: Snapshot,
        frame: Option<&TriggerFrame>,
    ) -> Run<'a> {
        let mut slots: SmallVec<[Current; 4]> =
            (0..plan.slots).map(|_| Current::default()).collect();
        if let Some(frame) = frame {
            (slots[NEW].row, slots[OLD].row) = (frame.new.clone(), frame.old.clone());
            slots[VARIABLES].row = frame.variables.clone();
        }
        let (effects, shared) = (
            vec![None; plan.effects.len()],
            plan.shared.iter().map(|_| None).collect(),
        );
        Run {
            backend,
            plan,
            snapshot,
            crosscheck: None,
            trigger_depth: frame.map_or(0, |it| it.depth + 1),
            slots,
            firings: Vec::new(),
            parameters,
            effects,
            shared,
        }
    }

    /// Runs the whole plan, and gives its rows.
    pub async fn finish(&mut self) -> Fallible<Vec<Vec<Datum>>> {
        let plan = self.plan;
        let rows = self.rows(&plan.root, usize::MAX).await?;
        // A WITH query that writes runs to its end, however much of it has been read.
        for (index, shared) in plan.shared.iter().enumerate().rev() {
            if matches!(shared.query, Query::Modify(_)) {
                self.open_shared(index);
                Box::pin(self.read_shared_row(index, usize::MAX)).await?;
            }
        }
        Ok(rows)
    }

    #[inline]
    pub fn bindings(&self) -> Bindings<'_> {
        Bindings {
            parameters: self.parameters,
            slots: &self.slots,
            effects: &self.effects,
        }
    }

    #[inline]
    pub async fn value(&mut self, expr: &Expr) -> Fallible<Datum> {
        match self.bindings().evaluate(expr) {
            Ok(value) => Ok(value),
            Err(Stop::Error(error)) => Err(*error),
            Err(Stop::Needs(_)) => self.value_with_effects(expr).await,
        }
    }

    pub async fn values(&mut self, list: &[Expr]) -> Fallible<Vec<Datum>> {
        let mut values = Vec::with_capacity(list.len());
        for expr in list {
            values.push(match self.bindings().evaluate(expr) {
                Ok(value) => value,
                Err(_) => self.value_with_effects(expr).await?,
            });
        }
        Ok(values)
    }

    /// Whether all of `conditions` are true.
    #[inline]
    pub async fn all(&mut self, conditions: &[Expr]) -> Fallible<bool> {
        for condition in conditions {
            let value = match self.bindings().evaluate(condition) {
                Ok(value) => value,
                Err(_) => self.value_with_effects(condition).await?,
            };
            if !value.is_true() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Evaluates `expr` again from its start, performing each effect that it needs.
    fn value_with_effects<'b>(&'b mut self, expr: &'b Expr) -> Boxed<'b, Datum> {
        Box::pin(async move {
            let (plan, mut performed) = (self.plan, SmallVec::<[usize; 4]>::new());
            let value = loop {
                match self.bindings().evaluate(expr) {
                    Ok(value) => break value,
                    Err(Stop::Error(error)) => return Err(*error),
                    Err(Stop::Needs(effect)) => {
                        self.effects[effect] =
                            Some(self.perform(&plan.effects[effect].kind).await?);
                        performed.push(effect);
                    }
                }
            };
            for effect in performed.into_iter().filter(|it| !plan.effects[*it].once) {
                self.effects[effect] = None;
            }
            Ok(value)
        })
    }

    async fn perform(&mut self, effect: &'a EffectKind) -> Fallible<Known> {
        let value = match effect {
            EffectKind::Exists(query) => (!self.rows(query, 1).await?.is_empty()).into(),
            EffectKind::Scalar(query) => match &self.rows(query, 2).await?[..] {
                [] => Datum::Null,
                [row] => row[0].clone(),
                _ => {
                    return raise(
                        "21000",
                        "more than one row returned by a subquery used as an expression",
                    );
                }
            },
            EffectKind::Set(query) => {
                let mut set: Known = self
                    .rows(query, usize::MAX)
                    .await?
                    .into_iter()
                    .flatten()
                    .collect();
                set.sort_unstable();
                return Ok(set);
            }
            EffectKind::Sequence(function, sequence, arguments) => {
                let arguments = self.values(arguments).await?;
                self.backend
                    .call_sequence_function(*function, *sequence, &arguments)
                    .await?
            }
            EffectKind::Server(function, arguments) => {
                let arguments = self.values(arguments).await?;
                self.backend
                    .call(*function, &arguments, self.snapshot)
                    .await?
            }
        };
        Ok(smallvec![value])
    }

    /// Runs a query until it has given this many rows. One that writes always runs to its end.
    fn rows<'b>(&'b mut self, query: &'a Query, max_count: usize) -> Boxed<'b, Vec<Vec<Datum>>> {
        if let Query::Modify(modify) = query {
            return Box::pin(async move {
                let (mut modification, mut rows) = (Modification::new(modify), Vec::new());
                while let Some(row) = modification.next(self).await? {
                    rows.push(row);
                    limit_rows(rows.len())?;
                }
                Ok(rows)
            });
        }
        Box::pin(async move {
            let (mut cursor, mut rows) = (Cursor::new(query), Vec::new());
            while rows.len() < max_count {
                let Some(row) = cursor.next(self).await? else {
                    break;
                };
                rows.push(row);
                limit_rows(rows.len())?;
            }
            Ok(rows)
        })
    }

    /// Starts the shared query `index`, unless its rows so far still serve.
    pub fn open_shared(&mut self, index: usize) {
        let shared = &self.plan.shared[index];
        let producer = match &shared.query {
            Query::Modify(_) if self.shared[index].is_some() => return,
            _ if self.shared[index].is_some() && shared.once => return,
            Query::Modify(modify) => Producer::Writer(Box::new(Modification::new(modify))),
            query => Producer::Reader(Box::new(Cursor::new(query))),
        };
        self.shared[index] = Some(SharedRows {
            rows: Vec::new(),
            producer: Some(producer),
        });
    }

    /// The row at `row_index` of the shared query `index`, which has been opened.
    pub async fn read_shared_row(
        &mut self,
        index: usize,
        row_index: usize,
    ) -> Fallible<Option<Row>> {
        let mut shared = self.shared[index].take().expect("no query reads itself");
        while shared.rows.len() <= row_index
            && let Some(producer) = &mut shared.producer
        {
            let row = match producer {
                Producer::Reader(cursor) => Box::pin(cursor.next(self)).await?,
                Producer::Writer(modification) => Box::pin(modification.next(self)).await?,
            };
            match row {
                Some(row) => shared.rows.push(row.into()),
                None => shared.producer = None,
            }
            limit_rows(shared.rows.len())?;
        }
        Ok(self.shared[index]
            .insert(shared)
            .rows
            .get(row_index)
            .cloned())
    }
}
