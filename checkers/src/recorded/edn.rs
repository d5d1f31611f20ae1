//! A streaming reader of the EDN that Clojure prints.
//!
//! It is not a library's because the fastest EDN crate measured spends the whole time allowed for
//! a check on parsing alone (see `docs/histories.md`). This one builds no map for an entry.

use rustc_hash::FxHashMap;
use seedfall_contract::Value;

use super::MAX_DEPTH;
use super::entry::{Entry, ParseError, parse_number, sort_into_list};
use crate::finding::quote;

/// The most keywords kept for reuse.
const MAX_CACHED_KEYWORDS: usize = 1024;

pub(super) struct Edn<'a> {
    text: &'a str,
    offset: usize,
    keywords: FxHashMap<&'a str, Value>,
    /// The items of the collections that are open.
    items: Vec<Value>,
}

#[inline]
const fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b',' | b'\t'..=b'\r')
}

const ENDS_TOKEN: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 128 {
        table[byte as usize] =
            is_space(byte) || matches!(byte, b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'"' | b';');
        byte += 1;
    }
    table
};

impl<'a> Edn<'a> {
    pub fn new(text: &'a str, offset: usize) -> Edn<'a> {
        Edn {
            text,
            offset,
            keywords: FxHashMap::default(),
            items: Vec::new(),
        }
    }

    /// The text that has not been read yet.
    pub fn remainder(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Starts reading `text`, and keeps the keyword cache.
    pub fn restart(&mut self, text: &'a str) {
        (self.text, self.offset) = (text, 0);
        self.items.clear();
    }

    /// Reads entries to the end, with or without a vector or a list around them.
    pub fn read(
        &mut self,
        visit: &mut dyn FnMut(Entry) -> Result<(), ParseError>,
    ) -> Result<(), ParseError> {
        let closer = match self.peek(0)? {
            Some(b'[') => b']',
            Some(b'(') => b')',
            _ => {
                while self.peek(0)?.is_some() {
                    visit(self.entry()?)?;
                }
                return Ok(());
            }
        };
        let opened = self.open();
        while !self.closes(closer, opened, 0)? {
            visit(self.entry()?)?;
        }
        match self.peek(0)? {
            Some(_) => ParseError::at(self.offset, "there is more after the end of the history"),
            None => Ok(()),
        }
    }

    pub fn entry(&mut self) -> Result<Entry, ParseError> {
        let mut entry = Entry {
            offset: self.offset,
            ..Entry::default()
        };
        if self.peek(0)? != Some(b'{') {
            let line = self.text[self.offset..].lines().next().unwrap_or_default();
            return ParseError::at(
                self.offset,
                format!(
                    "expected an entry such as {{:type :ok, ...}}, not `{}`",
                    quote(line)
                ),
            );
        }
        let opened = self.open();
        while !self.closes(b'}', opened, 1)? {
            let field = match self.byte() {
                Some(b':') => entry.field_mut(&self.token()[1..]),
                _ => {
                    return ParseError::at(
                        self.offset,
                        "expected the keyword of a field, or a `}`",
                    );
                }
            };
            let value = self.value(1)?;
            if let Some(field) = field {
                *field = value;
            }
        }
        Ok(entry)
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.offset).copied()
    }

    fn open(&mut self) -> usize {
        self.offset += 1;
        self.offset - 1
    }

    /// The first byte of the next form, past spaces, comments, tags and discarded forms.
    #[inline]
    fn peek(&mut self, depth: usize) -> Result<Option<u8>, ParseError> {
        loop {
            match self.byte() {
                Some(byte) if is_space(byte) => self.offset += 1,
                Some(b';' | b'#') if self.skip_ignored_form(depth)? => {}
                other => return Ok(other),
            }
        }
    }

    /// Skips a comment, a tag or a discarded form, and says whether it was at one.
    #[cold]
    fn skip_ignored_form(&mut self, depth: usize) -> Result<bool, ParseError> {
        let rest = &self.text[self.offset..];
        match rest.as_bytes() {
            [b';', ..] => self.offset += rest.find(['\n', '\r']).unwrap_or(rest.len()),
            [b'#', b'_', ..] => {
                self.offset += 2;
                self.value(depth + 1)?;
            }
            [b'#', b'{' | b'#' | b'\'', ..] => return Ok(false),
            _ => {
                let tag = self.offset;
                self.token();
                if self.text[self.offset..].trim_start().is_empty() {
                    return ParseError::at(tag, "the file ends after a tag; is it cut short?");
                }
            }
        }
        Ok(true)
    }

    /// Whether the collection opened at this offset ends here, in which case its end is passed.
    #[inline]
    fn closes(&mut self, closer: u8, opened: usize, depth: usize) -> Result<bool, ParseError> {
        let Some(byte) = self.peek(depth)? else {
            return ParseError::at(
                opened,
                format!(
                    "the file ends before the `{}` that would close this; is it cut short?",
                    closer as char
                ),
            );
        };
        self.offset += usize::from(byte == closer);
        Ok(byte == closer)
    }

    #[inline]
    fn token(&mut self) -> &'a str {
        let rest = &self.text[self.offset..];
        let length = rest
            .bytes()
            .position(|byte| ENDS_TOKEN[byte as usize])
            .unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }

    pub fn value(&mut self, depth: usize) -> Result<Value, ParseError> {
        if depth > MAX_DEPTH {
            return ParseError::at(
                self.offset,
                format!("values are nested more than the limit of {MAX_DEPTH} deep"),
            );
        }
        match self.peek(depth)? {
            Some(b'0'..=b'9' | b'-' | b'+') => Ok(self.number()),
            Some(b':') => Ok(self.keyword()),
            Some(opener @ (b'[' | b'(')) => {
                let first = self.collect(if opener == b'[' { b']' } else { b')' }, depth)?;
                Ok(Value::List(self.items.drain(first..).collect()))
            }
            Some(b'{') => self.map(depth),
            Some(b'#') if self.text[self.offset..].starts_with("#{") => {
                self.offset += 1;
                let first = self.collect(b'}', depth)?;
                Ok(sort_into_list(self.items.split_off(first)))
            }
            Some(b'"') => self.string(),
            Some(b'\\') => {
                let start = self.offset + 1;
                self.offset = self.text.ceil_char_boundary(start + 1);
                self.token();
                Ok(self.text[start..self.offset].into())
            }
            Some(closer @ (b']' | b')' | b'}')) => ParseError::at(
                self.offset,
                format!("expected a value, not `{}`", closer as char),
            ),
            Some(_) => Ok(match self.token() {
                "nil" => Value::Nil,
                "true" => true.into(),
                "false" => false.into(),
                symbol => symbol.into(),
            }),
            None => ParseError::at(
                self.text.trim_end().len(),
                "a value is missing at the end; is the file cut short?",
            ),
        }
    }

    /// Reads a collection's items onto the stack, and returns the index of the first.
    #[inline]
    fn collect(&mut self, closer: u8, depth: usize) -> Result<usize, ParseError> {
        let (opened, first) = (self.open(), self.items.len());
        while !self.closes(closer, opened, depth)? {
            let item = self.value(depth + 1)?;
            self.items.push(item);
        }
        Ok(first)
    }

    fn map(&mut self, depth: usize) -> Result<Value, ParseError> {
        let opened = self.offset;
        let first = self.collect(b'}', depth)?;
        let items = self.items.split_off(first);
        match items.as_chunks::<2>() {
            (pairs, []) => Ok(sort_into_list(
                pairs.iter().cloned().map(Value::list).collect(),
            )),
            _ => ParseError::at(opened, "a map has a key with no value"),
        }
    }

    /// Reads a number. Any other token that starts like one, such as a ratio, is text.
    #[inline]
    fn number(&mut self) -> Value {
        let token = self.token();
        let parse_other = |_| {
            let digits = token.strip_suffix(['N', 'M']).unwrap_or(token);
            parse_number(digits).unwrap_or_else(|| token.into())
        };
        token.parse().map_or_else(parse_other, Value::Int)
    }

    #[inline]
    fn keyword(&mut self) -> Value {
        let name = &self.token()[1..];
        if let Some(known) = self.keywords.get(name) {
            return known.clone();
        }
        let keyword = Value::from(name);
        if self.keywords.len() < MAX_CACHED_KEYWORDS {
            self.keywords.insert(name, keyword.clone());
        }
        keyword
    }

    fn string(&mut self) -> Result<Value, ParseError> {
        let (opened, mut text) = (self.open(), String::new());
        loop {
            let rest = &self.text[self.offset..];
            let Some(length) = memchr::memchr2(b'"', b'\\', rest.as_bytes()) else {
                return ParseError::at(
                    opened,
                    "the file ends inside this string; is it cut short?",
                );
            };
            self.offset += length + 1;
            match rest.as_bytes()[length] {
                b'"' if text.is_empty() => return Ok(rest[..length].into()),
                b'"' => return Ok((text + &rest[..length]).into()),
                _ => {
                    text.push_str(&rest[..length]);
                    self.unescape(&mut text);
                }
            }
        }
    }

    /// Reads what follows a backslash. Regular expressions have escapes of their own, which stay.
    fn unescape(&mut self, text: &mut String) {
        let rest = &self.text[self.offset..];
        let unit =
            |at: usize| u16::from_str_radix(rest.get(at..at + 5)?.strip_prefix('u')?, 16).ok();
        // A letter beyond the first plane is written as two escapes.
        let coded = || {
            let second = unit(6).filter(|_| rest.get(5..6) == Some("\\"));
            char::decode_utf16([unit(0)?].into_iter().chain(second))
                .next()?
                .ok()
        };
        let (letter, length) = match rest.bytes().next() {
            Some(b'n') => ('\n', 1),
            Some(b't') => ('\t', 1),
            Some(b'r') => ('\r', 1),
            Some(b'b') => ('\u{8}', 1),
            Some(b'f') => ('\u{c}', 1),
            Some(same @ (b'"' | b'\\')) => (same as char, 1),
            Some(b'u') => coded().map_or(('\\', 0), |letter| (letter, letter.len_utf16() * 6 - 1)),
            _ => ('\\', 0),
        };
        text.push(letter);
        self.offset += length;
    }
}
