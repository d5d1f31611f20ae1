//! Large generated histories of transactions, read from text and checked at strict-serializable.

use std::fmt::Write;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use seedfall::checkers::isolation::{Datatype, Level};
use seedfall::checkers::recorded::{self, Subject};
use seedfall::checkers::{Budget, Finding};

use crate::timing::{best_of, peak_megabytes};

const PROCESSES: usize = 10;
const ROTATING_KEYS: KeyRotation = KeyRotation {
    live_key_count: 10,
    writes_per_key: 10,
};
/// In an invalid history, one read in this many misses the latest write.
const STALE_ONE_IN: usize = 50;

/// The number of keys in use at one time, and the writes after which a new key replaces each.
#[derive(Clone, Copy)]
pub struct KeyRotation {
    pub live_key_count: usize,
    pub writes_per_key: u32,
}

pub fn report(rounds: u64) {
    println!(
        "\n{:<22}{:>13}{:>9}{:>9}{:>9}",
        "strict-serializable", "transactions", "text MB", "CPU s", "peak MB"
    );
    for (model, datatype) in [
        ("list-append", Datatype::List),
        ("rw-register", Datatype::Register),
    ] {
        for (verdict, is_valid) in [("valid", true), ("invalid", false)] {
            for count in [100_000, 1_000_000] {
                let text = generate(datatype, ROTATING_KEYS, count, is_valid);
                let check = |_| {
                    let subject = Subject::Transactions(datatype, Level::ALL[0].1);
                    recorded::check(&text, subject, Budget::time(Duration::from_secs(600)))
                        .unwrap()
                        .finding
                };
                std::fs::write("/proc/self/clear_refs", "5").ok();
                let [timed] = best_of(rounds, [&check]);
                assert!(matches!(
                    (&timed.work, is_valid),
                    (Finding::Valid(_), true) | (Finding::Invalid(_), false)
                ));
                let peak = peak_megabytes().map_or("?".to_owned(), |it| format!("{it:.0}"));
                let (name, size) = (format!("{model}, {verdict}"), text.len() as f64 / 1e6);
                println!(
                    "{name:<22}{count:>13}{size:>9.0}{:>9.2}{peak:>9}",
                    timed.seconds
                );
            }
        }
    }
}

/// Overlapping transactions of one to four steps, each of which takes effect as it is invoked.
pub fn generate(datatype: Datatype, rotation: KeyRotation, count: usize, is_valid: bool) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(count as u64);
    let mut below = |bound: usize| random.next_u32() as usize % bound;
    let mut keys = Vec::from_iter((0..rotation.live_key_count).map(|key| (key, 0_u32)));
    let (mut text, mut results) = (String::new(), [const { None }; PROCESSES]);
    let write = if datatype == Datatype::List {
        "append"
    } else {
        "w"
    };
    for index in 0..2 * count {
        let process = below(PROCESSES);
        let (kind, steps) = results[process]
            .take()
            .map(|result| ("ok", result))
            .unwrap_or_else(|| {
                let (mut asked, mut told) = (String::new(), String::new());
                for _ in 0..=below(4) {
                    let (key, written) = &mut keys[below(rotation.live_key_count)];
                    if below(2) == 0 {
                        let is_stale = !is_valid && below(STALE_ONE_IN) == 0;
                        write!(asked, "[:r {key} nil] ").unwrap();
                        write!(
                            told,
                            "[:r {key} {}] ",
                            state(datatype, written.saturating_sub(is_stale.into()))
                        )
                        .unwrap();
                        continue;
                    }
                    *written += 1;
                    for steps in [&mut asked, &mut told] {
                        write!(steps, "[:{write} {key} {written}] ").unwrap();
                    }
                    if *written == rotation.writes_per_key {
                        (*key, *written) = (*key + rotation.live_key_count, 0);
                    }
                }
                results[process] = Some(told);
                ("invoke", asked)
            });
        let steps = steps.trim_end();
        writeln!(text, "{{:index {index}, :time -1, :type :{kind}, :process {process}, :f :txn, :value [{steps}]}}").unwrap();
    }
    text
}

fn state(datatype: Datatype, written: u32) -> String {
    match (datatype, written) {
        (_, 0) => "nil".to_owned(),
        (Datatype::Register, _) => written.to_string(),
        (Datatype::List, _) => format!("{:?}", Vec::from_iter(1..=written)).replace(',', ""),
    }
}
