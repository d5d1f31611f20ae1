//! Runs small programs as clusters, and checks the verdicts.
#![cfg(supported)]
#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "the programs under test use `std` freely"
)]

mod bugs;
mod crash_points;
mod disk_image;
mod engine;
mod failures;
mod file_conformance;
mod files;
mod half_open;
mod instrument;
mod isolation;
mod network;
mod queue;
mod socket_conformance;
mod threads;
mod workloads;

use std::panic::{AssertUnwindSafe, catch_unwind};

use seedfall_harness::Test;
use seedfall_process::Cluster;

/// Returns the test of a cluster whose only node is a client that runs `main`, with no faults.
fn test_client(main: fn()) -> Test {
    Cluster::new()
        .clients(1, main)
        .test()
        .set("faults.kinds", "[]")
}

/// Runs `test`, and checks that it fails with a report that contains each of `expected`.
#[track_caller]
fn assert_fails(test: Test, expected: &[&str]) -> String {
    let payload = catch_unwind(AssertUnwindSafe(|| test.run())).expect_err("the test passed");
    let report = *payload.downcast::<String>().expect("a report is text");
    for text in expected {
        assert!(report.contains(text), "no {text:?} in:\n{report}");
    }
    report
}
