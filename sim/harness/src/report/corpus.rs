//! The report of a corpus: a row per pin, then the details of each that needs attention.

use std::collections::BTreeMap;

use super::Commands;
use super::failure::format_unshrunk_failure;
use crate::text::{format_count, format_headed_table, format_labelled};
use crate::{CorpusReport, PinReport, PinStatus};

/// Formats the report of `corpus`.
pub fn format_corpus(report: &CorpusReport, commands: &Commands) -> String {
    let (pins, status) = (&report.pins, report.get_status().name());
    if pins.is_empty() {
        return format!("{status}: there is no pin in {}\n", report.path.display());
    }
    let headings = ["pin", "result", "checker", "operations", "faults"];
    let mut sections = vec![format_headed_table(&headings, pins.iter().map(format_row))];
    sections.extend(pins.iter().filter_map(|pin| format_details(pin, commands)));
    if pins
        .iter()
        .any(|it| it.is_outdated() || matches!(it.check.status, PinStatus::Stale(_)))
    {
        sections.extend(
            commands
                .format_refresh(&report.path)
                .map(|it| format!("refresh: {it}\n")),
        );
    }
    // A directory that pins under half of the mutations is not meant to pin them all.
    let pinned_count = pins
        .iter()
        .filter(|it| it.loaded.pin.mutation.is_some())
        .count();
    if (1..=pinned_count).contains(&report.unpinned_mutations.len()) && report.path.is_dir() {
        let command = commands.format_pin_mutations(&report.unpinned_mutations, &report.path);
        sections.extend(command.map(|it| format!("not pinned: {it}\n")));
    }
    let mut counts = BTreeMap::new();
    for PinReport { check, .. } in pins {
        let label = match check.status {
            PinStatus::Reproduces => "reproduced",
            PinStatus::Fails(_) => "failed",
            _ => check.status.name(),
        };
        *counts.entry((check.status.to_status(), label)).or_insert(0) += 1;
    }
    let counts: String = counts
        .iter()
        .map(|((_, label), count)| format!(", {count} {label}"))
        .collect();
    sections.push(format!(
        "{status}: {}{counts}\n",
        format_count(pins.len() as u64, "pin")
    ));
    sections.join("\n")
}

fn format_row(report: &PinReport) -> Vec<String> {
    let (pin, status) = (&report.loaded.pin, report.check.status.name());
    vec![
        report.path.display().to_string(),
        match (report.is_refreshed, report.has_moved()) {
            (true, _) => format!("{status}, refreshed"),
            (_, true) => format!("{status}, moved"),
            _ => status.to_owned(),
        },
        pin.expected.checker.clone(),
        pin.operations.len().to_string(),
        pin.faults.len().to_string(),
    ]
}

fn format_details(
    PinReport {
        path,
        loaded,
        check,
        ..
    }: &PinReport,
    commands: &Commands,
) -> Option<String> {
    let (path, replay) = (
        path.display(),
        commands.format_replay(&loaded.case.to_reference()),
    );
    let unknown = format_labelled("lacks:", &loaded.unknown_references);
    let heading = match &check.status {
        PinStatus::Fails(failure) => {
            let is_control = loaded.pin.mutation.is_some() && !failure.is_hang();
            let suffix = if is_control {
                " without its mutation"
            } else {
                ""
            };
            let body = format_unshrunk_failure(failure, None, &replay);
            return Some(format!(
                "FAILED {path}{suffix}: {}\n{body}{unknown}",
                failure.format_title()
            ));
        }
        PinStatus::Stale(reason) => format!("STALE {path}\n  {reason}"),
        PinStatus::Nondeterministic => {
            format!("NONDETERMINISM {path}: two runs of its plan differ")
        }
        _ if unknown.is_empty() => return None,
        _ => format!("{path} passes, but names what this build lacks"),
    };
    Some(format!("{heading}\n  replay: {replay}\n{unknown}"))
}
