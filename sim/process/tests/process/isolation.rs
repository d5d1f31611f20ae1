//! A process has its own statics, environment and identity, and all of them come from the seed.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use seedfall_process::Cluster;

use crate::{assert_fails, test_client};

#[test]
fn statics_are_per_process_and_reset_by_a_crash_that_runs_no_destructor() {
    static SMALL: AtomicU32 = AtomicU32::new(5);
    static LARGE: [AtomicU32; 1 << 18] = [const { AtomicU32::new(0) }; 1 << 18];
    struct PanicOnDrop;
    impl Drop for PanicOnDrop {
        fn drop(&mut self) {
            panic!("a crash ran a destructor");
        }
    }
    SMALL.store(100, SeqCst);
    let server = || {
        let _guard = PanicOnDrop;
        for count in 0.. {
            assert_eq!(SMALL.fetch_add(1, SeqCst), 5 + count);
            assert_eq!(LARGE[count as usize * 1024].fetch_add(1, SeqCst), 0);
            std::thread::sleep(Duration::from_millis(500));
        }
    };
    Cluster::new().servers(3, server).test().run();
    assert_eq!(SMALL.load(SeqCst), 100);
}

#[test]
#[allow(unsafe_code, reason = "the program under test calls libc")]
fn heap_holds_nothing_of_an_earlier_process() {
    // SAFETY: none. The uninitialised read is the behaviour under test.
    let test = test_client(|| unsafe {
        let word = libc::malloc(1 << 20).cast::<u64>().add(1000);
        assert_eq!(word.read_volatile(), 0);
        word.write_volatile(1);
    });
    test.set("seeds", 20).run();
}

#[test]
fn environment_holds_only_the_cluster_variables() {
    let client = || {
        let expected = [("LOG_LEVEL".to_owned(), "info".to_owned())];
        assert_eq!(Vec::from_iter(std::env::vars()), expected);
        assert_eq!(std::env::var("LOG_LEVEL").unwrap(), "info");
        assert!(std::env::var("PATH").is_err());
        assert_eq!(Vec::from_iter(std::env::args()), ["client-0"]);
    };
    Cluster::new()
        .env("LOG_LEVEL", "info")
        .clients(1, client)
        .test()
        .set("seeds", 3)
        .run();
}

#[test]
#[allow(
    unsafe_code,
    reason = "the program under test reads the time-stamp counter"
)]
fn time_entropy_and_addresses_depend_only_on_the_seed() {
    let observe = || {
        let order = Vec::from_iter(HashSet::<u32>::from_iter(0..8));
        let addresses = (&raw const order, order.as_ptr(), test_client as *const ());
        // SAFETY: every x86-64 processor has the instruction.
        let timestamp = unsafe { std::arch::x86_64::_rdtsc() };
        let clocks = (Instant::now(), SystemTime::now(), timestamp);
        let identity = (std::process::id(), std::thread::available_parallelism());
        panic!("<{order:?} {addresses:?} {clocks:?} {identity:?}>");
    };
    let get_observation = |test: seedfall_harness::Test| {
        let report = assert_fails(test.set("seeds", 1), &["Instant"]);
        let (_, rest) = report.split_once('<').unwrap();
        rest.split_once('>').unwrap().0.to_owned()
    };
    let first = get_observation(test_client(observe));
    assert_eq!(first, get_observation(test_client(observe)));
    // Another node has another random stream.
    let other_node = Cluster::new().clients(1, || ()).clients(1, observe).test();
    assert_ne!(first[..25], get_observation(other_node)[..25]);
}

#[test]
fn server_restarts_after_it_exits() {
    let server = || {
        seedfall_instrument::assert_sometimes(Instant::now().elapsed() > Duration::ZERO, "ran");
        std::process::exit(1)
    };
    let cluster = Cluster::new()
        .servers(1, server)
        .sometimes("ran", "The server ran");
    cluster.test().run();
}
