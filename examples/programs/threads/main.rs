//! rayon, parking_lot and crossbeam on the mimalloc allocator, unmodified.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_utils::Backoff;
use parking_lot::{Condvar, Mutex, RwLock};
use rayon::prelude::*;
use seedfall::Test;
use seedfall::process::Cluster;
use seedfall::process::instrument::is_mutation_enabled;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SPLIT_UPDATE: &str = "split-update";

/// Sums numbers on rayon's global pool, into a total behind a parking_lot mutex.
fn sum_in_parallel() {
    let (total, is_split) = (Mutex::new(0), is_mutation_enabled(SPLIT_UPDATE));
    (1..=16).into_par_iter().for_each(|number| {
        if is_split {
            let old_total = *total.lock();
            *total.lock() = old_total + number;
        } else {
            *total.lock() += number;
        }
    });
    assert_eq!(total.into_inner(), 136, "lost update");
}

/// Passes blocks to a thread that frees them, and spins until it has finished.
fn transfer_blocks() {
    let (blocks, has_block) = (Mutex::new(Vec::<Vec<u8>>::new()), Condvar::new());
    let (byte_count, is_finished) = (RwLock::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut blocks = blocks.lock();
            while *byte_count.read() < 3 << 16 {
                has_block.wait_while(&mut blocks, |blocks| blocks.is_empty());
                *byte_count.write() += blocks.drain(..).map(|it| it.len()).sum::<usize>();
            }
            thread::sleep(Duration::from_millis(1));
            is_finished.store(true, Ordering::Release);
        });
        for _ in 0..3 {
            blocks.lock().push(vec![1; 1 << 16]);
            has_block.notify_one();
        }
        let backoff = Backoff::new();
        while !is_finished.load(Ordering::Acquire) {
            backoff.spin();
        }
    });
    assert_eq!(byte_count.into_inner(), 3 << 16);
}

fn create_test() -> Test {
    Cluster::new()
        .name("threads")
        .mutation(
            SPLIT_UPDATE,
            "The total is read and written under two locks",
        )
        .clients(1, sum_in_parallel)
        .clients(1, transfer_blocks)
        .test()
}

fn main() -> std::process::ExitCode {
    seedfall::cli::main(create_test())
}

#[test]
fn correct_program_passes() {
    create_test().run();
}

#[test]
#[should_panic = "server-0 is deadlocked"]
fn server_that_locks_twice_is_reported() {
    let server = || {
        let mutex = Mutex::new(());
        drop((mutex.lock(), mutex.lock()));
    };
    Cluster::new().servers(1, server).test().run();
}

#[test]
fn lost_update_is_found() {
    create_test().mutate();
}
