//! Choices: recording, defaults, overrides and the stability of their identities.

use seedfall_contract::Ratio;
use seedfall_kernel::network::{ExtraDelay, LinkRule, LinkRuleEffect, NodeSet};
use seedfall_kernel::schedule::{Choice, ChoiceKind, Choices};
use seedfall_kernel::trace::TraceEventKind;
use seedfall_kernel::{FaultId, Io, Random, RuntimeConfig};

use crate::fixture::*;

/// `server-0` sends ten numbers to `server-1`, which logs each with a random number of its own.
/// With `has_extras`, both also make random draws, and `server-0` sends to `server-2`.
async fn send_numbers(io: Io<i64>, has_extras: bool) {
    for number in 0..10 {
        if has_extras && io.id() != SERVER_2 {
            io.send(SERVER_2, io.random_below(7) as i64);
        }
        match io.id() {
            SERVER_0 => {
                io.sleep(io.random_duration(ms(50)..=ms(90))).await;
                io.send(SERVER_1, number);
            }
            SERVER_1 => {
                let (_, number) = io.receive().await;
                log(&io, format!("{number} {}", io.random_below(1_000)));
            }
            _ => {}
        }
    }
}

fn create_noisy_config(choices: Choices) -> RuntimeConfig {
    let mut config = create_config(5);
    config.hardware.clock.max_drift = Ratio::percent(10);
    config.hardware.network.tail_probability = Ratio::percent(50);
    (config.choices, config.records_choices) = (choices, true);
    config
}

fn run_numbers(config: RuntimeConfig, has_extras: bool) -> Cluster {
    let mut cluster = Cluster::with_config(config, move |io| send_numbers(io, has_extras));
    let rule = LinkRule {
        name: "test",
        nodes: SERVER_0.into(),
        peers: NodeSet::ALL,
        is_one_way: false,
        effect: LinkRuleEffect::Delay(ExtraDelay::UpTo(ms(20))),
        probability: Ratio::percent(50),
        random: Random::new(0, "test", 0),
    };
    cluster.control(|it| it.add_link_rule(FaultId(0), rule));
    cluster.run_until(2_000);
    cluster
}

fn with_defaults(overrides: Vec<Choice>) -> RuntimeConfig {
    create_noisy_config(Choices {
        uses_defaults: true,
        overrides,
    })
}

#[test]
fn recording_does_not_change_the_run() {
    let [recorded, plain] = [true, false].map(|records_choices| {
        let mut config = create_noisy_config(Choices::default());
        config.records_choices = records_choices;
        run_numbers(config, true).runtime.get_digest()
    });
    assert_eq!(recorded, plain);
}

#[test]
fn recorded_choices_survive_extra_messages_and_draws() {
    let run_sampled = |has_extras| run_numbers(create_noisy_config(Choices::default()), has_extras);
    let original = run_sampled(false);
    let expected = original.list_timed_logs(SERVER_1);
    assert_eq!(expected.len(), 10);
    assert_ne!(run_sampled(true).list_timed_logs(SERVER_1), expected);

    let recorded = original.runtime.take_choices().into_iter();
    let overrides = Vec::from_iter(recorded.filter(|it| !it.is_default).map(|it| it.choice));
    let replayed = run_numbers(with_defaults(overrides.clone()), false);
    assert_eq!(replayed.runtime.get_digest(), original.runtime.get_digest());
    let edited = run_numbers(with_defaults(overrides), true);
    assert_eq!(edited.list_timed_logs(SERVER_1), expected);
}

#[test]
fn override_delays_one_message_within_the_hardware_limits() {
    let list_arrivals = |value| {
        let choice = Choice {
            node: SERVER_0,
            kind: ChoiceKind::Latency,
            subject: "message to server-1".into(),
            index: 3,
            value,
        };
        let cluster = run_numbers(with_defaults(vec![choice]), false);
        let trace = cluster.get_trace().into_iter();
        let overrides = trace.filter(|it| matches!(it.kind, TraceEventKind::ChoiceOverridden(_)));
        let arrivals = cluster.list_timed_logs(SERVER_1).into_iter().map(|it| it.0);
        let descriptions = overrides.map(|it| it.kind.to_string());
        (Vec::from_iter(arrivals), Vec::from_iter(descriptions))
    };
    let (mut expected, descriptions) = list_arrivals(0);
    assert!(descriptions.is_empty());
    expected[3] += 20;
    let description = "message to server-1 (no. 4) is 20ms late".to_owned();
    assert_eq!(list_arrivals(20_000), (expected, vec![description]));
    let (_, clamped) = list_arrivals(u64::MAX);
    assert_eq!(clamped, ["message to server-1 (no. 4) is 30.06ms late"]);
}

#[test]
fn decision_is_zero_by_default() {
    let list_decisions = |config| {
        let mut cluster = Cluster::with_config(config, |io| async move {
            log(&io, io.choose("branch", 9, |random| random.between(1..=9)));
        });
        cluster.run_until(1).list_logs(SERVER_0)
    };
    assert_ne!(list_decisions(create_config(0)), ["0"]);
    assert_eq!(list_decisions(with_defaults(Vec::new())), ["0"]);
}
