//! The aimed mix of faults beside uniform ones, by the CPU time that each takes to catch a bug.

use crate::figure::{Figure, geometric_mean, print_table};
use crate::mutate::{Catches, Searches, fresh_starts, measure};
use crate::sweeps::assignments;

const BASELINES: [&str; 3] = ["uniform-sparse", "uniform", "uniform-dense"];
const STARTS: u64 = 20;
/// A search of the baseline's that runs out counts for what it spent, which can only favour it.
const MOST_SEEDS: u64 = 6_000;
const SLOWEST: usize = 10;

/// One mutation's searches, with aim and without.
type Pair<'a> = [&'a Searches; 2];

pub fn report(rounds: u64) -> Vec<Figure> {
    let starts = fresh_starts(STARTS);
    let aimed = measure(&[], &[], None, &starts);
    let (mix, uniform) = best_baseline(&starts);
    let mut pairs: Vec<Pair> = (aimed.mutations.iter())
        .flat_map(|own| {
            let other = uniform.mutations.iter().find(|it| it.name == own.name);
            other.map(|other| [own, other])
        })
        .collect();
    let by_our_time = gain(&pairs[..SLOWEST]);
    pairs.sort_by(|a, b| b[1].median.total_cmp(&a[1].median));
    print_table(
        ["Median CPU s to catch", "aimed", mix, "ratio"],
        pairs.iter().map(|pair| {
            let [own, other] = pair.map(median);
            [
                pair[0].name.into(),
                own,
                other,
                format!("{:.1}", gain(&[*pair])),
            ]
        }),
    );
    println!(
        "\nAll of them: {:.1} CPU s aimed and {:.1} not, {:.1}x by geometric mean",
        aimed.total,
        uniform.total,
        gain(&pairs)
    );
    vec![
        aimed.caught(),
        aimed.cost(rounds),
        Figure::at_least(
            "aim, on the ten slowest without it",
            gain(&pairs[..SLOWEST]),
            10.0,
            "x",
        ),
        Figure::at_least("aim, on the ten slowest with it", by_our_time, 10.0, "x"),
    ]
}

/// The rate whose slowest mutations are caught soonest. Each is measured in full, since a short
/// trial catches few of them, and so favours whichever rate has the cheapest runs.
fn best_baseline(starts: &[u64]) -> (&'static str, Catches) {
    let measured = BASELINES.map(|mix| {
        let set = assignments(&format!("faults.mix={mix}"));
        let catches = measure(&[], &set, Some(MOST_SEEDS), starts);
        let cost = geometric_mean(catches.mutations[..SLOWEST].iter().map(|it| it.median));
        println!("{mix}: {cost:.2} CPU s for each of the slowest, by geometric mean");
        (cost, (mix, catches))
    });
    let best = measured.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
    best.expect("there are three").1
}

fn median(searches: &Searches) -> String {
    let is_cut_short = 2 * searches.missed as u64 >= STARTS;
    format!(
        "{}{:.3}",
        if is_cut_short { "over " } else { "" },
        searches.median
    )
}

fn gain(pairs: &[Pair]) -> f64 {
    geometric_mean(pairs.iter().map(|[own, other]| other.median / own.median))
}
