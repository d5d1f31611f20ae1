//! The state of a run, without the nodes' own values and their messages.
//!
//! The hardware models own their state. `World` holds them side by side, with the event queue and
//! the primitives that every other module uses: schedule an event, trace it, count a probe hit.

use std::collections::VecDeque;
use std::hash::Hasher;

use seedfall_contract::{EventBus, NodeId, Observed, Time, observation};
use slab::Slab;

use crate::config::RuntimeConfig;
use crate::digest::Digest;
use crate::event::{Event, EventKind, KernelEvent};
use crate::machine::Machine;
use crate::network::Network;
use crate::notification::{FaultId, Notification, ProbeHit};
use crate::probes::ProbeCounters;
use crate::queue::Queue;
use crate::run::Sample;
use crate::schedule::{ChoicePoint, Chooser};
use crate::trace::{TraceEventKind, TraceLog};

/// Totals of a run so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// The number of events that nodes handled, including boots.
    pub event_count: u64,
    /// The number of messages that were delivered.
    pub message_count: u64,
    /// The number of bytes that were written to disks.
    pub written_byte_count: u64,
    /// How often a node reached the site of the enabled mutation.
    pub mutation_hit_count: u64,
    /// The largest number of messages and timers that were pending at once.
    pub peak_pending_count: usize,
}

/// What a run has produced so far.
#[derive(Default)]
pub(crate) struct Output {
    pub counters: Counters,
    /// Digest of the time and identity of each event, and of what nodes observe.
    pub digest: Digest,
    /// Delivers what nodes observe to its subscribers.
    pub event_bus: EventBus,
    pub samples: Vec<Sample>,
}

/// The state that the kernel shares with its controller.
#[derive(Default)]
pub(crate) struct ControlState {
    /// Undelivered notifications, each with the id of the trace event that caused it.
    pub notifications: VecDeque<(Notification, u32)>,
    pub last_wakeup_id: u64,
    /// Increases whenever the set of paused processes or of link rules may have changed.
    pub fault_version: u64,
    pub is_finished: bool,
}

impl ControlState {
    pub fn report_fault_effect(&mut self, id: FaultId) {
        let notification = Notification::FaultTookEffect(id);
        self.notifications.push_back((notification, 0));
    }
}

/// The node whose code runs now, or ran last.
#[derive(Clone, Copy)]
pub(crate) struct CurrentNode {
    pub node: NodeId,
    /// The sender of the message that `node` handles, or else `node`.
    pub sender: NodeId,
}

impl From<NodeId> for CurrentNode {
    fn from(node: NodeId) -> CurrentNode {
        CurrentNode { node, sender: node }
    }
}

pub(crate) struct World {
    pub queue: Queue<Event>,
    /// The payloads of the queue's [`EventKind::Kernel`] entries.
    pub kernel_events: Slab<KernelEvent>,
    /// The servers, then the clients.
    pub machines: Vec<Machine>,
    server_count: u16,
    pub network: Network,
    pub schedule_seed: u64,
    pub chooser: Chooser,
    pub current: CurrentNode,
    pub probes: ProbeCounters,
    pub control: ControlState,
    pub trace: TraceLog,
    pub output: Output,
}

impl World {
    pub fn new(config: &RuntimeConfig, probe_count: usize) -> World {
        let servers = (0..config.server_count).map(NodeId::server);
        let nodes = servers.chain((0..config.client_count).map(NodeId::client));
        let seed = config.schedule_seed;
        let mut chooser = Chooser::new(seed, &config.choices, config.records_choices);
        let mut choose = |point, sampled| chooser.resolve(Time::ZERO, point, sampled);
        let machines = nodes.map(|id| Machine::new(id, seed, &config.hardware, &mut choose));
        World {
            queue: Queue::new(),
            kernel_events: Slab::new(),
            machines: machines.collect(),
            server_count: config.server_count,
            network: Network::new(&config.hardware.network, seed),
            schedule_seed: seed,
            chooser,
            current: NodeId::server(0).into(),
            probes: ProbeCounters::new(probe_count),
            control: ControlState::default(),
            trace: TraceLog::default(),
            output: Output::default(),
        }
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.queue.now()
    }

    pub fn server_count(&self) -> u16 {
        self.server_count
    }

    pub fn client_count(&self) -> u16 {
        (self.machines.len() - usize::from(self.server_count)) as u16
    }

    pub fn list_nodes(&self) -> Vec<NodeId> {
        self.machines.iter().map(|machine| machine.id).collect()
    }

    /// Returns the index of `node` in `machines`.
    #[inline]
    pub fn get_node_index(&self, node: NodeId) -> usize {
        let first_index = if node.is_client() {
            self.server_count
        } else {
            0
        };
        usize::from(first_index) + usize::from(node.number())
    }

    #[inline]
    pub fn contains_node(&self, node: NodeId) -> bool {
        match node.is_client() {
            true => self.get_node_index(node) < self.machines.len(),
            false => node.number() < self.server_count,
        }
    }

    #[inline]
    pub fn get_machine(&self, node: NodeId) -> &Machine {
        &self.machines[self.get_node_index(node)]
    }

    #[inline]
    pub fn get_machine_mut(&mut self, node: NodeId) -> &mut Machine {
        let index = self.get_node_index(node);
        &mut self.machines[index]
    }

    /// Schedules `event`. A `time` in the past means now.
    pub fn schedule(&mut self, time: Time, event: KernelEvent) {
        let payload = self.kernel_events.insert(event) as u64;
        let entry = Event {
            kind: EventKind::Kernel,
            payload,
            cause: self.trace.cause,
            ..Event::default()
        };
        self.queue.push(time, entry);
    }

    /// Counts an event that a node handles, and adds its time and `identity` to the digest.
    #[inline]
    pub fn record_event(&mut self, identity: u64) {
        self.output.counters.event_count += 1;
        self.output.digest.write_u64(self.queue.now().0);
        self.output.digest.write_u64(identity);
    }

    /// Adds `event`, which `node` reports, to the digest and passes it to its subscribers.
    #[inline]
    pub fn publish(&mut self, node: NodeId, event: impl observation::Event) {
        let output = &mut self.output;
        output.digest.write_u64(Digest::of(&event) ^ node.code());
        output.event_bus.publish(&Observed {
            time: self.queue.now(),
            node,
            what: event,
        });
    }

    /// Queues a notification, which the latest trace event caused.
    pub fn notify(&mut self, notification: Notification) {
        let entry = (notification, self.trace.last_id);
        self.control.notifications.push_back(entry);
    }

    /// Counts a hit of the probe at `probe_index`, and queues a notification if it is watched.
    #[inline]
    pub fn hit_probe(&mut self, node: NodeId, probe_index: usize) {
        if let Some(hit_count) = self.probes.count_hit(probe_index, node, self.queue.now()) {
            std::hint::cold_path();
            let is_handling = self.current.node == node;
            self.notify(Notification::ProbeHit(ProbeHit {
                probe_index,
                hit_count,
                node,
                sender: if is_handling {
                    self.current.sender
                } else {
                    node
                },
            }));
        }
    }

    /// Returns the value of a choice whose sampled value is `sampled`. `describe` runs only if the
    /// run overrides or records choices.
    #[inline(always)]
    pub fn choose(&mut self, sampled: u64, describe: impl FnOnce() -> ChoicePoint) -> u64 {
        match self.chooser.is_active() {
            true => self.resolve_choice(describe(), sampled),
            false => sampled,
        }
    }

    #[cold]
    fn resolve_choice(&mut self, point: ChoicePoint, sampled: u64) -> u64 {
        let value = self.chooser.resolve(self.queue.now(), point, sampled);
        self.trace_overrides(self.trace.cause);
        value
    }

    /// Traces the overrides that have applied since the last call, as effects of `cause`.
    pub fn trace_overrides(&mut self, cause: u32) {
        let outer_cause = std::mem::replace(&mut self.trace.cause, cause);
        for choice in std::mem::take(&mut self.chooser.untraced_overrides) {
            self.trace(choice.node, || TraceEventKind::ChoiceOverridden(choice));
        }
        self.trace.cause = outer_cause;
    }

    /// Emits a trace event. `create_kind` runs only if a tracer is attached.
    #[inline(always)]
    pub fn trace(
        &mut self,
        node: impl Into<Option<NodeId>>,
        create_kind: impl FnOnce() -> TraceEventKind,
    ) {
        if self.trace.is_enabled() {
            std::hint::cold_path();
            self.trace.emit(self.now(), node.into(), create_kind());
        }
    }

    /// Emits a trace event whose cause is `cause`, and makes it the cause of what follows.
    #[inline(always)]
    pub fn trace_as_cause(
        &mut self,
        node: impl Into<Option<NodeId>>,
        cause: u32,
        create_kind: impl FnOnce() -> TraceEventKind,
    ) {
        if self.trace.is_enabled() {
            std::hint::cold_path();
            self.trace.cause = cause;
            self.trace.emit(self.now(), node.into(), create_kind());
            self.trace.cause = self.trace.last_id;
        }
    }
}
