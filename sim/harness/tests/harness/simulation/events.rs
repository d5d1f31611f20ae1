//! Delivery of typed events from nodes to checkers.

use seedfall_contract::{
    Checker, History, Observed, SettingError, Settings, Subscriptions, Time, Verdict, Violation,
};
use seedfall_harness::{RunOptions, RunResult};

use super::fixture::*;

#[derive(Debug, Hash)]
struct Deposited(u64);

#[derive(Debug, Hash)]
struct Withdrawn(u64);

/// Rejects a withdrawal above the balance, and panics on a deposit of zero.
#[derive(Default)]
struct Balance(u64);

impl Balance {
    fn on_deposited(&mut self, event: &Observed<Deposited>) {
        assert!(event.0 > 0, "empty deposit");
        self.0 += event.0;
    }

    fn on_withdrawn(&mut self, event: &Observed<Withdrawn>) -> Result<(), Violation> {
        let report = || Violation::new("overdraft", format!("withdrew {}", event.0));
        self.0 = self.0.checked_sub(event.0).ok_or_else(report)?;
        Ok(())
    }
}

impl Checker for Balance {
    fn name() -> &'static str {
        "balance"
    }

    fn description() -> &'static str {
        "The balance is never negative"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(Self::default())
    }

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_deposited)
            .add(Self::on_withdrawn);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.0,
            unit: "coins",
        }
    }
}

/// Server 1 reports one event per millisecond: a withdrawal for each negative amount.
fn create_fixture(amounts: &'static [i64]) -> Fixture {
    Fixture::new(move |io| async move {
        for amount in amounts.iter().filter(|_| io.id() == server(1)) {
            io.sleep(ms(1)).await;
            match amount {
                0.. => io.observe(Deposited(amount.unsigned_abs())),
                _ => io.observe(Withdrawn(amount.unsigned_abs())),
            }
        }
    })
}

fn run_with_checker(amounts: &'static [i64]) -> RunResult {
    let options = RunOptions {
        checkers: vec![("balance", Box::new(Balance::default()))],
        ..RunOptions::default()
    };
    let fixture = create_fixture(amounts);
    fixture.model.run(&fixture.plan, options).unwrap()
}

#[test]
fn first_violation_gets_the_time_and_node_of_its_event() {
    assert!(run_with_checker(&[3, -2, 4, -5]).violation().is_none());
    let result = run_with_checker(&[3, -2, -5, 4, -9]);
    let (checker, violation) = result.violation().unwrap();
    assert_eq!((checker, &*violation.summary), ("balance", "withdrew 5"));
    assert_eq!(violation.nodes, [server(1)]);
    assert!((ms(2)..ms(4)).contains(&(violation.time.unwrap() - Time::ZERO)));
}

#[test]
fn handler_panic_is_attributed_to_the_checker_and_not_the_node() {
    let result = run_with_checker(&[0]);
    let [only_result] = &result.checker_results[..] else {
        panic!("expected one result, got {:?}", result.checker_results);
    };
    assert_eq!(only_result.checker, "balance");
    assert!(
        only_result
            .panic_location
            .as_ref()
            .unwrap()
            .starts_with(file!())
    );
    assert!(
        result
            .violation()
            .unwrap()
            .1
            .summary
            .contains("empty deposit")
    );
}

#[test]
fn digest_depends_on_events_and_not_on_subscribers() {
    let digest = run_with_checker(&[3, -2]).digest;
    assert_eq!(create_fixture(&[3, -2]).run().result.digest, digest);
    assert_ne!(run_with_checker(&[3, -1]).digest, digest);
}
