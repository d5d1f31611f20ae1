//! What a search needs from the database that it runs on.

use super::history::Tables;
use crate::spec::block::Block;
use crate::spec::error::SpecResult;
use crate::{AssumedPlan, Response, Step, TransactionStatus};

/// The model or a real server. Sessions are numbered as in the spec.
pub trait Target {
    /// Returns to the state after the spec's setups, with every session idle.
    fn reset(&mut self) -> SpecResult<()>;

    /// Sends `block` on an idle session, as the batch with this `tick`.
    fn start(&mut self, session: usize, block: &Block, tick: u32) -> SpecResult<()>;

    /// Runs a started session until it finishes, or returns `None` once it is blocked.
    fn run(&mut self, session: usize) -> SpecResult<Option<Response>>;

    /// Advances a started session by the smallest step that the target has.
    fn step(&mut self, session: usize) -> SpecResult<Step> {
        Ok(self.run(session)?.map_or(Step::Blocked, Step::Finished))
    }

    /// Describes the session's last step.
    fn describe_step(&self, _session: usize) -> String {
        String::new()
    }

    fn is_blocked(&mut self, session: usize) -> SpecResult<bool>;

    fn get_status(&self, session: usize) -> TransactionStatus;

    /// Runs the deadlock checks of `waiters`, in order, until one is unblocked. Returns whether one is.
    fn resolve_deadlock(&mut self, waiters: &[usize]) -> SpecResult<bool>;

    /// Fires the lock or statement timeout of a blocked session. Returns whether it had one.
    fn expire_wait(&mut self, _session: usize) -> bool {
        false
    }

    /// Returns the plans that were assumed for the session's last batch.
    fn take_plans(&mut self, _session: usize) -> Vec<AssumedPlan> {
        Vec::new()
    }

    /// Rolls back the session's transaction and releases its advisory locks.
    fn disconnect(&mut self, session: usize) -> SpecResult<()>;

    /// Returns what a replay of the session's last batch needs to get the same sequence values.
    fn take_draws(&mut self, session: usize) -> SpecResult<Vec<i64>>;

    /// Makes the session's next batch get the values of `draws`.
    fn force_draws(&mut self, session: usize, draws: &[i64]) -> SpecResult<()>;

    /// Until the next reset, lets sequences give their own values despite `force_draws`.
    fn stop_forcing_sequences(&mut self);

    /// After a batch was replayed with `forced`, returns other draws that could reproduce it.
    fn list_alternative_draws(&mut self, session: usize, forced: &[i64]) -> Vec<Vec<i64>>;

    /// Returns why the replays since the last reset may differ from a run that had no race.
    fn get_replay_doubt(&mut self) -> Option<&'static str> {
        None
    }

    /// Returns the committed rows of every table.
    fn dump(&mut self) -> SpecResult<Tables>;

    /// Runs `block` on a connection of its own, after every session has disconnected.
    fn query(&mut self, block: &Block) -> SpecResult<Response>;
}
