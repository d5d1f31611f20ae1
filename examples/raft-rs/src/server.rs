//! A server: the loop of ticks, messages and `Ready`s that the crate's documentation describes.
//!
//! It is the plain, synchronous form. Nothing touches the `RawNode` between `ready` and `advance`,
//! and messages that arrive during a sync wait for the next round.

use std::convert::Infallible;

use futures_util::FutureExt;
use raft::eraftpb::{self, Entry};
use raft::storage::MemStorage;
use raft::{RawNode, ReadState};
use seedfall::kernel::Instant;
use seedfall::prelude::*;

use crate::config::{Config, ELECTION_TICKS, Reads, server_of};
use crate::log::Log;
use crate::machine::{Action, Command, CommandId, Machine};
use crate::message::Message;
use crate::observer::Observer;

/// Runs a server's process. An error of the disk ends it.
pub async fn run(io: Io<Message>, config: Config) {
    let Err(error) = serve(&io, config).await;
    io.log(format_args!("exits: {error}"));
    io.exit();
}

async fn serve(io: &Io<Message>, config: Config) -> Result<Infallible, DiskError> {
    let log = Log::recover(io, config.voters()).await?;
    let mut server = Server::new(io.clone(), config, log);
    loop {
        server.tick();
        let next_tick = io.now() + config.tick;
        server.handle_ready().await?;
        while io.now() < next_tick {
            let mut next = io.timeout(next_tick - io.now(), io.receive()).await;
            while let Some((from, message)) = next {
                server.receive(from, message);
                next = io.receive().now_or_never();
            }
            server.handle_ready().await?;
        }
    }
}

/// A request that has not been answered yet.
struct Waiter {
    client: Address,
    /// When its client will have given up.
    deadline: Instant,
    awaits: Awaited,
}

enum Awaited {
    /// The command is applied.
    Command(CommandId),
    /// The crate gives the read of this context its index.
    ReadIndex { key: Key, context: String },
    /// The log is applied up to the read's index.
    Applied { key: Key, index: u64 },
}

struct Server {
    io: Io<Message>,
    config: Config,
    node: RawNode<MemStorage>,
    log: Log,
    machine: Machine,
    applied: u64,
    waiters: Vec<Waiter>,
    reads_begun: u64,
    observer: Observer,
    /// The election timeout in ticks, and the term that it was drawn for.
    election_timeout: Option<(usize, u64)>,
}

impl Server {
    fn new(io: Io<Message>, config: Config, log: Log) -> Server {
        let silent = slog::Logger::root(slog::Discard, slog::o!());
        let node = RawNode::new(&config.for_raft(io.id()), log.storage.clone(), &silent);
        let node = node.expect("the settings are valid");
        Server {
            observer: Observer::start(Host::clone(&io), &node.raft, &config.voters()),
            io,
            config,
            node,
            log,
            machine: Machine::default(),
            applied: 0,
            waiters: Vec::new(),
            reads_begun: 0,
            election_timeout: None,
        }
    }

    /// The crate draws its election timeouts from the thread's generator, and reads them only in a
    /// tick. Replacing the draw just before each tick is all that it takes to make it repeatable.
    fn tick(&mut self) {
        let term = self.node.raft.term;
        let ticks = match self.election_timeout {
            Some((ticks, drawn_for)) if drawn_for == term => ticks,
            _ => ELECTION_TICKS + self.io.random_below(ELECTION_TICKS as u64) as usize,
        };
        self.election_timeout = Some((ticks, term));
        self.node.raft.set_randomized_election_timeout(ticks);
        self.node.tick();
        self.observer.on_state_changed(&self.node.raft);
        let now = self.io.now();
        self.waiters.retain(|waiter| now < waiter.deadline);
    }

    fn receive(&mut self, from: Address, message: Message) {
        match message {
            Message::Request(command) => self.admit(from, command),
            // The only refusal is of a forwarded proposal, which its client will send again.
            Message::Raft(message) => drop(self.node.step(*message)),
            Message::Answer(_) => unreachable!("only clients are answered"),
        }
        self.observer.on_state_changed(&self.node.raft);
    }

    fn admit(&mut self, client: Address, command: Command) {
        let awaits = match command.action {
            Action::Read(key) if self.config.reads == Reads::ReadIndex => {
                let context = self.fresh_context();
                self.io.probe("read-began");
                self.node.read_index(context.clone().into_bytes());
                Awaited::ReadIndex { key, context }
            }
            _ => {
                let data = postcard::to_allocvec(&command).expect("a command is plain data");
                if self.node.propose(Vec::new(), data).is_err() {
                    return;
                }
                self.io.probe("command-proposed");
                Awaited::Command(command.id)
            }
        };
        self.waiters.push(Waiter {
            client,
            deadline: self.io.now() + self.config.request_timeout,
            awaits,
        });
    }

    /// A context that no other call of `read_index` has, on any server, before or after any crash.
    /// A request that arrives twice gets two.
    fn fresh_context(&mut self) -> String {
        self.reads_begun += 1;
        let server = self.io.id().number();
        format!("{server}.{}.{}", self.log.boots, self.reads_begun)
    }

    async fn handle_ready(&mut self) -> Result<(), DiskError> {
        while self.node.has_ready() {
            let mut ready = self.node.ready();
            assert!(ready.snapshot().is_empty(), "no log is ever compacted");
            self.send(ready.take_messages());
            self.apply(ready.take_committed_entries());
            self.note_read_indexes(ready.take_read_states());
            // A change of the commit index alone need not be stored: it is learnt again.
            if ready.must_sync() {
                let state = self.node.raft.hard_state();
                self.observer.before_write(&self.node.raft, ready.entries());
                self.log.store(&state, ready.entries()).await?;
                self.observer.after_write(&self.node.raft, ready.entries());
            }
            self.send(ready.take_persisted_messages());
            let mut rest = self.node.advance(ready);
            self.observer.on_state_changed(&self.node.raft);
            self.send(rest.take_messages());
            self.apply(rest.take_committed_entries());
            self.node.advance_apply();
            self.serve_reads();
        }
        Ok(())
    }

    fn send(&self, messages: Vec<eraftpb::Message>) {
        for message in messages {
            self.observer.on_message_sent(&self.node.raft, &message);
            let to = server_of(message.to);
            self.io.send(to, Message::Raft(Box::new(message)));
        }
    }

    fn apply(&mut self, entries: Vec<Entry>) {
        for entry in &entries {
            self.applied = entry.index;
            // Each leader begins its term with an empty entry.
            if entry.data.is_empty() {
                continue;
            }
            let command: Command = postcard::from_bytes(&entry.data).expect("we proposed it");
            let Some(answer) = self.machine.apply(&self.io, command) else {
                continue;
            };
            let is_its =
                |it: &mut Waiter| matches!(it.awaits, Awaited::Command(id) if id == command.id);
            for waiter in self.waiters.extract_if(.., is_its) {
                self.io.send(waiter.client, Message::Answer(answer));
            }
        }
        self.observer.on_entries_applied(&entries, &self.machine);
    }

    fn note_read_indexes(&mut self, states: Vec<ReadState>) {
        for ReadState { index, request_ctx } in states {
            for waiter in &mut self.waiters {
                if let Awaited::ReadIndex { key, ref context } = waiter.awaits
                    && context.as_bytes() == request_ctx
                {
                    self.io
                        .log(format_args!("read {context} has index {index}"));
                    waiter.awaits = Awaited::Applied { key, index };
                }
            }
        }
    }

    fn serve_reads(&mut self) {
        self.waiters.retain(|waiter| match waiter.awaits {
            Awaited::Applied { key, index } if index <= self.applied => {
                self.io.probe("read-served");
                let answer = self.machine.read(key);
                self.io.send(waiter.client, Message::Answer(answer));
                false
            }
            _ => true,
        });
    }
}
