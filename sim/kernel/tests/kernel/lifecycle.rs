//! Crashes, pauses, clocks, probes and mutations.

use std::cell::RefCell;
use std::rc::Rc;

use seedfall_contract::Time;
use seedfall_kernel::trace::TraceEventKind;
use seedfall_kernel::{Controller, Controls, Io, Notification, RuntimeConfig};

use crate::fixture::*;

async fn log_after_100ms(io: Io<i64>) {
    io.sleep(ms(100)).await;
    log(&io, "timer");
}

#[test]
fn timer_of_a_crashed_process_does_not_reach_its_successor() {
    let mut cluster = Cluster::new(log_after_100ms);
    cluster.run_until(50).control(|it| it.crash(SERVER_0));
    cluster.control(|it| it.boot(SERVER_0)).run_until(500);
    assert_eq!(cluster.format_timeline(), ["150ms timer"]);
}

#[test]
fn clocks_run_during_a_pause_and_only_the_wall_clock_jumps() {
    let mut cluster = Cluster::new(|io| async move {
        let (instant, wall_time) = (io.now(), io.wall_time());
        io.sleep(ms(100)).await;
        log(&io, (io.now() - instant).as_millis());
        log(&io, (io.wall_time() - wall_time).as_millis());
    });
    cluster.run_until(50).control(|it| it.pause(SERVER_0));
    cluster.control(|it| it.shift_wall_clock(SERVER_0, 7_000_000));
    cluster
        .run_until(300)
        .control(|it| it.resume(SERVER_0))
        .run_until(400);
    assert_eq!(cluster.list_logs(SERVER_0), ["300", "7300"]);
}

#[test]
fn process_that_has_exited_observes_nothing() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        io.observe(1);
        io.exit();
        io.observe(2);
    });
    let kinds = cluster
        .run_until(10)
        .get_trace()
        .into_iter()
        .map(|event| event.kind);
    let observed = kinds.filter(|kind| matches!(kind, TraceEventKind::Observed(_)));
    assert_eq!(
        Vec::from_iter(observed),
        [TraceEventKind::Observed("1".into())]
    );
}

#[derive(Default)]
struct Recorder(Vec<Notification>);

impl Controller for Recorder {
    fn handle_notification(&mut self, _: &mut Controls<'_>, notification: Notification) {
        self.0.push(notification);
    }
}

#[test]
fn controller_receives_watched_probes_stops_boots_and_wakeups_in_order() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        io.sleep(ms(10)).await;
        io.probe("point");
        io.exit();
    });
    cluster.run_until(1);
    let recorder = Rc::new(RefCell::new(Recorder::default()));
    cluster.runtime.set_controller(recorder.clone());
    let probe_index = cluster.runtime.get_probe_names().len() - 1;
    let wakeup = cluster.runtime.control(|controls| {
        controls.watch_probe(probe_index, true);
        controls.schedule_wakeup(Time::ZERO + ms(100))
    });
    cluster.run_until(265);
    let [Notification::ProbeHit(hit), rest @ ..] = &recorder.borrow().0[..] else {
        panic!("the first notification is not a probe hit");
    };
    assert_eq!(
        (hit.probe_index, hit.hit_count, hit.node),
        (probe_index, 1, SERVER_0)
    );
    let expected = [
        Notification::Stopped(SERVER_0),
        Notification::Wakeup(wakeup),
        Notification::Booted(SERVER_0),
    ];
    assert_eq!(rest, expected);
}

#[test]
fn only_the_enabled_mutation_is_on() {
    let config = RuntimeConfig {
        enabled_mutation_index: Some(1),
        ..create_config(0)
    };
    let mut cluster = Cluster::with_config(config, |io| async move {
        log(&io, io.mutated("bug"));
        log(&io, io.mutated("other-bug"));
    });
    assert_eq!(cluster.run_until(1).list_logs(SERVER_0), ["false", "true"]);
    assert_eq!(cluster.runtime.get_counters().mutation_hit_count, 3);
}

#[test]
#[should_panic(expected = "mutation `bgu` is not declared in System::MUTATIONS")]
fn undeclared_mutation_is_an_error() {
    Cluster::new(|io| async move { log(&io, io.mutated("bgu")) }).run_until(1);
}

#[test]
#[should_panic(expected = "probe `piont` is not declared in System::PROBES")]
fn undeclared_probe_is_an_error() {
    Cluster::new(|io| async move { io.probe("piont") }).run_until(1);
}
