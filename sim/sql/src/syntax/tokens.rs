//! Tokenizes SQL, enforces its size limits, and rewrites the clauses that `sqlparser` cannot parse.

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{Parsed, raise_syntax_error, refuse};

const MAX_TEXT_BYTES: usize = 1 << 20;
/// The parser reads `a + b + c` in a loop, but the tree is as deep as the chain is long.
const MAX_CHAIN_LENGTH: usize = 500;

/// The quote of a pseudo-identifier that holds the SQL of an expression in a conflict target.
/// PostgreSQL's tokenizer never produces it.
pub const EMBEDDED_EXPRESSION_QUOTE: char = '`';

pub fn tokenize(sql: &str) -> Parsed<Vec<TokenWithSpan>> {
    if sql.len() > MAX_TEXT_BYTES {
        return refuse(format!("text of more than {MAX_TEXT_BYTES} bytes"));
    }
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(ParserError::from)?;
    check_numeric_literals(&tokens)?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    remove_restrict_commands(&mut tokens);
    limit_chains(&tokens)?;
    let tokens = rewrite_operators(tokens)?;
    Ok(rewrite_locking_clauses(&rewrite_conflict_targets(&tokens)))
}

/// Whether `token` is the unquoted word `expected`, in any letter case.
pub fn is_word(token: &Token, expected: &str) -> bool {
    matches!(token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

/// The number of tokens in `phrase`, if `tokens` starts with it.
fn match_phrase(tokens: &[TokenWithSpan], phrase: &str) -> Option<usize> {
    let mut words = phrase.split(' ').enumerate();
    let matches =
        words.all(|(index, word)| tokens.get(index).is_some_and(|it| is_word(&it.token, word)));
    matches.then(|| phrase.split(' ').count())
}

fn check_numeric_literals(tokens: &[TokenWithSpan]) -> Parsed<()> {
    let is_restrict_key = |line| {
        tokens
            .iter()
            .any(|it| it.token == Token::Backslash && it.span.start.line == line)
    };
    for pair in tokens.windows(2) {
        if let (Token::Number(..), Token::Word(word)) = (&pair[0].token, &pair[1].token)
            && word.quote_style.is_none()
            && !is_restrict_key(pair[0].span.start.line)
        {
            let literal = format!("{}{word}", pair[0].token);
            return raise_syntax_error(format!(
                "trailing junk after numeric literal at or near \"{literal}\""
            ));
        }
    }
    Ok(())
}

/// Corrects the tokens that `sqlparser` would read differently from PostgreSQL.
fn rewrite_operators(tokens: Vec<TokenWithSpan>) -> Parsed<Vec<TokenWithSpan>> {
    let mut rewritten = Vec::with_capacity(tokens.len());
    for token in tokens {
        match &token.token {
            Token::DoubleEq => return refuse("the operator =="),
            Token::Word(word) if word.value.is_empty() => {
                return raise_syntax_error(
                    "zero-length delimited identifier at or near \"\"\"\"".into(),
                );
            }
            word if is_word(word, "isnull") => {
                rewritten.extend(
                    ["IS", "NULL"]
                        .map(|it| TokenWithSpan::new(Token::make_keyword(it), token.span)),
                );
            }
            _ => rewritten.push(token),
        }
    }
    Ok(rewritten)
}

/// Removes the `\restrict` and `\unrestrict` lines that `pg_dump` writes for `psql`.
fn remove_restrict_commands(tokens: &mut Vec<TokenWithSpan>) {
    let is_command = |pair: &&[TokenWithSpan]| {
        pair[0].token == Token::Backslash
            && ["restrict", "unrestrict"]
                .iter()
                .any(|it| is_word(&pair[1].token, it))
    };
    let lines: Vec<_> = tokens
        .windows(2)
        .filter(is_command)
        .map(|pair| pair[0].span.start.line)
        .collect();
    tokens.retain(|it| lines.binary_search(&it.span.start.line).is_err());
}

/// `sqlparser` knows only FOR SHARE and FOR UPDATE, each OF one table. A clause is repeated for each
/// of its tables. FOR KEY SHARE and FOR NO KEY UPDATE become the stronger mode, preceded by a
/// marker clause on the empty table name, which valid SQL cannot contain.
fn rewrite_locking_clauses(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let clauses = [
        "for update",
        "for share",
        "for key share",
        "for no key update",
    ];
    let (mut rewritten, mut rest) = (Vec::with_capacity(tokens.len()), tokens);
    while let [first, others @ ..] = rest {
        let Some(length) = clauses.iter().find_map(|it| match_phrase(rest, it)) else {
            rewritten.push(first.clone());
            rest = others;
            continue;
        };
        let strength = &rest[length - 1];
        rest = &rest[length..];
        let mut tables = Vec::new();
        while let [separator, table, others @ ..] = rest
            && if tables.is_empty() {
                is_word(&separator.token, "of")
            } else {
                separator.token == Token::Comma
            }
        {
            tables.push(Some(table));
            rest = others;
        }
        let policy_length = match_phrase(rest, "nowait").or(match_phrase(rest, "skip locked"));
        let wait_policy;
        (wait_policy, rest) = rest.split_at(policy_length.unwrap_or(0));
        if tables.is_empty() {
            tables.push(None);
        }
        let add_span = |token| TokenWithSpan::new(token, first.span);
        let [share, of] = ["SHARE", "OF"].map(Token::make_keyword).map(add_span);
        for table in tables {
            if length > 2 {
                let empty_name = add_span(Token::make_word("", Some('"')));
                rewritten.extend([first.clone(), share.clone(), of.clone(), empty_name]);
            }
            rewritten.extend([first.clone(), strength.clone()]);
            rewritten.extend(table.into_iter().flat_map(|it| [of.clone(), it.clone()]));
            rewritten.extend_from_slice(wait_policy);
        }
    }
    rewritten
}

/// `sqlparser` accepts only column names in `ON CONFLICT (...)`. Each expression there becomes one
/// identifier in [`EMBEDDED_EXPRESSION_QUOTE`].
fn rewrite_conflict_targets(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut rewritten = Vec::with_capacity(tokens.len());
    // The bracket depth inside a conflict target, and the start of its current element.
    let (mut depth, mut element_start) = (0, 0);
    for (index, token) in tokens.iter().enumerate() {
        if depth == 1 && matches!(token.token, Token::Comma | Token::RParen) {
            if rewritten.len() > element_start + 1 {
                let parts: Vec<_> = rewritten.drain(element_start..).map(format_token).collect();
                let word = Token::make_word(&parts.join(" "), Some(EMBEDDED_EXPRESSION_QUOTE));
                rewritten.push(TokenWithSpan::new(word, token.span));
            }
            element_start = rewritten.len() + 1;
        }
        match token.token {
            Token::LParen if depth > 0 => depth += 1,
            Token::LParen
                if index >= 2 && match_phrase(&tokens[index - 2..], "on conflict").is_some() =>
            {
                (depth, element_start) = (1, rewritten.len() + 1);
            }
            Token::RParen if depth > 0 => depth -= 1,
            _ => {}
        }
        rewritten.push(token.clone());
    }
    rewritten
}

/// The SQL of a token. Its `Display` does not escape quotes.
fn format_token(token: TokenWithSpan) -> String {
    match token.token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        Token::Word(word) if word.quote_style.is_some() => quote_identifier(&word.value),
        other => other.to_string(),
    }
}

pub fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Bounds the depth of the tree by the tokens between commas, summed through the brackets.
fn limit_chains(tokens: &[TokenWithSpan]) -> Parsed<()> {
    #[derive(Default)]
    struct Level {
        chain_length: usize,
        inner_depth: usize,
        max_depth: usize,
    }
    let (mut level, mut outer_levels) = (Level::default(), Vec::new());
    for token in tokens {
        match token.token {
            Token::LParen | Token::LBracket => outer_levels.push(std::mem::take(&mut level)),
            Token::RParen | Token::RBracket => {
                let depth = level.max_depth;
                level = outer_levels.pop().unwrap_or_default();
                level.inner_depth = level.inner_depth.max(depth);
            }
            Token::Comma | Token::SemiColon => (level.chain_length, level.inner_depth) = (0, 0),
            _ => level.chain_length += 1,
        }
        level.max_depth = level.max_depth.max(level.chain_length + level.inner_depth);
        if level.max_depth > MAX_CHAIN_LENGTH {
            return refuse(format!(
                "an expression of more than {MAX_CHAIN_LENGTH} tokens"
            ));
        }
    }
    Ok(())
}
