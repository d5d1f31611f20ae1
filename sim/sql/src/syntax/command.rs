//! Dispatches on the first keyword of a statement, and parses transaction control and LOCK.

use sqlparser::tokenizer::Token;

use super::tree::{Command, Modes};
use super::words::Words;
use super::{Parsed, query};
use crate::Isolation;
use crate::locking::LockMode;

pub const ISOLATION_LEVELS: [(&str, Isolation); 4] = [
    ("read uncommitted", Isolation::ReadCommitted),
    ("read committed", Isolation::ReadCommitted),
    ("repeatable read", Isolation::RepeatableRead),
    ("serializable", Isolation::Serializable),
];

impl Words {
    pub fn parse_command(&mut self) -> Parsed<Command> {
        let query_keywords = [
            "select", "with", "values", "insert", "update", "delete", "merge",
        ];
        if let Some(command) = self.parse_set_config()? {
            Ok(command)
        } else if query_keywords.iter().any(|it| self.sees(it)) || *self.peek() == Token::LParen {
            let query = query::lower_statement(&self.parser.parse_statement()?)?;
            Ok(Command::Query(Box::new(query)))
        } else if self.take("start transaction") || self.take_control_keyword("begin") {
            Ok(Command::Begin(self.parse_modes()?))
        } else if self.take_control_keyword("commit") || self.take_control_keyword("end") {
            Ok(Command::Commit)
        } else if self.take_control_keyword("rollback") {
            match self.take("to") {
                true => self.parse_savepoint_name().map(Command::RollbackTo),
                false => Ok(Command::Rollback),
            }
        } else if self.take_control_keyword("abort") {
            Ok(Command::Rollback)
        } else if self.take("savepoint") {
            self.parse_identifier().map(Command::Savepoint)
        } else if self.take("release") {
            self.parse_savepoint_name().map(Command::Release)
        } else if self.take("set") {
            self.parse_set()
        } else if self.take("reset") {
            self.parse_reset()
        } else if self.take("lock") {
            self.parse_lock()
        } else if self.sees("vacuum") || self.sees("analyze") {
            self.parse_vacuum()
        } else if let Some(definition) = self.parse_definition()? {
            Ok(Command::Define(Box::new(definition)))
        } else {
            self.refuse_here("")
        }
    }

    fn take_control_keyword(&mut self, keyword: &str) -> bool {
        let is_present = self.take(keyword);
        if is_present {
            self.choose(&[("work", ()), ("transaction", ())]);
        }
        is_present
    }

    fn parse_savepoint_name(&mut self) -> Parsed<String> {
        match self.take("savepoint") && self.at_end() {
            true => Ok("savepoint".into()),
            false => self.parse_identifier(),
        }
    }

    pub fn parse_modes(&mut self) -> Parsed<Modes> {
        let mut modes = Modes::default();
        while !self.at_end() {
            if self.take("isolation level") {
                let level = self.choose(&ISOLATION_LEVELS);
                modes.isolation = Some(level.map_or_else(|| self.refuse_here(""), Ok)?);
            } else if let Some(flag) = self.choose(&[("read only", true), ("read write", false)]) {
                modes.read_only = Some(flag);
            } else if let Some(flag) =
                self.choose(&[("deferrable", true), ("not deferrable", false)])
            {
                modes.deferrable = Some(flag);
            } else {
                return self.refuse_here("");
            }
            if self.symbol(Token::Comma) && self.at_end() {
                return self.refuse_here("");
            }
        }
        Ok(modes)
    }

    fn parse_lock(&mut self) -> Parsed<Command> {
        self.take("table");
        let tables = self.list(|words| {
            words.take("only");
            words.parse_qualified_name()
        })?;
        let mut mode = LockMode::AccessExclusive;
        if self.take("in") {
            let named_mode = self.choose(&LockMode::NAMES);
            mode = named_mode.map_or_else(|| self.refuse_here("LOCK TABLE IN "), Ok)?;
            self.expect("mode")?;
        }
        Ok(Command::LockTable {
            tables,
            mode,
            nowait: self.take("nowait"),
        })
    }

    fn parse_vacuum(&mut self) -> Parsed<Command> {
        let is_vacuum = self.take("vacuum");
        self.take("freeze");
        self.take("analyze");
        if self.sees("full") || self.sees("verbose") || *self.peek() == Token::LParen {
            return self.refuse_here(if is_vacuum { "VACUUM " } else { "ANALYZE " });
        }
        let tables = match self.at_end() {
            true => Vec::new(),
            false => self.list(Words::parse_qualified_name)?,
        };
        Ok(Command::Analyze { tables, is_vacuum })
    }
}
