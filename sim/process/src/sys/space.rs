//! One guest's address space and threads: the safe interface to running it.
//!
//! # Invariants
//!
//! - An [`AddressSpace`] is the only owner of its region, and lives on the worker's thread.
//! - A [`SavedContext`] in `threads` is a suspended thread of the current process. Starting a
//!   process removes all of them before it resets any memory.

use std::ffi::CString;
use std::io;

use super::context::{self, CHANNEL, Request, SavedContext};
use super::executable::{Executable, MAX_LIBRARY_TLS_SIZE};
use super::fork::WorkerToken;
use super::memory::{Mappings, Memory};
use super::region::{CONTROL, HEAP, MAPPINGS, PAGE_SIZE, READ_WRITE, Region, STACK_SLOT_SIZE};
use super::shim::{self, ThreadData};
use super::{atomics, image, pauses};
use crate::request;

const MAIN_STACK_SIZE: usize = 8 << 20;
/// Signal handlers and the unwinder also run on a guest's stack.
const MIN_STACK_SIZE: usize = 128 << 10;
const MIN_GUARD_SIZE: usize = 1 << 20;
/// How much of a heap stays resident for the next process, which saves it the page faults.
const RETAINED_HEAP_SIZE: usize = 32 << 20;
/// The part of glibc's thread descriptor that its functions read: the header and the thread id.
const THREAD_DESCRIPTOR_SIZE: usize = 0x300;
/// The two fields of that header that point at the descriptor itself.
const SELF_POINTER_OFFSETS: [usize; 2] = [0, 0x10];

/// What a process's main thread runs: `wrapper(main)`, both in the guest's copy of the code.
#[derive(Clone, Copy)]
pub(crate) struct EntryPoint {
    wrapper: usize,
    main: usize,
}

impl EntryPoint {
    pub fn new(wrapper: fn(fn()), main: fn()) -> EntryPoint {
        let (wrapper, main) = (wrapper as usize, main as usize);
        EntryPoint { wrapper, main }
    }

    pub fn with_argument<T>(wrapper: fn(fn(T)), main: fn(T)) -> EntryPoint {
        let (wrapper, main) = (wrapper as usize, main as usize);
        EntryPoint { wrapper, main }
    }
}

#[derive(Clone, Copy, Default)]
struct ThreadSlot {
    context: Option<SavedContext>,
    has_started: bool,
    /// How many bytes at the top of the slot are accessible.
    accessible_size: usize,
}

pub(crate) struct AddressSpace {
    executable: &'static Executable,
    region: Region,
    threads: Vec<ThreadSlot>,
    mappings: Mappings,
    has_armed_atomics: bool,
    has_instrumented_pauses: bool,
    _worker: WorkerToken,
}

impl AddressSpace {
    /// Loads the executable into `region`. It fails if the region is in use.
    pub fn new(worker: WorkerToken, region: Region) -> io::Result<AddressSpace> {
        let executable = Executable::get_loaded();
        region.reserve()?;
        // SAFETY: the region has just been reserved.
        unsafe {
            for offsets in [CONTROL, HEAP, MAPPINGS] {
                region.protect(offsets, READ_WRITE)?;
            }
            image::load(executable, region)?;
        }
        Ok(AddressSpace {
            executable,
            region,
            threads: Vec::new(),
            mappings: Mappings::default(),
            has_armed_atomics: false,
            has_instrumented_pauses: false,
            _worker: worker,
        })
    }

    /// Discards the current process, if any, and creates a new one with a suspended thread 0.
    /// `environment` holds `KEY=VALUE` strings.
    pub fn start_process(
        &mut self,
        entry: EntryPoint,
        program_name: &CString,
        environment: &[CString],
    ) -> io::Result<()> {
        let translate = |address: usize| {
            let offset = address.wrapping_sub(self.executable.host_base);
            let problem = "the node's function is in a shared library";
            (self.executable.text.contains(&offset))
                .then(|| self.region.base + offset)
                .ok_or_else(|| io::Error::other(problem))
        };
        let (wrapper, main) = (translate(entry.wrapper)?, translate(entry.main)?);
        self.threads.iter_mut().for_each(|slot| slot.context = None);
        self.get_memory().unmap_all();
        // SAFETY: no thread of the old process can run again, and `self` is borrowed mutably, so
        // no `Memory` exists.
        unsafe {
            image::reset_statics(self.executable, self.region);
            let control = self.region.get_control();
            let dirty_length = (*control).heap_dirty_length.next_multiple_of(PAGE_SIZE);
            if dirty_length > RETAINED_HEAP_SIZE {
                (self.region).discard(HEAP.start + RETAINED_HEAP_SIZE..HEAP.start + dirty_length);
            }
            // Uninitialised memory must not depend on what the worker ran before.
            let heap = self.region.get_pointer::<u8>(HEAP.start);
            heap.write_bytes(0, dirty_length.min(RETAINED_HEAP_SIZE));
            (*control).heap_dirty_length = 0;
            shim::initialize_process(self.region, wrapper, program_name, environment);
        }
        self.create_thread(
            0,
            shim::run_main as *const () as usize,
            main,
            MAIN_STACK_SIZE,
        )
    }

    /// Creates the suspended thread `index`, as the guest's [`request::SPAWN_THREAD`] describes it.
    pub fn spawn_thread(&mut self, index: usize, arguments: [usize; 6]) -> io::Result<()> {
        if !self.has_instrumented_pauses {
            // SAFETY: the region is loaded, and the guest is suspended.
            unsafe { pauses::instrument_all(self.region)? };
            self.has_instrumented_pauses = true;
        }
        self.create_thread(index, arguments[0], arguments[1], arguments[2])
    }

    fn create_thread(
        &mut self,
        index: usize,
        start: usize,
        argument: usize,
        stack_size: usize,
    ) -> io::Result<()> {
        assert!(index < super::MAX_THREADS);
        if self.threads.len() <= index {
            self.threads.resize(index + 1, ThreadSlot::default());
        }
        let (executable, region, slot) = (self.executable, self.region, &mut self.threads[index]);
        assert!(slot.context.is_none(), "thread {index} is in use");
        let offset = Region::get_thread_offset(index);
        let slot_end = offset + 2 * PAGE_SIZE;
        // The stack's address does not depend on the installed libraries.
        let stack_top =
            offset - (executable.tls_distance + MAX_LIBRARY_TLS_SIZE).next_multiple_of(64);
        let accessible_size = (stack_size.clamp(MIN_STACK_SIZE, STACK_SLOT_SIZE)
            + (slot_end - stack_top))
            .next_multiple_of(PAGE_SIZE)
            .min(STACK_SLOT_SIZE - MIN_GUARD_SIZE);
        // SAFETY: no thread uses the slot. The host's thread descriptor and the static
        // thread-locals below it are readable, and the template is in the relocated image.
        unsafe {
            if slot.accessible_size != accessible_size {
                region.protect(slot_end - STACK_SLOT_SIZE..slot_end, libc::PROT_NONE)?;
                region.protect(slot_end - accessible_size..slot_end, READ_WRITE)?;
                slot.accessible_size = accessible_size;
            }
            // libc's thread-locals and descriptor are copied from the host, which shares its
            // allocator caches and locale. The executable's thread-locals are initialised afresh.
            let pointer = region.get_pointer::<u8>(offset);
            let host = std::ptr::with_exposed_provenance::<u8>(context::get_thread_pointer());
            let (total, own) = (executable.total_tls_distance, executable.tls_distance);
            pointer
                .sub(total)
                .copy_from_nonoverlapping(host.sub(total), total - own);
            pointer.sub(own).write_bytes(0, own + PAGE_SIZE);
            let template = &executable.tls_template;
            (pointer.sub(own))
                .copy_from_nonoverlapping(region.get_pointer(template.start), template.len());
            pointer.copy_from_nonoverlapping(host, THREAD_DESCRIPTOR_SIZE);
            for field_offset in SELF_POINTER_OFFSETS {
                pointer
                    .add(field_offset)
                    .cast::<usize>()
                    .write(pointer.addr());
            }
            let stack = region.base + slot_end - accessible_size..region.base + stack_top;
            let data = ThreadData::new(index, start, argument, stack);
            pointer.add(PAGE_SIZE).cast::<ThreadData>().write(data);
            // The first switch pops the entry address. The zero return address ends backtraces.
            let frame = region.get_pointer::<[usize; 2]>(stack_top - 16);
            frame.write([shim::start_thread as *const () as usize, 0]);
            slot.has_started = false;
            slot.context = Some(SavedContext {
                stack_pointer: frame.addr(),
                thread_pointer: pointer.addr(),
            });
        }
        Ok(())
    }

    /// Runs thread `index` until its next request. Its last request returns `result`.
    #[inline(always)]
    pub fn resume(&mut self, index: usize, result: isize) -> Request {
        let slot = &mut self.threads[index];
        slot.has_started = true;
        let thread = slot.context.as_mut().expect("the thread is suspended");
        // SAFETY: see the module's invariants.
        let request = unsafe { context::resume(self.region, thread, result) };
        if matches!(
            request.number,
            libc::SYS_exit | request::FATAL_SIGNAL | request::UNMODELLED_IMPORT | request::HANG
        ) {
            slot.context = None;
        }
        request
    }

    /// Returns the instruction addresses on the stack of thread `index`, innermost first. For a
    /// thread that cannot continue, it must be the first call after [`AddressSpace::resume`].
    pub fn capture_backtrace(&mut self, index: usize) -> Vec<usize> {
        let slot = &mut self.threads[index];
        if !slot.has_started {
            return Vec::new();
        }
        // SAFETY: the thread has made a request, and is discarded if it faults while unwinding.
        unsafe {
            if let Some(thread) = &mut slot.context
                && !context::request_backtrace(self.region, thread)
            {
                slot.context = None;
            }
            context::get_backtrace()
        }
    }

    #[inline]
    pub fn get_memory(&mut self) -> Memory<'_> {
        // SAFETY: this is the worker's thread. The fault handler needs to know whose statics the
        // host may write to.
        unsafe { CHANNEL.region = self.region };
        Memory::new(self.region, &mut self.mappings)
    }

    /// Has the guest make a [`request::ALLOCATION`] at its `count`th allocation from now.
    #[inline]
    pub fn set_allocation_countdown(&mut self, count: u32) {
        // SAFETY: the control block is mapped, and the guest is suspended.
        unsafe { (*self.region.get_control()).process.allocation_countdown = count };
    }

    /// Has thread `index` make a [`request::PAUSE`] at its `count`th `pause` instruction from now.
    /// The process must have spawned a thread.
    pub fn set_pause_countdown(&mut self, index: usize, count: usize) {
        if let Some(thread) = self.threads[index].context {
            // SAFETY: the thread's slot is mapped, and the guest is suspended.
            unsafe { *pauses::get_countdown(thread.thread_pointer) = count };
        }
    }

    /// Sets what the guest's monotonic clock reads at the start of its process, in nanoseconds.
    pub fn set_clock_start(&mut self, nanos: u64) {
        // SAFETY: the control block is mapped, and the guest is suspended.
        unsafe { (*self.region.get_control()).process.clock_start = nanos };
    }

    /// Returns the last reading of that clock or of `rdtsc`, in nanoseconds since that start.
    #[inline]
    pub fn get_clock_reading(&self) -> u64 {
        // SAFETY: the control block is mapped, and the guest is suspended.
        unsafe { (*self.region.get_control()).process.clock_reading }
    }

    /// Advances that reading to at least `nanos`.
    #[inline]
    pub fn advance_clock(&mut self, nanos: u64) {
        let reading = nanos.max(self.get_clock_reading());
        // SAFETY: the control block is mapped, and the guest is suspended.
        unsafe { (*self.region.get_control()).process.clock_reading = reading };
    }

    /// Has the guest make a [`request::ATOMIC_INSTRUCTION`] at each of its next `length` ones.
    pub fn open_atomic_window(&mut self, length: u32) -> io::Result<()> {
        // SAFETY: the region is loaded, and the guest is suspended.
        unsafe {
            atomics::arm_all(self.region, !self.has_armed_atomics)?;
            (*self.region.get_control()).process.atomic_window_length = length;
        }
        self.has_armed_atomics = true;
        Ok(())
    }
}
