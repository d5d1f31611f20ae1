//! Runs random schedules on the model and on a real server, which must agree after every step on
//! who waits, and on each reply's rows, counts, warnings, SQLSTATE and message.
//!
//! `.ci/with-postgres` provides the server. `SCHEDULES` says how many to run, `FIRST_SCHEDULE` where
//! to start, and `THEME` picks the strategies whose names contain one of its comma-separated words.
//! `SHRINK_STEPS` limits the shrinking of a disagreement.

mod schedule;
mod server;
mod trace;
mod values;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::time::Duration;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{self, RngSeed, TestCaseError, TestError, TestRunner};
use seedfall_sql::Config;
use seedfall_sql::spec::Connections;

use schedule::Schedule;
use server::Server;
use trace::{CONNECTION_COUNT, has_wait, run_schedule};

/// The SIREAD locks allowed on a page and on a relation before they are promoted.
const PROMOTIONS: [(&str, i32, i32); 4] = [
    ("default", 2, -2),
    ("never", 1000, 1000),
    ("eager by page", 0, -2),
    ("eager by relation", 1, 2),
];
/// The number of schedules that run before the server's settings change.
const BATCH_SIZE: u64 = 100;
/// How many seeds of wakeup order, and of query plans, may try to match a trace.
const WAKEUP_SEED_COUNT: u64 = 1000;
const PLAN_SEED_COUNT: u64 = 200;
const MAX_PAUSE: Duration = Duration::from_millis(40);
const MAX_DISAGREEMENTS: u64 = 30;

/// Returns the agreed trace and how it was matched, or both traces up to their first difference.
fn compare(
    server: &mut Server,
    config: &Config,
    schedule: &Schedule,
) -> Result<(Vec<String>, &'static str), String> {
    let run_on_model = |configure: &dyn Fn(&mut Connections)| {
        let mut model = Connections::open(config, CONNECTION_COUNT);
        configure(&mut model);
        run_schedule(&mut model, schedule)
    };
    let default_trace = run_on_model(&|_| {});
    server.pause = Duration::ZERO;
    loop {
        let expected = run_schedule(server, schedule);
        if expected == default_trace {
            let how = if server.pause.is_zero() {
                "at once"
            } else {
                "with slower steps"
            };
            return Ok((expected, how));
        }
        let count_common_lines = |actual: &[String]| {
            let pairs = expected.iter().zip(actual);
            pairs
                .take_while(|(expected, actual)| expected == actual)
                .count()
        };
        // Sessions that wake together race on a server, and its planner may choose another plan.
        let plans = (0..PLAN_SEED_COUNT).map(|seed| {
            (
                run_on_model(&|it| it.set_plan_seed(seed)),
                "under another plan",
            )
        });
        let wakeups = (0..WAKEUP_SEED_COUNT).take_while(|_| has_wait(&expected));
        let wakeups = wakeups.map(|seed| {
            (
                run_on_model(&|it| it.race(seed)),
                "under another order of wakeups",
            )
        });
        let mut nearest = default_trace.clone();
        for (actual, how) in plans.chain(wakeups) {
            if actual == expected {
                return Ok((expected, how));
            } else if count_common_lines(&actual) > count_common_lines(&nearest) {
                nearest = actual;
            }
        }
        // On a busy machine an old waiter may check for deadlock late, and so become the victim.
        let common_count = count_common_lines(&nearest);
        let mut next_replies = expected[common_count..]
            .iter()
            .take_while(|it| it.starts_with(' '));
        if server.pause < MAX_PAUSE && next_replies.any(|line| line.contains("40P01")) {
            server.pause += MAX_PAUSE / 2;
            continue;
        }
        let format_next =
            |lines: &[String]| lines[common_count..lines.len().min(common_count + 3)].join("\n");
        return Err(format!(
            "{}\nthen the server:\n{}\nbut the model:\n{}",
            expected[..common_count].join("\n"),
            format_next(&expected),
            format_next(&nearest)
        ));
    }
}

/// Returns the waits and errors that `trace` shows to have been compared.
fn list_features(trace: &[String]) -> BTreeSet<String> {
    let get_error = |line: &String| Some(format!("error {:.5}", line.split_once("error ")?.1));
    let has_ssi_abort = trace
        .iter()
        .any(|it| it.contains("read/write dependencies"));
    (trace.iter().filter_map(get_error))
        .chain(has_wait(trace).then(|| "a wait".to_owned()))
        .chain(has_ssi_abort.then(|| "a dangerous structure".to_owned()))
        .collect()
}

fn read_number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

#[test]
#[ignore = "needs a server: run it under .ci/with-postgres"]
fn model_agrees_with_postgresql() {
    let (mut strategies, themes) = (
        schedule::build_strategies(),
        env::var("THEME").unwrap_or_default(),
    );
    strategies.retain(|(name, _)| themes.split(',').any(|it| name.contains(it)));
    let (first, count) = (
        read_number("FIRST_SCHEDULE", 0),
        read_number("SCHEDULES", 400),
    );
    let mut label_counts: BTreeMap<String, u64> = BTreeMap::new();
    let (mut disagreement_count, mut connected) = (0, None);
    for seed in first..first + count {
        let (promotion, per_page, per_relation) =
            PROMOTIONS[(seed / BATCH_SIZE) as usize % PROMOTIONS.len()];
        let mut config = Config::default();
        config.deadlock_timeout = Duration::from_millis(1);
        config.max_pred_locks_per_page = per_page;
        config.max_pred_locks_per_relation = per_relation;
        connected.take_if(|_| seed % BATCH_SIZE == 0);
        let server = connected.get_or_insert_with(|| {
            let settings = [
                ("max_pred_locks_per_page", per_page),
                ("max_pred_locks_per_relation", per_relation),
            ];
            RefCell::new(Server::connect(CONNECTION_COUNT, &settings))
        });
        let (name, strategy) = &strategies[seed as usize % strategies.len()];
        let mut runner = TestRunner::new(test_runner::Config {
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_iters: read_number("SHRINK_STEPS", 300) as u32,
            ..test_runner::Config::default()
        });
        let tree = strategy.new_tree(&mut runner).unwrap();
        let check = |schedule: Schedule| compare(&mut server.borrow_mut(), &config, &schedule);
        match check(tree.current()) {
            Ok((trace, how)) => {
                let (theme, levels) = name.split_once(' ').unwrap();
                let labels = [
                    format!("agreed {how}"),
                    format!("theme {theme}"),
                    format!("levels {levels}"),
                    format!("promotion {promotion}"),
                ];
                for label in labels.into_iter().chain(list_features(&trace)) {
                    *label_counts.entry(label).or_default() += 1;
                }
            }
            Err(mut difference) => {
                let test = |schedule| check(schedule).map(drop).map_err(TestCaseError::fail);
                if read_number("SHRINK_STEPS", 1) > 0
                    && let Err(TestError::Fail(shrunk, _)) = runner.run_one(tree, test)
                {
                    difference = shrunk.to_string();
                }
                println!(
                    "\nschedule {seed} ({name}, promotion {promotion}) disagrees:\n{difference}"
                );
                disagreement_count += 1;
                assert!(
                    disagreement_count < MAX_DISAGREEMENTS,
                    "stopped at schedule {seed}"
                );
            }
        }
    }
    for (label, schedule_count) in &label_counts {
        println!("{schedule_count:>7}  {label}");
    }
    assert_eq!(disagreement_count, 0, "schedules disagree");
    let errors = ["40001", "40P01", "23505", "23503", "55P03"].map(|it| format!("error {it}"));
    for required in errors
        .iter()
        .map(String::as_str)
        .chain(["a wait", "a dangerous structure"])
    {
        let is_full_run = count >= 400 && themes.is_empty();
        assert!(
            !is_full_run || label_counts.contains_key(required),
            "no schedule showed {required}"
        );
    }
}
