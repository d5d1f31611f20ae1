//! The model as the target of a search.

use std::time::Duration;

use super::history::Tables;
use super::target::Target;
use crate::spec::Spec;
use crate::spec::block::Block;
use crate::spec::error::{SpecError, SpecResult};
use crate::state::State;
use crate::{AssumedPlan, Config, Engine, Response, Session, Step, TransactionStatus};

/// The simulated time between the starts of two batches.
const TICK: Duration = Duration::from_millis(1);

pub struct ModelTarget<'a> {
    spec: &'a Spec,
    config: Config,
    engine: Engine,
    sessions: Vec<Session>,
    is_replaying: bool,
}

impl<'a> ModelTarget<'a> {
    /// `seed` decides the UUIDs and the query plans, which are the same after every reset.
    pub fn new(spec: &'a Spec, config: &Config, seed: u64) -> ModelTarget<'a> {
        let config = Config {
            seed,
            ..config.clone()
        };
        ModelTarget {
            spec,
            engine: Engine::new(config.clone()),
            config,
            sessions: Vec::new(),
            is_replaying: false,
        }
    }

    fn run_alone(&mut self, session: Session, block: &Block) -> SpecResult<Response> {
        self.engine.start(session, &block.prepare()?, &[]);
        let response = self.engine.run(session);
        response.ok_or_else(|| SpecError::new(block.line, "this SQL waits for ever"))
    }
}

impl Target for ModelTarget<'_> {
    fn reset(&mut self) -> SpecResult<()> {
        if !self.sessions.is_empty() {
            self.engine = Engine::new(self.config.clone());
            self.is_replaying = true;
        }
        self.sessions = self
            .spec
            .sessions
            .iter()
            .map(|_| self.engine.open())
            .collect();
        let control = self.engine.open();
        for block in &self.spec.setups {
            block.check_setup(&self.run_alone(control, block)?)?;
        }
        self.engine.close(control);
        self.engine.set_plan_seed(self.config.seed);
        // The first call turns the detection on.
        self.get_replay_doubt();
        Ok(())
    }

    fn start(&mut self, session: usize, block: &Block, tick: u32) -> SpecResult<()> {
        self.engine
            .set_time(State::INITIAL_TIME + TICK * (tick + 1));
        self.engine
            .start(self.sessions[session], &block.prepare()?, &[]);
        Ok(())
    }

    fn run(&mut self, session: usize) -> SpecResult<Option<Response>> {
        Ok(self.engine.run(self.sessions[session]))
    }

    fn step(&mut self, session: usize) -> SpecResult<Step> {
        Ok(self.engine.step(self.sessions[session]))
    }

    fn describe_step(&self, session: usize) -> String {
        self.engine.describe(self.sessions[session])
    }

    fn is_blocked(&mut self, session: usize) -> SpecResult<bool> {
        Ok(self.engine.is_blocked(self.sessions[session]))
    }

    fn get_status(&self, session: usize) -> TransactionStatus {
        self.engine.status(self.sessions[session])
    }

    fn resolve_deadlock(&mut self, waiters: &[usize]) -> SpecResult<bool> {
        let waiters: Vec<_> = waiters.iter().map(|it| self.sessions[*it]).collect();
        Ok(waiters.iter().any(|waiter| {
            // A shorter timeout fires before the session can check for deadlock.
            match self.engine.get_wait_deadline(*waiter) {
                Some(it) if it < self.engine.deadlock_timeout(*waiter) => {
                    self.engine.expire_wait(*waiter)
                }
                _ => self.engine.check_deadlock(*waiter),
            };
            waiters.iter().any(|it| !self.engine.is_blocked(*it))
        }))
    }

    fn expire_wait(&mut self, session: usize) -> bool {
        self.engine.expire_wait(self.sessions[session])
    }

    fn take_plans(&mut self, session: usize) -> Vec<AssumedPlan> {
        self.engine.take_assumed_plans(self.sessions[session])
    }

    fn disconnect(&mut self, session: usize) -> SpecResult<()> {
        self.engine.close(self.sessions[session]);
        Ok(())
    }

    fn take_draws(&mut self, session: usize) -> SpecResult<Vec<i64>> {
        Ok(self.engine.take_draws(self.sessions[session]))
    }

    fn force_draws(&mut self, session: usize, draws: &[i64]) -> SpecResult<()> {
        self.engine.force_draws(self.sessions[session], draws);
        Ok(())
    }

    fn stop_forcing_sequences(&mut self) {
        self.engine.state.borrow_mut().forces_sequences = false;
    }

    /// A statement that waited draws again when it re-checks its row, and its replay does not.
    fn list_alternative_draws(&mut self, session: usize, forced: &[i64]) -> Vec<Vec<i64>> {
        if self.engine.take_draws(self.sessions[session]).len() >= forced.len() {
            return Vec::new();
        }
        let omit = |index| [&forced[..index], &forced[index + 1..]].concat();
        (0..forced.len()).map(omit).collect()
    }

    fn get_replay_doubt(&mut self) -> Option<&'static str> {
        (self.is_replaying && self.engine.has_limited_arbitrarily())
            .then_some("a LIMIT chooses among rows that no ORDER BY tells apart")
    }

    fn dump(&mut self) -> SpecResult<Tables> {
        Ok(self.engine.dump())
    }

    fn query(&mut self, block: &Block) -> SpecResult<Response> {
        let session = self.engine.open();
        let response = self.run_alone(session, block);
        self.engine.close(session);
        response
    }
}
