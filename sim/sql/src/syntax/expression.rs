//! Lowers `sqlparser`'s expressions.

use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::call::{lower_call, lower_keyword_call};
use super::tree::{Arithmetic, Comparison, Expr, Function, Operator, TypeName};
use super::type_name::lower_type;
use super::words::identifier;
use super::{Parsed, query, raise_syntax_error, refuse};
use crate::{Datum, Type};

/// PostgreSQL's protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = 65_535;

/// The binary operators that are resolved by their symbol.
const NAMED_OPERATORS: [&str; 17] = [
    "->", "->>", "#>", "#>>", "#-", "@>", "<@", "?", "?|", "?&", "&&", "&", "|", "~~", "~~*",
    "!~~", "!~~*",
];

pub fn lower(expr: &ast::Expr) -> Parsed<Expr> {
    use ast::Expr as Ast;
    let truth = |inner: &Ast, truth: bool| {
        let literal = Expr::Literal(truth.into(), Type::Bool);
        Parsed::Ok(Expr::Operator(
            Operator::IsDistinct,
            vec![lower(inner)?, literal],
        ))
    };
    Ok(match expr {
        Ast::Nested(inner) => lower(inner)?,
        Ast::Value(value) => literal(&value.value, "")?,
        Ast::Identifier(name) => match identifier(name) {
            word if word == "default" && name.quote_style.is_none() => Expr::Default,
            word if word == "current_schema" && name.quote_style.is_none() => {
                Expr::Call(word, Function::CurrentSchema, Vec::new())
            }
            name => Expr::Column(None, name),
        },
        Ast::CompoundIdentifier(parts) => match &parts[..] {
            [relation, name] | [_, relation, name] => {
                Expr::Column(Some(identifier(relation)), identifier(name))
            }
            _ => return refuse(format!("the name {expr}")),
        },
        Ast::CompoundFieldAccess { root, access_chain } => {
            match lower_subscript(root, access_chain)? {
                Some(element) => element,
                None => return refuse(format!("the expression {expr}")),
            }
        }
        Ast::IsNull(inner) => apply(Operator::IsNull, &[inner])?,
        Ast::IsNotNull(inner) => not(true, apply(Operator::IsNull, &[inner])?),
        Ast::IsTrue(inner) => not(true, truth(inner, true)?),
        Ast::IsNotTrue(inner) => truth(inner, true)?,
        Ast::IsFalse(inner) => not(true, truth(inner, false)?),
        Ast::IsNotFalse(inner) => truth(inner, false)?,
        Ast::IsDistinctFrom(left, right) => apply(Operator::IsDistinct, &[left, right])?,
        Ast::IsNotDistinctFrom(left, right) => {
            not(true, apply(Operator::IsDistinct, &[left, right])?)
        }
        Ast::UnaryOp { op, expr } => unary(op, expr)?,
        // Comparisons do not associate.
        Ast::BinaryOp { left, op, .. }
            if is_comparison(op)
                && matches!(&**left, Ast::BinaryOp { op, .. } if is_comparison(op)) =>
        {
            return raise_syntax_error(format!("syntax error at or near \"{op}\""));
        }
        Ast::BinaryOp { left, op, right } => apply(binary(op)?, &[left, right])?,
        Ast::Between { expr, .. } if matches!(**expr, Ast::Between { .. }) => {
            return refuse("BETWEEN on BETWEEN without brackets");
        }
        Ast::Between {
            expr,
            negated,
            low,
            high,
        } => not(
            *negated,
            Expr::Between(Box::new([lower(expr)?, lower(low)?, lower(high)?])),
        ),
        Ast::In {
            expr,
            target,
            negated,
            global: false,
        } => not(*negated, member(expr, target)?),
        Ast::Cast {
            kind: ast::CastKind::Cast | ast::CastKind::DoubleColon,
            expr,
            data_type: to,
            format: None,
        } => Expr::Cast(Box::new(lower(expr)?), lower_type(to)?),
        Ast::TypedString(typed) => {
            let text = Box::new(literal(&typed.value.value, "")?);
            match lower_type(&typed.data_type)? {
                // Here, unlike in a cast, a bare `char` has no length.
                TypeName::Builtin(Type::Char(Some(1))) => {
                    return refuse(format!("the literal {expr}"));
                }
                to => Expr::Cast(text, to),
            }
        }
        Ast::Interval(interval) => lower_interval(interval)?,
        Ast::Array(array) if array.named => {
            Expr::Operator(Operator::Array, lower_all(&array.elem)?)
        }
        Ast::Tuple(fields) => Expr::Operator(Operator::Row, lower_all(fields)?),
        Ast::AnyOp {
            left,
            compare_op,
            right,
            ..
        } => lower_quantified([left, right], compare_op, false)?,
        Ast::AllOp {
            left,
            compare_op,
            right,
        } => lower_quantified([left, right], compare_op, true)?,
        Ast::Like {
            negated,
            any: false,
            expr,
            pattern,
            escape_char,
        } if is_default_escape(escape_char.as_deref()) => apply(
            Operator::Named(if *negated { "!~~" } else { "~~" }),
            &[expr, pattern],
        )?,
        Ast::ILike {
            negated,
            any: false,
            expr,
            pattern,
            escape_char,
        } if is_default_escape(escape_char.as_deref()) => apply(
            Operator::Named(if *negated { "!~~*" } else { "~~*" }),
            &[expr, pattern],
        )?,
        Ast::Case {
            operand,
            conditions,
            else_result,
            ..
        } => case(operand.as_deref(), conditions, else_result.as_deref())?,
        Ast::Exists { subquery, negated } => {
            not(*negated, Expr::Exists(Box::new(query::lower(subquery)?)))
        }
        Ast::Subquery(subquery) => Expr::Scalar(Box::new(query::lower(subquery)?)),
        Ast::Function(function) => lower_call(function)?,
        other => lower_keyword_call(other)?,
    })
}

pub fn lower_all(list: &[ast::Expr]) -> Parsed<Vec<Expr>> {
    list.iter().map(lower).collect()
}

pub fn lower_some(expr: Option<&ast::Expr>) -> Parsed<Option<Expr>> {
    expr.map(lower).transpose()
}

pub fn build_cast(expr: Expr, to: Type) -> Expr {
    Expr::Cast(Box::new(expr), TypeName::Builtin(to))
}

pub fn build_text_literal(text: &str) -> Expr {
    Expr::Literal(text.into(), Type::Unknown)
}

fn is_comparison(operator: &BinaryOperator) -> bool {
    matches!(binary(operator), Ok(Operator::Compare(_)))
}

fn is_default_escape(escape: Option<&ast::Expr>) -> bool {
    escape.is_none_or(|escape| escape.to_string() == r"'\'")
}

fn apply(operator: Operator, arguments: &[&ast::Expr]) -> Parsed<Expr> {
    let arguments = arguments.iter().map(|it| lower(it));
    Ok(Expr::Operator(operator, arguments.collect::<Parsed<_>>()?))
}

fn not(negated: bool, expr: Expr) -> Expr {
    if negated {
        Expr::Operator(Operator::Not, vec![expr])
    } else {
        expr
    }
}

fn literal(value: &ast::Value, sign: &str) -> Parsed<Expr> {
    use ast::Value::*;
    Ok(match value {
        Number(digits, false) => match format!("{sign}{digits}").parse::<i64>() {
            Ok(number) if i32::try_from(number).is_ok() => Expr::Literal(number.into(), Type::Int4),
            Ok(number) => Expr::Literal(number.into(), Type::Int8),
            Err(_) => {
                let kind = Type::Numeric(None);
                match Datum::from(format!("{sign}{digits}")).cast(kind) {
                    Ok(number) => Expr::Literal(number, kind),
                    Err(_) => return refuse(format!("the number {digits}")),
                }
            }
        },
        SingleQuotedString(text) | EscapedStringLiteral(text) => {
            Expr::Literal(text.as_str().into(), Type::Unknown)
        }
        DollarQuotedString(text) => Expr::Literal(text.value.as_str().into(), Type::Unknown),
        Boolean(flag) => Expr::Literal((*flag).into(), Type::Bool),
        Null => Expr::Literal(Datum::Null, Type::Unknown),
        Placeholder(name) => match name.strip_prefix('$').and_then(|it| it.parse().ok()) {
            Some(number @ 1..=MAX_PARAMETERS) => Expr::Parameter(number - 1),
            _ => return refuse(format!("the parameter {name}")),
        },
        other => return refuse(format!("the literal {other}")),
    })
}

fn unary(operator: &UnaryOperator, operand: &ast::Expr) -> Parsed<Expr> {
    let symbol = match operator {
        UnaryOperator::Not => return apply(Operator::Not, &[operand]),
        UnaryOperator::Minus => "-",
        UnaryOperator::Plus => "+",
        other => return refuse(format!("the operator {other}")),
    };
    // The sign is part of a number, even one in parentheses, and so decides its type.
    let mut inner = operand;
    while let ast::Expr::Nested(nested) = inner {
        inner = nested;
    }
    match inner {
        ast::Expr::Value(it) if symbol == "-" && matches!(it.value, ast::Value::Number(..)) => {
            literal(&it.value, symbol)
        }
        _ => apply(Operator::Named(symbol), &[operand]),
    }
}

fn binary(operator: &BinaryOperator) -> Parsed<Operator> {
    Ok(match operator {
        BinaryOperator::And => Operator::And,
        BinaryOperator::Or => Operator::Or,
        BinaryOperator::StringConcat => Operator::Concatenate,
        BinaryOperator::Eq => Operator::Compare(Comparison::Equal),
        BinaryOperator::NotEq => Operator::Compare(Comparison::NotEqual),
        BinaryOperator::Lt => Operator::Compare(Comparison::Less),
        BinaryOperator::LtEq => Operator::Compare(Comparison::AtMost),
        BinaryOperator::Gt => Operator::Compare(Comparison::Greater),
        BinaryOperator::GtEq => Operator::Compare(Comparison::AtLeast),
        BinaryOperator::Plus => Operator::Arithmetic(Arithmetic::Add),
        BinaryOperator::Minus => Operator::Arithmetic(Arithmetic::Subtract),
        BinaryOperator::Multiply => Operator::Arithmetic(Arithmetic::Multiply),
        BinaryOperator::Divide => Operator::Arithmetic(Arithmetic::Divide),
        BinaryOperator::Modulo => Operator::Arithmetic(Arithmetic::Remainder),
        other => match NAMED_OPERATORS.iter().find(|it| **it == other.to_string()) {
            Some(symbol) => Operator::Named(symbol),
            None => return refuse(format!("the operator {other}")),
        },
    })
}

fn member(expr: &ast::Expr, target: &ast::InTarget) -> Parsed<Expr> {
    match target {
        ast::InTarget::List(list) => {
            let arguments: Vec<_> = std::iter::once(expr).chain(list).collect();
            apply(Operator::In, &arguments)
        }
        ast::InTarget::Subquery(query) => Ok(Expr::InQuery(
            Box::new(lower(expr)?),
            Box::new(query::lower(query)?),
        )),
        _ => refuse("IN with neither a list nor a subquery"),
    }
}

fn case(
    operand: Option<&ast::Expr>,
    arms: &[ast::CaseWhen],
    otherwise: Option<&ast::Expr>,
) -> Parsed<Expr> {
    let mut arguments =
        vec![lower_some(operand)?.unwrap_or(Expr::Literal(true.into(), Type::Bool))];
    for arm in arms {
        arguments.extend([lower(&arm.condition)?, lower(&arm.result)?]);
    }
    arguments.push(lower_some(otherwise)?.unwrap_or(Expr::Literal(Datum::Null, Type::Unknown)));
    let operator = operand.map_or(Operator::SearchedCase, |_| Operator::Case);
    Ok(Expr::Operator(operator, arguments))
}

/// Lowers `interval '1 day'`, and `interval '1' day` with an integer.
fn lower_interval(interval: &ast::Interval) -> Parsed<Expr> {
    let is_plain = interval.leading_precision.is_none()
        && interval.last_field.is_none()
        && interval.fractional_seconds_precision.is_none();
    let value = match (lower(&interval.value)?, &interval.leading_field) {
        (value, None) if is_plain => value,
        (Expr::Literal(Datum::Text(count), _), Some(unit))
            if is_plain && count.parse::<i32>().is_ok() =>
        {
            build_text_literal(&format!("{count} {unit}"))
        }
        _ => return refuse(format!("the expression {interval}")),
    };
    Ok(build_cast(value, Type::Interval))
}

fn lower_quantified(
    [left, right]: [&ast::Expr; 2],
    operator: &BinaryOperator,
    is_all: bool,
) -> Parsed<Expr> {
    use Comparison::{Equal, NotEqual};
    match (binary(operator)?, right, is_all) {
        (Operator::Compare(Equal), ast::Expr::Subquery(query), false)
        | (Operator::Compare(NotEqual), ast::Expr::Subquery(query), true) => {
            let (value, query) = (Box::new(lower(left)?), Box::new(query::lower(query)?));
            Ok(not(is_all, Expr::InQuery(value, query)))
        }
        (Operator::Compare(comparison), _, _) if !matches!(right, ast::Expr::Subquery(_)) => {
            apply(Operator::Quantified { comparison, is_all }, &[left, right])
        }
        _ => refuse(format!("{operator} with ANY or ALL of {right}")),
    }
}

/// Lowers `name[subscript]` and `relation.name[subscript]`.
fn lower_subscript(root: &ast::Expr, chain: &[ast::AccessExpr]) -> Parsed<Option<Expr>> {
    use ast::AccessExpr::{Dot, Subscript};
    use ast::Expr::Identifier;
    let [path @ .., Subscript(ast::Subscript::Index { index })] = chain else {
        return Ok(None);
    };
    let array = match (root, path) {
        (_, []) => lower(root)?,
        (Identifier(relation), [Dot(Identifier(name))]) => {
            Expr::Column(Some(identifier(relation)), identifier(name))
        }
        _ => return Ok(None),
    };
    let operands = vec![array, build_cast(lower(index)?, Type::Int4)];
    Ok(Some(Expr::Operator(Operator::Named("[]"), operands)))
}
