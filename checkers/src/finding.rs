//! What the history checkers share: search budgets and result types.
//!
//! A checker knows an operation only by its number and its interval, so one checker serves both a
//! simulation and a file. The caller formats the operations.

use std::fmt::Display;
use std::time::{Duration, Instant};

use seedfall_contract::{History, Operation, Outcome, Time, Value, Verdict, Violation};

/// The maximum number of operations, and of edges, that a witness lists.
const MAX_LISTED: usize = 24;
/// The maximum length of one value or operation in a witness.
const MAX_QUOTE_LENGTH: usize = 200;

/// The resource limits of a check. Exceeding one makes its verdict unknown.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The maximum number of steps in one search.
    pub steps: u64,
    /// The maximum memory of one search, in bytes.
    pub bytes: usize,
    /// The wall-clock deadline. A simulation has none, so that its verdicts are the same on any machine.
    pub deadline: Option<Instant>,
}

impl Budget {
    /// A budget that does not depend on the clock.
    pub fn steps(steps: u64) -> Budget {
        Budget {
            steps,
            bytes: 1 << 30,
            deadline: None,
        }
    }

    /// A budget whose deadline is `limit` from now.
    #[allow(clippy::disallowed_methods, reason = "never used inside a run")]
    pub fn time(limit: Duration) -> Budget {
        Budget {
            deadline: Instant::now().checked_add(limit),
            ..Budget::steps(u64::MAX)
        }
    }

    #[allow(clippy::disallowed_methods, reason = "a run has no deadline")]
    pub(crate) fn is_overdue(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// An operation's id, and its positions among all invocations and completions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The operation's id in witnesses.
    pub id: usize,
    /// The position of its invocation.
    pub invoked: u64,
    /// The position of its completion. It is ignored if the outcome is unknown.
    pub completed: u64,
}

impl Interval {
    pub(crate) fn of(id: usize, operation: &Operation) -> Interval {
        let completed = operation.completed.map_or(u64::MAX, |moment| moment.order);
        Interval {
            id,
            invoked: operation.invoked.order,
            completed,
        }
    }
}

/// The result of checking a history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// No anomaly was found in this number of checked items.
    Valid(u64),
    /// One witness for each kind of anomaly found, the simplest first. Never empty.
    Invalid(Vec<Anomaly>),
    /// The check could not decide, for this reason.
    Unknown(String),
}

/// A violation of the model, and its witness.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anomaly {
    /// Its fixed name, such as `G2-item`.
    pub kind: String,
    /// What happened, in one line.
    pub summary: String,
    /// The operations of the witness, by [`Interval::id`]. Unless they form a cycle, the one with
    /// the wrong result is last.
    pub operations: Vec<usize>,
    /// The ordering constraints between them, which cannot all hold.
    pub edges: Vec<Edge>,
}

/// One operation must come before another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The earlier operation.
    pub from: usize,
    /// The later operation.
    pub to: usize,
    /// `ww`, `wr`, `rw`, `process` or `realtime`.
    pub kind: &'static str,
    /// The cause of the constraint.
    pub reason: String,
}

impl Anomaly {
    pub(crate) fn new(
        kind: impl Into<String>,
        summary: String,
        operations: impl IntoIterator<Item = usize>,
    ) -> Anomaly {
        let mut seen = rustc_hash::FxHashSet::default();
        let operations = operations
            .into_iter()
            .filter(|id| seen.insert(*id))
            .collect();
        Anomaly {
            kind: kind.into(),
            summary,
            operations,
            edges: Vec::new(),
        }
    }

    /// Converts it to a violation: a line for each operation, from `describe`, then one for each edge.
    pub fn violation(&self, describe: impl Fn(usize) -> String) -> Violation {
        let operations = self
            .operations
            .iter()
            .take(MAX_LISTED)
            .map(|id| format!("op {id} {}", describe(*id)));
        let edges = self.edges.iter().take(MAX_LISTED).map(
            |Edge {
                 from,
                 to,
                 kind,
                 reason,
             }| format!("op {from} -{kind}-> op {to}: {reason}"),
        );
        let unlisted = self.edges.len().saturating_sub(MAX_LISTED);
        let more = (unlisted > 0).then(|| format!("and {unlisted} more edges"));
        let violation = Violation::new(&self.kind, &self.summary);
        let violation = operations
            .chain(edges)
            .chain(more)
            .fold(violation, Violation::with_detail);
        self.operations
            .iter()
            .copied()
            .fold(violation, Violation::involving)
    }
}

/// Whether a read may miss an update that completed before the read was invoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StaleReads {
    /// Every read must include every earlier update.
    Forbidden,
    /// Only final reads must: the object is eventually consistent.
    Allowed,
}

impl StaleReads {
    /// The spelling of each value in settings and on the command line.
    pub const NAMES: [(&str, StaleReads); 2] = [
        ("forbid", StaleReads::Forbidden),
        ("allow", StaleReads::Allowed),
    ];
}

/// Passes the interval, function, input and outcome of each operation of `history` to `record`.
pub(crate) fn record_history(
    history: &History,
    mut record: impl FnMut(Interval, &str, &Value, &Outcome) -> Result<(), String>,
) -> Result<(), String> {
    history.iter().enumerate().try_for_each(|(id, operation)| {
        let (interval, request) = (Interval::of(id, operation), &operation.request);
        record(
            interval,
            &request.function,
            &request.input,
            &operation.outcome,
        )
        .map_err(|cause| format!("op {id}: {cause}"))
    })
}

impl Finding {
    /// Like [`Finding::verdict`], for a check that is unknown only if it had nothing to check. A
    /// run reports that as a count of zero.
    pub(crate) fn into_count_verdict(self, history: &History, unit: &'static str) -> Verdict {
        match self {
            Finding::Unknown(_) => Finding::Valid(0).verdict(history, unit),
            finding => finding.verdict(history, unit),
        }
    }

    /// The verdict on a run whose operations were numbered by their index in `history`.
    pub(crate) fn verdict(self, history: &History, unit: &'static str) -> Verdict {
        let anomaly = match self {
            Finding::Valid(checked_count) => {
                return Verdict::Held {
                    judged: checked_count,
                    unit,
                };
            }
            Finding::Unknown(reason) => return Verdict::Unknown(reason),
            Finding::Invalid(mut anomalies) => anomalies.swap_remove(0),
        };
        let ended = |it: &Operation| it.completed.unwrap_or(it.invoked).time;
        let violation = anomaly.violation(|id| {
            let operation @ Operation {
                client, invoked, ..
            } = &history[id];
            let request = match operation.output().is_some_and(is_steps) {
                true => quote(&operation.request.function),
                false => quote(&operation.request),
            };
            format!(
                "of {client}, {} to {}: {request} -> {}",
                invoked.time,
                ended(operation),
                quote(&operation.outcome)
            )
        });
        let cited = || anomaly.operations.iter().map(|id| &history[*id]);
        let violation = violation.with_time(cited().map(ended).max().unwrap_or_default());
        Verdict::Violated(
            cited()
                .map(|it| it.client)
                .fold(violation, Violation::with_node),
        )
    }
}

/// Returns when the last operation completed, which is when the final quiescence period began.
pub(crate) fn get_last_completion_time(history: &History) -> Option<Time> {
    Some(history.last()?.completed?.time)
}

/// Whether a result is the steps of a transaction, which repeat its request.
pub(crate) fn is_steps(result: &Value) -> bool {
    let first = result
        .as_list()
        .and_then(|steps| steps.first()?.as_list()?.first()?.as_text());
    matches!(first, Some("r" | "w" | "append"))
}

/// Formats `value`, and elides its middle if it is longer than [`MAX_QUOTE_LENGTH`].
pub(crate) fn quote(value: impl Display) -> String {
    let text = value.to_string();
    if text.len() <= MAX_QUOTE_LENGTH {
        return text;
    }
    let head = text.floor_char_boundary(MAX_QUOTE_LENGTH / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_QUOTE_LENGTH / 2);
    format!("{} ... {}", &text[..head], &text[tail..])
}

/// Numbers distinct values from zero, in order of first occurrence.
#[derive(Default)]
pub(crate) struct Numbering(rustc_hash::FxHashMap<Value, u32>);

impl Numbering {
    pub fn number(&mut self, value: &Value) -> u32 {
        if let Some(number) = self.0.get(value) {
            return *number;
        }
        let next = self.0.len() as u32;
        self.0.insert(value.clone(), next);
        next
    }
}
