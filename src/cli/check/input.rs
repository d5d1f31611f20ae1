//! Reads the text of a history from a file or standard input, decompressing it if it is gzip.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use seedfall_checkers::recorded::MAX_BYTES;

const GZIP_MAGIC_BYTE: u8 = 0x1f;

/// Whether `path` is `-`, which names standard input.
pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn read_history(path: &Path) -> io::Result<String> {
    let mut reader: Box<dyn BufRead> = match is_stdin(path) {
        true => Box::new(io::stdin().lock()),
        false => Box::new(BufReader::new(File::open(path)?)),
    };
    if reader.fill_buf()?.first() == Some(&GZIP_MAGIC_BYTE) {
        reader = Box::new(BufReader::new(MultiGzDecoder::new(reader)));
    }
    let mut bytes = Vec::new();
    if reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        let limit_gib = MAX_BYTES >> 30;
        return Err(io::Error::other(format!(
            "it is longer than the limit of {limit_gib} GiB"
        )));
    }
    String::from_utf8(bytes).or_else(|error| escape_invalid_utf8(error.as_bytes()))
}

/// Jepsen logs in the platform's encoding, so on Windows the closing message is not UTF-8. Unlike a
/// replacement character, an escape keeps different values different.
fn escape_invalid_utf8(bytes: &[u8]) -> io::Result<String> {
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    let chunks = bytes.utf8_chunks();
    Ok(chunks
        .map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()))
        .collect())
}
