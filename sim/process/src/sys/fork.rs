//! The worker process, in which guests run.
//!
//! Guests need fixed addresses and process-wide signal handlers, and may corrupt memory, so each
//! parallel job has a process of its own. It is a fork, which keeps `fn` pointers valid.
//!
//! # Invariants
//!
//! - The child never returns into its parent's code, and starts no thread.
//! - Another thread of the parent may have held a lock at the fork. glibc resets its own, and the
//!   child takes none of `std`'s: it neither prints nor reads the environment. A lock of the user's
//!   would deadlock the child, and cause no undefined behaviour.

use std::io;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::time::Duration;

use super::executable::Executable;
use super::{context, signals};

/// The bit of `AT_HWCAP2` that says that `wrfsbase` is allowed.
const HWCAP2_FSGSBASE: u64 = 1 << 1;
/// The child closes every descriptor from this one on, except those of its [`Sockets`].
const FIRST_CLOSED_DESCRIPTOR: u32 = 3;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn tzset();
}

/// Proof that the caller is the thread of a worker process that is ready to run guests.
#[derive(Clone, Copy)]
pub(crate) struct WorkerToken(PhantomData<*mut u8>);

impl WorkerToken {
    /// Sets how much CPU time a guest thread may use between two requests.
    pub fn set_hang_timeout(self, timeout: Duration) {
        signals::set_hang_timeout(timeout);
    }

    /// Lets any process of this user attach as a debugger, where Yama would allow only ancestors.
    pub fn allow_debugger(self) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
    }

    /// Returns the CPU time that the worker has used.
    pub fn get_cpu_time(self) -> Duration {
        let mut time: libc::timespec = super::zeroed();
        // SAFETY: `time` is a valid `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

/// One end of the link between a worker and its parent. Each direction has its own socket, because
/// Linux wakes a thread that waits to read from a socket whenever the peer reads from it.
pub(crate) struct Sockets {
    pub input: UnixStream,
    pub output: UnixStream,
}

/// The parent's handle on a worker. Dropping it kills the worker.
pub(crate) struct WorkerProcess {
    /// `None` once the worker has been reaped, after which its id may be another process's.
    process_id: Option<libc::pid_t>,
}

impl WorkerProcess {
    /// Forks a worker that runs `serve` with its end of the returned sockets, and then exits.
    pub fn spawn(
        _: &'static Executable,
        serve: impl FnOnce(Result<WorkerToken, String>, Sockets),
    ) -> io::Result<(WorkerProcess, Sockets)> {
        let (requests, responses) = (UnixStream::pair()?, UnixStream::pair()?);
        let [parent_sockets, sockets] = [(responses.0, requests.0), (requests.1, responses.1)]
            .map(|(input, output)| Sockets { input, output });
        // SAFETY: see the module's invariants. `tzset` reads the time zone now, so that no guest's
        // call to `gmtime_r` does.
        match unsafe {
            tzset();
            libc::fork()
        } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: this is the only thread of the child, whose descriptors nothing uses again.
            0 => unsafe {
                let mut kept = [&sockets.input, &sockets.output].map(|it| it.as_raw_fd() as u32);
                kept.sort();
                let mut first = FIRST_CLOSED_DESCRIPTOR;
                for end in kept.into_iter().chain([u32::MAX - 1]) {
                    if first < end {
                        libc::syscall(libc::SYS_close_range, first, end - 1, 0);
                    }
                    first = first.max(end + 1);
                }
                let outcome = catch_unwind(AssertUnwindSafe(|| serve(prepare_worker(), sockets)));
                libc::_exit(if outcome.is_ok() { 0 } else { 101 })
            },
            process_id => {
                let process_id = Some(process_id);
                Ok((WorkerProcess { process_id }, parent_sockets))
            }
        }
    }

    pub fn get_id(&self) -> i32 {
        self.process_id.unwrap_or_default()
    }

    /// Returns whether a worker with this status hung outside any guest.
    pub fn is_host_hang(status: ExitStatus) -> bool {
        status.code() == Some(signals::HOST_HANG_EXIT_CODE)
    }

    /// Kills the worker, unless it is already exiting, and returns how it ended.
    pub fn terminate(&mut self) -> ExitStatus {
        let mut status = 0;
        if let Some(process_id) = self.process_id.take() {
            // SAFETY: the id is that of this handle's child, which has not been reaped.
            unsafe {
                libc::kill(process_id, libc::SIGKILL);
                libc::waitpid(process_id, &mut status, 0);
            }
        }
        ExitStatus::from_raw(status)
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        self.terminate();
    }
}

/// # Safety
///
/// The caller must be the only thread of a new worker.
unsafe fn prepare_worker() -> Result<WorkerToken, String> {
    // SAFETY: guaranteed by the caller.
    unsafe {
        if libc::getauxval(libc::AT_HWCAP2) & HWCAP2_FSGSBASE == 0 {
            return Err("the processor or Linux does not allow the `wrfsbase` instruction".into());
        }
        // All guests share libc's streams, so no output may stay in a buffer.
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0);
        context::initialize_host();
        signals::install_handlers()?;
    }
    Ok(WorkerToken(PhantomData))
}
