//! The name of a message's type, which is part of the identity of its choices.

use std::fmt::{self, Debug, Write};

/// Formatting stops after this many bytes.
const MAX_SCANNED_BYTES: usize = 64;

/// The first capitalized word in the `Debug` text of a message: for an enum, its variant. Unlike a
/// discriminant, it does not change when another variant is added.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct MessageName {
    bytes: [u8; 32],
    length: u8,
}

impl MessageName {
    pub fn of(message: &dyn Debug) -> MessageName {
        let mut scanner = Scanner {
            name: MessageName {
                bytes: [0; _],
                length: 0,
            },
            scanned_count: 0,
            is_word_start: true,
        };
        // The scanner returns an error to stop the formatting.
        let _ = write!(scanner, "{message:?}");
        scanner.name
    }
}

impl fmt::Display for MessageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bytes[..self.length.into()] {
            [] => f.write_str("message"),
            name => f.write_str(&String::from_utf8_lossy(name)),
        }
    }
}

struct Scanner {
    name: MessageName,
    scanned_count: usize,
    is_word_start: bool,
}

impl Write for Scanner {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let MessageName { bytes, length } = &mut self.name;
        for byte in text.bytes() {
            let is_in_name = match *length {
                0 => self.is_word_start && byte.is_ascii_uppercase(),
                _ => byte.is_ascii_alphabetic() && usize::from(*length) < bytes.len(),
            };
            if self.scanned_count == MAX_SCANNED_BYTES || (!is_in_name && *length > 0) {
                self.scanned_count = MAX_SCANNED_BYTES;
                return Err(fmt::Error);
            }
            if is_in_name {
                bytes[usize::from(*length)] = byte;
                *length += 1;
            }
            self.scanned_count += 1;
            self.is_word_start = !byte.is_ascii_alphanumeric();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_is_the_first_capitalized_word() {
        let get_name = |message: &dyn Debug| MessageName::of(message).to_string();
        assert_eq!(get_name(&Some(Ok::<_, ()>(1))), "Some");
        assert_eq!(get_name(&format_args!("g0 xT7 Append3 Up")), "Append");
        assert_eq!(get_name(&[0; 100]), "message");
        assert_eq!(get_name(&"A".repeat(100)).len(), 32);
    }
}
