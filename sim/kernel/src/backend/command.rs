//! The commands of the kernel to a back end.

use std::collections::{BTreeSet, VecDeque};

use seedfall_contract::{NodeId, Time};

use crate::controls::Controls;
use crate::event::{Event, EventKind, KernelEvent};
use crate::machine::ProcessState;
use crate::world::World;

/// An event that a back end holds until it is due. Return it once, to
/// [`Bridge::handle_event`](super::Bridge::handle_event).
#[derive(Debug)]
pub struct PendingEvent(pub(super) Event);

/// What the kernel asks a back end to do.
#[derive(Debug)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Command {
    /// At time `at`, start a process on `node` and handle `event` as its first event.
    Start {
        at: Time,
        node: NodeId,
        event: PendingEvent,
    },
    /// Kill the node's process. Its pending events may be dropped.
    Kill(NodeId),
    /// Pause the node's process.
    Pause(NodeId),
    /// Resume the node's process.
    Resume(NodeId),
    /// Drop the messages on this directed link.
    Partition { from: NodeId, to: NodeId },
    /// Stop dropping the messages on this directed link.
    Repair { from: NodeId, to: NodeId },
    /// Send a message at time `at`, which is in the future only if a link rule delays it. Handle
    /// `event` on arrival, or else pass it to [`Bridge::drop_message`](super::Bridge::drop_message).
    Send {
        at: Time,
        from: NodeId,
        to: NodeId,
        event: PendingEvent,
    },
    /// Handle a timer on `node`, no earlier than `at`.
    SetTimer {
        at: Time,
        node: NodeId,
        event: PendingEvent,
    },
    /// Handle `event` on `node` at time `at`. Events with equal times keep their order.
    Deliver {
        at: Time,
        node: NodeId,
        event: PendingEvent,
    },
    /// Handle a kernel event at time `at`. No fault may delay it.
    RunKernelEvent { at: Time, event: PendingEvent },
    /// Make all further random choices depend on this schedule seed.
    Reseed(u64),
}

/// The commands that a back end has not yet taken, and the state that earlier ones described.
#[derive(Default)]
pub(super) struct CommandQueue {
    commands: VecDeque<Command>,
    /// Future changes of the schedule seed. A back end that scheduled them would make different
    /// random choices before they are due.
    reseeds: VecDeque<(Time, u64)>,
    fault_version: u64,
    paused_nodes: BTreeSet<NodeId>,
    partitioned_links: BTreeSet<(NodeId, NodeId)>,
    /// The number of messages that the back end holds.
    pub in_flight_count: usize,
}

impl CommandQueue {
    pub fn pop(&mut self, world: &mut World) -> Option<Command> {
        if self.commands.is_empty() {
            self.collect_commands(world);
        }
        self.commands.pop_front()
    }

    /// Sets the true time, and applies the changes of the schedule seed that are due by then.
    pub fn advance_time(&mut self, world: &mut World, time: Time) {
        self.collect_commands(world);
        let time = time.max(world.now());
        world.queue.set_now(time);
        while let Some((_, seed)) = self.reseeds.pop_front_if(|(at, _)| *at <= time) {
            Controls(world).reseed(seed);
            self.commands.push_back(Command::Reseed(seed));
        }
    }

    /// Converts the changes in pauses and partitions, and the whole event queue, into commands.
    fn collect_commands(&mut self, world: &mut World) {
        if self.fault_version != world.control.fault_version {
            self.fault_version = world.control.fault_version;
            self.collect_pause_changes(world);
            self.collect_partition_changes(world);
        }
        let now = world.now();
        while let Some(event) = world.queue.pop() {
            self.push_event(world, event);
        }
        world.queue.set_now(now);
        let peak = &mut world.output.counters.peak_pending_count;
        *peak = self.in_flight_count.max(*peak);
    }

    /// Converts an event that was just popped, so that `world.now()` is its due time.
    fn push_event(&mut self, world: &World, entry: Event) {
        let (at, node, event) = (world.now(), entry.node, PendingEvent(entry));
        let command = match entry.kind {
            EventKind::Message => {
                self.in_flight_count += 1;
                let (from, to) = (entry.sender, node);
                Command::Send {
                    at,
                    from,
                    to,
                    event,
                }
            }
            EventKind::Timer => Command::SetTimer { at, node, event },
            EventKind::SyncSucceeded | EventKind::SyncFailed | EventKind::Signal => {
                Command::Deliver { at, node, event }
            }
            EventKind::Kernel => match world.kernel_events[entry.payload as usize] {
                KernelEvent::Boot(node) => Command::Start { at, node, event },
                KernelEvent::Reseed(seed) => return self.reseeds.push_back((at, seed)),
                KernelEvent::DropProcess(node) => {
                    self.commands.push_back(Command::Kill(node));
                    Command::RunKernelEvent { at, event }
                }
                _ => Command::RunKernelEvent { at, event },
            },
        };
        self.commands.push_back(command);
    }

    fn collect_pause_changes(&mut self, world: &World) {
        let machines = world.machines.iter();
        let paused = machines.filter(|machine| machine.state == ProcessState::Paused);
        let paused: BTreeSet<_> = paused.map(|machine| machine.id).collect();
        let added = paused.difference(&self.paused_nodes).copied();
        let removed = self.paused_nodes.difference(&paused).copied();
        self.commands.extend(added.map(Command::Pause));
        self.commands.extend(removed.map(Command::Resume));
        self.paused_nodes = paused;
    }

    fn collect_partition_changes(&mut self, world: &World) {
        let links = world.network.list_partitioned_links(&world.list_nodes());
        let added = links.difference(&self.partitioned_links);
        let removed = self.partitioned_links.difference(&links);
        self.commands
            .extend(added.map(|&(from, to)| Command::Partition { from, to }));
        self.commands
            .extend(removed.map(|&(from, to)| Command::Repair { from, to }));
        self.partitioned_links = links;
    }
}
