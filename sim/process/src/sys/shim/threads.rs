//! The life cycle of threads and of the process, and thread-specific data.

use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use libc::{pthread_attr_t, pthread_key_t, pthread_t};

use super::{get_process, heap};
use crate::request;
use crate::sys::context::{CHANNEL, call_host, get_thread_pointer};
use crate::sys::executable::Executable;
use crate::sys::region::{PAGE_SIZE, Region};

/// Keys are never reused, so a deleted key's values need no clearing.
const MAX_KEYS: usize = 256;
/// `PTHREAD_DESTRUCTOR_ITERATIONS`.
const DESTRUCTOR_ROUNDS: usize = 4;
const DEFAULT_STACK_SIZE: usize = 8 << 20;

type Destructor = Option<unsafe extern "C" fn(*mut c_void)>;
type StartRoutine = unsafe extern "C" fn(usize) -> usize;

unsafe extern "C" {
    fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut c_int) -> c_int;
    fn pthread_attr_setstack(attributes: *mut pthread_attr_t, start: usize, size: usize) -> c_int;
}

/// A stack of functions to call at exit, on the guest's heap.
#[repr(C)]
pub(super) struct DestructorList(*mut DestructorEntry);

struct DestructorEntry {
    destructor: Destructor,
    argument: *mut c_void,
    next: *mut DestructorEntry,
}

impl DestructorList {
    unsafe fn push(list: *mut Self, destructor: Destructor, argument: *mut c_void) -> c_int {
        let entry = heap::malloc(size_of::<DestructorEntry>()).cast::<DestructorEntry>();
        if entry.is_null() {
            return -1;
        }
        entry.write(DestructorEntry {
            destructor,
            argument,
            next: (*list).0,
        });
        (*list).0 = entry;
        0
    }

    unsafe fn run_all(list: *mut Self) {
        while !(*list).0.is_null() {
            let entry = (*list).0.read();
            heap::free(std::mem::replace(&mut (*list).0, entry.next).cast());
            if let Some(destructor) = entry.destructor {
                destructor(entry.argument);
            }
        }
    }
}

#[repr(C)]
pub(super) struct KeyTable {
    count: usize,
    destructors: [Destructor; MAX_KEYS],
}

/// The shim's state for one thread. It fills part of the page after the thread pointer's.
pub(in crate::sys) struct ThreadData {
    index: usize,
    start: usize,
    argument: usize,
    stack: Range<usize>,
    pause_countdown: usize,
    destructors: DestructorList,
    key_values: [*mut c_void; MAX_KEYS],
}

const _: () = assert!(size_of::<ThreadData>() <= PAGE_SIZE);

/// The distance from a thread pointer to the thread's countdown of `pause` instructions.
pub(in crate::sys) const PAUSE_COUNTDOWN_OFFSET: usize =
    PAGE_SIZE + std::mem::offset_of!(ThreadData, pause_countdown);

impl ThreadData {
    pub fn new(index: usize, start: usize, argument: usize, stack: Range<usize>) -> ThreadData {
        ThreadData {
            index,
            start,
            argument,
            stack,
            pause_countdown: 0,
            destructors: DestructorList(null_mut()),
            key_values: [null_mut(); MAX_KEYS],
        }
    }
}

/// A `pthread_t` is the thread's thread pointer.
#[inline]
fn get_data(thread: pthread_t) -> *mut ThreadData {
    std::ptr::with_exposed_provenance_mut(thread as usize + PAGE_SIZE)
}

#[inline]
pub(super) extern "C" fn pthread_self() -> pthread_t {
    get_thread_pointer() as pthread_t
}

/// The first function on every guest stack.
pub(in crate::sys) unsafe extern "C" fn start_thread() -> ! {
    let data = get_data(pthread_self());
    super::set_errno(0);
    let start = std::mem::transmute::<usize, StartRoutine>((*data).start);
    pthread_exit(start((*data).argument))
}

/// The start routine of thread 0: runs the executable's constructors, and then `main`.
pub(in crate::sys) unsafe extern "C" fn run_main(main: usize) -> usize {
    type Constructor = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char);
    let process = get_process();
    for offset in Executable::get_loaded()
        .constructors
        .clone()
        .step_by(size_of::<usize>())
    {
        let constructor = *CHANNEL.region.get_pointer::<Constructor>(offset);
        constructor(
            1,
            (&raw mut (*process).arguments).cast(),
            (*process).environ,
        );
    }
    // All function pointers have one ABI, so the wrapper receives `main` with its own type.
    let wrapper = std::mem::transmute::<usize, fn(fn())>((*process).main_wrapper);
    wrapper(std::mem::transmute::<usize, fn()>(main));
    exit(0)
}

pub(super) unsafe extern "C" fn exit(status: c_int) -> ! {
    DestructorList::run_all(&raw mut (*get_data(pthread_self())).destructors);
    DestructorList::run_all(&raw mut (*get_process()).exit_handlers);
    loop {
        call_host(libc::SYS_exit_group, [status as usize]);
    }
}

pub(super) unsafe extern "C" fn __cxa_atexit(handler: Destructor, argument: *mut c_void) -> c_int {
    DestructorList::push(&raw mut (*get_process()).exit_handlers, handler, argument)
}

pub(super) unsafe extern "C" fn __cxa_thread_atexit_impl(
    destructor: Destructor,
    argument: *mut c_void,
) -> c_int {
    let list = &raw mut (*get_data(pthread_self())).destructors;
    DestructorList::push(list, destructor, argument)
}

pub(super) unsafe extern "C" fn pthread_exit(value: usize) -> ! {
    let (data, keys) = (get_data(pthread_self()), &raw const (*get_process()).keys);
    DestructorList::run_all(&raw mut (*data).destructors);
    for _ in 0..DESTRUCTOR_ROUNDS {
        for key in 0..(*keys).count {
            if let Some(destructor) = (*keys).destructors[key]
                && !(*data).key_values[key].is_null()
            {
                destructor(std::mem::take(&mut (*data).key_values[key]));
            }
        }
    }
    loop {
        call_host(libc::SYS_exit, [value]);
    }
}

pub(super) unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: usize,
    argument: usize,
) -> c_int {
    let (mut stack_size, mut detach_state) = (DEFAULT_STACK_SIZE, libc::PTHREAD_CREATE_JOINABLE);
    if !attributes.is_null() {
        libc::pthread_attr_getstacksize(attributes, &mut stack_size);
        pthread_attr_getdetachstate(attributes, &mut detach_state);
    }
    let is_detached = usize::from(detach_state == libc::PTHREAD_CREATE_DETACHED);
    let index = call_host(
        request::SPAWN_THREAD,
        [start, argument, stack_size, is_detached],
    );
    if index < 0 {
        return -index as c_int;
    }
    *thread = (CHANNEL.region.base + Region::get_thread_offset(index as usize)) as pthread_t;
    // Only now may the new thread run, because it may read `*thread`.
    call_host(libc::SYS_sched_yield, []);
    0
}

pub(super) unsafe extern "C" fn pthread_join(thread: pthread_t, result: usize) -> c_int {
    -call_host(request::JOIN_THREAD, [(*get_data(thread)).index, result]) as c_int
}

pub(super) unsafe extern "C" fn pthread_detach(thread: pthread_t) -> c_int {
    -call_host(request::DETACH_THREAD, [(*get_data(thread)).index]) as c_int
}

pub(super) unsafe extern "C" fn pthread_setname_np(thread: pthread_t, name: usize) -> c_int {
    -call_host(request::NAME_THREAD, [(*get_data(thread)).index, name]) as c_int
}

pub(super) unsafe extern "C" fn pthread_getattr_np(
    thread: pthread_t,
    attributes: *mut pthread_attr_t,
) -> c_int {
    let stack = (*get_data(thread)).stack.clone();
    libc::pthread_attr_init(attributes);
    pthread_attr_setstack(attributes, stack.start, stack.len())
}

pub(super) unsafe extern "C" fn pthread_key_create(
    key: *mut pthread_key_t,
    destructor: Destructor,
) -> c_int {
    let keys = &mut (*get_process()).keys;
    let Some(slot) = keys.destructors.get_mut(keys.count) else {
        return libc::EAGAIN;
    };
    *slot = destructor;
    *key = keys.count as pthread_key_t;
    keys.count += 1;
    0
}

pub(super) unsafe extern "C" fn pthread_key_delete(key: pthread_key_t) -> c_int {
    let slot = (*get_process()).keys.destructors.get_mut(key as usize);
    slot.map(|slot| *slot = None).map_or(libc::EINVAL, |()| 0)
}

pub(super) unsafe extern "C" fn pthread_getspecific(key: pthread_key_t) -> *mut c_void {
    let slot = (*get_data(pthread_self())).key_values.get(key as usize);
    slot.copied().unwrap_or_default()
}

pub(super) unsafe extern "C" fn pthread_setspecific(
    key: pthread_key_t,
    value: *mut c_void,
) -> c_int {
    let slot = (*get_data(pthread_self())).key_values.get_mut(key as usize);
    slot.map(|slot| *slot = value).map_or(libc::EINVAL, |()| 0)
}
