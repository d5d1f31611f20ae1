//! The causes of trace events, and the digests.

use seedfall_contract::Time;

use crate::fixture::*;

#[test]
fn causes_lead_from_a_log_line_back_to_the_boot() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        io.sleep(ms(5)).await;
        io.call(SERVER_1, 7, ms(100)).await;
        io.sync(io.disk().open("f")).await.unwrap();
        log(&io, "done");
    });
    let trace = cluster.run_until(50).get_trace();
    let chain = std::iter::successors(trace.last(), |event| trace.get(event.cause? as usize - 1));
    let lines = Vec::from_iter(chain.map(|it| format!("{} {}", it.node.unwrap(), it.kind)));
    let expected = [
        "server-0 done",
        "server-0 has synced f",
        "server-0 starts to sync f",
        "server-0 receives #2 from server-1: 7",
        "server-1 sends #2 to server-0: 7",
        "server-1 receives #1 from server-0: 7",
        "server-0 sends #1 to server-1: 7",
        "server-0 timer 1 fires",
        "server-0 boots",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn only_the_message_digest_covers_message_contents() {
    let [first, second] = [1, 2].map(|number| {
        let mut cluster = Cluster::new(move |io| async move { io.send(SERVER_1, number) });
        cluster.runtime.enable_message_digest();
        cluster.run_until(10);
        (
            cluster.runtime.get_digest(),
            cluster.runtime.get_message_digest().unwrap(),
        )
    });
    assert_eq!(first.0, second.0);
    assert_ne!(first.1, second.1);
}

#[test]
fn reseeding_changes_only_what_follows_it() {
    let reseed_time = Time::ZERO + ms(10);
    let [original, branch] = [false, true].map(|is_reseeded| {
        let mut cluster = Cluster::with_one_active_server(|io| async move {
            while io.call(SERVER_1, 0, ms(10)).await.is_some() {}
        });
        if is_reseeded {
            cluster.control(|it| it.schedule_reseed(reseed_time, 99));
        }
        cluster.run_until(20).get_trace()
    });
    let (first_difference, _) = original.iter().zip(&branch).find(|(a, b)| a != b).unwrap();
    assert!(first_difference.time >= reseed_time);
}
