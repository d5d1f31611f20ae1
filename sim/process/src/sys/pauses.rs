//! Counts the `pause` instructions (`std::hint::spin_loop`) of each guest thread, so that a thread
//! that spins is suspended at an exact iteration, whatever else its loop computes.
//!
//! Each `pause` in a guest's code is replaced by an invalid instruction. A fault costs microseconds
//! and a contended `Mutex` pauses 100 times, so the first fault there installs a jump to a *stub*,
//! which faults only when the thread's countdown reaches zero. A `pause` has two bytes and a jump
//! five, so the three bytes that follow stay as they are and serve as the high bytes of the jump's
//! displacement. They select the 256 addresses at which the stub can start.
//!
//! # Invariants
//!
//! - A `pause` gets a stub only if nothing ever patches the three bytes after it.
//! - Stubs are the only code of a guest outside its image. They change no register and no flag.
//! - A `pause` has the same effect before and after it gets a stub, so no run depends on an earlier one.

use std::io;
use std::sync::OnceLock;

use libc::{REG_RCX, REG_RIP};

use super::atomics::starts_with_atomic;
use super::code::{INVALID_INSTRUCTION, WRITABLE_CODE, find_instructions, make_code_writable};
use super::context::{allow_syscalls, call_host, get_thread_pointer};
use super::executable::Executable;
use super::region::{MAX_JUMP_DISTANCE, PAGE_SIZE, Region};
use super::shim::PAUSE_COUNTDOWN_OFFSET;
use super::signals::Registers;
use crate::request;

const PAUSE: [u8; 2] = [0xf3, 0x90];
const JUMP: u8 = 0xe9;
const JUMP_LENGTH: usize = 5;
const STUB_LENGTH: usize = 26;
const STUB_ALIGNMENT: usize = 32;
/// The index of the invalid instruction in a stub.
const STUB_FAULT_INDEX: usize = 11;
/// A `pause` that cannot have a stub counts as this many, which take about as long as its fault.
const FAULT_WEIGHT: usize = 64;

struct Site {
    offset: usize,
    /// The lowest offset at which its stub can start. It wraps if that is below the image.
    stub_window: Option<usize>,
}

/// Sorted by offset.
static SITES: OnceLock<Vec<Site>> = OnceLock::new();

fn find_sites() -> Vec<Site> {
    let executable = Executable::get_loaded();
    // Of consecutive instructions, only the last is counted.
    let offsets = find_instructions(&PAUSE, |code| !code[PAUSE.len()..].starts_with(&PAUSE));
    let find_stub_window = |offset: usize| {
        let code = executable.read_file(offset)?;
        let &[_, _, a, b, c] = code.first_chunk()?;
        let may_be_patched = (PAUSE.len()..JUMP_LENGTH)
            .any(|index| code[index..].starts_with(&PAUSE) || starts_with_atomic(&code[index..]));
        let window = (offset + JUMP_LENGTH) as isize + i32::from_le_bytes([0, a, b, c]) as isize;
        let image = -(PAGE_SIZE as isize)..executable.statics.end as isize;
        let distance = window.unsigned_abs().max(window.abs_diff(offset as isize));
        let is_in_range = distance < MAX_JUMP_DISTANCE - PAGE_SIZE;
        (is_in_range && !image.contains(&window) && !may_be_patched).then_some(window as usize)
    };
    Vec::from_iter(offsets.into_iter().map(|offset| Site {
        offset: offset as usize,
        stub_window: find_stub_window(offset as usize),
    }))
}

/// Makes every `pause` in `region` count.
///
/// # Safety
///
/// The region must be loaded and not yet instrumented, and the caller must be the host.
pub(super) unsafe fn instrument_all(region: Region) -> io::Result<()> {
    // SAFETY: each site is the start of an instruction in the guest's private copy of the code.
    unsafe {
        make_code_writable(region)?;
        for site in SITES.get_or_init(find_sites) {
            *region.get_pointer(site.offset) = INVALID_INSTRUCTION;
        }
    }
    Ok(())
}

/// Returns the countdown of the guest thread with `thread_pointer`. From zero it wraps around, and
/// so never ends.
pub(super) fn get_countdown(thread_pointer: usize) -> *mut usize {
    std::ptr::with_exposed_provenance_mut(thread_pointer + PAUSE_COUNTDOWN_OFFSET)
}

/// Handles the invalid instruction at which `registers` point, if it is a `pause` or in a stub.
///
/// # Safety
///
/// The caller must be the fault handler on a thread of the guest in `region`.
pub(super) unsafe fn handle_fault(region: Region, registers: &mut Registers) -> bool {
    let address = registers[REG_RIP as usize] as usize;
    let offset = address.wrapping_sub(region.base);
    let sites = SITES.get().map_or(&[][..], Vec::as_slice);
    let countdown = get_countdown(get_thread_pointer());
    // SAFETY: the countdown is the calling thread's, and see the module's invariants.
    unsafe {
        if let Ok(index) = sites.binary_search_by_key(&offset, |site| site.offset) {
            registers[REG_RIP as usize] += PAUSE.len() as i64;
            let weight = sites[index].stub_window.map_or(FAULT_WEIGHT, |window| {
                allow_syscalls(|| install_stub(region, offset, window));
                1
            });
            *countdown = (*countdown).wrapping_sub(1).saturating_sub(weight - 1);
        } else if !Executable::get_loaded().text.contains(&offset)
            && (offset as isize).unsigned_abs() < MAX_JUMP_DISTANCE
        {
            // This completes the stub, so that a backtrace starts in the program.
            let stub_end = offset.wrapping_add(STUB_LENGTH - STUB_FAULT_INDEX);
            let displacement = region.get_pointer::<i32>(stub_end).sub(1).read_unaligned();
            registers[REG_RIP as usize] =
                region.base.wrapping_add(stub_end) as i64 + i64::from(displacement);
            registers[REG_RCX as usize] = countdown.replace(0) as i64;
        } else {
            return false;
        }
        if *countdown == 0 {
            *countdown = call_host(request::PAUSE, []) as usize;
        }
    }
    true
}

/// Replaces the `pause` at `offset` by a jump to a new stub, unless its `window` is full.
///
/// # Safety
///
/// `offset` and `window` must be those of a [`Site`] of the instrumented `region`.
unsafe fn install_stub(region: Region, offset: usize, window: usize) {
    // SAFETY: the window is reserved for stubs, and a stub overwrites only unused, zero bytes.
    unsafe {
        let window_end = window + 256 + STUB_LENGTH;
        if region.protect(window..window_end, WRITABLE_CODE).is_err() {
            return;
        }
        let get_stub = |index: u8| region.get_pointer::<[u8; STUB_LENGTH]>(window + index as usize);
        // Stubs are aligned, because another one may end in zero bytes.
        let is_free = |index: &u8| {
            get_stub(*index).addr().is_multiple_of(STUB_ALIGNMENT)
                && *get_stub(*index) == [0; STUB_LENGTH]
        };
        let Some(index) = (0..=u8::MAX).find(is_free) else {
            return;
        };
        let stub_end = window + usize::from(index) + STUB_LENGTH;
        let [a, b, c, d] = (PAUSE_COUNTDOWN_OFFSET as u32).to_le_bytes();
        let [e, f, g, h] = ((offset + PAUSE.len()).wrapping_sub(stub_end) as u32).to_le_bytes();
        #[rustfmt::skip]
        get_stub(index).write([
            0x64, 0x48, 0x87, 0x0c, 0x25, a, b, c, d, // xchg rcx, fs:[countdown]
            0xe2, 0x01,                               // loop over the next instruction
            INVALID_INSTRUCTION,
            0x64, 0x48, 0x87, 0x0c, 0x25, a, b, c, d, // xchg rcx, fs:[countdown]
            JUMP, e, f, g, h,
        ]);
        *region.get_pointer(offset) = [JUMP, index];
    }
}
