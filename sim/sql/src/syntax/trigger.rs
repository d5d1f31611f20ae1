//! Parses CREATE TRIGGER, and trigger functions in a subset of PL/pgSQL.

use std::rc::Rc;

use sqlparser::tokenizer::Token;

use super::definition_tree::{
    Definition, Event, FunctionStatement, RaiseLevel, Trigger, TriggerResult,
};
use super::expression::build_cast;
use super::tree::{Body, Command, Query};
use super::words::Words;
use super::{MAX_NESTING_DEPTH, Parsed, Statement, refuse};
use crate::{SqlState, Type};

const CONTEXT: &str = "in a trigger function, ";

/// The conditions that RAISE may give, by name or by code.
const ERROR_CONDITIONS: [(&str, &str); 9] = [
    ("raise_exception", "P0001"),
    ("integrity_constraint_violation", "23000"),
    ("restrict_violation", "23001"),
    ("not_null_violation", "23502"),
    ("foreign_key_violation", "23503"),
    ("unique_violation", "23505"),
    ("check_violation", "23514"),
    ("exclusion_violation", "23P01"),
    ("serialization_failure", "40001"),
];

fn build_statement(body: Body) -> Statement {
    Command::Query(Box::new(Query {
        with: Vec::new(),
        body,
    }))
    .into()
}

fn find_error_condition(name: &str) -> Parsed<RaiseLevel> {
    match ERROR_CONDITIONS
        .iter()
        .find(|it| it.0 == name || it.1 == name)
    {
        Some((_, code)) => Ok(RaiseLevel::Exception(SqlState(code))),
        None => refuse(format!("{CONTEXT}RAISE with the error code {name}")),
    }
}

impl Words {
    pub fn parse_create_trigger(&mut self, is_constraint: bool) -> Parsed<Definition> {
        let name = self.parse_identifier()?;
        let timings = [("after", false), ("before", true)];
        let Some(is_before) = self.choose(&timings[..if is_constraint { 1 } else { 2 }]) else {
            return self.refuse_here("a trigger ");
        };
        let event_names = [
            ("insert", Event::Insert),
            ("update", Event::Update),
            ("delete", Event::Delete),
        ];
        let (mut events, mut updated_columns) = (Vec::new(), Vec::new());
        while events.is_empty() || self.take("or") {
            match self.choose(&event_names) {
                Some(event) if events.contains(&event) => {
                    return refuse("a trigger with a repeated event");
                }
                Some(event) => {
                    events.push(event);
                    if event == Event::Update && self.take("of") {
                        updated_columns = self.list(Words::parse_identifier)?;
                    }
                }
                None => return self.refuse_here("a trigger on "),
            }
        }
        self.expect("on")?;
        let table = self.parse_qualified_name()?;
        let deferral = is_constraint
            .then(|| self.parse_deferral())
            .transpose()?
            .unwrap_or_default();
        let levels = [("for each row", true), ("for each statement", false)];
        let is_for_each_row = self.choose(&levels) == Some(true);
        let condition = self
            .take("when")
            .then(|| self.bracketed(Words::parse_condition))
            .transpose()?
            .map(Rc::new);
        if !self.take("execute procedure") && !self.take("execute function") {
            return self.refuse_here("a trigger with ");
        }
        let function = self.parse_qualified_name()?;
        if !(self.symbol(Token::LParen) && self.symbol(Token::RParen)) {
            return refuse("a trigger with arguments");
        }
        let trigger = Trigger {
            name,
            is_before,
            is_for_each_row,
            events,
            updated_columns,
            condition,
            function,
            is_constraint,
            deferral,
        };
        Ok(Definition::CreateTrigger { table, trigger })
    }

    pub fn parse_create_function(&mut self, or_replace: bool) -> Parsed<Definition> {
        let name = self.parse_qualified_name()?;
        if !(self.symbol(Token::LParen)
            && self.symbol(Token::RParen)
            && self.take("returns trigger"))
        {
            return refuse(format!(
                "CREATE FUNCTION {name}, which is not a trigger function"
            ));
        }
        let (mut text, mut language) = (None, None);
        while !self.at_end() {
            if self.take("language") {
                language = Some(self.parse_string_or_identifier()?);
            } else if self.take("as") {
                text = Some(self.parse_string()?);
            } else if !self.take("volatile") {
                return self.refuse_here("CREATE FUNCTION with ");
            }
        }
        let Some(text) = text.filter(|_| language.as_deref() == Some("plpgsql")) else {
            return refuse("a function without a body in plpgsql");
        };
        let mut words = Words::new(&text)?;
        if !words.take("begin") {
            return words.refuse_here(CONTEXT);
        }
        let body = words.parse_function_block(0)?.into();
        if !words.take("end") || words.more() {
            return words.refuse_here(CONTEXT);
        }
        Ok(Definition::CreateFunction {
            name,
            or_replace,
            body,
        })
    }

    /// Parses statements up to END, ELSE or ELSIF, inside `depth` IF statements.
    fn parse_function_block(&mut self, depth: usize) -> Parsed<Vec<FunctionStatement>> {
        if depth > MAX_NESTING_DEPTH {
            return refuse(format!(
                "{CONTEXT}IF nested more than {MAX_NESTING_DEPTH} deep"
            ));
        }
        let mut statements = Vec::new();
        while self.more() && !["end", "else", "elsif"].iter().any(|it| self.sees(it)) {
            if !self.take("null") {
                statements.push(self.parse_function_statement(depth)?);
            }
            if !self.at_end() {
                return self.refuse_here(CONTEXT);
            }
        }
        Ok(statements)
    }

    fn parse_function_statement(&mut self, depth: usize) -> Parsed<FunctionStatement> {
        let results = [
            ("return new", TriggerResult::New),
            ("return old", TriggerResult::Old),
            ("return null", TriggerResult::Null),
        ];
        if let Some(result) = self.choose(&results) {
            return Ok(FunctionStatement::Return(result));
        } else if self.take("if") {
            return self.parse_if(depth);
        } else if self.take("raise") {
            return self.parse_raise();
        } else if self.take("new") {
            self.expect_symbol(Token::Period)?;
            let column = self.parse_identifier()?;
            if !self.symbol(Token::Assignment) {
                self.expect_symbol(Token::Eq)?;
            }
            let body = Body::TriggerAssignment(column, self.expression()?);
            return Ok(FunctionStatement::Assign(build_statement(body)));
        }
        let is_perform = self.sees("perform");
        if is_perform {
            self.replace_next(Token::make_keyword("SELECT"));
        } else if !["insert", "update", "delete", "merge", "with"]
            .iter()
            .any(|it| self.sees(it))
        {
            return self.refuse_here(CONTEXT);
        }
        match self.parse_command()? {
            Command::Query(query) if !is_perform && query.returns_rows() => {
                refuse(format!("{CONTEXT}a query whose rows have no destination"))
            }
            command => Ok(FunctionStatement::Query(command.into())),
        }
    }

    fn parse_condition(&mut self) -> Parsed<Statement> {
        let condition = build_cast(self.expression()?, Type::Bool);
        Ok(build_statement(Body::Values(vec![vec![condition]])))
    }

    fn parse_if(&mut self, depth: usize) -> Parsed<FunctionStatement> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.take("elsif") {
            let condition = self.parse_condition()?;
            self.expect("then")?;

            branches.push((condition, self.parse_function_block(depth + 1)?));
        }
        let otherwise = match self.take("else") {
            true => self.parse_function_block(depth + 1)?,
            false => Vec::new(),
        };
        self.expect("end if")?;
        Ok(FunctionStatement::If {
            branches,
            otherwise,
        })
    }

    fn parse_raise(&mut self) -> Parsed<FunctionStatement> {
        let exception = find_error_condition("raise_exception")?;
        let levels = [
            ("notice", RaiseLevel::Notice),
            ("warning", RaiseLevel::Warning),
            ("exception", exception),
        ];
        let mut level = self.choose(&levels).unwrap_or(exception);
        let is_exception = matches!(level, RaiseLevel::Exception(_));
        let (mut message_parts, mut arguments) = (Vec::new(), Vec::new());
        if is_exception && self.take("sqlstate") {
            level = find_error_condition(&self.parse_string()?)?;
        } else if matches!(self.peek(), Token::SingleQuotedString(_)) {
            let format = self.parse_string()?.replace("%%", "\0");
            message_parts.extend(format.split('%').map(|it| it.replace('\0', "%")));
            while self.symbol(Token::Comma) {
                arguments.push(self.expression()?);
            }
        }
        if is_exception && self.take("using") {
            self.list(|words| {
                let Some(is_message) = words.choose(&[("message", true), ("errcode", false)])
                else {
                    return words.refuse_here(&format!("{CONTEXT}RAISE USING "));
                };
                words.expect_symbol(Token::Eq)?;
                let value = words.parse_string()?;
                match is_message {
                    true => message_parts.push(value),
                    false => level = find_error_condition(&value)?,
                }
                Ok(())
            })?;
        }
        if message_parts.len() != arguments.len() + 1 {
            return refuse(format!(
                "{CONTEXT}RAISE without one message and an argument for each %"
            ));
        }
        let arguments =
            (!arguments.is_empty()).then(|| build_statement(Body::Values(vec![arguments])));
        Ok(FunctionStatement::Raise {
            level,
            message_parts,
            arguments,
        })
    }
}
