//! The server node: it dispatches each event to a replica, then flushes the resulting writes.

mod rebuild;
mod recovery;
mod replicas;

use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::NodeId;
use seedfall_contract::observation::replication::{Group, RecoveryFinished};
use seedfall_kernel::{Address, Context, DiskError, Node};

use self::rebuild::{Rebuild, write_disk_record};
use self::replicas::ReplicaTable;
use crate::config::Config;
use crate::context::{ServerContext, Timer};
use crate::entry::Entry;
use crate::message::{Caller, Message, Packet, Reply, Request};
use crate::raft::Envelope;
use crate::range::Range;

pub(crate) struct Server {
    cx: ServerContext,
    replicas: ReplicaTable,
    rebuild: Rebuild,
    /// The messages received since boot, until the first image is durable. Recovery may have read
    /// data that is only in the page cache, so the server must not act on it before then.
    boot_backlog: Option<Vec<(Address, Packet)>>,
    /// Swapped with `cx.unsynced_groups` after each sync, to avoid an allocation.
    group_buffer: Vec<Group>,
    is_flush_timer_running: bool,
}

impl Server {
    pub fn boot(node: &Context<Message>, config: Rc<Config>) -> Server {
        let mut cx = ServerContext::new(node, config);
        let file = cx.wal.read_file();
        let (replicas, rebuild) = match &file {
            Some(file) => recovery::recover_state(file, &mut cx),
            None => (ReplicaTable::new_empty(&cx), Rebuild::Inactive),
        };
        cx.known_disk_ids[usize::from(node.id().number())] = cx.disk_id;
        let mut server = Server {
            cx,
            replicas,
            rebuild,
            boot_backlog: Some(Vec::new()),
            group_buffer: Vec::new(),
            is_flush_timer_running: false,
        };
        server.write_image();
        if file.is_none() {
            server.replicas.create_initial_groups(&mut server.cx);
        }
        node.observe(RecoveryFinished);
        let tick_delay = node.random_duration(Duration::ZERO..=server.cx.config.tick_interval());
        server.cx.start_timer(Timer::Tick, tick_delay);
        server.schedule_flush();
        server
    }

    #[inline(always)]
    fn handle_packet(&mut self, from: Address, packet: Packet) {
        let (replicas, cx) = (&mut self.replicas, &mut self.cx);
        match packet {
            Packet::Raft(envelope) => self.handle_raft_message(&envelope),
            Packet::Request(request) => {
                let (address, relay) = (from, None);
                self.handle_request(Caller { address, relay }, request);
            }
            Packet::RelayedRequest(address, request) => {
                let relay = Some(from.node);
                self.handle_request(Caller { address, relay }, *request);
            }
            Packet::RelayedReply(address, reply) => cx.send(address, Packet::Reply(*reply)),
            Packet::Reply(Reply::Timestamp(timestamp, _, Some((group, term)))) => {
                if let Some(range) = replicas.get_mut(group) {
                    range.on_timestamp(term, timestamp, cx);
                }
            }
            Packet::Reply(_) | Packet::GroupLocation(..) => {}
            Packet::LocateGroup(group) => {
                if let Some(servers) = replicas.get(group).and_then(|it| it.locate_members(cx)) {
                    cx.send(from, Packet::GroupLocation(group, servers));
                }
            }
            Packet::CheckMembership(group, replica) => {
                replicas.notify_if_removed(group, replica, cx);
            }
            Packet::ReplicaRemoved(group, replica) => replicas.remove_replica(group, replica, cx),
            Packet::ReplicaLost {
                group,
                replica,
                disk_id,
            } => {
                cx.known_disk_ids[usize::from(replica.server)] = disk_id;
                if let Some(range) = replicas.get_mut(group) {
                    range.on_member_lost(replica);
                }
            }
            Packet::CheckRepair { disk_id } => self.send_repaired_groups(from.node, disk_id),
            Packet::GroupRepaired {
                disk_id,
                group,
                span,
            } => {
                if disk_id == cx.disk_id {
                    self.rebuild.on_group_repaired(group, span, cx);
                }
            }
        }
    }

    #[inline]
    fn handle_raft_message(&mut self, envelope: &Envelope<Rc<Entry>>) {
        let (replicas, cx, group) = (&mut self.replicas, &mut self.cx, envelope.group);
        if !replicas.accept_message(envelope, cx) {
            return;
        }
        let result = replicas.with_range(group, cx, |range, cx| range.step(envelope, cx));
        if let Some(lagging_follower) = result.flatten()
            && !replicas.has_unreplicated_child(group, cx)
            && let Some(range) = replicas.get_mut(group)
        {
            range.send_snapshot(lagging_follower, cx);
        }
    }

    #[inline]
    fn handle_request(&mut self, caller: Caller, request: Request) {
        match self.replicas.get_mut(request.group) {
            Some(range) => range.on_request(caller, request, &mut self.cx),
            None => self.cx.send_reply(caller, Reply::NotLeader(None)),
        }
    }

    /// Tells the server `to`, which is rebuilding `disk_id`, of each repaired group led here.
    #[cold]
    fn send_repaired_groups(&mut self, to: NodeId, disk_id: u32) {
        for group in self.replicas.iter_groups() {
            if let Some(range) = self.replicas.get_mut(group)
                && let Some(span) = range.get_span_if_repaired(to.number(), disk_id, &self.cx)
            {
                let packet = Packet::GroupRepaired {
                    disk_id,
                    group,
                    span,
                };
                self.cx.send(to, packet);
            }
        }
    }

    fn tick(&mut self) {
        let (replicas, cx) = (&mut self.replicas, &mut self.cx);
        cx.start_timer(Timer::Tick, cx.config.tick_interval());
        cx.wal.clear_disk_full();
        if self.boot_backlog.is_some() {
            return;
        }
        for group in replicas.iter_groups() {
            if replicas.with_range(group, cx, Range::tick).is_some()
                && !replicas.has_unreplicated_child(group, cx)
            {
                replicas.with_range(group, cx, Range::run_placement_step);
            }
        }
        if self.rebuild.is_polling() {
            let (id, disk_id) = (cx.id(), cx.disk_id);
            cx.broadcast(&Packet::CheckRepair { disk_id });
            self.send_repaired_groups(id, disk_id);
        }
    }

    /// Flushes pending writes, at once or after `sync_delay`.
    #[inline]
    fn schedule_flush(&mut self) {
        if !self.cx.wal.can_flush() {
            return;
        }
        let delay = self.cx.config.sync_delay;
        if delay.is_zero() {
            self.flush_wal();
        } else if !std::mem::replace(&mut self.is_flush_timer_running, true) {
            self.cx.start_timer(Timer::Flush, delay);
        }
    }

    fn flush_wal(&mut self) {
        while self.cx.wal.can_flush() {
            if self.cx.wal.start_rewrite_if_due() {
                self.write_image();
            }
            if !self.cx.wal.flush() {
                return;
            }
            self.on_writes_durable();
        }
    }

    /// Writes all of the server's durable state, as the start of a new file.
    #[cold]
    fn write_image(&mut self) {
        write_disk_record(self.rebuild.is_polling(), &mut self.cx);
        self.replicas.write_image(&mut self.cx);
    }

    fn on_writes_durable(&mut self) {
        let cx = &mut self.cx;
        std::mem::swap(&mut self.group_buffer, &mut cx.unsynced_groups);
        for group in self.group_buffer.drain(..) {
            cx.requeue_if_unsynced(group);
            self.replicas.with_range(group, cx, Range::on_synced);
        }
        self.rebuild.on_synced(cx);
        if self.boot_backlog.is_some() {
            self.handle_boot_backlog();
        }
    }

    #[cold]
    fn handle_boot_backlog(&mut self) {
        for (from, packet) in self.boot_backlog.take().into_iter().flatten() {
            self.handle_packet(from, packet);
        }
    }
}

impl Node<Message> for Server {
    fn on_message(&mut self, node: &Context<Message>, from: Address, Message(packet): Message) {
        if let Some(backlog) = &mut self.boot_backlog {
            std::hint::cold_path();
            return backlog.push((from, packet));
        }
        self.cx.now = node.now();
        self.handle_packet(from, packet);
        self.schedule_flush();
    }

    fn on_timer(&mut self, node: &Context<Message>, token: u64) {
        self.cx.now = node.now();
        match Timer::from_token(token) {
            Timer::Tick => self.tick(),
            Timer::Flush => {
                self.is_flush_timer_running = false;
                return self.flush_wal();
            }
            Timer::Retry(group) => {
                (self.replicas).with_range(group, &mut self.cx, Range::on_retry_timer);
            }
        }
        self.schedule_flush();
    }

    fn on_synced(&mut self, node: &Context<Message>, _: u64, result: Result<(), DiskError>) {
        self.cx.now = node.now();
        if self.cx.wal.on_synced(result) {
            self.on_writes_durable();
            self.schedule_flush();
        }
    }

    fn on_close(&mut self, node: &Context<Message>) {
        self.cx.now = node.now();
        for group in self.replicas.iter_groups() {
            if let Some(range) = self.replicas.get(group) {
                range.report_final_state(&self.cx);
            }
        }
    }
}
