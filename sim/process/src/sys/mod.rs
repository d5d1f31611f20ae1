//! All of the project's `unsafe` code: what runs a copy of the test executable as a process.
//!
//! The *host* is the simulator, and a *guest* is a simulated process. They share one operating
//! system thread, in a worker process, and take turns on it.
//!
//! | Module | Job |
//! |---|---|
//! | [`fork`] | Starts the worker process and prepares it to run guests |
//! | [`executable`] | Parses the running executable, and decides what each import is bound to |
//! | [`region`] | The fixed layout of a guest's addresses |
//! | [`image`] | Maps a private copy of the executable, and resets its statics |
//! | [`space`] | One guest's address space and threads: the safe interface |
//! | [`context`] | Switches between the host and a guest thread |
//! | [`signals`] | Turns raw system calls, faults and hangs into requests to the host |
//! | [`code`] | Finds the instructions that the next two modules patch |
//! | [`atomics`] | Preemption points at atomic instructions |
//! | [`pauses`] | Preemption points in spin loops |
//! | [`spin`] | Tells a loop that waits for another thread from a long computation |
//! | [`cycle`] | Finds that loop in a trace |
//! | [`memory`] | The host's access to a guest's memory |
//! | [`shim`] | The libc functions that a guest calls instead of libc's |
//!
//! # Why safe code in a guest cannot cause undefined behaviour
//!
//! A guest has its own code addresses, statics, thread-locals, heap and stacks. It starts from a
//! `fn` pointer, which captures nothing, and exchanges only bytes with the host. So no reference
//! crosses the boundary in either direction, and a crash can discard all of a guest's memory at
//! once, as the operating system would.

mod atomics;
mod code;
mod context;
mod cycle;
mod executable;
mod fork;
mod image;
mod memory;
mod pauses;
mod region;
mod shim;
mod signals;
mod space;
mod spin;

pub(crate) use context::get_failure_breakpoint;
pub(crate) use executable::Executable;
pub(crate) use fork::{Sockets, WorkerProcess, WorkerToken};
pub(crate) use memory::{Buffer, Memory, Plain, zeroed};
pub(crate) use region::{MAX_THREADS, Region};
pub(crate) use space::{AddressSpace, EntryPoint};

/// Has `exit` call `handler`.
pub(crate) fn register_exit_handler(handler: extern "C" fn()) {
    // SAFETY: `handler` is a safe function, and lives as long as the process.
    unsafe { libc::atexit(handler) };
}

/// Sends a request to the host from code that is compiled into a guest, and returns its result.
/// Outside a guest it returns -1.
pub(crate) fn send_request(number: i64, input: &[u8], output: &mut [u8]) -> isize {
    assert!(crate::request::is_request(number));
    let (input_length, output_length) = (input.len(), output.len());
    let (input, output) = (input.as_ptr(), output.as_mut_ptr());
    // SAFETY: Linux has no such call. The host reads only `input` and writes only `output`.
    unsafe { libc::syscall(number, input, input_length, output, output_length) as isize }
}
