//! The resources that the replicas of one server share, and Raft's connection to them.

use std::ops::{Deref, RangeInclusive};
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::observation::replication::{
    EntryCommitted, Group, LeaderElected, LogAcknowledged, LogTruncated, ReadIndexAcknowledged,
    Replica, Term, VoteCast, VotersConfigured,
};
use seedfall_contract::{NodeId, micros};
use seedfall_kernel::{Address, Context, Host, Instant};

use crate::config::Config;
use crate::entry::Entry;
use crate::message::{Caller, Message, Packet, Reply};
use crate::raft::{Envelope, Event, Hooks, Lsn, Write};
use crate::wal::{Change, Record, Wal};

#[derive(Clone, Copy)]
pub(crate) enum Timer {
    Tick,
    /// The next batch has waited for `sync_delay`.
    Flush,
    /// The leader of this group retries its parked requests.
    Retry(Group),
}

impl Timer {
    fn to_token(self) -> u64 {
        match self {
            Timer::Tick => 0,
            Timer::Flush => 1,
            Timer::Retry(group) => 2 + u64::from(group.0),
        }
    }

    pub fn from_token(token: u64) -> Timer {
        match token {
            0 => Timer::Tick,
            1 => Timer::Flush,
            _ => Timer::Retry(Group((token - 2) as u32)),
        }
    }
}

/// A server's clock, network, settings and write-ahead log.
pub(crate) struct ServerContext {
    node: Context<Message>,
    pub config: Rc<Config>,
    pub wal: Wal,
    /// The monotonic clock, read once per event.
    pub now: Instant,
    /// The identity of this server's disk. It changes when a corrupted disk is discarded.
    pub disk_id: u32,
    /// The last known disk identity of each server.
    pub known_disk_ids: Vec<u32>,
    /// The groups that have unsynced writes.
    pub unsynced_groups: Vec<Group>,
    /// By group, the LSN of the last write, while the group is in `unsynced_groups`.
    unsynced_lsns: Vec<Option<Lsn>>,
}

impl ServerContext {
    pub fn new(node: &Context<Message>, config: Rc<Config>) -> ServerContext {
        ServerContext {
            node: node.clone(),
            wal: Wal::new(Host::clone(node), config.rewrite_bytes),
            now: node.now(),
            disk_id: 0,
            known_disk_ids: vec![0; config.layout.store_count.into()],
            unsynced_groups: Vec::new(),
            unsynced_lsns: vec![None; config.layout.max_group_count()],
            config,
        }
    }

    #[inline(always)]
    pub fn send(&self, to: impl Into<Address>, packet: Packet) {
        self.node.send(to, Message(packet));
    }

    /// Sends `packet` to every other server.
    pub fn broadcast(&self, packet: &Packet) {
        for server in self.config.layout.iter_stores() {
            if server != self.id() {
                self.send(server, packet.clone());
            }
        }
    }

    #[inline]
    pub fn send_reply(&self, caller: Caller, reply: Reply) {
        match caller.relay {
            None => self.send(caller.address, Packet::Reply(reply)),
            Some(relay) => self.send(relay, Packet::RelayedReply(caller.address, reply.into())),
        }
    }

    pub fn start_timer(&self, timer: Timer, delay: Duration) {
        self.set_timer(delay, timer.to_token());
    }

    /// Queues a write for the replica of `group`, which is notified when it is synced.
    pub fn write_change(&mut self, group: Group, change: Change<'_>) -> Lsn {
        let lsn = self.wal.write(&Record::Replica(group, change));
        self.await_sync(group, lsn);
        lsn
    }

    #[inline]
    fn await_sync(&mut self, group: Group, lsn: Lsn) {
        if self.unsynced_lsns[group.0 as usize].replace(lsn).is_none() {
            self.unsynced_groups.push(group);
        }
    }

    /// Puts a group that was taken from `unsynced_groups` back, unless all its writes are synced.
    #[inline]
    pub fn requeue_if_unsynced(&mut self, group: Group) {
        let last_lsn = &mut self.unsynced_lsns[group.0 as usize];
        if last_lsn.take_if(|lsn| self.wal.is_synced(*lsn)).is_none() {
            self.unsynced_groups.push(group);
        }
    }

    /// Decides at random whether an action with this mean interval happens at the current tick. An
    /// interval of zero means never.
    pub fn is_due(&self, mean_interval: Duration) -> bool {
        !mean_interval.is_zero()
            && self.random_below(micros(mean_interval)) < micros(self.config.tick_interval())
    }

    pub fn choose_random<T>(&self, mut items: impl Iterator<Item = T> + Clone) -> Option<T> {
        let item_count = items.clone().count() as u64;
        items.nth(self.random_below(item_count) as usize)
    }
}

impl Deref for ServerContext {
    type Target = Host;

    #[inline]
    fn deref(&self) -> &Host {
        &self.node
    }
}

impl Hooks<Rc<Entry>> for ServerContext {
    #[inline(always)]
    fn send_message(&mut self, envelope: Envelope<Rc<Entry>>) {
        self.send(NodeId::server(envelope.to.server), Packet::Raft(envelope));
    }

    #[inline(always)]
    fn queue_write(&mut self, group: Group, write: Write<'_, Rc<Entry>>) -> Lsn {
        let change = match write {
            Write::Append(entry) => {
                let lsn = self.wal.write_entry(&entry.record);
                self.await_sync(group, lsn);
                return lsn;
            }
            Write::HardState(hard_state) => Change::HardState(hard_state),
            Write::Truncate(index) => Change::Truncate(index),
            Write::Compact(index) => Change::Compact(index),
            Write::Reset(start) => Change::Reset(start),
        };
        self.write_change(group, change)
    }

    #[inline(always)]
    fn report_event(&mut self, group: Group, replica: Replica, term: Term, event: Event<'_>) {
        match event {
            Event::Voted(candidate) => self.observe(VoteCast {
                group,
                replica,
                term,
                candidate,
            }),
            Event::Configured(index, voters) => self.observe(VotersConfigured {
                group,
                term,
                index,
                voters: voters.into(),
            }),
            Event::Elected(last) => {
                self.observe(LeaderElected {
                    group,
                    replica,
                    term,
                    last_entry: last,
                });
                self.lead(group.0);
            }
            Event::SteppedDown => self.step_down(group.0),
            Event::Stored(entry) => self.observe(LogAcknowledged {
                group,
                replica,
                term,
                entry,
            }),
            Event::Truncated(kept) => self.observe(LogTruncated {
                group,
                replica,
                term,
                last_index: kept,
            }),
            Event::Committed(entry) => self.observe(EntryCommitted { group, term, entry }),
            Event::ReadAcknowledged => self.observe(ReadIndexAcknowledged {
                group,
                replica,
                term,
            }),
        }
    }

    #[inline(always)]
    fn hit_probe(&mut self, name: &'static str) {
        self.probe(name);
    }

    fn sample_timeout(&mut self, range: RangeInclusive<Duration>) -> Duration {
        self.random_duration(range)
    }

    #[inline(always)]
    fn is_mutation_enabled(&self, name: &'static str) -> bool {
        self.mutated(name)
    }
}
