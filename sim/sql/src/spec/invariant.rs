//! Boolean queries that must hold once the sessions have finished.

use super::block::Block;
use super::error::{SpecError, SpecResult};
use crate::{Datum, Response, SqlState, Type};

#[derive(Clone, Debug)]
pub struct Invariant(Block);

impl Invariant {
    pub fn new(sql: &str) -> Invariant {
        Invariant(Block::new(sql.trim(), 0))
    }

    /// Calls `run` on the query. Returns a description of the violation, unless the query gives at
    /// least one row and every row is true.
    pub fn check(
        &self,
        run: impl FnOnce(&Block) -> SpecResult<Response>,
    ) -> SpecResult<Option<String>> {
        let name = format!("the invariant `{}`", self.0.text);
        let problem = run(&self.0).and_then(|response| self.find_problem(&response));
        match problem {
            Ok(problem) => Ok(problem.map(|problem| format!("{name} {problem}"))),
            Err(mut error) => {
                error.cause = format!("{name}: {}", error.cause);
                Err(error)
            }
        }
    }

    fn find_problem(&self, response: &Response) -> SpecResult<Option<String>> {
        self.0.check_supported(response)?;
        let rows = match (&response.error, &response.results[..]) {
            (Some(error), _) if is_invalid_sql(error.state) => {
                return Err(SpecError::without_line(format!("ERROR:  {error}")));
            }
            (Some(error), _) => return Ok(Some(format!("fails: {error}"))),
            (None, [result])
                if result.command == "SELECT"
                    && matches!(result.columns.as_deref(), Some([it]) if it.kind == Type::Bool) =>
            {
                &result.rows
            }
            _ => {
                return Err(SpecError::without_line(
                    "expected one query with one boolean column",
                ));
            }
        };
        let problem = match rows.iter().flatten().find(|value| !value.is_true()) {
            Some(Datum::Null) => "is NULL",
            Some(_) => "is false",
            None if rows.is_empty() => "returns no rows",
            None => return Ok(None),
        };
        Ok(Some(problem.to_owned()))
    }
}

/// Whether `state` is a mistake in the SQL, such as a wrong name, and so is no result of a race.
pub fn is_invalid_sql(state: SqlState) -> bool {
    state.0.starts_with("42")
}
