//! Parses SET and RESET.

use std::time::Duration;

use sqlparser::tokenizer::Token;

use super::command::ISOLATION_LEVELS;
use super::tree::{Command, MessageLevel, Modes, Setting};
use super::words::Words;
use super::{Parsed, refuse};

/// Parameters that the model does not have, each with the values that match its fixed behaviour.
/// An empty list accepts any value. `pg_dump` and connection pools set these.
const INERT_PARAMETERS: [(&str, &[&str]); 16] = [
    ("application_name", &[]),
    ("check_function_bodies", &[]),
    ("client_encoding", &["utf8", "utf-8", "unicode"]),
    ("default_table_access_method", &["heap"]),
    ("default_tablespace", &[""]),
    ("default_with_oids", &["false", "off"]),
    ("extra_float_digits", &[]),
    ("force_parallel_mode", &[]),
    ("idle_in_transaction_session_timeout", &["0"]),
    ("jit", &[]),
    ("row_security", &[]),
    ("standard_conforming_strings", &["on"]),
    ("synchronous_commit", &["on"]),
    ("timezone", &["utc"]),
    ("transaction_timeout", &["0"]),
    ("xmloption", &[]),
];

impl Words {
    pub fn parse_set(&mut self) -> Parsed<Command> {
        if self.take("constraints") {
            let names = match self.take("all") {
                true => Vec::new(),
                false => self.list(Words::parse_qualified_name)?,
            };
            let deferred = self.take("deferred");
            if !deferred {
                self.expect("immediate")?;
            }
            return Ok(Command::SetConstraints { names, deferred });
        }
        let local = self.choose(&[("local", true), ("session", false)]) == Some(true);
        if self.take("transaction") {
            return Ok(Command::SetTransaction(self.parse_modes()?));
        }
        if self.take("characteristics as transaction") {
            let setting = Setting::Defaults(self.parse_modes()?);
            return Ok(Command::Set {
                local,
                setting,
                echoed_value: None,
            });
        }
        let name = if self.take("time zone") {
            "timezone".to_owned()
        } else {
            let name = self
                .parse_qualified_name()?
                .to_string()
                .to_ascii_lowercase();
            if !self.take("to") && !self.symbol(Token::Eq) {
                return self.refuse_here(&format!("SET {name} "));
            }
            name
        };
        let values = match self.take("default") {
            true => None,
            false => Some(self.list(Words::parse_string_or_identifier)?),
        };
        build_set_command(&name, values, local)
    }

    pub fn parse_reset(&mut self) -> Parsed<Command> {
        if self.sees("all") {
            return refuse("RESET ALL");
        }
        build_set_command(&self.parse_identifier()?, None, false)
    }

    /// Parses `SELECT pg_catalog.set_config('search_path', '', false)`, as `pg_dump` writes it.
    pub fn parse_set_config(&mut self) -> Parsed<Option<Command>> {
        if !self.sees("select pg_catalog") || !self.sees_at(3, "set_config") {
            return Ok(None);
        }
        (0..4).for_each(|_| self.parser.advance_token());
        let arguments = self.bracketed(|words| words.list(Words::parse_string_or_identifier))?;
        let [name, value, is_local] = &arguments[..] else {
            return refuse("set_config without three constant arguments");
        };
        if name != "search_path" || !value.is_empty() {
            return refuse(format!("set_config of {name} to '{value}'"));
        }
        Ok(Some(Command::Set {
            local: is_local == "true",
            setting: Setting::SearchPath(Some([].into())),
            echoed_value: Some(value.clone()),
        }))
    }
}

/// Builds the command that sets the parameter `name` to `values` or, given `None`, to its default.
fn build_set_command(name: &str, values: Option<Vec<String>>, local: bool) -> Parsed<Command> {
    let value = values.as_ref().map(|it| it.join(", ").to_ascii_lowercase());
    let value = value.as_deref();
    let isolation = ISOLATION_LEVELS
        .iter()
        .find(|it| Some(it.0) == value)
        .map(|it| it.1);
    let modes = Modes {
        isolation,
        ..Modes::default()
    };
    let flag = match value {
        Some("on" | "true" | "1") => Some(true),
        Some("off" | "false" | "0") => Some(false),
        _ => None,
    };
    let planner_flag = flag.or(value.is_none().then_some(true));
    let timeout = value.map_or(Some(Duration::ZERO), parse_timeout);
    let setting = match name {
        "transaction_isolation" if isolation.is_some() => {
            return Ok(Command::SetTransaction(modes));
        }
        "default_transaction_isolation" => isolation.map(|_| Setting::Defaults(modes)),
        "default_transaction_read_only" => flag.map(|_| {
            Setting::Defaults(Modes {
                read_only: flag,
                ..modes
            })
        }),
        "default_transaction_deferrable" => flag.map(|_| {
            Setting::Defaults(Modes {
                deferrable: flag,
                ..modes
            })
        }),
        "deadlock_timeout" if value.is_none() => Some(Setting::DeadlockTimeout(None)),
        "deadlock_timeout" => timeout
            .filter(|it| !it.is_zero())
            .map(|it| Setting::DeadlockTimeout(Some(it))),
        "lock_timeout" => timeout.map(Setting::LockTimeout),
        "statement_timeout" => timeout.map(Setting::StatementTimeout),
        "enable_seqscan" => planner_flag.map(Setting::SequentialScans),
        "enable_bitmapscan" => planner_flag.map(Setting::BitmapScans),
        "search_path" => Some(Setting::SearchPath(values.map(Into::into))),
        "client_min_messages" => match value {
            None | Some("notice") => Some(Setting::MinMessageLevel(MessageLevel::Notice)),
            Some("warning") => Some(Setting::MinMessageLevel(MessageLevel::Warning)),
            Some("error") => Some(Setting::MinMessageLevel(MessageLevel::Error)),
            Some(_) => None,
        },
        _ => {
            let accepts = |accepted: &[&str]| {
                accepted.is_empty() || value.is_none_or(|it| accepted.contains(&it))
            };
            let is_inert = INERT_PARAMETERS
                .iter()
                .any(|it| it.0 == name && accepts(it.1));
            is_inert.then_some(Setting::Inert)
        }
    };
    match setting {
        Some(setting) => Ok(Command::Set {
            local,
            setting,
            echoed_value: None,
        }),
        None => refuse(format!("SET {name} = {}", value.unwrap_or("DEFAULT"))),
    }
}

/// Parses a duration whose default unit is the millisecond.
fn parse_timeout(text: &str) -> Option<Duration> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit_ms = match &text.trim()[number.len()..] {
        "" | "ms" => 1,
        "s" => 1000,
        "min" => 60_000,
        "h" => 3_600_000,
        "d" => 86_400_000,
        _ => return None,
    };
    let timeout_ms = number.trim().parse::<i32>().ok()?.checked_mul(unit_ms)?;
    u64::try_from(timeout_ms).ok().map(Duration::from_millis)
}
