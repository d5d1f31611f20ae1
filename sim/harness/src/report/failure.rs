//! The indented body of a failure report. With its heading and verdict, it has at most 40 lines.

use std::fmt::Display;
use std::path::PathBuf;

use seedfall_contract::{SettingValues, Value};
use seedfall_kernel::probes::FILE_OPERATION;

use super::{Commands, RunReference};
use crate::divergence::{MAX_PAIR_COUNT, TraceDifference};
use crate::faults::{Fault, FaultKind};
use crate::shrink::disables_jitter;
use crate::text::{abbreviate_text, format_count, format_integer, wrap_items};
use crate::{Failure, ShrunkFailure, TraceExcerpt};

const MAX_BODY_LINES: usize = 35;
const MAX_WITNESS_LINES: usize = 10;
const MAX_CLIENT_STATE_LINES: usize = 7;
const MAX_SETTING_LINES: usize = 3;
const MAX_LINE_LENGTH: usize = 240;

/// Returns `text` on one line of at most [`MAX_LINE_LENGTH`] bytes.
pub fn truncate_line(text: impl Display) -> String {
    abbreviate_text(&text.to_string(), MAX_LINE_LENGTH)
}

/// Returns at most `max_count` lines with `indent`. If any are omitted, the last line counts them.
fn truncate_lines(mut lines: Vec<String>, max_count: usize, indent: &str) -> Vec<String> {
    if lines.len() > max_count {
        let omitted_count = lines.drain(max_count - 1..).count();
        lines.push(format!("and {omitted_count} more lines"));
    }
    lines
        .into_iter()
        .map(|line| truncate_line(format_args!("{indent}{line}")))
        .collect()
}

pub fn indent_lines(lines: impl IntoIterator<Item = impl Display>) -> String {
    lines
        .into_iter()
        .map(|line| format!("  {line}\n"))
        .collect()
}

/// Returns the violation's time and summary, on one line.
pub fn format_summary(Failure { violation, .. }: &Failure) -> String {
    let time = violation.time.map(|time| format!("at {time}: "));
    time.unwrap_or_default() + &violation.summary.replace(char::is_control, " ")
}

fn format_settings(settings: &SettingValues) -> Vec<String> {
    let format_setting = |(key, value): (&String, &Value)| match value.as_text() {
        Some(text) => format!("{key}={text}"),
        None => format!("{key}={value}"),
    };
    // Most pins disable jitter, and SQL text would fill every line.
    let is_long_text = |value: &Value| value.as_text().is_some_and(|it| it.contains([' ', '\n']));
    let shown = (settings.iter()).filter(|(key, value)| {
        !key.starts_with("faults.") && !disables_jitter(key, value) && !is_long_text(value)
    });
    let mut lines = truncate_lines(
        wrap_items(shown.map(format_setting), 110),
        MAX_SETTING_LINES,
        "        ",
    );
    if let Some(first) = lines.first_mut() {
        first.replace_range(.."with:".len(), "with:");
    }
    lines
}

/// `settings` are the non-default ones. The lines of `footer` hold commands, so none is truncated.
pub fn format_failure(
    failure: &Failure,
    excerpt: &TraceExcerpt,
    settings: &SettingValues,
    footer: Vec<String>,
) -> String {
    let mut lines = vec![format_summary(failure)];
    lines.extend(truncate_lines(
        failure.violation.witness.clone(),
        MAX_WITNESS_LINES,
        "  ",
    ));
    lines.extend(truncate_lines(
        excerpt.blocked_client_states.clone(),
        MAX_CLIENT_STATE_LINES,
        "  ",
    ));
    lines.extend(
        excerpt
            .timeout_note
            .iter()
            .map(|note| format!("note:   {note}")),
    );
    let settings = format_settings(settings);
    let free_lines = MAX_BODY_LINES.saturating_sub(lines.len() + settings.len() + footer.len() + 1);
    let events = excerpt.select_lines(free_lines);
    lines.extend((!events.is_empty()).then(|| "trace excerpt:".to_owned()));
    lines.extend(events.iter().map(ToString::to_string));
    indent_lines(lines.iter().chain(&settings).chain(&footer))
}

/// Formats a failure for which no trace was recorded.
pub fn format_unshrunk_failure(
    failure: &Failure,
    timeout_note: Option<&str>,
    replay: &str,
) -> String {
    let mut lines = vec![format_summary(failure)];
    lines.extend(truncate_lines(
        failure.violation.witness.clone(),
        2 * MAX_WITNESS_LINES,
        "  ",
    ));
    lines.extend(timeout_note.map(|note| format!("note:   {note}")));
    lines.push(format!("replay: {replay}"));
    indent_lines(lines)
}

/// Returns the command that completes a stopped shrink. It starts again from the origin, so it
/// gives the pin that this shrink would have.
pub fn format_finish_command(shrunk: &ShrunkFailure, commands: &Commands) -> Option<String> {
    let default_path = PathBuf::from(shrunk.pin.format_file_stem() + ".json");
    let command =
        commands.format_shrink(&shrunk.origin, shrunk.get_path().unwrap_or(&default_path));
    command.filter(|_| !shrunk.pin.is_fully_shrunk)
}

/// Returns the footer line with the command that writes the disk images, if a server of a system
/// that uses its disk was crashed.
pub(super) fn format_image_command(
    faults: &[Fault],
    has_used_disk: bool,
    reference: &RunReference,
    commands: &Commands,
) -> Option<String> {
    use FaultKind::{ClusterPowerLoss, Crash, PowerLoss};
    let is_crash = |fault: &Fault| matches!(fault.kind(), Crash | PowerLoss | ClusterPowerLoss);
    let command = commands.format_disk_image(reference)?;
    (has_used_disk && faults.iter().any(is_crash)).then(|| format!("disk:   {command}"))
}

/// Formats the body of a shrunk failure's report.
pub fn format_shrunk_failure(shrunk: &ShrunkFailure, commands: &Commands) -> String {
    let (pin, original) = (&shrunk.pin, shrunk.original_size);
    let mut footer = vec![format!(
        "{} {} and {}, from {} and {}{}",
        if pin.is_fully_shrunk {
            "shrunk:"
        } else {
            "so far:"
        },
        format_count(pin.operations.len() as u64, "operation"),
        format_count(pin.faults.len() as u64, "fault"),
        original.operation_count,
        original.fault_count,
        match pin.reproduction_rate.runs {
            0 => String::new(),
            _ => format!("; fails under {}", pin.reproduction_rate),
        }
    )];
    footer.extend(format_finish_command(shrunk, commands).map(|it| format!("finish: {it}")));
    let [origin, replay] =
        [&shrunk.origin, &shrunk.to_reference()].map(|it| commands.format_replay(it));
    footer.extend((origin != replay).then(|| format!("seed:   {origin}")));
    let has_used_disk = pin.probes.iter().any(|probe| probe == FILE_OPERATION);
    let reference = shrunk.to_reference();
    footer.extend(format_image_command(
        &pin.faults,
        has_used_disk,
        &reference,
        commands,
    ));
    footer.push(format!("replay: {replay}"));
    format_failure(&shrunk.failure, &shrunk.excerpt, &pin.settings, footer)
}

pub fn format_divergence(difference: Option<&TraceDifference>, replay: &str) -> String {
    let mut lines = Vec::new();
    if let Some(TraceDifference {
        shared_event_count,
        context,
        events,
    }) = difference
    {
        let number = format_integer(shared_event_count + 1);
        lines.push(format!("the first event that differs is number {number}:"));
        lines.extend(context.iter().map(|event| format!("  both runs {event}")));
        for (label, event) in ["run 1    ", "run 2    "].iter().zip(events) {
            let event = event
                .as_ref()
                .map_or("has ended".to_owned(), ToString::to_string);
            lines.push(format!("  {label} {event}"));
        }
        lines.push(
            "Look for HashMap iteration, a real clock, a global or an address in that node.".into(),
        );
    } else {
        lines.push(format!(
            "{MAX_PAIR_COUNT} pairs of traced runs were identical, so no event can be named"
        ));
        lines.push("Look for state that outlives a run, or a checker whose verdict varies.".into());
    }
    lines.push(format!("replay: {replay}"));
    indent_lines(lines)
}
