//! Each way in which a process can end a run has a report, and none ends the sweep.

use std::hint::black_box;
use std::time::Duration;

use seedfall_process::Cluster;

use crate::{assert_fails, test_client};

#[inline(never)]
fn fail_deep_in_the_program() {
    println!("about to fail");
    assert!(black_box(false), "first line\nsecond line");
}

#[test]
fn panic_is_reported_with_backtrace_and_output() {
    let test = test_client(|| drop(std::thread::spawn(fail_deep_in_the_program).join()));
    let expected = [
        "client-0 panicked: first line",
        "second line",
        "in process::failures::fail_deep_in_the_program",
        "last output: about to fail",
    ];
    assert_fails(test.set("seeds", 3), &expected);
}

#[test]
fn panic_under_a_custom_hook_is_a_violation() {
    let test = test_client(|| {
        std::panic::set_hook(Box::new(|_| ()));
        std::panic::catch_unwind(|| panic!("hidden")).ok();
    });
    assert_fails(test.set("seeds", 3), &["client-0 began to unwind"]);
}

#[test]
fn panic_hook_that_exits_is_a_violation() {
    let cluster = Cluster::new().servers(1, || {
        std::panic::set_hook(Box::new(|_| std::process::exit(1)));
        panic!("hidden");
    });
    assert_fails(
        cluster.test().set("seeds", 3),
        &["its own panic hook exited"],
    );
}

#[test]
fn server_that_no_client_reaches_is_inconclusive() {
    let cluster = Cluster::new()
        .servers(1, || {
            drop(std::net::TcpListener::bind("127.0.0.1:7").unwrap().accept())
        })
        .clients(1, || drop(std::net::TcpStream::connect("server-0:7")));
    let test = cluster.test().set("faults.kinds", "[]").set("seeds", 3);
    assert_fails(test, &["inconclusive"]);
}

#[test]
#[allow(unsafe_code, reason = "the program under test calls libc")]
fn guard_page_faults_and_lower_limit_is_inconclusive() {
    // SAFETY: none. The write faults, which is the behaviour under test.
    let test = test_client(|| unsafe {
        let flags = libc::MAP_ANONYMOUS | libc::MAP_PRIVATE;
        let page = libc::mmap(std::ptr::null_mut(), 4096, libc::PROT_WRITE, flags, -1, 0);
        page.cast::<u8>().write_volatile(1);
        println!("before the guard");
        libc::mprotect(page, 4096, libc::PROT_NONE);
        page.cast::<u8>().write_volatile(1);
    });
    assert_fails(
        test.set("seeds", 3),
        &["segmentation fault", "before the guard"],
    );
    // SAFETY: the limits outlive the call.
    let test = test_client(|| unsafe {
        libc::setrlimit(libc::RLIMIT_FSIZE, [4096_u64; 2].as_ptr().cast());
    });
    assert_fails(test.set("seeds", 3), &["a lower RLIMIT_FSIZE"]);
}

#[test]
fn abort_is_a_violation() {
    assert_fails(
        test_client(|| std::process::abort()).set("seeds", 3),
        &["client-0 aborted"],
    );
}

#[test]
#[allow(unsafe_code, reason = "the program under test is faulty")]
fn segmentation_fault_is_a_violation() {
    // SAFETY: none. The write faults, which is the behaviour under test.
    let test = test_client(|| unsafe { (black_box(64_usize) as *mut u8).write_volatile(1) });
    assert_fails(test.set("seeds", 3), &["segmentation fault at 0x40"]);
}

#[test]
fn stack_overflow_is_a_violation() {
    fn recurse(depth: u64) -> u64 {
        if black_box(depth) == u64::MAX {
            0
        } else {
            black_box(recurse(depth + 1)) + 1
        }
    }
    let test = test_client(|| assert!(recurse(0) > 0));
    assert_fails(test.set("seeds", 3), &["overflowed its stack", "recurse"]);
}

#[test]
fn spin_loop_is_a_hang() {
    let test = test_client(|| {
        std::thread::spawn(std::thread::park);
        while black_box(true) {
            std::hint::spin_loop();
        }
    });
    let expected = ["thread 0 (main) is in a loop that nothing ends", "2 failed"];
    assert_fails(test.set("seeds", 2), &expected);
}

#[test]
fn endless_computation_is_a_hang() {
    let test = test_client(|| (0..u64::MAX).for_each(|number| _ = black_box(number)));
    let test = test.set("seeds", 2).set("process.hang_timeout", "100ms");
    assert_fails(
        test,
        &["client-0 hangs: thread 0 (main) ran for", "2 failed"],
    );
}

#[test]
fn client_that_never_returns_is_a_violation() {
    let test = test_client(|| std::thread::sleep(Duration::from_hours(1)));
    assert_fails(
        test.set("seeds", 3),
        &["client-0 did not return", "thread 0 (main) sleeps"],
    );
}

#[test]
fn client_that_exits_with_an_error_is_a_violation() {
    let test = test_client(|| std::process::exit(3));
    assert_fails(test.set("seeds", 3), &["client-0 exited with status 3"]);
}

#[test]
fn unmodelled_function_is_inconclusive_by_name() {
    let test = test_client(|| drop(std::process::Command::new("true").status()));
    assert_fails(
        test.set("seeds", 3),
        &["inconclusive", "posix_spawn", "not modelled"],
    );
}

#[test]
#[allow(unsafe_code, reason = "the program under test calls libm")]
fn change_of_the_rounding_mode_is_inconclusive_by_name() {
    unsafe extern "C" {
        safe fn fesetround(mode: i32) -> i32;
    }
    let test = test_client(|| _ = fesetround(0));
    assert_fails(test.set("seeds", 3), &["inconclusive", "fesetround"]);
}

#[test]
#[allow(unsafe_code, reason = "the program under test bypasses libc")]
fn unmodelled_raw_system_call_is_inconclusive_by_name() {
    // SAFETY: `getpgrp` takes no argument.
    let test = test_client(|| unsafe {
        std::arch::asm!("syscall", inout("rax") libc::SYS_getpgrp => _, out("rcx") _, out("r11") _);
    });
    assert_fails(
        test.set("seeds", 3),
        &["inconclusive", "the system call `getpgrp`"],
    );
}

#[test]
fn invalid_cluster_is_rejected_with_its_cause() {
    assert_fails(Cluster::new().test(), &["the cluster has no node"]);
    assert_fails(
        Cluster::new().env("A=B", 1).clients(1, || ()).test(),
        &["\"A=B\""],
    );
}

#[test]
fn unsupported_platform_is_rejected_with_its_cause() {
    let cluster = seedfall_process_unsupported::Cluster::new().clients(1, || ());
    assert_fails(cluster.test(), &["need Linux on x86-64 with glibc"]);
}
