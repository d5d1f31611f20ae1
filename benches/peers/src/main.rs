//! Measures seedfall beside its peers and its targets, by CPU time unless a figure says otherwise.

mod aim;
mod echo;
mod engine;
mod figure;
mod histories;
mod mutants;
mod mutate;
mod process_costs;
mod published;
mod ring;
mod scale;
mod search;
mod sql;
mod sweeps;
mod timing;

use clap::{Parser, Subcommand};

use figure::Figure;

/// Measures seedfall. With no part named, it runs `engine`, `echo`, `process`, `scale`, `aim`,
/// `mutants` and `published`.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    part: Option<Part>,
    /// How many times each contender runs. They take turns, and the best time counts.
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
}

#[derive(Subcommand)]
enum Part {
    /// The token ring on seedfall, madsim and turmoil, and the bank on both back ends.
    Engine,
    /// A TCP echo on unmodified tokio, beside madsim and turmoil.
    Echo,
    /// The cost of a seed, of statics and of crashes, for unmodified programs.
    Process,
    /// Two jobs against one, a long sweep's memory, runs of ten times the size, and idle clusters.
    Scale,
    /// The CPU time to catch each mutation, and all of them.
    Mutate(mutate::Arguments),
    /// The same from twenty starts, beside faults with no aim, at the best of three rates. It is slow.
    Aim,
    /// The CPU time that two builds of `seedfall` take to catch the slowest held-out mutations.
    Search(search::Arguments),
    /// The share of cargo-mutants' changes to the store that a short sweep catches. It is slow.
    Mutants,
    /// The seeds and the CPU time to find each bug of a published crate. It is slow.
    Published,
    /// The PostgreSQL model beside isolationtester. Run it under `.ci/with-postgres`.
    Sql,
    /// The history checkers: beside porcupine-rs on these files, and on large generated histories.
    Histories {
        /// Porcupine's etcd logs and kv histories.
        files: Vec<std::path::PathBuf>,
    },
    /// What `scale` runs in a process of its own.
    #[command(hide = true)]
    LongSweep,
}

impl Part {
    /// Prints its tables, and returns the figures that have targets.
    fn run(self, rounds: u64) -> Vec<Figure> {
        match self {
            Part::Engine => return engine::report(rounds),
            Part::Echo => return echo::report(rounds),
            Part::Process => return process_costs::report(rounds),
            Part::Scale => return scale::report(rounds),
            Part::Mutate(arguments) => return mutate::report(rounds, &arguments),
            Part::Aim => return aim::report(rounds),
            Part::Search(arguments) => return search::report(&arguments),
            Part::Mutants => return vec![mutants::report()],
            Part::Published => return vec![published::report()],
            Part::Sql => sql::report(rounds),
            Part::Histories { files } => return histories::report(rounds, &files),
            Part::LongSweep => scale::long_sweep(),
        }
        Vec::new()
    }
}

fn main() {
    let Arguments { part, rounds } = Arguments::parse();
    let parts = match part {
        Some(part) => vec![part],
        None => vec![
            Part::Engine,
            Part::Echo,
            Part::Process,
            Part::Scale,
            Part::Aim,
            Part::Mutants,
            Part::Published,
        ],
    };
    let figures: Vec<_> = parts.into_iter().flat_map(|it| it.run(rounds)).collect();
    if !figures.is_empty() {
        figure::print(figures);
    }
}
