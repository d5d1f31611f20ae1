//! The builder of a simulation of unmodified programs.

use std::ops::RangeInclusive;
use std::rc::Rc;

use seedfall_contract::{Checker, History, RunCounter, SettingError, Settings, Verdict};
use seedfall_harness::faults::FaultKind;
use seedfall_harness::{Model, Test};
use seedfall_kernel::{Mutation, Probe, Workload};

use crate::faults::MultiScale;
use crate::workload::{AnyWorkload, ProcessClient, Session, Sessions};

/// The most servers, and the most clients, in a cluster.
pub(crate) const MAX_NODE_COUNT: u16 = 128;
pub(crate) const CLIENT_RETURNED: &str = "client-returned";
pub(crate) const PROCESSES: &str = "processes";

/// A node's main function.
#[derive(Clone, Copy)]
pub(crate) enum Main {
    Plain(fn()),
    WorkloadClient(fn(Session)),
    Embedded(fn(Sessions)),
}

#[derive(Clone, Copy)]
pub(crate) struct WorkloadEntry {
    name: &'static str,
    description: &'static str,
    pub configure: fn(&Settings) -> Result<Rc<dyn AnyWorkload>, SettingError>,
    /// What each client runs, or `None` if the workload calls an embedded engine.
    pub client_main: Option<Main>,
}

/// Unmodified programs, to be run as the servers and clients of a simulation.
///
/// Each node runs a plain `fn`, as its `main`, in a process of its own: it has its own statics,
/// threads, environment and disk. Nodes resolve one another as `server-0`, `client-0` and so on.
///
/// ```
/// fn run_client() {
///     let start = std::time::Instant::now();
///     std::thread::sleep(std::time::Duration::from_secs(30));
///     assert!(start.elapsed().as_secs() >= 30);
/// }
///
/// # #[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
/// seedfall_process::Cluster::new().clients(2, run_client).test().run();
/// ```
#[derive(Clone, Default)]
#[must_use = "a cluster does nothing until its test is run"]
pub struct Cluster {
    name: Option<String>,
    pub(crate) environment: Vec<(String, String)>,
    /// The key, the default and the range of each [`Cluster::setting`].
    pub(crate) settings: Vec<(&'static str, i64, RangeInclusive<i64>)>,
    pub(crate) servers: Vec<Main>,
    pub(crate) clients: Vec<Main>,
    pub(crate) workload: Option<WorkloadEntry>,
    pub(crate) mutations: Vec<Mutation>,
    pub(crate) probes: Vec<Probe>,
    required_probes: Vec<&'static str>,
}

impl Cluster {
    /// Creates a cluster with no nodes.
    pub fn new() -> Cluster {
        Cluster::default()
    }

    /// Sets the name by which reports and pins know the cluster. The default is the test's name.
    pub fn name(mut self, name: &str) -> Cluster {
        self.name = Some(name.to_owned());
        self
    }

    /// Sets an environment variable of every node. Nodes inherit none from the test.
    pub fn env(mut self, key: &str, value: impl ToString) -> Cluster {
        self.environment.retain(|(existing, _)| existing != key);
        self.environment.push((key.to_owned(), value.to_string()));
        self
    }

    /// Declares the integer setting `process.KEY`, whose value every node finds in the environment
    /// variable `key`. Unlike one of [`Cluster::env`], it can be drawn per seed and shrunk.
    pub fn setting(
        mut self,
        key: &'static str,
        default: i64,
        range: RangeInclusive<i64>,
    ) -> Cluster {
        self.settings.push((key, default, range));
        self
    }

    /// Adds `count` servers. Each runs `main` at boot, and again after every crash or exit.
    pub fn servers(mut self, count: u16, main: fn()) -> Cluster {
        self.servers.extend((0..count).map(|_| Main::Plain(main)));
        self
    }

    /// Adds `count` clients. Each runs `main` once, is never crashed, and must return.
    pub fn clients(mut self, count: u16, main: fn()) -> Cluster {
        self.clients.extend((0..count).map(|_| Main::Plain(main)));
        self
    }

    /// Has the workload `W` drive the clients, of which `workload.clients` sets the number. Each
    /// runs `main`, which creates a client of the system and passes it to its [`Session`].
    pub fn workload<W: Workload<ProcessClient>>(self, main: fn(Session)) -> Cluster {
        self.set_workload::<W>(Some(Main::WorkloadClient(main)))
    }

    /// Adds a server that hosts an embedded engine, and has the workload `W` call it with no network
    /// in between. `main` opens the engine and passes it to its [`Sessions`], at boot and again after
    /// every crash.
    pub fn embedded<W: Workload<ProcessClient>>(mut self, main: fn(Sessions)) -> Cluster {
        self.servers.push(Main::Embedded(main));
        self.set_workload::<W>(None)
    }

    fn set_workload<W: Workload<ProcessClient>>(mut self, client_main: Option<Main>) -> Cluster {
        assert!(
            self.workload.is_none(),
            "a cluster has at most one workload"
        );
        self.workload = Some(WorkloadEntry {
            name: W::name(),
            description: W::description(),
            configure: |settings| Ok(Rc::new(W::configure(settings)?)),
            client_main,
        });
        self
    }

    /// Declares a mutation that the nodes query with
    /// [`is_mutation_enabled`](seedfall_instrument::is_mutation_enabled).
    pub fn mutation(mut self, name: &'static str, description: &'static str) -> Cluster {
        self.mutations.push(Mutation::new(name, description));
        self
    }

    /// Declares a [`probe`](seedfall_instrument::probe) that the nodes hit.
    pub fn probe(mut self, name: &'static str, description: &'static str) -> Cluster {
        self.probes.push(Probe::new(name, description));
        self
    }

    /// Declares an [`assert_sometimes`](seedfall_instrument::assert_sometimes), or a probe that a
    /// sweep of 100 or more seeds must hit.
    pub fn sometimes(mut self, name: &'static str, description: &'static str) -> Cluster {
        self.required_probes.push(name);
        self.probe(name, description)
    }

    /// Returns the test of this cluster: 200 seeds of five seconds, under the faults of
    /// [`Test::new`] that apply to it.
    pub fn test(self) -> Test {
        let required_probes = format!("{:?}", self.required_probes);
        let (has_workload, has_servers) = (self.workload.is_some(), !self.servers.is_empty());
        let test = Test::of(self.into_model()).set("require.probes", required_probes);
        match (has_workload, has_servers) {
            (true, _) => test,
            (false, true) => test.checker::<ProcessChecker<true>>(),
            (false, false) => test.checker::<ProcessChecker<false>>(),
        }
    }

    fn into_model(mut self) -> Model {
        let name = self
            .name
            .take()
            .unwrap_or_else(|| match std::thread::current().name() {
                None | Some("main") => "cluster".to_owned(),
                Some(test_name) => test_name.replace("::", "-"),
            });
        self.probes
            .push(Probe::new(CLIENT_RETURNED, "A client's function returned"));
        let (mutations, workload) = (self.mutations.clone(), self.workload);
        let unsupported_faults = self.list_unsupported_faults();
        let workload_name = workload.map_or("main", |it| it.name);
        let mut model = create_model(self, name.leak(), workload_name);
        model.workload_description = workload.map_or("Each client runs once", |it| it.description);
        model.mutations = mutations.leak();
        model.uses_system_calls = true;
        model.has_requests = workload.is_some();
        model.unsupported_faults = unsupported_faults.leak();
        if workload.is_none() {
            model.set_fault_generator::<MultiScale>();
        }
        model
    }

    fn list_unsupported_faults(&self) -> Vec<FaultKind> {
        let is_unsupported = |kind: &FaultKind| match self.workload.map(|it| it.client_main) {
            client_main if self.servers.is_empty() => match kind {
                FaultKind::ClientPause | FaultKind::ClockJump => false,
                FaultKind::ClientCrash => client_main.is_none(),
                _ => !kind.is_link_fault() || self.clients.len() == 1,
            },
            None => *kind == FaultKind::ClientCrash,
            Some(Some(_)) => false,
            Some(None) => {
                matches!(kind, FaultKind::ClientCrash | FaultKind::ClientPause)
                    || (kind.is_link_fault() && self.servers.len() == 1)
            }
        };
        (FaultKind::ALL.iter().map(|(_, kind)| *kind))
            .filter(is_unsupported)
            .collect()
    }
}

#[cfg(supported)]
use crate::application::create_model;

#[cfg(not(supported))]
fn create_model(_: Cluster, name: &'static str, workload_name: &'static str) -> Model {
    use std::env::consts::{ARCH, OS};
    Model::from_factory(name, workload_name, |settings| {
        let problem = format!("process nodes need Linux on x86-64 with glibc, not {OS} on {ARCH}");
        Err(settings.error("process", problem))
    })
}

/// The checker of a cluster with no workload. It counts what was checked. Its violations, a deadlock
/// or a client that fails or does not return, are found and reported by the nodes.
struct ProcessChecker<const HAS_SERVERS: bool>([RunCounter; 5]);

impl<const HAS_SERVERS: bool> Checker for ProcessChecker<HAS_SERVERS> {
    fn name() -> &'static str {
        PROCESSES
    }

    fn description() -> &'static str {
        "No process deadlocks, and every client returns"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        let create_counter = |name: &str| RunCounter {
            name: name.to_owned(),
            count: 0,
        };
        Ok(ProcessChecker(
            [
                CLIENT_RETURNED,
                "booted",
                "connection-failed",
                "connection-accepted",
                "socket-read",
            ]
            .map(create_counter),
        ))
    }

    fn run_counters(&mut self) -> &mut [RunCounter] {
        &mut self.0
    }

    fn finish(&mut self, _: &History) -> Verdict {
        let [
            return_count,
            boot_count,
            failure_count,
            accept_count,
            read_count,
        ] = self.0.each_ref().map(|counter| counter.count);
        // Clients that tolerate errors, and never reached a server, have asserted nothing.
        let is_unreachable = HAS_SERVERS && failure_count > 0 && accept_count + read_count == 0;
        Verdict::Held {
            judged: if is_unreachable {
                0
            } else {
                return_count + boot_count
            },
            unit: "processes",
        }
    }
}
