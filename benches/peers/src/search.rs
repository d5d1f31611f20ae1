//! Two builds of `seedfall`, by the CPU time that each takes to catch the held-out mutations.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use seedfall::harness::seed_from_text;
use serde_json::Value;

use crate::figure::{Figure, geometric_mean, print_table};
use crate::mutate::fresh_starts;

const SLOWEST_COUNT: usize = 5;
/// The slowest mutations are chosen on starts of their own. On the measured starts, the choice would
/// favour the mutations for which the baseline was unlucky.
const RANKING_START_COUNT: u64 = 3;
/// A search that reaches this limit counts for the time that it used.
const MAX_SEEDS: &str = "10000";

#[derive(clap::Args)]
pub struct Arguments {
    /// The `seedfall` executable to compare against.
    baseline: PathBuf,
    /// The `seedfall` executable to measure.
    current: PathBuf,
    /// The number of fresh starts.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    starts: u64,
}

pub fn report(arguments: &Arguments) -> Vec<Figure> {
    let starts = fresh_starts(RANKING_START_COUNT + arguments.starts);
    let (ranking_starts, starts) = starts.split_at(RANKING_START_COUNT as usize);
    let names = list_held_out_mutations(&arguments.baseline);
    let mut ranking = Vec::from_iter(measure_searches(
        &arguments.baseline,
        &names,
        ranking_starts,
    ));
    ranking.sort_by(|first, second| second.1.total_cmp(&first.1));
    let slowest = Vec::from_iter(
        ranking
            .into_iter()
            .take(SLOWEST_COUNT)
            .map(|(name, _)| name),
    );

    let [baseline, current] = [&arguments.baseline, &arguments.current]
        .map(|executable| measure_searches(executable, &slowest, starts));
    let compute_speedup = |name: &String| baseline[name] / current[name];
    print_table(
        ["CPU s to catch", "baseline", "current", "speedup"],
        slowest.iter().map(|name| {
            let values = [baseline[name], current[name], compute_speedup(name)];
            let [baseline, current, speedup] = values.map(|value| format!("{value:.2}"));
            [name.clone(), baseline, current, speedup]
        }),
    );
    let speedups = slowest.iter().map(compute_speedup);
    let min_speedup = speedups.clone().fold(f64::INFINITY, f64::min);
    vec![
        Figure::at_least(
            "speedup on the slowest held-out mutations",
            geometric_mean(speedups),
            3.0,
            "x",
        ),
        Figure::at_least("the least speedup among them", min_speedup, 0.5, "x"),
    ]
}

/// The search is tuned only on the mutations whose names have an even hash.
fn list_held_out_mutations(executable: &Path) -> Vec<String> {
    let listing = run_command(Command::new(executable).args(["list", "mutations"]));
    let items = listing["items"].as_array().expect("`list` prints items");
    let names = items.iter().filter_map(|item| item["name"].as_str());
    let held_out = names.filter(|name| !seed_from_text(name).is_multiple_of(2));
    held_out.map(str::to_owned).collect()
}

/// Returns, for each mutation, the geometric mean over `starts` of the CPU seconds of its search.
fn measure_searches(executable: &Path, names: &[String], starts: &[u64]) -> BTreeMap<String, f64> {
    let mut times = BTreeMap::<String, Vec<f64>>::new();
    for start in starts {
        let mut command = Command::new(executable);
        command.args([
            "mutate", "--jobs", "1", "--budget", "1h", "--seeds", MAX_SEEDS,
        ]);
        let report = run_command(command.args(["--start", &start.to_string()]).args(names));
        for search in report["mutations"]
            .as_array()
            .expect("`mutate` prints mutations")
        {
            let name = search["name"].as_str().expect("a mutation has a name");
            assert!(
                search["trouble"].is_null() && search["runs"] != 0,
                "a scenario fails without `{name}` (--start {start})"
            );
            let seconds = search["cpu_seconds"]
                .as_f64()
                .expect("a search has a CPU time");
            times.entry(name.to_owned()).or_default().push(seconds);
        }
    }
    let compute_mean =
        |(name, times): (String, Vec<f64>)| (name, geometric_mean(times.into_iter()));
    times.into_iter().map(compute_mean).collect()
}

fn run_command(command: &mut Command) -> Value {
    let output = command.arg("--json").output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        let message = String::from_utf8_lossy(&output.stderr);
        panic!("{command:?} printed no JSON: {message}")
    })
}
