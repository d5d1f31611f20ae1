//! Histories recorded elsewhere, in the formats that Jepsen writes.
//!
//! ```
//! use seedfall_checkers::recorded::{Subject, check};
//! use seedfall_checkers::{Budget, Finding};
//!
//! let text = "{:process 0, :type :invoke, :f :write, :value 1}
//!             {:process 0, :type :ok, :f :write, :value 1}
//!             {:process 1, :type :invoke, :f :read, :value nil}
//!             {:process 1, :type :ok, :f :read, :value nil}";
//! let report = check(text, Subject::CasRegister, Budget::steps(1000))?;
//! assert!(matches!(report.finding, Finding::Invalid(it) if it[0].kind == "stale-read"));
//! # Ok::<(), seedfall_checkers::recorded::BadHistory>(())
//! ```

mod bank;
mod edn;
mod entry;
mod json;
mod log;
mod objects;
mod pairing;
mod report;
mod write;

use std::collections::BTreeMap;

use seedfall_contract::{Outcome, Value};

pub use bank::Bank;
pub use report::{Point, Recorded, Report};
pub use write::{Syntax, write};

use self::edn::Edn;
use self::entry::{Format, ParseError};
use self::objects::ObjectHistory;
use self::pairing::{Paired, Reader, Start};
use crate::isolation::{Datatype, Level, Order, TransactionStatus, Transactions};
use crate::linearizability::{KeyValue, Mutex};
use crate::queue::QueueHistory;
use crate::{Budget, Finding, StaleReads};

/// The maximum size of a history, in bytes.
pub const MAX_BYTES: usize = 2 << 30;
/// The maximum nesting depth of a value.
pub const MAX_DEPTH: usize = 100;

/// The model that a history is checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Linearizable registers.
    CasRegister,
    /// Linearizable strings.
    KeyValue,
    /// Linearizable locks.
    Mutex,
    /// Transactions, at an isolation level.
    Transactions(Datatype, Level),
    /// Accounts whose total never changes.
    Bank(Bank),
    /// Grow-only sets.
    Set,
    /// Counters.
    Counter,
    /// A FIFO queue of unique elements.
    Queue,
}

impl Subject {
    fn list_functions(self) -> &'static [&'static str] {
        match self {
            Subject::CasRegister => &["read", "write", "cas"],
            Subject::KeyValue => &["get", "put", "append"],
            Subject::Mutex => &["acquire", "release"],
            Subject::Transactions(..) => &["txn"],
            Subject::Bank(_) => &["read", "transfer"],
            Subject::Set => &["read", "add", "broadcast"],
            Subject::Counter => &["read", "add"],
            Subject::Queue => &["enqueue", "dequeue", "drain", "reopen", "maintain"],
        }
    }

    fn depends_on_real_time(self) -> bool {
        match self {
            Subject::Transactions(_, level) => level.order == Order::RealTime,
            Subject::Bank(_) => false,
            _ => true,
        }
    }
}

/// Optional parameters of a model. A model ignores those that do not apply to it.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The value that each register (default nil), string (`""`) or counter (0) starts with.
    pub initial: Option<Value>,
    /// Whether a set or counter may serve stale reads. By default a set may, and a counter may only
    /// if its history marks final reads.
    pub stale_reads: Option<StaleReads>,
}

/// A file that is not a history of its subject.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadHistory {
    /// The line number, counting from one.
    pub line: usize,
    /// What is wrong.
    pub cause: String,
}

/// Parses one value in EDN, such as `0`, `"text"` or `[1 2]`. JSON's `null` is also accepted.
pub fn parse_value(text: &str) -> Result<Value, String> {
    let mut edn = Edn::new(text, 0);
    let value = edn
        .value(1)
        .ok()
        .filter(|_| edn.remainder().trim().is_empty());
    match value {
        Some(_) if text.trim() == "null" => Ok(Value::Nil),
        Some(value) => Ok(value),
        None => Err("expected one EDN value, such as 0, \"text\" or [1 2]".to_owned()),
    }
}

/// Parses a history and checks it, with default [`Options`].
pub fn check(text: &str, subject: Subject, budget: Budget) -> Result<Report<'_>, BadHistory> {
    check_with_options(text, subject, &Options::default(), budget)
}

/// Parses a history and checks it.
///
/// A history with no invocations does not say which operations overlapped. It is valid if it would
/// be with no overlap, invalid if it would be with maximal overlap, and otherwise unknown.
pub fn check_with_options<'a>(
    text: &'a str,
    subject: Subject,
    options: &Options,
    budget: Budget,
) -> Result<Report<'a>, BadHistory> {
    if text.len() > MAX_BYTES {
        let cause = format!(
            "the history is longer than the limit of {} GiB",
            MAX_BYTES >> 30
        );
        return Err(BadHistory { line: 1, cause });
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let format = Format::detect(text);
    let check_from = |start| {
        let reader = Reader {
            text,
            format,
            subject,
            start,
        };
        check_subject(&reader, options, budget).map_err(|ParseError { offset, cause }| BadHistory {
            line: 1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count(),
            cause,
        })
    };
    let (mut finding, paired) = check_from(Start::Latest)?;
    let lacks_start_times = subject.depends_on_real_time() && paired.uninvoked.is_some();
    if paired.locations.is_empty() {
        finding = Finding::Unknown("the history has no operations".into());
    } else if lacks_start_times && matches!(finding, Finding::Invalid(_)) {
        finding = match check_from(Start::Earliest)?.0 {
            Finding::Valid(_) => Finding::Unknown(
                "the verdict depends on when operations began, and their invocations are missing"
                    .into(),
            ),
            finding => finding,
        };
    }
    Ok(Report::new(finding, text, format, paired.locations))
}

fn check_subject(
    reader: &Reader,
    options: &Options,
    budget: Budget,
) -> Result<(Finding, Paired), ParseError> {
    let check_objects = |check: &dyn Fn(&ObjectHistory) -> Result<Finding, ParseError>| {
        let history = ObjectHistory::read(reader)?;
        Ok((check(&history)?, history.paired))
    };
    let initial = options.initial.as_ref();
    match reader.subject {
        Subject::CasRegister => check_objects(&|it| it.check_registers(initial, budget)),
        Subject::KeyValue => {
            let text = initial.and_then(Value::as_text).unwrap_or_default();
            check_objects(&|it| {
                it.check_linearizability(KeyValue::with_initial_value(text), budget)
            })
        }
        Subject::Mutex => check_objects(&|it| it.check_linearizability(Mutex, budget)),
        Subject::Set => check_objects(&|it| it.check_sets(options)),
        Subject::Counter => check_objects(&|it| it.check_counters(options)),
        Subject::Queue => check_queues(reader),
        Subject::Transactions(datatype, level) => {
            check_transactions(reader, datatype, level, budget)
        }
        Subject::Bank(rules) => bank::check_bank(reader, rules),
    }
}

/// Checks one queue for each value of the `key` field.
fn check_queues(reader: &Reader) -> Result<(Finding, Paired), ParseError> {
    let mut queues = BTreeMap::<Value, QueueHistory>::new();
    let paired = reader.visit_calls(&mut |call| {
        let queue = queues.entry(call.key.clone()).or_default();
        queue.record(
            call.interval,
            call.function_name(),
            &call.input,
            &call.outcome,
        )
    })?;
    let findings = queues.into_values().map(QueueHistory::check);
    Ok((objects::merge_findings(findings), paired))
}

fn check_transactions(
    reader: &Reader,
    datatype: Datatype,
    level: Level,
    budget: Budget,
) -> Result<(Finding, Paired), ParseError> {
    let mut history = Transactions::new(datatype);
    let paired = reader.visit_calls(&mut |call| {
        let (status, steps) = match &call.outcome {
            Outcome::Ok(output) => (TransactionStatus::Committed, output),
            Outcome::Failed(_) => (TransactionStatus::Aborted, &call.input),
            Outcome::Unknown(_) => (TransactionStatus::Unknown, &call.input),
        };
        history.add(call.interval, &call.process, status, steps)
    })?;
    let finding = match history.check(level, budget) {
        Finding::Valid(0) => Finding::Unknown("no transaction committed".into()),
        finding => finding,
    };
    Ok((finding, paired))
}
