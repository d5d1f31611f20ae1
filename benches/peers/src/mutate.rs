//! What it costs to catch the planted bugs, from seeds that nobody has tried.

use std::time::{Duration, SystemTime};

use seedfall::harness::report::format_mutate;
use seedfall::harness::{Assignment, Mutate, MutateReport, MutationSearch, Status, seed_from_text};

use crate::engine::bank_seed_allowance;
use crate::figure::{Figure, print_table};

/// The whole catalogue may take as long as this many seeds of the bank at its target.
const BANK_SEEDS: f64 = 5_000.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// The mutations [default: all]
    mutations: Vec<String>,
    /// How many fresh starts to take the median of.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    starts: u64,
}

/// The searches for one mutation, from each start.
pub struct Searches {
    pub name: &'static str,
    /// The median CPU seconds. A search that missed counts for what it spent.
    pub median: f64,
    pub slowest: f64,
    pub missed: usize,
}

/// What [`measure`] found.
pub struct Catches {
    /// The slowest to catch come first.
    pub mutations: Vec<Searches>,
    /// The median CPU seconds of a start, with its runs that have no mutation on.
    pub total: f64,
}

pub fn report(rounds: u64, arguments: &Arguments) -> Vec<Figure> {
    let starts = fresh_starts(arguments.starts);
    let catches = measure(&arguments.mutations, &[], None, &starts);
    let mutations = &catches.mutations;
    print_table(
        ["CPU s to catch", "median", "slowest", "missed"],
        mutations.iter().map(|it| {
            let [median, slowest] = [it.median, it.slowest].map(|seconds| format!("{seconds:.3}"));
            [it.name.into(), median, slowest, it.missed.to_string()]
        }),
    );
    let mut figures = vec![catches.caught()];
    if arguments.mutations.is_empty() {
        figures.push(catches.cost(rounds));
    }
    figures
}

impl Catches {
    pub fn caught(&self) -> Figure {
        let caught = self.mutations.iter().filter(|it| it.missed == 0).count();
        Figure {
            what: "mutations caught from every start".to_owned(),
            measured: format!("{caught} of {}", self.mutations.len()),
            target: "all".to_owned(),
            is_met: caught == self.mutations.len(),
        }
    }

    /// The cost of the whole catalogue.
    pub fn cost(&self, rounds: u64) -> Figure {
        let allowance = (BANK_SEEDS * bank_seed_allowance(rounds)).round();
        Figure::at_most("CPU time to catch them all", self.total, allowance, " s")
    }
}

/// First seeds that lie far apart, and differ each time.
#[allow(clippy::disallowed_methods, reason = "the clock makes them fresh")]
pub fn fresh_starts(count: u64) -> Vec<u64> {
    let now = SystemTime::now();
    let start = |number| seed_from_text(&format!("{now:?} {number}"));
    (0..count).map(start).collect()
}

/// Runs `mutate` from each start. No names means every mutation, and each gets at most `seeds`.
pub fn measure(
    names: &[String],
    set: &[Assignment],
    seeds: Option<u64>,
    starts: &[u64],
) -> Catches {
    let registry = seedfall::builtin::registry();
    let search = |&start: &u64| {
        let mutate = Mutate {
            mutations: names.to_vec(),
            set: set.to_vec(),
            start,
            seeds,
            ..Mutate::default()
        };
        let report = mutate.run(&registry).unwrap();
        let has_baseline_failure = report
            .searches
            .iter()
            .any(|search| search.baseline_failure.is_some());
        let is_sound = report.baseline.verdict <= Status::Inconclusive && !has_baseline_failure;
        assert!(is_sound, "{}", format_mutate(&report, &[]));
        eprintln!("--start {start}: {:.1?} of CPU", report.sum_cpu_time());
        report
    };
    let reports: Vec<MutateReport> = starts.iter().map(search).collect();
    let searches = |index| reports.iter().map(move |report| &report.searches[index]);
    let mut mutations: Vec<_> = (0..reports[0].searches.len())
        .map(|index| Searches::of(&Vec::from_iter(searches(index))))
        .collect();
    mutations.sort_by(|a, b| b.median.total_cmp(&a.median));
    let total = median(reports.iter().map(MutateReport::sum_cpu_time));
    Catches { mutations, total }
}

impl Searches {
    fn of(searches: &[&MutationSearch]) -> Searches {
        let times = searches.iter().map(|search| search.cpu_time);
        Searches {
            name: searches[0].entry.mutation.name,
            median: median(times.clone()),
            slowest: times.max().unwrap_or_default().as_secs_f64(),
            missed: searches
                .iter()
                .filter(|search| search.catch.is_none())
                .count(),
        }
    }
}

fn median(times: impl Iterator<Item = Duration>) -> f64 {
    let mut times: Vec<_> = times.collect();
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() / 2.0
}
