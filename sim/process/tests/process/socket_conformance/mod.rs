//! Runs generated sequences of socket, pipe, eventfd, poll and epoll calls on Linux and in a
//! simulated process, and compares every result and `errno`.

mod sequence;

use std::ops::Range;

use seedfall_process::Cluster;

use self::sequence::{Domain, run_sequence};

/// Each sequence is preceded by this line, in the transcript that the simulated process is given.
const SEPARATOR: &str = "\n--\n";
const SEQUENCES_PER_PROCESS: u64 = 100;

/// Linux may defer the delivery of a loopback packet under load, so a transcript counts only once
/// two consecutive runs agree on it.
fn record_on_linux(domain: Domain, seed: u64) -> String {
    let mut previous = run_sequence(domain, seed);
    for _ in 0..10 {
        let transcript = run_sequence(domain, seed);
        if transcript == previous {
            break;
        }
        previous = transcript;
    }
    previous.join("\n")
}

fn compare_in_simulation() {
    let read_variable = |name| std::env::var(name).unwrap();
    let domain = Domain::ALL[read_variable("DOMAIN").parse::<usize>().unwrap()];
    let first_seed: u64 = read_variable("FIRST_SEED").parse().unwrap();
    for (seed, expected) in (first_seed..).zip(read_variable("EXPECTED").split(SEPARATOR)) {
        let actual = run_sequence(domain, seed);
        let mut pairs = actual.iter().zip(expected.lines()).enumerate();
        if let Some((index, (simulated, real))) = pairs.find(|(_, pair)| pair.0 != pair.1) {
            // The trace of the run has the calls that led here.
            println!("{}", actual[..index].join("\n"));
            panic!("{domain:?} sequence {seed}\nsimulated: {simulated}\non Linux:  {real}");
        }
        assert_eq!(actual.len(), expected.lines().count());
    }
}

/// Compares the sequences of `domain`, and checks that they reach each of `required_results`.
fn assert_conformance(domain: Domain, required_results: &[&str]) {
    let mut missing_results = required_results.to_vec();
    for first_seed in get_seed_range().step_by(SEQUENCES_PER_PROCESS as usize) {
        let seeds = first_seed..first_seed + SEQUENCES_PER_PROCESS;
        let transcripts = Vec::from_iter(seeds.map(|seed| record_on_linux(domain, seed)));
        let expected = transcripts.join(SEPARATOR);
        missing_results.retain(|result| !expected.contains(result));
        Cluster::new()
            .env("DOMAIN", domain as usize)
            .env("FIRST_SEED", first_seed)
            .env("EXPECTED", &expected)
            .clients(1, compare_in_simulation)
            .test()
            .set("seeds", 1)
            .set("faults.kinds", "[]")
            .run();
    }
    assert_eq!(missing_results, [""; 0], "no sequence gave these results");
}

/// `CONFORMANCE_SEQUENCES` raises the number of sequences.
fn get_seed_range() -> Range<u64> {
    0..std::env::var("CONFORMANCE_SEQUENCES").map_or(200, |count| count.parse().unwrap())
}

#[test]
fn tcp_calls_match_linux() {
    let errors = [
        "ConnectionRefused",
        "ConnectionReset",
        "BrokenPipe",
        "NotConnected",
        "AddrInUse",
        "WouldBlock",
        "RDHUP",
    ];
    assert_conformance(Domain::Tcp, &errors);
}

#[test]
fn udp_calls_match_linux() {
    assert_conformance(
        Domain::Udp,
        &["ConnectionRefused", "AddrInUse", "from Some"],
    );
}

#[test]
fn pipe_eventfd_and_socket_pair_calls_match_linux() {
    assert_conformance(
        Domain::Local,
        &["ConnectionReset", "BrokenPipe", "AlreadyExists"],
    );
}
