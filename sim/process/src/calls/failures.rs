//! The requests by which a thread ends the run: panics, assertions, signals and hangs.

use seedfall_harness::NO_HANG;

use crate::call::{Call, CallError, CallResult};
use crate::diagnosis::{Detail, Diagnosis};
use crate::request;
use crate::sys::{Executable, Region};

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    let [first, second, third, ..] = call.arguments;
    let diagnosis = match call.number {
        request::PANIC | request::ASSERTION_FAILED => diagnose_panic(call),
        libc::SYS_kill | libc::SYS_tgkill => {
            let signal = if call.number == libc::SYS_kill {
                second
            } else {
                third
            } as i32;
            if signal != libc::SIGABRT {
                return Some(Err(call.reject(format_args!("signal {signal}"))));
            }
            call.process.diagnose(
                Some("abort"),
                format_args!("aborted in {}", describe_thread(call)),
            )
        }
        request::FATAL_SIGNAL => diagnose_signal(call, first as i32, second),
        request::UNMODELLED_IMPORT => {
            let name = Executable::get_loaded()
                .get_import_name(first)
                .unwrap_or("?");
            return Some(Err(
                call.reject(format_args!("the shared-library symbol `{name}`"))
            ));
        }
        request::HANG => {
            let summary = format_args!(
                "hangs: {} ran for `process.hang_timeout` without a system call or an allocation",
                describe_thread(call)
            );
            Diagnosis {
                checker: NO_HANG,
                may_corrupt_worker: true,
                ..call.process.diagnose(Some("cpu-timeout"), summary)
            }
        }
        _ => return None,
    };
    call.process.fail(diagnosis);
    Some(Err(CallError::Terminated))
}

pub(super) fn describe_thread(call: &Call) -> String {
    let mut threads = call.process.scheduler.threads.borrow_mut();
    threads.get(call.thread).describe(call.thread)
}

fn diagnose_panic(call: &Call) -> Diagnosis {
    let input = call.memory.get_bytes(call.arguments[0], call.arguments[1]);
    let input = String::from_utf8_lossy(input.unwrap_or_default());
    let Some((location, message)) = input.split_once('\0') else {
        let summary = "began to unwind, after `resume_unwind` or under a panic hook of its own";
        return call.process.diagnose(Some("panic"), summary);
    };
    // The directory of Cargo's registry differs between machines, and says nothing about the bug.
    let in_registry = location.split_once("/registry/src/");
    let location =
        (in_registry.and_then(|(_, path)| path.split_once('/'))).map_or(location, |it| it.1);
    let mut lines = message.lines();
    let first_line = lines.next().unwrap_or_default();
    let (kind, summary) = match call.number {
        request::PANIC => ("panic", format!("panicked: {first_line} ({location})")),
        _ => (
            "assertion",
            format!("failed the assertion `{first_line}` ({location})"),
        ),
    };
    Diagnosis {
        details: lines.map(|line| Detail::Line(line.to_owned())).collect(),
        location: Some(location.to_owned()),
        ..call.process.diagnose(Some(kind), summary)
    }
}

fn diagnose_signal(call: &Call, signal: i32, address: usize) -> Diagnosis {
    let (kind, problem) = match signal {
        libc::SIGSEGV if Region::is_stack_guard(address) => {
            ("stack-overflow", "overflowed its stack".to_owned())
        }
        libc::SIGSEGV | libc::SIGBUS => (
            "segmentation-fault",
            format!("had a segmentation fault at {address:#x}"),
        ),
        libc::SIGFPE => ("abort", "had an arithmetic fault".to_owned()),
        _ => ("abort", "executed an illegal instruction".to_owned()),
    };
    let summary = format_args!("{problem} in {}", describe_thread(call));
    Diagnosis {
        may_corrupt_worker: kind != "stack-overflow",
        ..call.process.diagnose(Some(kind), summary)
    }
}
