//! Finds instructions in the executable, so that a guest's private copy of them can be patched.
//!
//! # Invariant
//!
//! Only a byte that the decoder found at the start of an instruction is reported.

use std::io;

use iced_x86::{Decoder, DecoderOptions, Instruction};

use super::executable::Executable;
use super::region::Region;

/// `push es`, which is invalid in 64-bit mode.
pub(super) const INVALID_INSTRUCTION: u8 = 0x06;
pub(super) const WRITABLE_CODE: i32 = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
/// The start of an `.eh_frame_hdr` whose table has 32-bit offsets from the section.
const FUNCTION_TABLE_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// Returns the start of the last function that starts at or before `offset`.
fn find_function_start(executable: &Executable, offset: usize) -> Option<usize> {
    let (table_offset, table) = executable.function_table?;
    let entries = table.strip_prefix(&FUNCTION_TABLE_FORMAT)?.get(8..)?;
    let get_start = |&[a, b, c, d, ..]: &[u8; 8]| {
        table_offset.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]) as isize)
    };
    let (entries, _) = entries.as_chunks();
    let preceding_count = entries.partition_point(|entry| get_start(entry) <= offset);
    entries[..preceding_count].last().map(get_start)
}

/// Returns the index of the first `pattern` in `code`. Unlike a loop, it is fast in debug builds.
fn find_bytes(code: &[u8], pattern: &[u8]) -> Option<usize> {
    let (start, pattern_start) = (code.as_ptr().cast(), pattern.as_ptr().cast());
    // SAFETY: `memmem` reads only `code` and `pattern`.
    let found = unsafe { libc::memmem(start, code.len(), pattern_start, pattern.len()) };
    (!found.is_null()).then(|| found.addr() - start.addr())
}

/// Returns the sorted offsets of the instructions that start with `prefix`, and for whose code from
/// there on `is_match` holds.
pub(super) fn find_instructions(prefix: &[u8], is_match: fn(&[u8]) -> bool) -> Vec<u32> {
    let executable = Executable::get_loaded();
    let mut offsets = Vec::new();
    for segment in &executable.segments {
        if segment.protection & libc::PROT_EXEC == 0 {
            continue;
        }
        let base = segment.offsets.start;
        let code = &executable.file[segment.file_offset..][..segment.file_length];
        let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
        let mut instruction = Instruction::default();
        let mut next = 0;
        while let Some(distance) = find_bytes(&code[next..], prefix) {
            let candidate = next + distance;
            next = candidate + 1;
            if !is_match(&code[candidate..]) {
                continue;
            }
            let function_start = find_function_start(executable, base + candidate);
            let Some(start) = function_start.and_then(|it| it.checked_sub(base)) else {
                continue;
            };
            if decoder.position() < start {
                decoder
                    .set_position(start)
                    .expect("`start` is below `candidate`");
            }
            while decoder.position() < candidate {
                decoder.decode_out(&mut instruction);
            }
            if decoder.position() == candidate && !instruction.is_invalid() {
                offsets.push((base + candidate) as u32);
            }
        }
    }
    offsets
}

/// # Safety
///
/// The region must be loaded, and the caller must be the host.
pub(super) unsafe fn make_code_writable(region: Region) -> io::Result<()> {
    // SAFETY: the code is the guest's private copy.
    unsafe { region.protect(Executable::get_loaded().text.clone(), WRITABLE_CODE) }
}
