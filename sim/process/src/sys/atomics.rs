//! Preemption points at atomic read-modify-write instructions.
//!
//! An uncontended `Mutex` makes no system call, so a race between two of its critical sections has
//! no other point at which to switch threads. In a guest's private copy of the code, the `lock`
//! prefix of each `cmpxchg` and `xadd` is *armed*: replaced by a one-byte invalid instruction. The
//! handler of that fault continues at the next byte, which is the same instruction without its
//! prefix, and equivalent on the worker's one thread.
//!
//! A fault costs microseconds, so the scheduler opens only short *windows*. Outside a window, a
//! fault disarms every instruction that has ever faulted there, and the scheduler is not told.
//!
//! # Invariant
//!
//! Every instruction is armed when a window opens, so what a window sees depends on no earlier run.

use std::io;
use std::sync::OnceLock;

use super::code::{INVALID_INSTRUCTION, find_instructions, make_code_writable};
use super::region::{LIST_CAPACITY, Region};

const LOCK_PREFIX: u8 = 0xf0;

/// The sorted offsets of the instructions.
static ATOMIC_OFFSETS: OnceLock<Vec<u32>> = OnceLock::new();

pub(super) fn starts_with_atomic(code: &[u8]) -> bool {
    matches!(
        code,
        [LOCK_PREFIX, 0x0f, 0xb0 | 0xb1 | 0xc0 | 0xc1, ..]
            | [
                LOCK_PREFIX,
                0x40..=0x4f,
                0x0f,
                0xb0 | 0xb1 | 0xc0 | 0xc1,
                ..
            ]
    )
}

/// Arms every instruction. `is_first` says that none in `region` has ever been armed.
///
/// # Safety
///
/// The region must be loaded, and the caller must be the host.
pub(super) unsafe fn arm_all(region: Region, is_first: bool) -> io::Result<()> {
    // SAFETY: the code is the guest's private copy, and is made writable first.
    unsafe {
        let disarmed = &mut (*region.get_control()).disarmed_atomics;
        let offsets = if is_first {
            make_code_writable(region)?;
            ATOMIC_OFFSETS.get_or_init(|| find_instructions(&[LOCK_PREFIX], starts_with_atomic))
        } else {
            disarmed.as_slice()
        };
        for &offset in offsets {
            *region.get_pointer(offset as usize) = INVALID_INSTRUCTION;
        }
        if disarmed.as_slice().len() == LIST_CAPACITY {
            disarmed.clear();
        }
    }
    Ok(())
}

/// Returns whether an invalid instruction at `offset` in an image is an armed one.
pub(super) fn is_atomic(offset: usize) -> bool {
    let (Some(offsets), Ok(offset)) = (ATOMIC_OFFSETS.get(), u32::try_from(offset)) else {
        return false;
    };
    offsets.binary_search(&offset).is_ok()
}

/// Accounts for a fault at the armed instruction at `offset`. Returns whether a window is open.
///
/// # Safety
///
/// The caller must be a thread of the guest in `region`.
pub(super) unsafe fn consume_window(region: Region, offset: usize) -> bool {
    // SAFETY: an armed instruction's page is writable, and nothing else is using the control block.
    unsafe {
        let control = region.get_control();
        if (*control).process.atomic_window_length > 0 {
            (*control).process.atomic_window_length -= 1;
            return true;
        }
        let disarmed = &mut (*control).disarmed_atomics;
        for &offset in disarmed.as_slice() {
            *region.get_pointer(offset as usize) = LOCK_PREFIX;
        }
        if *region.get_pointer::<u8>(offset) != LOCK_PREFIX && disarmed.push(offset) {
            *region.get_pointer(offset) = LOCK_PREFIX;
        }
    }
    false
}
