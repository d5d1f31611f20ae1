//! The pthread mutex, condition variable, read-write lock and once, on simulated futexes.
//!
//! Each type reuses the storage of glibc's, and is valid when zeroed, as its static initialiser is.
//! A report of a deadlock looks in backtraces for the names of the functions that wait for a lock.

use std::ffi::c_int;

use libc::{pthread_condattr_t, pthread_t, timespec};

use super::heap::count_preemption_point;
use super::threads::pthread_self;
use crate::sys::context::call_host;

const UNLOCKED: u32 = 0;
const LOCKED: u32 = 1;
/// Locked, and a thread may be waiting.
const CONTENDED: u32 = 2;
/// Not `u32::MAX`, which a report of a deadlock takes for a parked thread.
const WRITE_LOCKED: u32 = u32::MAX - 1;
const ONCE_DONE: u32 = 3;

/// Waits while `*word` is `expected`, until the absolute `deadline` if that is not null. Returns
/// `ETIMEDOUT`, or zero.
unsafe fn wait(word: *mut u32, expected: u32, clock: c_int, deadline: *const timespec) -> c_int {
    let operation = match clock {
        libc::CLOCK_REALTIME => libc::FUTEX_WAIT_BITSET | libc::FUTEX_CLOCK_REALTIME,
        _ => libc::FUTEX_WAIT_BITSET,
    };
    let arguments = [
        word.addr(),
        operation as usize,
        expected as usize,
        deadline.addr(),
        0,
        !0,
    ];
    match -call_host(libc::SYS_futex, arguments) as c_int {
        libc::ETIMEDOUT => libc::ETIMEDOUT,
        _ => 0,
    }
}

unsafe fn wait_forever(word: *mut u32, expected: u32) {
    wait(word, expected, libc::CLOCK_MONOTONIC, std::ptr::null());
}

unsafe fn wake(word: *mut u32, thread_count: i32) {
    let arguments = [
        word.addr(),
        libc::FUTEX_WAKE as usize,
        thread_count as usize,
    ];
    call_host(libc::SYS_futex, arguments);
}

#[repr(C)]
pub(super) struct Mutex {
    state: u32,
    recursion_count: u32,
    owner: pthread_t,
    /// At the offset where glibc's `pthread_mutex_init` and static initialisers put the type.
    kind: c_int,
}

impl Mutex {
    unsafe fn get_type(mutex: *mut Mutex) -> c_int {
        (*mutex).kind & 3
    }
}

pub(super) unsafe extern "C" fn pthread_mutex_trylock(mutex: *mut Mutex) -> c_int {
    count_preemption_point();
    if (*mutex).state == UNLOCKED {
        ((*mutex).state, (*mutex).owner) = (LOCKED, pthread_self());
    } else if (*mutex).owner == pthread_self()
        && Mutex::get_type(mutex) == libc::PTHREAD_MUTEX_RECURSIVE
    {
        (*mutex).recursion_count += 1;
    } else {
        return libc::EBUSY;
    }
    0
}

#[inline(never)]
pub(super) unsafe extern "C" fn pthread_mutex_lock(mutex: *mut Mutex) -> c_int {
    if pthread_mutex_trylock(mutex) == 0 {
        return 0;
    }
    if (*mutex).owner == pthread_self() && Mutex::get_type(mutex) == libc::PTHREAD_MUTEX_ERRORCHECK
    {
        return libc::EDEADLK;
    }
    while std::mem::replace(&mut (*mutex).state, CONTENDED) != UNLOCKED {
        wait_forever(&raw mut (*mutex).state, CONTENDED);
    }
    (*mutex).owner = pthread_self();
    0
}

pub(super) unsafe extern "C" fn pthread_mutex_unlock(mutex: *mut Mutex) -> c_int {
    if (*mutex).owner != pthread_self() && Mutex::get_type(mutex) != libc::PTHREAD_MUTEX_NORMAL {
        return libc::EPERM;
    }
    if (*mutex).recursion_count > 0 {
        (*mutex).recursion_count -= 1;
        return 0;
    }
    (*mutex).owner = 0;
    if std::mem::replace(&mut (*mutex).state, UNLOCKED) == CONTENDED {
        wake(&raw mut (*mutex).state, 1);
    }
    0
}

#[repr(C)]
pub(super) struct Condition {
    sequence: u32,
    clock: c_int,
}

pub(super) unsafe extern "C" fn pthread_cond_init(
    condition: *mut Condition,
    attributes: *const pthread_condattr_t,
) -> c_int {
    let mut clock = libc::CLOCK_REALTIME;
    if !attributes.is_null() {
        libc::pthread_condattr_getclock(attributes, &mut clock);
    }
    condition.write(Condition { sequence: 0, clock });
    0
}

pub(super) unsafe extern "C" fn pthread_cond_timedwait(
    condition: *mut Condition,
    mutex: *mut Mutex,
    deadline: *const timespec,
) -> c_int {
    let Condition { sequence, clock } = condition.read();
    pthread_mutex_unlock(mutex);
    let result = wait(&raw mut (*condition).sequence, sequence, clock, deadline);
    pthread_mutex_lock(mutex);
    result
}

pub(super) unsafe extern "C" fn pthread_cond_wait(
    condition: *mut Condition,
    mutex: *mut Mutex,
) -> c_int {
    pthread_cond_timedwait(condition, mutex, std::ptr::null())
}

/// `pthread_cond_signal` and `pthread_cond_broadcast`.
pub(super) unsafe extern "C" fn notify<const THREAD_COUNT: i32>(
    condition: *mut Condition,
) -> c_int {
    // Steps of four never reach `CONTENDED`, which deadlock reports take for a mutex.
    (*condition).sequence = (*condition).sequence.wrapping_add(4);
    wake(&raw mut (*condition).sequence, THREAD_COUNT);
    0
}

#[repr(C)]
pub(super) struct ReadWriteLock {
    /// The number of readers, or `WRITE_LOCKED`.
    state: u32,
    has_waiters: bool,
}

pub(super) unsafe extern "C" fn try_acquire<const IS_WRITER: bool>(
    lock: *mut ReadWriteLock,
) -> c_int {
    count_preemption_point();
    (*lock).state = match (*lock).state {
        UNLOCKED if IS_WRITER => WRITE_LOCKED,
        reader_count if !IS_WRITER && reader_count != WRITE_LOCKED => reader_count + 1,
        _ => return libc::EBUSY,
    };
    0
}

#[inline(never)]
pub(super) unsafe extern "C" fn pthread_rwlock_acquire<const IS_WRITER: bool>(
    lock: *mut ReadWriteLock,
) -> c_int {
    while try_acquire::<IS_WRITER>(lock) != 0 {
        (*lock).has_waiters = true;
        wait_forever(&raw mut (*lock).state, (*lock).state);
    }
    0
}

pub(super) unsafe extern "C" fn pthread_rwlock_unlock(lock: *mut ReadWriteLock) -> c_int {
    (*lock).state = match (*lock).state {
        WRITE_LOCKED => UNLOCKED,
        reader_count => reader_count.saturating_sub(1),
    };
    if std::mem::take(&mut (*lock).has_waiters) {
        wake(&raw mut (*lock).state, i32::MAX);
    }
    0
}

pub(super) unsafe extern "C" fn pthread_once(
    state: *mut u32,
    initialize: extern "C" fn(),
) -> c_int {
    if *state == UNLOCKED {
        *state = LOCKED;
        initialize();
        if state.replace(ONCE_DONE) == CONTENDED {
            wake(state, i32::MAX);
        }
    }
    while *state != ONCE_DONE {
        *state = CONTENDED;
        wait_forever(state, CONTENDED);
    }
    0
}
