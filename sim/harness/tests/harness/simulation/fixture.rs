//! A system whose three servers run a test's `async` code.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::{NodeId, Request, SettingError, Settings, Time, Value};
use seedfall_harness::faults::{Fault, FaultAction, Target};
use seedfall_harness::{ConfiguredModel, Model, Operations, Plan, RunOptions, RunResult};
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};
use seedfall_kernel::*;

type ServerMain = Rc<dyn Fn(Io<i64>) -> Pin<Box<dyn Future<Output = ()>>>>;

thread_local! {
    static SERVER_MAIN: RefCell<Option<ServerMain>> = const { RefCell::new(None) };
}

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn server(number: u16) -> NodeId {
    NodeId::server(number)
}

pub fn create_fault(
    action: impl Into<FaultAction>,
    target: &str,
    at_ms: u64,
    duration_ms: u64,
) -> Fault {
    let target: Target = target.parse().unwrap();
    Fault::new(Time::ZERO + ms(at_ms), action, target, ms(duration_ms))
}

/// Replies to every message with the same number.
pub async fn serve_echo(io: Io<i64>) {
    loop {
        let (from, number) = io.receive().await;
        io.send(from, number);
    }
}

struct ScriptedSystem;

impl System for ScriptedSystem {
    type Message = i64;
    type Client = Io<i64>;

    const NAME: &'static str = "scripted";
    const MUTATIONS: &'static [Mutation] = &[Mutation::new("bug", "A bug")];
    const PROBES: &'static [Probe] = &[Probe::new("point", "A point in the script")];

    fn configure(_: &Settings, _: Load) -> Result<Self, SettingError> {
        Ok(ScriptedSystem)
    }

    fn boot(&self, cx: &Context<i64>) -> Box<dyn Node<i64>> {
        let main = SERVER_MAIN.with_borrow(|main| main.clone().unwrap());
        AsyncNode::boot(cx, |io| main(io))
    }

    fn connect(&self, io: Io<i64>) -> Io<i64> {
        io
    }

    fn promise(&self) -> Promise {
        Promise {
            outsiders: 1,
            damaged_disks: 1,
            settle: ms(10),
        }
    }
}

/// Each request calls a random server. The final request calls `server-0`.
struct PingWorkload {
    client_count: u16,
}

impl Generator for PingWorkload {
    fn name() -> &'static str {
        "ping"
    }

    fn description() -> &'static str {
        "Calls servers"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        let client_count = settings.integer("clients", 0, 0..=9)?;
        Ok(PingWorkload { client_count })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.client_count,
            keys: 0,
        }
    }

    fn request(&self, _: Turn, random: &mut Random) -> Request {
        Request::new("ping", random.below(3) as i64)
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        (turn.index == 0).then(|| Request::new("ping", 0))
    }

    fn accepts(&self, request: &Request) -> bool {
        request.function == "ping"
    }
}

impl Workload<Io<i64>> for PingWorkload {
    async fn apply(&self, io: &Io<i64>, _: &Tasks, request: &Request) -> Reply<Value> {
        let number = request.input.as_int().unwrap();
        let reply = io.call(server(number as u16), number, ms(50)).await;
        reply.map(Value::Int).ok_or(ClientError::Unknown("timeout"))
    }
}

pub struct Fixture {
    pub model: Model,
    pub plan: Plan,
}

impl Fixture {
    /// Creates a one-second plan in which each server runs `main` whenever it boots.
    pub fn new<F: Future<Output = ()> + 'static>(main: impl Fn(Io<i64>) -> F + 'static) -> Fixture {
        SERVER_MAIN.set(Some(Rc::new(move |io| Box::pin(main(io)))));
        let plan = Plan {
            settings: [("duration".to_owned(), "1s".into())].into(),
            operations: Operations::Generated(0),
            faults: Vec::new(),
            schedule_seed: 0,
            choices: Default::default(),
            branches: Vec::new(),
            mutation: None,
        };
        let model = Model::new::<ScriptedSystem, PingWorkload>();
        Fixture { model, plan }
    }

    pub fn with_setting(mut self, key: &str, value: impl Into<Value>) -> Fixture {
        self.plan.settings.insert(key.to_owned(), value.into());
        self
    }

    pub fn with_fault(mut self, fault: Fault) -> Fixture {
        self.plan.faults.push(fault);
        self
    }

    pub fn configure_model(&self) -> ConfiguredModel {
        self.model
            .configure(&Settings::new(self.plan.settings.clone()))
            .unwrap()
    }

    pub fn run_untraced(&self) -> RunResult {
        self.model.run(&self.plan, RunOptions::default()).unwrap()
    }

    pub fn run(&self) -> TracedRun {
        let trace = Rc::new(RefCell::new(Vec::new()));
        let sink = Rc::clone(&trace);
        let options = RunOptions {
            tracer: Some(Box::new(move |event| sink.borrow_mut().push(event))),
            ..RunOptions::default()
        };
        TracedRun {
            result: self.model.run(&self.plan, options).unwrap(),
            trace: trace.take(),
        }
    }
}

pub struct TracedRun {
    pub result: RunResult,
    pub trace: Vec<TraceEvent>,
}

impl TracedRun {
    pub fn list_logs(&self) -> Vec<&str> {
        let lines = self.trace.iter().filter_map(|event| match &event.kind {
            TraceEventKind::Log(line) => Some(line.as_str()),
            _ => None,
        });
        lines.collect()
    }

    pub fn list_stopped_nodes(&self) -> Vec<NodeId> {
        let stops = self
            .trace
            .iter()
            .filter(|it| matches!(it.kind, TraceEventKind::Stopped { .. }));
        stops.filter_map(|event| event.node).collect()
    }

    /// Returns the checker and the kind of the violation, if there is one.
    pub fn get_failure(&self) -> Option<(&str, &str)> {
        let (checker, violation) = self.result.violation()?;
        Some((checker, violation.kind.as_str()))
    }
}
