//! Probes, mutations, assertions, events and settings in a node's own code.

use std::net::ToSocketAddrs;

use seedfall_checkers::replication::ElectionSafety;
use seedfall_contract::observation::replication::{
    Group, LeaderElected, Position, Replica, Term, VoteCast, VotersConfigured,
};
use seedfall_instrument::{assert_always, assert_sometimes, buggify, is_mutation_enabled, probe};
use seedfall_process::{Cluster, observe};

use crate::{assert_fails, test_client};

fn count_to_three() {
    let count = if is_mutation_enabled("off-by-one") {
        4
    } else {
        3
    };
    assert_always(count == 3, "count-is-three");
    assert_sometimes(buggify("rare-path"), "buggified");
}

fn create_cluster() -> Cluster {
    Cluster::new()
        .clients(1, count_to_three)
        .mutation("off-by-one", "Counts one too many")
        .sometimes("buggified", "The rare path was taken")
}

#[test]
fn instrumented_code_passes_and_its_mutation_is_caught() {
    count_to_three();
    create_cluster().test().run();
    create_cluster().test().mutate();
    let mutated = create_cluster().test().set("mutation", "off-by-one");
    assert_fails(
        mutated.set("seeds", 3),
        &["failed the assertion `count-is-three`"],
    );
}

#[test]
fn sometimes_assertion_that_never_holds_is_inconclusive() {
    let test = create_cluster()
        .sometimes("unreachable", "Nothing hits it")
        .test();
    assert_fails(test, &["inconclusive", "unreachable"]);
}

#[test]
fn undeclared_name_is_inconclusive() {
    let test = test_client(|| probe("misspelt")).set("seeds", 3);
    assert_fails(
        test,
        &[
            "inconclusive",
            "`misspelt`, which `Cluster::probe` has not declared",
        ],
    );
}

#[test]
fn events_reach_the_checkers() {
    fn elect_self() {
        let (group, term) = (Group(0), Term(7));
        let replica = Replica {
            server: 0,
            serial: 3,
            disk: 0,
        };
        let vote = VoteCast {
            group,
            replica,
            term,
            candidate: replica,
        };
        if !is_mutation_enabled("no-vote") {
            observe(vote);
        }
        observe(VotersConfigured {
            group,
            term,
            index: 0,
            voters: [replica].into(),
        });
        observe(LeaderElected {
            group,
            replica,
            term,
            last_entry: Position::default(),
        });
    }
    observe(seedfall_contract::Observation::Custom(
        "outside-a-node",
        1_i64.into(),
    ));
    let cluster = Cluster::new()
        .clients(1, elect_self)
        .mutation("no-vote", "");
    let test = cluster.test().checker::<ElectionSafety>().set("seeds", 3);
    test.clone().run();
    assert_fails(
        test.set("mutation", "no-vote"),
        &["server-0#3 leads t7 of g0 without a majority"],
    );
}

#[test]
fn server_count_and_declared_settings_are_drawn_per_seed() {
    fn run_client() {
        let exists = |index: &u16| (format!("server-{index}"), 0).to_socket_addrs().is_ok();
        let batch_size = std::env::var("batch_size").unwrap();
        let drawn = ((0..).take_while(exists).count(), batch_size.as_str());
        assert!(drawn != (2, "5"), "drew {drawn:?}");
    }
    let cluster = Cluster::new()
        .servers(3, std::thread::park)
        .clients(1, run_client);
    let test = cluster.setting("batch_size", 1, 1..=9).test();
    let test = test.set("faults.kinds", "[]").set("seeds", 30);
    let test = test.set("process.batch_size", "{ any = [1, 5] }");
    test.clone().run();
    let test = test.set("process.servers", "{ between = [2, 3] }");
    assert_fails(
        test,
        &[
            "drew (2, \"5\")",
            "process.batch_size=5",
            "process.servers=2",
        ],
    );
}
