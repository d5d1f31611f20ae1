//! The report of a comparison: the table, then each variant's problems.

use super::sweep::{describe_divergence, format_termination};
use crate::Comparison;
use crate::text::{format_count, format_headed_table, format_integer, format_measurement};

/// Formats the report of `compare`.
pub fn format_comparison(
    Comparison {
        columns,
        rows,
        report,
    }: &Comparison,
) -> String {
    let mut headings = vec!["variant", "seeds"];
    headings.extend(columns.iter().map(String::as_str));
    let variants = rows.iter().zip(&report.scenarios);
    let table_rows = variants.clone().map(|((name, metrics), scenario)| {
        let format_cell = |column| {
            metrics
                .get(column)
                .map_or("-".to_owned(), |it| format_measurement(*it))
        };
        let mut cells = vec![name.clone(), format_integer(scenario.totals.runs)];
        cells.extend(columns.iter().map(format_cell));
        cells
    });
    let mut sections = vec![format_headed_table(&headings, table_rows)];
    for ((name, _), scenario) in variants {
        sections.extend(scenario.failure_groups.iter().map(|group| {
            let seeds = format_count(group.count, "seed");
            format!(
                "{name}: {} ({}) in {seeds}\n  replay: {}\n",
                group.checker, group.kind, group.replay
            )
        }));
        sections.extend(
            scenario
                .unmet_requirements
                .iter()
                .map(|it| format!("{name}: {it}\n")),
        );
        sections.extend(describe_divergence(scenario).map(|problem| problem.to_string()));
    }
    sections.extend(
        format_termination(report.termination).map(|it| format!("The table is incomplete. {it}\n")),
    );
    sections.join("\n")
}
