//! Traversals of expressions and queries. None of them enters an effect or a shared query.

use super::binder::VOLATILE;
use super::{
    Access, Change, Effect, EffectKind, Expr, Join, MergeAction, Modify, Query, Slot, Slots, Source,
};
use crate::syntax::tree::Operator;

type Visitor<'a> = dyn FnMut(&mut Expr) + 'a;

impl Expr {
    pub fn children(&self) -> &[Expr] {
        match self {
            Expr::Cast(inner, _) | Expr::InSet(inner, _) => std::slice::from_ref(inner),
            Expr::Apply(_, _, list) => list,
            _ => &[],
        }
    }

    pub fn children_mut(&mut self) -> &mut [Expr] {
        match self {
            Expr::Cast(inner, _) | Expr::InSet(inner, _) => std::slice::from_mut(inner),
            Expr::Apply(_, _, list) => list,
            _ => &mut [],
        }
    }

    /// Calls `visit` on this expression and on every one inside it.
    pub fn visit_nodes(&self, visit: &mut dyn FnMut(&Expr)) {
        visit(self);
        self.children().iter().for_each(|it| it.visit_nodes(visit));
    }

    /// The effect that this node evaluates, if any.
    pub fn get_effect(&self) -> Option<usize> {
        match self {
            Expr::Effect(effect) | Expr::InSet(_, effect) => Some(*effect),
            _ => None,
        }
    }

    /// The slots that it reads, with `VOLATILE` if it calls a volatile function.
    pub fn get_read_slots(&self, effects: &[Effect]) -> Slots {
        let own_slots = match self {
            Expr::Column(slot, _) | Expr::Ctid(slot) => 1 << slot,
            _ => self.get_effect().map_or(0, |it| effects[it].reads),
        };
        self.children()
            .iter()
            .fold(own_slots, |slots, it| slots | it.get_read_slots(effects))
    }

    pub fn is_volatile(&self, effects: &[Effect]) -> bool {
        self.get_read_slots(effects) & VOLATILE != 0
    }

    /// Replaces each column of `slot` with what `get_replacement` returns for its index.
    pub fn replace_columns(&mut self, slot: Slot, get_replacement: &dyn Fn(usize) -> Expr) {
        match self {
            Expr::Column(own_slot, column) if *own_slot == slot => *self = get_replacement(*column),
            _ => self
                .children_mut()
                .iter_mut()
                .for_each(|it| it.replace_columns(slot, get_replacement)),
        }
    }

    /// Copies an expression of an index definition, to read its row from `slot`.
    pub fn move_to_slot(&self, slot: Slot) -> Expr {
        let mut moved = self.clone();
        moved.replace_columns(0, &|column| Expr::Column(slot, column));
        moved
    }

    /// Appends the operands of a tree of ANDs to `conjuncts`.
    pub fn split_conjuncts(self, conjuncts: &mut Vec<Expr>) {
        match self {
            Expr::Apply(Operator::And, _, list) => list
                .into_iter()
                .for_each(|it| it.split_conjuncts(conjuncts)),
            other => conjuncts.push(other),
        }
    }
}

impl Source {
    /// The slots that it fills.
    pub fn get_slots(&self) -> Slots {
        self.access
            .get_join()
            .map_or(1 << self.slot, Join::get_slots)
    }

    pub fn visit_expressions(&mut self, visit: &mut Visitor) {
        match &mut self.access {
            Access::Series(first, last) => [first, last].into_iter().for_each(&mut *visit),
            Access::Unnest(arrays) => arrays.iter_mut().for_each(&mut *visit),
            Access::Join(join) => join.visit_expressions(visit),
            Access::Buffered(buffered) => buffered.join.visit_expressions(visit),
            // A scan's path only copies parts of the conditions.
            Access::Table(_) | Access::Shared(_) | Access::AdvisoryLocks => {}
        }
        self.on.iter_mut().chain(&mut self.filter).for_each(visit);
    }
}

impl Access {
    /// The join inside it, if it has one.
    pub fn get_join(&self) -> Option<&Join> {
        match self {
            Access::Join(join) => Some(join),
            Access::Buffered(buffered) => Some(&buffered.join),
            _ => None,
        }
    }
}

impl Join {
    pub fn get_slots(&self) -> Slots {
        self.sources
            .iter()
            .fold(0, |slots, it| slots | it.get_slots())
    }

    pub fn visit_expressions(&mut self, visit: &mut Visitor) {
        self.conditions.iter_mut().for_each(&mut *visit);
        self.sources
            .iter_mut()
            .for_each(|it| it.visit_expressions(visit));
    }

    /// Calls `visit` on each source that is not itself a join, at any depth.
    pub fn visit_leaves(&self, visit: &mut dyn FnMut(&Source)) {
        for source in &self.sources {
            match source.access.get_join() {
                Some(join) => join.visit_leaves(visit),
                None => visit(source),
            }
        }
    }
}

impl Modify {
    fn visit_expressions(&mut self, visit: &mut Visitor) {
        self.from.visit_expressions(visit);
        match &mut self.change {
            Change::Insert { values, conflict } => {
                values.iter_mut().for_each(&mut *visit);
                for upsert in conflict.iter_mut().flat_map(|it| &mut it.update) {
                    upsert
                        .values
                        .iter_mut()
                        .chain(&mut upsert.filter)
                        .for_each(&mut *visit);
                }
            }
            Change::Update(values) => values.iter_mut().for_each(&mut *visit),
            Change::Delete => {}
            Change::Merge(clauses) => {
                for clause in clauses {
                    clause.conditions.iter_mut().for_each(&mut *visit);
                    if let MergeAction::Insert(values) | MergeAction::Update(values) =
                        &mut clause.action
                    {
                        values.iter_mut().for_each(&mut *visit);
                    }
                }
            }
        }
        let generated = self.generated.iter_mut().map(|it| &mut it.1);
        generated
            .chain(&mut self.checks)
            .chain(&mut self.returning)
            .for_each(visit);
    }
}

impl Query {
    pub fn get_join_mut(&mut self) -> Option<&mut Join> {
        match self {
            Query::Select(select) => Some(&mut select.from),
            Query::Modify(modify) => Some(&mut modify.from),
            Query::Values(_) => None,
        }
    }

    pub fn visit_expressions(&mut self, visit: &mut Visitor) {
        match self {
            Query::Values(rows) => rows.iter_mut().flatten().for_each(visit),
            Query::Modify(modify) => modify.visit_expressions(visit),
            Query::Select(select) => {
                select.from.visit_expressions(visit);
                if let Some(grouping) = &mut select.grouping {
                    let inputs = grouping.aggregates.iter_mut().map(|it| &mut it.2);
                    inputs
                        .chain(&mut grouping.keys)
                        .chain(&mut grouping.having)
                        .for_each(&mut *visit);
                }
                let keys = select.order.iter_mut().map(|it| &mut it.0);
                keys.chain(&mut select.outputs)
                    .chain(&mut select.limit)
                    .chain(&mut select.offset)
                    .for_each(visit);
            }
        }
    }
}

impl EffectKind {
    pub fn get_query_mut(&mut self) -> Option<&mut Query> {
        match self {
            EffectKind::Scalar(query) | EffectKind::Exists(query) | EffectKind::Set(query) => {
                Some(query)
            }
            _ => None,
        }
    }

    pub fn visit_expressions(&mut self, visit: &mut Visitor) {
        match self {
            EffectKind::Scalar(query) | EffectKind::Exists(query) | EffectKind::Set(query) => {
                query.visit_expressions(visit)
            }
            EffectKind::Sequence(_, _, arguments) | EffectKind::Server(_, arguments) => {
                arguments.iter_mut().for_each(visit)
            }
        }
    }
}

/// The members of a set of slots, in ascending order.
pub fn list_slots(mut slots: Slots) -> impl Iterator<Item = Slot> {
    std::iter::from_fn(move || {
        let slot = (slots != 0).then(|| slots.trailing_zeros() as Slot)?;
        slots &= slots - 1;
        Some(slot)
    })
}
