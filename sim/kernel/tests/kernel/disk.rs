//! Durability, sync latency and disk faults, as a node sees them through `Disk`.

use std::collections::BTreeSet;

use seedfall_contract::Time;
use seedfall_kernel::{DiskError, DiskFault, FaultId, Io, Random, join};

use crate::fixture::*;

async fn append_and_sync(io: &Io<i64>, name: &str, bytes: &[u8]) -> Result<(), DiskError> {
    let file = io.disk().open(name);
    io.disk().append(file, bytes)?;
    io.sync(file).await
}

/// Logs every file as `name=contents`, with `_` for a zero byte.
fn log_files(io: &Io<i64>) {
    let disk = io.disk();
    let format_file = |name: &String| {
        let contents = String::from_utf8_lossy(&disk.read(disk.open(name))).replace('\0', "_");
        format!("{name}={contents}")
    };
    log(
        io,
        Vec::from_iter(disk.list().iter().map(format_file)).join(" "),
    );
}

/// Runs `first_boot` on an empty disk and steps the run with `inject`, under 300 seeds. Returns the
/// states in which later boots find the disk.
fn collect_states<F: Future<Output = ()> + 'static>(
    first_boot: fn(Io<i64>) -> F,
    inject: impl Fn(&mut Cluster),
) -> Vec<String> {
    let mut states = BTreeSet::new();
    for seed in 0..300 {
        let mut cluster = Cluster::with_config(create_config(seed), move |io| async move {
            match io.disk().list().is_empty() {
                true => first_boot(io).await,
                false => log_files(&io),
            }
        });
        inject(&mut cluster);
        states.extend(cluster.run_until(1_000).list_logs(SERVER_0));
    }
    states.into_iter().collect()
}

fn cut_power_at(millis: u64) -> impl Fn(&mut Cluster) {
    move |cluster| {
        cluster.run_until(millis).control(|controls| {
            controls.cut_power(
                SERVER_0,
                seedfall_kernel::fs::DiskState::Random,
                &mut Random::new(controls.get_schedule_seed(), "test", 0),
            );
            controls.boot(SERVER_0);
        });
    }
}

fn crash_at(cluster: &mut Cluster, millis: u64) {
    cluster
        .run_until(millis)
        .control(|it| it.crash(SERVER_0))
        .control(|it| it.boot(SERVER_0));
}

fn add_fault(cluster: &mut Cluster, fault: DiskFault) -> &mut Cluster {
    cluster.control(|it| it.add_disk_fault(SERVER_0, FaultId(0), fault))
}

fn remove_fault_at(cluster: &mut Cluster, millis: u64) {
    cluster
        .run_until(millis)
        .control(|it| it.remove_disk_fault(SERVER_0, FaultId(0)));
}

async fn write_synced_then_unsynced(io: Io<i64>) {
    append_and_sync(&io, "f", b"ab").await.unwrap();
    io.disk().append(io.disk().open("f"), b"cdef").unwrap();
}

#[test]
fn power_loss_keeps_synced_bytes_and_any_sectors_of_the_rest() {
    let expected = [
        "f=ab", "f=ab__", "f=ab____", "f=ab__ef", "f=abcd", "f=abcd__", "f=abcdef",
    ];
    assert_eq!(
        collect_states(write_synced_then_unsynced, cut_power_at(100)),
        expected
    );
}

#[test]
fn crash_keeps_the_page_cache_but_does_not_sync_it() {
    let after_crash = collect_states(write_synced_then_unsynced, |it| crash_at(it, 100));
    assert_eq!(after_crash, ["f=abcdef"]);
    let after_power_loss = collect_states(write_synced_then_unsynced, |cluster| {
        crash_at(cluster, 100);
        cut_power_at(200)(cluster);
    });
    assert!(after_power_loss.contains(&"f=ab".to_owned()));
}

#[test]
fn sync_does_not_cover_a_later_write() {
    let first_boot = |io: Io<i64>| async move {
        let later_write = async { io.disk().append(io.disk().open("f"), b"cd").unwrap() };
        join(append_and_sync(&io, "f", b"ab"), later_write)
            .await
            .0
            .unwrap();
    };
    assert_eq!(
        collect_states(first_boot, cut_power_at(100)),
        ["f=ab", "f=ab__", "f=abcd"]
    );
}

#[test]
fn overwrite_and_truncation_are_lost_independently() {
    let first_boot = |io: Io<i64>| async move {
        append_and_sync(&io, "f", b"abcd").await.unwrap();
        let file = io.disk().open("f");
        io.disk().write_at(file, 0, b"XY").unwrap();
        io.disk().truncate(file, 3).unwrap();
    };
    assert_eq!(
        collect_states(first_boot, cut_power_at(100)),
        ["f=XYc", "f=XYcd", "f=abc", "f=abcd"]
    );
}

#[test]
fn rename_is_atomic_and_is_durable_after_a_directory_sync() {
    let first_boot = |io: Io<i64>| async move {
        append_and_sync(&io, "f", b"old").await.unwrap();
        append_and_sync(&io, "t", b"new").await.unwrap();
        io.disk().rename("t", "f").unwrap();
        io.sleep(ms(200)).await;
        io.sync_directory().await.unwrap();
    };
    assert_eq!(
        collect_states(first_boot, cut_power_at(100)),
        ["f=new", "f=old t=new"]
    );
    assert_eq!(collect_states(first_boot, cut_power_at(400)), ["f=new"]);
}

#[test]
fn pages_of_a_failed_sync_may_outlive_the_process() {
    let first_boot = |io: Io<i64>| async move {
        if append_and_sync(&io, "f", b"ab").await == Err(DiskError::SyncFailed) {
            io.sleep(ms(50)).await;
            append_and_sync(&io, "f", b"cd").await.unwrap();
            io.exit();
            io.disk()
                .append(io.disk().open("f"), b"after the exit")
                .unwrap();
        }
    };
    let inject =
        |cluster: &mut Cluster| remove_fault_at(add_fault(cluster, DiskFault::FailingSyncs), 30);
    assert_eq!(collect_states(first_boot, inject), ["f=__cd", "f=abcd"]);
}

#[test]
fn sync_error_of_a_dead_process_is_reported_to_the_next_process() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        for _ in 0..2 {
            log(&io, append_and_sync(&io, "f", b"ab").await.is_ok());
        }
    });
    add_fault(&mut cluster, DiskFault::FailingSyncs)
        .run_until(2)
        .control(|it| it.crash(SERVER_0));
    remove_fault_at(&mut cluster, 30);
    cluster.control(|it| it.boot(SERVER_0)).run_until(100);
    assert_eq!(cluster.list_logs(SERVER_0), ["false", "true"]);
}

#[test]
fn full_disk_rejects_only_growth() {
    let mut cluster = Cluster::with_one_active_server(|io| async move {
        append_and_sync(&io, "f", b"ab").await.unwrap();
        let file = io.disk().open("f");
        log(&io, io.disk().append(file, b"cd").unwrap_err());
        io.disk().write_at(file, 0, b"X").unwrap();
        log_files(&io);
    });
    add_fault(cluster.run_until(1), DiskFault::Full).run_until(100);
    assert_eq!(cluster.list_logs(SERVER_0), ["the disk is full", "f=Xb"]);
}

#[test]
fn syncs_run_one_at_a_time_and_wait_for_a_stall() {
    let main = |io: Io<i64>| async move {
        let write_file = async |name| {
            append_and_sync(&io, name, b"x").await.unwrap();
            log(&io, name);
        };
        join(write_file("a"), write_file("b")).await;
    };
    assert_eq!(
        Cluster::new(main).run_until(200).format_timeline(),
        ["12ms a", "24ms b"]
    );
    let mut stalled = Cluster::new(main);
    add_fault(&mut stalled, DiskFault::StalledUntil(Time::ZERO + ms(100))).run_until(200);
    assert_eq!(stalled.format_timeline(), ["100ms a", "112ms b"]);
}

#[test]
fn read_at_copies_a_range_and_stops_at_the_end() {
    let mut cluster = Cluster::new(|io| async move {
        let (file, mut buffer) = (io.disk().open("f"), [b'.'; 4]);
        io.disk().append(file, b"abcdef").unwrap();
        for offset in [1, 4, 9] {
            let count = io.disk().read_at(file, offset, &mut buffer);
            log(&io, String::from_utf8_lossy(&buffer[..count]));
        }
    });
    assert_eq!(cluster.run_until(1).list_logs(SERVER_0), ["bcde", "ef", ""]);
}
