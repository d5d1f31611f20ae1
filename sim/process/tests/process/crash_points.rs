//! Exhaustive crash points, on a process that replaces a file.

use std::fs::{self, File};

use seedfall_harness::{CrashPoints, Overrides, Registry, Status, Sweep, Test};
use seedfall_process::Cluster;

/// Checks the file that an earlier process left, and replaces it.
fn replace_file<const SYNCS: bool>() {
    if let Ok(contents) = fs::read("state") {
        assert_eq!(contents, b"complete");
    }
    fs::write("staging", "complete").unwrap();
    if SYNCS {
        File::open("staging").unwrap().sync_all().unwrap();
    }
    fs::rename("staging", "state").unwrap();
    std::thread::sleep(std::time::Duration::from_hours(1));
}

fn create_test(main: fn()) -> Test {
    let cluster = Cluster::new().name("replace").servers(1, main);
    cluster.test().set("duration", "50ms")
}

#[test]
fn synced_replacement_passes_every_crash_point() {
    create_test(replace_file::<true>).run_crash_points();
}

#[test]
fn unsynced_replacement_fails_at_its_rename() {
    let registry = Registry::from(create_test(replace_file::<false>));
    let sweep = Sweep {
        crash_points: Some(CrashPoints {
            includes_recovery: false,
            ..CrashPoints::default()
        }),
        shrink: false,
        ..Sweep::default()
    };
    let report = sweep.run(registry.load("replace", &Overrides::default()));
    let report = report.unwrap();
    assert_eq!(report.verdict, Status::Violation, "{report}");
    // The creation, the write, the rename, and the end of the run.
    assert_eq!(report.scenarios[0].crash_points.unwrap().points, 4);
    assert!(
        report.failures[0].replay.contains("server-0:3:only-names"),
        "{report}"
    );
}
