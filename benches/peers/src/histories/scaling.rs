//! Histories that are hard for a checker: few keys that never change, and many concurrent clients.

use std::fmt::Write;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use seedfall::checkers::isolation::{Datatype, Level};
use seedfall::checkers::recorded::{self, Subject};
use seedfall::checkers::{Budget, Finding};

use super::transactions::{self, KeyRotation};
use crate::figure::Figure;
use crate::timing::best_of;

const CLIENT_COUNT: usize = 40;

pub fn report(rounds: u64) -> Vec<Figure> {
    let keys = KeyRotation {
        live_key_count: 3,
        writes_per_key: u32::MAX,
    };
    let [short, long] =
        [10_000, 40_000].map(|count| transactions::generate(Datatype::Register, keys, count, true));
    let register = generate_unique_writes(100_000);
    let check = |text: &str, subject| {
        let report = recorded::check(text, subject, Budget::time(Duration::from_secs(600)));
        assert!(matches!(report.unwrap().finding, Finding::Valid(_)));
    };
    let strict = || Subject::Transactions(Datatype::Register, Level::ALL[0].1);
    let [short, long, register] = best_of(
        rounds,
        [
            &|_| check(&short, strict()),
            &|_| check(&long, strict()),
            &|_| check(&register, Subject::CasRegister),
        ],
    );
    vec![
        Figure::at_most(
            "rw-register on 3 keys: 40,000 transactions against 10,000",
            long.seconds / short.seconds,
            6.0,
            "x",
        ),
        Figure::at_most(
            "one register, 40 clients, unique writes: 100,000 operations",
            register.seconds,
            1.0,
            " s",
        ),
    ]
}

/// Reads and writes of one register. Each takes effect at a random instant of its interval.
fn generate_unique_writes(operation_count: usize) -> String {
    #[derive(Clone, Copy)]
    enum Client {
        Idle,
        Invoked(Option<usize>),
        Applied(&'static str, usize),
    }
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let (mut clients, mut state) = ([Client::Idle; CLIENT_COUNT], 0);
    let mut text = String::new();
    let mut log = |kind, process, function, value: &dyn std::fmt::Display| {
        let entry = format!(":type :{kind} :process {process} :f :{function} :value {value}");
        writeln!(text, "{{{entry}}}").unwrap();
    };
    log("invoke", 0, "write", &0);
    log("ok", 0, "write", &0);
    for step in 1..=3 * operation_count {
        let process = random.next_u32() as usize % CLIENT_COUNT;
        clients[process] = match clients[process] {
            Client::Idle if random.next_u32() % 2 == 0 => {
                log("invoke", process, "read", &"nil");
                Client::Invoked(None)
            }
            Client::Idle => {
                log("invoke", process, "write", &step);
                Client::Invoked(Some(step))
            }
            Client::Invoked(written) => {
                state = written.unwrap_or(state);
                Client::Applied(written.map_or("read", |_| "write"), state)
            }
            Client::Applied(function, value) => {
                log("ok", process, function, &value);
                Client::Idle
            }
        };
    }
    text
}
