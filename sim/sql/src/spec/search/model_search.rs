//! Runs and checks one seed on the model.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::checker::{Checker, SerialFindings};
use super::finding::SeedResult;
use super::history::History;
use super::mask::ColumnMask;
use super::model_target::ModelTarget;
use super::run::{Run, run_sessions};
use super::scheduler::Scheduler;
use super::script::Scripts;
use super::trace::Trace;
use crate::Config;
use crate::spec::Spec;
use crate::spec::error::SpecResult;
use crate::spec::invariant::Invariant;

/// The search for one serial order stops after replaying this many transactions.
const MAX_REPLAYS: u64 = 1_000_000;
/// The cache is emptied once it holds this many histories.
const MAX_CACHED_HISTORIES: usize = 4096;

const CLOCK_FUNCTIONS: [&str; 7] = [
    "now",
    "current_timestamp",
    "current_date",
    "localtimestamp",
    "transaction_timestamp",
    "statement_timestamp",
    "clock_timestamp",
];
const UUID_FUNCTIONS: [&str; 2] = ["gen_random_uuid", "uuid_generate_v4"];

/// The findings for each history and its plans.
type Cache = FxHashMap<(History, Vec<(String, bool)>), SerialFindings>;

/// What a search accepts and requires.
#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    /// The settings of the model.
    pub config: Config,
    /// The SQLSTATEs that the application handles. They are counted, not reported.
    pub allowed_states: Vec<String>,
    /// Boolean queries that must hold after each run.
    pub invariants: Vec<String>,
}

/// A search for races in one spec. Any number of threads may run its seeds.
pub struct Search {
    pub(super) checker: Checker,
    config: Config,
    reads_clock: bool,
    generates_uuids: bool,
    /// A key holds all that its findings depend on, so the cache changes no result.
    cache: Mutex<Cache>,
}

impl Search {
    /// Prepares a search. It fails if the spec uses SQL whose result no serial order can repeat.
    pub fn new(spec: Spec, options: SearchOptions) -> SpecResult<Search> {
        let scripts = Scripts::new(spec)?;
        Ok(Search {
            config: options.config,
            reads_clock: scripts.mentions(&CLOCK_FUNCTIONS),
            generates_uuids: scripts.mentions(&UUID_FUNCTIONS),
            cache: Mutex::default(),
            checker: Checker {
                scripts,
                allowed_states: options.allowed_states,
                invariants: options
                    .invariants
                    .iter()
                    .map(|it| Invariant::new(it))
                    .collect(),
            },
        })
    }

    /// Runs the sessions concurrently on the model and checks the run. The result depends only on
    /// `seed`.
    pub fn run_seed(&self, seed: u64) -> SpecResult<SeedResult> {
        let (mut target, run) = self.run_on_model(seed, None)?;
        let mut result = self.checker.check_final_state(&mut target, &run)?;
        (result.seed, result.outcome_digest) = (seed, run.history.digest_outcome());
        let mut key = (run.history, result.plans.clone());
        if !self.reads_clock {
            let executions = key
                .0
                .transactions
                .iter_mut()
                .flat_map(|it| &mut it.executions);
            executions.for_each(|execution| execution.tick = 0);
        }
        let cached = self.lock_cache().get(&key).cloned();
        let (findings, doubt) = match cached {
            Some(cached) => cached,
            None => {
                let mask = ColumnMask::default();
                let findings =
                    (self.checker).check_serial_orders(&mut target, &key.0, &mask, MAX_REPLAYS)?;
                let mut cache = self.lock_cache();
                if cache.len() >= MAX_CACHED_HISTORIES {
                    cache.clear();
                }
                if !self.generates_uuids {
                    cache.insert(key, findings.clone());
                }
                findings
            }
        };
        result.findings.splice(..0, findings);
        result.doubt = doubt;
        Ok(result)
    }

    fn lock_cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `seed` again, and returns its steps and final rows.
    pub(super) fn trace_seed(&self, seed: u64) -> SpecResult<String> {
        let mut trace = Trace::default();
        let (_, run) = self.run_on_model(seed, Some(&mut trace))?;
        Ok(trace.finish(&run.history.tables))
    }

    fn run_on_model(
        &self,
        seed: u64,
        trace: Option<&mut Trace>,
    ) -> SpecResult<(ModelTarget<'_>, Run)> {
        let scripts = &self.checker.scripts;
        let mut target = ModelTarget::new(&scripts.spec, &self.config, seed);
        let scheduler = Scheduler::new(seed, scripts.alternatives.len(), true);
        let run = run_sessions(scripts, &mut target, scheduler, trace)?;
        Ok((target, run))
    }
}
