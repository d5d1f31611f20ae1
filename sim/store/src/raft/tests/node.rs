//! A replica under test, with an in-memory disk and a record of its outputs.

use std::fmt::{self, Write as _};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::observation::replication::{Group, Index, Position, Replica, Term};
use seedfall_kernel::Instant;

use crate::raft::{
    Config, Envelope, Event, HardState, Hooks, Log, LogEntry, Lsn, Membership, Raft,
    SnapshotMetadata, Write,
};

pub const GROUP: Group = Group(0);

/// The probes that explain a step which has no other output.
const PRINTED_PROBES: [&str; 5] = [
    "candidate-ignored",
    "quorum-lost",
    "snapshot-not-needed",
    "transfer-abandoned",
    "vote-refused",
];

#[derive(Clone)]
pub struct Entry {
    pub term: Term,
    pub command: Rc<str>,
    pub membership: Option<Rc<Membership>>,
}

impl LogEntry for Entry {
    fn new_noop(_: Group, term: Term) -> Entry {
        Entry {
            term,
            command: "noop".into(),
            membership: None,
        }
    }

    fn term(&self) -> Term {
        self.term
    }

    fn as_membership(&self) -> Option<&Rc<Membership>> {
        self.membership.as_ref()
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.command)
    }
}

pub fn format_name(replica: Replica) -> String {
    format!("n{}", replica.server)
}

pub fn format_names(replicas: &[Replica]) -> String {
    let names: Vec<_> = replicas.iter().copied().map(format_name).collect();
    names.join(",")
}

enum Record {
    HardState(HardState),
    Append(Entry),
    Truncate(Index),
    Compact(Index),
    Reset(Position),
    Snapshot(SnapshotMetadata),
}

/// Implements [`Hooks`] by recording. An election timeout is always the shortest allowed.
#[derive(Default)]
pub struct Recorder {
    pub sent: Vec<Envelope<Entry>>,
    /// Lines of the transcript.
    pub output: String,
    name: String,
    mutation: Option<&'static str>,
    records: Vec<Record>,
    synced_count: usize,
}

impl Recorder {
    pub fn print(&mut self, line: impl fmt::Display) {
        writeln!(self.output, "{} {line}", self.name).unwrap();
    }

    pub fn write_snapshot(&mut self, metadata: SnapshotMetadata) {
        self.print(format_args!("writes snapshot {:?}", metadata.position));
        self.records.push(Record::Snapshot(metadata));
    }
}

impl Hooks<Entry> for Recorder {
    fn send_message(&mut self, envelope: Envelope<Entry>) {
        let (to, term, message) = (format_name(envelope.to), envelope.term, &envelope.message);
        self.print(format_args!("-> {to} {term:?} {message:?}"));
        self.sent.push(envelope);
    }

    fn queue_write(&mut self, _: Group, write: Write<'_, Entry>) -> Lsn {
        let (record, text) = match write {
            Write::HardState(state) => {
                let vote = state.vote.map_or("none".to_owned(), format_name);
                let text = format!("term={:?} vote={vote}", state.term);
                (Record::HardState(state), text)
            }
            Write::Append(entry) => (Record::Append(entry.clone()), format!("entry {entry:?}")),
            Write::Truncate(index) => (Record::Truncate(index), format!("truncation to {index}")),
            Write::Compact(index) => (Record::Compact(index), format!("compaction to {index}")),
            Write::Reset(start) => (Record::Reset(start), format!("empty log after {start:?}")),
        };
        self.print(format_args!("writes {text}"));
        self.records.push(record);
        Lsn(self.records.len() as u64)
    }

    fn report_event(&mut self, _: Group, _: Replica, term: Term, event: Event<'_>) {
        match event {
            Event::Elected(_) => self.print(format_args!("becomes leader of {term:?}")),
            Event::SteppedDown => self.print("steps down"),
            Event::Committed(position) => self.print(format_args!("commits {position:?}")),
            Event::Configured(1.., voters) => {
                self.print(format_args!("counts voters {}", format_names(voters)));
            }
            _ => {}
        }
    }

    fn hit_probe(&mut self, name: &'static str) {
        if PRINTED_PROBES.contains(&name) {
            self.print(format_args!("hits {name}"));
        }
    }

    fn sample_timeout(&mut self, range: RangeInclusive<Duration>) -> Duration {
        *range.start()
    }

    fn is_mutation_enabled(&self, name: &'static str) -> bool {
        self.mutation == Some(name)
    }
}

pub struct Node {
    pub raft: Raft<Entry>,
    pub hooks: Recorder,
}

impl Node {
    /// Creates an uninitialised replica.
    pub fn new(config: Config, id: Replica, now: Instant, mutation: Option<&'static str>) -> Node {
        let mut hooks = Recorder {
            name: format_name(id),
            mutation,
            ..Recorder::default()
        };
        let raft = Raft::new(config, GROUP, id, now, &mut hooks);
        Node { raft, hooks }
    }

    /// Makes all writes durable. Returns whether there were any.
    pub fn sync_writes(&mut self, now: Instant) -> bool {
        let record_count = self.hooks.records.len();
        let has_writes =
            std::mem::replace(&mut self.hooks.synced_count, record_count) < record_count;
        if has_writes {
            (self.raft).on_synced(Lsn(record_count as u64), now, &mut self.hooks);
        }
        has_writes
    }

    /// Loses the unsynced writes, and recovers from the rest.
    pub fn restart(&mut self, config: Config, now: Instant) {
        let hooks = &mut self.hooks;
        hooks.records.truncate(hooks.synced_count);
        let (mut hard_state, mut log, mut snapshot) = (HardState::default(), Log::default(), None);
        for record in &hooks.records {
            match record {
                Record::HardState(state) => hard_state = *state,
                Record::Append(entry) => log.append(entry.clone()),
                Record::Truncate(index) => log.truncate(*index),
                Record::Compact(index) => log.compact(*index),
                Record::Reset(start) => log.reset(*start),
                Record::Snapshot(metadata) => snapshot = Some(metadata.clone()),
            }
        }
        self.raft = Raft::new(config, GROUP, self.raft.id(), now, hooks);
        (self.raft).restore_state(hard_state, log, snapshot.as_ref(), hooks);
        self.raft.write_full_state(hooks);
        self.sync_writes(now);
        self.hooks.output.clear();
    }

    /// Returns the metadata of a state machine that has applied every committed entry.
    pub fn get_snapshot_metadata(&self) -> SnapshotMetadata {
        let (log, commit_index) = (self.raft.log(), self.raft.commit_index());
        assert!(log.membership_index() <= commit_index);
        SnapshotMetadata::new(
            log.get_position(commit_index),
            log.membership().unwrap().clone(),
        )
    }

    pub fn print_status(&mut self) {
        let (raft, log) = (&self.raft, self.raft.log());
        let mut line = format!("{:?} commit={} log=", raft.term(), raft.commit_index());
        write!(line, "{:?}", log.start()).unwrap();
        for index in log.start().index + 1..=log.last_index() {
            write!(
                line,
                " {:?}:{:?}",
                log.get_position(index),
                log.get_entry(index)
            )
            .unwrap();
        }
        let role = if raft.is_leader() { " (leader)" } else { "" };
        self.hooks.print(line + role);
    }
}
