//! Thread schedules: what they find, and that correct programs pass under them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Barrier, Condvar, Mutex, RwLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use seedfall_process::Cluster;

use crate::{assert_fails, test_client};

fn increment_on_two_threads(increment: fn(&Mutex<u32>)) {
    let counter = Mutex::new(0);
    thread::scope(|scope| {
        scope.spawn(|| increment(&counter));
        scope.spawn(|| increment(&counter));
    });
    assert_eq!(*counter.lock().unwrap(), 2, "lost update");
}

#[test]
fn lost_update_between_two_uncontended_mutex_sections_is_found() {
    let test = test_client(|| {
        increment_on_two_threads(|counter| {
            let value = *counter.lock().unwrap();
            *counter.lock().unwrap() = value + 1;
        })
    });
    assert_fails(test, &["client-0 panicked", "lost update"]);
}

#[test]
fn update_in_one_mutex_section_passes() {
    let test = test_client(|| increment_on_two_threads(|counter| *counter.lock().unwrap() += 1));
    test.run();
}

fn increment_in_two_tasks<const HOLDS_LOCK: bool>() {
    let counter = Arc::new(tokio::sync::Mutex::new(0));
    let increment = |counter: Arc<tokio::sync::Mutex<u32>>| async move {
        let guard = counter.lock().await;
        let value = *guard;
        let guard = HOLDS_LOCK.then_some(guard);
        tokio::task::spawn_blocking(|| ()).await.unwrap();
        match guard {
            Some(mut guard) => *guard = value + 1,
            None => *counter.lock().await = value + 1,
        }
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for task in [0, 1].map(|_| tokio::spawn(increment(counter.clone()))) {
            task.await.unwrap();
        }
        assert_eq!(*counter.lock().await, 2, "lost update");
    });
}

#[test]
fn lock_released_across_await_is_found() {
    assert_fails(
        test_client(increment_in_two_tasks::<false>),
        &["lost update"],
    );
}

#[test]
fn lock_held_across_await_passes() {
    test_client(increment_in_two_tasks::<true>).run();
}

#[test]
fn std_synchronization_primitives_work() {
    test_client(|| {
        let (sender, receiver) = mpsc::sync_channel(1);
        let (barrier, total) = (Barrier::new(3), RwLock::new(0));
        thread::scope(|scope| {
            for number in 1..=3 {
                let (sender, barrier, total) = (sender.clone(), &barrier, &total);
                scope.spawn(move || {
                    *total.write().unwrap() += number;
                    barrier.wait();
                    sender.send(*total.read().unwrap()).unwrap();
                });
            }
            drop(sender);
            assert_eq!(Vec::from_iter(receiver), [6, 6, 6]);
        });
        let (start, mutex, timeout) = (Instant::now(), Mutex::new(()), Duration::from_secs(2));
        let wait = Condvar::new().wait_timeout(mutex.lock().unwrap(), timeout);
        assert!(wait.unwrap().1.timed_out() && start.elapsed() >= timeout);
    })
    .run();
}

#[test]
fn thread_locals_are_per_thread_and_dropped_at_exit() {
    static IS_DROPPED: AtomicBool = AtomicBool::new(false);
    struct Guard(std::cell::Cell<u32>);
    impl Drop for Guard {
        fn drop(&mut self) {
            IS_DROPPED.store(true, Ordering::SeqCst);
        }
    }
    thread_local!(static GUARD: Guard = const { Guard(std::cell::Cell::new(7)) });
    test_client(|| {
        GUARD.with(|guard| guard.0.set(1));
        for _ in 0..2 {
            let thread = thread::spawn(|| GUARD.with(|guard| guard.0.replace(2)));
            assert_eq!(thread.join().unwrap(), 7);
            assert!(IS_DROPPED.swap(false, Ordering::SeqCst));
        }
    })
    .run();
}

#[test]
fn lock_order_inversion_is_reported_with_each_wait() {
    let test = test_client(|| {
        let (first, second) = (Mutex::new(()), Mutex::new(()));
        thread::scope(|scope| {
            scope.spawn(|| drop((first.lock(), second.lock())));
            scope.spawn(|| drop((second.lock(), first.lock())));
        });
    });
    let waits = [
        "thread 1 waits for the mutex",
        "thread 2 waits for the mutex",
    ];
    assert_fails(test, &["client-0 is deadlocked", waits[0], waits[1]]);
}

#[test]
fn time_passes_while_a_thread_polls() {
    let test = test_client(|| {
        let sleeper = thread::spawn(|| thread::sleep(Duration::from_millis(3)));
        while !sleeper.is_finished() {
            thread::yield_now();
        }
    });
    test.set("seeds", 10).run();
}

#[test]
fn thread_that_spins_on_a_lock_lets_its_holder_run() {
    static IS_LOCKED: AtomicBool = AtomicBool::new(true);
    let test = test_client(|| {
        thread::spawn(|| {
            thread::sleep(Duration::from_millis(1));
            IS_LOCKED.store(false, Ordering::SeqCst);
        });
        while IS_LOCKED.swap(true, Ordering::SeqCst) {}
    });
    test.set("seeds", 5).run();
}

/// The iteration count reaches the digest, which a sweep compares between two runs of a seed.
#[test]
fn spin_loop_that_counts_its_iterations_ends_deterministically() {
    static STAGE: AtomicU64 = AtomicU64::new(0);
    fn wait_for_stage(stage: u64) {
        let mut iteration_count = 0;
        while STAGE.load(Ordering::SeqCst) != stage {
            iteration_count += 1;
            std::hint::spin_loop();
        }
        thread::sleep(Duration::from_micros(iteration_count % 1000));
        STAGE.store(stage + 1, Ordering::SeqCst);
    }
    let test = test_client(|| {
        thread::spawn(|| [0, 2].map(wait_for_stage));
        [1, 3].into_iter().for_each(wait_for_stage);
    });
    test.run();
}

/// Whether the loop is suspended with the lock changes the digest, which a sweep compares.
#[test]
fn waiting_loop_that_takes_a_lock_is_suspended_deterministically() {
    static QUEUE: Mutex<[u8; 3]> = Mutex::new([0, 1, 2]);
    let test = test_client(|| {
        thread::spawn(|| {
            for _ in 0..3 {
                thread::sleep(Duration::from_millis(3));
                let first = QUEUE.try_lock().map_or(3, |queue| queue[0]);
                thread::sleep(Duration::from_micros(first.into()));
            }
            *QUEUE.lock().unwrap() = [9; 3];
        });
        loop {
            let mut queue = QUEUE.lock().unwrap();
            match *queue {
                [9, ..] => break,
                [a, b, c] => *queue = [b, c, a],
            }
        }
    });
    test.set("seeds", 4).run();
}

#[test]
fn threads_that_alternate_through_spin_loops_finish() {
    fn alternate<const ROUND_COUNT: u32, const PAUSES: bool>() {
        static TURN: AtomicU64 = AtomicU64::new(0);
        let take_turns = |own_turn| {
            for _ in 0..ROUND_COUNT {
                while TURN.load(Ordering::SeqCst) != own_turn {
                    PAUSES.then(std::hint::spin_loop);
                }
                TURN.store(1 - own_turn, Ordering::SeqCst);
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| take_turns(0));
            take_turns(1);
        });
    }
    test_client(alternate::<1000, true>).set("seeds", 3).run();
    test_client(alternate::<30, false>).set("seeds", 1).run();
}

#[test]
#[allow(unsafe_code, reason = "the program under test calls libc")]
fn server_that_waits_for_a_c_lock_is_deadlocked() {
    // SAFETY: the lock is initialised, and outlives the calls.
    let cluster = Cluster::new().servers(1, || unsafe {
        let mut lock = libc::PTHREAD_RWLOCK_INITIALIZER;
        libc::pthread_rwlock_rdlock(&mut lock);
        libc::pthread_rwlock_wrlock(&mut lock);
    });
    assert_fails(cluster.test().set("seeds", 3), &["server-0 is deadlocked"]);
}

#[test]
fn loop_that_increments_a_static_is_not_taken_for_a_cycle() {
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    let test = test_client(|| {
        loop {
            COUNTER.fetch_add(1, Ordering::Relaxed);
        }
    });
    let test = test.set("seeds", 1).set("process.hang_timeout", "100ms");
    assert_fails(test, &["cpu-timeout"]);
}

#[test]
fn server_is_deadlocked_only_if_it_waits_for_a_lock() {
    let test_server = |main: fn()| Cluster::new().servers(1, main).test().set("seeds", 3);
    let upgrade_lock = || {
        let lock = RwLock::new(());
        drop((lock.read(), lock.write()));
    };
    let expected = ["server-0 is deadlocked", "waits for a lock"];
    assert_fails(test_server(upgrade_lock), &expected);
    // Two notifications give the futex the value of a contended mutex.
    let wait_for_third_notification = || {
        let (mutex, condition) = (Mutex::new(()), Condvar::new());
        (0..2).for_each(|_| condition.notify_one());
        drop(condition.wait(mutex.lock().unwrap()));
    };
    test_server(wait_for_third_notification).run();
}

#[test]
fn bounded_spin_loop_takes_realistic_time() {
    let test = test_client(|| {
        thread::spawn(thread::park);
        let start = Instant::now();
        (0..100_000).for_each(|_| std::hint::spin_loop());
        assert!(start.elapsed() < Duration::from_millis(10));
    });
    test.set("seeds", 3).run();
}

/// A thread publishes a value late. The reader relies on 30 lock operations taking longer.
fn read_before_publication() {
    let (value, log) = (Mutex::new(None), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        scope.spawn(|| *value.lock().unwrap() = Some(1));
        for index in 0..30 {
            log.lock().unwrap().push(index.to_string());
            thread::yield_now();
        }
        assert!(value.lock().unwrap().is_some(), "not published");
    });
}

/// Four workers number their results under one lock and send them after it. The receiver tolerates
/// a reordering of up to 11 positions.
fn overflow_reorder_buffer() {
    let (next_number, (sender, receiver)) = (Mutex::new(0_u32), mpsc::channel());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..5 {
                    let mut guard = next_number.lock().unwrap();
                    let number = *guard;
                    *guard += 1;
                    drop(guard);
                    println!("{number} at {:?}", Instant::now());
                    sender.send(number).unwrap();
                }
            });
        }
    });
    for (position, number) in (0..).zip(receiver.try_iter()) {
        assert!(number.abs_diff(position) < 12, "reordered too far");
    }
}

#[test]
fn thread_that_runs_late_is_found() {
    let test = test_client(read_before_publication).set("seeds", 500);
    assert_fails(test, &["not published"]);
}

#[test]
fn thread_that_is_overtaken_many_times_is_found() {
    assert_fails(test_client(overflow_reorder_buffer), &["reordered too far"]);
}
