//! The search agrees with trying every order, on every built-in model.

use proptest::prelude::*;
use seedfall_checkers::linearizability::{
    CasRegister, Decision, KeyValue, Linearizability, Model, Mutex,
};
use seedfall_checkers::{Budget, Finding, Interval};
use seedfall_contract::Value;

use crate::{budget, seeded};

#[derive(Clone, Debug)]
struct Call {
    interval: Interval,
    key: usize,
    function: &'static str,
    argument: Value,
    /// None if the outcome is unknown.
    result: Option<Value>,
}

/// What an operation returns and leaves, written apart from the models.
fn apply(state: &Value, function: &str, argument: &Value) -> (Value, Value) {
    let text = |value: &Value| value.as_text().unwrap_or_default().to_owned();
    match (function, argument.as_list()) {
        ("read", _) => (state.clone(), state.clone()),
        ("get", _) => (text(state).into(), state.clone()),
        ("write" | "put", _) => (Value::Nil, argument.clone()),
        ("append", _) => (Value::Nil, (text(state) + &text(argument)).into()),
        ("cas", Some([expected, new])) if state == expected => (true.into(), new.clone()),
        ("cas", _) => (false.into(), state.clone()),
        ("acquire", _) => (state.is_nil().into(), true.into()),
        _ => ((!state.is_nil()).into(), Value::Nil),
    }
}

fn has_order(left: &[&Call], states: &[Value; 2]) -> bool {
    left.iter().all(|call| call.result.is_none())
        || left.iter().any(|call| {
            let waits = |other: &&Call| {
                other.result.is_some() && other.interval.completed < call.interval.invoked
            };
            let (result, after) = apply(&states[call.key], call.function, &call.argument);
            let (mut states, mut rest) = (states.clone(), left.to_vec());
            states[call.key] = after;
            rest.retain(|other| other.interval.id != call.interval.id);
            !left.iter().any(waits)
                && call.result.as_ref().is_none_or(|it| *it == result)
                && has_order(&rest, &states)
        })
}

fn search<M: Model>(calls: &[Call], budget: Budget) -> Finding {
    let mut check = Linearizability::new(M::default());
    for call in calls {
        let keyed = |value: &Value| Value::list([Value::Int(call.key as i64), value.clone()]);
        let is_read = matches!(call.function, "read" | "get");
        let output = call
            .result
            .as_ref()
            .map(|it| if is_read { keyed(it) } else { it.clone() });
        check
            .add(
                call.interval,
                call.function,
                &keyed(&call.argument),
                output.as_ref(),
            )
            .unwrap();
    }
    check.finish(budget)
}

/// Operations that ran in order, some of them to no effect, with intervals that may not fit that.
fn histories(
    requests: impl Strategy<Value = (&'static str, Value)>,
) -> impl Strategy<Value = Vec<Call>> {
    let chance = proptest::bool::weighted;
    let call = (
        requests,
        chance(0.15),
        chance(0.3),
        chance(0.2),
        0..9_u64,
        0..9_u64,
    );
    proptest::collection::vec(call, 1..9).prop_map(|plan| {
        let mut states = [Value::Nil, Value::Nil];
        let calls = plan.into_iter().enumerate().map(|(id, planned)| {
            let ((function, argument), key, is_unknown, is_lost, start, length) = planned;
            let key = usize::from(key);
            let (mut result, after) = apply(&states[key], function, &argument);
            if !is_lost {
                states[key] = after;
            }
            if matches!(function, "acquire" | "release") {
                result = true.into();
            }
            let invoked = id as u64 + start;
            let interval = Interval {
                id,
                invoked,
                completed: invoked + length,
            };
            Call {
                interval,
                key,
                function,
                argument,
                result: (!is_unknown).then_some(result),
            }
        });
        calls.collect()
    })
}

fn agrees<M: Model>(calls: &[Call]) -> Result<(), TestCaseError> {
    let expected = has_order(&calls.iter().collect::<Vec<_>>(), &[Value::Nil, Value::Nil]);
    match search::<M>(calls, budget()) {
        Finding::Valid(_) => prop_assert!(expected, "a miss"),
        Finding::Invalid(_) => prop_assert!(!expected, "a false alarm"),
        Finding::Unknown(reason) => prop_assert!(false, "{reason}"),
    }
    Ok(())
}

fn register_requests() -> impl Strategy<Value = (&'static str, Value)> {
    let value = || proptest::option::weighted(0.8, 0..4_i64).prop_map(Value::from);
    prop_oneof![
        Just(("read", Value::Nil)),
        value().prop_map(|it| ("write", it)),
        [value(), value()].prop_map(|it| ("cas", Value::list(it))),
    ]
}

fn text_requests() -> impl Strategy<Value = (&'static str, Value)> {
    let text = || proptest::sample::select(&["", "a", "b", "ab", "é"][..]).prop_map(Value::from);
    prop_oneof![
        3 => Just(("get", Value::Nil)),
        1 => text().prop_map(|it| ("put", it)),
        3 => text().prop_map(|it| ("append", it)),
    ]
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn registers_agree_with_brute_force(calls in histories(register_requests())) {
        agrees::<CasRegister>(&calls)?;
    }

    #[test]
    fn unique_writes_are_decided_as_by_brute_force(calls in unique_write_histories()) {
        let (selected, expected) = match decide_without_search(&calls) {
            Decision::Linearizable => (vec![true; calls.len()], true),
            Decision::Conflict(is_involved) => (is_involved, false),
            Decision::Undecided => return Err(TestCaseError::fail("undecided")),
        };
        let subset = calls.iter().zip(selected).filter_map(|(call, is_in)| is_in.then_some(call));
        for calls in [Vec::from_iter(&calls), subset.collect()] {
            prop_assert_eq!(has_order(&calls, &[Value::Nil, Value::Nil]), expected);
        }
    }

    #[test]
    fn strings_agree_with_brute_force(calls in histories(text_requests())) {
        agrees::<KeyValue>(&calls)?;
    }

    #[test]
    fn locks_agree_with_brute_force(calls in histories(prop_oneof![Just(("acquire", Value::Nil)), Just(("release", Value::Nil))])) {
        agrees::<Mutex>(&calls)?;
    }
}

fn call(id: usize, [invoked, completed]: [u64; 2], function: &'static str, value: i64) -> Call {
    let (argument, result) = match function {
        "read" => (Value::Nil, value.into()),
        _ => (value.into(), Value::Nil),
    };
    Call {
        interval: Interval {
            id,
            invoked,
            completed,
        },
        key: 0,
        function,
        argument,
        result: Some(result),
    }
}

/// Forty overlapping writes of `value_count` values, which are all read afterwards. The search needs
/// every subset to rule that out.
fn create_overlapping_writes(value_count: i64) -> Vec<Call> {
    let writes = (0..40).map(|id| call(id, [0, 1], "write", id as i64 % value_count));
    let reads = (0..40).map(|id| call(40 + id, [2, 3], "read", id as i64 % value_count));
    writes.chain(reads).collect()
}

fn too_hard() -> Vec<Call> {
    create_overlapping_writes(39)
}

#[test]
fn unique_writes_are_refuted_without_a_long_search() {
    let finding = search::<CasRegister>(&create_overlapping_writes(40), Budget::steps(1_000));
    assert!(matches!(finding, Finding::Invalid(_)), "{finding:?}");
}

/// Operations on one register, where the one at index `n` writes `n`. Reads and swaps observe an
/// earlier index, and a swap always succeeds.
fn unique_write_histories() -> impl Strategy<Value = Vec<Call>> {
    let function = proptest::sample::select(&["read", "read", "write", "cas"][..]);
    let planned = (
        function,
        0..3_usize,
        proptest::bool::weighted(0.2),
        0..6_u64,
        0..9_u64,
    );
    proptest::collection::vec(planned, 1..9).prop_map(|plan| {
        let mut values = vec![Value::Nil];
        let calls = plan.into_iter().enumerate().map(|(id, planned)| {
            let (function, age, is_unknown, start, length) = planned;
            let observed = values[values.len().saturating_sub(1 + age * age / 2)].clone();
            let invoked = id as u64 + start;
            let mut call = call(id, [invoked, invoked + length], function, id as i64);
            match function {
                "read" => call.result = Some(observed),
                "cas" => {
                    call.argument = Value::list([observed, call.argument]);
                    call.result = Some(true.into());
                }
                _ => {}
            }
            values.extend((function != "read").then_some(Value::Int(id as i64)));
            call.result.take_if(|_| is_unknown && function != "read");
            call
        });
        calls.collect()
    })
}

fn decide_without_search(calls: &[Call]) -> Decision {
    let mut model = CasRegister::default();
    let (mut actions, mut intervals) = (Vec::new(), Vec::new());
    for call in calls {
        let keyed = |value: &Value| Value::list([Value::Nil, value.clone()]);
        let output = call.result.as_ref().map(keyed);
        let parsed = model.parse(call.function, &keyed(&call.argument), output.as_ref());
        actions.push(parsed.unwrap().1);
        let completed = output.map_or(u64::MAX, |_| call.interval.completed);
        intervals.push(Interval {
            completed,
            ..call.interval
        });
    }
    model.prepare(&mut actions);
    model.decide(&actions, &intervals)
}

#[test]
fn past_any_budget_the_verdict_is_unknown() {
    let memory = Budget {
        bytes: 1 << 20,
        ..Budget::steps(u64::MAX)
    };
    for (budget, what) in [
        (Budget::steps(10_000), "steps"),
        (memory, "MB"),
        (Budget::time(Default::default()), "time"),
    ] {
        assert!(
            matches!(search::<CasRegister>(&too_hard(), budget), Finding::Unknown(it) if it.ends_with(what))
        );
    }
}

#[test]
fn a_hard_key_does_not_hide_a_violation_on_another() {
    let mut calls = too_hard();
    calls.push(Call {
        key: 1,
        ..call(80, [0, 1], "read", 7)
    });
    assert!(matches!(
        search::<CasRegister>(&calls, Budget::steps(u64::MAX)),
        Finding::Invalid(_)
    ));
}

#[test]
fn hundreds_of_unknown_outcomes_do_not_blow_up_the_search() {
    let mut calls = Vec::new();
    for round in 0..300 {
        let (id, now, value) = (4 * round, 10 * round as u64, round as i64 % 5);
        let unknown = |call| Call {
            result: None,
            ..call
        };
        let swap = Call {
            argument: Value::list([round as i64 / 5 % 5, value]),
            ..call(id, [now, now], "cas", 0)
        };
        calls.extend([
            unknown(swap),
            unknown(call(id + 1, [now, now], "write", value)),
        ]);
        calls.push(call(id + 2, [now + 1, now + 2], "read", value));
    }
    assert!(matches!(
        search::<CasRegister>(&calls, budget()),
        Finding::Valid(300)
    ));
    calls.push(call(2000, [5000, 5001], "read", 9));
    assert!(matches!(
        search::<CasRegister>(&calls, budget()),
        Finding::Invalid(_)
    ));
}
