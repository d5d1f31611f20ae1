//! `check`, which checks histories recorded elsewhere, and `replay --history`, which writes one.

mod input;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use seedfall_checkers::isolation::{Datatype, Level};
use seedfall_checkers::recorded::{self, Bank, Options, Point, Recorded, Report, Subject, Syntax};
use seedfall_checkers::{Anomaly, Budget, Finding, StaleReads};
use seedfall_contract::text::duration;
use seedfall_harness::RunResult;
use seedfall_harness::{Error, Status, write_file};
use serde_json::{Value, json};

use super::destination;
use super::json::VERSION;
use super::pictures::{Timeline, history, page};
use super::terminal::{self, Format};

#[derive(Args)]
pub struct Check {
    /// Histories in Jepsen's EDN, JSON, JSON Lines or log lines, plain or gzip; - reads standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The model to check them against
    #[arg(long, value_enum, ignore_case = true)]
    model: Model,
    /// The isolation level of transactions [default: strict-serializable]
    #[arg(long, value_parser = parse_choice(&Level::ALL), ignore_case = true)]
    level: Option<Level>,
    /// The value that each register, string or counter starts with, in EDN [default: nil, "" or 0]
    #[arg(long, value_name = "VALUE", value_parser = recorded::parse_value, allow_negative_numbers = true)]
    initial: Option<seedfall_contract::Value>,
    /// Whether reads before the final ones may miss completed adds [default: allow for a set, and
    /// for a counter whose history marks its final reads]
    #[arg(long, value_name = "POLICY", value_parser = parse_choice(&StaleReads::NAMES), ignore_case = true)]
    stale_reads: Option<StaleReads>,
    /// How long to spend on each file before its verdict is unknown
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration::parse)]
    budget: Duration,
    /// The megabytes that a search may take before its verdict is unknown
    #[arg(long, value_name = "MB", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..=32768))]
    memory: u32,
    /// The sum of a bank's balances [default: the total of the first read]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    total: Option<i64>,
    /// Let a bank's balances go below zero
    #[arg(long)]
    allow_negative: bool,
    /// Draw the histories and their witnesses as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Model {
    /// Linearizable read, write and cas
    CasRegister,
    /// Linearizable get, put and append
    Kv,
    /// Linearizable acquire and release
    Mutex,
    /// Transactions that read lists and append to them
    ListAppend,
    /// Transactions that read and write registers
    RwRegister,
    /// Transfers, and reads of every balance
    Bank,
    /// Adds to a grow-only set, and reads of every element
    Set,
    /// Adds to a counter, and reads of its value
    Counter,
    /// Enqueues and dequeues of unique elements, in FIFO order
    Queue,
}

fn parse_choice<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name)).try_map(move |given| {
        let choice = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&given));
        choice.map(|(_, value)| *value).ok_or("unknown value")
    })
}

impl Check {
    fn build_subject(&self) -> Result<Subject, Error> {
        let level = self.level.unwrap_or(Level::ALL[0].1);
        let bank = Bank {
            total: self.total,
            allows_negative: self.allow_negative,
        };
        let subject = match self.model {
            Model::CasRegister => Subject::CasRegister,
            Model::Kv => Subject::KeyValue,
            Model::Mutex => Subject::Mutex,
            Model::ListAppend => Subject::Transactions(Datatype::List, level),
            Model::RwRegister => Subject::Transactions(Datatype::Register, level),
            Model::Bank => Subject::Bank(bank),
            Model::Set => Subject::Set,
            Model::Counter => Subject::Counter,
            Model::Queue => Subject::Queue,
        };
        if self.level.is_some() && !matches!(subject, Subject::Transactions(..)) {
            return Err(Error::new(
                "--level applies only to the models list-append and rw-register",
            ));
        }
        if bank != Bank::default() && self.model != Model::Bank {
            return Err(Error::new(
                "--total and --allow-negative apply only to the model bank",
            ));
        }
        Ok(subject)
    }

    fn build_options(&self) -> Result<Options, Error> {
        let message = match (self.model, &self.initial) {
            (model, _)
                if self.stale_reads.is_some() && !matches!(model, Model::Set | Model::Counter) =>
            {
                "--stale-reads applies only to the models set and counter"
            }
            (Model::Kv, Some(value)) if value.as_text().is_none() => {
                "--initial must be a string for the model kv, such as '\"0\"'"
            }
            (Model::Counter, Some(value)) if value.as_int().is_none() => {
                "--initial must be an integer for the model counter"
            }
            (Model::CasRegister | Model::Kv | Model::Counter, _) | (_, None) => {
                return Ok(Options {
                    initial: self.initial.clone(),
                    stale_reads: self.stale_reads,
                });
            }
            _ => "--initial applies only to the models cas-register, kv and counter",
        };
        Err(Error::new(message))
    }

    /// Checks every file. One that cannot be read does not keep the others from their verdicts.
    pub fn run(&self, format: Format) -> Result<Status, Error> {
        let (subject, options) = (self.build_subject()?, self.build_options()?);
        if self.files.iter().filter(|it| input::is_stdin(it)).count() > 1 {
            return Err(Error::new("standard input (-) can be read only once"));
        }
        destination::check_files(&self.html, &self.files)?;
        let (mut results, mut errors) = (Vec::new(), Vec::new());
        for path in &self.files {
            match self.check_file(path, subject, &options) {
                Ok(result) => results.push(result),
                Err(error) => errors.push(error),
            }
        }
        if !results.is_empty() {
            let text: String = results.iter().map(|it| &*it.text).collect();
            let listed = || results.iter().map(|it| &it.json).collect::<Vec<_>>();
            format.print(&text, || json!({ "version": VERSION, "results": listed() }))?;
            if let Some(path) = &self.html {
                let drawn = results.iter_mut().filter_map(|it| it.timeline.take());
                errors.extend(page::write_page(path, &drawn.collect::<Vec<_>>()).err());
            }
        }
        let last_error = errors.pop();
        errors.iter().for_each(terminal::print_error);
        let worst = results.iter().map(|it| it.status).max();
        last_error.map_or(Ok(worst.unwrap_or(Status::Inconclusive)), Err)
    }

    fn check_file(
        &self,
        path: &Path,
        subject: Subject,
        options: &Options,
    ) -> Result<Checked, Error> {
        let budget = Budget {
            bytes: (self.memory as usize) << 20,
            ..Budget::time(self.budget)
        };
        let name = path.display().to_string();
        let text = input::read_history(path)
            .map_err(|cause| Error::new(format!("cannot read {name}: {cause}")))?;
        match recorded::check_with_options(&text, subject, options, budget) {
            Ok(report) => Ok(self.describe(&name, subject, &report)),
            Err(bad) => Err(Error::new(format!("{name}:{}: {}", bad.line, bad.cause))),
        }
    }
}

/// The verdict on one file, in each form.
struct Checked {
    status: Status,
    text: String,
    json: Value,
    timeline: Option<Timeline>,
}

impl Check {
    fn describe(&self, name: &str, subject: Subject, report: &Report) -> Checked {
        let (claim, unit) = match subject {
            Subject::Transactions(_, level) => (level.to_string(), "committed transactions"),
            Subject::Bank(_) => ("balanced".to_owned(), "reads"),
            Subject::Set => ("complete".to_owned(), "elements"),
            Subject::Queue => ("first in, first out".to_owned(), "elements"),
            Subject::Counter => ("within bounds".to_owned(), "reads"),
            _ => ("linearizable".to_owned(), "successful operations"),
        };
        let (status, verdict, detail, anomalies) = match &report.finding {
            Finding::Valid(checked_count) => (
                Status::Pass,
                "valid",
                format!("{claim}; {unit} checked: {checked_count}"),
                &[][..],
            ),
            Finding::Unknown(reason) => (Status::Inconclusive, "unknown", reason.clone(), &[][..]),
            Finding::Invalid(anomalies) => (
                Status::Violation,
                "invalid",
                format!("not {claim}"),
                &anomalies[..],
            ),
        };
        let mut text = format!("{verdict}: {name}: {detail}\n");
        for violation in anomalies.iter().map(|it| report.violation(it)) {
            text += &format!("  {}\n", violation.summary);
            text.extend(violation.witness.iter().map(|line| format!("    {line}\n")));
        }
        let json = json!({
            "file": name,
            "verdict": verdict,
            "detail": detail,
            "operations": report.operations().len(),
            "anomalies": anomalies.iter().map(|it| &it.kind).collect::<Vec<_>>(),
            "witnesses": anomalies.iter().map(|it| witness(report, it)).collect::<Value>(),
        });
        let timeline =
            (self.html.is_some()).then(|| history::build_timeline(name, verdict, &detail, report));
        Checked {
            status,
            text,
            json,
            timeline,
        }
    }
}

fn witness(report: &Report, anomaly: &Anomaly) -> Value {
    let point = |it: Point| json!({ "position": it.position, "line": it.line, "time": it.time });
    let operation = |it: Recorded| {
        json!({
            "id": it.id,
            "process": it.process,
            "request": it.request,
            "outcome": it.outcome,
            "result": it.result,
            "invoked": point(it.invoked),
            "completed": it.completed.map(point),
        })
    };
    let operations = anomaly
        .operations
        .iter()
        .filter_map(|id| report.operation(*id));
    let edges = anomaly
        .edges
        .iter()
        .map(|it| json!({ "from": it.from, "to": it.to, "kind": it.kind, "reason": it.reason }));
    json!({
        "kind": anomaly.kind,
        "summary": anomaly.summary,
        "operations": operations.map(operation).collect::<Value>(),
        "edges": edges.collect::<Value>(),
    })
}

/// Writes what a run's clients saw: as JSON if the name ends in `.json` or `.jsonl`, or else as EDN.
pub fn write_history(path: &Path, run: Option<&RunResult>) -> Result<(), Error> {
    let Some(run) = run else {
        terminal::print_error(&Error::new("the run did not end, so no history is written"));
        return Ok(());
    };
    let syntax = match path.extension().unwrap_or_default() {
        extension if extension.eq_ignore_ascii_case("json") => Syntax::Json,
        extension if extension.eq_ignore_ascii_case("jsonl") => Syntax::JsonLines,
        _ => Syntax::Edn,
    };
    write_file(path, |out| recorded::write(&run.history, syntax, out))
}
