//! The event loop. It is the only code that calls a node.

use std::cell::{RefCell, RefMut};
use std::fmt::Debug;
use std::rc::Rc;

use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::{NodeId, Time};

use crate::controls::Controls;
use crate::disk::{self, DiskError};
use crate::event::{Event, EventKind, KernelEvent};
use crate::host::Host;
use crate::machine::ProcessState;
use crate::message_slab::MessageSlab;
use crate::node::{Address, Context, NODE_PORT, Node, discard_message};
use crate::notification::Notification;
use crate::probes::KernelProbe;
use crate::runtime::Runtime;
use crate::trace::{DropReason, TraceEventKind};
use crate::world::{CurrentNode, World};

/// The number of events in one [`Engine::run_batch`]. The caller checks for failures and
/// cancellation between batches.
const BATCH_EVENT_COUNT: u32 = 512;

/// Advances a run: a [`Simulation`], or a [back end](crate::backend) that wraps one.
pub trait Engine {
    /// Handles a few hundred events. Returns `false` if the run is over.
    fn run_batch(&mut self) -> bool;

    /// Calls [`Node::on_close`] on every process.
    fn close_nodes(&mut self);

    /// Returns whether a panic from this engine came from [`Runtime::get_current_node`].
    fn is_panic_from_current_node(&self) -> bool {
        true
    }
}

/// A [`Simulation`] with its message type erased, as a [back end](crate::backend) needs it.
pub trait AnySimulation: Engine {
    /// Handles the next event. Returns `false` if there was none or the run is over.
    fn step(&mut self) -> bool;

    /// Drops every process.
    fn drop_processes(&mut self);

    /// Drops the message whose arrival is the next event, in place of delivering it.
    fn drop_next_message(&mut self, reason: DropReason);
}

type BootFn<M> = dyn Fn(&Context<M>) -> Box<dyn Node<M>>;

struct Process<M> {
    cx: Context<M>,
    node: Option<Box<dyn Node<M>>>,
}

/// The processes of a [`Runtime`], and the messages of type `M` between them.
pub struct Simulation<M> {
    runtime: Runtime,
    boot: Box<BootFn<M>>,
    messages: Rc<RefCell<MessageSlab<M>>>,
    /// In the order of `World::machines`.
    processes: Vec<Process<M>>,
}

impl<M: Clone + Debug + 'static> Simulation<M> {
    /// Creates the event loop of `runtime`. `boot` creates a node's process each time it boots.
    pub fn new(
        runtime: &Runtime,
        boot: impl Fn(&Context<M>) -> Box<dyn Node<M>> + 'static,
    ) -> Self {
        let messages = Rc::new(RefCell::new(MessageSlab::new()));
        let create_process = |id| Process {
            cx: Context {
                host: Host::new(runtime.clone(), id),
                messages: Rc::clone(&messages),
            },
            node: None,
        };
        let nodes = runtime.borrow_world().list_nodes();
        Simulation {
            runtime: runtime.clone(),
            boot: Box::new(boot),
            processes: nodes.into_iter().map(create_process).collect(),
            messages,
        }
    }

    /// Handles events until the true time is `deadline` or the controller finishes the run.
    pub fn run_until(&mut self, deadline: Time) {
        self.runtime
            .borrow_world_mut()
            .schedule(deadline, KernelEvent::Deadline);
        while self.run_batch() {}
    }

    #[inline(always)]
    fn handle_next_event(&mut self) -> bool {
        let mut world = self.runtime.borrow_world_mut();
        let Some(event) = world.queue.pop() else {
            return false;
        };
        let Some(index) = begin_dispatch(&mut world, event) else {
            drop(world);
            return self.handle_undispatched_event(event);
        };
        let Process { cx, node } = &mut self.processes[index];
        let node = node.as_mut().expect("a running machine has a process");
        let token = event.payload;
        if event.kind == EventKind::Message {
            world.output.counters.message_count += 1;
            let (mut messages, message_index) = (self.messages.borrow_mut(), token as u32);
            world.trace_as_cause(event.node, event.cause, || {
                TraceEventKind::MessageReceived {
                    id: messages.get_header(message_index).id,
                    from: event.sender,
                    message: format!("{:?}", messages.get_message(message_index)),
                }
            });
            let header = messages.get_header(message_index);
            let message = messages.remove(message_index);
            drop((world, messages));
            let from = Address {
                node: event.sender,
                port: header.source_port,
            };
            match header.destination_port {
                NODE_PORT => node.on_message(cx, from, message),
                port => node.on_reply(port, message),
            }
        } else if event.kind == EventKind::Timer {
            world.trace_as_cause(event.node, event.cause, || TraceEventKind::TimerFired {
                token,
            });
            drop(world);
            node.on_timer(cx, token);
        } else {
            dispatch_signal_or_sync(world, event, cx, node.as_mut());
        }
        true
    }

    /// Handles a kernel event, or an event whose process is paused, down or replaced.
    #[inline(never)]
    fn handle_undispatched_event(&mut self, event: Event) -> bool {
        let mut world = self.runtime.borrow_world_mut();
        let machine = world.get_machine_mut(event.node);
        match (event.kind, machine.state) {
            (EventKind::Kernel, _) => {
                world.trace.cause = event.cause;
                let kernel_event = world.kernel_events.remove(event.payload as usize);
                drop(world);
                return self.handle_kernel_event(kernel_event);
            }
            (_, ProcessState::Paused) => machine.backlog.push(event),
            (EventKind::Message, _) => {
                let messages = &mut self.messages.borrow_mut();
                discard_message(&mut world, messages, event, DropReason::ReceiverDown);
            }
            // A timer, sync completion or signal for a process that has stopped.
            _ => {}
        }
        true
    }

    fn handle_kernel_event(&mut self, event: KernelEvent) -> bool {
        match event {
            KernelEvent::Boot(node) => self.boot_process(node),
            KernelEvent::DropProcess(node) => self.drop_process(node),
            KernelEvent::FinishSync { node, power_cycle } => {
                disk::finish_sync(&self.runtime, node, power_cycle);
            }
            KernelEvent::Wakeup(id) => {
                let world = &mut *self.runtime.borrow_world_mut();
                let entry = (Notification::Wakeup(id), world.trace.cause);
                world.control.notifications.push_back(entry);
            }
            KernelEvent::Reseed(seed) => {
                Controls(&mut self.runtime.borrow_world_mut()).reseed(seed)
            }
            KernelEvent::Deadline => return false,
        }
        let world = &mut *self.runtime.borrow_world_mut();
        self.runtime.deliver_notifications(world);
        !world.control.is_finished
    }

    fn boot_process(&mut self, node: NodeId) {
        let mut world = self.runtime.borrow_world_mut();
        let (index, cause) = (world.get_node_index(node), world.trace.cause);
        let machine = &mut world.machines[index];
        if machine.state != ProcessState::Down {
            return;
        }
        machine.state = ProcessState::Running;
        machine.is_powered = true;
        machine.process_locals.clear();
        world.current = node.into();
        world.record_event(!node.code());
        world.trace_as_cause(node, cause, || TraceEventKind::Booted);
        world.notify(Notification::Booted(node));
        if !node.is_client() {
            world.hit_probe(node, KernelProbe::Booted as usize);
        }
        self.runtime.deliver_notifications(&mut world);
        drop(world);
        let process = &mut self.processes[index];
        process.node = Some((self.boot)(&process.cx));
    }

    /// Runs the destructors of a process with its node as the current one.
    fn drop_process(&mut self, node: NodeId) {
        let mut world = self.runtime.borrow_world_mut();
        let index = world.get_node_index(node);
        let previous = std::mem::replace(&mut world.current, node.into());
        drop(world);
        self.processes[index].node = None;
        self.runtime.borrow_world_mut().current = previous;
    }
}

impl<M: Clone + Debug + 'static> Engine for Simulation<M> {
    fn run_batch(&mut self) -> bool {
        let _current = self.runtime.enter();
        (0..BATCH_EVENT_COUNT).all(|_| self.handle_next_event())
    }

    fn close_nodes(&mut self) {
        let _current = self.runtime.enter();
        self.runtime
            .borrow_world_mut()
            .publish(NodeId::server(0), RunFinished);
        for Process { cx, node } in &mut self.processes {
            self.runtime.borrow_world_mut().current = cx.id().into();
            if let Some(node) = node {
                node.on_close(cx);
            }
        }
    }
}

impl<M: Clone + Debug + 'static> AnySimulation for Simulation<M> {
    fn step(&mut self) -> bool {
        let _current = self.runtime.enter();
        self.handle_next_event()
    }

    fn drop_processes(&mut self) {
        let _current = self.runtime.enter();
        for index in 0..self.processes.len() {
            self.drop_process(self.processes[index].cx.id());
        }
    }

    fn drop_next_message(&mut self, reason: DropReason) {
        let mut world = self.runtime.borrow_world_mut();
        let arrival = world.queue.pop().filter(|it| it.kind == EventKind::Message);
        let arrival = arrival.expect("the next event is the arrival of a message");
        discard_message(&mut world, &mut self.messages.borrow_mut(), arrival, reason);
    }
}

/// If the process that `event` is for can handle it now, counts it and returns the process's index.
#[inline(always)]
fn begin_dispatch(world: &mut World, event: Event) -> Option<usize> {
    let Event {
        kind, node, sender, ..
    } = event;
    let index = world.get_node_index(node);
    let machine = &world.machines[index];
    // A message's payload is a slab index, which says nothing about the run.
    let (is_for_current_process, token) = match kind {
        EventKind::Message => (true, 0),
        _ => (
            kind != EventKind::Kernel && event.incarnation == machine.incarnation,
            event.payload,
        ),
    };
    if !is_for_current_process || machine.state != ProcessState::Running {
        return None;
    }
    world.current = CurrentNode { node, sender };
    world.record_event(
        token.rotate_left(35) ^ (kind as u64) << 32 ^ node.code() << 16 ^ sender.code(),
    );
    Some(index)
}

#[inline(always)]
fn dispatch_signal_or_sync<M>(
    mut world: RefMut<'_, World>,
    event: Event,
    cx: &Context<M>,
    node: &mut dyn Node<M>,
) {
    world.trace.cause = event.cause;
    if event.kind == EventKind::Signal {
        drop(world);
        return node.on_signal(cx);
    }
    world.hit_probe(event.node, KernelProbe::SyncFinished as usize);
    cx.runtime.deliver_notifications(&mut world);
    drop(world);
    let result = match event.kind {
        EventKind::SyncSucceeded => Ok(()),
        _ => Err(DiskError::SyncFailed),
    };
    match event.is_for_executor {
        true => node.on_executor_synced(event.payload, result),
        false => node.on_synced(cx, event.payload, result),
    }
}
