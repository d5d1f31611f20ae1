//! An engine as a client with several connections sees it: SQL is sent, and time passes.
//!
//! Between calls nothing can run: every connection is idle, answered, or waiting for a lock.

use std::time::Duration;

use seedfall_kernel::Random;

use crate::{Config, Engine, Prepared, Response, Session, Step};

/// Numbered connections to a database of their own.
pub struct Connections {
    engine: Engine,
    sessions: Vec<Session>,
    responses: Vec<Option<Response>>,
    /// The connections that are running SQL, the one that has waited timeout first.
    busy: Vec<Busy>,
    now: Duration,
    races: Option<Random>,
}

struct Busy {
    connection: usize,
    /// The engine's number for its latest wait.
    wait: Option<u64>,
    /// When that wait's one deadlock check is due, unless it has been made.
    check: Option<Duration>,
}

impl Connections {
    /// Connections to an empty database. When several are woken at once they run in the order in
    /// which they began to wait, each as far as it can.
    pub fn open(config: &Config, count: usize) -> Connections {
        // Autovacuum would not run in the time that a permutation takes.
        let mut engine = Engine::new(Config {
            vacuum_threshold: u32::MAX,
            ..config.clone()
        });
        Connections {
            sessions: (0..count).map(|_| engine.open()).collect(),
            engine,
            responses: vec![None; count],
            busy: Vec::new(),
            now: Duration::ZERO,
            races: None,
        }
    }

    /// Has connections that can run at once race instead, step by step, as a seed decides.
    pub fn race(&mut self, seed: u64) {
        self.races = Some(Random::new(seed, "wakeups", 0));
    }

    /// Has `seed` choose among the plans that PostgreSQL could choose for each statement.
    pub fn set_plan_seed(&mut self, seed: u64) {
        self.engine.set_plan_seed(seed);
    }

    /// Sends SQL on an idle connection. It, and whatever it wakes, runs as far as it can.
    pub fn send(&mut self, connection: usize, sql: &Prepared) {
        self.engine.start(self.sessions[connection], sql, &[]);
        self.busy.insert(
            0,
            Busy {
                connection,
                wait: None,
                check: None,
            },
        );
        self.settle();
    }

    /// The answer to what was sent, once it has come. Taking it leaves the connection idle.
    pub fn response(&mut self, connection: usize) -> &mut Option<Response> {
        &mut self.responses[connection]
    }

    /// Lets time pass until the connection is answered, or for `timeout`. Returns whether it was.
    pub fn wait(&mut self, connection: usize, timeout: Duration) -> bool {
        let deadline = self.now + timeout;
        while self.responses[connection].is_none() {
            let events = (0..self.busy.len()).flat_map(|index| {
                let timeout = self
                    .engine
                    .get_wait_deadline(self.sessions[self.busy[index].connection]);
                let check = self.busy[index].check.map(|time| (time, index, true));
                check
                    .into_iter()
                    .chain(timeout.map(|it| (self.now + it, index, false)))
            });
            let next_event = events.filter(|it| it.0 <= deadline).min_by_key(|it| it.0);
            let time = next_event.map_or(deadline, |it| it.0);
            self.engine.advance_time(time - self.now);
            self.now = time;
            let Some((_, index, is_deadlock_check)) = next_event else {
                return false;
            };
            let session = self.sessions[self.busy[index].connection];
            if is_deadlock_check {
                self.busy[index].check = None;
                self.engine.check_deadlock(session);
            } else {
                self.engine.expire_wait(session);
            }
            self.settle();
        }
        true
    }

    /// Cancels the statement that a connection is waiting in.
    pub fn cancel(&mut self, connection: usize) {
        self.engine.cancel(self.sessions[connection]);
        self.settle();
    }

    /// Keeps the cost of a permutation from growing with the number before it.
    pub(super) fn forget_dropped(&mut self) {
        self.engine.forget_dropped();
    }

    fn settle(&mut self) {
        while let Some(index) = self.next_to_run() {
            let session = self.sessions[self.busy[index].connection];
            let response = match &mut self.races {
                None => self.engine.run(session),
                Some(random) => {
                    (0..random.magnitude(1..=32)).find_map(|_| match self.engine.step(session) {
                        Step::Finished(response) => Some(response),
                        Step::Progressed | Step::Blocked => None,
                    })
                }
            };
            let wait = Some(self.engine.wait_number(session));
            if let Some(response) = response {
                self.responses[self.busy.remove(index).connection] = Some(response);
            } else if self.engine.is_blocked(session) && self.busy[index].wait != wait {
                let check = Some(self.now + self.engine.deadlock_timeout(session));
                let waiter = Busy {
                    wait,
                    check,
                    ..self.busy.remove(index)
                };
                self.busy.push(waiter);
            }
        }
    }

    fn next_to_run(&mut self) -> Option<usize> {
        let mut runnable = (0..self.busy.len()).filter(|&index| {
            !self
                .engine
                .is_blocked(self.sessions[self.busy[index].connection])
        });
        let skipped_count = match &mut self.races {
            Some(random) => random.below(runnable.clone().count() as u64),
            None => 0,
        };
        runnable.nth(skipped_count as usize)
    }
}
