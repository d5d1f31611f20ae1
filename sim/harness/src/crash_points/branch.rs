//! Finds the points at which a run can lose power, and builds the plan for each.

use std::sync::Arc;
use std::time::Duration;

use seedfall_contract::{NodeId, Operation, Phase, Time};
use seedfall_kernel::FileOperation;
use seedfall_kernel::fs::UnsyncedChanges;
use seedfall_kernel::probes::FILE_OPERATION;

use super::address::{Crash, CrashPoint};
use crate::faults::{Fault, FaultAction, Target, Trigger};
use crate::runner::ClusterSize;
use crate::shrink::set_duration;
use crate::text::format_count;
use crate::{Case, Error, Operations, RunResult, Scenario};

/// The time from each power loss to the next boot.
const DOWNTIME: Duration = Duration::from_millis(1);
/// With a workload, a recovery is followed for at least this long unless it ends earlier.
const MIN_RECOVERY_WINDOW: Duration = Duration::from_secs(1);

/// A moment of a run at which its server can lose power.
#[derive(Clone, Copy)]
struct Point {
    time: Time,
    /// The `at` of a fault at this point.
    start_time: Time,
    /// The number of file operations from `start_time` up to this one. `None` for the last point,
    /// which is a time and not a file operation.
    skip_count: Option<u32>,
    unsynced: UnsyncedChanges,
}

/// A case that has run, and the points at which a further power loss can be added to it.
pub(crate) struct Parent {
    pub case: Case,
    pub crash_point: CrashPoint,
    points: Vec<Point>,
    /// The maximum length of a recovery.
    recovery_window: Duration,
    has_one_server: bool,
}

/// Returns the case of `seed` with only the scenario's scripted faults.
pub(crate) fn generate_baseline(
    scenario: Arc<Scenario>,
    seed: u64,
    server: NodeId,
) -> Result<Case, Error> {
    let generated = Case::generate(scenario, seed)?;
    let size = ClusterSize::of(&generated.scenario, &generated.plan)?;
    if server.is_client() || !size.contains(server) {
        let servers = format_count(size.server_count.into(), "server");
        return Err(Error::new(format!(
            "crash points need a server, and {server} is not one of the {servers} of seed {seed}"
        )));
    }
    let mut case = generated.with_plan(generated.plan.clone());
    let script = case.scenario.script.iter();
    case.plan.faults = script.map(|(fault, _)| fault.clone()).collect();
    case.plan.faults.sort_by_key(|fault| fault.at);
    case.crash_point = Some(CrashPoint::new(server));
    Ok(case)
}

impl Parent {
    /// Lists the points of `run`, which is that of the baseline `case` of `server`, from the end of
    /// the setup until the operations of the fault phase have completed.
    pub fn from_baseline(case: &Case, server: NodeId, run: &RunResult) -> Result<Parent, Error> {
        let size = ClusterSize::of(&case.scenario, &case.plan)?;
        let operations = &run.disk_record.operations;
        let iter_phase = |phase| run.history.iter().filter(move |it| it.phase == phase);
        let get_phase_end = |phase| iter_phase(phase).filter_map(get_completion_time).max();
        let end = (Time::ZERO + size.duration).max(get_phase_end(Phase::Main).unwrap_or_default());

        // A fault that starts in the microsecond of a file operation may or may not count it.
        let is_idle = |time: &Time| operations.binary_search_by_key(time, |it| it.time).is_err();
        let first_start = get_phase_end(Phase::Setup)
            .and_then(|setup_end| (setup_end.0 + 1..).map(Time).find(is_idle))
            .unwrap_or_default();
        // Each fault counts from just before the latest invocation, so that it keeps its point when
        // the shrinker removes earlier operations.
        let invocations =
            iter_phase(Phase::Main).map(|it| Time(it.invoked.time.0.saturating_sub(1)));
        let mut start_times = vec![first_start];
        start_times.extend(invocations.filter(|time| *time > first_start && is_idle(time)));
        let get_start_time =
            |time| start_times[start_times.partition_point(|start| *start <= time) - 1];

        let recovery_window = match case.scenario.model.has_requests {
            true => size.duration.max(MIN_RECOVERY_WINDOW),
            false => size.duration,
        };
        // The fault phase must outlast the recovery from the last point. Listing the operations
        // keeps the clients from starting more of them.
        let mut case = case.clone();
        case.plan.operations = Operations::Listed(run.steps.clone());
        set_duration(
            &mut case.plan,
            end.elapsed() + recovery_window + 3 * DOWNTIME,
        );
        Ok(Parent {
            case,
            crash_point: CrashPoint::new(server),
            points: list_points(operations, first_start, end, get_start_time),
            recovery_window,
            has_one_server: size.server_count == 1,
        })
    }

    /// Lists the points of the recovery in `run`, which is that of `case`, this parent's child for
    /// `crash`. Returns `None` if the server did not restart.
    pub fn derive_recovery(&self, crash: Crash, case: Case, run: &RunResult) -> Option<Parent> {
        let point = self.get_point(crash)?;
        let (boot_time, _) = self.find_restart(crash, run)?;
        let mut end = boot_time + self.recovery_window;
        // With several servers, an operation can succeed while this one is still recovering.
        if self.has_one_server {
            let later = run.history.iter().filter(|it| it.invoked.time > point.time);
            let successes = later.filter(|it| it.output().is_some());
            let times = successes.filter_map(get_completion_time);
            end = times.filter(|time| *time >= boot_time).fold(end, Time::min);
        }
        // Counting on from the first fault keeps the second in the recovery when timing changes.
        let start_time = match point.skip_count {
            Some(_) => point.start_time,
            None => Time(point.time.0 + 1),
        };
        Some(Parent {
            crash_point: case.crash_point?,
            case,
            points: list_points(&run.disk_record.operations, boot_time, end, |_| start_time),
            ..*self
        })
    }

    /// Returns the time of the boot that follows `crash` in `run`, and the digest of the disk then.
    /// Returns `None` if the power loss did not occur at its point.
    pub fn find_restart(&self, crash: Crash, run: &RunResult) -> Option<(Time, u64)> {
        let boot_time = self.get_point(crash)?.time + DOWNTIME;
        let mut boots = run.disk_record.boots.iter().copied();
        boots.find(|(time, _)| *time == boot_time)
    }

    /// Returns this case with `crash` added, or `None` if it has no such point.
    pub fn create_child(&self, crash: Crash) -> Option<Case> {
        let point = self.get_point(crash)?;
        let target = Target::Node(self.crash_point.server);
        let action = FaultAction::PowerLoss(crash.state);
        let mut case = self.case.clone();
        case.plan.faults.push(Fault {
            trigger: point.skip_count.map(|skip| Trigger {
                skip,
                ..Trigger::once(FILE_OPERATION, Duration::ZERO)
            }),
            ..Fault::new(point.start_time, action, target, DOWNTIME)
        });
        case.crash_point = Some(self.crash_point.add_crash(crash)?);
        Some(case)
    }

    /// Yields each point with each disk state.
    pub fn iter_crashes(&self, partial_count: u32) -> impl Iterator<Item = Crash> {
        (1..).zip(&self.points).flat_map(move |(number, point)| {
            let states = point.unsynced.iter_states(partial_count);
            states.map(move |state| Crash { number, state })
        })
    }

    /// Returns the number of points, of which all but the last follow a file operation.
    pub fn count_points(&self) -> usize {
        self.points.len()
    }

    fn get_point(&self, crash: Crash) -> Option<Point> {
        self.points.get(crash.number as usize - 1).copied()
    }
}

fn get_completion_time(operation: &Operation) -> Option<Time> {
    operation.completed.map(|position| position.time)
}

/// Returns a point for each of `operations` from `start` to `end`, and one just after `end`. That
/// one follows the acknowledgement of the last file operation.
fn list_points(
    operations: &[FileOperation],
    start: Time,
    end: Time,
    get_start_time: impl Fn(Time) -> Time,
) -> Vec<Point> {
    let count_before = |time| operations.partition_point(|it| it.time < time);
    let last_time = Time(end.0 + 1);
    let indexes = count_before(start)..count_before(last_time);
    let last_point = Point {
        time: last_time,
        start_time: last_time,
        skip_count: None,
        unsynced: (operations[..indexes.end].last())
            .map(|it| it.unsynced)
            .unwrap_or_default(),
    };
    let points = indexes.map(|index| {
        let FileOperation { time, unsynced } = operations[index];
        let start_time = get_start_time(time);
        Point {
            time,
            start_time,
            skip_count: Some((index - count_before(start_time)) as u32),
            unsynced,
        }
    });
    points.chain([last_point]).collect()
}
