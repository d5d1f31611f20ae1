//! Task order, timers, join handles and the current node's handles.

use std::future::{pending, poll_fn};
use std::task::Poll;

use seedfall_kernel::trace::TraceEventKind;
use seedfall_kernel::{Aborted, Host, Io, Tasks, get_current_location, join_all};

use crate::fixture::*;

/// Logs a line through the current node's handle when it is dropped.
struct LogOnDrop(&'static str);

impl Drop for LogOnDrop {
    fn drop(&mut self) {
        if let Some(host) = Host::try_current() {
            host.log(format_args!("{}", self.0));
        }
    }
}

#[test]
fn tasks_run_in_spawn_order_and_wake_in_deadline_order() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        for (name, delay) in [("a", 20), ("b", 10), ("c", 10)] {
            let task_io = io.clone();
            io.spawn(async move {
                log(&task_io, name);
                task_io.sleep(ms(delay)).await;
                log(&task_io, name);
            });
        }
    });
    let expected = ["0ms a", "0ms b", "0ms c", "10ms b", "10ms c", "20ms a"];
    assert_eq!(cluster.run_until(100).format_timeline(), expected);
}

#[test]
fn many_concurrent_sleeps_each_end_on_time() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        let (start, io) = (io.now(), &io);
        let sleep = |millis| async move {
            io.sleep_until(start + ms(millis)).await;
            log(io, millis);
        };
        // Above 30 futures, `join_all` polls each with a waker of its own.
        join_all((1..=50).rev().map(sleep)).await;
    });
    let expected = Vec::from_iter((1..=50).map(|millis| (millis, millis.to_string())));
    assert_eq!(cluster.run_until(100).list_timed_logs(SERVER_0), expected);
}

#[test]
fn timeout_drops_a_pending_future_and_passes_a_ready_one() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        let slow = async {
            let _guard = LogOnDrop("dropped");
            pending::<()>().await;
        };
        log(&io, io.timeout(ms(5), slow).await.is_some());
        log(&io, io.timeout(ms(5), io.sleep(ms(2))).await.is_some());
    });
    let expected = ["5ms dropped", "5ms false", "7ms true"];
    assert_eq!(cluster.run_until(100).format_timeline(), expected);
}

#[test]
fn calls_that_are_answered_in_time_share_one_kernel_timer() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        for number in 0..20 {
            assert_eq!(io.call(SERVER_1, number, ms(50)).await, Some(number));
        }
        log(&io, "done");
    });
    let trace = cluster.run_until(200).get_trace();
    let timers = trace
        .iter()
        .filter(|it| matches!(it.kind, TraceEventKind::TimerFired { .. }));
    assert_eq!((timers.count(), cluster.list_logs(SERVER_0).len()), (1, 1));
}

#[test]
fn join_handle_returns_the_output_of_its_task() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        let handle = io.spawn_with_handle(async {
            Tasks::current().sleep(ms(3)).await;
            7
        });
        assert!(!handle.is_finished());
        log(&io, handle.await.unwrap());
    });
    assert_eq!(cluster.run_until(100).format_timeline(), ["3ms 7"]);
}

#[test]
fn abort_drops_the_task_but_dropping_the_handle_does_not() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        let sleep_with_guard = |name| async move {
            let _guard = LogOnDrop(name);
            Tasks::current().sleep(ms(20)).await;
        };
        let aborted = io.spawn_with_handle(sleep_with_guard("aborted"));
        drop(io.spawn_with_handle(sleep_with_guard("detached")));
        io.sleep(ms(5)).await;
        aborted.abort();
        log(&io, aborted.await == Err(Aborted));
    });
    let expected = ["5ms aborted", "5ms true", "20ms detached"];
    assert_eq!(cluster.run_until(100).format_timeline(), expected);
}

#[test]
fn crash_drops_tasks_with_their_node_as_the_current_one() {
    let mut cluster = Cluster::new(|_| async {
        let _guard = LogOnDrop("dropped");
        pending::<()>().await;
    });
    cluster
        .run_until(10)
        .control(|it| it.crash(SERVER_0))
        .run_until(20);
    assert_eq!(cluster.format_timeline(), ["10ms dropped"]);
}

#[test]
fn current_handles_follow_the_running_node() {
    let mut cluster = Cluster::new(|io| async move {
        io.sleep(ms(5)).await;
        let (time, node) = get_current_location().unwrap();
        let ids = [Host::current().id(), Tasks::current().id(), node];
        log(&Io::current(), format!("{ids:?} at {time}"));
    });
    let logs = cluster.run_until(10).list_logs(SERVER_1);
    assert_eq!(logs, ["[server-1, server-1, server-1] at 0.005000s"]);
    assert!(Host::try_current().is_none());
}

#[test]
fn sync_token_of_the_node_does_not_complete_a_sync_of_a_task() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        let disk = io.disk();
        (0..2).for_each(|token| disk.sync(disk.open("a"), token));
        io.sync(disk.open("b")).await.unwrap();
        log(&io, "b is durable");
    });
    assert_eq!(
        cluster.run_until(100).format_timeline(),
        ["36ms b is durable"]
    );
}

#[test]
#[should_panic(expected = "livelock: tasks were polled")]
fn task_that_always_wakes_itself_is_a_livelock() {
    let spin = || {
        poll_fn(|cx| {
            cx.waker().wake_by_ref();
            Poll::<()>::Pending
        })
    };
    Cluster::new(move |_| spin()).run_until(1);
}
