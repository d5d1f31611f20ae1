//! Why a process ended a run, and how that becomes a verdict.
//!
//! A worker records raw instruction addresses. The test process turns them into names, because one
//! cache of the debug information then serves every run.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use seedfall_contract::{NodeId, Time, Verdict, Violation};
use seedfall_harness::{CheckerResult, PROGRESS};

use crate::sys::{Executable, Region};
use crate::wire::{Wire, wire_enum, wire_struct};

/// Frames of these crates are the same in every backtrace, and say nothing about the program.
const RUNTIME_CRATES: &[&str] = &[
    "std",
    "core",
    "alloc",
    "__rustc",
    "seedfall_process",
    "seedfall_instrument",
    "tokio::runtime",
    "tokio::loom",
    "tokio::task",
    "parking_lot_core",
    "mio",
];

pub(crate) enum Detail {
    Line(String),
    /// A backtrace, innermost first, and how many of its frames to show.
    Backtrace(Vec<usize>, usize),
}

pub(crate) struct Diagnosis {
    pub checker: &'static str,
    /// The kind of violation, or `None` if the run is inconclusive.
    pub kind: Option<String>,
    pub summary: String,
    pub details: Vec<Detail>,
    /// The `file:line:column` of a panic.
    pub location: Option<String>,
    pub time: Time,
    pub node: NodeId,
    /// Whether the worker must not be reused.
    pub may_corrupt_worker: bool,
}

wire_enum! { Detail { Line(text), Backtrace(addresses, frame_count) } }
wire_struct! {
    Diagnosis { checker, kind, summary, details, location, time, node, may_corrupt_worker }
}

impl Diagnosis {
    /// Adds its verdict to `results`. Calls `beat` during the slow first look-up of names.
    pub fn add_to(self, results: &mut Vec<CheckerResult>, beat: &dyn Fn()) {
        let mut lines = Vec::new();
        for detail in self.details {
            match detail {
                Detail::Line(line) => lines.push(line),
                Detail::Backtrace(addresses, frame_count) => {
                    let frames = addresses
                        .into_iter()
                        .inspect(|_| beat())
                        .flat_map(describe_address);
                    lines.extend(
                        frames
                            .take(frame_count)
                            .map(|frame| format!("  in {frame}")),
                    );
                }
            }
        }
        // The harness's own report of a liveness timeout lists the open operations.
        let timeout = results
            .iter()
            .position(|it| it.checker == PROGRESS && it.violation().is_some());
        let timeout = timeout.and_then(|index| results.remove(index).violation().cloned());
        let verdict = match (self.kind, timeout) {
            (None, _) => Verdict::Unknown(
                lines
                    .into_iter()
                    .fold(self.summary, |text, line| text + "," + &line[1..]),
            ),
            (Some(_), Some(timeout)) if self.checker == PROGRESS => {
                Verdict::Violated(lines.into_iter().fold(timeout, Violation::with_detail))
            }
            (Some(kind), _) => {
                let violation = Violation::new(kind, self.summary).with_time(self.time);
                let violation = violation.with_node(self.node);
                Verdict::Violated(lines.into_iter().fold(violation, Violation::with_detail))
            }
        };
        results.retain(|result| result.checker != self.checker || result.violation().is_some());
        results.push(CheckerResult {
            checker: self.checker,
            verdict,
            panic_location: self.location,
        });
    }
}

/// Returns the program's own functions at a guest's `address`, of which inlining makes several.
fn describe_address(address: usize) -> Vec<String> {
    static CACHE: Mutex<BTreeMap<usize, Vec<String>>> = Mutex::new(BTreeMap::new());
    let offset = Region::locate(address).map(|(_, offset)| offset);
    let Some(address) = offset.and_then(|it| Executable::get_loaded().get_host_address(it)) else {
        return Vec::new();
    };
    let resolve = || {
        let mut frames = Vec::new();
        backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
            let name = symbol.name().map(|name| format!("{name:#}"));
            let file = symbol.filename().map(|path| path.display().to_string());
            if let Some(name) = name
                && !is_runtime_function(&name)
                && !file
                    .as_ref()
                    .is_some_and(|path| path.starts_with("/rustc/"))
            {
                frames.push(match file.zip(symbol.lineno()) {
                    Some((file, line)) => format!("{name} at {file}:{line}"),
                    None => name,
                });
            }
        });
        frames
    };
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    cache.entry(address).or_insert_with(resolve).clone()
}

fn is_runtime_function(name: &str) -> bool {
    let path = name.trim_start_matches(['<', '&']);
    let is_in = |module| {
        path.strip_prefix(module)
            .is_some_and(|rest: &str| rest.starts_with("::"))
    };
    RUNTIME_CRATES.iter().copied().any(is_in) || name.starts_with("__rust")
}
