//! `interval`: months, days and microseconds, which PostgreSQL keeps apart.
//!
//! Fractions use `f64` as PostgreSQL does. Only IEEE 754's basic operations are used, so results
//! are the same on every machine.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::error::{Fallible, SqlError, raise};

/// The length of each unit in microseconds.
pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
const DAYS_PER_MONTH: i32 = 30;

/// A duration. For comparison, a month is 30 days and a day is 24 hours.
#[derive(Clone, Copy, Debug, Default, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub(super) months: i32,
    pub(super) days: i32,
    pub(super) micros: i64,
}

/// A unit of time, as a multiple of one of an interval's fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Years(i32),
    Month,
    Days(i32),
    Micros(i64),
}

impl Unit {
    /// Looks up a lowercase `name` from PostgreSQL's `deltatktbl`.
    pub fn parse(name: &str) -> Option<Unit> {
        Some(match name {
            "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Unit::Micros(1),
            "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Unit::Micros(1000),
            "s" | "sec" | "secs" | "second" | "seconds" => Unit::Micros(SECOND),
            "m" | "min" | "mins" | "minute" | "minutes" => Unit::Micros(MINUTE),
            "h" | "hr" | "hrs" | "hour" | "hours" => Unit::Micros(HOUR),
            "d" | "day" | "days" => Unit::Days(1),
            "w" | "week" | "weeks" => Unit::Days(7),
            "mon" | "mons" | "month" | "months" => Unit::Month,
            "y" | "yr" | "yrs" | "year" | "years" => Unit::Years(1),
            "decade" | "decades" => Unit::Years(10),
            _ => return None,
        })
    }
}

impl Interval {
    /// Creates an interval from fields that may have overflowed.
    pub(super) fn new(months: i128, days: i128, micros: i128) -> Fallible<Interval> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Interval {
                months,
                days,
                micros,
            }),
            _ => raise("22008", "interval out of range"),
        }
    }

    fn to_fields(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    fn total_micros(self) -> i128 {
        let [months, days, micros] = self.to_fields();
        (months * i128::from(DAYS_PER_MONTH) + days) * i128::from(DAY) + micros
    }

    /// Parses PostgreSQL's own format, such as `1 day 02:30:00` or `1.5 hours ago`.
    pub(super) fn parse(text: &str) -> Fallible<Interval> {
        if !text.contains(|it: char| it.is_ascii_digit()) {
            let message = format!("invalid input syntax for type interval: \"{text}\"");
            return raise("22007", message);
        }
        parse_fields(&text.trim_ascii().to_ascii_lowercase())
            .ok_or_else(|| SqlError::not_modelled(format!("the format of the interval '{text}'")))
    }

    /// Adds `other * sign`.
    pub(super) fn add(self, other: &Interval, sign: i128) -> Fallible<Interval> {
        let (left, right) = (self.to_fields(), other.to_fields());
        let [months, days, micros] = [0, 1, 2].map(|field| left[field] + sign * right[field]);
        Interval::new(months, days, micros)
    }

    /// Applies `scale` to each field, and carries fractions downwards as `interval_mul` does.
    pub(super) fn scale(self, scale: impl Fn(f64) -> f64) -> Fallible<Interval> {
        let round_to_micros = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let carried_days = round_to_micros(months.fract() * f64::from(DAYS_PER_MONTH));
        let seconds =
            round_to_micros((days.fract() + carried_days - carried_days.trunc()) * 86_400.0);
        let whole_days = (seconds / 86_400.0).trunc();
        let micros = scale(self.micros as f64) + (seconds - whole_days * 86_400.0) * 1e6;
        Interval::new(
            months as i128,
            (days.trunc() + whole_days + carried_days.trunc()) as i128,
            micros.round_ties_even() as i128,
        )
    }
}

fn parse_fields(text: &str) -> Option<Interval> {
    let text = text.strip_prefix('@').unwrap_or(text);
    let (mut rest, sign) = text.strip_suffix("ago").map_or((text, 1), |it| (it, -1));
    let (mut sum, mut seen_units) = (Interval::default(), Vec::new());
    while !rest.trim_ascii().is_empty() {
        let (number, tail) = split_prefix(rest, |it| it.is_ascii_digit() || "+-.:".contains(it));
        let (unit_name, tail) = split_prefix(tail, |it| it.is_ascii_alphabetic());
        rest = tail;
        let field = match unit_name {
            "" if number.contains(':') => {
                seen_units.extend([HOUR, MINUTE, SECOND].map(Unit::Micros));
                parse_clock(number)?
            }
            _ => {
                let is_bare = unit_name.is_empty() && rest.is_empty();
                let unit = Unit::parse(if is_bare { "second" } else { unit_name })?;
                seen_units.push(unit);
                parse_quantity(number, unit)?
            }
        };
        sum = sum.add(&field, sign).ok()?;
        let mut units = seen_units.iter().enumerate();
        if units.any(|(index, unit)| seen_units[..index].contains(unit)) {
            return None;
        }
    }
    Some(sum)
}

/// Skips whitespace, and splits `text` after the characters that satisfy `predicate`.
fn split_prefix(text: &str, predicate: impl Fn(char) -> bool) -> (&str, &str) {
    let text = text.trim_ascii_start();
    text.split_at(text.find(|it| !predicate(it)).unwrap_or(text.len()))
}

/// Parses `[-]hours:minutes[:seconds]`.
fn parse_clock(text: &str) -> Option<Interval> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut fields = text.strip_prefix(['+', '-']).unwrap_or(text).splitn(3, ':');
    let hours = i64::from(fields.next()?.parse::<u32>().ok()?);
    let minutes = i64::from(fields.next()?.parse::<u8>().ok()?);
    let seconds = parse_quantity(fields.next().unwrap_or("0"), Unit::Micros(SECOND))?.micros;
    if minutes >= 60 || !(0..MINUTE).contains(&seconds) {
        return None;
    }
    let micros = i128::from(hours) * i128::from(HOUR) + i128::from(minutes * MINUTE + seconds);
    Interval::new(0, 0, sign * micros).ok()
}

/// Parses a decimal `number` of `unit`s. Its fraction goes to the smaller fields.
fn parse_quantity(number: &str, unit: Unit) -> Option<Interval> {
    let sign = number.parse::<f64>().ok()?.signum();
    let (integer, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
    let integer = match integer {
        "" => 0,
        digits => i128::from(digits.parse::<i64>().ok()?),
    };
    let fraction = sign * format!("0{fraction}").parse::<f64>().ok()?;
    // A remainder of exactly half a microsecond is dropped, as in `AdjustFractMicroseconds`.
    let to_micros = |value: f64| value as i128 + value.fract().round_ties_even() as i128;
    let split_days = |days: f64| (days as i128, to_micros(days.fract() * DAY as f64));
    let (months, days, micros) = match unit {
        Unit::Years(years) => {
            let months = (fraction * f64::from(years) * 12.0).round_ties_even();
            (integer * i128::from(years) * 12 + months as i128, 0, 0)
        }
        Unit::Month => {
            let (days, micros) = split_days(fraction * f64::from(DAYS_PER_MONTH));
            (integer, days, micros)
        }
        Unit::Days(length) => {
            let (days, micros) = split_days(fraction * f64::from(length));
            (0, integer * i128::from(length) + days, micros)
        }
        Unit::Micros(length) => {
            let micros = integer * i128::from(length) + to_micros(fraction * length as f64);
            (0, 0, micros)
        }
    };
    Interval::new(months, days, micros).ok()
}

/// Formats a fraction of a second with no trailing zeros. Zero is the empty string.
pub fn format_fraction(micros: u64) -> String {
    let digits = format!(".{micros:06}");
    digits.trim_end_matches('0').trim_end_matches('.').into()
}

/// The `postgres` interval style.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut parts, mut follows_negative) = (Vec::new(), false);
        let (years, months) = (self.months / 12, self.months % 12);
        for (count, unit) in [(years, "year"), (months, "mon"), (self.days, "day")] {
            if count != 0 {
                let sign = if follows_negative && count > 0 {
                    "+"
                } else {
                    ""
                };
                let plural = if count == 1 { "" } else { "s" };
                parts.push(format!("{sign}{count} {unit}{plural}"));
                follows_negative = count < 0;
            }
        }
        if self.micros != 0 || parts.is_empty() {
            let sign = match self.micros {
                ..0 => "-",
                _ if follows_negative => "+",
                _ => "",
            };
            let micros = self.micros.unsigned_abs();
            let (seconds, fraction) = (micros / 1_000_000, format_fraction(micros % 1_000_000));
            let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
            parts.push(format!(
                "{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}"
            ));
        }
        f.write_str(&parts.join(" "))
    }
}

impl PartialEq for Interval {
    fn eq(&self, other: &Interval) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Ord for Interval {
    fn cmp(&self, other: &Interval) -> Ordering {
        self.total_micros().cmp(&other.total_micros())
    }
}

impl PartialOrd for Interval {
    fn partial_cmp(&self, other: &Interval) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Interval {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.total_micros().hash(state);
    }
}
