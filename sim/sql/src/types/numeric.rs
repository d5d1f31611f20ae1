//! `numeric`: exact decimals with PostgreSQL's rules for the scale of a result.

use std::fmt;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Pow, RoundingMode, Signed, ToPrimitive, Zero};
use serde::{Deserialize, Serialize};

use super::{Type, invalid_input};
use crate::error::{Fallible, SqlError, raise};

/// The maximum number of digits on each side of the decimal point.
const MAX_DIGITS: i64 = 1000;
/// A quotient has at least this many significant digits (`NUMERIC_MIN_SIG_DIGITS`).
const MIN_QUOTIENT_DIGITS: i64 = 16;
/// PostgreSQL stores this many decimal digits in each base-10000 digit.
const GROUP_DIGITS: i64 = 4;

/// A decimal whose scale is the number of fractional digits to print, and is never negative.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Numeric(BigDecimal);

fn too_many_digits() -> SqlError {
    SqlError::not_modelled(format!(
        "a numeric with more than {MAX_DIGITS} digits before or after the decimal point"
    ))
}

impl Numeric {
    /// Creates the number `mantissa * 10^-scale`.
    pub(super) fn new(mantissa: i128, scale: i64) -> Numeric {
        Numeric(BigDecimal::new(mantissa.into(), scale))
    }

    /// Gives the exact `value` this `scale`, and checks its size.
    fn with_scale(value: &BigDecimal, scale: i64) -> Fallible<Numeric> {
        let integer_digits = (value.digits() as i64).saturating_sub(value.fractional_digit_count());
        if scale > MAX_DIGITS || integer_digits > MAX_DIGITS {
            return Err(too_many_digits());
        }
        Ok(Numeric(value.with_scale(scale.max(0))))
    }

    pub(super) fn parse(text: &str) -> Fallible<Numeric> {
        let invalid = || invalid_input(text, Type::Numeric(None));
        let trimmed = text.trim_ascii().to_ascii_lowercase();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(&trimmed);
        if matches!(unsigned, "nan" | "inf" | "infinity") {
            return Err(SqlError::not_modelled(format!("the numeric value {text}")));
        }
        let mantissa = unsigned.split('e').next().unwrap_or_default();
        if !mantissa.bytes().all(|it| it.is_ascii_digit() || it == b'.') {
            return Err(invalid());
        }
        if mantissa.len() as i64 > 2 * MAX_DIGITS + 1 {
            return Err(too_many_digits());
        }
        let value: BigDecimal = trimmed.parse().map_err(|_| invalid())?;
        Numeric::with_scale(&value, value.fractional_digit_count())
    }

    pub(super) fn scale(&self) -> i64 {
        self.0.fractional_digit_count()
    }

    /// Rounds half away from zero. Returns `None` if the result does not fit in 64 bits.
    pub(super) fn round_to_i64(&self) -> Option<i64> {
        self.0.with_scale_round(0, RoundingMode::HalfUp).to_i64()
    }

    /// Returns the nearest `double precision`, which is how PostgreSQL scales an interval.
    pub(super) fn to_f64(&self) -> f64 {
        self.to_string().parse().expect("a decimal is a valid f64")
    }

    /// Rounds to `scale` fractional digits. A negative `scale` rounds to tens, hundreds and so on.
    pub(super) fn round(&self, scale: i64, mode: RoundingMode) -> Fallible<Numeric> {
        if scale.abs() > MAX_DIGITS {
            return Err(too_many_digits());
        }
        Numeric::with_scale(&self.0.with_scale_round(scale, mode), scale)
    }

    /// Rounds to the scale of `numeric(precision, scale)`, and raises 22003 past its precision.
    pub(super) fn apply_modifier(&self, modifier: Option<(u16, i16)>) -> Fallible<Numeric> {
        let Some((precision, scale)) = modifier else {
            return Ok(self.clone());
        };
        let rounded = self.round(scale.into(), RoundingMode::HalfUp)?;
        let limit = BigDecimal::new(1.into(), i64::from(scale) - i64::from(precision));
        if rounded.0.abs() >= limit {
            return raise("22003", "numeric field overflow");
        }
        Ok(rounded)
    }

    pub(super) fn negate(&self) -> Numeric {
        Numeric(-&self.0)
    }

    pub(super) fn abs(&self) -> Numeric {
        Numeric(self.0.abs())
    }

    pub(super) fn add(&self, other: &Numeric) -> Fallible<Numeric> {
        Numeric::with_scale(&(&self.0 + &other.0), self.scale().max(other.scale()))
    }

    pub(super) fn multiply(&self, other: &Numeric) -> Fallible<Numeric> {
        Numeric::with_scale(&(&self.0 * &other.0), self.scale() + other.scale())
    }

    pub(super) fn remainder(&self, divisor: &Numeric) -> Fallible<Numeric> {
        divisor.check_divisor()?;
        Numeric::with_scale(&(&self.0 % &divisor.0), self.scale().max(divisor.scale()))
    }

    /// Divides to the scale of `select_div_scale` in PostgreSQL's `numeric.c`.
    pub(super) fn divide(&self, divisor: &Numeric) -> Fallible<Numeric> {
        divisor.check_divisor()?;
        let (weight, group) = self.get_leading_group();
        let (divisor_weight, divisor_group) = divisor.get_leading_group();
        let quotient_weight = weight - divisor_weight - i64::from(group <= divisor_group);
        let scale = (MIN_QUOTIENT_DIGITS - quotient_weight * GROUP_DIGITS)
            .max(self.scale().max(divisor.scale()))
            .min(MAX_DIGITS);
        // One more digit, truncated, decides the rounding.
        let shift = (scale + 1 + divisor.scale() - self.scale()) as u64;
        let dividend = self.0.as_bigint_and_exponent().0 * Pow::pow(BigInt::from(10), shift);
        let quotient = dividend / divisor.0.as_bigint_and_exponent().0;
        Numeric(BigDecimal::new(quotient, scale + 1)).round(scale, RoundingMode::HalfUp)
    }

    fn check_divisor(&self) -> Fallible<()> {
        if self.0.is_zero() {
            return raise("22012", "division by zero");
        }
        Ok(())
    }

    /// Returns the weight and the value of the first nonzero base-10000 digit.
    fn get_leading_group(&self) -> (i64, BigInt) {
        if self.0.is_zero() {
            return (0, BigInt::zero());
        }
        let weight = (self.0.digits() as i64 - self.scale() - 1).div_euclid(GROUP_DIGITS);
        let truncated = self.0.with_scale(-weight * GROUP_DIGITS);
        (weight, truncated.into_bigint_and_exponent().0.abs())
    }
}

impl From<i64> for Numeric {
    fn from(number: i64) -> Numeric {
        Numeric(number.into())
    }
}

impl From<Numeric> for String {
    fn from(number: Numeric) -> String {
        number.to_string()
    }
}

impl TryFrom<String> for Numeric {
    type Error = SqlError;

    fn try_from(text: String) -> Fallible<Numeric> {
        Numeric::parse(&text)
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_plain_string(f)
    }
}
