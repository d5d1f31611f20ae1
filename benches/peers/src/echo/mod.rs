//! A 64-byte TCP echo on real tokio under seedfall, beside madsim and turmoil.

mod on_madsim;
mod on_turmoil;
mod protocol;

use std::process::{Command, Stdio};

use self::protocol::ROUND_TRIP_COUNT;
use crate::figure::{Figure, print_table};
use crate::timing::best_of;

/// The examples run here, where they find no pins to read.
pub const PACKAGE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../process");
const TARGET_DIRECTORY: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../target/benchmark-process"
);
/// About a CPU second of seedfall, so that its start-up and the 10 ms clock tick matter little.
const SEED_COUNT: u64 = 64;
const MADSIM_TARGET: f64 = 1.5;

/// Builds the example `name` of `benches/process`, and returns the path of its executable.
pub fn build_example(name: &str) -> String {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--release", "--example", name]);
    run_command(build.args(["--target-dir", TARGET_DIRECTORY]));
    format!("{TARGET_DIRECTORY}/release/examples/{name}")
}

pub fn report(rounds: u64) -> Vec<Figure> {
    build_example("echo");

    let (mut rows, mut figures) = (Vec::new(), Vec::new());
    for (name, connection_count, turmoil_target) in
        [("1 connection", 1, 20.0), ("32 connections", 32, 2.0)]
    {
        let micros @ [ours, madsim, turmoil] = measure_round_trip_micros(rounds, connection_count);
        let cells = micros.map(|micros| format!("{micros:.2}"));
        let [first, second, third] = cells;
        rows.push([name.to_owned(), first, second, third]);
        let compare = |peer, ratio, target| {
            Figure::at_least(
                &format!("echo on {name} against {peer}"),
                ratio,
                target,
                "x",
            )
        };
        figures.push(compare("madsim", madsim / ours, MADSIM_TARGET));
        figures.push(compare("turmoil", turmoil / ours, turmoil_target));
    }
    print_table(
        ["CPU µs per round trip", "seedfall", "madsim", "turmoil"],
        rows,
    );
    figures
}

/// Returns the CPU time of a round trip on seedfall, madsim and turmoil.
fn measure_round_trip_micros(rounds: u64, connection_count: u32) -> [f64; 3] {
    let run_seedfall = |_| {
        let mut echo = Command::new(format!("{TARGET_DIRECTORY}/release/examples/echo"));
        run_command(echo.args([connection_count.to_string(), SEED_COUNT.to_string()]));
        SEED_COUNT
    };
    let run_peer = |run_seed: fn(u64, u32), seed_count| {
        // Each seed has a thread of its own, because madsim leaks state between runtimes.
        for seed in 0..seed_count {
            let thread =
                std::thread::scope(|it| it.spawn(|| run_seed(seed, connection_count)).join());
            thread.unwrap();
        }
        seed_count
    };
    let results = best_of(
        rounds,
        [
            &run_seedfall,
            &|_| run_peer(on_madsim::run_seed, SEED_COUNT / 2),
            &|_| run_peer(on_turmoil::run_seed, SEED_COUNT / 16),
        ],
    );
    results.map(|timed| timed.seconds * 1e6 / (timed.work as f64 * f64::from(ROUND_TRIP_COUNT)))
}

fn run_command(command: &mut Command) {
    let status = command
        .current_dir(PACKAGE_DIRECTORY)
        .stdout(Stdio::null())
        .status();
    assert!(status.unwrap().success(), "{command:?} failed");
}
