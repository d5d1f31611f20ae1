//! Systems that are written against madsim's own API, dressed as systems of the kernel.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use madsim::task::spawn_local;
use seedfall_contract::{NodeId, SettingError, Settings};
use seedfall_harness::Backend;
use seedfall_harness::Model;
use seedfall_harness::faults::FaultKind::{
    self, ClockJump, Clog, Duplication, Loss, Reordering, SlowLink,
};
use seedfall_kernel::{
    AsyncNode, Context, DiskError, File, Host, Io, Load, Mutation, Node, Probe, Promise, System,
    Tasks, Workload,
};

use crate::cluster::{Cluster, Traffic};
use crate::{Madsim, NAME};

/// A system whose nodes use madsim's tasks, timers and network directly. The value holds its
/// configuration, and no state of a run.
pub trait Service: Sized + 'static {
    /// What a workload talks to. Its methods run on the client's madsim node.
    type Client: 'static;

    /// Its name in scenarios, which is also the name of its table of settings.
    const NAME: &'static str;
    /// The rules that [`Host::mutated`] can switch off.
    const MUTATIONS: &'static [Mutation] = &[];
    /// The paths that [`Host::probe`] marks.
    const PROBES: &'static [Probe] = &[];
    /// Whether it tells the time by its [`Host`], whose clocks drift and jump. madsim's own clock
    /// is the same on every node, so otherwise those faults and settings are reported as off.
    const READS_HOST_CLOCKS: bool = false;

    /// Reads its settings.
    fn configure(settings: &Settings, load: Load) -> Result<Self, SettingError>;

    /// How many servers it has.
    fn servers(&self) -> u16;

    /// A server's process: at the start of the run, and again after every crash. Tasks that it
    /// spawns go on after it returns.
    fn serve(&self, machine: Machine) -> impl Future<Output = ()> + 'static;

    /// Starts a client's process.
    fn connect(&self, machine: Machine) -> Self::Client;

    /// What it claims to survive.
    fn promise(&self) -> Promise {
        Promise::default()
    }
}

/// Pairs a service with a workload, for a registry or a test.
pub fn service<S: Service, W: Workload<S::Client>>() -> Model {
    let mut model = Model::new::<Adapter<S>, W>();
    model.backend = Some(match S::READS_HOST_CLOCKS {
        true => &WITH_CLOCKS,
        false => &WITHOUT_CLOCKS,
    });
    model
}

/// madsim can cut a link, and do nothing else to one. The last is off for want of clocks.
const FAULTS_OFF: [FaultKind; 6] = [SlowLink, Clog, Loss, Duplication, Reordering, ClockJump];
/// The last two are off for want of clocks.
const SETTINGS_OFF: [&str; 5] = [
    "network.spread",
    "network.tail_chance",
    "network.tail",
    "clock.offset",
    "clock.drift",
];

static WITHOUT_CLOCKS: Backend = Backend {
    name: NAME,
    unsupported_faults: &FAULTS_OFF,
    unsupported_settings: &SETTINGS_OFF,
    create_scheduler: |bridge| Madsim::start(bridge, Traffic::Direct),
};

static WITH_CLOCKS: Backend = Backend {
    unsupported_faults: FAULTS_OFF.split_at(5).0,
    unsupported_settings: SETTINGS_OFF.split_at(3).0,
    ..WITHOUT_CLOCKS
};

/// What madsim lacks on a node: a disk that loses data, clocks of its own, probes and mutations.
/// It is `Send`, so any task of that node can take it along.
#[derive(Clone, Copy, Debug)]
pub struct Machine(NodeId);

impl Machine {
    fn attach(tasks: &Tasks) -> Machine {
        let cluster = Cluster::current();
        let member = &cluster.members[&tasks.id()];
        member.tasks.replace(Some(tasks.clone()));
        Machine(tasks.id())
    }

    /// This node.
    pub fn id(self) -> NodeId {
        self.0
    }

    fn tasks(self) -> Tasks {
        let tasks = Cluster::current().members[&self.0].tasks.borrow().clone();
        tasks.expect("a machine is made with its tasks")
    }

    /// Uses the node's disk, clocks, probes or mutations. Leave timers and syncs alone: the first
    /// are madsim's, and the second are [`Machine::sync`]'s.
    pub fn with<T>(self, action: impl FnOnce(&Host) -> T) -> T {
        let (cluster, tasks) = (Cluster::current(), self.tasks());
        cluster.enter(|| {
            cluster.bridge.set_current_node(self.0);
            action(&tasks)
        })
    }

    /// Makes durable what has been written to the file so far.
    pub async fn sync(self, file: File) -> Result<(), DiskError> {
        self.wait_for_disk(Some(file)).await
    }

    /// Makes durable the creations, renames and deletions so far.
    pub async fn sync_directory(self) -> Result<(), DiskError> {
        self.wait_for_disk(None).await
    }

    /// The kernel's futures are not `Send`, so a task of its own waits on one.
    async fn wait_for_disk(self, file: Option<File>) -> Result<(), DiskError> {
        let task = spawn_local(self.run(async move {
            match file {
                Some(file) => self.tasks().sync(file).await,
                None => self.tasks().sync_directory().await,
            }
        }));
        task.await
            .expect("only a kill ends it, and that ends this task too")
    }

    /// Runs a future that uses the kernel, and blames this node if it panics.
    async fn run<T>(self, future: impl Future<Output = T>) -> T {
        let (cluster, mut future) = (Cluster::current(), pin!(future));
        poll_fn(|cx| {
            let polled = cluster.guard(|| {
                cluster.bridge.set_current_node(self.0);
                future.as_mut().poll(cx)
            });
            polled.unwrap_or(Poll::Pending)
        })
        .await
    }
}

/// The kernel boots a node from that node's own madsim task, so what it spawns belongs there.
struct Adapter<S>(S);

impl<S: Service> System for Adapter<S> {
    type Message = ();
    type Client = S::Client;

    const NAME: &'static str = S::NAME;
    const MUTATIONS: &'static [Mutation] = S::MUTATIONS;
    const PROBES: &'static [Probe] = S::PROBES;

    fn configure(settings: &Settings, load: Load) -> Result<Self, SettingError> {
        S::configure(settings, load).map(Adapter)
    }

    fn servers(&self) -> u16 {
        self.0.servers()
    }

    fn boot(&self, cx: &Context<()>) -> Box<dyn Node<()>> {
        AsyncNode::boot(cx, |io| {
            let machine = Machine::attach(&io);
            spawn_local(machine.run(self.0.serve(machine)));
            async {}
        })
    }

    fn connect(&self, io: Io<()>) -> S::Client {
        let machine = Machine::attach(&io);
        // Operations are the kernel's tasks, and it is madsim's futures that wake them.
        spawn_local(machine.run(poll_fn(move |cx| {
            io.run_with_external_waker(cx.waker());
            Poll::<()>::Pending
        })));
        self.0.connect(machine)
    }

    fn promise(&self) -> Promise {
        self.0.promise()
    }
}
