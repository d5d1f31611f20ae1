//! Runs the cases of a sweep of [crash points](crate::crash_points), in three rounds for each seed:
//! the baseline, one power loss, and a second one in the recovery.

use std::collections::BTreeSet;
use std::sync::Arc;

use seedfall_contract::NodeId;

use super::collect::{Collector, JobLabel, JobOutput, select_rerun};
use super::{Accumulator, Progress, Sweep};
use crate::case::CaseId;
use crate::crash_points::{Crash, Parent, generate_baseline};
use crate::seed_result::Rerun;
use crate::workers::Job;
use crate::{
    CrashPoint, CrashPointCoverage, CrashPoints, Error, Heartbeat, Limits, Scenario, SeedRange,
    SeedResult, Shard, Status, Termination,
};

/// What the job of a case with a power loss takes from its run.
#[derive(Default)]
struct CrashOutput {
    /// The index of the case's parent, and the number of its point.
    point: (usize, u32),
    /// The digest of the disk from which the server then booted.
    disk_digest: Option<u64>,
    recovery: Option<Parent>,
}

pub(super) fn collect_results(
    sweep: &Sweep,
    options: CrashPoints,
    scenarios: &[Arc<Scenario>],
    limits: &Limits,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Collector, Error> {
    if sweep.shard != Shard::WHOLE {
        return Err(Error::new("a sweep of crash points cannot be sharded"));
    }
    let mut rounds = Rounds {
        sweep,
        options,
        limits,
        on_progress,
        collector: Collector::new(),
    };
    for scenario in scenarios {
        let mut accumulator = Accumulator::new(Arc::clone(scenario), Some(0));
        accumulator.crash_points = Some(CrashPointCoverage::default());
        rounds.collector.accumulators.push(accumulator);
    }
    for seed in SeedRange::new(sweep.start, sweep.seeds.unwrap_or(1)).iter() {
        if rounds.collector.termination != Termination::Complete {
            break;
        }
        for scenario_index in 0..scenarios.len() {
            let baseline = rounds.run_baseline(scenario_index, seed);
            let recoveries = rounds.run_crashes(scenario_index, baseline, false);
            rounds.run_crashes(scenario_index, recoveries, true);
        }
    }
    rounds.collector.finish(sweep)
}

struct Rounds<'a> {
    sweep: &'a Sweep,
    options: CrashPoints,
    limits: &'a Limits,
    on_progress: &'a mut dyn FnMut(Progress),
    collector: Collector,
}

impl Rounds<'_> {
    /// Returns the baseline of `seed` if it passed and has a file operation.
    fn run_baseline(&mut self, scenario_index: usize, seed: u64) -> Vec<Arc<Parent>> {
        self.add_planned_count(scenario_index, 1);
        let scenario = Arc::clone(&self.collector.accumulators[scenario_index].scenario);
        let server = self.options.server;
        let label = create_label(scenario_index, seed, Some(CrashPoint::new(server)));
        let job: Job<_> =
            Box::new(move |heartbeat| run_baseline_case(scenario, seed, server, heartbeat));
        let mut parents = Vec::new();
        self.collector.run_jobs(
            self.sweep,
            self.limits,
            std::iter::once((label, job)),
            self.on_progress,
            |_, _, _, parent| parents.extend(parent.map(Arc::new)),
        );
        parents
    }

    /// Runs each point of `parents` with each disk state. Returns the recoveries to crash next: one
    /// for each distinct disk of a point.
    fn run_crashes(
        &mut self,
        scenario_index: usize,
        parents: Vec<Arc<Parent>>,
        is_recovery: bool,
    ) -> Vec<Arc<Parent>> {
        let (sweep, partial_count) = (self.sweep, self.options.partial_state_count);
        let finds_recoveries = self.options.includes_recovery && !is_recovery;
        let case_counts = parents
            .iter()
            .map(|it| it.iter_crashes(partial_count).count() as u64);
        self.add_planned_count(scenario_index, case_counts.sum());
        let crashes = parents.iter().enumerate().flat_map(|(index, parent)| {
            (parent.iter_crashes(partial_count)).map(move |crash| (index, parent, crash))
        });
        let jobs = (1..)
            .zip(crashes)
            .map(|(position, (parent_index, parent, crash))| {
                let crash_point = parent.crash_point.add_crash(crash);
                let label = create_label(scenario_index, parent.case.seed, crash_point);
                let (parent, rerun) = (Arc::clone(parent), select_rerun(sweep, position));
                let job: Job<_> = Box::new(move |heartbeat| {
                    let (result, mut output) =
                        run_crash_case(&parent, crash, rerun, finds_recoveries, heartbeat)?;
                    output.point = (parent_index, crash.number);
                    Ok((result, output))
                });
                (label, job)
            });
        let (mut recoveries, mut point, mut digests) = (Vec::new(), None, BTreeSet::new());
        let on_counted = |accumulator: &mut Accumulator, _, _: &SeedResult, output: CrashOutput| {
            let coverage = accumulator.crash_points.get_or_insert_default();
            let Some(digest) = output.disk_digest else {
                return;
            };
            if point.replace(output.point) != Some(output.point) {
                digests.clear();
                coverage.points += u64::from(!is_recovery);
                coverage.recovery_points += u64::from(is_recovery);
            }
            if digests.insert(digest) {
                coverage.states += 1;
                recoveries.extend(output.recovery.map(Arc::new));
            }
        };
        (self.collector).run_jobs(sweep, self.limits, jobs, self.on_progress, on_counted);
        recoveries
    }

    fn add_planned_count(&mut self, scenario_index: usize, case_count: u64) {
        let accumulator = &mut self.collector.accumulators[scenario_index];
        *accumulator.planned_seed_count.get_or_insert(0) += case_count;
    }
}

fn create_label(scenario_index: usize, seed: u64, crash_point: Option<CrashPoint>) -> JobLabel {
    JobLabel {
        scenario_index,
        id: CaseId { seed, crash_point },
        is_fingerprint: false,
    }
}

/// Makes a passing `result` inconclusive, and with it the whole sweep.
fn mark_uncovered(result: &mut SeedResult, reason: String) {
    if result.get_status() <= Status::Inconclusive && !result.is_cancelled {
        result.inconclusive_reason.get_or_insert(reason);
        result.has_unknown_verdict = true;
        result.totals.inconclusive = 1;
    }
}

fn run_baseline_case(
    scenario: Arc<Scenario>,
    seed: u64,
    server: NodeId,
    heartbeat: &Heartbeat,
) -> JobOutput<Option<Parent>> {
    let case = generate_baseline(scenario, seed, server)?;
    let (mut result, run) = SeedResult::run(&case, Rerun::WithMessages, false, heartbeat, None)?;
    let parent = Parent::from_baseline(&case, server, &run)?;
    if result.get_status() == Status::Pass && parent.count_points() > 1 {
        return Ok((result, Some(parent)));
    }
    let reason = format!("{server} has no file operation in the fault phase");
    mark_uncovered(&mut result, reason);
    Ok((result, None))
}

fn run_crash_case(
    parent: &Parent,
    crash: Crash,
    rerun: Rerun,
    finds_recovery: bool,
    heartbeat: &Heartbeat,
) -> JobOutput<CrashOutput> {
    let case = (parent.create_child(crash)).expect("a parent lists only its own points");
    let (mut result, run) = SeedResult::run(&case, rerun, false, heartbeat, None)?;
    let disk_digest = parent.find_restart(crash, &run).map(|(_, digest)| digest);
    if disk_digest.is_none() {
        let reason = "the power loss did not occur at its point".to_owned();
        mark_uncovered(&mut result, reason);
    }
    let output = CrashOutput {
        disk_digest,
        recovery: (finds_recovery && result.failure.is_none())
            .then(|| parent.derive_recovery(crash, case, &run))
            .flatten(),
        ..CrashOutput::default()
    };
    Ok((result, output))
}
