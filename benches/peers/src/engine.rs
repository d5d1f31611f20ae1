//! The engine beside madsim and turmoil, and the whole store beside an empty madsim and
//! beside itself on the madsim back end.

use std::time::Duration;

use crate::figure::{Figure, print_table};
use crate::ring::{on_madsim, on_turmoil};
use crate::sweeps::{Work, run, scenario, sweep};
use crate::timing::{Timed, best_of};

const RING_DURATION: Duration = Duration::from_secs(600);
const BANK_SEEDS: u64 = 64;
/// How many times madsim's simulated seconds on the empty ring the bank should cover.
const BANK_TARGET: f64 = 6.0;

pub fn report(rounds: u64) -> Vec<Figure> {
    let bank_on_madsim = || scenario("bank", "backend=madsim");
    let [ours, madsim, turmoil, bank, bank_on_madsim] = best_of(
        rounds,
        [
            &|round| run(scenario("token-ring", ""), round, 1),
            &|round| ring(on_madsim::run, round),
            &|round| ring(on_turmoil::run, round),
            &|round| run(scenario("bank", ""), round * BANK_SEEDS, BANK_SEEDS),
            &|round| run(bank_on_madsim(), round * BANK_SEEDS, BANK_SEEDS / 4),
        ],
    );
    let rows = [
        ("token-ring on seedfall", &ours),
        ("token-ring on madsim", &madsim),
        ("token-ring on turmoil", &turmoil),
        ("bank on seedfall", &bank),
        ("bank on madsim", &bank_on_madsim),
    ];
    print_table(
        ["per CPU second", "messages", "simulated seconds"],
        rows.map(|(name, timed)| {
            let millions = format!("{:.2} M", messages(timed) / 1e6);
            [name.into(), millions, format!("{:.0}", seconds(timed))]
        }),
    );
    println!(
        "bank: {:.1}x the simulated seconds of the same store on madsim, {:.1}x its messages\n",
        seconds(&bank) / seconds(&bank_on_madsim),
        messages(&bank) / messages(&bank_on_madsim),
    );
    let against = |peer, timed, target| {
        let what = format!("token-ring's messages against {peer}'s");
        Figure::at_least(&what, messages(&ours) / messages(timed), target, "x")
    };
    vec![
        against("madsim", &madsim, 20.0),
        against("turmoil", &turmoil, 35.0),
        Figure::at_least(
            "bank's simulated seconds against madsim's on the ring",
            seconds(&bank) / seconds(&madsim),
            BANK_TARGET,
            "x",
        ),
    ]
}

/// The CPU seconds that one seed of the bank may take on this machine, and still meet its target.
pub fn bank_seed_allowance(rounds: u64) -> f64 {
    let [madsim] = best_of(rounds, [&|round| ring(on_madsim::run, round)]);
    let bank = scenario("bank", "");
    let totals = sweep(0, 8, 1).run([bank]).unwrap().totals;
    totals.simulated_time.as_secs_f64() / totals.runs as f64 / (BANK_TARGET * seconds(&madsim))
}

fn ring(peer: fn(u64, Duration) -> u64, seed: u64) -> Work {
    let messages = peer(seed, RING_DURATION);
    Work {
        events: messages,
        messages,
        time: RING_DURATION,
    }
}

fn messages(timed: &Timed<Work>) -> f64 {
    timed.work.messages as f64 / timed.seconds
}

fn seconds(timed: &Timed<Work>) -> f64 {
    timed.work.time.as_secs_f64() / timed.seconds
}
