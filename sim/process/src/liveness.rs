//! Reports of processes that make no progress, with what each thread waits for.

use std::fmt::Display;
use std::ops::Range;
use std::sync::LazyLock;

use seedfall_harness::PROGRESS;

use crate::cluster::PROCESSES;
use crate::diagnosis::{Detail, Diagnosis};
use crate::net;
use crate::process::Process;
use crate::scheduler::{Status, ThreadEntry, ThreadIndex, WaitReason};
use crate::sys::{AddressSpace, Executable};

/// The state of a contended `std::sync::Mutex` or `pthread_mutex_t`, which its waiters expect.
const CONTENDED_MUTEX: u32 = 2;
/// The state that a thread in `std::thread::park` expects.
const PARKED: u32 = u32::MAX;
/// Parts of the names of the functions in which `std`, parking_lot, dashmap and C wait for a lock.
const LOCK_FUNCTION_NAMES: [&str; 12] = [
    "lock_contended",
    "read_contended",
    "write_contended",
    "lock_slow",
    "lock_exclusive_slow",
    "lock_shared_slow",
    "lock_upgradable_slow",
    "upgrade_slow",
    "wait_for_readers",
    "pthread_mutex_lock",
    "pthread_once",
    "pthread_rwlock_acquire",
];
const FRAMES_PER_THREAD: usize = 1;

/// The offsets of those functions.
static LOCK_FUNCTIONS: LazyLock<Vec<Range<usize>>> = LazyLock::new(|| {
    let is_match = |name: &str| LOCK_FUNCTION_NAMES.iter().any(|it| name.contains(it));
    Executable::get_loaded().find_functions(is_match)
});

/// Returns whether thread `index` waits for a lock, and not for a notification. Both are futexes.
fn waits_for_lock(space: &mut AddressSpace, index: usize, entry: &ThreadEntry) -> bool {
    match entry.status {
        Status::Blocked(WaitReason::Futex { expected, .. }) if expected != PARKED => {
            let is_in_lock_function = |address| {
                let offset = Executable::get_loaded().get_code_offset(address);
                LOCK_FUNCTIONS.iter().any(|it| it.contains(&offset))
            };
            match LOCK_FUNCTIONS.is_empty() {
                true => expected == CONTENDED_MUTEX,
                false => (space.capture_backtrace(index).into_iter()).any(is_in_lock_function),
            }
        }
        _ => false,
    }
}

/// Creates the diagnosis of a liveness violation.
pub(crate) fn diagnose(process: &Process, kind: &str, summary: impl Display) -> Diagnosis {
    Diagnosis {
        checker: if process.run.cluster.workload.is_some() {
            PROGRESS
        } else {
            PROCESSES
        },
        ..process.diagnose(Some(kind), summary)
    }
}

/// Returns the diagnosis of a process none of whose threads can ever run again.
///
/// A server may park all of its threads on purpose once it has nothing left to do, so it counts as
/// deadlocked only if one of them waits for a lock.
pub(crate) fn detect_deadlock(process: &Process, space: &mut AddressSpace) -> Option<Diagnosis> {
    let threads = process.scheduler.threads.borrow();
    let can_never_run = |(_, entry): (_, &ThreadEntry)| match entry.status {
        Status::Exited(_) => true,
        Status::Blocked(reason) => reason.is_on_thread() && entry.call.deadline.is_none(),
        Status::Runnable => false,
    };
    let is_deadlocked = threads.entries.iter().all(can_never_run)
        && (process.is_plain_client()
            || (threads.entries.iter()).any(|(index, entry)| waits_for_lock(space, index, entry)));
    is_deadlocked.then(|| Diagnosis {
        details: describe_threads(process, space),
        ..diagnose(
            process,
            "deadlock",
            "is deadlocked: every thread waits for another",
        )
    })
}

/// Adds the half-open connections and the threads of a process to the diagnosis of a run that has
/// reached its liveness timeout.
pub(crate) fn report_timeout(process: &Process, space: &mut AddressSpace) {
    let summary = "did not return within the liveness timeout (`patience`) after the faults healed";
    let mut own = diagnose(process, "client-never-returns", summary);
    let half_open_lines = net::describe_half_open_connections(process);
    own.details
        .extend(half_open_lines.into_iter().map(Detail::Line));
    own.details.extend(describe_threads(process, space));
    let mut slot = process.run.worker.diagnosis.borrow_mut();
    *slot = Some(match slot.take() {
        None => own,
        // The report is about the first client that has not returned, and its threads come first.
        Some(mut earlier) if process.is_plain_client() && !earlier.node.is_client() => {
            own.details.append(&mut earlier.details);
            own
        }
        Some(mut earlier) => {
            earlier.details.append(&mut own.details);
            earlier
        }
    });
}

fn describe_threads(process: &Process, space: &mut AddressSpace) -> Vec<Detail> {
    let threads = process.scheduler.threads.borrow();
    let mut details = Vec::new();
    for (index, entry) in &threads.entries {
        if let Status::Blocked(reason) = entry.status {
            let (node, name) = (process.context.id(), entry.describe(index as ThreadIndex));
            let wait = describe_wait(process, entry, reason, waits_for_lock(space, index, entry));
            details.push(Detail::Line(format!("{node} {name} {wait}")));
            details.push(Detail::Backtrace(
                space.capture_backtrace(index),
                FRAMES_PER_THREAD,
            ));
        }
    }
    details
}

fn describe_wait(
    process: &Process,
    entry: &ThreadEntry,
    reason: WaitReason,
    is_lock: bool,
) -> String {
    let timeout = if entry.call.deadline.is_some() {
        ", with a timeout"
    } else {
        ""
    };
    match reason {
        WaitReason::Descriptor(operation, descriptor) => {
            let object = process
                .descriptors
                .get(descriptor)
                .map(|file| file.object.describe());
            let object = object.unwrap_or_else(|_| "a closed descriptor".to_owned());
            format!("waits in {operation} on {object}{timeout}")
        }
        WaitReason::Call(name) => format!("waits in {name}{timeout}"),
        WaitReason::Futex {
            address,
            expected: CONTENDED_MUTEX,
        } if is_lock => format!("waits for the mutex at {address:#x}{timeout}"),
        WaitReason::Futex { .. } if is_lock => format!("waits for a lock{timeout}"),
        WaitReason::Futex { address, .. } => {
            format!("waits for a condition variable, channel or task at {address:#x}{timeout}")
        }
        WaitReason::Join(index) => format!("waits to join thread {index}"),
        WaitReason::Sleep => "sleeps".to_owned(),
        WaitReason::Sync => "waits for the disk to sync".to_owned(),
        WaitReason::Processor if entry.busy_score > 0 => {
            "is in a loop that never blocks".to_owned()
        }
        WaitReason::Processor => "is running".to_owned(),
    }
}
