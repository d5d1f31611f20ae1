//! `date`, `timestamp` and `timestamptz`, for the years 1 to 9999 and the two infinities.

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::{SignedDuration, Span};
use serde::{Deserialize, Serialize};

use super::interval::{DAY, Interval, SECOND, format_fraction};
use super::{Datum, Extended, Type};
use crate::error::{Fallible, SqlError, raise};

/// PostgreSQL's epoch. Fractions of a second round away from it.
const EPOCH: DateTime = civil::date(2000, 1, 1).at(0, 0, 0, 0);
const MIN_TIME: DateTime = civil::date(1, 1, 1).at(0, 0, 0, 0);

/// Microseconds since `EPOCH`, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub(super) i64);

pub fn year_out_of_range() -> SqlError {
    SqlError::not_modelled("a date outside the years 1 to 9999")
}

impl Timestamp {
    const INFINITY: Timestamp = Timestamp(i64::MAX);
    const NEGATIVE_INFINITY: Timestamp = Timestamp(i64::MIN);
    pub(super) const UNIX_EPOCH: Timestamp = Timestamp(-10_957 * DAY);

    /// Returns the `timestamptz` that is `unix_micros` after the Unix epoch.
    pub(crate) fn convert_unix_time(unix_micros: i64) -> Fallible<Datum> {
        let time = Timestamp::UNIX_EPOCH.add_micros(unix_micros.into())?;
        Ok(Extended::TimestampTz(time).into())
    }

    pub(super) fn from_civil(time: DateTime) -> Fallible<Timestamp> {
        Timestamp(0).add_micros(time.duration_since(EPOCH).as_micros())
    }

    /// Returns `None` for an infinity.
    pub(super) fn to_civil(self) -> Option<DateTime> {
        EPOCH.checked_add(SignedDuration::from_micros(self.0)).ok()
    }

    pub(super) fn is_finite(self) -> bool {
        self != Timestamp::INFINITY && self != Timestamp::NEGATIVE_INFINITY
    }

    /// Parses ISO 8601 `text` as a value of `to`. Only `timestamptz` applies an offset.
    pub(super) fn parse(text: &str, to: Type) -> Fallible<Timestamp> {
        let lowercase = text.trim_ascii().to_ascii_lowercase();
        match &*lowercase {
            "infinity" => return Ok(Timestamp::INFINITY),
            "-infinity" => return Ok(Timestamp::NEGATIVE_INFINITY),
            "epoch" => return Ok(Timestamp::UNIX_EPOCH),
            _ => {}
        }
        let normalized = (lowercase.replace(" utc", "z").replace(" +", "+")).replace(" -", "-");
        // jiff clamps a leap second, where PostgreSQL carries it into the next minute.
        let pieces = Pieces::parse(&normalized).ok().filter(|pieces| {
            pieces.time_zone_annotation().is_none()
                && !normalized.contains(":60")
                && (pieces.time().is_none() || normalized.get(13..14) == Some(":"))
        });
        let Some(pieces) = pieces else {
            return Err(classify_invalid_input(text, &lowercase, to));
        };
        let time = pieces.time().filter(|_| to != Type::Date);
        let time = pieces.date().to_datetime(time.unwrap_or_default());
        let offset = pieces.to_numeric_offset();
        let offset_seconds = match (to, offset) {
            (Type::TimestampTz(_), Some(offset)) => i128::from(offset.seconds()),
            _ => 0,
        };
        let fraction = (f64::from(time.subsec_nanosecond()) / 1e9 * 1e6).round_ties_even();
        let seconds =
            Timestamp::from_civil(time.date().at(time.hour(), time.minute(), time.second(), 0))?;
        seconds.add_micros(fraction as i128 - offset_seconds * i128::from(SECOND))
    }

    /// Converts to a value of the date or timestamp type `to`, rounded to its precision.
    pub(super) fn into_datum(self, to: Type) -> Fallible<Datum> {
        let rounded = match to {
            _ if !self.is_finite() => self,
            Type::Date => self.truncate(DAY),
            Type::Timestamp(Some(digits)) | Type::TimestampTz(Some(digits)) => {
                let unit = SECOND / 10_i64.pow(digits.into());
                let micros = (self.0.abs() + unit / 2) / unit * unit * self.0.signum();
                Timestamp(0).add_micros(micros.into())?
            }
            _ => self,
        };
        Ok(Datum::from(match to {
            Type::Date => Extended::Date(rounded),
            Type::Timestamp(_) => Extended::Timestamp(rounded),
            _ => Extended::TimestampTz(rounded),
        }))
    }

    /// Rounds a finite time down to a multiple of `unit_micros`.
    pub(super) fn truncate(self, unit_micros: i64) -> Timestamp {
        Timestamp(self.0 - self.0.rem_euclid(unit_micros))
    }

    pub(super) fn add_micros(self, micros: i128) -> Fallible<Timestamp> {
        if !self.is_finite() {
            return Ok(self);
        }
        let sum = i64::try_from(i128::from(self.0) + micros).map(Timestamp);
        let is_in_range = |sum: &Timestamp| sum.to_civil().is_some_and(|it| it >= MIN_TIME);
        sum.ok().filter(is_in_range).ok_or_else(year_out_of_range)
    }

    /// Adds the months, keeping the day within its month, and then the days and the time.
    pub(super) fn add_interval(self, interval: &Interval) -> Fallible<Timestamp> {
        let Some(time) = self.to_civil() else {
            return Ok(self);
        };
        let months = Span::new().try_months(interval.months);
        let shifted = months.and_then(|months| time.checked_add(months));
        let days = i128::from(interval.days) * i128::from(DAY);
        Timestamp::from_civil(shifted.map_err(|_| year_out_of_range())?)?
            .add_micros(days + i128::from(interval.micros))
    }

    /// Returns `self - earlier` in microseconds. `type_name` is for the error on an infinity.
    pub(super) fn subtract(self, earlier: Timestamp, type_name: &str) -> Fallible<i64> {
        if !(self.is_finite() && earlier.is_finite()) {
            return raise("22008", format!("cannot subtract infinite {type_name}s"));
        }
        Ok(self.0 - earlier.0)
    }

    pub(super) fn format_date(self) -> String {
        match self.to_civil() {
            Some(time) => time.date().to_string(),
            None if self.0 < 0 => "-infinity".into(),
            None => "infinity".into(),
        }
    }

    /// Formats the date, `separator`, the time and `zone`.
    pub(super) fn format(self, separator: char, zone: &str) -> String {
        let date = self.format_date();
        let Some(time) = self.to_civil() else {
            return date;
        };
        let (hour, minute, second) = (time.hour(), time.minute(), time.second());
        let fraction = format_fraction(self.0.rem_euclid(SECOND).unsigned_abs());
        format!("{date}{separator}{hour:02}:{minute:02}:{second:02}{fraction}{zone}")
    }
}

/// Returns PostgreSQL's error for `text` if it is certainly invalid. PostgreSQL reads many more
/// formats than ISO 8601, so any other text is unsupported.
fn classify_invalid_input(text: &str, lowercase: &str, to: Type) -> SqlError {
    let is_relative = |word: &&str| lowercase.contains(*word);
    if !lowercase.contains(|it: char| it.is_ascii_digit())
        && !["now", "today", "tomorrow", "yesterday"]
            .iter()
            .any(is_relative)
    {
        let name = to.to_string().replace(" without time zone", "");
        let message = format!("invalid input syntax for type {name}: \"{text}\"");
        return SqlError::new("22007", message);
    }
    let date = lowercase.split([' ', 't']).next().unwrap_or_default();
    let fields: Vec<_> = date.split('-').map(str::parse::<u16>).collect();
    if let [Ok(year @ 1000..=9999), Ok(month @ ..100), Ok(day @ ..100)] = fields[..]
        && civil::Date::new(year as i16, month as i8, day as i8).is_err()
    {
        let message = format!("date/time field value out of range: \"{text}\"");
        return SqlError::new("22008", message);
    }
    SqlError::not_modelled(format!(
        "the {to} '{text}', which is not in ISO 8601 format"
    ))
}
