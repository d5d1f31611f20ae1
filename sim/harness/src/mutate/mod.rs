//! Mutation testing: enables each mutation in turn, and searches for a seed that catches it.

mod baseline;
mod coverage;
mod parents;
mod pins;
mod scheduler;
mod search;
mod selector;

use std::collections::BTreeSet;
use std::time::Duration;

pub use pins::pin_catches;
pub(crate) use pins::{find_best_pin, find_catch};
pub use search::{Catch, MutationSearch, SearchOutcome};

use crate::report::{Commands, format_title};
use crate::scenario::build::build_all;
use crate::scenario::draft::Draft;
use crate::{
    Assignment, Error, MutationEntry, Overrides, Progress, Registry, Scenario, Status, SweepReport,
    Workers,
};

/// The options of mutation testing.
#[derive(Clone, Debug, Default)]
pub struct Mutate {
    /// The names of the mutations. An empty list means all.
    pub mutations: Vec<String>,
    /// The scenarios to search. An empty list means every test scenario that has the mutation.
    pub scenarios: Vec<String>,
    /// The keys to set in those scenarios.
    pub set: Vec<Assignment>,
    /// The first seed.
    pub start: u64,
    /// The wall time to search for each mutation. A search that runs out of it is inconclusive.
    pub budget: Option<Duration>,
    /// The number of events to simulate for each mutation. With no `budget` or `seeds` either, the
    /// default is [`Mutate::DEFAULT_MAX_EVENTS`].
    pub max_events: Option<u64>,
    /// The maximum number of seeds for each mutation.
    pub seeds: Option<u64>,
    /// Whether only client-visible violations, including liveness, count as a catch.
    pub black_box: bool,
    /// The worker pool's configuration.
    pub workers: Workers,
    /// Formats the commands in the report.
    pub commands: Commands,
}

impl Mutate {
    /// The default limit of a search. It does not depend on the machine's speed or load.
    pub const DEFAULT_MAX_EVENTS: u64 = 200_000_000;

    /// Sweeps the scenarios without mutations, and then searches for each mutation.
    pub fn run(self, registry: &Registry) -> Result<MutateReport, Error> {
        self.run_with_progress(registry, &mut |_| {})
    }

    /// Runs, and calls `on_progress` after each seed.
    pub fn run_with_progress(
        self,
        registry: &Registry,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<MutateReport, Error> {
        let (entries, scenarios) = self.load(registry)?;
        let (baseline_report, baseline) =
            baseline::run_baseline(&self, scenarios, entries.len(), on_progress)?;
        let searches = (entries.into_iter())
            .map(|entry| MutationSearch::run(&self, entry, &baseline, on_progress))
            .collect::<Result<_, _>>()?;
        let mut report = MutateReport {
            options: self,
            baseline: baseline_report,
            searches,
            checker_searches: Vec::new(),
        };
        if report.options.mutations.is_empty() {
            coverage::search_checker_catches(&mut report, &baseline, on_progress)?;
        }
        Ok(report)
    }

    fn get_event_limit(&self) -> u64 {
        match (self.max_events, self.budget, self.seeds) {
            (Some(max_events), ..) => max_events,
            (None, None, None) => Mutate::DEFAULT_MAX_EVENTS,
            _ => u64::MAX,
        }
    }

    /// Returns the selected mutations, and the scenarios that have any of them.
    fn load(&self, registry: &Registry) -> Result<(Vec<MutationEntry>, Vec<Scenario>), Error> {
        let mut drafts = Draft::resolve_all(&registry.sources, &self.scenarios)?;
        let available = registry.list_mutations_of(&drafts)?;
        let mut entries = if self.mutations.is_empty() {
            available.clone()
        } else {
            Vec::new()
        };
        for name in &self.mutations {
            let mut selected = MutationEntry::select(&available, name)?;
            selected.retain(|entry| !entries.contains(entry));
            entries.extend(selected);
        }
        drafts.retain(|draft| registry.has_any_mutation(draft, &entries));
        let overrides = Overrides {
            mutation: None,
            set: self.set.clone(),
            black_box: self.black_box,
        };
        let mut scenarios = build_all(registry, drafts, &overrides)?;
        if let Some(mutated) = scenarios.iter().find(|it| it.mutation.is_some()) {
            let title = format_title(&mutated.name, mutated.mutation);
            return Err(Error::new(format!(
                "{title} cannot be searched: it already enables a mutation"
            )));
        }
        scenarios.retain(|scenario| !self.black_box || !scenario.checkers.is_empty());
        if self.mutations.is_empty() && !self.scenarios.is_empty() {
            entries.retain(|entry| scenarios.iter().any(|it| entry.applies_to(it)));
        }
        Ok((entries, scenarios))
    }
}

/// The result of mutation testing.
#[must_use = "the mutations were caught only if its status says so"]
pub struct MutateReport {
    /// The options.
    pub options: Mutate,
    /// The sweep without mutations. A scenario that failed in it was not searched.
    pub baseline: SweepReport,
    /// The search for each mutation.
    pub searches: Vec<MutationSearch>,
    /// Short searches with a single checker, for the checkers that no catch of `searches` fails.
    checker_searches: Vec<MutationSearch>,
}

impl MutateReport {
    /// Returns a pass if no baseline seed failed and every mutation was caught. The baseline may be
    /// inconclusive, because it is short and each catch has a passing control run.
    pub fn get_status(&self) -> Status {
        let baseline = match self.baseline.verdict {
            Status::Inconclusive if !self.searches.is_empty() => Status::Pass,
            verdict => verdict,
        };
        self.searches
            .iter()
            .map(MutationSearch::get_status)
            .fold(baseline, Status::max)
    }

    /// Lists the scenarios' checkers that no catch fails, so that nothing shows that they can fail.
    pub fn list_never_failed_checkers(&self) -> BTreeSet<&str> {
        let catches = || self.iter_all_searches().flat_map(|search| &search.catch);
        (self
            .baseline
            .scenarios
            .iter()
            .flat_map(|report| &report.require.checkers))
        .map(String::as_str)
        .filter(|name| !catches().any(|catch| catch.failed_checkers.contains(name)))
        .collect()
    }

    /// Returns the CPU time of the baseline and of every search.
    pub fn sum_cpu_time(&self) -> Duration {
        let search_times = self.iter_all_searches().map(|it| it.cpu_time);
        self.baseline.cpu_time + search_times.sum::<Duration>()
    }

    fn iter_all_searches(&self) -> impl Iterator<Item = &MutationSearch> {
        self.searches.iter().chain(&self.checker_searches)
    }
}
