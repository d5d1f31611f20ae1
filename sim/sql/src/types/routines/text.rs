//! Functions and operators on strings. Case conversion covers ASCII only, as in the C locale.

use super::*;
use crate::error::raise;
use crate::types::check_value_length;

pub const STRICT: &[Routine] = routines! {
    "~~"(text: &str, pattern: &str) -> BOOL = matches_like(text, pattern)?;
    "~~"(text: &PaddedText, pattern: &str) -> BOOL = matches_like(&text.0, pattern)?;
    "~~"(_bytes: &[u8], _pattern: &[u8]) -> BOOL = reject("LIKE on bytea")?;
    "!~~"(text: &str, pattern: &str) -> BOOL = !matches_like(text, pattern)?;
    "!~~"(text: &PaddedText, pattern: &str) -> BOOL = !matches_like(&text.0, pattern)?;
    "!~~"(_bytes: &[u8], _pattern: &[u8]) -> BOOL = reject("LIKE on bytea")?;
    "~~*"(text: &str, pattern: &str) -> BOOL = matches_ilike(text, pattern)?;
    "~~*"(text: &PaddedText, pattern: &str) -> BOOL = matches_ilike(&text.0, pattern)?;
    "!~~*"(text: &str, pattern: &str) -> BOOL = !matches_ilike(text, pattern)?;
    "!~~*"(text: &PaddedText, pattern: &str) -> BOOL = !matches_ilike(&text.0, pattern)?;
    "length"(text: &str) -> INT4 = count_characters(text);
    "length"(bytes: &[u8]) -> INT4 = bytes.len() as i64;
    "char_length"(text: &str) -> INT4 = count_characters(text);
    "character_length"(text: &str) -> INT4 = count_characters(text);
    "octet_length"(text: &str) -> INT4 = text.len() as i64;
    "octet_length"(text: &PaddedText) -> INT4 = text.0.len() as i64;
    "octet_length"(bytes: &[u8]) -> INT4 = bytes.len() as i64;
    "lower"(text: &str) -> TEXT = text.to_ascii_lowercase();
    "upper"(text: &str) -> TEXT = text.to_ascii_uppercase();
    "btrim"(text: &str) -> TEXT = text.trim_matches(' ');
    "ltrim"(text: &str) -> TEXT = text.trim_start_matches(' ');
    "rtrim"(text: &str) -> TEXT = text.trim_end_matches(' ');
    "btrim"(text: &str, set: &str) -> TEXT = text.trim_matches(|it| set.contains(it));
    "ltrim"(text: &str, set: &str) -> TEXT = text.trim_start_matches(|it| set.contains(it));
    "rtrim"(text: &str, set: &str) -> TEXT = text.trim_end_matches(|it| set.contains(it));
    "left"(text: &str, count: i32) -> TEXT = match i64::from(count) {
        count @ ..0 => slice_characters(text, 0, count_characters(text) + count),
        count => slice_characters(text, 0, count),
    };
    "right"(text: &str, count: i32) -> TEXT = match i64::from(count) {
        count @ ..0 => slice_characters(text, -count, i64::MAX),
        count => slice_characters(text, count_characters(text) - count, i64::MAX),
    };
    "substr"(text: &str, start: i32) -> TEXT = get_substring(text, start, i32::MAX)?;
    "substr"(text: &str, start: i32, count: i32) -> TEXT = get_substring(text, start, count)?;
    "substring"(text: &str, start: i32) -> TEXT = get_substring(text, start, i32::MAX)?;
    "substring"(text: &str, start: i32, count: i32) -> TEXT = get_substring(text, start, count)?;
    "substring"(_text: &str, _pattern: &str) -> TEXT = reject("substring with a pattern")?;
    "strpos"(text: &str, needle: &str) -> INT4 = find_position(text, needle);
    "position"(text: &str, needle: &str) -> INT4 = find_position(text, needle);
    "starts_with"(text: &str, prefix: &str) -> BOOL = text.starts_with(prefix);
    "replace"(text: &str, from: &str, to: &str) -> TEXT = {
        check_value_length(text.len() + text.matches(from).count() * to.len())?;
        if from.is_empty() { text.to_owned() } else { text.replace(from, to) }
    };
    "repeat"(text: &str, count: i32) -> TEXT = {
        check_value_length(text.len() * count.max(0) as usize)?;
        text.repeat(count.max(0) as usize)
    };
    "lpad"(text: &str, length: i32) -> TEXT = pad(text, length, " ")?.concat();
    "lpad"(text: &str, length: i32, fill: &str) -> TEXT = pad(text, length, fill)?.concat();
    "rpad"(text: &str, length: i32) -> TEXT = pad_right(text, length, " ")?;
    "rpad"(text: &str, length: i32, fill: &str) -> TEXT = pad_right(text, length, fill)?;
    "split_part"(text: &str, delimiter: &str, number: i32) -> TEXT = {
        let parts = split(text, delimiter);
        let index = match i64::from(number) {
            0 => return raise("22023", "field position must not be zero"),
            number @ ..0 => parts.len() as i64 + number,
            number => number - 1,
        };
        usize::try_from(index).ok().and_then(|it| parts.get(it).copied()).unwrap_or_default()
    };
    "hashtext"(text: &str) -> INT4 = i64::from(hash_bytes(text.as_bytes()) as i32);
};

pub const NON_STRICT: &[Routine] = &[
    Routine::new_non_strict("concat", &[ANY, ANY], TEXT, |arguments| join(arguments, "")),
    Routine::new_non_strict(
        "concat_ws",
        &[TEXT, ANY, ANY],
        TEXT,
        |arguments| match &arguments[0] {
            Datum::Text(separator) => join(&arguments[1..], separator),
            _ => Ok(Datum::Null),
        },
    ),
];

/// Joins the text of the `values` that are not NULL.
pub fn join(values: &[Datum], separator: &str) -> Fallible<Datum> {
    let mut joined = String::new();
    for (index, value) in values.iter().filter(|it| !it.is_null()).enumerate() {
        joined.extend([if index == 0 { "" } else { separator }, &value.to_string()]);
        check_value_length(joined.len())?;
    }
    Ok(joined.into())
}

/// An empty `delimiter` matches nowhere.
fn split<'a>(text: &'a str, delimiter: &str) -> Vec<&'a str> {
    match delimiter {
        "" => vec![text],
        _ => text.split(delimiter).collect(),
    }
}

fn count_characters(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Returns the characters whose zero-based indexes are in `start..end`.
fn slice_characters(text: &str, start: i64, end: i64) -> String {
    let characters = text.chars().take(end.max(0) as usize);
    characters.skip(start.max(0) as usize).collect()
}

fn get_substring(text: &str, start: i32, count: i32) -> Fallible<String> {
    if count < 0 {
        return raise("22011", "negative substring length not allowed");
    }
    let start = i64::from(start) - 1;
    Ok(slice_characters(text, start, start + i64::from(count)))
}

fn find_position(text: &str, needle: &str) -> i64 {
    (text.find(needle)).map_or(0, |offset| count_characters(&text[..offset]) + 1)
}

/// Returns the padding, and the part of `text` that fits in `length` characters.
fn pad(text: &str, length: i32, fill: &str) -> Fallible<[String; 2]> {
    check_value_length(length.max(0) as usize)?;
    let padding_length = (i64::from(length) - count_characters(text)).max(0);
    let padding = fill.chars().cycle().take(padding_length as usize).collect();
    Ok([padding, slice_characters(text, 0, length.into())])
}

fn pad_right(text: &str, length: i32, fill: &str) -> Fallible<String> {
    pad(text, length, fill).map(|[padding, text]| text + &padding)
}

fn matches_ilike(text: &str, pattern: &str) -> Fallible<bool> {
    matches_like(&text.to_ascii_lowercase(), &pattern.to_ascii_lowercase())
}

/// Matches greedily, and on a mismatch lets the last `%` take one more character.
fn matches_like(text: &str, pattern: &str) -> Fallible<bool> {
    let (mut text, mut pattern, mut backtrack) = (text.chars(), pattern.chars(), None);
    loop {
        let is_exhausted = text.as_str().is_empty();
        let is_match = match pattern.next() {
            None if is_exhausted => return Ok(true),
            None => false,
            Some('%') => {
                backtrack = Some((text.clone(), pattern.clone()));
                true
            }
            Some(_) if is_exhausted => return Ok(false),
            Some('_') => text.next().is_some(),
            Some('\\') => match pattern.next() {
                None => return raise("22025", "LIKE pattern must not end with escape character"),
                escaped => text.next() == escaped,
            },
            literal => text.next() == literal,
        };
        if !is_match {
            let Some((retry_text, retry_pattern)) = &mut backtrack else {
                return Ok(false);
            };
            retry_text.next();
            (text, pattern) = (retry_text.clone(), retry_pattern.clone());
        }
    }
}

/// PostgreSQL's little-endian `hash_bytes`, a variant of Bob Jenkins's lookup3. Applications derive
/// advisory lock keys from it.
fn hash_bytes(bytes: &[u8]) -> u32 {
    fn add_block(state: &mut [u32; 3], block: &[u8; 12]) {
        for (word, bytes) in state.iter_mut().zip(block.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*bytes));
        }
    }
    let mut state = [(bytes.len() as u32).wrapping_add(0x9e37_79b9 + 3_923_095); 3];
    let (blocks, tail) = bytes.as_chunks();
    for block in blocks {
        add_block(&mut state, block);
        for (round, shift) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
            let [target, next, previous] = [0, 1, 2].map(|offset| (round + offset) % 3);
            let difference = state[target].wrapping_sub(state[previous]);
            state[target] = difference ^ state[previous].rotate_left(shift);
            state[previous] = state[previous].wrapping_add(state[next]);
        }
    }
    let mut last_block = [0; 12];
    for (index, byte) in tail.iter().enumerate() {
        // The lowest byte of the third word is unused.
        last_block[index + usize::from(index >= 8)] = *byte;
    }
    add_block(&mut state, &last_block);
    for (round, shift) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (target, source) = ((round + 2) % 3, state[(round + 1) % 3]);
        state[target] = (state[target] ^ source).wrapping_sub(source.rotate_left(shift));
    }
    state[2]
}
