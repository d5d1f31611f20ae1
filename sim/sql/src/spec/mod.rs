//! PostgreSQL's isolation specs, run on the model or on a real server.
//!
//! [`Spec::transcript`] runs the permutations and gives what `isolationtester` prints for them.
//! A [`Search`] runs the sessions concurrently from a seed, and checks the run for races.
//!
//! ```
//! use seedfall_sql::spec::{Search, SearchOptions, Spec, Summary};
//!
//! let spec = Spec::parse(
//!     "setup { CREATE TABLE seats (holder text) }
//!      teardown { DROP TABLE seats }
//!      session a
//!      step a { INSERT INTO seats SELECT 'a' WHERE NOT EXISTS (SELECT * FROM seats) }
//!      session b
//!      step b { INSERT INTO seats SELECT 'b' WHERE NOT EXISTS (SELECT * FROM seats) }",
//! )?;
//! let (search, mut summary) = (Search::new(spec, SearchOptions::default())?, Summary::default());
//! for seed in 0..100 {
//!     summary.add(search.run_seed(seed)?);
//! }
//! // No order of whole statements sells the seat twice, but a race inside them does.
//! assert!(!summary.into_report(&search)?.failures.is_empty());
//! # Ok::<(), seedfall_sql::spec::SpecError>(())
//! ```

mod block;
mod client;
mod connections;
mod error;
mod invariant;
mod parse;
mod permutations;
mod print;
mod remote;
mod scan;
mod search;
mod tester;

pub use connections::Connections;
pub use error::SpecError;
#[doc(hidden)]
pub use remote::{RemoteConnection, Wait, has_cycle};
pub use remote::{ScratchDatabase, ServerUrl};
pub use search::{
    Check, Failure, Finding, Report, Search, SearchOptions, SeedResult, ServerSearch, Summary,
};
pub use tester::Transcript;

use crate::Config;
use block::Block;

/// A parsed spec, whose step names all resolve.
#[derive(Debug)]
pub struct Spec {
    setups: Vec<Block>,
    teardown: Option<Block>,
    sessions: Vec<SessionSpec>,
    /// The steps of all sessions, as they were written.
    steps: Vec<StepSpec>,
    permutations: Vec<Vec<Entry>>,
}

#[derive(Debug)]
struct SessionSpec {
    name: String,
    setup: Option<Block>,
    steps: std::ops::Range<usize>,
    teardown: Option<Block>,
}

#[derive(Debug)]
struct StepSpec {
    name: String,
    session: usize,
    block: Block,
}

/// A step's entry in a permutation.
#[derive(Debug)]
struct Entry {
    step: usize,
    line: usize,
    markers: Vec<Marker>,
}

/// Delays the report that a step has completed. It never delays the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Marker {
    /// `(*)`: it is first reported as waiting.
    Waits,
    /// `(other)`: not while that step is under way.
    After { step: usize },
    /// `(other notices 2)`: not until that step's session has sent so many more notices.
    Notices { step: usize, count: u64 },
}

impl Spec {
    /// Reads a spec for the model. SQL is rejected here if its text shows it to be unsupported.
    pub fn parse(text: &str) -> Result<Spec, SpecError> {
        let spec = Spec::parse_for_server(text)?;
        let mut blocks: Vec<_> = spec.blocks().chain(&spec.teardown).collect();
        blocks.sort_by_key(|block| block.line);
        blocks.iter().try_for_each(|it| it.prepare().map(drop))?;
        Ok(spec)
    }

    /// Reads a spec whose blocks may hold any SQL.
    pub fn parse_for_server(text: &str) -> Result<Spec, SpecError> {
        let text = text.trim_start_matches('\u{feff}');
        parse::parse_spec(&text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    /// Runs the listed permutations on the model, or all of them if none is listed.
    pub fn transcript(&self, config: &Config) -> Result<Transcript, SpecError> {
        self.run_on_model(config, &[])
    }

    /// Runs the permutations on the model, and checks `invariants` after each.
    pub fn run_on_model(
        &self,
        config: &Config,
        invariants: &[String],
    ) -> Result<Transcript, SpecError> {
        let mut connections = Connections::open(config, self.connection_names().count());
        tester::run_permutations(self, &mut connections, invariants)
    }

    /// Runs the permutations in `database`, and checks `invariants` after each.
    pub fn run_on_server(
        &self,
        database: &ScratchDatabase,
        invariants: &[String],
    ) -> Result<Transcript, SpecError> {
        let mut pool = remote::RemotePool::open(database, self.connection_names())?;
        tester::run_permutations(self, &mut pool, invariants)
    }

    /// A connection for each session, then one for the setups and the teardown, then one for
    /// invariants, which the setups' settings must not affect.
    fn connection_names(&self) -> impl Iterator<Item = &str> {
        let sessions = self.sessions.iter().map(|session| &*session.name);
        sessions.chain(["control connection", "invariants"])
    }

    /// Returns every block except the spec's own teardown.
    fn blocks(&self) -> impl Iterator<Item = &Block> {
        let fixtures = self
            .sessions
            .iter()
            .flat_map(|it| it.setup.iter().chain(&it.teardown));
        let steps = self.steps.iter().map(|step| &step.block);
        self.setups.iter().chain(fixtures).chain(steps)
    }

    /// Returns a `permutation` line for these indexes into `steps`.
    fn format_permutation(&self, steps: &[usize]) -> String {
        let names = steps
            .iter()
            .map(|it| scan::quote_name(&self.steps[*it].name));
        names.fold("permutation".to_owned(), |line, name| line + " " + &name)
    }

    /// A line for each step that the listed permutations leave out, in `isolationtester`'s words.
    pub fn unused_steps(&self) -> Vec<String> {
        let mut used = vec![self.permutations.is_empty(); self.steps.len()];
        for entry in self.permutations.iter().flatten() {
            used[entry.step] = true;
        }
        let unused = self.steps.iter().zip(used).filter(|(_, used)| !used);
        let mut notes: Vec<_> = unused
            .map(|(step, _)| format!("unused step name: {}", step.name))
            .collect();
        notes.sort();
        notes
    }
}
