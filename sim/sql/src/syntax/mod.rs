//! From SQL text to [`tree`], refusing by name whatever the model does not support.
//!
//! `sqlparser` reads queries and expressions. Utility commands are read from its tokens word by
//! word, so that no clause can go unnoticed.

mod call;
mod command;
mod definition;
pub(crate) mod definition_tree;
mod expression;
mod modify;
mod query;
mod setting;
mod table;
mod tokens;
pub(crate) mod tree;
mod trigger;
mod type_name;
mod words;

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use sqlparser::parser::ParserError;

pub(crate) use tokens::quote_identifier;
pub(crate) use words::{MAX_IDENTIFIER_BYTES, parse_relation_name};

use crate::error::Fallible;
use crate::plan::{Plan, PlanContext, plan_alternatives, plan_statement};
use crate::schema::{AppliedDefinition, Cache, Schema, SearchPath};
use crate::{Refusal, SqlError};

/// The most texts that a thread caches. Past this it clears the cache.
const MAX_CACHED_TEXTS: usize = 4096;

const MAX_NESTING_DEPTH: usize = 32;

/// Unoptimised, `sqlparser` takes about 100 KB for each level of nesting, more than a thread has.
const STACK_BYTES: usize = 16 << 20;

enum ParseError {
    Refused(Refusal),
    /// PostgreSQL's parser raises this error too.
    Invalid(SqlError),
}

impl From<Refusal> for ParseError {
    fn from(refusal: Refusal) -> ParseError {
        ParseError::Refused(refusal)
    }
}

impl From<ParserError> for ParseError {
    fn from(error: ParserError) -> ParseError {
        ParseError::Refused(match error {
            ParserError::TokenizerError(problem) | ParserError::ParserError(problem) => {
                Refusal::Syntax(problem)
            }
            ParserError::RecursionLimitExceeded => {
                Refusal::Unsupported(format!("nesting more than {MAX_NESTING_DEPTH} deep"))
            }
        })
    }
}

type Parsed<T> = Result<T, ParseError>;

fn refuse<T>(feature: impl fmt::Display) -> Parsed<T> {
    Err(Refusal::Unsupported(feature.to_string()).into())
}

/// Fails the whole text with SQLSTATE 42601 when it runs, before any of its statements.
fn raise_syntax_error<T>(message: String) -> Parsed<T> {
    Err(ParseError::Invalid(SqlError::new("42601", message)))
}

/// Refuses the first of these clauses that is present.
fn refuse_any(clauses: &[(bool, &str)]) -> Parsed<()> {
    let present = clauses.iter().find(|(present, _)| *present);
    present.map_or(Ok(()), |(_, name)| refuse(name))
}

/// Parsed SQL: any number of statements. Cloning is cheap, and plans are kept inside, so one
/// value serves every engine of its thread.
#[derive(Clone)]
pub struct Prepared(Rc<Script>);

struct Script {
    text: Rc<str>,
    statements: Vec<Statement>,
}

/// One statement, with its plans or its resulting schema cached for each schema that it has run on.
#[derive(Debug)]
pub(crate) struct Statement {
    pub command: tree::Command,
    plans: Cache<PlanContext, Plan>,
    alternative_plans: Cache<PlanContext, Vec<Rc<Plan>>>,
    applied_definitions: Cache<SearchPath, AppliedDefinition>,
}

impl From<tree::Command> for Statement {
    fn from(command: tree::Command) -> Statement {
        Statement {
            command,
            plans: Cache::default(),
            alternative_plans: Cache::default(),
            applied_definitions: Cache::default(),
        }
    }
}

impl Statement {
    fn get_query(&self) -> &tree::Query {
        match &self.command {
            tree::Command::Query(query) => query,
            _ => unreachable!("only a query has a plan"),
        }
    }

    /// The default plan of a query.
    pub fn get_plan(&self, schema: &Rc<Schema>, context: &PlanContext) -> Fallible<Rc<Plan>> {
        self.plans.get_or_compute(schema, context, || {
            plan_statement(self.get_query(), schema, context)
        })
    }

    /// Every distinct plan of a query, the default first.
    pub fn get_alternative_plans(
        &self,
        schema: &Rc<Schema>,
        context: &PlanContext,
    ) -> Fallible<Rc<Vec<Rc<Plan>>>> {
        self.alternative_plans.get_or_compute(schema, context, || {
            plan_alternatives(self.get_query(), schema, context)
        })
    }

    /// The result of applying a definition to `schema`.
    pub fn apply_definition(
        &self,
        schema: &Rc<Schema>,
        search_path: &SearchPath,
    ) -> Fallible<Rc<AppliedDefinition>> {
        let tree::Command::Define(definition) = &self.command else {
            unreachable!("only a definition changes the schema");
        };
        self.applied_definitions
            .get_or_compute(schema, search_path, || {
                Ok(schema.apply(definition, search_path))
            })
    }
}

impl Prepared {
    /// The SQL as it was written.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub(crate) fn statements(&self) -> &[Statement] {
        &self.0.statements
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.text().split_whitespace().collect();
        f.write_str(&words.join(" "))
    }
}

/// Parses SQL. The result is cached by its text, since parsing costs more than a whole run.
pub fn prepare(sql: &str) -> Result<Prepared, Refusal> {
    thread_local! {
        static CACHE: RefCell<FxHashMap<Rc<str>, Prepared>> = RefCell::default();
    }
    if let Some(cached) = CACHE.with_borrow(|cached| cached.get(sql).cloned()) {
        return Ok(cached);
    }
    let statements = match stacker::grow(STACK_BYTES, || words::Words::new(sql)?.parse_statements())
    {
        Ok(statements) => statements,
        Err(ParseError::Invalid(error)) => vec![tree::Command::Invalid(error).into()],
        Err(ParseError::Refused(refusal)) => return Err(refusal),
    };
    let text: Rc<str> = sql.into();
    let prepared = Prepared(Rc::new(Script {
        text: text.clone(),
        statements,
    }));
    CACHE.with_borrow_mut(|cached| {
        if cached.len() >= MAX_CACHED_TEXTS {
            cached.clear();
        }
        cached.insert(text, prepared.clone());
    });
    Ok(prepared)
}
