//! How cost grows: with jobs, with seeds, with the size of a run, and with idle nodes.

use std::process::Command;

use seedfall::harness::text::format_count;

use crate::figure::{Figure, print_table};
use crate::sweeps::{Work, run, scenario, sweep};
use crate::timing::{Timed, best_of, peak_megabytes};

const PARALLEL_SEEDS: u64 = 1_000;
/// The seeds after which the long sweep's peak memory is read.
const MEMORY_MARKS: [u64; 3] = [1_000, 10_000, 100_000];
/// What is ten times that of the bank, and the settings that make it so.
const TENFOLD: [(&str, &str); 5] = [
    ("duration", "duration=200s"),
    ("clients", "workers=60 auditors=20"),
    ("ranges", "ranges=40"),
    ("stores", "stores=30"),
    ("keys", "accounts=1000"),
];
/// The one client hardly ever asks, so the servers only tick and send heartbeats.
const IDLE: &str = "workers=1 auditors=0 think=1h patience=1h";
/// The large cluster; then a tenth of its nodes, of its time, and of its ticks in the same time.
const IDLE_CLUSTERS: [&str; 4] = [
    "stores=500 duration=1h",
    "stores=50 duration=1h",
    "stores=500 duration=6m",
    "stores=500 duration=1h election_timeout=5s",
];

pub fn report(rounds: u64) -> Vec<Figure> {
    let mut figures = vec![two_jobs(rounds)];
    figures.extend(memory());
    figures.extend(tenfold(rounds));
    figures.push(idle(rounds));
    figures
}

fn two_jobs(rounds: u64) -> Figure {
    let mut best = [f64::MAX; 2];
    for _ in 0..rounds {
        for (jobs, best) in (1..).zip(&mut best) {
            let report = sweep(0, PARALLEL_SEEDS, jobs).run([scenario("bank-chaos", "")]);
            let report = report.unwrap();
            Work::of(&report);
            *best = best.min(report.elapsed_time.as_secs_f64());
        }
    }
    let [one, two] = best;
    let seeds = format_count(PARALLEL_SEEDS, "seed");
    println!("{seeds} of bank-chaos: {one:.2} s with one job, {two:.2} s with two\n");
    Figure::at_least("two jobs against one, by wall time", one / two, 1.8, "x")
}

/// Has another process run [`long_sweep`], so that nothing else counts towards its peak.
fn memory() -> [Figure; 2] {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.arg("long-sweep").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    let peaks = String::from_utf8(output.stdout).unwrap();
    let peaks: Vec<f64> = peaks.lines().map(|it| it.parse().unwrap()).collect();
    let rows = MEMORY_MARKS.iter().zip(&peaks);
    print_table(
        ["bank-chaos, 200 ms of faults", "peak MB"],
        rows.map(|(seeds, peak)| [format_count(*seeds, "seed"), format!("{peak:.1}")]),
    );
    let what = "peak memory of a 100,000-seed sweep";
    [
        Figure::at_most(what, peaks[2], 100.0, " MB"),
        Figure::at_most("  against 10,000 seeds", peaks[2] / peaks[1], 1.5, "x"),
    ]
}

/// Sweeps on two cores, and prints the peak megabytes at each of the [`MEMORY_MARKS`].
pub fn long_sweep() {
    let [marks @ .., seeds] = MEMORY_MARKS;
    let print_peak = || println!("{}", peak_megabytes().expect("only Linux tells its peak"));
    let scenarios = [scenario("bank-chaos", "duration=200ms")];
    let report = sweep(0, seeds, 2).run_with_progress(scenarios, &mut |progress| {
        if marks.contains(&progress.run_count) {
            print_peak();
        }
    });
    Work::of(&report.unwrap());
    print_peak();
}

fn tenfold(rounds: u64) -> Vec<Figure> {
    let [a, b, c, d, e] = TENFOLD.map(|(_, set)| set);
    let [usual, larger @ ..] = costs(rounds, "bank", "", ["", a, b, c, d, e]);
    let figure = |((name, _), cost): ((&str, &str), f64)| {
        let what = format!("bank's cost per event at ten times the {name}");
        Figure::at_most(&what, cost / usual, 1.5, "x")
    };
    TENFOLD.into_iter().zip(larger).map(figure).collect()
}

/// If cost followed time or pairs of nodes, one of the clusters would pay tenfold for an event.
fn idle(rounds: u64) -> Figure {
    let costs = costs(rounds, "idle store", IDLE, IDLE_CLUSTERS);
    let [least, most] = [f64::min, f64::max].map(|pick| costs.into_iter().reduce(pick).unwrap());
    let what = "idle clusters: the dearest event against the cheapest";
    Figure::at_most(what, most / least, 1.5, "x")
}

/// The CPU nanoseconds for each event of one seed of the bank, with the `shared` settings and each
/// of the others. It prints them too.
fn costs<const N: usize>(rounds: u64, title: &str, shared: &str, each: [&str; N]) -> [f64; N] {
    let scenarios = each.map(|own| scenario("bank", &format!("{shared} {own}")));
    let contenders = (scenarios.each_ref()).map(|scenario| move |_| run(scenario.clone(), 0, 1));
    let timed = best_of(rounds, contenders.each_ref().map(|it| it as _));
    let cost = |timed: &Timed<Work>| timed.seconds * 1e9 / timed.work.events as f64;
    print_table(
        [title, "events", "CPU s", "ns for each"],
        each.iter().zip(&timed).map(|(set, timed)| {
            let (seconds, cost) = (timed.seconds, cost(timed));
            [
                (if set.is_empty() { "as it is" } else { set }).to_owned(),
                timed.work.events.to_string(),
                format!("{seconds:.3}"),
                format!("{cost:.0}"),
            ]
        }),
    );
    timed.each_ref().map(cost)
}
