//! Functions and operators on dates, timestamps and intervals.

use jiff::civil;

use super::*;
use crate::error::raise;
use crate::types::interval::{DAY, HOUR, MINUTE, SECOND, Unit};

use Extended::{Date, TimestampTz};

pub const STRICT: &[Routine] = routines! {
    "+"(date: DateArgument, days: i32) -> DATE = add_days(date, days.into())?;
    "+"(days: i32, date: DateArgument) -> DATE = add_days(date, days.into())?;
    "-"(date: DateArgument, days: i32) -> DATE = add_days(date, -i128::from(days))?;
    "-"(left: DateArgument, right: DateArgument) -> INT4 = left.0.subtract(right.0, "date")? / DAY;
    "+"(date: DateArgument, interval: &Interval) -> TIMESTAMP = shift(date.0, interval, 1)?;
    "+"(interval: &Interval, date: DateArgument) -> TIMESTAMP = shift(date.0, interval, 1)?;
    "-"(date: DateArgument, interval: &Interval) -> TIMESTAMP = shift(date.0, interval, -1)?;
    "+"(time: Timestamp, interval: &Interval) -> TIMESTAMP = shift(time, interval, 1)?;
    "+"(interval: &Interval, time: Timestamp) -> TIMESTAMP = shift(time, interval, 1)?;
    "-"(time: Timestamp, interval: &Interval) -> TIMESTAMP = shift(time, interval, -1)?;
    "-"(left: Timestamp, right: Timestamp) -> INTERVAL = subtract_times(left, right)?;
    "+"(time: TimestampTzArgument, interval: &Interval) -> TIMESTAMPTZ =
        TimestampTz(time.0.add_interval(interval)?);
    "+"(interval: &Interval, time: TimestampTzArgument) -> TIMESTAMPTZ =
        TimestampTz(time.0.add_interval(interval)?);
    "-"(time: TimestampTzArgument, interval: &Interval) -> TIMESTAMPTZ =
        shift(time.0, interval, -1)?.cast(TIMESTAMPTZ)?;
    "-"(left: TimestampTzArgument, right: TimestampTzArgument) -> INTERVAL =
        subtract_times(left.0, right.0)?;
    "+"(left: &Interval, right: &Interval) -> INTERVAL = left.add(right, 1)?;
    "-"(left: &Interval, right: &Interval) -> INTERVAL = left.add(right, -1)?;
    "-"(interval: &Interval) -> INTERVAL = Interval::default().add(interval, -1)?;
    "*"(interval: &Interval, factor: &Numeric) -> INTERVAL = multiply(interval, factor)?;
    "*"(factor: &Numeric, interval: &Interval) -> INTERVAL = multiply(interval, factor)?;
    "/"(interval: &Interval, divisor: &Numeric) -> INTERVAL = match divisor.to_f64() {
        0.0 => return raise("22012", "division by zero"),
        divisor => interval.scale(|field| field / divisor)?,
    };
    "date"(time: Timestamp) -> DATE = time.into_datum(DATE)?;
    "date"(time: TimestampTzArgument) -> DATE = time.0.into_datum(DATE)?;
    "date_trunc"(unit: &str, time: Timestamp) -> TIMESTAMP =
        Extended::Timestamp(truncate(unit, time)?);
    "date_trunc"(unit: &str, time: TimestampTzArgument) -> TIMESTAMPTZ =
        TimestampTz(truncate(unit, time.0)?);
    "date_trunc"(_unit: &str, _interval: &Interval) -> INTERVAL =
        reject("date_trunc of an interval")?;
    "date_trunc"(_unit: &str, _time: TimestampTzArgument, _zone: &str) -> TIMESTAMPTZ =
        reject("date_trunc with a time zone")?;
    "extract"(field: &str, date: DateArgument) -> NUMERIC = extract(field, date.0, DATE)?;
    "extract"(field: &str, time: Timestamp) -> NUMERIC = extract(field, time, TIMESTAMP)?;
    "extract"(field: &str, time: TimestampTzArgument) -> NUMERIC =
        extract(field, time.0, TIMESTAMPTZ)?;
    "extract"(field: &str, interval: &Interval) -> NUMERIC = extract_from_interval(field, interval)?;
    "timezone"(zone: &str, time: Timestamp) -> TIMESTAMPTZ = TimestampTz(require_utc(zone, time)?);
    "timezone"(zone: &str, time: TimestampTzArgument) -> TIMESTAMP =
        Extended::Timestamp(require_utc(zone, time.0)?);
    "to_timestamp"(seconds: &Numeric) -> TIMESTAMPTZ = {
        let unix_epoch_seconds = (Timestamp::UNIX_EPOCH.0 / SECOND) as f64;
        let micros = ((seconds.to_f64() + unix_epoch_seconds) * 1e6).round_ties_even();
        TimestampTz(Timestamp(0).add_micros(micros as i128)?)
    };
    "to_timestamp"(_text: &str, _format: &str) -> TIMESTAMPTZ =
        reject("to_timestamp with a format")?;
};

fn add_days(date: DateArgument, days: i128) -> Fallible<Extended> {
    date.0.add_micros(days * i128::from(DAY)).map(Date)
}

/// Returns the `timestamp` that is `time + interval * sign`.
fn shift(time: Timestamp, interval: &Interval, sign: i128) -> Fallible<Datum> {
    let shifted = time.add_interval(&Interval::default().add(interval, sign)?)?;
    Ok(Extended::Timestamp(shifted).into())
}

fn subtract_times(left: Timestamp, right: Timestamp) -> Fallible<Interval> {
    let micros = left.subtract(right, "timestamp")?;
    Interval::new(0, (micros / DAY).into(), (micros % DAY).into())
}

fn multiply(interval: &Interval, factor: &Numeric) -> Fallible<Interval> {
    let factor = factor.to_f64();
    interval.scale(|field| field * factor)
}

fn require_utc(zone: &str, time: Timestamp) -> Fallible<Timestamp> {
    match &*zone.to_ascii_lowercase() {
        "utc" | "etc/utc" | "gmt" => Ok(time),
        _ => Err(SqlError::not_modelled(format!("the time zone '{zone}'"))),
    }
}

fn truncate(unit: &str, time: Timestamp) -> Fallible<Timestamp> {
    let Some(civil_time) = time.to_civil() else {
        return Ok(time);
    };
    let (unit, month) = (unit.to_ascii_lowercase(), civil_time.month());
    let first_month = match Unit::parse(&unit) {
        Some(Unit::Micros(length)) => return Ok(time.truncate(length)),
        Some(Unit::Days(1)) => return Ok(time.truncate(DAY)),
        Some(Unit::Days(_)) => {
            let weekday = i64::from(civil_time.weekday().to_monday_zero_offset());
            return time.truncate(DAY).add_micros((-weekday * DAY).into());
        }
        Some(Unit::Month) => month,
        Some(Unit::Years(1)) => 1,
        None if unit == "quarter" => month - (month - 1) % 3,
        _ => return Err(SqlError::not_modelled(format!("date_trunc to '{unit}'"))),
    };
    Timestamp::from_civil(civil::date(civil_time.year(), first_month, 1).into())
}

fn extract(field: &str, time: Timestamp, kind: Type) -> Fallible<Numeric> {
    let unsupported = || SqlError::not_modelled(format!("extract({field} FROM {kind})"));
    let civil_time = time.to_civil().ok_or_else(unsupported)?;
    let unix_micros = time.0 - Timestamp::UNIX_EPOCH.0;
    let integer: i64 = match (Unit::parse(field), field) {
        (_, "epoch") if kind == DATE => unix_micros / SECOND,
        (_, "epoch") => return Ok(Numeric::new(unix_micros.into(), 6)),
        (Some(Unit::Micros(length)), _) if kind != DATE => {
            return Ok(extract_from_clock(length, time.0.rem_euclid(DAY)));
        }
        (Some(Unit::Days(1)), _) => civil_time.day().into(),
        (Some(Unit::Days(_)), _) => civil_time.iso_week_date().week().into(),
        (Some(Unit::Month), _) => civil_time.month().into(),
        (Some(Unit::Years(length)), _) => i64::from(civil_time.year()) / i64::from(length),
        (_, "quarter") => i64::from(civil_time.month() - 1) / 3 + 1,
        (_, "dow") => civil_time.weekday().to_sunday_zero_offset().into(),
        (_, "isodow") => civil_time.weekday().to_monday_one_offset().into(),
        (_, "doy") => civil_time.day_of_year().into(),
        _ => return Err(unsupported()),
    };
    Ok(integer.into())
}

/// Returns the field of `micros` whose unit is `unit_micros` long.
fn extract_from_clock(unit_micros: i64, micros: i64) -> Numeric {
    match unit_micros {
        HOUR => (micros / HOUR).into(),
        MINUTE => (micros % HOUR / MINUTE).into(),
        _ => Numeric::new((micros % MINUTE).into(), unit_micros.ilog10().into()),
    }
}

fn extract_from_interval(field: &str, interval: &Interval) -> Fallible<Numeric> {
    let (years, months) = (
        i64::from(interval.months / 12),
        i64::from(interval.months % 12),
    );
    Ok(match Unit::parse(field) {
        Some(Unit::Micros(length)) => extract_from_clock(length, interval.micros),
        Some(Unit::Days(1)) => i64::from(interval.days).into(),
        Some(Unit::Month) => months.into(),
        Some(Unit::Years(length)) => (years / i64::from(length)).into(),
        None if field == "epoch" => {
            // A year is 365.25 days here.
            let quarter_days = 1461 * years + 4 * (30 * months + i64::from(interval.days));
            let micros = i128::from(quarter_days) * i128::from(DAY / 4);
            Numeric::new(micros + i128::from(interval.micros), 6)
        }
        _ => {
            return Err(SqlError::not_modelled(format!(
                "extract({field} FROM interval)"
            )));
        }
    })
}
