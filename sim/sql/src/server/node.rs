//! The server's process: recovery, connections, and the log.
//!
//! Each client has one connection. As in PostgreSQL, SQL whose client has gone runs on to its end,
//! and may commit. A transaction that is left open is rolled back.

use std::collections::VecDeque;
use std::rc::Rc;

use seedfall_kernel::{Address, Context, DiskError, Host, Instant, Node};

use super::message::{Kind, Link, Message, Stall};
use super::options::Options;
use super::scheduler::Timer;
use super::wal::{DIRECTORY_SYNC, Wal};
use crate::state::{Hooks, Served};
use crate::{Engine, Session, Step, TransactionStatus};

pub type Cx = Context<Message>;

impl Hooks for Host {
    fn mutated(&self, name: &'static str) -> bool {
        Host::mutated(self, name)
    }

    fn probe(&self, name: &'static str) {
        Host::probe(self, name);
    }
}

pub struct Server {
    pub options: Rc<Options>,
    pub engine: Engine,
    pub started: Instant,
    /// By the number of their sessions.
    pub backends: Vec<Option<Backend>>,
    /// By the number of their clients.
    sessions: Vec<Option<Session>>,
    next_id: u64,
    pub ready: VecDeque<Session>,
    pub free_cores: u32,
    /// When the last session in line for the SSI latch will have let go of it.
    pub latch_free_at: Instant,
    pub free_connections: u32,
    /// The sessions that wait for a connection to begin a transaction on.
    pub lobby: VecDeque<Session>,
    pub last_alarm: u32,
    wal: Wal,
    /// The sessions whose commits the sync under way will make durable.
    syncing: Option<Vec<Session>>,
    /// What has arrived during recovery, until that is over.
    early: Option<Vec<(Address, Message)>>,
}

pub struct Backend {
    /// Where its latest request came from.
    pub client: Address,
    attempt: u64,
    link: Link,
    pub phase: Phase,
    /// It counts against the limit on connections.
    pub admitted: bool,
    /// Its client has gone.
    pub orphaned: bool,
    /// The stall that its query has yet to meet.
    pub stall: Option<Stall>,
}

pub enum Phase {
    Idle {
        since: Instant,
    },
    InLobby,
    Ready,
    /// It has taken this step, and is paying for it.
    OnCore(Step),
    /// With the number of the timer for its deadlock check.
    Blocked {
        alarm: u32,
    },
}

impl Server {
    pub fn boot(cx: &Cx, options: Rc<Options>) -> Server {
        let (wal, records) = Wal::open(cx);
        let engine = Engine::new(options.engine.clone());
        let is_new = records.is_empty();
        engine.state.borrow_mut().recover(records.into_iter());
        engine.state.borrow_mut().hooks = Some(Box::new(Host::clone(cx)));
        engine.state.borrow_mut().served = Some(Served {
            log: Vec::new(),
            committers: Vec::new(),
            watched: options.watched.clone(),
            committed_changes: Vec::new(),
        });
        let mut server = Server {
            engine,
            started: cx.now(),
            backends: Vec::new(),
            sessions: Vec::new(),
            next_id: cx.random_below(u64::MAX / 2),
            ready: VecDeque::new(),
            free_cores: options.cpu.cores,
            latch_free_at: cx.now(),
            free_connections: options.connections,
            lobby: VecDeque::new(),
            last_alarm: 0,
            wal,
            syncing: None,
            early: Some(Vec::new()),
            options,
        };
        if is_new {
            server.create_schema()
        } else {
            cx.probe("log-replayed")
        }
        server.flush(cx);
        server.on_alarm(cx, Timer::Sweep);
        server.on_alarm(cx, Timer::Sample);
        server
    }

    pub fn served<T>(&self, action: impl FnOnce(&mut Served) -> T) -> T {
        action(
            self.engine
                .state
                .borrow_mut()
                .served
                .as_mut()
                .expect("it is set at boot"),
        )
    }

    pub fn backend(&mut self, session: Session) -> &mut Backend {
        self.backends[session.0 as usize]
            .as_mut()
            .expect("the session is open")
    }

    /// No client is let in until this is durable, so its commits need not wait.
    fn create_schema(&mut self) {
        let session = self.engine.open();
        for sql in [&self.options.keyed.create, &self.options.schema] {
            self.engine.start(session, sql, &[]);
            while self.engine.run(session).is_none() {
                self.engine
                    .state
                    .borrow_mut()
                    .session_mut(session)
                    .awaits_flush = false;
            }
        }
        self.engine.close(session);
        self.served(|it| (it.committers.clear(), it.committed_changes.clear()));
    }

    pub fn flush_if_due(&mut self, cx: &Cx) {
        if self.syncing.is_none() && self.served(|it| !it.log.is_empty()) {
            cx.probe("commit-logged");
            self.flush(cx);
        }
    }

    fn flush(&mut self, cx: &Cx) {
        let (records, committers) = self.served(|it| {
            (
                std::mem::take(&mut it.log),
                std::mem::take(&mut it.committers),
            )
        });
        if committers.len() > 1 {
            cx.probe("commits-grouped");
        }
        self.wal.flush(cx, &records);
        self.syncing = Some(committers);
    }

    fn session_of(&mut self, client: Address) -> &mut Option<Session> {
        let place = usize::from(client.node.number());
        if self.sessions.len() <= place {
            self.sessions.resize(place + 1, None);
        }
        &mut self.sessions[place]
    }

    fn accept(&mut self, cx: &Cx, client: Address, attempt: u64) {
        if let Some(old) = *self.session_of(client) {
            if self.backend(old).attempt == attempt {
                return;
            }
            self.disconnect(cx, old);
        }
        let (session, link) = (
            self.engine.open(),
            Link {
                id: self.next_id,
                number: 0,
            },
        );
        self.next_id += 1;
        let place = session.0 as usize;
        self.backends
            .resize_with(self.backends.len().max(place + 1), || None);
        let phase = Phase::Idle { since: cx.now() };
        self.backends[place] = Some(Backend {
            client,
            attempt,
            link,
            phase,
            admitted: false,
            orphaned: false,
            stall: None,
        });
        *self.session_of(client) = Some(session);
        cx.send(client, Message(Kind::Accepted(link)));
    }

    /// Ends a connection, and its session as soon as that is running nothing.
    pub fn disconnect(&mut self, cx: &Cx, session: Session) {
        let backend = self.backend(session);
        let (client, stops) = (
            backend.client,
            matches!(backend.phase, Phase::Idle { .. } | Phase::InLobby),
        );
        backend.orphaned = true;
        self.session_of(client).take_if(|it| *it == session);
        if stops {
            if self.engine.status(session) == TransactionStatus::Open {
                cx.probe("session-abandoned");
            }
            // Those who give up have waited longest, so the search is short.
            if matches!(self.backend(session).phase, Phase::InLobby)
                && let Some(place) = self.lobby.iter().position(|it| *it == session)
            {
                self.lobby.remove(place);
            }
            self.give_up_connection(session);
            self.engine.close(session);
            self.backends[session.0 as usize] = None;
        }
    }

    fn drain(&mut self, cx: &Cx, client: Address) {
        if let Some(session) = *self.session_of(client) {
            self.disconnect(cx, session);
        }
        let mut backends = self.backends.iter().flatten();
        let drained = backends.all(|it| it.client.node != client.node);
        if drained {
            cx.probe("client-drained");
        }
        cx.send(client, Message(Kind::Drained(drained)));
    }

    fn linked(&mut self, client: Address, link: Link) -> Option<Session> {
        (*self.session_of(client)).filter(|it| self.backend(*it).link.id == link.id)
    }
}

impl Node<Message> for Server {
    fn on_message(&mut self, cx: &Cx, from: Address, message: Message) {
        if let Some(early) = &mut self.early {
            return early.push((from, message));
        }
        match message.0 {
            Kind::Connect(attempt) => self.accept(cx, from, attempt),
            Kind::Close(link) => {
                if let Some(session) = self.linked(from, link) {
                    self.disconnect(cx, session);
                }
            }
            Kind::Query(link, sql, parameters, stall) => match self.linked(from, link) {
                None => cx.send(from, Message(Kind::Reset)),
                Some(session) if self.backend(session).link == link => {
                    let backend = self.backend(session);
                    (backend.client, backend.link.number) = (from, link.number + 1);
                    backend.stall = stall;
                    cx.probe("statement-started");
                    self.engine
                        .set_time(std::time::Duration::from_micros(cx.wall_time().0));
                    self.engine.start(session, &sql, &parameters);
                    self.admit(cx, session);
                }
                Some(_) => {}
            },
            Kind::Drain => self.drain(cx, from),
            Kind::Accepted(_) | Kind::Answer(..) | Kind::Reset | Kind::Drained(_) => {}
        }
        self.schedule(cx);
    }

    fn on_timer(&mut self, cx: &Cx, token: u64) {
        self.on_alarm(cx, token.into());
        self.schedule(cx);
    }

    fn on_synced(&mut self, cx: &Cx, token: u64, result: Result<(), DiskError>) {
        if result.is_err() {
            return cx.exit();
        }
        if token == DIRECTORY_SYNC {
            return;
        }
        for session in self.syncing.take().unwrap_or_default() {
            let mut state = self.engine.state.borrow_mut();
            state.session_mut(session).awaits_flush = false;
            state.locks.woken.push(session);
        }
        if let Some(early) = self.early.take() {
            self.report_recovery(cx);
            for (from, message) in early {
                self.on_message(cx, from, message);
            }
        }
        self.schedule(cx);
    }
}
