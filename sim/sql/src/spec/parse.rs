//! The grammar of PostgreSQL's `specparse.y`, and the checks that `isolationtester` adds to it.

use std::collections::{BTreeMap, BTreeSet};

use super::scan::{Token, scan};
use super::{Block, Entry, Marker, SessionSpec, Spec, SpecError, StepSpec};

/// As many as a server accepts by default.
const MAX_SESSIONS: usize = 100;

type Parsed<T> = Result<T, SpecError>;

struct Parser<'a> {
    /// The tokens still to read, the next one last.
    tokens: Vec<(Token<'a>, usize)>,
    steps: Vec<StepSpec>,
    step_indexes: BTreeMap<String, usize>,
}

pub fn parse_spec(text: &str) -> Parsed<Spec> {
    let mut tokens = scan(text)?;
    tokens.reverse();
    let mut parser = Parser {
        tokens,
        steps: Vec::new(),
        step_indexes: BTreeMap::new(),
    };
    let mut setups = Vec::new();
    while let Some(setup) = parser.block_after("setup")? {
        setups.push(setup);
    }
    let teardown = parser.block_after("teardown")?;
    let mut sessions = Vec::new();
    while parser.take(&Token::Keyword("session")) {
        sessions.push(parser.session(sessions.len())?);
    }
    if sessions.is_empty() {
        return Err(parser.expected("`session`, after any `setup` blocks and one `teardown`"));
    }
    let mut permutations = Vec::new();
    while parser.take(&Token::Keyword("permutation")) {
        permutations.push(parser.permutation()?);
    }
    if parser.next() != &Token::End {
        return Err(parser.expected(match permutations.is_empty() {
            true => "`session` or `permutation` (a session is a setup, steps, then a teardown)",
            false => "a step's name or `permutation` (sessions come before permutations)",
        }));
    }
    Ok(Spec {
        setups,
        teardown,
        sessions,
        steps: parser.steps,
        permutations,
    })
}

impl<'a> Parser<'a> {
    fn next(&self) -> &Token<'a> {
        &self.tokens[self.tokens.len() - 1].0
    }

    fn line(&self) -> usize {
        self.tokens[self.tokens.len() - 1].1
    }

    fn take(&mut self, token: &Token<'a>) -> bool {
        self.tokens.pop_if(|(next, _)| next == token).is_some()
    }

    fn expected(&self, what: &str) -> SpecError {
        SpecError::new(
            self.line(),
            format!("expected {what}, but found {}", self.next()),
        )
    }

    fn name(&mut self, what: &str) -> Parsed<String> {
        let Token::Name(name) = self.next().clone() else {
            return Err(self.expected(what));
        };
        self.tokens.pop();
        Ok(name)
    }

    fn block(&mut self) -> Parsed<Block> {
        let &Token::Sql(text) = self.next() else {
            return Err(self.expected("SQL between `{` and `}`"));
        };
        let line = self.line();
        self.tokens.pop();
        Ok(Block::new(text, line))
    }

    fn block_after(&mut self, keyword: &'a str) -> Parsed<Option<Block>> {
        self.take(&Token::Keyword(keyword))
            .then(|| self.block())
            .transpose()
    }

    fn session(&mut self, session: usize) -> Parsed<SessionSpec> {
        let (line, first) = (self.line(), self.steps.len());
        if session == MAX_SESSIONS {
            return Err(SpecError::new(
                line,
                format!("a spec has at most {MAX_SESSIONS} sessions"),
            ));
        }
        let name = self.name("the session's name")?;
        let setup = self.block_after("setup")?;
        while self.take(&Token::Keyword("step")) {
            let line = self.line();
            let name = self.name("the step's name")?;
            if self
                .step_indexes
                .insert(name.clone(), self.steps.len())
                .is_some()
            {
                return Err(SpecError::new(
                    line,
                    format!("two steps are named `{name}`"),
                ));
            }
            let block = self.block()?;
            self.steps.push(StepSpec {
                name,
                session,
                block,
            });
        }
        if self.steps.len() == first {
            return Err(self.expected("`step` (a session has at most one setup, then steps)"));
        }
        let teardown = self.block_after("teardown")?;
        Ok(SessionSpec {
            name,
            setup,
            steps: first..self.steps.len(),
            teardown,
        })
    }

    fn step(&mut self) -> Parsed<usize> {
        let line = self.line();
        let name = self.name("a step's name")?;
        let step = self.step_indexes.get(&name).copied();
        step.ok_or_else(|| SpecError::new(line, format!("no step is named `{name}`")))
    }

    fn permutation(&mut self) -> Parsed<Vec<Entry>> {
        let mut entries = vec![self.entry()?];
        while matches!(self.next(), Token::Name(_)) {
            entries.push(self.entry()?);
        }
        let present: BTreeSet<_> = entries.iter().map(|entry| entry.step).collect();
        for entry in &entries {
            for marker in &entry.markers {
                let (Marker::After { step } | Marker::Notices { step, .. }) = *marker else {
                    continue;
                };
                let (marked, awaited) = (&self.steps[entry.step], &self.steps[step]);
                let problem = match present.contains(&step) {
                    false => "is not in this permutation",
                    true if marked.session == awaited.session => "is in the same session",
                    true => continue,
                };
                let cause = format!(
                    "`{}` cannot wait for `{}`, which {problem}",
                    marked.name, awaited.name
                );
                return Err(SpecError::new(entry.line, cause));
            }
        }
        Ok(entries)
    }

    fn entry(&mut self) -> Parsed<Entry> {
        let mut entry = Entry {
            line: self.line(),
            step: self.step()?,
            markers: Vec::new(),
        };
        if self.take(&Token::Symbol('(')) {
            entry.markers.push(self.marker()?);
            while self.take(&Token::Symbol(',')) {
                entry.markers.push(self.marker()?);
            }
            if !self.take(&Token::Symbol(')')) {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(entry)
    }

    fn marker(&mut self) -> Parsed<Marker> {
        if self.take(&Token::Symbol('*')) {
            return Ok(Marker::Waits);
        }
        let step = self.step()?;
        if !self.take(&Token::Keyword("notices")) {
            return Ok(Marker::After { step });
        }
        let count = match self.next() {
            Token::Number(digits) => digits.parse::<u32>().ok(),
            _ => None,
        };
        let count = count
            .ok_or_else(|| self.expected("a number of notices"))?
            .into();
        self.tokens.pop();
        Ok(Marker::Notices { step, count })
    }
}
