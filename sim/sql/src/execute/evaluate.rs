//! Evaluates expressions, without ever waiting.
//!
//! On reaching an effect whose value is not known, evaluation stops and asks for it. The caller
//! performs the effect and starts again, so effects happen in order and only if they are reached.

use smallvec::SmallVec;

use crate::error::{Fallible, SqlError, raise};
use crate::plan::{Expr, Slot};
use crate::storage::{Heap, Tid};
use crate::syntax::tree::{Arithmetic, Comparison, Operator};
use crate::types::{Row, check_value_length};
use crate::{Datum, Type};

/// What a slot holds. No row means a row of NULLs.
#[derive(Clone, Default)]
pub struct Current {
    pub row: Option<Row>,
    pub tid: Tid,
    pub ctid: Datum,
}

impl Current {
    pub fn stored(heap: &Heap, tid: Tid, row: Row) -> Current {
        Current {
            row: Some(row),
            tid,
            ctid: heap.ctid(tid),
        }
    }
}

impl From<Row> for Current {
    fn from(row: Row) -> Current {
        Current {
            row: Some(row),
            ..Current::default()
        }
    }
}

/// The value of an effect, or the sorted values of a set.
pub type Known = SmallVec<[Datum; 1]>;

#[derive(Clone, Copy, Default)]
pub struct Bindings<'a> {
    pub parameters: &'a [Datum],
    pub slots: &'a [Current],
    pub effects: &'a [Option<Known>],
}

pub enum Stop {
    Needs(usize),
    Error(Box<SqlError>),
}

impl From<SqlError> for Stop {
    fn from(error: SqlError) -> Stop {
        Stop::Error(Box::new(error))
    }
}

type Evaluated = Result<Datum, Stop>;

impl Bindings<'_> {
    #[inline]
    pub fn evaluate(&self, expr: &Expr) -> Evaluated {
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Column(slot, column) => Ok(self.slots[*slot]
                .row
                .as_ref()
                .map_or(Datum::Null, |it| it[*column].clone())),
            _ => self.compound(expr),
        }
    }

    /// Evaluates an expression that has no effects.
    pub fn evaluate_immutable(&self, expr: &Expr) -> Fallible<Datum> {
        self.evaluate(expr).map_err(|stop| match stop {
            Stop::Error(error) => *error,
            Stop::Needs(effect) => unreachable!("an immutable expression needs effect {effect}"),
        })
    }

    fn compound(&self, expr: &Expr) -> Evaluated {
        let known = |effect: usize| self.effects[effect].as_ref().ok_or(Stop::Needs(effect));
        Ok(match expr {
            Expr::Constant(_) | Expr::Column(..) => return self.evaluate(expr),
            Expr::Parameter(number) => self.parameters[*number].clone(),
            Expr::Ctid(slot) => self.slots[*slot].ctid.clone(),
            Expr::Cast(inner, to) => self.evaluate(inner)?.cast(*to)?,
            Expr::Apply(operator, kind, list) => return self.apply(*operator, *kind, list),
            Expr::Effect(effect) => known(*effect)?[0].clone(),
            Expr::InSet(value, effect) => match (self.evaluate(value)?, known(*effect)?) {
                (Datum::Null, set) if !set.is_empty() => Datum::Null,
                (value, set) if set.binary_search(&value).is_ok() => true.into(),
                (_, set) if set.last() == Some(&Datum::Null) => Datum::Null,
                _ => false.into(),
            },
        })
    }

    fn apply(&self, operator: Operator, kind: Type, list: &[Expr]) -> Evaluated {
        let values = list.iter().map(|it| self.evaluate(it));
        match operator {
            Operator::And => settle(values, false),
            Operator::Or => settle(values, true),
            Operator::In => {
                let value = self.evaluate(&list[0])?;
                let equal = |other: Datum| match value.is_null() || other.is_null() {
                    true => Datum::Null,
                    false => (value == other).into(),
                };
                settle(values.skip(1).map(|it| it.map(equal)), true)
            }
            Operator::Case => {
                let (value, (arms, otherwise)) = (self.evaluate(&list[0])?, list[1..].as_chunks());
                for [other, result] in arms {
                    if self.evaluate(other)? == value && !value.is_null() {
                        return self.evaluate(result);
                    }
                }
                self.evaluate(&otherwise[0])
            }
            Operator::Coalesce | Operator::Greatest | Operator::Least => {
                let mut present = values.filter(|it| !matches!(it, Ok(Datum::Null)));
                let first = present.next().unwrap_or(Ok(Datum::Null))?;
                match operator {
                    Operator::Greatest => present.try_fold(first, |best, it| Ok(it?.max(best))),
                    Operator::Least => present.try_fold(first, |best, it| Ok(best.min(it?))),
                    _ => Ok(first),
                }
            }
            Operator::Array => Ok(values.collect::<Result<Vec<_>, _>>()?.into()),
            Operator::Routine(routine) => {
                Ok(routine.call(&values.collect::<Result<SmallVec<[_; 2]>, _>>()?)?)
            }
            Operator::Quantified { comparison, is_all } => {
                let (value, array) = (self.evaluate(&list[0])?, self.evaluate(&list[1])?);
                array.as_array().map_or(Ok(Datum::Null), |elements| {
                    let results = elements
                        .iter()
                        .map(|it| Ok(compare(comparison, &value, it)));
                    settle(results, !is_all)
                })
            }
            _ => match list {
                [left, right] => Ok(binary(
                    operator,
                    kind,
                    self.evaluate(left)?,
                    self.evaluate(right)?,
                )?),
                _ => Ok(unary(operator, kind, self.evaluate(&list[0])?)?),
            },
        }
    }

    /// The expression as a condition on any row in `slot`, whose columns become its parameters.
    /// There is none if it has an effect.
    pub fn close(&self, expr: &Expr, slot: Slot) -> Option<Expr> {
        Some(match expr {
            Expr::Column(own, column) if *own == slot => Expr::Parameter(*column),
            Expr::Constant(_) | Expr::Parameter(_) | Expr::Column(..) => {
                Expr::Constant(self.evaluate(expr).ok()?)
            }
            Expr::Cast(inner, to) => Expr::Cast(Box::new(self.close(inner, slot)?), *to),
            Expr::Apply(operator, kind, list) => Expr::Apply(
                *operator,
                *kind,
                list.iter()
                    .map(|it| self.close(it, slot))
                    .collect::<Option<_>>()?,
            ),
            Expr::Ctid(_) | Expr::Effect(_) | Expr::InSet(..) => return None,
        })
    }
}

/// Three-valued AND or OR, which stops at the first value that is `decisive`.
fn settle(values: impl Iterator<Item = Evaluated>, decisive: bool) -> Evaluated {
    let mut result = Datum::Bool(!decisive);
    for value in values {
        match value? {
            Datum::Bool(flag) if flag == decisive => return Ok(flag.into()),
            Datum::Null => result = Datum::Null,
            _ => {}
        }
    }
    Ok(result)
}

fn mistyped() -> SqlError {
    SqlError::new("42P18", "could not determine data type of parameter")
}

fn unary(operator: Operator, kind: Type, value: Datum) -> Fallible<Datum> {
    Ok(match (operator, value) {
        (Operator::IsNull, value) => value.is_null().into(),
        (Operator::Collect(collector), inputs) => collector.finish(kind, &inputs)?,
        (_, Datum::Null) => Datum::Null,
        (Operator::Not, Datum::Bool(flag)) => (!flag).into(),
        (Operator::Truncate, value) => value.truncate(kind),
        _ => return Err(mistyped()),
    })
}

#[inline]
fn binary(operator: Operator, kind: Type, left: Datum, right: Datum) -> Fallible<Datum> {
    Ok(match (operator, &left, &right) {
        (Operator::IsDistinct, ..) => (left != right).into(),
        (Operator::NullIf, ..) if left == right => Datum::Null,
        (Operator::NullIf, ..) => left,
        (Operator::Compare(comparison), ..) => compare(comparison, &left, &right),
        (_, Datum::Null, _) | (_, _, Datum::Null) => Datum::Null,
        (Operator::Arithmetic(arithmetic), Datum::Int(a), Datum::Int(b)) => {
            kind.fit(match arithmetic {
                Arithmetic::Add => a.checked_add(*b),
                Arithmetic::Subtract => a.checked_sub(*b),
                Arithmetic::Multiply => a.checked_mul(*b),
                _ if *b == 0 => return raise("22012", "division by zero"),
                Arithmetic::Divide => a.checked_div(*b),
                Arithmetic::Remainder => Some(a.wrapping_rem(*b)),
            })?
        }
        (Operator::Concatenate, Datum::Text(a), Datum::Text(b)) => {
            check_value_length(a.len() + b.len())?;
            Datum::Text([&**a, b].concat().into())
        }
        (Operator::Concatenate, Datum::Bytes(a), Datum::Bytes(b)) => {
            check_value_length(a.len() + b.len())?;
            Datum::Bytes([&**a, b].concat().into())
        }
        _ => return Err(mistyped()),
    })
}

#[inline]
fn compare(comparison: Comparison, left: &Datum, right: &Datum) -> Datum {
    let ordering = match (left, right) {
        (Datum::Int(left), Datum::Int(right)) => left.cmp(right),
        (Datum::Null, _) | (_, Datum::Null) => return Datum::Null,
        _ => left.cmp(right),
    };
    Datum::Bool(match comparison {
        Comparison::Equal => ordering.is_eq(),
        Comparison::NotEqual => ordering.is_ne(),
        Comparison::Less => ordering.is_lt(),
        Comparison::AtMost => ordering.is_le(),
        Comparison::Greater => ordering.is_gt(),
        Comparison::AtLeast => ordering.is_ge(),
    })
}
