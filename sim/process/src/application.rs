//! A cluster as a model of the harness: its settings, and the node that each machine boots.

use std::ffi::CString;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seedfall_contract::{Metrics, NodeId, Request, SettingError, Settings, Time};
use seedfall_harness::{Application, DriverHandle, Model};
use seedfall_kernel::{
    Address, AnySimulation, AsyncNode, Context, DiskError, Generator, Load, Node, Promise, Random,
    Run, Runtime, Simulation, Turn,
};

use crate::cluster::{Cluster, MAX_NODE_COUNT, Main};
use crate::net::Packet;
use crate::node::ProcessNode;
use crate::process::{RunState, TokenOwner};
use crate::sys::EntryPoint;
use crate::worker::{WorkerPool, WorkerState};
use crate::workload::{AnyWorkload, SessionTable};
use crate::{ProcessClient, guest};

/// The harness's view of plain clients: they take no requests.
struct PlainClients(u16);

impl Generator for PlainClients {
    fn name() -> &'static str {
        "main"
    }

    fn description() -> &'static str {
        "Each client runs once"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(PlainClients(0))
    }

    fn load(&self) -> Load {
        Load {
            clients: self.0,
            keys: 0,
        }
    }

    fn request(&self, _: Turn, _: &mut Random) -> Request {
        Request::new("main", seedfall_contract::Value::Nil)
    }

    /// Returns a time after every fault phase, so that no request is assigned.
    fn start(&self, _: Turn, _: &Request, _: &mut Random) -> Time {
        Time(u64::MAX / 2)
    }

    fn closing(&self, _: Turn) -> Option<Request> {
        None
    }

    fn accepts(&self, _: &Request) -> bool {
        false
    }
}

pub(crate) fn create_model(
    mut cluster: Cluster,
    name: &'static str,
    workload: &'static str,
) -> Model {
    cluster
        .probes
        .extend(crate::net::PROBES.iter().chain(crate::fs::PROBES));
    let probes = cluster.probes.clone().leak();
    let get_nodes = |count: usize, create: fn(u16) -> NodeId| (0..count.min(8) as u16).map(create);
    let client_count = if cluster.workload.is_some() {
        8
    } else {
        cluster.clients.len()
    };
    let nodes = get_nodes(cluster.servers.len(), NodeId::server)
        .chain(get_nodes(client_count, NodeId::client));
    let pool = WorkerPool::new(nodes);
    let cluster = Arc::new(cluster);
    let mut model = Model::from_factory(name, workload, move |settings| {
        Ok(Rc::new(ClusterApplication::configure(&cluster, settings)?))
    });
    model.probes = probes;
    model.isolation = Some(Arc::new(pool));
    model
}

struct ClusterApplication {
    cluster: Arc<Cluster>,
    workload: Option<Rc<dyn AnyWorkload>>,
    environment: Vec<CString>,
    /// `process.servers`: how many of the cluster's servers exist.
    server_count: u16,
    /// `process.cpus`, where zero means that each node draws its own.
    cpu_count: u32,
    /// `process.hang_timeout`.
    hang_timeout: Duration,
}

impl ClusterApplication {
    fn configure(cluster: &Arc<Cluster>, settings: &Settings) -> Result<Self, SettingError> {
        let table = settings.table("process");
        let encode_variable = |(key, value): &(String, String)| {
            let entry = CString::new(format!("{key}={value}")).ok();
            entry
                .filter(|_| !key.is_empty() && !key.contains('='))
                .ok_or_else(|| {
                    let problem = "must have a name without `=`, and contain no NUL";
                    settings.error(
                        "process",
                        format!("the environment variable {key:?} {problem}"),
                    )
                })
        };
        let workload = cluster
            .workload
            .map(|entry| (entry.configure)(&settings.table("workload")));
        let mut variables = cluster.environment.clone();
        for (key, default, range) in &cluster.settings {
            let value: i64 = table.integer(key, *default, range.clone())?;
            variables.retain(|(existing, _)| existing != key);
            variables.push((key.to_string(), value.to_string()));
        }
        let max_server_count = cluster.servers.len() as i64;
        let server_counts = max_server_count.min(1)..=max_server_count;
        let timeouts = Duration::from_millis(100)..=Duration::from_hours(1);
        let application = ClusterApplication {
            cluster: Arc::clone(cluster),
            workload: workload.transpose()?,
            environment: (variables.iter().map(encode_variable)).collect::<Result<_, _>>()?,
            server_count: table.integer("servers", max_server_count, server_counts)?,
            cpu_count: table.integer("cpus", 0, 0..=64)?,
            hang_timeout: table.duration("hang_timeout", Duration::from_secs(3), timeouts)?,
        };
        let client_count = usize::from(application.generator().load().clients);
        let largest_count = (cluster.servers.len().max(cluster.clients.len())).max(client_count);
        let problem = if cluster.workload.is_some() && !cluster.clients.is_empty() {
            "a cluster cannot have both plain clients and a workload".to_owned()
        } else if largest_count == 0 {
            "the cluster has no node".to_owned()
        } else if largest_count > MAX_NODE_COUNT.into() {
            format!(
                "a cluster has at most {MAX_NODE_COUNT} servers and as many clients, not {largest_count}"
            )
        } else {
            return Ok(application);
        };
        Err(settings.error("process", problem))
    }

    fn get_main(&self, node: NodeId) -> Option<Main> {
        let index = usize::from(node.number());
        match self.cluster.workload {
            _ if !node.is_client() => Some(self.cluster.servers[index]),
            Some(workload) => workload.client_main,
            None => Some(self.cluster.clients[index]),
        }
    }

    fn boot(&self, cx: &Context<Packet>, run: &Rc<RunState>) -> Box<dyn Node<Packet>> {
        let process = self.get_main(cx.id()).map(|main| {
            let (entry, sessions) = match main {
                Main::Plain(main) => (EntryPoint::new(guest::run_plain, main), 0..0),
                Main::WorkloadClient(main) => {
                    let entry = EntryPoint::with_argument(guest::run_workload_client, main);
                    (entry, cx.id().number()..cx.id().number() + 1)
                }
                Main::Embedded(main) => (
                    EntryPoint::with_argument(guest::run_embedded, main),
                    0..run.client_count,
                ),
            };
            ProcessNode::boot(cx, run, entry, &self.environment, sessions)
        });
        match self.workload.as_ref().filter(|_| cx.id().is_client()) {
            Some(workload) => Box::new(WorkloadNode {
                executor: boot_executor(cx, run, workload),
                process,
            }),
            None => Box::new(process.expect("a node without a workload has a function")),
        }
    }
}

impl Application for ClusterApplication {
    fn server_count(&self) -> u16 {
        self.server_count
    }

    fn promise(&self) -> Promise {
        Promise::default()
    }

    fn generator(&self) -> Rc<dyn Generator> {
        match &self.workload {
            Some(workload) => workload.clone(),
            None => Rc::new(PlainClients(self.cluster.clients.len() as u16)),
        }
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        self.generator().measure(run, metrics);
    }

    fn create_simulation(
        self: Rc<Self>,
        runtime: &Runtime,
        driver: DriverHandle,
    ) -> Box<dyn AnySimulation> {
        let worker = WorkerState::get_current();
        worker.token.set_hang_timeout(self.hang_timeout);
        let client_count = self.generator().load().clients;
        let run = Rc::new(RunState {
            server_count: self.server_count(),
            client_count,
            sessions: Rc::new(SessionTable::new(client_count)),
            cluster: Arc::clone(&self.cluster),
            cpu_count: self.cpu_count,
            runtime: runtime.clone(),
            driver,
            worker,
        });
        Box::new(Simulation::new(runtime, move |cx| self.boot(cx, &run)))
    }
}

/// Starts the executor that applies the workload's requests to the client's session.
fn boot_executor(
    cx: &Context<Packet>,
    run: &Rc<RunState>,
    workload: &Rc<dyn AnyWorkload>,
) -> Box<dyn Node<Packet>> {
    AsyncNode::boot_with_signal_handler(cx, |io| {
        let client = ProcessClient::new(&run.sessions, cx);
        let state = Rc::new((Rc::clone(workload), client, io, run.driver.clone()));
        move || {
            let (io, task_state) = (&state.2, Rc::clone(&state));
            let request = state.3.invoke_operation(io.id());
            io.spawn(async move {
                let (workload, client, io, driver) = &*task_state;
                let outcome = workload.apply_boxed(client, io, &request).await.into();
                driver.complete_operation(io.id(), outcome);
            });
        }
    })
}

/// A client that runs the workload in the simulator and, unless the engine is embedded in a server,
/// the system's client in a process.
struct WorkloadNode {
    executor: Box<dyn Node<Packet>>,
    process: Option<ProcessNode>,
}

impl Node<Packet> for WorkloadNode {
    fn on_message(&mut self, cx: &Context<Packet>, from: Address, packet: Packet) {
        if let Some(process) = &mut self.process {
            process.on_message(cx, from, packet);
        }
    }

    fn on_timer(&mut self, cx: &Context<Packet>, token: u64) {
        match (TokenOwner::decode(token).0, &mut self.process) {
            (TokenOwner::Executor, _) | (_, None) => self.executor.on_timer(cx, token),
            (_, Some(process)) => process.on_timer(cx, token),
        }
    }

    fn on_synced(&mut self, cx: &Context<Packet>, token: u64, result: Result<(), DiskError>) {
        if let Some(process) = &mut self.process {
            process.on_synced(cx, token, result);
        }
    }

    fn on_signal(&mut self, cx: &Context<Packet>) {
        self.executor.on_signal(cx);
    }
}
