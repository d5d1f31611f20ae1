//! The engine as its drivers see it. It has no clock and no randomness: the order of steps and of
//! deadlock checks is all the driver's.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use seedfall_kernel::Random;

use crate::execute::{Action, Backend, build_deadlock_error};
use crate::locking::{Hold, Tag};
use crate::state::{Hooks, State};
use crate::storage::{NO_XID, Status, View};
use crate::{Config, Datum, Prepared, Response, SqlError};

/// A connection to an [`Engine`]. They are numbered from zero, and a closed one's number is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Session(pub u32);

/// What one step of a session came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// It did something, and has more to do.
    Progressed,
    /// It waits for a lock. Stepping it again is harmless.
    Blocked,
    /// The SQL has run, and the session is idle.
    Finished(Response),
}

/// Where a session stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    /// Outside a transaction block.
    Idle,
    /// Inside one.
    Open,
    /// Inside one that has failed.
    Failed,
}

/// The plan that a statement ran with, where PostgreSQL could choose another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AssumedPlan {
    /// Its scans and joins, outermost first, such as `sequential scan of seats`.
    pub description: String,
    /// It is the plan that runs when no plan seed is set.
    pub is_default: bool,
}

/// Chooses plans as a function of a seed. Half of the seeds keep every default plan.
struct PlanSeed {
    seed: u64,
    keeps_defaults: bool,
}

impl Hooks for PlanSeed {
    fn choose_plan(&self, description: &str) -> Option<u64> {
        let stream = crc32fast::hash(description.as_bytes()).into();
        Some(if self.keeps_defaults {
            0
        } else {
            Random::new(self.seed, "sql-plan", stream).bits()
        })
    }
}

type Running = Pin<Box<dyn Future<Output = Response>>>;

/// One database server. Making one is cheap.
///
/// ```
/// use seedfall_sql::{Config, Engine, SqlState, prepare};
///
/// let mut engine = Engine::new(Config::default());
/// let (first, second) = (engine.open(), engine.open());
/// let mut run = |session, sql| {
///     engine.start(session, &prepare(sql).unwrap(), &[]);
///     engine.run(session)
/// };
/// run(first, "CREATE TABLE seats (seat int PRIMARY KEY)");
/// run(first, "BEGIN; INSERT INTO seats VALUES (7)");
/// assert_eq!(run(second, "INSERT INTO seats VALUES (7)"), None, "it waits");
/// run(first, "COMMIT");
/// let error = engine.run(second).unwrap().error.unwrap();
/// assert_eq!(error.state, SqlState::UNIQUE_VIOLATION);
/// ```
///
/// # Panics
///
/// Its methods panic if given a session that is not open.
pub struct Engine {
    pub(crate) state: Rc<RefCell<State>>,
    running: Vec<Option<Running>>,
}

impl Engine {
    /// An empty database.
    pub fn new(config: Config) -> Engine {
        Engine {
            state: Rc::new(RefCell::new(State::new(config))),
            running: Vec::new(),
        }
    }

    /// Opens a connection.
    pub fn open(&mut self) -> Session {
        let session = self.state.borrow_mut().open();
        if self.running.len() <= session.0 as usize {
            self.running.push(None);
        }
        session
    }

    /// Drops a connection. Its transaction is rolled back, unless it is too late for that.
    pub fn close(&mut self, session: Session) {
        self.running[session.0 as usize] = None;
        let mut state = self.state.borrow_mut();
        let outcome = if state.transaction(session).committing {
            Status::Committed
        } else {
            Status::Aborted
        };
        state.locks.stop_waiting(session);
        state.end(session, outcome);
        state.release(session, outcome);
        state.locks.release_all(session, Hold::Session);
        state.locks.woken.retain(|it| *it != session);
        state.sessions.remove(session.0 as usize);
    }

    /// Gives an idle session SQL to run, with values for `$1` and up. Several statements outside a
    /// transaction block run as one transaction, as in a simple query.
    ///
    /// # Panics
    ///
    /// If the session has not finished its last SQL.
    pub fn start(&mut self, session: Session, sql: &Prepared, parameters: &[Datum]) {
        let running = &mut self.running[session.0 as usize];
        assert!(running.is_none(), "{session:?} is not idle");
        self.state.borrow_mut().session_mut(session).action = Action::Start;
        self.state.borrow_mut().record_statement_start(session);
        let backend = Backend {
            shared: self.state.clone(),
            session,
        };
        *running = Some(Box::pin(
            backend.run_script(sql.clone(), parameters.to_vec()),
        ));
    }

    /// Sets the time that `now()` reads, as a duration since the Unix epoch. The time starts at
    /// 2027-01-15 08:00 UTC, and advances by a microsecond at each [`start`](Engine::start).
    pub fn set_time(&mut self, unix_time: Duration) {
        self.state.borrow_mut().clock_micros = unix_time.as_micros().min(1 << 62) as i64;
    }

    /// Moves the time forward by `duration`. Timeouts are measured on this clock.
    pub fn advance_time(&mut self, duration: Duration) {
        let now = Duration::from_micros(self.state.borrow().clock_micros as u64);
        self.set_time(now.saturating_add(duration));
    }

    /// Has `seed` choose the plan of each statement among those that PostgreSQL could choose. The same
    /// seed gives a statement the same plan every time that it runs.
    pub fn set_plan_seed(&mut self, seed: u64) {
        let keeps_defaults = Random::new(seed, "sql-default-plans", 0).one_in(2);
        self.state.borrow_mut().hooks = Some(Box::new(PlanSeed {
            seed,
            keeps_defaults,
        }));
    }

    /// The plans that the seed has chosen for the session's statements since this was last called.
    pub fn take_assumed_plans(&mut self, session: Session) -> Vec<AssumedPlan> {
        std::mem::take(&mut self.state.borrow_mut().session_mut(session).assumed_plans)
    }

    /// Advances a started session by one step: a snapshot, a lock, a write, or a part of a commit.
    ///
    /// # Panics
    ///
    /// If the session is idle.
    pub fn step(&mut self, session: Session) -> Step {
        self.advance(session, false)
    }

    /// Advances a started session until it finishes, or gives `None` once it is blocked.
    pub fn run(&mut self, session: Session) -> Option<Response> {
        match self.advance(session, true) {
            Step::Finished(response) => Some(response),
            Step::Progressed | Step::Blocked => None,
        }
    }

    fn advance(&mut self, session: Session, runs_until_blocked: bool) -> Step {
        if self.is_blocked(session) {
            return Step::Blocked;
        }
        {
            let mut state = self.state.borrow_mut();
            (state.has_stepped, state.runs_until_blocked) = (false, runs_until_blocked);
            if state.served.is_none() {
                state.locks.woken.clear();
            }
        }
        let running = &mut self.running[session.0 as usize];
        let future = running.as_mut().expect("the session has been started");
        match future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(response) => {
                *running = None;
                Step::Finished(response)
            }
            Poll::Pending if self.is_blocked(session) => Step::Blocked,
            Poll::Pending => Step::Progressed,
        }
    }

    /// Whether the session waits for a lock, for a safe snapshot or for its commit to be durable.
    pub fn is_blocked(&self, session: Session) -> bool {
        let state = self.state.borrow();
        let own = state.session(session);
        state.locks.waiting(session).is_some() || own.awaits_flush || own.awaits_safe_snapshot
    }

    /// Whom it waits for, as `pg_blocking_pids` and `pg_safe_snapshot_blocking_pids` say.
    pub fn blockers(&self, session: Session) -> Vec<Session> {
        let state = self.state.borrow();
        [
            state.locks.blockers(session),
            state.list_safe_snapshot_blockers(session),
        ]
        .concat()
    }

    /// A number that changes each time that the session begins a wait. Each wait has one check.
    pub fn wait_number(&self, session: Session) -> u64 {
        self.state.borrow().session(session).wait_count
    }

    /// How long the session waits before its deadlock check.
    pub fn deadlock_timeout(&self, session: Session) -> Duration {
        self.state
            .borrow()
            .transaction(session)
            .settings
            .deadlock_timeout
    }

    /// Runs a blocked session's deadlock check, which may reorder a queue and so unblock others.
    /// If it is deadlocked, this gives true and its next step raises 40P01.
    pub fn check_deadlock(&mut self, session: Session) -> bool {
        let deadlocked = self.state.borrow_mut().locks.is_deadlocked(session);
        deadlocked
            && self
                .state
                .borrow_mut()
                .interrupt_wait(session, build_deadlock_error())
    }

    /// Has a session that waits for a lock fail with 57014 at its next step. Says whether it waited.
    pub fn cancel(&mut self, session: Session) -> bool {
        self.state.borrow_mut().interrupt_wait(
            session,
            SqlError::new("57014", "canceling statement due to user request"),
        )
    }

    /// How much longer the session may wait before `lock_timeout` or `statement_timeout` cancels its
    /// statement. Returns `None` if it is not waiting, or has no timeout.
    pub fn get_wait_deadline(&self, session: Session) -> Option<Duration> {
        let state = self.state.borrow();
        let (deadline_micros, _) = state.find_wait_deadline(session)?;
        Some(Duration::from_micros(
            (deadline_micros - state.clock_micros).max(0) as u64,
        ))
    }

    /// Fires the timeout that [`get_wait_deadline`](Engine::get_wait_deadline) reports, whether or not it
    /// is due, so that the session's next step raises 55P03 or 57014. Returns whether there was one.
    pub fn expire_wait(&mut self, session: Session) -> bool {
        let mut state = self.state.borrow_mut();
        let deadline = state.find_wait_deadline(session);
        deadline.is_some_and(|(_, error)| state.interrupt_wait(session, error))
    }

    /// What the session's last step did, or waits to do, in a few words.
    pub fn describe(&self, session: Session) -> String {
        let state = self.state.borrow();
        let action = state
            .session(session)
            .action
            .describe(state.get_schema(session));
        match state.locks.waiting(session) {
            None if state.session(session).awaits_safe_snapshot => {
                "waits for a safe snapshot".into()
            }
            None => action,
            Some(Tag::Turn) => "waits for its turn".into(),
            Some(_) => format!("waits before it {action}"),
        }
    }

    /// Where the session stands.
    pub fn status(&self, session: Session) -> TransactionStatus {
        self.state.borrow().transaction(session).status
    }

    /// The sequence values and transaction ids that the session's SQL has been given since this
    /// was last called.
    pub fn take_draws(&mut self, session: Session) -> Vec<i64> {
        std::mem::take(&mut self.state.borrow_mut().session_mut(session).draws)
    }

    /// Has the session's next such draws give these values, to replay a transaction.
    pub fn force_draws(&mut self, session: Session, draws: &[i64]) {
        self.state.borrow_mut().session_mut(session).forced_draws = draws.iter().copied().collect();
    }

    /// How many SIREAD locks are held, by running and by committed transactions.
    pub fn siread_locks(&self) -> u64 {
        self.state.borrow().ssi.lock_count()
    }

    /// Whether a LIMIT has chosen among rows that nothing orders, since the first call of this. To
    /// tell, queries then read one row further, so it is only for sessions that run alone.
    pub(crate) fn has_limited_arbitrarily(&mut self) -> bool {
        *self.state.borrow_mut().arbitrary_limit.get_or_insert(false)
    }

    /// Frees the ids of dropped objects, if all are dropped and no transaction can tell. The same
    /// definitions then give the same schema again, and so find their plans already made.
    pub(crate) fn forget_dropped(&mut self) {
        let mut state = self.state.borrow_mut();
        let mut transactions = state.sessions.iter().map(|(_, it)| &it.transaction);
        if transactions.all(|it| it.status == TransactionStatus::Idle) && state.schema.is_empty() {
            let adopted = state.install_schema(crate::schema::Schema::empty());
            adopted.expect("an empty schema has no index to build");
        }
    }

    /// The committed rows of every table, by name, each table's sorted.
    pub fn dump(&self) -> Vec<(String, Vec<Vec<Datum>>)> {
        let state = self.state.borrow();
        let view = View {
            snapshot: state.transactions.snapshot(),
            xid: NO_XID,
            command: 0,
        };
        let mut tables = Vec::new();
        for table in state.schema.all_tables() {
            let versions = state.tables[table.id as usize]
                .heap
                .versions()
                .map(|(_, it)| it);
            let visible = versions.filter(|it| state.transactions.is_visible(it, view));
            let mut rows: Vec<_> = visible.map(|it| it.row.to_vec()).collect();
            rows.sort_unstable();
            tables.push((table.get_object_name().to_label(), rows));
        }
        tables.sort_unstable();
        tables
    }
}
