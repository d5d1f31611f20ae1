//! The text and the JSON that `sql` prints.

use seedfall_harness::text::format_count;
use seedfall_harness::{Error, Status};
use seedfall_sql::SqlState;
use seedfall_sql::spec::{Check, Failure, Report, Transcript};
use serde_json::{Map, Value, json};

use crate::cli::json::VERSION;
use crate::cli::terminal::{self, Format};

/// Prints the output of permutations. Without invariants nothing is checked, so there is no verdict.
pub fn print_transcript(
    transcript: &Transcript,
    has_invariants: bool,
    format: Format,
) -> Result<Status, Error> {
    let violations = transcript.violations.iter();
    let status = if violations.len() == 0 {
        Status::Pass
    } else {
        Status::Violation
    };
    if let Format::Json = format {
        let failures = violations.map(|(permutation, message)| {
            json!({ "checker": Check::Invariant.name(), "message": message, "permutation": permutation })
        });
        let json = json!({
            "version": VERSION,
            "verdict": has_invariants.then(|| status.name()),
            "permutations": transcript.permutations,
            "failures": failures.collect::<Vec<_>>(),
            "notes": transcript.notes,
            "output": transcript.output,
        });
        return format.print(&"", || json).map(|()| status);
    }
    terminal::print_notes(&transcript.notes);
    terminal::print_verbatim(&transcript.output)?;
    let failures =
        violations.map(|(permutation, message)| format!("FAILED {permutation}: {message}"));
    terminal::print_notes(&failures.collect::<Vec<_>>());
    Ok(status)
}

/// Prints the report of a search. `command` repeats the search, given its seeds.
pub fn print_report(report: &Report, command: &str, format: Format) -> Result<Status, Error> {
    let status = match (report.failures.is_empty(), report.doubts.is_empty()) {
        (false, _) => Status::Violation,
        (true, false) => Status::Inconclusive,
        (true, true) => Status::Pass,
    };
    let text = format_report(report, status, command);
    format.print(&text, || convert_report(report, status, command))?;
    Ok(status)
}

fn format_replay(failure: &Failure, command: &str) -> String {
    format!("{command} --seeds 1 --start {}", failure.seed)
}

fn format_failure(failure: &Failure, command: &str) -> String {
    let (seed, runs) = (failure.seed, format_count(failure.run_count, "run"));
    let mut text = format!(
        "FAILED seed {seed}: {} ({runs})\n",
        failure.findings[0].message
    );
    let mut body: Vec<_> = failure.trace.lines().map(str::to_owned).collect();
    for (index, finding) in failure.findings.iter().enumerate() {
        body.extend((index > 0).then(|| format!("also: {}", finding.message)));
        body.extend(finding.details.iter().cloned());
    }
    body.extend(failure.plans.iter().map(|it| format!("assumed plan: {it}")));
    body.extend(failure.permutation.clone());
    for line in body {
        text.extend([format!("  {line}").trim_end(), "\n"]);
    }
    text + &format!("  replay: {}\n", format_replay(failure, command))
}

fn format_report(report: &Report, status: Status, command: &str) -> String {
    let failures = report.failures.iter();
    let mut lines: Vec<_> = failures.map(|it| format_failure(it, command)).collect();
    lines.extend(
        report
            .accepted_errors
            .iter()
            .map(|(state, total)| match *state {
                SqlState::SERIALIZATION_FAILURE => {
                    format!("note: {}", format_count(*total, "serialization failure"))
                }
                _ => format!("note: {} {state}", format_count(*total, "allowed error")),
            }),
    );
    if !report.plans.is_empty() {
        let plans = format_count(report.plans.len() as u64, "query plan");
        lines.push(format!("note: the seeds tried {plans}, which --json lists"));
    }
    lines.extend(report.notes.iter().map(|it| format!("note: {it}")));
    lines.extend(report.doubts.iter().map(|it| format!("INCONCLUSIVE {it}")));
    let (failed_count, shown_count) = (report.failed_outcome_count, report.failures.len() as u64);
    let conclusion = match status {
        Status::Pass => ", and a serial order gives each".to_owned(),
        Status::Inconclusive => String::new(),
        _ if failed_count > shown_count => format!(", {failed_count} failing, {shown_count} shown"),
        _ => format!(", {failed_count} failing"),
    };
    let (seeds, outcomes) = (
        format_count(report.run_count, "seed"),
        format_count(report.outcome_count, "distinct outcome"),
    );
    lines.push(format!(
        "{}: {seeds} gave {outcomes}{conclusion}",
        status.name()
    ));
    lines.join("\n")
}

fn convert_report(report: &Report, status: Status, command: &str) -> Value {
    let failures = report.failures.iter().map(|failure| {
        let findings = failure.findings.iter().map(|finding| {
            json!({ "checker": finding.check.name(), "message": finding.message, "details": finding.details })
        });
        json!({
            "seed": failure.seed.to_string(),
            "checker": failure.findings[0].check.name(),
            "runs": failure.run_count,
            "findings": findings.collect::<Vec<_>>(),
            "trace": failure.trace,
            "plans": failure.plans,
            "permutation": failure.permutation,
            "replay": format_replay(failure, command),
        })
    });
    let accepted_errors = report.accepted_errors.iter();
    let accepted_errors = accepted_errors.map(|(state, total)| (state.to_string(), json!(total)));
    json!({
        "version": VERSION,
        "verdict": status.name(),
        "runs": report.run_count,
        "failed": report.failed_run_count,
        "outcomes": report.outcome_count,
        "failures": failures.collect::<Vec<_>>(),
        "accepted_errors": accepted_errors.collect::<Map<_, _>>(),
        "plans": report.plans,
        "doubts": report.doubts,
        "notes": report.notes,
    })
}
