//! The SQL between a pair of braces, and the line of each statement in it.

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::error::{SpecError, SpecResult};
use crate::{Prepared, Refusal, Response, SqlState, prepare};

#[derive(Clone, Debug)]
pub struct Block {
    pub text: String,
    /// The line on which it starts, or 0 if it is not from the spec.
    pub line: usize,
}

struct Statement {
    text: String,
    /// The number of lines of the block that precede it.
    line_offset: usize,
    first_keyword: Keyword,
    has_keyword_to: bool,
}

impl Statement {
    fn ends_transaction(&self) -> bool {
        use Keyword::{ABORT, COMMIT, END, ROLLBACK};
        matches!(self.first_keyword, COMMIT | END | ROLLBACK | ABORT) && !self.has_keyword_to
    }
}

impl Block {
    pub fn new(text: &str, line: usize) -> Block {
        let text = text.to_owned();
        Block { text, line }
    }

    /// Parses the SQL for the model. Each thread does so only once.
    pub fn prepare(&self) -> SpecResult<Prepared> {
        prepare(&self.text).map_err(|refusal| self.locate_refusal(refusal).mark_unsupported())
    }

    fn new_error(&self, line_offset: usize, cause: impl ToString) -> SpecError {
        SpecError::new(
            if self.line == 0 {
                0
            } else {
                self.line + line_offset
            },
            cause,
        )
    }

    /// Attributes `refusal` to the first statement that is rejected by itself.
    fn locate_refusal(&self, refusal: Refusal) -> SpecError {
        let mut statements = split_statements(&self.text).into_iter();
        let rejected = statements.find_map(|it| Some((it.line_offset, prepare(&it.text).err()?)));
        let (line_offset, refusal) = rejected.unwrap_or((0, refusal));
        // The parser counts lines from the start of the SQL, which would mislead beside the file's.
        let message = refusal.to_string();
        let (cause, position) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
        let line = position
            .split(',')
            .next()
            .and_then(|it| it.parse::<usize>().ok());
        self.new_error(line_offset + line.unwrap_or(1).saturating_sub(1), cause)
    }

    /// Attributes `cause` to the statement at which `response` stopped.
    pub fn locate_error(&self, response: &Response, cause: impl ToString) -> SpecError {
        let statements = split_statements(&self.text);
        let failed = statements.get(response.results.len()).or(statements.last());
        self.new_error(failed.map_or(0, |statement| statement.line_offset), cause)
    }

    /// Fails if the model met SQL that it cannot run, which is no response of PostgreSQL's.
    pub fn check_supported(&self, response: &Response) -> SpecResult<()> {
        match &response.error {
            Some(error) if error.state == SqlState::NOT_MODELLED => {
                Err(self.locate_error(response, error).mark_unsupported())
            }
            _ => Ok(()),
        }
    }

    /// Fails if this block, which is a setup, did not succeed.
    pub fn check_setup(&self, response: &Response) -> SpecResult<()> {
        self.check_supported(response)?;
        response.error.as_ref().map_or(Ok(()), |error| {
            Err(self.locate_error(response, format!("setup failed: ERROR:  {error}")))
        })
    }

    /// Returns the first of `names` that the SQL contains as a word, even inside a function's body.
    pub fn find_word(&self, names: &[&'static str]) -> Option<&'static str> {
        let mut words = self
            .text
            .split(|it: char| !it.is_alphanumeric() && it != '_');
        words.find_map(|word| {
            names
                .iter()
                .copied()
                .find(|it| it.eq_ignore_ascii_case(word))
        })
    }

    /// Returns the SQL without the `\restrict` and `\unrestrict` lines that `pg_dump` writes.
    pub fn strip_psql_commands(&self) -> String {
        let is_command = |line: &&str| {
            let first_word = line.split_whitespace().next();
            matches!(first_word, Some("\\restrict" | "\\unrestrict"))
        };
        self.text
            .split_inclusive('\n')
            .filter(|line| !is_command(line))
            .collect()
    }

    /// Splits the block after each COMMIT and ROLLBACK, so that no part is in two transactions.
    /// Returns each part, and whether it ends with such a statement.
    pub fn split_transactions(&self) -> Vec<(Block, bool)> {
        let statements = split_statements(&self.text);
        if statements.is_empty() {
            return vec![(self.clone(), false)];
        }
        let join = |part: &[Statement]| {
            let text: String = part.iter().map(|statement| &*statement.text).collect();
            let block = Block::new(text.trim_end(), self.line + part[0].line_offset);
            (block, part.iter().any(Statement::ends_transaction))
        };
        statements
            .split_inclusive(Statement::ends_transaction)
            .map(join)
            .collect()
    }
}

/// Returns `None` if `text` has an invalid token, such as an unterminated string.
pub fn tokenize(text: &str) -> Option<Vec<TokenWithSpan>> {
    Tokenizer::new(&PostgreSqlDialect {}, text)
        .tokenize_with_location()
        .ok()
}

/// Each statement runs from its first word to the first word of the next. There are none if `text`
/// has an invalid token.
fn split_statements(text: &str) -> Vec<Statement> {
    let (mut characters, mut position) = (text.chars(), (1, 1));
    let mut statements: Vec<Statement> = Vec::new();
    let mut is_between_statements = true;
    for token in tokenize(text).unwrap_or_default() {
        let keyword = match &token.token {
            Token::Word(word) => word.keyword,
            _ => Keyword::NoKeyword,
        };
        match &token.token {
            Token::Whitespace(_) => {}
            Token::SemiColon => is_between_statements = true,
            _ if std::mem::take(&mut is_between_statements) => statements.push(Statement {
                text: String::new(),
                line_offset: token.span.start.line as usize - 1,
                first_keyword: keyword,
                has_keyword_to: false,
            }),
            _ => {}
        }
        while position < (token.span.end.line, token.span.end.column)
            && let Some(character) = characters.next()
        {
            position = match character {
                '\n' => (position.0 + 1, 1),
                _ => (position.0, position.1 + 1),
            };
            if let Some(statement) = statements.last_mut() {
                statement.text.push(character);
                statement.has_keyword_to |= keyword == Keyword::TO;
            }
        }
    }
    statements
}
