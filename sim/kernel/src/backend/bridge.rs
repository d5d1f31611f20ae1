//! A back end's handle on one run.
//!
//! Invariant: the kernel's queue is empty whenever time advances or an event is handled, so every
//! event passes through the back end.

use std::cell::{Cell, RefCell};
use std::hash::Hasher;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::{NodeId, Time};

use super::command::{Command, CommandQueue, PendingEvent};
use crate::event::{Event, EventKind};
use crate::machine::ProcessState;
use crate::runtime::Runtime;
use crate::simulation::{AnySimulation, Engine};
use crate::trace::DropReason;

/// One run on a back end.
pub trait Scheduler {
    /// Executes commands for a few hundred events. Returns `false` if the run is over.
    fn run_batch(&mut self) -> bool;
}

/// Returns an engine that runs `simulation` on the scheduler that `create_scheduler` returns.
pub fn delegate_scheduling(
    runtime: &Runtime,
    simulation: Box<dyn AnySimulation>,
    create_scheduler: fn(Bridge) -> Box<dyn Scheduler>,
) -> Box<dyn Engine> {
    runtime.borrow_world_mut().network.delegate();
    let bridge = Bridge(Rc::new(BridgeState {
        runtime: runtime.clone(),
        simulation: RefCell::new(simulation),
        commands: RefCell::default(),
        is_panic_from_current_node: Cell::new(true),
    }));
    Box::new(DelegatedEngine {
        scheduler: create_scheduler(bridge.clone()),
        bridge,
    })
}

struct DelegatedEngine {
    scheduler: Box<dyn Scheduler>,
    bridge: Bridge,
}

impl Engine for DelegatedEngine {
    fn run_batch(&mut self) -> bool {
        let _current = self.bridge.0.runtime.enter();
        self.scheduler.run_batch()
    }

    fn close_nodes(&mut self) {
        self.bridge.0.simulation.borrow_mut().close_nodes();
    }

    fn is_panic_from_current_node(&self) -> bool {
        self.bridge.0.is_panic_from_current_node.get()
    }
}

/// The source of a back end's commands, and the receiver of its events. Cloning is cheap.
#[derive(Clone)]
pub struct Bridge(Rc<BridgeState>);

struct BridgeState {
    runtime: Runtime,
    simulation: RefCell<Box<dyn AnySimulation>>,
    commands: RefCell<CommandQueue>,
    is_panic_from_current_node: Cell<bool>,
}

impl Bridge {
    /// Returns the servers, then the clients.
    pub fn list_nodes(&self) -> Vec<NodeId> {
        self.0.runtime.borrow_world().list_nodes()
    }

    /// Returns the seed for the back end's random choices.
    pub fn get_schedule_seed(&self) -> u64 {
        self.0.runtime.borrow_world().schedule_seed
    }

    /// Returns the range of message latencies: `network.latency` plus up to `network.jitter`.
    pub fn get_latency_range(&self) -> RangeInclusive<Duration> {
        let network = &self.0.runtime.config().hardware.network;
        network.min_latency..=network.min_latency + network.max_jitter
    }

    /// Returns the number of events that nodes have handled.
    pub fn event_count(&self) -> u64 {
        self.0.runtime.get_counters().event_count
    }

    /// Advances the true time. Call it before any code of the kernel or of a node runs.
    pub fn advance_time(&self, time: Time) {
        let world = &mut self.0.runtime.borrow_world_mut();
        self.0.commands.borrow_mut().advance_time(world, time);
    }

    /// Returns the next command. Take all of them after any code of the kernel or of a node has run.
    pub fn pop_command(&self) -> Option<Command> {
        let world = &mut self.0.runtime.borrow_world_mut();
        self.0.commands.borrow_mut().pop(world)
    }

    /// Handles `event` at `time`. Returns `false` if the run is over.
    pub fn handle_event(&self, time: Time, PendingEvent(event): PendingEvent) -> bool {
        self.make_next_event(time, event);
        self.0.simulation.borrow_mut().step()
    }

    /// Reports that a message will not arrive, because of a partition or a receiver that is down.
    pub fn drop_message(&self, PendingEvent(event): PendingEvent) {
        let is_up =
            self.0.runtime.borrow_world().get_machine(event.node).state != ProcessState::Down;
        let rule_name = is_up.then(|| self.record_partition_effect(event.sender, event.node));
        let reason = rule_name
            .flatten()
            .map_or(DropReason::ReceiverDown, DropReason::LinkRule);
        self.make_next_event(Time::ZERO, event);
        self.0.simulation.borrow_mut().drop_next_message(reason);
    }

    /// Records that the partition of this link took effect, and returns the name of its rule. A
    /// back end that cannot tell which messages it drops calls this when it cuts the link.
    pub fn record_partition_effect(&self, from: NodeId, to: NodeId) -> Option<&'static str> {
        let world = &mut *self.0.runtime.borrow_world_mut();
        let on_first_effect = |id| world.control.report_fault_effect(id);
        world
            .network
            .record_partition_effect((from, to), on_first_effect)
    }

    /// Counts messages that bypassed the kernel, and adds the back end's own `digest` to the run's.
    pub fn count_external_messages(&self, message_count: u64, digest: u64) {
        let output = &mut self.0.runtime.borrow_world_mut().output;
        output.counters.message_count += message_count;
        output.counters.event_count += message_count;
        output.digest.write_u64(digest);
    }

    /// Sets the node whose code is about to run outside an event handler.
    pub fn set_current_node(&self, node: NodeId) {
        self.0.runtime.borrow_world_mut().current = node.into();
    }

    /// Drops every process. Call it at the end of a run if destructors need the back end.
    pub fn drop_processes(&self) {
        self.0.simulation.borrow_mut().drop_processes();
    }

    /// Reports that the panic which ends the run may have come from any node.
    pub fn mark_panic_origin_unknown(&self) {
        self.0.is_panic_from_current_node.set(false);
    }

    /// Advances to `time`, and leaves `event` as the only entry of the kernel's queue.
    fn make_next_event(&self, time: Time, event: Event) {
        self.advance_time(time);
        self.0.commands.borrow_mut().in_flight_count -=
            usize::from(event.kind == EventKind::Message);
        self.0
            .runtime
            .borrow_world_mut()
            .queue
            .push(Time::ZERO, event);
    }
}
