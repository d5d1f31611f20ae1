//! Three servers that run a test's `async` code, with a recorded trace.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::{NodeId, Ratio, Time};
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};
use seedfall_kernel::{AsyncNode, Controls, Io, Runtime, RuntimeConfig, Simulation};

pub const SERVER_0: NodeId = NodeId::server(0);
pub const SERVER_1: NodeId = NodeId::server(1);
pub const SERVER_2: NodeId = NodeId::server(2);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Adds `value` to the trace, for [`Cluster::list_logs`].
pub fn log(io: &Io<i64>, value: impl Display) {
    io.log(format_args!("{value}"));
}

/// Replies to every message with the same number.
pub async fn serve_echo(io: Io<i64>) {
    loop {
        let (from, number) = io.receive().await;
        io.send(from, number);
    }
}

/// Returns a configuration with exact clocks, 12 ms syncs, 2-byte sectors and no tail latency.
pub fn create_config(schedule_seed: u64) -> RuntimeConfig {
    let mut config = RuntimeConfig::new(3, 0);
    config.schedule_seed = schedule_seed;
    config.probe_names = vec!["point"];
    config.mutation_names = vec!["bug", "other-bug"];
    config.hardware.clock.max_drift = Ratio::ZERO;
    config.hardware.disk.sync_jitter = Ratio::ZERO;
    config.hardware.disk.fs.sector_bytes = 2;
    config.hardware.network.tail_probability = Ratio::ZERO;
    config
}

pub struct Cluster {
    pub runtime: Runtime,
    simulation: Simulation<i64>,
    trace: Rc<RefCell<Vec<TraceEvent>>>,
}

impl Cluster {
    /// Schedules the boot of every server. Each runs `main` whenever it boots.
    pub fn with_config<F>(config: RuntimeConfig, main: impl Fn(Io<i64>) -> F + 'static) -> Cluster
    where
        F: Future<Output = ()> + 'static,
    {
        let runtime = Runtime::new(config);
        let trace = Rc::new(RefCell::new(Vec::new()));
        let sink = Rc::clone(&trace);
        runtime.set_tracer(Some(Box::new(move |event| sink.borrow_mut().push(event))));
        runtime.control(|controls| controls.boot_all());
        Cluster {
            simulation: Simulation::new(&runtime, move |cx| AsyncNode::boot(cx, &main)),
            runtime,
            trace,
        }
    }

    pub fn new<F: Future<Output = ()> + 'static>(main: impl Fn(Io<i64>) -> F + 'static) -> Cluster {
        Cluster::with_config(create_config(0), main)
    }

    /// Like [`Cluster::new`], but only `server-0` runs `main`. The others echo messages.
    pub fn with_one_active_server<F>(main: impl Fn(Io<i64>) -> F + Copy + 'static) -> Cluster
    where
        F: Future<Output = ()> + 'static,
    {
        Cluster::new(move |io| async move {
            match io.id() {
                SERVER_0 => main(io).await,
                _ => serve_echo(io).await,
            }
        })
    }

    pub fn run_until(&mut self, millis: u64) -> &mut Cluster {
        self.simulation.run_until(Time::ZERO + ms(millis));
        self
    }

    pub fn control<T>(&mut self, action: impl FnOnce(&mut Controls<'_>) -> T) -> &mut Cluster {
        self.runtime.control(action);
        self
    }

    pub fn get_trace(&self) -> Vec<TraceEvent> {
        self.trace.borrow().clone()
    }

    /// Returns each line that `node` logged, with its time in whole milliseconds.
    pub fn list_timed_logs(&self, node: NodeId) -> Vec<(u64, String)> {
        let events = self
            .get_trace()
            .into_iter()
            .filter(|event| event.node == Some(node));
        let logs = events.filter_map(|event| match event.kind {
            TraceEventKind::Log(line) => Some((event.time.0 / 1_000, line)),
            _ => None,
        });
        logs.collect()
    }

    pub fn list_logs(&self, node: NodeId) -> Vec<String> {
        self.list_timed_logs(node)
            .into_iter()
            .map(|(_, line)| line)
            .collect()
    }

    /// Returns the lines of `server-0` in the form `12ms line`.
    pub fn format_timeline(&self) -> Vec<String> {
        let logs = self.list_timed_logs(SERVER_0).into_iter();
        logs.map(|(millis, line)| format!("{millis}ms {line}"))
            .collect()
    }
}
