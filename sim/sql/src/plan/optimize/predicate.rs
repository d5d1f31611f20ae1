//! Reasoning about conditions: constant folding, implication, and the rewrites that follow from them.

use super::Optimizer;
use crate::Datum;
use crate::error::Fallible;
use crate::execute::Bindings;
use crate::plan::binder::VOLATILE;
use crate::plan::{Access, Expr, Join, JoinKind, Slots};
use crate::syntax::tree::{Comparison, Operator};
use crate::types::Type;

impl Expr {
    pub(super) fn as_constant(&self) -> Option<&Datum> {
        match self {
            Expr::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn as_equality(&self) -> Option<[&Expr; 2]> {
        match self {
            Expr::Apply(Operator::Compare(Comparison::Equal), _, list) => {
                Some([&list[0], &list[1]])
            }
            _ => None,
        }
    }

    /// Whether it is NULL whenever the subexpressions that satisfy `is_null` are.
    fn propagates_null(&self, is_null: &dyn Fn(&Expr) -> bool) -> bool {
        use Operator::{Arithmetic, Compare, Concatenate, In, Not};
        is_null(self)
            || match self {
                Expr::Cast(..)
                | Expr::Apply(Compare(_) | Arithmetic(_) | Concatenate | Not, ..) => {
                    self.children().iter().any(|it| it.propagates_null(is_null))
                }
                Expr::Apply(In, _, list) => list[0].propagates_null(is_null),
                _ => false,
            }
    }

    /// Whether it cannot be true while the subexpressions that satisfy `is_null` are NULL.
    fn rejects_null(&self, is_null: &dyn Fn(&Expr) -> bool) -> bool {
        match self {
            Expr::Apply(Operator::And, _, list) => list.iter().any(|it| it.rejects_null(is_null)),
            Expr::Apply(Operator::Or, _, list) => list.iter().all(|it| it.rejects_null(is_null)),
            _ => self
                .as_not_null_test()
                .unwrap_or(self)
                .propagates_null(is_null),
        }
    }

    /// The operand of IS NOT NULL.
    fn as_not_null_test(&self) -> Option<&Expr> {
        match (self, self.children()) {
            (Expr::Apply(Operator::Not, ..), [Expr::Apply(Operator::IsNull, _, list)]) => {
                list.first()
            }
            _ => None,
        }
    }
}

/// Evaluates the constant parts of `expr`. As in PostgreSQL, an error in one is raised even if no
/// row needs its value, unless a constant operand of AND, OR, CASE or COALESCE makes it unreachable.
pub fn fold_constants(expr: &mut Expr) -> Fallible<()> {
    match expr {
        Expr::Apply(Operator::Case, _, list) => return fold_case(list),
        Expr::Apply(operator @ (Operator::And | Operator::Or | Operator::Coalesce), _, list) => {
            for (index, operand) in list.iter_mut().enumerate() {
                fold_constants(operand)?;
                match (*operator, operand.as_constant()) {
                    (_, None | Some(Datum::Null)) => {}
                    (Operator::Coalesce, _) if index > 0 => return Ok(()),
                    (Operator::And, Some(Datum::Bool(true)))
                    | (Operator::Or, Some(Datum::Bool(false))) => {}
                    _ => {
                        *expr = operand.clone();
                        return Ok(());
                    }
                }
            }
        }
        _ => expr
            .children_mut()
            .iter_mut()
            .try_for_each(fold_constants)?,
    }
    if matches!(expr, Expr::Cast(..) | Expr::Apply(..))
        && expr.children().iter().all(|it| it.as_constant().is_some())
    {
        *expr = Expr::Constant(Bindings::default().evaluate_immutable(expr)?);
    } else if expr.propagates_null(&|it| it.as_constant().is_some_and(Datum::is_null)) {
        *expr = Expr::Constant(Datum::Null);
    } else if let Some([operand, Expr::Constant(Datum::Bool(flag))]) = expr.as_equality() {
        *expr = if *flag {
            operand.clone()
        } else {
            Expr::Apply(Operator::Not, Type::Bool, vec![operand.clone()])
        };
    }
    Ok(())
}

/// Folds the operands of `Operator::Case` that can be reached.
fn fold_case(list: &mut [Expr]) -> Fallible<()> {
    let (value, rest) = list.split_first_mut().expect("CASE has a value");
    fold_constants(value)?;
    let (arms, otherwise) = rest.as_chunks_mut();
    for [candidate, result] in arms {
        fold_constants(candidate)?;
        match value.as_constant().zip(candidate.as_constant()) {
            Some((value, candidate)) if value == candidate && !value.is_null() => {
                return fold_constants(result);
            }
            Some(_) => {}
            None => fold_constants(result)?,
        }
    }
    fold_constants(&mut otherwise[0])
}

/// Whether `conditions`, all true, prove `goal`. This is a subset of PostgreSQL's `predtest.c`.
pub fn implies(conditions: &[Expr], goal: &Expr) -> bool {
    if let Expr::Apply(Operator::Or, _, alternatives) = goal
        && alternatives.iter().any(|it| implies(conditions, it))
    {
        return true;
    }
    conditions.iter().any(|condition| {
        if condition == goal
            || goal
                .as_not_null_test()
                .is_some_and(|operand| condition.rejects_null(&|it| it == operand))
        {
            return true;
        }
        // A condition that lists the values of a column proves whatever holds for each of them.
        let Expr::Apply(Operator::In | Operator::Compare(Comparison::Equal), _, list) = condition
        else {
            return false;
        };
        let Expr::Column(slot, column) = list[0] else {
            return false;
        };
        list[1..].iter().all(|value| {
            let mut instance = goal.clone();
            instance.replace_columns(slot, &|it| {
                if it == column {
                    value.clone()
                } else {
                    Expr::Column(slot, it)
                }
            });
            fold_constants(&mut instance).is_ok()
                && instance.as_constant().is_some_and(Datum::is_true)
        })
    })
}

impl Optimizer<'_> {
    /// Simplifies the structure of `join` as far as its conditions allow.
    pub(super) fn simplify_conditions(&self, join: &mut Join) {
        for condition in std::mem::take(&mut join.conditions) {
            condition.split_conjuncts(&mut join.conditions);
        }
        join.conditions
            .retain(|it| !it.as_constant().is_some_and(Datum::is_true));
        reduce_outer_joins(join);
        let level_slots = join.get_slots();
        for source in &mut join.sources {
            let outer_slots = level_slots & !source.get_slots();
            let Access::Join(nested) = &mut source.access else {
                continue;
            };
            let is_trivial = matches!(&nested.sources[..], [only] if only.kind == JoinKind::Inner);
            let is_join_condition =
                |it: &mut Expr| is_trivial || self.get_read_slots(it) & outer_slots != 0;
            source
                .on
                .extend(nested.conditions.extract_if(.., is_join_condition));
            if let Some(only) = nested.sources.pop_if(|_| is_trivial) {
                (source.slot, source.access) = (only.slot, only.access);
            }
        }
        if join.sources.len() > 1 {
            while self.propagate_constants(
                &join.conditions.clone(),
                &mut join.conditions,
                level_slots,
                level_slots,
            ) {}
            for source in &mut join.sources {
                let own_slots = source.get_slots();
                self.propagate_constants(&join.conditions, &mut source.on, level_slots, own_slots);
            }
        }
    }

    /// Given `a = constant` in `facts`, rewrites `a = b` in `conditions` as `b = constant`, where `b`
    /// is a column in `target_slots`. Returns whether anything changed.
    fn propagate_constants(
        &self,
        facts: &[Expr],
        conditions: &mut [Expr],
        level_slots: Slots,
        target_slots: Slots,
    ) -> bool {
        let is_constant = |expr: &Expr| self.get_read_slots(expr) & (level_slots | VOLATILE) == 0;
        let find_constant = |column: &Expr| {
            let sides = facts
                .iter()
                .filter_map(Expr::as_equality)
                .flat_map(|[left, right]| [(left, right), (right, left)]);
            sides
                .into_iter()
                .find(|(side, other)| *side == column && is_constant(other))
                .map(|it| it.1.clone())
        };
        let mut has_changed = false;
        for condition in conditions {
            let Some([left @ Expr::Column(..), right @ Expr::Column(..)]) = condition.as_equality()
            else {
                continue;
            };
            let derive = |(known, target): (&Expr, &Expr)| {
                let is_target =
                    !is_constant(known) && self.get_read_slots(target) & target_slots != 0;
                Some(vec![
                    target.clone(),
                    find_constant(known).filter(|_| is_target)?,
                ])
            };
            let derived = derive((left, right)).or_else(|| derive((right, left)));
            if let Some(operands) = derived {
                *condition =
                    Expr::Apply(Operator::Compare(Comparison::Equal), Type::Bool, operands);
                has_changed = true;
            }
        }
        has_changed
    }
}

/// Turns each left join into an inner join if a condition rejects its row of NULLs.
fn reduce_outer_joins(join: &mut Join) {
    for index in (0..join.sources.len()).rev() {
        let source = &mut join.sources[index];
        let slots = source.get_slots();
        let is_null = |expr: &Expr| matches!(expr, Expr::Column(slot, _) if slots & 1 << slot != 0);
        if source.kind == JoinKind::Left
            && join.conditions.iter().any(|it| it.rejects_null(&is_null))
        {
            source.kind = JoinKind::Inner;
            join.conditions.append(&mut source.on);
            if let Access::Join(nested) = &mut source.access {
                let nested = std::mem::take(nested);
                join.conditions.extend(nested.conditions);
                join.sources.splice(index..=index, nested.sources);
            }
        }
    }
}
