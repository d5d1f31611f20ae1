//! Nodes, and the sending of messages between them.

use std::cell::RefCell;
use std::fmt::Debug;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;

use seedfall_contract::{NodeId, Time};

use crate::disk::DiskError;
use crate::event::Event;
use crate::host::Host;
use crate::machine::{MachineStatus, ProcessState};
use crate::message_slab::MessageSlab;
use crate::network::Delivery;
use crate::schedule::{ChoiceKind, ChoicePoint, MessageName, Subject};
use crate::trace::{DropReason, TraceEventKind};
use crate::world::World;

/// A process: a state machine that handles one event at a time. A crash drops the value.
pub trait Node<M> {
    /// Handles a message. To reply, send to `from`.
    fn on_message(&mut self, cx: &Context<M>, from: Address, message: M);

    /// Handles a timer from [`Host::set_timer`].
    fn on_timer(&mut self, _cx: &Context<M>, _token: u64) {}

    /// Handles the completion of a sync. Syncs complete in the order in which they were requested.
    fn on_synced(&mut self, _cx: &Context<M>, _token: u64, _result: Result<(), DiskError>) {}

    /// Reports the node's final state to the checkers, at the end of a run that completed.
    fn on_close(&mut self, _cx: &Context<M>) {}

    /// Handles a signal from [`Controls::schedule_signal`](crate::Controls::schedule_signal).
    fn on_signal(&mut self, _cx: &Context<M>) {}

    /// Handles a message to the port of one of the node's [calls](crate::Io::call).
    #[doc(hidden)]
    fn on_reply(&mut self, _port: u32, _message: M) {}

    /// Handles the completion of a [`Tasks::sync`](crate::Tasks::sync).
    #[doc(hidden)]
    fn on_executor_synced(&mut self, _token: u64, _result: Result<(), DiskError>) {}
}

/// The destination of a message: a node, or one [call](crate::Io::call) that a node waits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// The node.
    pub node: NodeId,
    /// The call's port, or [`NODE_PORT`].
    pub(crate) port: u32,
}

/// The port of messages that [`Node::on_message`] handles.
pub(crate) const NODE_PORT: u32 = 0;

impl From<NodeId> for Address {
    #[inline]
    fn from(node: NodeId) -> Address {
        let port = NODE_PORT;
        Address { node, port }
    }
}

/// A sender and a receiver.
type Link = (NodeId, NodeId);

/// A [`Host`] that can also send messages of type `M`. Cloning is cheap.
#[derive(Clone)]
pub struct Context<M> {
    pub(crate) host: Host,
    pub(crate) messages: Rc<RefCell<MessageSlab<M>>>,
}

impl<M: Clone + Debug> Context<M> {
    /// Sends `message`, which may be lost, delayed, reordered or duplicated.
    ///
    /// # Panics
    ///
    /// If the run has no node `to`.
    #[inline(always)]
    pub fn send(&self, to: impl Into<Address>, message: M) {
        self.send_from_port(NODE_PORT, to.into(), message);
    }

    #[inline(always)]
    pub(crate) fn send_from_port(&self, source_port: u32, to: Address, message: M) {
        // Without a destructor on the unwind path, the compiler moves the message only once.
        let message = ManuallyDrop::new(message);
        let mut messages = self.messages.borrow_mut();
        let index = messages.insert(source_port, to.port, ManuallyDrop::into_inner(message));
        drop(messages);
        self.route_message(to.node, index);
    }

    /// Sends `message` from the operating system of `sender`, which needs power but no process.
    /// Returns `false` if it was not sent or a link rule dropped it, so a model of a reliable
    /// transport needs neither acknowledgements nor timers on a healthy link.
    ///
    /// # Panics
    ///
    /// If the run has no node `sender` or `receiver`.
    #[inline]
    pub fn transmit(&self, sender: NodeId, receiver: NodeId, message: M) -> bool {
        let world = &mut *self.runtime.borrow_world_mut();
        if !world.get_machine(sender).is_powered {
            return false;
        }
        let index = (self.messages.borrow_mut()).insert(NODE_PORT, NODE_PORT, message);
        self.begin_send(world, (sender, receiver), index);
        self.schedule_arrival(
            world,
            (sender, receiver),
            world.get_node_index(sender),
            index,
        )
    }

    /// Returns the status of the machine of `node`, for a model of its operating system.
    pub fn get_machine_status(&self, node: NodeId) -> MachineStatus {
        self.runtime.borrow_world().get_machine(node).get_status()
    }

    #[inline]
    fn route_message(&self, receiver: NodeId, index: u32) {
        let (world, link) = (&mut *self.runtime.borrow_world_mut(), (self.id(), receiver));
        self.begin_send(world, link, index);
        if world.machines[self.index].state == ProcessState::Down {
            return self.drop_message(world, link, index, DropReason::SenderDown);
        }
        self.schedule_arrival(world, link, self.index, index);
    }

    /// Validates the receiver of the message at `index`, and traces its sending.
    #[inline(always)]
    fn begin_send(&self, world: &mut World, (sender, receiver): Link, index: u32) {
        if !world.contains_node(receiver) {
            panic_on_unknown_receiver(world, sender, receiver);
        }
        if world.trace.is_enabled() || world.trace.message_digest.is_some() {
            self.record_send(world, (sender, receiver), index);
        }
    }

    /// Samples the latency of the message at `index` and schedules its arrival. Returns `false` if
    /// a link rule dropped it.
    #[inline(always)]
    fn schedule_arrival(
        &self,
        world: &mut World,
        (sender, receiver): Link,
        sender_index: usize,
        index: u32,
    ) -> bool {
        let random = &mut world.machines[sender_index].random.network;
        let extra_latency = world.network.sample_extra_latency(random);
        if world.network.has_rules() || world.chooser.is_active() {
            return self.route_through_rules(world, (sender, receiver), index, extra_latency);
        }
        let latency = world.network.get_min_latency(sender, receiver) + extra_latency;
        let arrival = Time(world.now().0 + latency);
        let event = Event::new_message(sender, receiver, index, world.trace.last_id);
        world.queue.push(arrival, event);
        true
    }

    /// Like [`Context::schedule_arrival`], in a run that has link rules or resolves choices.
    #[inline(never)]
    fn route_through_rules(
        &self,
        world: &mut World,
        link: Link,
        index: u32,
        extra_latency: u64,
    ) -> bool {
        let ((sender, receiver), now, cause) = (link, world.now(), world.trace.last_id);
        let get_name = || MessageName::of(self.messages.borrow().get_message(index));
        let name = world.chooser.is_active().then(get_name);
        let mut choose = |kind, max, sampled| {
            name.map_or(sampled, |name| {
                let point = ChoicePoint::up_to(sender, kind, Subject::Message(name, receiver), max);
                world.chooser.resolve(now, point, sampled)
            })
        };
        let network = &mut world.network;
        let latency = network.get_min_latency(sender, receiver)
            + choose(
                ChoiceKind::Latency,
                network.get_max_extra_latency(),
                extra_latency,
            );
        let on_first_effect = |id| world.control.report_fault_effect(id);
        let arrival = Time(now.0 + latency);
        let is_sent = match network.apply_rules(link, now, arrival, choose, on_first_effect) {
            Delivery::Arrives {
                arrival,
                duplicate_arrival,
            } => {
                world
                    .queue
                    .push(arrival, Event::new_message(sender, receiver, index, cause));
                if let Some(arrival) = duplicate_arrival {
                    let index = self.messages.borrow_mut().duplicate(index);
                    world
                        .queue
                        .push(arrival, Event::new_message(sender, receiver, index, cause));
                }
                true
            }
            Delivery::Dropped(rule_name) => {
                self.drop_message(world, link, index, DropReason::LinkRule(rule_name));
                false
            }
        };
        if name.is_some() {
            world.trace_overrides(cause);
        }
        is_sent
    }

    #[cold]
    fn record_send(&self, world: &mut World, (sender, to): Link, index: u32) {
        let messages = self.messages.borrow();
        let message = messages.get_message(index);
        if let Some(digest) = &mut world.trace.message_digest {
            digest.add_message(message);
        }
        world.trace(sender, || TraceEventKind::MessageSent {
            id: messages.get_header(index).id,
            to,
            message: format!("{message:?}"),
            source_port: messages.get_header(index).source_port,
            destination_port: messages.get_header(index).destination_port,
        });
    }

    #[cold]
    fn drop_message(&self, world: &mut World, (sender, to): Link, index: u32, reason: DropReason) {
        let handler_cause = world.trace.cause;
        let event = Event::new_message(sender, to, index, world.trace.last_id);
        discard_message(world, &mut self.messages.borrow_mut(), event, reason);
        world.trace.cause = handler_cause;
    }
}

impl<M> Deref for Context<M> {
    type Target = Host;

    #[inline]
    fn deref(&self) -> &Host {
        &self.host
    }
}

/// Frees and traces a message whose `arrival` event will never be handled.
pub(crate) fn discard_message<M>(
    world: &mut World,
    messages: &mut MessageSlab<M>,
    arrival: Event,
    reason: DropReason,
) {
    let (index, to) = (arrival.payload as u32, arrival.node);
    let id = messages.get_header(index).id;
    messages.remove(index);
    let kind = || TraceEventKind::MessageDropped { id, to, reason };
    world.trace_as_cause(arrival.sender, arrival.cause, kind);
}

#[cold]
fn panic_on_unknown_receiver(world: &World, sender: NodeId, receiver: NodeId) -> ! {
    let (server_count, client_count) = (world.server_count(), world.client_count());
    panic!(
        "{sender} sent to unknown node {receiver} \
         (server_count={server_count}, client_count={client_count})"
    )
}
