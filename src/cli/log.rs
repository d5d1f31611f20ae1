//! `replay --log`: a run's trace as `tracing` events, stamped with simulated time and a node.
//!
//! What a node logs through `tracing` itself gets the same stamp.

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use seedfall_contract::{NodeId, Time};
use seedfall_harness::{Error, TracerFactory, find_named};
use seedfall_kernel::get_current_location;
use seedfall_kernel::trace::TraceEventKind;
use tracing::level_filters::LevelFilter;
use tracing::{Level, event};
use tracing_subscriber::filter::{Targets, dynamic_filter_fn};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::prelude::*;

thread_local! {
    /// The time and node of the trace event that is being logged, if one is.
    static TRACE_EVENT: Cell<Option<(Time, Option<NodeId>)>> = const { Cell::new(None) };
}

/// Returns the time and node of the current `tracing` event. An event that a node emits itself
/// belongs to the node whose code is running.
fn get_event_location() -> (Time, Option<NodeId>) {
    let of_running_node = || get_current_location().map(|(time, node)| (time, Some(node)));
    TRACE_EVENT
        .get()
        .or_else(of_running_node)
        .unwrap_or_default()
}

/// A `tracing` target and level must be constants, so each topic needs a call of its own.
macro_rules! topics {
    ($($topic:literal $level:ident,)*) => {
        const TOPICS: &[&str] = &[$($topic),*];

        fn emit_event(kind: &TraceEventKind) {
            match kind.topic() {
                _ if matches!(kind, TraceEventKind::WritesLost(_) | TraceEventKind::Corrupted { .. }) => {
                    event!(target: "seedfall::disk", Level::INFO, "{kind}")
                }
                $($topic => event!(target: concat!("seedfall::", $topic), Level::$level, "{kind}"),)*
                _ => event!(target: "seedfall", Level::DEBUG, "{kind}"),
            }
        }
    };
}

topics! {
    "run" INFO,
    "process" INFO,
    "fault" INFO,
    "leader" INFO,
    "mutation" INFO,
    "client" DEBUG,
    "probe" DEBUG,
    "observation" DEBUG,
    "node" DEBUG,
    "disk" DEBUG,
    "network" TRACE,
    "timer" TRACE,
}

const LEVELS: [&str; 7] = ["off", "error", "warn", "info", "debug", "trace", "all"];

/// Which events to log.
#[derive(Clone, Debug)]
pub struct LogFilter {
    targets: Targets,
    /// If any are named, only these nodes and the run as a whole.
    nodes: Vec<NodeId>,
}

impl FromStr for LogFilter {
    type Err = Error;

    fn from_str(text: &str) -> Result<LogFilter, Error> {
        let (mut targets, mut nodes) = (Targets::new(), Vec::new());
        let topic = |name: &str| format!("seedfall::{name}");
        for word in text
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
        {
            if let Ok(node) = word.to_lowercase().parse() {
                nodes.push(node);
            } else if let Some((target, name)) = word.split_once('=') {
                let target = target.trim();
                let target = if TOPICS.contains(&target) {
                    topic(target)
                } else {
                    target.to_owned()
                };
                targets = targets.with_target(
                    target,
                    parse_level(find_named("level", name, LEVELS, |it| *it)?),
                );
            } else {
                targets = match *find_named(
                    "level, topic or node",
                    word,
                    LEVELS.iter().chain(TOPICS),
                    |it| **it,
                )? {
                    name if LEVELS.contains(&name) => targets.with_default(parse_level(name)),
                    name => targets.with_target(topic(name), LevelFilter::TRACE),
                };
            }
        }
        if targets == Targets::new() {
            targets = targets.with_default(LevelFilter::TRACE);
        }
        Ok(LogFilter { targets, nodes })
    }
}

fn parse_level(name: &str) -> LevelFilter {
    name.parse().unwrap_or(LevelFilter::TRACE)
}

impl LogFilter {
    /// Returns a tracer that logs to standard error during its run.
    pub fn into_tracer(self) -> TracerFactory {
        let LogFilter { targets, nodes } = self;
        let is_named = move |node: NodeId| nodes.is_empty() || nodes.contains(&node);
        let lines = tracing_subscriber::fmt::layer()
            .with_timer(LocationPrefix)
            .with_level(false)
            .with_target(false)
            .log_internal_errors(false)
            .with_writer(std::io::stderr)
            .with_filter(dynamic_filter_fn(move |_, _| {
                get_event_location().1.is_none_or(&is_named)
            }));
        Box::new(move || {
            let guard = tracing::subscriber::set_default(
                tracing_subscriber::registry().with(targets).with(lines),
            );
            Box::new(move |event| {
                let _subscribed = &guard;
                TRACE_EVENT.set(Some((event.time, event.node)));
                emit_event(&event.kind);
                TRACE_EVENT.set(None);
            })
        })
    }
}

struct LocationPrefix;

impl FormatTime for LocationPrefix {
    fn format_time(&self, writer: &mut Writer<'_>) -> fmt::Result {
        let (time, node) = get_event_location();
        write!(
            writer,
            "{time:>11} {:<9}",
            node.map(|node| node.to_string()).unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use seedfall_contract::{SettingError, Settings};
    use seedfall_harness::{Case, Overrides, Registry, Replay, ReplayOptions, Test};
    use seedfall_kernel::{Address, Context, Idle, Io, Load, Node, System};

    use super::*;

    /// For each call of `on_close`, the node and the location that a `tracing` event would get.
    static LOCATIONS: Mutex<Vec<(NodeId, Option<NodeId>)>> = Mutex::new(Vec::new());

    /// Its `on_close` follows no trace event of its own node.
    struct Closer;

    impl System for Closer {
        type Message = ();
        type Client = ();
        const NAME: &str = "closer";

        fn configure(_: &Settings, _: Load) -> Result<Closer, SettingError> {
            Ok(Closer)
        }

        fn boot(&self, _: &Context<()>) -> Box<dyn Node<()>> {
            Box::new(Closer)
        }

        fn connect(&self, _: Io<()>) {}
    }

    impl Node<()> for Closer {
        fn on_message(&mut self, _: &Context<()>, _: Address, (): ()) {}

        fn on_close(&mut self, cx: &Context<()>) {
            LOCATIONS
                .lock()
                .unwrap()
                .push((cx.id(), get_event_location().1));
        }
    }

    #[test]
    fn event_of_node_is_attributed_to_running_node() {
        let registry = Registry::from(Test::new::<Closer, Idle>().set("faults.kinds", "[]"));
        let scenario = registry.load("closer", &Overrides::default()).unwrap();
        let tracer = Some("off".parse::<LogFilter>().unwrap().into_tracer());
        let options = ReplayOptions {
            tracer,
            ..ReplayOptions::default()
        };
        Replay::run(Case::generate(scenario, 0).unwrap(), options).unwrap();
        let expected = [0, 1, 2].map(NodeId::server).map(|node| (node, Some(node)));
        assert_eq!(LOCATIONS.lock().unwrap()[..3], expected);
    }
}
