//! Latencies and link rules.

use seedfall_contract::{NodeId, Ratio, Time};
use seedfall_kernel::network::{ExtraDelay, LinkRule, LinkRuleEffect, NodeSet};
use seedfall_kernel::{FaultId, Io, Random};

use crate::fixture::*;

/// Servers 0 and 1 send each other the numbers below 100, one per millisecond, and log what arrives.
async fn exchange_numbers(io: Io<i64>) {
    let peer = match io.id() {
        SERVER_0 => SERVER_1,
        SERVER_1 => SERVER_0,
        _ => return,
    };
    let sender = io.clone();
    io.spawn(async move {
        for number in 0..100 {
            sender.sleep(ms(1)).await;
            sender.send(peer, number);
        }
    });
    loop {
        log(&io, io.receive().await.1);
    }
}

/// Returns a rule on every link of `server-0`.
fn create_rule(effect: LinkRuleEffect, percentage: u32) -> LinkRule {
    LinkRule {
        name: "test",
        nodes: SERVER_0.into(),
        peers: NodeSet::ALL,
        is_one_way: false,
        effect,
        probability: Ratio::percent(percentage),
        random: Random::new(0, "test", 0),
    }
}

fn run_with_rule(rule: LinkRule) -> Cluster {
    let mut cluster = Cluster::new(exchange_numbers);
    cluster
        .control(|it| it.add_link_rule(FaultId(0), rule))
        .run_until(1_000);
    cluster
}

fn list_received(cluster: &Cluster, node: NodeId) -> Vec<i64> {
    cluster
        .list_logs(node)
        .iter()
        .map(|line| line.parse().unwrap())
        .collect()
}

fn list_all_numbers() -> Vec<i64> {
    (0..100).collect()
}

#[test]
fn partition_drops_messages_in_both_directions_or_in_one() {
    let rule = create_rule(LinkRuleEffect::Partition, 100);
    let count_received = |rule| {
        let cluster = run_with_rule(rule);
        [SERVER_0, SERVER_1].map(|node| list_received(&cluster, node).len())
    };
    assert_eq!(count_received(rule.clone()), [0, 0]);
    assert_eq!(
        count_received(LinkRule {
            is_one_way: true,
            ..rule.clone()
        }),
        [100, 0]
    );
    let mut same_side = rule;
    same_side.nodes.nodes.push(SERVER_1);
    assert_eq!(count_received(same_side), [100, 100]);
}

#[test]
fn rule_applies_only_while_it_is_installed() {
    let mut cluster = Cluster::new(exchange_numbers);
    let rule = create_rule(LinkRuleEffect::Drop, 100);
    cluster
        .run_until(11)
        .control(|it| it.add_link_rule(FaultId(4), rule));
    cluster
        .run_until(91)
        .control(|it| it.remove_link_rule(FaultId(4)))
        .run_until(200);
    assert_eq!(
        list_received(&cluster, SERVER_1),
        Vec::from_iter((0..10).chain(90..100))
    );
}

#[test]
fn messages_are_dropped_duplicated_and_reordered() {
    let receive = |effect, percentage| {
        list_received(&run_with_rule(create_rule(effect, percentage)), SERVER_1)
    };
    let random_delay = ExtraDelay::UpTo(ms(300));
    assert!((30..70).contains(&receive(LinkRuleEffect::Drop, 50).len()));
    assert_eq!(
        receive(LinkRuleEffect::Duplicate(random_delay), 100).len(),
        200
    );
    let replayed = receive(LinkRuleEffect::Duplicate(ExtraDelay::Fixed(ms(300))), 100);
    assert_eq!(replayed, list_all_numbers().repeat(2));
    let mut reordered = receive(LinkRuleEffect::Delay(random_delay), 50);
    assert_ne!(reordered, list_all_numbers());
    reordered.sort_unstable();
    assert_eq!(reordered, list_all_numbers());
}

#[test]
fn delayed_and_held_messages_all_arrive() {
    let delay = LinkRuleEffect::Delay(ExtraDelay::Fixed(ms(300)));
    let hold = LinkRuleEffect::HoldUntil(Time::ZERO + ms(500));
    for (effect, first_arrival_millis) in [(delay, 301), (hold, 500)] {
        let arrivals = run_with_rule(create_rule(effect, 100)).list_timed_logs(SERVER_1);
        assert_eq!((arrivals.len(), arrivals[0].0), (100, first_arrival_millis));
    }
}

#[test]
fn some_messages_have_a_tail_latency() {
    let mut config = create_config(0);
    config.hardware.network.tail_probability = Ratio::percent(20);
    let arrivals = Cluster::with_config(config, exchange_numbers)
        .run_until(200)
        .list_timed_logs(SERVER_1);
    let late = arrivals
        .iter()
        .filter(|(millis, number)| *millis > number.parse::<u64>().unwrap() + 3);
    assert!((2..25).contains(&late.count()));
}

#[test]
fn call_receives_its_own_reply_once_or_times_out() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        for number in 0..4 {
            io.sleep(ms(20)).await;
            log(
                &io,
                format!("{:?}", io.call(SERVER_1, number, ms(10)).await),
            );
        }
    });
    let duplication = create_rule(LinkRuleEffect::Duplicate(ExtraDelay::UpTo(ms(60))), 100);
    cluster
        .control(|it| it.add_link_rule(FaultId(0), duplication))
        .run_until(55);
    cluster.control(|it| it.add_link_rule(FaultId(1), create_rule(LinkRuleEffect::Partition, 100)));
    cluster
        .run_until(65)
        .control(|it| it.remove_link_rule(FaultId(1)))
        .run_until(200);
    assert_eq!(
        cluster.list_logs(SERVER_0),
        ["Some(0)", "Some(1)", "None", "Some(3)"]
    );
}

#[test]
#[should_panic(
    expected = "server-0 sent to unknown node client-0 (server_count=3, client_count=0)"
)]
fn sending_to_an_unknown_node_is_an_error() {
    Cluster::new(|io| async move { io.send(NodeId::client(0), 0) }).run_until(1);
}
