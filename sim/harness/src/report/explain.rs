//! The report of an explanation: the failure, its trace excerpt, the curve and the window.

use std::cmp::Ordering;

use super::Commands;
use super::failure::{format_summary, indent_lines, truncate_line};
use crate::Explanation;

/// Formats the report of `explain`.
pub fn format_explanation(explanation: &Explanation, commands: &Commands) -> String {
    let (name, excerpt) = (explanation.case.format_name(), &explanation.excerpt);
    let Some(failure) = &explanation.failure else {
        return format!("inconclusive: {name} does not fail\n");
    };
    let mut lines = vec![truncate_line(format_summary(failure))];
    let details = failure
        .violation
        .witness
        .iter()
        .chain(&excerpt.blocked_client_states);
    lines.extend(details.map(|line| format!("  {}", truncate_line(line))));
    lines.extend(
        excerpt
            .timeout_note
            .iter()
            .map(|note| format!("note: {note}")),
    );
    let mut sections = vec![format!(
        "{name}: {}\n{}",
        failure.format_title(),
        indent_lines(lines)
    )];

    let events = indent_lines(excerpt.select_lines(usize::MAX));
    sections.extend((!events.is_empty()).then(|| format!("Trace excerpt:\n{events}")));

    let curve = explanation.curve.iter().map(|(time, percent)| {
        let row = format!(
            "{time:>11} {percent:>4}% {}",
            "#".repeat(*percent as usize / 4)
        );
        row.trim_end().to_owned()
    });
    sections.push(format!(
        "Failure rate of {} branches with a new schedule seed{} from each time:\n{}",
        explanation.branch_count,
        if explanation.has_new_faults {
            " and new faults"
        } else {
            ""
        },
        indent_lines(curve)
    ));
    sections.push(format_window(explanation));
    sections.push(format!(
        "replay: {}\n",
        commands.format_replay(&explanation.case.to_reference())
    ));
    sections.join("\n")
}

fn format_window(explanation: &Explanation) -> String {
    let Some(point) = explanation.get_decisive_point() else {
        return "The failure is almost certain from the start, under any schedule and faults.\n"
            .into();
    };
    let window = match explanation.get_window() {
        [start, end] if start == end => format!("at {end}"),
        [start, end] => format!("from {start} to {end}"),
    };
    let rates = format!("from {}% to {}%", point.percent_before, point.percent_after);
    let decisive = point.event.iter().map(|event| {
        let heading = match event.time.cmp(&point.time) {
            Ordering::Equal => format!("This event raised the rate {rates}"),
            Ordering::Greater => format!(
                "A timer at {} raised the rate {rates}, and led to this event",
                point.time
            ),
            Ordering::Less => format!("The rate rose {rates} at {}, after this event", point.time),
        };
        format!("\n{heading}:\n  {}\n", truncate_line(event))
    });
    format!(
        "The failure became almost certain {window}:\n{}{}",
        indent_lines(explanation.window_events.iter().map(truncate_line)),
        String::from_iter(decisive)
    )
}
