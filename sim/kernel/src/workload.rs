//! The interface of a workload: what clients request, and how a request becomes client calls.

use seedfall_contract::client::Reply;
use seedfall_contract::{Metrics, NodeId, Request, SettingError, Settings, Time, Value};

use crate::random::Random;
use crate::run::{Run, Sample};
use crate::tasks::Tasks;

/// The size of a workload.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The number of clients.
    pub clients: u16,
    /// The number of keys. The workload uses the keys `0..keys`.
    pub keys: u64,
}

/// The context in which a [`Generator`] creates a request.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// The client that will run the request.
    pub client: NodeId,
    /// How many requests were generated for that client before.
    pub index: u64,
    /// A number that is unique within the run, including the final requests. If each write stores
    /// it, each value that is read identifies its write.
    pub unique: i64,
    /// The time at which the client became idle.
    pub now: Time,
}

/// The part of a workload that generates requests. It does not depend on the system.
///
/// A plan with listed operations never calls [`Generator::request`], so that method must not
/// change state.
pub trait Generator: 'static {
    /// Returns the workload's name in scenarios.
    fn name() -> &'static str
    where
        Self: Sized;

    /// Returns a one-line description of what the clients do.
    fn description() -> &'static str
    where
        Self: Sized;

    /// Reads the `workload` table.
    fn configure(settings: &Settings) -> Result<Self, SettingError>
    where
        Self: Sized;

    /// Returns the numbers of clients and keys.
    fn load(&self) -> Load;

    /// Returns the requests that `client-0` runs first, in order, retrying each until it succeeds.
    fn setup(&self) -> Vec<Request> {
        Vec::new()
    }

    /// Generates a client's next request.
    fn request(&self, turn: Turn, random: &mut Random) -> Request;

    /// Returns when the request starts, before the think time (`workload.think`) is added.
    fn start(&self, turn: Turn, _request: &Request, _random: &mut Random) -> Time {
        turn.now
    }

    /// Returns the final request number `turn.index`, or `None` after the last. `client-0` runs
    /// them in order after faults have healed, and generates each again until it succeeds. They
    /// prove liveness and show the final state, so they should include a write and read every key.
    fn closing(&self, turn: Turn) -> Option<Request>;

    /// Returns whether the workload can run `request`, which is from a stored or edited plan.
    fn accepts(&self, _request: &Request) -> bool {
        true
    }

    /// Adds the workload's measurements of a finished run to `metrics`.
    fn measure(&self, _run: &Run, _metrics: &mut Metrics) {}

    /// Computes time series from a finished run.
    fn series(&self, _run: &Run) -> Vec<Sample> {
        Vec::new()
    }
}

/// The part of a workload that runs requests, on any client `C` with the traits that it needs.
#[allow(async_fn_in_trait, reason = "a run has one thread")]
pub trait Workload<C>: Generator {
    /// Runs `request`. The result becomes the operation's outcome in the history.
    async fn apply(&self, client: &C, tasks: &Tasks, request: &Request) -> Reply<Value>;
}

/// The workload with no clients, for a system whose servers generate their own activity.
#[derive(Clone, Copy, Debug)]
pub struct Idle;

impl Generator for Idle {
    fn name() -> &'static str {
        "idle"
    }

    fn description() -> &'static str {
        "No clients: the servers generate their own activity"
    }

    fn configure(_: &Settings) -> Result<Idle, SettingError> {
        Ok(Idle)
    }

    fn load(&self) -> Load {
        Load {
            clients: 0,
            keys: 0,
        }
    }

    fn request(&self, _: Turn, _: &mut Random) -> Request {
        unreachable!("the idle workload has no clients")
    }

    fn closing(&self, _: Turn) -> Option<Request> {
        None
    }
}

impl<C> Workload<C> for Idle {
    async fn apply(&self, _: &C, _: &Tasks, _: &Request) -> Reply<Value> {
        unreachable!("the idle workload has no clients")
    }
}
