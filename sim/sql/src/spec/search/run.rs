//! One concurrent run of the sessions.

use super::history::{Execution, History, StatementResult, Transaction, TransactionEnd};
use super::scheduler::Scheduler;
use super::script::{Batch, Origin, Scripts};
use super::target::Target;
use super::trace::Trace;
use crate::spec::error::{SpecError, SpecResult};
use crate::spec::invariant::is_invalid_sql;
use crate::{Response, Step, TransactionStatus};

/// A wait that has a timeout reaches it with a probability of one in this many.
const TIMEOUT_PERIOD: u64 = 4;

#[derive(Default)]
pub struct Run {
    pub history: History,
    /// The steps in the order in which they started, if `isolationtester` can repeat the run.
    pub permutation: Option<Vec<usize>>,
    /// In a run of whole steps, the runnable sessions and the chosen one at each choice.
    pub choices: Vec<(Vec<usize>, usize)>,
    /// Each plan that the seed chose, with its step, and whether it is the default.
    pub plans: Vec<(String, bool)>,
    pub switch_count: usize,
    /// A session ran while another was inside a transaction.
    pub has_overlap: bool,
    /// A session resumed after another had run.
    pub is_interleaved: bool,
}

struct SessionProgress<'a> {
    /// The batch that is running or next, and those after it.
    batches: &'a [usize],
    /// The tick at which the running batch started.
    start_tick: Option<u32>,
    /// The finished batches of the current transaction.
    executions: Vec<Execution>,
    predecessor_count: usize,
    was_scheduled: bool,
    is_connected: bool,
}

struct Runner<'a> {
    scripts: &'a Scripts,
    target: &'a mut dyn Target,
    scheduler: Scheduler,
    trace: Option<&'a mut Trace>,
    sessions: Vec<SessionProgress<'a>>,
    next_tick: u32,
    run: Run,
}

/// Resets `target` and runs the sessions on it, in the order that `scheduler` chooses.
pub fn run_sessions<'a>(
    scripts: &'a Scripts,
    target: &'a mut dyn Target,
    scheduler: Scheduler,
    trace: Option<&'a mut Trace>,
) -> SpecResult<Run> {
    target.reset()?;
    let sessions = scripts.alternatives[scheduler.alternative].iter();
    let sessions = sessions.map(|batches| SessionProgress {
        batches,
        start_tick: None,
        executions: Vec::new(),
        predecessor_count: 0,
        was_scheduled: false,
        is_connected: true,
    });
    let mut runner = Runner {
        scripts,
        target,
        scheduler,
        trace,
        sessions: sessions.collect(),
        next_tick: 0,
        run: Run::default(),
    };
    runner.run_setups()?;
    match runner.scheduler.uses_whole_steps {
        true => runner.interleave_whole_steps()?,
        false => runner.interleave_engine_steps()?,
    }
    runner.run.history.tables = runner.target.dump()?;
    runner.run.plans.sort();
    runner.run.plans.dedup();
    Ok(runner.run)
}

impl<'a> Runner<'a> {
    fn get_batch(&self, session: usize) -> Option<&'a Batch> {
        let index = self.sessions[session].batches.first()?;
        Some(&self.scripts.batches[*index])
    }

    /// The sessions' setups run one after another, as they do before a permutation.
    fn run_setups(&mut self) -> SpecResult<()> {
        for session in 0..self.sessions.len() {
            let has_setup = self
                .get_batch(session)
                .is_some_and(|it| it.origin == Origin::Setup);
            if has_setup && !self.run_whole_step(session)? {
                return Err(self.build_stall_error(session));
            }
        }
        Ok(())
    }

    /// Lets a session be preempted between a statement's snapshot, its locks and its writes.
    fn interleave_engine_steps(&mut self) -> SpecResult<()> {
        let (mut runnable, mut waiters) = (Vec::new(), Vec::new());
        loop {
            for session in 0..self.sessions.len() {
                if self.sessions[session].batches.is_empty() {
                    self.disconnect(session)?;
                }
            }
            runnable.clear();
            waiters.clear();
            for (session, progress) in self.sessions.iter().enumerate() {
                if progress.start_tick.is_some() && self.target.is_blocked(session)? {
                    waiters.push(session);
                } else if progress.is_connected {
                    runnable.push(session);
                }
            }
            if runnable.is_empty() {
                if waiters.is_empty() {
                    return Ok(());
                }
                // Any waiter's timer may fire first, so any member of a cycle may be its victim.
                self.scheduler.random.shuffle(&mut waiters);
                if !self.target.resolve_deadlock(&waiters)? {
                    return Err(self.build_stall_error(waiters[0]));
                }
                continue;
            }
            let session = self.pick_session(&runnable);
            self.start_batch(session)?;
            let step = self.target.step(session)?;
            let times_out = step == Step::Blocked && self.scheduler.random.one_in(TIMEOUT_PERIOD);
            self.record_step(session, step)?;
            if times_out {
                self.target.expire_wait(session);
            }
        }
    }

    /// Runs as `isolationtester` does: a step runs until it ends or blocks, waiters resume in order,
    /// and teardowns come last.
    fn interleave_whole_steps(&mut self) -> SpecResult<()> {
        let (mut waiters, mut permutation) = (Vec::new(), Some(Vec::new()));
        loop {
            self.resume_waiters(&mut waiters)?;
            let mut idle = (0..self.sessions.len())
                .filter(|it| self.sessions[*it].is_connected && !waiters.contains(it));
            let get_step = |session| match self.get_batch(session)?.origin {
                Origin::Step(step) => Some(step),
                Origin::Setup | Origin::Teardown => None,
            };
            let runnable: Vec<_> = idle.clone().filter(|it| get_step(*it).is_some()).collect();
            let (next_steps, first_idle): (Vec<_>, _) = (
                (0..self.sessions.len()).map(get_step).collect(),
                idle.next(),
            );
            let session = if !runnable.is_empty() {
                let session = self.pick_session(&runnable);
                permutation
                    .iter_mut()
                    .for_each(|it| it.extend(next_steps[session]));
                self.run.choices.push((runnable, session));
                session
            } else if !waiters.is_empty() && self.target.resolve_deadlock(&waiters)? {
                continue;
            } else if let Some(session) = first_idle {
                // `isolationtester` would wait for these instead.
                permutation.take_if(|_| !waiters.is_empty());
                session
            } else if let Some(waiter) = waiters.first() {
                return Err(self.build_stall_error(*waiter));
            } else {
                self.run.permutation = permutation;
                return Ok(());
            };
            if self.sessions[session].batches.is_empty() {
                self.disconnect(session)?;
            } else if !self.run_whole_step(session)? {
                waiters.push(session);
            }
        }
    }

    /// Runs each of `waiters` that is unblocked, until all that remain are blocked.
    fn resume_waiters(&mut self, waiters: &mut Vec<usize>) -> SpecResult<()> {
        let mut index = 0;
        while let Some(&session) = waiters.get(index) {
            if self.target.is_blocked(session)? {
                index += 1;
                continue;
            }
            waiters.remove(std::mem::take(&mut index));
            if !self.run_whole_step(session)? {
                waiters.push(session);
            }
        }
        Ok(())
    }

    /// Runs the rest of the session's current step. Returns `false` if it blocks.
    fn run_whole_step(&mut self, session: usize) -> SpecResult<bool> {
        let remaining_count = self.get_batch(session).map_or(0, |it| it.remaining_count);
        let count_after_step = self.sessions[session].batches.len() - remaining_count - 1;
        while self.sessions[session].batches.len() > count_after_step {
            self.start_batch(session)?;
            let response = self.target.run(session)?;
            let is_blocked = response.is_none();
            self.record_step(session, response.map_or(Step::Blocked, Step::Finished))?;
            if is_blocked {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn pick_session(&mut self, runnable: &[usize]) -> usize {
        let previous = self.scheduler.current;
        let session = self.scheduler.pick_session(runnable);
        if previous != Some(session) {
            self.run.switch_count += 1;
            self.run.is_interleaved |=
                std::mem::replace(&mut self.sessions[session].was_scheduled, true);
            let mut others = self
                .sessions
                .iter()
                .enumerate()
                .filter(|(it, _)| *it != session);
            self.run.has_overlap |= others.any(|(_, it)| {
                it.was_scheduled && (it.start_tick.is_some() || !it.executions.is_empty())
            });
        }
        session
    }

    /// Sends the session's next batch, unless one is running.
    fn start_batch(&mut self, session: usize) -> SpecResult<()> {
        let progress = &mut self.sessions[session];
        if progress.start_tick.is_none() {
            let batch = &self.scripts.batches[progress.batches[0]];
            self.target.start(session, &batch.block, self.next_tick)?;
            if progress.executions.is_empty() {
                progress.predecessor_count = self.run.history.transactions.len();
            }
            progress.start_tick = Some(self.next_tick);
            self.next_tick += 1;
        }
        Ok(())
    }

    fn record_step(&mut self, session: usize, step: Step) -> SpecResult<()> {
        if let Some(trace) = &mut self.trace {
            let (batch, action) = (
                self.sessions[session].batches[0],
                self.target.describe_step(session),
            );
            trace.record_step(self.scripts, session, batch, &step, action);
        }
        match step {
            Step::Finished(response) => self.finish_batch(session, response),
            Step::Progressed | Step::Blocked => Ok(()),
        }
    }

    fn finish_batch(&mut self, session: usize, response: Response) -> SpecResult<()> {
        let progress = &mut self.sessions[session];
        let index = progress.batches[0];
        let batch = &self.scripts.batches[index];
        check_response(batch, &response)?;
        for plan in self.target.take_plans(session) {
            let suffix = if plan.is_default {
                ""
            } else {
                " (not the default)"
            };
            let description = format!("step {}: {}{suffix}", batch.label, plan.description);
            self.run.plans.push((description, plan.is_default));
        }
        let (results, error) = StatementResult::convert_all(response);
        let skipped_count = error.as_ref().map_or(0, |_| batch.remaining_count);
        progress.batches = &progress.batches[1 + skipped_count..];
        let has_ended_block = batch.ends_transaction && error.is_none();
        let is_aborted = error.is_some()
            || (has_ended_block && results.last().is_some_and(|it| it.command == "ROLLBACK"));
        progress.executions.push(Execution {
            batch: index,
            tick: progress.start_tick.take().unwrap_or_default(),
            draws: self.target.take_draws(session)?,
            results,
            error,
        });
        // COMMIT AND CHAIN ends a transaction, and leaves the session in the next.
        if has_ended_block || self.target.get_status(session) == TransactionStatus::Idle {
            let end = if is_aborted {
                TransactionEnd::Aborted
            } else {
                TransactionEnd::Committed
            };
            self.end_transaction(session, end);
        }
        Ok(())
    }

    fn end_transaction(&mut self, session: usize, end: TransactionEnd) {
        let executions = std::mem::take(&mut self.sessions[session].executions);
        if !executions.is_empty() {
            self.run.history.transactions.push(Transaction {
                session,
                executions,
                end,
                predecessor_count: self.sessions[session].predecessor_count,
            });
        }
    }

    fn disconnect(&mut self, session: usize) -> SpecResult<()> {
        if !std::mem::take(&mut self.sessions[session].is_connected) {
            return Ok(());
        }
        let end = match self.target.get_status(session) {
            TransactionStatus::Failed => TransactionEnd::Aborted,
            _ => TransactionEnd::LeftOpen,
        };
        self.end_transaction(session, end);
        self.target.disconnect(session)
    }

    fn build_stall_error(&self, session: usize) -> SpecError {
        let batch = &self.scripts.batches[self.sessions[session].batches[0]];
        SpecError::new(
            batch.block.line,
            format!("step `{}` waits for ever", batch.label),
        )
    }
}

/// Fails if `response` shows a mistake in the spec, which no seed could avoid.
fn check_response(batch: &Batch, response: &Response) -> SpecResult<()> {
    let block = &batch.block;
    match batch.origin {
        Origin::Setup => block.check_setup(response)?,
        _ => block.check_supported(response)?,
    }
    if response
        .results
        .iter()
        .any(|it| it.command == "PREPARE TRANSACTION")
    {
        return Err(SpecError::new(
            block.line,
            "a search cannot check PREPARE TRANSACTION",
        ));
    }
    match &response.error {
        Some(error) if is_invalid_sql(error.state) => {
            Err(block.locate_error(response, format!("ERROR:  {error}")))
        }
        _ => Ok(()),
    }
}
