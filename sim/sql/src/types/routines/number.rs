//! Functions and operators on numbers and transaction ids.

use bigdecimal::RoundingMode::{Ceiling, Down, Floor, HalfUp};

use super::*;
use crate::error::raise;
use crate::types::invalid_input;

pub const STRICT: &[Routine] = routines! {
    "+"(left: &Numeric, right: &Numeric) -> NUMERIC = left.add(right)?;
    "-"(left: &Numeric, right: &Numeric) -> NUMERIC = left.add(&right.negate())?;
    "*"(left: &Numeric, right: &Numeric) -> NUMERIC = left.multiply(right)?;
    "/"(left: &Numeric, right: &Numeric) -> NUMERIC = left.divide(right)?;
    "%"(left: &Numeric, right: &Numeric) -> NUMERIC = left.remainder(right)?;
    "+"(number: i16) -> INT2 = i64::from(number);
    "+"(number: i32) -> INT4 = i64::from(number);
    "+"(number: i64) -> INT8 = number;
    "+"(number: &Numeric) -> NUMERIC = number.clone();
    "-"(number: i16) -> INT2 = INT2.fit(Some(-i64::from(number)))?;
    "-"(number: i32) -> INT4 = INT4.fit(Some(-i64::from(number)))?;
    "-"(number: i64) -> INT8 = INT8.fit(number.checked_neg())?;
    "-"(number: &Numeric) -> NUMERIC = number.negate();
    "&"(left: i16, right: i16) -> INT2 = i64::from(left & right);
    "&"(left: i32, right: i32) -> INT4 = i64::from(left & right);
    "&"(left: i64, right: i64) -> INT8 = left & right;
    "|"(left: i16, right: i16) -> INT2 = i64::from(left | right);
    "|"(left: i32, right: i32) -> INT4 = i64::from(left | right);
    "|"(left: i64, right: i64) -> INT8 = left | right;
    "abs"(number: i16) -> INT2 = INT2.fit(Some(i64::from(number).abs()))?;
    "abs"(number: i32) -> INT4 = INT4.fit(Some(i64::from(number).abs()))?;
    "abs"(number: i64) -> INT8 = INT8.fit(number.checked_abs())?;
    "abs"(number: &Numeric) -> NUMERIC = number.abs();
    "mod"(left: i16, right: i16) -> INT2 = compute_remainder(left.into(), right.into())?;
    "mod"(left: i32, right: i32) -> INT4 = compute_remainder(left.into(), right.into())?;
    "mod"(left: i64, right: i64) -> INT8 = compute_remainder(left, right)?;
    "mod"(left: &Numeric, right: &Numeric) -> NUMERIC = left.remainder(right)?;
    "round"(number: &Numeric) -> NUMERIC = number.round(0, HalfUp)?;
    "round"(number: &Numeric, scale: i32) -> NUMERIC = number.round(scale.into(), HalfUp)?;
    "trunc"(number: &Numeric) -> NUMERIC = number.round(0, Down)?;
    "trunc"(number: &Numeric, scale: i32) -> NUMERIC = number.round(scale.into(), Down)?;
    "floor"(number: &Numeric) -> NUMERIC = number.round(0, Floor)?;
    "ceil"(number: &Numeric) -> NUMERIC = number.round(0, Ceiling)?;
    "ceiling"(number: &Numeric) -> NUMERIC = number.round(0, Ceiling)?;
    "pg_snapshot_xmin"(snapshot: SnapshotText) -> XID8 = parse_snapshot(snapshot)?[0];
    "pg_snapshot_xmax"(snapshot: SnapshotText) -> XID8 = parse_snapshot(snapshot)?[1];
    "pg_visible_in_snapshot"(xid: Xid8, snapshot: SnapshotText) -> BOOL = {
        let xids = parse_snapshot(snapshot)?;
        xid.0 < xids[1] && !xids[2..].contains(&xid.0)
    };
};

fn compute_remainder(dividend: i64, divisor: i64) -> Fallible<i64> {
    match divisor {
        0 => raise("22012", "division by zero"),
        _ => Ok(dividend.wrapping_rem(divisor)),
    }
}

/// Returns a snapshot's xmin, its xmax, and the ids that were running.
fn parse_snapshot(SnapshotText(text): SnapshotText) -> Fallible<smallvec::SmallVec<[i64; 16]>> {
    let xids = text.split_terminator([':', ',']).map(str::parse);
    let xids = xids.collect::<Result<smallvec::SmallVec<_>, _>>().ok();
    xids.filter(|it| it.len() >= 2)
        .ok_or_else(|| invalid_input(text, Type::Snapshot))
}
