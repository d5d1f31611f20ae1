//! Exhaustive crash points: one run of a seed, repeated with a power loss after each file operation
//! of one server, and again after each file operation of each recovery.
//!
//! The *baseline* is the seed's run without generated faults. Each case adds one or two ordinary
//! faults to its plan, and has a [`CrashPoint`] as its name. `sweep/crash_points.rs` runs the cases.

mod address;
mod branch;

use std::sync::Arc;

pub(crate) use address::Crash;
pub use address::CrashPoint;
pub(crate) use branch::{Parent, generate_baseline};
use seedfall_contract::NodeId;
use serde::{Deserialize, Serialize};

use crate::runner::{new_run_options, run_plan};
use crate::{Case, Error, Heartbeat, RunOptions, Scenario, Workers};

/// The options of a sweep of crash points.
#[derive(Clone, Copy, Debug)]
pub struct CrashPoints {
    /// The server that loses power. The default is `server-0`.
    pub server: NodeId,
    /// The number of seeded disk states at each point, besides the fixed ones. The
    /// default is 4.
    pub partial_state_count: u32,
    /// Whether each recovery has crash points too. The default is `true`.
    pub includes_recovery: bool,
}

impl Default for CrashPoints {
    fn default() -> CrashPoints {
        CrashPoints {
            server: NodeId::server(0),
            partial_state_count: 4,
            includes_recovery: true,
        }
    }
}

/// What a sweep of crash points covered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrashPointCoverage {
    /// The number of points of the baselines at which the server lost power.
    pub points: u64,
    /// The number of points of recoveries at which it lost power again.
    pub recovery_points: u64,
    /// The sum over all points of the number of distinct disks that the server booted from.
    pub states: u64,
}

impl Case {
    /// Generates the plan of `seed` or, with a `crash_point`, the plan of that crash point of it.
    pub fn generate_at(
        scenario: impl Into<Arc<Scenario>>,
        seed: u64,
        crash_point: Option<CrashPoint>,
        workers: Workers,
    ) -> Result<Case, Error> {
        let scenario = scenario.into();
        let Some(crash_point) = crash_point else {
            return Case::generate(scenario, seed);
        };
        let job = move |heartbeat: &Heartbeat| find_case(scenario, seed, crash_point, heartbeat);
        workers.run_job(job).map_err(|failure| {
            let summary = &failure.violation.summary;
            Error::new(format!("cannot reach crash point {crash_point}: {summary}"))
        })?
    }
}

/// Runs each ancestor of `crash_point`, to find the points that it names.
fn find_case(
    scenario: Arc<Scenario>,
    seed: u64,
    crash_point: CrashPoint,
    heartbeat: &Heartbeat,
) -> Result<Case, Error> {
    let mut case = generate_baseline(scenario, seed, crash_point.server)?;
    let mut origin: Option<(Parent, Crash)> = None;
    for crash in crash_point.iter_crashes() {
        let options = RunOptions {
            disk_recording: case.get_disk_recording(),
            ..new_run_options(heartbeat)
        };
        let run = run_plan(&case.scenario, &case.plan, options)?;
        let parent = match origin {
            None => Some(Parent::from_baseline(&case, crash_point.server, &run)?),
            Some((parent, first_crash)) => parent.derive_recovery(first_crash, case, &run),
        };
        let point_count = parent.as_ref().map_or(0, Parent::count_points);
        case = (parent.as_ref().and_then(|it| it.create_child(crash))).ok_or_else(|| {
            Error::new(format!(
                "seed {seed} has no crash point {crash_point}: {} is beyond the last point, \
                 {point_count}",
                crash.number
            ))
        })?;
        origin = parent.map(|parent| (parent, crash));
    }
    Ok(case)
}
