//! Runs and checks seeds on a real server, where sessions switch only between whole steps.
#![allow(clippy::disallowed_methods, reason = "a real server runs on real time")]

use std::collections::BTreeSet;
use std::time::Duration;

use super::checker::{Checker, SerialFindings};
use super::finding::SeedResult;
use super::history::History;
use super::mask::ColumnMask;
use super::model_search::Search;
use super::run::run_sessions;
use super::scheduler::Scheduler;
use super::serial::SerialSearch;
use super::server_target::ServerTarget;
use super::trace::Trace;
use crate::spec::error::SpecResult;
use crate::spec::remote::ScratchDatabase;

/// The search for one serial order stops after replaying this many transactions.
const MAX_REPLAYS: u64 = 2000;
/// Two replays are this far apart, so that a time that is rounded to seconds differs between them.
const REPLAY_GAP: Duration = Duration::from_millis(1010);

/// A run, under the choices that led to it.
struct KnownRun {
    alternative: usize,
    choices: Vec<(Vec<usize>, usize)>,
    result: SeedResult,
}

/// A [`Search`] on a real server.
pub struct ServerSearch<'a> {
    checker: &'a Checker,
    target: ServerTarget<'a>,
    mask: ColumnMask,
    /// The digests of failing outcomes for which `mask` is known to be complete.
    confirmed_outcomes: BTreeSet<u64>,
    known_runs: Vec<KnownRun>,
}

impl<'a> ServerSearch<'a> {
    /// Opens the connections that `search` needs in `database`.
    pub fn open(search: &'a Search, database: &'a mut ScratchDatabase) -> SpecResult<Self> {
        database.shorten_deadlock_timeout();
        Ok(ServerSearch {
            checker: &search.checker,
            target: ServerTarget::open(&search.checker.scripts.spec, database)?,
            mask: ColumnMask::default(),
            confirmed_outcomes: BTreeSet::new(),
            known_runs: Vec::new(),
        })
    }

    /// Runs the order of steps that `seed` chooses and checks it, unless an earlier seed chose it.
    pub fn run_seed(&mut self, seed: u64) -> SpecResult<SeedResult> {
        let scripts = &self.checker.scripts;
        let new_scheduler = || Scheduler::new(seed, scripts.alternatives.len(), false);
        let is_same_run = |known: &&KnownRun| {
            let (mut scheduler, mut choices) = (new_scheduler(), known.choices.iter());
            scheduler.alternative == known.alternative
                && choices.all(|(runnable, chosen)| scheduler.pick_session(runnable) == *chosen)
        };
        self.target.pool.check_interrupt()?;
        if let Some(known) = self.known_runs.iter().find(is_same_run) {
            return Ok(SeedResult {
                seed,
                ..known.result.clone()
            });
        }
        let mut trace = Trace::default();
        let mut run = run_sessions(scripts, &mut self.target, new_scheduler(), Some(&mut trace))?;
        let trace = trace.finish(&run.history.tables);
        let mut result = self.checker.check_final_state(&mut self.target, &run)?;
        let (findings, doubt) = self.check_serial_orders(&mut run.history)?;
        result.findings.splice(..0, findings);
        result.trace = result.has_failed().then_some(trace);
        (result.seed, result.doubt) = (seed, doubt);
        result.outcome_digest = run.history.digest_outcome();
        self.known_runs.push(KnownRun {
            alternative: new_scheduler().alternative,
            choices: run.choices,
            result: result.clone(),
        });
        Ok(result)
    }

    /// Checks `history`, ignoring the columns in which even two serial replays differ.
    fn check_serial_orders(&mut self, history: &mut History) -> SpecResult<SerialFindings> {
        let has_ambiguous_draws = self.target.has_ambiguous_draws;
        loop {
            self.mask.apply_to_history(history);
            let (findings, doubt) = (self.checker).check_serial_orders(
                &mut self.target,
                history,
                &self.mask,
                MAX_REPLAYS,
            )?;
            if findings.is_empty() && doubt.is_none() {
                return Ok((findings, doubt));
            }
            if self.confirmed_outcomes.insert(history.digest_outcome()) {
                let first = self.replay(history)?;
                std::thread::sleep(REPLAY_GAP);
                let second = self.replay(history)?;
                self.mask.add_differences(first, second);
            } else if has_ambiguous_draws {
                let doubt =
                    "steps that ran at once drew from one sequence, which no replay can repeat";
                return Ok((Vec::new(), Some(doubt)));
            } else {
                return Ok((findings, doubt));
            }
        }
    }

    fn replay(&mut self, history: &History) -> SpecResult<History> {
        let is_checked = |error: &_| self.checker.needs_serial_order(error);
        SerialSearch::new(
            &self.checker.scripts,
            &mut self.target,
            history,
            &self.mask,
            &is_checked,
        )
        .replay_in_end_order()
    }

    /// Runs the spec's teardown, and returns notes on what the search left unchecked.
    pub fn finish(mut self) -> SpecResult<Vec<String>> {
        self.target.clear()?;
        let scope = format!(
            "on a server, sessions switch only between steps; the seeds chose {} distinct orders",
            self.known_runs.len()
        );
        Ok([scope]
            .into_iter()
            .chain(self.mask.describe(&self.checker.scripts))
            .collect())
    }
}
