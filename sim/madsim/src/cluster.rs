//! One run's madsim nodes, and how the kernel's commands are carried out on them.
//!
//! The kernel's code and the nodes' runs only inside [`Cluster::enter`], which first tells the
//! kernel the time and afterwards executes its commands. The kernel's own events run on a node that no
//! fault touches.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use madsim::net::{Endpoint, NetSim};
use madsim::rand::{RngCore, thread_rng};
use madsim::runtime::{Handle, NodeHandle};
use madsim::task::spawn_local;
use madsim::time::sleep;
use seedfall_contract::NodeId;
use seedfall_kernel::Tasks;
use seedfall_kernel::backend::{Bridge, Command, PendingEvent};

use crate::agenda::{Agenda, Clock, SHORTEST_SLEEP, WARM_UP};
use crate::{address, wire};

/// How many events run between looks by the checkers.
const BATCH: u64 = 512;
/// madsim's random stream cannot be seeded again, so a branch skips up to this many draws.
const MOST_SKIPPED: u64 = 1 << 14;

thread_local! {
    /// madsim's tasks must be `Send` and the kernel is not, so they find it here.
    static CURRENT: RefCell<Option<Rc<Cluster>>> = const { RefCell::new(None) };
}

/// Who sends the system's messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    /// The kernel gives them to us.
    Carried,
    /// The system uses madsim's network itself, and we never see them.
    Direct,
}

enum Duty {
    KernelEvent(PendingEvent),
    Start(NodeId, PendingEvent),
}

/// A node of the run.
pub struct Member {
    id: madsim::task::NodeId,
    /// Its timers, finished syncs and operations.
    agenda: Agenda<PendingEvent>,
    /// That of its latest process, which outlives it for the sake of messages already sent.
    pub endpoint: RefCell<Option<Endpoint>>,
    /// What a service's process reaches its disk through.
    pub tasks: RefCell<Option<Tasks>>,
}

pub struct Cluster {
    pub bridge: Bridge,
    pub clock: Clock,
    pub members: BTreeMap<NodeId, Member>,
    /// The node that no fault touches.
    pub stage: NodeHandle,
    pub net: Arc<NetSim>,
    /// Messages that madsim has dropped, and the kernel has yet to hear of.
    pub lost: RefCell<Vec<PendingEvent>>,
    /// What the code of a node panicked with.
    pub panic: Cell<Option<Box<dyn Any + Send>>>,
    traffic: Traffic,
    runtime: Handle,
    duties: Agenda<Duty>,
    over: Cell<bool>,
    batch_end: Cell<u64>,
    batch_waiter: Cell<Option<Waker>>,
}

impl Cluster {
    /// Makes the nodes in the current runtime, and becomes this thread's cluster.
    pub fn install(bridge: Bridge, traffic: Traffic) -> Rc<Cluster> {
        let runtime = Handle::current();
        let member = |node: NodeId| {
            let builder = runtime.create_node().name(node.to_string());
            let member = Member {
                id: builder.ip(address(node)).build().id(),
                agenda: Agenda::new(),
                endpoint: RefCell::default(),
                tasks: RefCell::default(),
            };
            (node, member)
        };
        let cluster = Rc::new(Cluster {
            members: bridge.list_nodes().into_iter().map(member).collect(),
            bridge,
            clock: Clock::start(),
            stage: runtime.create_node().name("seedfall").build(),
            net: NetSim::current(),
            lost: RefCell::default(),
            panic: Cell::new(None),
            traffic,
            runtime,
            duties: Agenda::new(),
            over: Cell::new(false),
            batch_end: Cell::new(0),
            batch_waiter: Cell::new(None),
        });
        CURRENT.set(Some(Rc::clone(&cluster)));
        cluster.spawn_on(&cluster.stage, Cluster::conduct);
        cluster
    }

    pub fn try_current() -> Option<Rc<Cluster>> {
        CURRENT.try_with(|it| it.borrow().clone()).ok().flatten()
    }

    pub fn current() -> Rc<Cluster> {
        Cluster::try_current().expect("this code runs only inside a run on madsim")
    }

    /// Ends every task. madsim frees a task only when it next schedules it.
    pub fn kill_all(&self) {
        self.end();
        for member in self.members.values() {
            self.runtime.kill(member.id);
        }
        self.runtime.kill(self.stage.id());
        self.bridge.drop_processes();
    }

    pub fn uninstall() {
        CURRENT.take();
    }

    pub fn is_over(&self) -> bool {
        self.over.get()
    }

    fn end(&self) {
        self.over.set(true);
        self.end_batch();
    }

    fn end_batch(&self) {
        if let Some(waiter) = self.batch_waiter.take() {
            waiter.wake();
        }
    }

    /// Waits until a batch of events has been handled, or the run is over.
    pub async fn batch(&self) {
        self.batch_end.set(self.bridge.event_count() + BATCH);
        poll_fn(|cx| {
            if self.is_over() || self.bridge.event_count() >= self.batch_end.get() {
                return Poll::Ready(());
            }
            self.batch_waiter.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
    }

    /// Runs code that may use the kernel.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.is_over() {
            return work();
        }
        self.bridge.advance_time(self.clock.now());
        let result = work();
        while let Some(command) = self.bridge.pop_command() {
            self.execute_command(command);
        }
        result
    }

    /// The same, unless the run is over. A panic ends the run here, where madsim would print it.
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if self.is_over() {
            return None;
        }
        let result = catch_unwind(AssertUnwindSafe(|| self.enter(work)));
        let keep = |panic| {
            self.panic.set(Some(panic));
            self.end();
        };
        result.map_err(keep).ok()
    }

    pub fn handle(&self, event: PendingEvent) {
        if self.guard(|| self.bridge.handle_event(self.clock.now(), event)) != Some(true) {
            self.end();
        } else if self.bridge.event_count() >= self.batch_end.get() {
            self.end_batch();
        }
    }

    fn execute_command(&self, command: Command) {
        let id = |node| self.members[&node].id;
        match command {
            Command::Start { at, node, event } if at <= self.clock.now() => self.start(node, event),
            Command::Start { at, node, event } => self.duties.add(at, Duty::Start(node, event)),
            Command::Kill(node) => {
                self.runtime.kill(id(node));
                self.members[&node].agenda.clear();
            }
            Command::Pause(node) => self.runtime.pause(id(node)),
            Command::Resume(node) => self.runtime.resume(id(node)),
            Command::Partition { from, to } => {
                self.net.clog_link(id(from), id(to));
                if self.traffic == Traffic::Direct {
                    self.bridge.record_partition_effect(from, to);
                }
            }
            Command::Repair { from, to } => self.net.unclog_link(id(from), id(to)),
            Command::Send {
                at,
                from,
                to,
                event,
            } => wire::send_message(self, at, from, to, event),
            Command::SetTimer { at, node, event } => {
                let at = at.max(self.clock.now() + SHORTEST_SLEEP);
                self.members[&node].agenda.add(at, event);
            }
            Command::Deliver { at, node, event } => self.members[&node].agenda.add(at, event),
            Command::RunKernelEvent { at, event } => self.duties.add(at, Duty::KernelEvent(event)),
            Command::Reseed(noise) => {
                let mut random = thread_rng();
                for _ in 0..=noise % MOST_SKIPPED {
                    random.next_u64();
                }
            }
        }
    }

    fn spawn_on<F: Future<Output = ()> + 'static>(
        &self,
        node: &NodeHandle,
        task: impl FnOnce(Rc<Cluster>) -> F + Send + 'static,
    ) {
        node.spawn(async move { drop(spawn_local(task(Cluster::current()))) });
    }

    /// Handles the kernel's own events: faults, disks and the stages of the run.
    async fn conduct(self: Rc<Self>) {
        self.enter(|| ());
        sleep(WARM_UP).await;
        loop {
            match self.duties.next(&self.clock).await {
                Duty::KernelEvent(event) => self.handle(event),
                Duty::Start(node, boot) => self.start(node, boot),
            }
            wire::report_losses(&self);
        }
    }

    fn start(&self, node: NodeId, boot: PendingEvent) {
        let id = self.members[&node].id;
        self.runtime.restart(id);
        let process = self.runtime.get_node(id).expect("the node was created");
        self.spawn_on(&process, move |cluster| cluster.live(node, boot));
    }

    /// A node's process, from its start until it is killed.
    async fn live(self: Rc<Self>, node: NodeId, boot: PendingEvent) {
        match self.traffic {
            Traffic::Carried => wire::listen(&self, node).await,
            // Were a restart instant, a process could see its predecessor's tasks being dropped.
            Traffic::Direct => sleep(SHORTEST_SLEEP).await,
        }
        self.handle(boot);
        loop {
            self.handle(self.members[&node].agenda.next(&self.clock).await);
        }
    }
}
