//! Suspends a guest thread that waits for another in a loop without a `pause` instruction.
//!
//! The watchdog has the processor single-step a thread that makes no request. If the same sequence
//! of steps occurs twice in a row, the thread and its memory are in a cycle that only another thread
//! can end. The thread is then suspended at a step that depends only on that cycle, so the run is
//! deterministic although the time of the watchdog's tick is not.
//!
//! # Invariants
//!
//! - [`TRACE`] is accessed only by signal handlers on the worker's thread, and no reference to it is
//!   held across a switch to the host.
//! - A trace covers only instructions of one thread between two of its requests.

use std::hash::Hasher;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind, Register};
use libc::{
    REG_EFL, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RAX,
    REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, c_int, ucontext_t,
};
use seedfall_kernel::Digest;

use super::context::{CHANNEL, call_host, get_progress, get_thread_pointer, is_guest_running};
use super::cycle::{find_cycle, find_least_rotation};
use super::executable::Executable;
use super::pauses;
use super::region::Region;
use crate::request;

/// The bit of `rflags` that raises `SIGTRAP` after each instruction.
const TRAP_FLAG: i64 = 0x100;
const ARITHMETIC_FLAGS: i64 = 0xcd5;
/// A step costs microseconds, so a computation is stepped for this many instructions for each tick
/// of the watchdog that it has lasted.
const STEPS_PER_TICK: usize = 128;
/// A cycle is recognised if it has fewer than a quarter of this many instructions.
const MAX_STEP_COUNT: usize = 1 << 15;
/// The XSAVE components of the AVX and AVX-512 registers.
const WIDE_COMPONENTS: [u32; 4] = [2, 5, 6, 7];
/// The offset in an XSAVE area of the mask of the components that it holds.
const COMPONENT_MASK_OFFSET: usize = 512;
/// It copies memory through no register, so a trace cannot show what it changes.
const REP_MOVSB: [u8; 2] = [0xf3, 0xa4];
/// In the order of [`Register`].
const GENERAL_REGISTERS: [c_int; 16] = [
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
    REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
];

/// The state of a thread before one instruction of its image.
///
/// An unused register can hold a value of the host's, which differs between workers. Such a value is
/// the same in every step, so it would affect the order of hashes but does not affect this one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    address: usize,
    registers: [i64; GENERAL_REGISTERS.len()],
    /// The word that the previous instruction modified in place. Any other write copies a register.
    modified_word: u64,
    flags: i64,
    /// A thread whose `pause` instructions are counted must be suspended by that count.
    pause_countdown: u32,
    vectors: [[u32; 4]; 16],
}

#[derive(PartialEq, Eq)]
struct Step {
    state: State,
    /// The hash of what depends on the processor: the wider vector registers, and all registers in
    /// the libc functions that have run since the previous step.
    hidden_digest: u64,
}

struct Trace {
    /// Its capacity is [`MAX_STEP_COUNT`], so a handler never allocates.
    steps: Vec<Step>,
    /// How many more instructions may be stepped, including those outside the image.
    step_budget: usize,
    /// The value of [`get_progress`] when the trace started.
    progress: u64,
    /// The address of the word that the last instruction of the image modifies in place.
    modified_address: Option<usize>,
    hidden_digest: u64,
    /// The offsets of each component of [`WIDE_COMPONENTS`] in a signal's floating-point state.
    component_offsets: [Range<usize>; WIDE_COMPONENTS.len()],
    /// Once there is a cycle, after how many more steps the thread is suspended.
    remaining_count: Option<usize>,
}

static mut TRACE: Trace = Trace {
    steps: Vec::new(),
    step_budget: 0,
    progress: 0,
    modified_address: None,
    hidden_digest: 0,
    component_offsets: [const { 0..0 }; WIDE_COMPONENTS.len()],
    remaining_count: None,
};

/// Makes the allocations that a signal handler cannot.
///
/// # Safety
///
/// The caller must be the host, before any guest has run.
pub(super) unsafe fn initialize() {
    // The first decoder builds its tables.
    _ = Decoder::new(64, &[], DecoderOptions::NONE);
    let component_offsets = WIDE_COMPONENTS.map(|component| {
        let layout = std::arch::x86_64::__cpuid_count(0xd, component);
        layout.ebx as usize..(layout.ebx + layout.eax) as usize
    });
    // SAFETY: no handler runs yet.
    unsafe {
        TRACE.steps = Vec::with_capacity(MAX_STEP_COUNT);
        TRACE.component_offsets = component_offsets;
    }
}

/// Starts to step the thread that was interrupted in `context`, which has made no request for
/// `tick_count` ticks. Returns `false` if it is not in its own code, or is being stepped.
///
/// # Safety
///
/// `context` must be that of a running signal handler on a guest thread.
pub(super) unsafe fn start_trace(context: &mut ucontext_t, tick_count: u32) -> bool {
    let registers = &mut context.uc_mcontext.gregs;
    if !Region::is_guest_code(registers[REG_RIP as usize] as usize)
        || registers[REG_EFL as usize] & TRAP_FLAG != 0
    {
        return false;
    }
    registers[REG_EFL as usize] |= TRAP_FLAG;
    // SAFETY: see the module's invariants.
    unsafe {
        let trace = &mut *std::ptr::addr_of_mut!(TRACE);
        trace.steps.clear();
        trace.step_budget = MAX_STEP_COUNT.min(tick_count as usize * STEPS_PER_TICK);
        trace.progress = get_progress();
        (trace.modified_address, trace.remaining_count) = (None, None);
    }
    true
}

/// Handles the trap after one instruction.
///
/// # Safety
///
/// `context` must be that of a running `SIGTRAP` handler on the worker's thread.
pub(super) unsafe fn handle_step(context: &mut ucontext_t) {
    context.uc_mcontext.gregs[REG_EFL as usize] &= !TRAP_FLAG;
    // SAFETY: see the module's invariants. The checks establish that a guest thread runs.
    unsafe {
        let trace = &mut *std::ptr::addr_of_mut!(TRACE);
        if !is_guest_running() || trace.progress != get_progress() {
            return;
        }
        if trace.remaining_count.is_none() {
            let Some(step_budget) = trace.step_budget.checked_sub(1) else {
                return;
            };
            trace.step_budget = step_budget;
        }
        let address = context.uc_mcontext.gregs[REG_RIP as usize] as usize;
        let offset = address.wrapping_sub(CHANNEL.region.base);
        // Whether a `pause` has a stub depends on earlier runs, so a stub's steps are left out.
        if !Region::is_guest_code(address) {
            let code = std::ptr::with_exposed_provenance::<u8>(address);
            if *code == REP_MOVSB[0] && *code.add(1) == REP_MOVSB[1] {
                return;
            }
            trace.hash_hidden_state(context);
        } else if Executable::get_loaded().text.contains(&offset) && trace.add_step(context, offset)
        {
            let tick_count = (2 * trace.steps.len()).div_ceil(STEPS_PER_TICK) as u32;
            call_host(request::SPIN, []);
            // The loop probably continues, and need not wait for a tick to be found again.
            start_trace(context, tick_count);
            return;
        }
    }
    context.uc_mcontext.gregs[REG_EFL as usize] |= TRAP_FLAG;
}

impl Trace {
    /// Adds every register in `context` to the hidden digest of the next step.
    ///
    /// # Safety
    ///
    /// As for [`start_trace`].
    unsafe fn hash_hidden_state(&mut self, context: &ucontext_t) {
        let (registers, area) = (&context.uc_mcontext.gregs, context.uc_mcontext.fpregs);
        let mut digest = Digest::default();
        digest.write_u64(self.hidden_digest);
        (registers[..=REG_RIP as usize].iter()).for_each(|word| digest.write_u64(*word as u64));
        // SAFETY: a processor with `wrfsbase` has XSAVE, whose area Linux saves for every signal.
        unsafe {
            let x87_words = (*area)
                ._st
                .iter()
                .flat_map(|it| it.significand)
                .map(u64::from);
            let sse_words = (*area)._xmm.iter().flat_map(|it| it.element).map(u64::from);
            (x87_words.chain(sse_words)).for_each(|word| digest.write_u64(word));
            let read_word = |offset| area.cast::<u64>().byte_add(offset).read();
            for (component, offsets) in WIDE_COMPONENTS.iter().zip(&self.component_offsets) {
                // A component of zeros may or may not be in the mask.
                if read_word(COMPONENT_MASK_OFFSET) >> component & 1 == 1 {
                    for offset in offsets.clone().step_by(8).filter(|it| read_word(*it) != 0) {
                        digest.write_u64(offset as u64);
                        digest.write_u64(read_word(offset));
                    }
                }
            }
        }
        self.hidden_digest = digest.finish();
    }

    /// Records the step at `offset` in the image, and returns whether to suspend the thread there.
    ///
    /// # Safety
    ///
    /// As for [`start_trace`]. The thread must have completed the instruction of the last step.
    unsafe fn add_step(&mut self, context: &ucontext_t, offset: usize) -> bool {
        if let Some(remaining_count) = &mut self.remaining_count {
            *remaining_count -= 1;
            return *remaining_count == 0;
        }
        let all_registers = &context.uc_mcontext.gregs;
        // SAFETY: Linux saves the floating-point state for every signal, the thread pointer is a
        // guest's, and the last instruction has accessed the word's page.
        let (vectors, pause_countdown, modified_word) = unsafe {
            self.hash_hidden_state(context);
            let read_word = |address: usize| *std::ptr::with_exposed_provenance(address & !7);
            (
                &*context.uc_mcontext.fpregs,
                *pauses::get_countdown(get_thread_pointer()),
                self.modified_address.map_or(0, read_word),
            )
        };
        let state = State {
            address: all_registers[REG_RIP as usize] as usize,
            registers: GENERAL_REGISTERS.map(|register| all_registers[register as usize]),
            modified_word,
            flags: all_registers[REG_EFL as usize] & ARITHMETIC_FLAGS,
            pause_countdown: u32::try_from(pause_countdown).unwrap_or(0),
            vectors: vectors._xmm.map(|register| register.element),
        };
        self.modified_address = find_modified_address(&state, offset);
        let hidden_digest = std::mem::take(&mut self.hidden_digest);
        self.steps.push(Step {
            state,
            hidden_digest,
        });
        if self.steps.len().is_power_of_two()
            && let Some(cycle) = find_cycle(&self.steps)
            && let Some(start) = find_least_rotation(cycle, |step| &step.state)
        {
            // SAFETY: the control block is mapped, and nothing else is using it.
            let spin_count = unsafe { &mut (*CHANNEL.region.get_control()).process.spin_count };
            *spin_count += 1;
            // The step varies, so that a loop that takes a lock is not always suspended with it.
            let index = start + Digest::of(spin_count) as usize % cycle.len();
            self.remaining_count = Some(1 + index % cycle.len());
        }
        false
    }
}

/// Returns the address at which the instruction of `state`, at `offset`, modifies memory in place.
fn find_modified_address(state: &State, offset: usize) -> Option<usize> {
    use Mnemonic::*;
    let code = Executable::get_loaded().read_file(offset)?;
    let instruction =
        Decoder::with_ip(64, code, state.address as u64, DecoderOptions::NONE).decode();
    let is_modification = matches!(
        instruction.mnemonic(),
        Adc | Add
            | And
            | Btc
            | Btr
            | Bts
            | Dec
            | Inc
            | Neg
            | Not
            | Or
            | Rcl
            | Rcr
            | Rol
            | Ror
            | Sar
            | Sbb
            | Shl
            | Shld
            | Shr
            | Shrd
            | Sub
            | Xor
    );
    if !is_modification || instruction.op0_kind() != OpKind::Memory {
        return None;
    }
    let get_value = |register: Register, _, _| match register {
        Register::FS => Some(get_thread_pointer() as u64),
        Register::DS | Register::SS => Some(0),
        _ => {
            let index = (register as usize).checked_sub(Register::RAX as usize)?;
            Some(*state.registers.get(index)? as u64)
        }
    };
    Some(instruction.virtual_address(0, 0, get_value)? as usize)
}
