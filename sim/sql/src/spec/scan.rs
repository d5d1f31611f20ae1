//! Cuts a spec into tokens, by the rules of PostgreSQL's `specscanner.l`.

use std::fmt;

use super::block::tokenize;
use super::error::SpecError;

const KEYWORDS: [&str; 6] = [
    "notices",
    "permutation",
    "session",
    "setup",
    "step",
    "teardown",
];
/// A block loses these at both ends. It keeps line ends.
const SPACES: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Keyword(&'a str),
    Name(String),
    Number(&'a str),
    /// The text between braces.
    Sql(&'a str),
    Symbol(char),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Token::Keyword(word) | Token::Number(word) => write!(f, "`{word}`"),
            Token::Name(name) if KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(name)) => {
                write!(
                    f,
                    "the name `{name}` (keywords are in lower case, without quotes)"
                )
            }
            Token::Name(name) => write!(f, "the name `{name:.60}`"),
            Token::Sql(_) => write!(f, "a block of SQL"),
            Token::Symbol(symbol) => write!(f, "`{symbol}`"),
            Token::End => write!(f, "the end of the file"),
        }
    }
}

/// Each token and the line it starts on. The last is [`Token::End`].
pub fn scan(text: &str) -> Result<Vec<(Token<'_>, usize)>, SpecError> {
    let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1);
    while let Some(first) = rest.chars().next() {
        let (token, length) =
            scan_token(first, rest).map_err(|cause| SpecError::new(line, cause))?;
        tokens.extend(token.map(|token| (token, line)));
        line += rest[..length].matches('\n').count();
        rest = &rest[length..];
    }
    tokens.push((Token::End, tokens.last().map_or(1, |(_, line)| *line)));
    Ok(tokens)
}

/// The token at the start of the text, unless that is space or a comment, and its length.
fn scan_token(first: char, text: &str) -> Result<(Option<Token<'_>>, usize), String> {
    let measure_prefix = |predicate: fn(char) -> bool| {
        text.find(|character| !predicate(character))
            .unwrap_or(text.len())
    };
    let (token, length) = match first {
        '#' => return Ok((None, measure_prefix(|character| character != '\n'))),
        _ if first.is_whitespace() => return Ok((None, measure_prefix(char::is_whitespace))),
        ',' | '(' | ')' | '*' => (Token::Symbol(first), 1),
        '"' => scan_quoted_name(text)?,
        '{' => {
            let end = find_block_end(text).ok_or("this `{` is never closed")?;
            (Token::Sql(text[1..end].trim_matches(SPACES)), end + 1)
        }
        '0'..='9' => {
            let length = measure_prefix(|character| character.is_ascii_digit());
            (Token::Number(&text[..length]), length)
        }
        _ if first != '$' && is_name_character(first) => {
            match &text[..measure_prefix(is_name_character)] {
                word if KEYWORDS.contains(&word) => (Token::Keyword(word), word.len()),
                word => (Token::Name(word.to_owned()), word.len()),
            }
        }
        '-' | '/' => {
            let hint =
                "a comment starts with `#`, and a name with symbols in it needs double quotes";
            return Err(format!("unexpected `{first}`; {hint}"));
        }
        _ => return Err(format!("unexpected `{}`", first.escape_debug())),
    };
    Ok((Some(token), length))
}

/// Returns the offset of the `}` that closes the block at the start of `text`.
///
/// That is the first, as for `isolationtester`, unless it is inside a string such as `'{}'`. Then
/// the block would be invalid SQL, so it ends at the `}` that balances its braces.
fn find_block_end(text: &str) -> Option<usize> {
    let first = text.find('}')?;
    if !text[1..first].contains('{') || tokenize(&text[1..first]).is_some() {
        return Some(first);
    }
    let mut depth = 0;
    let balancing = text.match_indices(['{', '}']).find(|(_, brace)| {
        depth += if *brace == "{" { 1 } else { -1 };
        depth == 0
    });
    balancing.map(|(offset, _)| offset)
}

/// Returns `name` as a spec must write it.
pub fn quote_name(name: &str) -> String {
    match scan(name).as_deref() {
        Ok([(Token::Name(parsed), _), _]) if parsed == name => name.to_owned(),
        _ => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

fn is_name_character(character: char) -> bool {
    matches!(character, 'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '$' | '\u{80}'..)
        && !character.is_whitespace()
}

/// A quote inside the name is written twice.
fn scan_quoted_name(text: &str) -> Result<(Token<'_>, usize), String> {
    let mut end = 0;
    while text[end..].starts_with('"') {
        let inside = &text[end + 1..];
        let closed = inside
            .find(['"', '\n'])
            .filter(|&offset| inside[offset..].starts_with('"'));
        end += closed.ok_or("this quoted name is not closed on its line")? + 2;
    }
    Ok((Token::Name(text[1..end - 1].replace("\"\"", "\"")), end))
}
