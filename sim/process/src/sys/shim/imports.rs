//! What each symbol that the executable imports is bound to in a guest.
//!
//! A symbol is either replaced by the shim, or shared with the host because it keeps no state and
//! reaches Linux only through system calls, which are trapped. Any other symbol is not modelled.

use std::ffi::{CStr, CString};
use std::mem::offset_of;

use super::system::{self, forward, forward_error, forward_four, return_constant};
use super::{ProcessData, directory, environment, heap, locks, threads};
use crate::sys::region::{CONTROL, Control, PAGE_SIZE};

/// `_URC_END_OF_STACK`: a guest's own backtraces are empty.
const END_OF_STACK: isize = 5;

pub(in crate::sys) enum Binding {
    Address(usize),
    RegionOffset(usize),
}

/// Returns the binding of the import `name`, or `None` if it is not modelled.
pub(in crate::sys) fn bind_import(name: &str) -> Option<Binding> {
    if matches!(name, "environ" | "__environ") {
        let offset = offset_of!(Control, process) + offset_of!(ProcessData, environ);
        return Some(Binding::RegionOffset(CONTROL.start + offset));
    }
    (find_replacement(name).or_else(|| find_shared(name))).map(Binding::Address)
}

macro_rules! match_name {
    ($name:expr; $($pattern:pat => $function:expr,)*) => {
        match $name {
            $($pattern => Some($function as *const () as usize),)*
            _ => None,
        }
    };
}

/// Matches each pattern to a wrapper of that system call.
macro_rules! match_syscall {
    ($name:expr; $($pattern:pat => $number:ident),* $(,)?) => {
        match_name!($name; $($pattern => forward::<{ libc::$number }>,)*)
    };
}

pub(super) fn find_replacement(name: &str) -> Option<usize> {
    find_function(name).or_else(|| find_syscall(name))
}

fn find_function(name: &str) -> Option<usize> {
    match_name! { name;
        "malloc" => heap::malloc,
        "calloc" => heap::calloc,
        "realloc" => heap::realloc,
        "free" | "freeaddrinfo" => heap::free,
        "aligned_alloc" | "memalign" => heap::aligned_alloc,
        "posix_memalign" => heap::posix_memalign,
        "malloc_usable_size" => heap::malloc_usable_size,
        "strdup" => heap::strdup,
        "strndup" => heap::strndup,

        "exit" => threads::exit,
        "__cxa_atexit" => threads::__cxa_atexit,
        "__cxa_thread_atexit_impl" => threads::__cxa_thread_atexit_impl,
        "pthread_create" => threads::pthread_create,
        "pthread_exit" => threads::pthread_exit,
        "pthread_join" => threads::pthread_join,
        "pthread_detach" => threads::pthread_detach,
        "pthread_self" => threads::pthread_self,
        "pthread_setname_np" => threads::pthread_setname_np,
        "pthread_getattr_np" => threads::pthread_getattr_np,
        "pthread_key_create" => threads::pthread_key_create,
        "pthread_key_delete" => threads::pthread_key_delete,
        "pthread_getspecific" => threads::pthread_getspecific,
        "pthread_setspecific" => threads::pthread_setspecific,

        "pthread_mutex_lock" => locks::pthread_mutex_lock,
        "pthread_mutex_trylock" => locks::pthread_mutex_trylock,
        "pthread_mutex_unlock" => locks::pthread_mutex_unlock,
        "pthread_cond_init" => locks::pthread_cond_init,
        "pthread_cond_wait" => locks::pthread_cond_wait,
        "pthread_cond_timedwait" => locks::pthread_cond_timedwait,
        "pthread_cond_signal" => locks::notify::<1>,
        "pthread_cond_broadcast" => locks::notify::<{ i32::MAX }>,
        "pthread_rwlock_rdlock" => locks::pthread_rwlock_acquire::<false>,
        "pthread_rwlock_wrlock" => locks::pthread_rwlock_acquire::<true>,
        "pthread_rwlock_tryrdlock" => locks::try_acquire::<false>,
        "pthread_rwlock_trywrlock" => locks::try_acquire::<true>,
        "pthread_rwlock_unlock" => locks::pthread_rwlock_unlock,
        "pthread_once" => locks::pthread_once,

        "opendir" => directory::opendir,
        "fdopendir" => directory::fdopendir,
        "readdir" | "readdir64" => directory::readdir,
        "rewinddir" => directory::rewinddir,
        "dirfd" => directory::dirfd,
        "closedir" => directory::closedir,
        "realpath" => directory::realpath,
        "getcwd" => directory::getcwd,

        "getenv" | "secure_getenv" => environment::getenv,
        "setenv" => environment::setenv,
        "unsetenv" => environment::unsetenv,

        "syscall" => system::syscall,
        "clock_gettime" => system::clock_gettime,
        "send" => forward_four::<{ libc::SYS_sendto }>,
        "recv" => forward_four::<{ libc::SYS_recvfrom }>,
        "clock_nanosleep" => forward_error::<{ libc::SYS_clock_nanosleep }>,
        "posix_fadvise" | "posix_fadvise64" => forward_error::<{ libc::SYS_fadvise64 }>,
        "posix_fallocate" | "posix_fallocate64" => system::posix_fallocate,
        "raise" => system::raise,
        "abort" | "__stack_chk_fail" | "__assert_fail" => system::abort,
        "_Unwind_RaiseException" => system::raise_exception,
        "dlsym" => system::dlsym,
        "sysconf" => system::sysconf,
        "sched_getaffinity" => system::sched_getaffinity,
        "getauxval" => system::getauxval,
        "getpwuid_r" => system::getpwuid_r,
        "getaddrinfo" => system::getaddrinfo,
        "srand" | "srandom" => system::srand,
        "rand" | "random" => system::rand,
        // The time zone is UTC.
        "localtime_r" => libc::gmtime_r,
        "mktime" => libc::timegm,
        "getpagesize" => return_constant::<{ PAGE_SIZE as isize }>,
        "_Unwind_Backtrace" => return_constant::<END_OF_STACK>,
        // No signal is ever delivered, and no process forks.
        "sigaction" | "signal" | "sigaltstack" | "sigprocmask" | "pthread_sigmask"
        | "__register_atfork" | "pthread_atfork" | "__cxa_finalize" | "tzset" | "sched_getcpu"
        | "dl_iterate_phdr" | "dladdr" | "malloc_trim" | "__res_init" | "pthread_mutex_destroy"
        | "pthread_cond_destroy" | "pthread_rwlock_destroy" => return_constant::<0>,
    }
}

#[rustfmt::skip]
fn find_syscall(name: &str) -> Option<usize> {
    match_syscall! { name;
        "read" => SYS_read, "readv" => SYS_readv, "write" => SYS_write, "writev" => SYS_writev,
        "close" => SYS_close, "dup" => SYS_dup, "dup2" => SYS_dup2, "dup3" => SYS_dup3,
        "fcntl" | "fcntl64" => SYS_fcntl, "ioctl" => SYS_ioctl,

        "open" | "open64" => SYS_open, "openat" | "openat64" => SYS_openat,
        "pread" | "pread64" => SYS_pread64, "pwrite" | "pwrite64" => SYS_pwrite64,
        "preadv" | "preadv64" => SYS_preadv, "pwritev" | "pwritev64" => SYS_pwritev,
        "lseek" | "lseek64" => SYS_lseek, "fsync" => SYS_fsync, "fdatasync" => SYS_fdatasync,
        "sync" => SYS_sync, "syncfs" => SYS_syncfs, "sync_file_range" => SYS_sync_file_range,
        "stat" | "stat64" => SYS_stat, "lstat" | "lstat64" => SYS_lstat, "statx" => SYS_statx,
        "fstat" | "fstat64" => SYS_fstat, "fstatat" | "fstatat64" => SYS_newfstatat,
        "statfs" | "statfs64" => SYS_statfs, "fstatfs" | "fstatfs64" => SYS_fstatfs,
        "truncate" | "truncate64" => SYS_truncate, "ftruncate" | "ftruncate64" => SYS_ftruncate,
        "fallocate" | "fallocate64" => SYS_fallocate, "flock" => SYS_flock,
        "mkdir" => SYS_mkdir, "mkdirat" => SYS_mkdirat, "rmdir" => SYS_rmdir,
        "rename" => SYS_rename, "renameat" => SYS_renameat, "renameat2" => SYS_renameat2,
        "link" => SYS_link, "linkat" => SYS_linkat, "unlink" => SYS_unlink,
        "unlinkat" => SYS_unlinkat, "symlink" => SYS_symlink, "symlinkat" => SYS_symlinkat,
        "readlink" => SYS_readlink, "readlinkat" => SYS_readlinkat, "access" => SYS_access,
        "chdir" => SYS_chdir, "fchdir" => SYS_fchdir, "umask" => SYS_umask,
        "chmod" => SYS_chmod, "fchmod" => SYS_fchmod, "chown" => SYS_chown,
        "fchown" => SYS_fchown, "lchown" => SYS_lchown, "getdents64" => SYS_getdents64,
        "copy_file_range" => SYS_copy_file_range, "sendfile" | "sendfile64" => SYS_sendfile,
        "splice" => SYS_splice, "readahead" => SYS_readahead,

        "socket" => SYS_socket, "socketpair" => SYS_socketpair, "bind" => SYS_bind,
        "listen" => SYS_listen, "accept" => SYS_accept, "accept4" => SYS_accept4,
        "connect" => SYS_connect, "shutdown" => SYS_shutdown, "sendto" => SYS_sendto,
        "recvfrom" => SYS_recvfrom, "sendmsg" => SYS_sendmsg, "recvmsg" => SYS_recvmsg,
        "sendmmsg" => SYS_sendmmsg, "recvmmsg" => SYS_recvmmsg,
        "getsockname" => SYS_getsockname, "getpeername" => SYS_getpeername,
        "getsockopt" => SYS_getsockopt, "setsockopt" => SYS_setsockopt,
        "pipe" => SYS_pipe, "pipe2" => SYS_pipe2, "eventfd" => SYS_eventfd2, "poll" => SYS_poll,
        "epoll_create" => SYS_epoll_create, "epoll_create1" => SYS_epoll_create1,
        "epoll_ctl" => SYS_epoll_ctl, "epoll_wait" => SYS_epoll_wait,
        "epoll_pwait" => SYS_epoll_pwait, "timerfd_create" => SYS_timerfd_create,
        "timerfd_settime" => SYS_timerfd_settime, "timerfd_gettime" => SYS_timerfd_gettime,

        "mmap" | "mmap64" => SYS_mmap, "munmap" => SYS_munmap, "mremap" => SYS_mremap,
        "mprotect" => SYS_mprotect, "madvise" => SYS_madvise, "msync" => SYS_msync,
        "mlock" => SYS_mlock, "munlock" => SYS_munlock,

        "clock_getres" => SYS_clock_getres,
        "gettimeofday" => SYS_gettimeofday, "time" => SYS_time, "nanosleep" => SYS_nanosleep,
        "sched_yield" => SYS_sched_yield, "getrandom" => SYS_getrandom, "pause" => SYS_pause,
        "getpid" => SYS_getpid, "getppid" => SYS_getppid, "gettid" => SYS_gettid,
        "getuid" => SYS_getuid, "geteuid" => SYS_geteuid, "getgid" => SYS_getgid,
        "getegid" => SYS_getegid, "uname" => SYS_uname, "sysinfo" => SYS_sysinfo,
        "getrlimit" | "getrlimit64" => SYS_getrlimit, "setrlimit" | "setrlimit64" => SYS_setrlimit,
        "prlimit" | "prlimit64" => SYS_prlimit64, "getrusage" => SYS_getrusage,
        "sched_setaffinity" => SYS_sched_setaffinity, "setpriority" => SYS_setpriority,
        "prctl" => SYS_prctl, "kill" => SYS_kill, "_exit" | "_Exit" => SYS_exit_group,
    }
}

/// The stateless functions of libc, by the start of their names.
const SHARED_PREFIXES: &str = "mem __mem str __str stp __stp wcs wmem inet_ hton ntoh __ctype_ \
    __isoc99_s __isoc99_vs __isoc23_s __isoc23_vs pthread_attr_ pthread_mutexattr_ \
    pthread_condattr_ pthread_rwlockattr_ __xstat __fxstat __lxstat";
/// Those that match a prefix and do keep state, or reach Linux.
const STATEFUL_NAMES: &str = "strtok memfd_create";
/// The others. Those from `stdout` on make system calls.
const SHARED_NAMES: &str = "bcmp bcopy bzero explicit_bzero __explicit_bzero_chk index rindex \
    rawmemchr __errno_location __xpg_strerror_r gai_strerror gnu_get_libc_version abs labs llabs \
    atoi atol atoll atof qsort qsort_r bsearch ffs rand_r tolower toupper isalnum isalpha iscntrl \
    isdigit isgraph islower isprint ispunct isspace isupper isxdigit sprintf snprintf vsprintf \
    vsnprintf sscanf __sprintf_chk __snprintf_chk __vsprintf_chk __vsnprintf_chk gmtime_r timegm \
    difftime sigemptyset sigfillset sigaddset sigdelset sigismember __libc_current_sigrtmin \
    __libc_current_sigrtmax __sched_cpucount __cmsg_nxthdr __fdelt_chk _setjmp _longjmp longjmp \
    __longjmp_chk ldexp frexp modf scalbn copysign pthread_equal pthread_mutex_init \
    pthread_rwlock_init __libc_single_threaded \
    stdout stderr printf fprintf vprintf vfprintf __printf_chk __fprintf_chk __vfprintf_chk puts \
    fputs putchar fputc putc fwrite fflush perror sleep usleep select pselect ppoll isatty remove \
    creat creat64 lockf lockf64 faccessat fchmodat fchownat futimens futimes utimensat utime \
    utimes statvfs statvfs64 fstatvfs fstatvfs64 preadv2 preadv64v2 pwritev2 pwritev64v2 \
    eventfd_read eventfd_write gethostname getentropy posix_madvise __open_2 __open64_2 \
    __read_chk __pread_chk __pread64_chk __readlink_chk __getcwd_chk";

fn find_shared(name: &str) -> Option<usize> {
    let c_name = CString::new(name).ok()?;
    // SAFETY: `c_name` is a C string, `info` is valid, and the library's name outlives this call.
    let (address, library) = unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c_name.as_ptr());
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &mut info) == 0 {
            return None;
        }
        (address.addr(), CStr::from_ptr(info.dli_fname).to_bytes())
    };
    let is_listed = |names: &str| names.split_whitespace().any(|listed| listed == name);
    let has_prefix = (SHARED_PREFIXES.split_whitespace()).any(|prefix| name.starts_with(prefix));
    // The floating-point environment is shared with the host, so no guest may change it.
    let is_environment = ["feset", "feenable", "fedisable", "fehold", "feupdate"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    let is_shared = (library.ends_with(b"/libm.so.6") && !is_environment)
        || is_listed(SHARED_NAMES)
        || (library.ends_with(b"/libc.so.6") && has_prefix && !is_listed(STATEFUL_NAMES));
    is_shared.then_some(address)
}
