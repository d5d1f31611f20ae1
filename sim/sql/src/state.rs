//! The state that the sessions of one engine share, and the state of each session.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use slab::Slab;

use crate::execute::{Action, CachedSequence, Counter, Firing, Savepoint, StartTimes};
use crate::locking::{Claims, Locks, RowId, SerialId, Ssi};
use crate::schema::{Catalog, Schema, SearchPath, TableId};
use crate::storage::log::Record;
use crate::storage::{Garbage, NO_XID, Snapshot, Stored, Transactions, Version, Xid};
use crate::syntax::tree::MessageLevel;
use crate::types::Row;
use crate::{
    AssumedPlan, Config, Isolation, Prepared, Serializability, Session, SqlError, TransactionStatus,
};

/// PostgreSQL reserves the ids up to this one.
const LAST_RESERVED_XID: Xid = 2;

/// The decisions and reports that the engine leaves to its driver.
pub trait Hooks {
    /// Whether the mutation `name` is enabled.
    fn mutated(&self, _name: &'static str) -> bool {
        false
    }

    fn probe(&self, _name: &'static str) {}

    /// A number that selects among the plans of a statement whose default plan has `description`,
    /// modulo their count. Zero selects the default. `None` also skips the search for alternatives.
    fn choose_plan(&self, _description: &str) -> Option<u64> {
        None
    }
}

/// What an engine has only inside a simulated server.
pub struct Served {
    /// Records that have yet to be written, and the sessions that wait for them to be durable.
    pub log: Vec<Record>,
    pub committers: Vec<Session>,
    /// The tables whose changes are reported as they become visible.
    pub watched: Rc<[String]>,
    pub committed_changes: Vec<TableChanges>,
}

/// What one commit did to one table.
pub struct TableChanges {
    pub table: TableId,
    pub removed: Vec<Row>,
    pub added: Vec<Row>,
}

pub struct State {
    pub config: Config,
    pub hooks: Option<Box<dyn Hooks>>,
    pub served: Option<Served>,
    /// The latest schema, which includes any uncommitted definitions.
    pub schema: Rc<Schema>,
    /// The session with uncommitted definitions, and the committed schema that others see.
    pub definer: Option<(Session, Rc<Schema>)>,
    pub tables: Vec<Stored>,
    /// The tables for which the planner has a row count, as a bit for each id below 64.
    pub analyzed_tables: u64,
    pub counters: Vec<Counter>,
    pub transactions: Transactions,
    pub garbage: Garbage,
    pub locks: Locks,
    pub ssi: Ssi,
    pub claims: Claims,
    pub sessions: Slab<SessionState>,
    /// The running session has taken its step, and must yield before the next.
    pub has_stepped: bool,
    /// The running session yields only when it blocks.
    pub runs_until_blocked: bool,
    pub versions_read: u64,
    /// The simulated time, in microseconds since the Unix epoch.
    pub clock_micros: i64,
    pub uuid_count: u64,
    /// Forced draws replace the values of sequences, as well as times and UUIDs.
    pub forces_sequences: bool,
    /// Whether a LIMIT has chosen among rows that nothing orders, if a driver has asked.
    pub arbitrary_limit: Option<bool>,
}

/// The parameters that SET changes.
#[derive(Clone)]
pub struct Settings {
    pub deadlock_timeout: Duration,
    /// Zero disables the timeout.
    pub lock_timeout: Duration,
    pub statement_timeout: Duration,
    pub isolation: Isolation,
    pub read_only: bool,
    pub deferrable: bool,
    pub search_path: SearchPath,
    pub enable_seqscan: bool,
    pub enable_bitmapscan: bool,
    pub min_message_level: MessageLevel,
}

pub struct SessionState {
    pub settings: Settings,
    /// Outside a transaction block, the one that the next statement will run in.
    pub transaction: Transaction,
    pub action: Action,
    pub start_times: StartTimes,
    /// The clock reading at which `statement_timeout` cancels the current statement.
    pub statement_deadline_micros: Option<i64>,
    /// The clock reading when its latest wait began.
    pub wait_start_micros: i64,
    pub wait_count: u64,
    pub awaits_flush: bool,
    pub awaits_safe_snapshot: bool,
    /// The error that ended its wait.
    pub interruption: Option<SqlError>,
    pub notices: Vec<String>,
    /// For each sequence counter, the values that the session has reserved.
    pub cached_sequences: Vec<CachedSequence>,
    pub draws: Vec<i64>,
    pub forced_draws: VecDeque<i64>,
    pub assumed_plans: Vec<AssumedPlan>,
}

pub struct Transaction {
    pub status: TransactionStatus,
    pub isolation: Isolation,
    pub read_only: bool,
    pub deferrable: bool,
    pub settings: Settings,
    /// The session's settings once it commits, if SET has changed them.
    pub committed_settings: Option<Box<Settings>>,
    /// The id of the top-level transaction.
    pub xid: Xid,
    /// The open savepoints, outermost first.
    pub savepoints: Vec<Savepoint>,
    /// The subtransactions that were released into the top level.
    pub released_xids: Vec<Xid>,
    /// The number of the statement that is running, and of statements begun so far.
    pub command: u32,
    pub command_count: u32,
    pub snapshot: Option<Snapshot>,
    pub serial: Option<SerialId>,
    pub changes: Vec<Change>,
    /// It has written to the log, so its commit waits for the disk.
    pub logged: bool,
    /// It has passed the point from which it must commit.
    pub committing: bool,
    pub deferred: VecDeque<Firing>,
    /// What SET CONSTRAINTS said of one constraint or of all: whether it is deferred. The last wins.
    pub constraints: Vec<(Option<String>, bool)>,
}

/// A version is listed with the subtransaction that added or removed it.
pub enum Change {
    Added(RowId, Xid),
    Removed(RowId, Xid),
    /// By the statement at this index of this SQL.
    Defined(Prepared, usize, SearchPath),
}

impl Transaction {
    pub fn new(settings: &Settings) -> Transaction {
        Transaction {
            status: TransactionStatus::Idle,
            isolation: settings.isolation,
            read_only: settings.read_only,
            deferrable: settings.deferrable,
            settings: settings.clone(),
            committed_settings: None,
            xid: NO_XID,
            savepoints: Vec::new(),
            released_xids: Vec::new(),
            command: 0,
            command_count: 0,
            snapshot: None,
            serial: None,
            changes: Vec::new(),
            logged: false,
            committing: false,
            deferred: VecDeque::new(),
            constraints: Vec::new(),
        }
    }
}

impl State {
    pub fn new(config: Config) -> State {
        State {
            hooks: None,
            served: None,
            schema: Schema::empty(),
            definer: None,
            tables: Vec::new(),
            analyzed_tables: 0,
            counters: Vec::new(),
            transactions: Transactions::after(LAST_RESERVED_XID),
            garbage: Garbage::default(),
            locks: Locks::default(),
            ssi: Ssi::new(&config),
            claims: Claims::default(),
            sessions: Slab::new(),
            has_stepped: false,
            runs_until_blocked: false,
            versions_read: 0,
            clock_micros: State::INITIAL_TIME.as_micros() as i64,
            uuid_count: 0,
            forces_sequences: true,
            arbitrary_limit: None,
            config,
        }
    }

    pub fn open(&mut self) -> Session {
        let settings = Settings {
            deadlock_timeout: self.config.deadlock_timeout,
            lock_timeout: Duration::ZERO,
            statement_timeout: Duration::ZERO,
            isolation: self.config.isolation,
            read_only: false,
            deferrable: false,
            search_path: None,
            enable_seqscan: true,
            enable_bitmapscan: true,
            min_message_level: MessageLevel::Notice,
        };
        Session(self.sessions.insert(SessionState {
            transaction: Transaction::new(&settings),
            settings,
            action: Action::Start,
            start_times: StartTimes::default(),
            statement_deadline_micros: None,
            wait_start_micros: 0,
            wait_count: 0,
            awaits_flush: false,
            awaits_safe_snapshot: false,
            interruption: None,
            notices: Vec::new(),
            cached_sequences: Vec::new(),
            draws: Vec::new(),
            forced_draws: VecDeque::new(),
            assumed_plans: Vec::new(),
        }) as u32)
    }

    #[inline]
    pub fn session(&self, session: Session) -> &SessionState {
        &self.sessions[session.0 as usize]
    }

    #[inline]
    pub fn session_mut(&mut self, session: Session) -> &mut SessionState {
        &mut self.sessions[session.0 as usize]
    }

    #[inline]
    pub fn transaction(&self, session: Session) -> &Transaction {
        &self.session(session).transaction
    }

    #[inline]
    pub fn transaction_mut(&mut self, session: Session) -> &mut Transaction {
        &mut self.session_mut(session).transaction
    }

    #[inline]
    pub fn version(&self, row: RowId) -> Option<&Version> {
        self.tables[row.table as usize].heap.get(row.tid)
    }

    /// The schema that `session` sees: the committed one, with its own uncommitted definitions.
    #[inline]
    pub fn get_schema(&self, session: Session) -> &Rc<Schema> {
        match &self.definer {
            Some((definer, committed)) if *definer != session => committed,
            _ => &self.schema,
        }
    }

    pub fn get_catalog(&self, session: Session) -> Catalog<'_> {
        Catalog {
            schema: self.get_schema(session),
            search_path: &self.transaction(session).settings.search_path,
        }
    }

    /// The id of the top-level transaction, which it gets only when it first needs one.
    pub fn assign_xid(&mut self, session: Session) -> Xid {
        let own = &mut self.sessions[session.0 as usize].transaction;
        if own.xid == NO_XID {
            own.xid = self.transactions.begin(session, own.serial, None);
        }
        own.xid
    }

    /// Sends `message` to the client, unless `client_min_messages` is above `level`.
    pub fn send_message(&mut self, session: Session, level: MessageLevel, message: &str) {
        let own = self.session_mut(session);
        if level >= own.transaction.settings.min_message_level {
            let prefix = if level == MessageLevel::Notice {
                "NOTICE"
            } else {
                "WARNING"
            };
            own.notices.push(format!("{prefix}:  {message}"));
        }
    }

    /// How the session's transaction is kept serializable, if it asked to be.
    pub fn serializability(&self, session: Session) -> Option<Serializability> {
        (self.transaction(session).isolation == Isolation::Serializable)
            .then_some(self.config.serializability)
    }

    pub fn uses_claims(&self, session: Session) -> bool {
        use Serializability::{IndexRangeLocks, PredicateLocks};
        matches!(
            self.serializability(session),
            Some(PredicateLocks | IndexRangeLocks)
        )
    }

    /// Whether the session's transaction has one snapshot for all its statements.
    pub fn keeps_snapshot(&self, session: Session) -> bool {
        self.transaction(session).isolation != Isolation::ReadCommitted
            && !self.uses_claims(session)
    }

    #[inline]
    pub fn mutated(&self, name: &'static str) -> bool {
        self.hooks.as_ref().is_some_and(|it| it.mutated(name))
    }

    #[inline]
    pub fn probe(&self, name: &'static str) {
        if let Some(hooks) = &self.hooks {
            hooks.probe(name);
        }
    }
}
