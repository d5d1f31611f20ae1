//! A cursor over the tokens of a SQL text.

use sqlparser::ast::{Ident, ObjectName, ObjectNamePart};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{is_word, tokenize};
use super::tree::QualifiedName;
use super::{
    MAX_NESTING_DEPTH, ParseError, Parsed, Statement, expression, raise_syntax_error, refuse, tree,
};
use crate::Refusal;

/// PostgreSQL truncates identifiers to this length.
pub const MAX_IDENTIFIER_BYTES: usize = 63;

/// The keywords that cannot name a table or a column unless they are quoted.
const RESERVED_WORDS: &str = "all analyse analyze and any array as asc asymmetric authorization \
    binary both case cast check collate collation column concurrently constraint create cross \
    current_catalog current_date current_role current_schema current_time current_timestamp \
    current_user default deferrable desc distinct do else end except false fetch for foreign freeze \
    from full grant group having ilike in initially inner intersect into is isnull join lateral \
    leading left like limit localtime localtimestamp natural not notnull null offset on only or \
    order outer overlaps placing primary references returning right select session_user similar \
    some symmetric table tablesample then to trailing true union unique user using variadic \
    verbose when where window with";

pub struct Words {
    pub parser: Parser<'static>,
}

impl Words {
    pub fn new(sql: &str) -> Parsed<Words> {
        Ok(Words {
            parser: parser(tokenize(sql)?),
        })
    }

    pub fn parse_statements(&mut self) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        while self.more() {
            let start = self.parser.index();
            statements.push(
                self.parse_command()
                    .map_err(|it| self.name_construct(it, start))?
                    .into(),
            );
            self.end()?;
        }
        Ok(statements)
    }

    /// Adds to a parser error the statement that begins at token `start`, and the tokens around
    /// the position of the error.
    fn name_construct(&self, error: ParseError, start: usize) -> ParseError {
        let ParseError::Refused(Refusal::Syntax(problem)) = error else {
            return error;
        };
        let position = self.parser.index().max(start + 1);
        let tokens = (position.saturating_sub(4).max(start)..position + 3)
            .map(|it| &self.parser.token_at(it).token);
        let tokens = tokens.take_while(|it| !matches!(it, Token::SemiColon | Token::EOF));
        let excerpt = tokens.map(Token::to_string).collect::<Vec<_>>().join(" ");
        let keyword = self
            .parser
            .token_at(start)
            .token
            .to_string()
            .to_ascii_uppercase();
        Refusal::Syntax(format!("{keyword} near `{excerpt}`: {problem}")).into()
    }

    /// Skips semicolons, and says whether anything follows.
    pub fn more(&mut self) -> bool {
        while self.symbol(Token::SemiColon) {}
        *self.peek() != Token::EOF
    }

    pub fn at_end(&self) -> bool {
        matches!(self.peek(), Token::SemiColon | Token::EOF)
    }

    pub fn end(&self) -> Parsed<()> {
        if self.at_end() {
            Ok(())
        } else {
            self.refuse_here("")
        }
    }

    pub fn peek(&self) -> &Token {
        &self.parser.peek_token_ref().token
    }

    /// Whether the space-separated, lower-case words of `phrase` come next.
    pub fn sees(&self, phrase: &str) -> bool {
        self.sees_at(0, phrase)
    }

    /// Whether `phrase` starts `offset` tokens ahead.
    pub fn sees_at(&self, offset: usize, phrase: &str) -> bool {
        let mut words = (offset..).zip(phrase.split(' '));
        words.all(|(offset, word)| is_word(&self.parser.peek_nth_token_ref(offset).token, word))
    }

    /// Takes the phrase if it comes next.
    pub fn take(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            phrase.split(' ').for_each(|_| self.parser.advance_token());
        }
        seen
    }

    /// Takes the first of these phrases that comes next.
    pub fn choose<T: Copy>(&mut self, options: &[(&str, T)]) -> Option<T> {
        options
            .iter()
            .find(|(phrase, _)| self.take(phrase))
            .map(|(_, value)| *value)
    }

    pub fn expect(&mut self, phrase: &str) -> Parsed<()> {
        if self.take(phrase) {
            Ok(())
        } else {
            self.refuse_here("")
        }
    }

    pub fn symbol(&mut self, symbol: Token) -> bool {
        self.parser.consume_token(&symbol)
    }

    pub fn expect_symbol(&mut self, symbol: Token) -> Parsed<()> {
        if self.symbol(symbol) {
            Ok(())
        } else {
            self.refuse_here("")
        }
    }

    /// Puts another token in place of the next.
    pub fn replace_next(&mut self, token: Token) {
        let next = self.parser.index();
        let mut tokens = std::mem::replace(&mut self.parser, parser(Vec::new())).into_tokens();
        tokens[next].token = token;
        self.parser = parser(tokens.split_off(next));
    }

    /// Parses a name. A reserved word is a syntax error, as in PostgreSQL.
    pub fn parse_identifier(&mut self) -> Parsed<String> {
        let name = self.parser.parse_identifier()?;
        check_unreserved(&name).map(|()| identifier(&name))
    }

    pub fn parse_qualified_name(&mut self) -> Parsed<QualifiedName> {
        let first = self.parse_identifier()?;
        if !self.symbol(Token::Period) {
            return Ok(QualifiedName {
                namespace: None,
                name: first,
            });
        }
        let name = identifier(&self.parser.parse_identifier()?);
        Ok(QualifiedName {
            namespace: Some(first),
            name,
        })
    }

    pub fn parse_column_list(&mut self) -> Parsed<Vec<String>> {
        self.bracketed(|words| words.list(Words::parse_identifier))
    }

    pub fn parse_string(&mut self) -> Parsed<String> {
        let text = match self.peek() {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
            Token::DollarQuotedString(quoted) => quoted.value.clone(),
            _ => return self.refuse_here("in place of a string constant, "),
        };
        self.parser.advance_token();
        Ok(text)
    }

    /// Parses the value of a parameter: a string, a number or a word.
    pub fn parse_string_or_identifier(&mut self) -> Parsed<String> {
        match self.peek() {
            Token::Word(_) => Ok(identifier(&self.parser.parse_identifier()?)),
            Token::Number(..) => Ok(self.parser.next_token().to_string()),
            Token::Minus => Ok(self.parse_integer()?.to_string()),
            _ => self.parse_string(),
        }
    }

    pub fn parse_integer(&mut self) -> Parsed<i64> {
        let sign = if self.symbol(Token::Minus) { "-" } else { "" };
        match format!("{sign}{}", self.peek()).parse() {
            Ok(number) => {
                self.parser.advance_token();
                Ok(number)
            }
            Err(_) => self.refuse_here("in place of a 64-bit integer, "),
        }
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Words) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.symbol(Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Words) -> Parsed<T>) -> Parsed<T> {
        self.expect_symbol(Token::LParen)?;
        let inside = inside(self)?;
        self.expect_symbol(Token::RParen)?;
        Ok(inside)
    }

    pub fn expression(&mut self) -> Parsed<tree::Expr> {
        expression::lower(&self.parser.parse_expr()?)
    }

    /// Refuses what comes next, naming it by its first few words.
    pub fn refuse_here<T>(&self, before: &str) -> Parsed<T> {
        let next = (0..4).map(|ahead| &self.parser.peek_nth_token_ref(ahead).token);
        let next = next.take_while(|it| !matches!(it, Token::SemiColon | Token::EOF));
        let words: Vec<_> = next.map(Token::to_string).collect();
        if words.is_empty() {
            return Err(Refusal::Syntax("the statement is incomplete".into()).into());
        }
        refuse(format!("{before}{}", words.join(" ")))
    }
}

fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    let parser = Parser::new(&PostgreSqlDialect {}).with_recursion_limit(MAX_NESTING_DEPTH);
    parser.with_tokens_with_locations(tokens)
}

/// Raises PostgreSQL's syntax error if `name` is a reserved word or a string constant.
pub fn check_unreserved(name: &Ident) -> Parsed<()> {
    let is_invalid = match name.quote_style {
        Some(quote) => quote != '"',
        None => RESERVED_WORDS
            .split(' ')
            .any(|it| name.value.eq_ignore_ascii_case(it)),
    };
    match is_invalid {
        true => raise_syntax_error(format!("syntax error at or near \"{name}\"")),
        false => Ok(()),
    }
}

/// A name, truncated, and folded to lower case unless it was quoted.
pub fn identifier(name: &Ident) -> String {
    let truncated = &name.value[..name.value.floor_char_boundary(MAX_IDENTIFIER_BYTES)];
    match name.quote_style {
        Some(_) => truncated.to_owned(),
        None => truncated.to_ascii_lowercase(),
    }
}

pub fn lower_qualified_name(name: &ObjectName) -> Parsed<QualifiedName> {
    use ObjectNamePart::Identifier;
    match &name.0[..] {
        [Identifier(name)] => Ok(QualifiedName {
            namespace: None,
            name: identifier(name),
        }),
        [Identifier(namespace), Identifier(name)] => Ok(QualifiedName {
            namespace: Some(identifier(namespace)),
            name: identifier(name),
        }),
        _ => refuse(format!("the name {name}, which includes a database")),
    }
}

/// Parses the text of a `regclass` constant, such as `public."Ticket_id_seq"`.
pub fn parse_relation_name(text: &str) -> Option<QualifiedName> {
    let mut words = Words::new(text).ok()?;
    let name = lower_qualified_name(&words.parser.parse_object_name(false).ok()?).ok()?;
    (*words.peek() == Token::EOF).then_some(name)
}

/// A name, less the schemas that are searched anyway.
pub fn object_name(name: &ObjectName) -> Parsed<String> {
    use ObjectNamePart::Identifier;
    match &name.0[..] {
        [Identifier(name)] => Ok(identifier(name)),
        [Identifier(schema), Identifier(name)]
            if matches!(&*identifier(schema), "public" | "pg_catalog") =>
        {
            Ok(identifier(name))
        }
        _ => refuse(format!("the qualified name {name}")),
    }
}
