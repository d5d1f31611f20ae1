//! The fixed costs of process nodes. It prints one `name value` line for each figure.
#![allow(clippy::disallowed_methods, reason = "the nodes are ordinary programs")]

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use seedfall::Test;
use seedfall::contract::Time;
use seedfall::harness::faults::{Fault, FaultContext, FaultGenerator, FaultKind};
use seedfall::prelude::Random;
use seedfall::process::Cluster;

const MINIMAL_SEED_COUNT: u32 = 20_000;
const CRASHES_PER_SEED: u32 = 100;
const ROUND_TRIP_COUNT: u32 = 10_000;

static LARGE_STATIC: [AtomicU8; 1 << 20] = [const { AtomicU8::new(0) }; 1 << 20];

/// Returns the `/proc` directories of the worker processes.
fn list_workers() -> Vec<String> {
    let read_parent = |directory: &String| {
        let status = std::fs::read_to_string(format!("{directory}/status")).ok()?;
        status
            .split_once("PPid:")?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let entries = std::fs::read_dir("/proc").unwrap();
    (entries.map(|entry| entry.unwrap().path().display().to_string()))
        .filter(|directory| read_parent(directory) == Some(std::process::id()))
        .collect()
}

/// Returns the number after `key` in the file `name` of a `/proc` directory.
fn read_number(directory: &str, name: &str, key: &str) -> f64 {
    let text = std::fs::read_to_string(format!("{directory}/{name}")).unwrap();
    let (_, rest) = text.split_once(key).unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

/// Runs `test`, and returns the CPU seconds of this process and its workers, and the largest
/// worker's peak memory in megabytes. The workers live as long as any clone of `test`.
fn measure(test: Test) -> (f64, f64) {
    let start = cpu_time::ProcessTime::now();
    test.clone().run();
    let (mut seconds, mut megabytes) = (start.elapsed().as_secs_f64(), 0.0_f64);
    for worker in list_workers() {
        seconds += read_number(&worker, "schedstat", "") / 1e9;
        megabytes = megabytes.max(read_number(&worker, "status", "VmHWM:") * 1024.0 / 1e6);
    }
    (seconds, megabytes)
}

fn write_statics_if_requested() {
    if std::env::var_os("WRITES_STATICS").is_some_and(|value| value == "true") {
        LARGE_STATIC
            .iter()
            .step_by(64)
            .for_each(|byte| byte.store(1, Relaxed));
    }
}

fn run_echo_server() {
    write_statics_if_requested();
    let (mut stream, _) = TcpListener::bind("0.0.0.0:7").unwrap().accept().unwrap();
    let mut message = [0; 64];
    while stream.read_exact(&mut message).is_ok() {
        stream.write_all(&message).unwrap();
    }
}

fn run_echo_client() {
    write_statics_if_requested();
    let (mut stream, mut message) = (TcpStream::connect("server-0:7").unwrap(), [0; 64]);
    for _ in 0..ROUND_TRIP_COUNT {
        stream.write_all(&message).unwrap();
        stream.read_exact(&mut message).unwrap();
    }
}

/// Crashes the first server [`CRASHES_PER_SEED`] times, at even intervals.
#[derive(Default)]
struct PeriodicCrashes;

impl FaultGenerator for PeriodicCrashes {
    fn name() -> &'static str {
        "periodic-crashes"
    }

    fn supports_kind(&self, kind: FaultKind) -> bool {
        kind == FaultKind::Crash
    }

    fn generate(&self, context: &FaultContext, random: &mut Random) -> Vec<Fault> {
        let interval = context.duration / (CRASHES_PER_SEED + 1);
        let create_crash = |number| {
            let (at, server) = (
                Time::ZERO + interval * number,
                context.sample_server(random),
            );
            Fault::new(at, FaultKind::Crash, server, interval / 2)
        };
        (1..=CRASHES_PER_SEED).map(create_crash).collect()
    }
}

/// Holds memory, a thread and a socket until it is crashed.
fn run_leaking_server() {
    std::hint::black_box(vec![1_u8; 64 << 10].leak());
    let listener = TcpListener::bind("0.0.0.0:7").unwrap();
    std::thread::spawn(move || listener.accept());
    std::thread::sleep(Duration::from_hours(1));
}

fn main() {
    let create_test = |cluster: Cluster, seed_count: u32| {
        cluster
            .test()
            .set("faults.kinds", "[]")
            .set("seeds", seed_count)
    };
    let minimal = Cluster::new()
        .servers(1, std::thread::park)
        .clients(1, || ());
    let (seconds, _) = measure(create_test(minimal, MINIMAL_SEED_COUNT));
    println!(
        "minimal_seed_micros {}",
        seconds * 1e6 / f64::from(MINIMAL_SEED_COUNT)
    );

    let [without, with] = [false, true].map(|writes_statics| {
        let cluster = Cluster::new().env("WRITES_STATICS", writes_statics);
        let cluster = cluster
            .servers(1, run_echo_server)
            .clients(1, run_echo_client);
        measure(create_test(cluster, 100)).0
    });
    println!("statics_time_ratio {}", with / without);

    let [few, many] = [10, 1000].map(|seed_count| {
        let cluster = Cluster::new().servers(1, run_leaking_server);
        let test = cluster.test().fault_generator::<PeriodicCrashes>();
        measure(test.set("seeds", seed_count)).1
    });
    println!("memory_ratio {}", many / few);
    println!("peak_megabytes {many}");
}
