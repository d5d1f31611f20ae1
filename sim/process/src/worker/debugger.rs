//! Attaches gdb to the worker of the first run, if `SEEDFALL_GDB` is set.

use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::sys::get_failure_breakpoint;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The simulator sets the trap flag of a thread that may be spinning. Any other trap is gdb's own.
const PASS_TRACE_TRAPS: &str =
    "catch signal SIGTRAP\ncondition $bpnum $eflags & 0x100\ncommands\nsilent\nsignal SIGTRAP\nend";

/// `1`, or the path of a file of gdb commands to run after attaching.
static REQUEST: LazyLock<Option<String>> = LazyLock::new(|| {
    let value = std::env::var("SEEDFALL_GDB").ok();
    value.filter(|value| !matches!(value.trim(), "" | "0"))
});

pub(super) struct Debugger {
    child: Child,
    /// gdb opens it after it has attached.
    _script: NamedTempFile,
}

#[allow(clippy::disallowed_methods, reason = "it waits outside every run")]
impl Debugger {
    pub fn is_requested() -> bool {
        REQUEST.is_some()
    }

    /// Starts gdb on the worker `process_id`, with symbols for the images at `image_bases`, unless
    /// it was not requested or has run before. Calls `beat` while it waits for gdb to attach.
    pub fn attach_once(
        process_id: i32,
        image_bases: &[usize],
        beat: &dyn Fn(),
    ) -> Result<Option<Debugger>, String> {
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        let Some(request) = REQUEST
            .as_deref()
            .filter(|_| !HAS_RUN.swap(true, Ordering::Relaxed))
        else {
            return Ok(None);
        };
        let mut commands = vec![
            "set confirm off".to_owned(),
            // The simulator handles these signals itself.
            "handle SIGSYS SIGSEGV SIGILL SIGBUS SIGFPE SIGVTALRM nostop noprint pass".to_owned(),
            PASS_TRACE_TRAPS.to_owned(),
        ];
        let load_symbols = |base| format!("add-symbol-file /proc/{process_id}/exe -o {base:#x}");
        commands.extend(image_bases.iter().map(load_symbols));
        commands.push(format!("break *{:#x}", get_failure_breakpoint()));
        commands.push(match request.trim() {
            "1" => "echo \\nType `continue` to run to the failure, then `backtrace`.\\n".to_owned(),
            path => format!("source {path}"),
        });
        let describe = |cause| format!("cannot start gdb: {cause}");
        // A command of several lines must come from a file.
        let script = NamedTempFile::new().map_err(describe)?;
        std::fs::write(&script, commands.join("\n") + "\n").map_err(describe)?;
        let mut gdb = Command::new("gdb");
        gdb.args(["-q", "-p", &process_id.to_string(), "-x"])
            .arg(script.path());
        let mut child = gdb.spawn().map_err(describe)?;
        let is_attached = || {
            let status = std::fs::read_to_string(format!("/proc/{process_id}/status"));
            !status.unwrap_or_default().contains("TracerPid:\t0\n")
        };
        while !is_attached() {
            if !matches!(child.try_wait(), Ok(None)) {
                return Err("gdb exited without attaching to the worker process".to_owned());
            }
            beat();
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(Some(Debugger {
            child,
            _script: script,
        }))
    }

    pub fn wait_for_exit(mut self, beat: &dyn Fn()) {
        while matches!(self.child.try_wait(), Ok(None)) {
            beat();
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
