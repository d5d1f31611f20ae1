//! Shares the server's cores among its sessions, one step at a time and in turn.
//!
//! A step takes effect as it begins. Its core is then busy for its cost, which grows with the row
//! versions that it read and the locks that it examined.
//!
//! SSI's part of that cost is spent under one latch, as it is under PostgreSQL's
//! `SerializableXactHashLock`. Sessions get the latch in order, and need no core while they wait.

use std::mem::take;
use std::time::Duration;

use seedfall_contract::{NodeId, Observation, Value, micros};

use super::message::{Kind, Message, Stall};
use super::node::{Cx, Phase, Server};
use crate::{Response, Session, SqlError, SqlState, Step, TransactionStatus};

#[derive(Clone, Copy)]
pub enum Timer {
    /// Looks for transactions that have been left open.
    Sweep,
    Sample,
    StepPaid(Session),
    /// A step that had to wait for the latch is paid in two parts: this one, then `LatchPassed`.
    CoreFreed,
    LatchPassed(Session),
    StallOver(Session),
    DeadlockCheck(Session, u32),
    /// `lock_timeout` or `statement_timeout`.
    WaitTimeout(Session, u32),
}

impl From<Timer> for u64 {
    fn from(timer: Timer) -> u64 {
        let (kind, Session(session), alarm) = match timer {
            Timer::Sweep => (0, Session(0), 0),
            Timer::Sample => (1, Session(0), 0),
            Timer::StepPaid(session) => (2, session, 0),
            Timer::StallOver(session) => (3, session, 0),
            Timer::DeadlockCheck(session, alarm) => (4, session, alarm),
            Timer::CoreFreed => (5, Session(0), 0),
            Timer::LatchPassed(session) => (6, session, 0),
            Timer::WaitTimeout(session, alarm) => (7, session, alarm),
        };
        u64::from(alarm) << 32 | u64::from(session) << 3 | kind
    }
}

impl From<u64> for Timer {
    fn from(token: u64) -> Timer {
        let session = Session(token as u32 >> 3);
        match token & 7 {
            0 => Timer::Sweep,
            1 => Timer::Sample,
            2 => Timer::StepPaid(session),
            3 => Timer::StallOver(session),
            4 => Timer::DeadlockCheck(session, (token >> 32) as u32),
            5 => Timer::CoreFreed,
            6 => Timer::LatchPassed(session),
            _ => Timer::WaitTimeout(session, (token >> 32) as u32),
        }
    }
}

/// How long a step keeps a core busy, and for how much of that it holds the latch.
struct Cost {
    whole: Duration,
    latched: Duration,
}

impl Server {
    /// Lets a session run, or has it wait if it would begin one transaction too many.
    pub fn admit(&mut self, cx: &Cx, session: Session) {
        if !self.backend(session).admitted {
            if self.free_connections == 0 {
                cx.probe("transaction-queued");
                self.backend(session).phase = Phase::InLobby;
                return self.lobby.push_back(session);
            }
            self.free_connections -= 1;
            self.backend(session).admitted = true;
        }
        self.make_ready(session);
    }

    pub fn give_up_connection(&mut self, session: Session) {
        if take(&mut self.backend(session).admitted) {
            match self.lobby.pop_front() {
                Some(next) => {
                    self.backend(next).admitted = true;
                    self.make_ready(next);
                }
                None => self.free_connections += 1,
            }
        }
    }

    fn make_ready(&mut self, session: Session) {
        self.backend(session).phase = Phase::Ready;
        self.ready.push_back(session);
    }

    /// Gives each free core a session to step.
    pub fn schedule(&mut self, cx: &Cx) {
        loop {
            let woken = take(&mut self.engine.state.borrow_mut().locks.woken);
            for session in woken {
                if matches!(self.backend(session).phase, Phase::Blocked { .. }) {
                    self.make_ready(session);
                }
            }
            let Some(session) = self.ready.pop_front_if(|_| self.free_cores > 0) else {
                return self.flush_if_due(cx);
            };
            let step = self.engine.step(session);
            let client = self.backend(session).client.node;
            cx.log_for_client(
                client,
                format_args!(
                    "{}",
                    std::fmt::from_fn(|f| f.write_str(&self.engine.describe(session)))
                ),
            );
            self.report_commits(cx, client.number());
            self.backend(session).phase = Phase::OnCore(step);
            self.free_cores -= 1;
            self.charge(cx, session);
        }
    }

    /// Has a session pay for the step that it has just taken.
    fn charge(&mut self, cx: &Cx, session: Session) {
        let Cost { whole, latched } = self.cost(cx);
        let mut wait = Duration::ZERO;
        if micros(latched) > 0 {
            let now = cx.now();
            wait = self.latch_free_at - now;
            self.latch_free_at = now + wait + latched;
        }
        if wait.is_zero() {
            return cx.set_timer(whole, Timer::StepPaid(session).into());
        }
        cx.probe("latch-awaited");
        cx.set_timer(whole, Timer::CoreFreed.into());
        cx.set_timer(wait + whole, Timer::LatchPassed(session).into());
    }

    /// The cost of the work done since this was last asked.
    fn cost(&self, cx: &Cx) -> Cost {
        let (cpu, mut state) = (&self.options.cpu, self.engine.state.borrow_mut());
        let latched = take(&mut state.ssi.examined) * cpu.lock_cost_ns
            + take(&mut state.ssi.latch_turns) * cpu.latch_cost_ns;
        let unlatched = take(&mut state.claims.examined) * cpu.lock_cost_ns
            + take(&mut state.versions_read) * cpu.row_cost_ns;
        let is_slow = !cpu.slow_for.is_zero()
            && (cpu.slow_at..cpu.slow_at + cpu.slow_for).contains(&(cx.now() - self.started));
        let factor = if is_slow { cpu.slow_factor as u32 } else { 1 };
        Cost {
            whole: (cpu.step_cost + Duration::from_nanos(latched + unlatched)) * factor,
            latched: Duration::from_nanos(latched) * factor,
        }
    }

    pub fn on_alarm(&mut self, cx: &Cx, timer: Timer) {
        match timer {
            Timer::StepPaid(session) => {
                self.free_cores += 1;
                self.after_step(cx, session);
            }
            Timer::CoreFreed => self.free_cores += 1,
            Timer::LatchPassed(session) => self.after_step(cx, session),
            Timer::StallOver(session) => self.make_ready(session),
            Timer::DeadlockCheck(session, number) | Timer::WaitTimeout(session, number) => {
                let phase = self.backends[session.0 as usize]
                    .as_ref()
                    .map(|it| &it.phase);
                if matches!(phase, Some(Phase::Blocked { alarm }) if *alarm == number) {
                    match timer {
                        Timer::DeadlockCheck(..) => self.engine.check_deadlock(session),
                        _ => self.engine.expire_wait(session),
                    };
                }
            }
            Timer::Sweep => {
                self.sweep(cx);
                cx.set_timer(self.options.idle_timeout / 2, timer.into());
            }
            Timer::Sample if self.options.sample_every.is_zero() => {}
            Timer::Sample => {
                cx.sample("siread_locks", self.engine.siread_locks() as i64);
                cx.set_timer(self.options.sample_every, timer.into());
            }
        }
    }

    fn sweep(&mut self, cx: &Cx) {
        for place in 0..self.backends.len() {
            if let Some(backend) = self.backends[place].as_ref().filter(|it| it.admitted)
                && let Phase::Idle { since } = backend.phase
                && cx.now() - since >= self.options.idle_timeout
            {
                self.disconnect(cx, Session(place as u32));
            }
        }
    }

    fn after_step(&mut self, cx: &Cx, session: Session) {
        match std::mem::replace(&mut self.backend(session).phase, Phase::Ready) {
            Phase::OnCore(Step::Finished(response)) => self.answer(cx, session, response),
            _ if self.engine.is_blocked(session) => {
                self.last_alarm = self.last_alarm.wrapping_add(1);
                let alarm = self.last_alarm;
                self.backend(session).phase = Phase::Blocked { alarm };
                if let Some(timeout) = self.engine.get_wait_deadline(session) {
                    cx.set_timer(timeout, Timer::WaitTimeout(session, alarm).into());
                }
                if self.engine.state.borrow().locks.waiting(session).is_some() {
                    cx.set_timer(
                        self.engine.deadlock_timeout(session),
                        Timer::DeadlockCheck(session, alarm).into(),
                    );
                }
            }
            _ => match self.stall(cx, session) {
                Some(lasts) => {
                    let client = self.backend(session).client.node;
                    cx.log_for_client(client, format_args!("stalls for {lasts:?}"));
                    cx.set_timer(lasts, Timer::StallOver(session).into());
                }
                None => self.make_ready(session),
            },
        }
    }

    /// How long a session is put aside before its next step, because its query asked or by chance.
    fn stall(&mut self, cx: &Cx, session: Session) -> Option<Duration> {
        let asked = &mut self.backend(session).stall;
        let is_due = |stall: &mut Stall| {
            stall.after_steps = stall.after_steps.saturating_sub(1);
            stall.after_steps == 0
        };
        if let Some(stall) = asked.take_if(is_due) {
            cx.probe("session-stalled");
            return Some(stall.lasts);
        }
        let cpu = &self.options.cpu;
        let per_million = cpu.stall_chance.of(1_000_000);
        (per_million > 0 && cx.random_below(1_000_000) < per_million)
            .then(|| cx.random_duration(Duration::ZERO..=cpu.stall))
    }

    fn answer(&mut self, cx: &Cx, session: Session, response: Response) {
        if let Some(error) = &response.error {
            report_error(cx, self.backend(session).client.node, error);
        }
        let status = self.engine.status(session);
        let backend = self.backend(session);
        backend.phase = Phase::Idle { since: cx.now() };
        if backend.orphaned {
            return self.disconnect(cx, session);
        }
        cx.send(
            backend.client,
            Message(Kind::Answer(Box::new(response), status)),
        );
        if status == TransactionStatus::Idle {
            self.give_up_connection(session);
        }
    }
}

fn report_error(cx: &Cx, client: NodeId, error: &SqlError) {
    match error.state {
        SqlState::SERIALIZATION_FAILURE => cx.probe("serialization-failed"),
        SqlState::DEADLOCK_DETECTED => cx.probe("deadlock-detected"),
        SqlState::UNIQUE_VIOLATION => cx.probe("key-duplicated"),
        _ => {}
    }
    let parts = Value::list([&*client.to_string(), error.state.0, &error.message]);
    cx.observe(Observation::Custom("statement-failed", parts));
}
