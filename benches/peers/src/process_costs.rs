//! The fixed costs of process nodes: a seed, statics and crashes.

use std::process::Command;

use crate::echo::{PACKAGE_DIRECTORY, build_example};
use crate::figure::Figure;

pub fn report(rounds: u64) -> Vec<Figure> {
    let executable = build_example("costs");
    let run = |_| {
        let output = Command::new(&executable)
            .current_dir(PACKAGE_DIRECTORY)
            .output()
            .unwrap();
        assert!(output.status.success(), "{executable} failed");
        String::from_utf8(output.stdout).unwrap()
    };
    let outputs = Vec::from_iter((0..rounds).map(run));
    let get_median = |name: &str| {
        let lines = outputs.iter().flat_map(|output| output.lines());
        let values = lines.filter_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    [
        (
            "a minimal seed of process nodes",
            "minimal_seed_micros",
            100.0,
            " µs",
        ),
        (
            "echo with 1 MB of written statics",
            "statics_time_ratio",
            1.5,
            "x",
        ),
        (
            "memory after 100,000 crashes against 1,000",
            "memory_ratio",
            1.1,
            "x",
        ),
    ]
    .map(|(what, name, target, unit)| Figure::at_most(what, get_median(name), target, unit))
    .into()
}
