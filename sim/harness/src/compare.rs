//! Runs the same seeds of each variant of a scenario, and compares the means of their metrics.

use std::collections::BTreeSet;

use seedfall_contract::Metrics;

use crate::{Error, Progress, Scenario, Status, Sweep, SweepReport, Termination};

/// The fraction of runs with a violation, unless the runs measure a metric of this name.
const VIOLATIONS: &str = "violations";

/// The mean metrics of a scenario's variants.
pub struct Comparison {
    /// The names of the metrics to show, in order.
    pub columns: Vec<String>,
    /// Each variant's name, and the means of all its metrics.
    pub rows: Vec<(String, Metrics)>,
    /// The underlying sweep, with one scenario per row.
    pub report: SweepReport,
}

impl Comparison {
    /// Runs every seed of every variant to its end. Violations are counted, and stop nothing.
    pub fn run(
        variants: Vec<Scenario>,
        sweep: Sweep,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Comparison, Error> {
        let sweep = Sweep {
            shrink: false,
            keep_going: true,
            ..sweep
        };
        let report = sweep.run_with_progress(variants.clone(), on_progress)?;
        let mut rows = Vec::new();
        for (variant, report) in variants.iter().zip(&report.scenarios) {
            let (mut metrics, totals) = (report.mean_metrics.clone(), &report.totals);
            if totals.runs > 0 {
                metrics
                    .entry(VIOLATIONS.to_owned())
                    .or_insert(totals.failed as f64 / totals.runs as f64);
            }
            rows.push((
                variant.variant.as_ref().unwrap_or(&variant.name).clone(),
                metrics,
            ));
        }
        let list_measured = || {
            rows.iter()
                .flat_map(|(_, it)| it.keys().map(String::as_str))
        };
        let is_complete = report.totals.runs > 0 && report.termination < Termination::Interrupted;
        let mut requested = Vec::new();
        for (name, location) in variants.iter().flat_map(|it| &it.metrics) {
            if is_complete && !list_measured().any(|measured| measured == name) {
                return Err(describe_unmeasured(name, list_measured().collect()).at(location));
            }
            requested.push(name.as_str());
        }
        if requested.is_empty() {
            requested.extend(list_measured().filter(|name| *name != VIOLATIONS));
        }
        let mut seen = BTreeSet::new();
        let columns = requested
            .into_iter()
            .chain([VIOLATIONS])
            .filter(|name| seen.insert(*name));
        let columns = columns.map(str::to_owned).collect();
        Ok(Comparison {
            columns,
            rows,
            report,
        })
    }

    /// Returns a pass if the table is complete and deterministic, whatever its values.
    pub fn get_status(&self) -> Status {
        let has_empty_row = self.report.scenarios.iter().any(|it| it.totals.runs == 0);
        match (self.report.verdict, self.report.termination) {
            (Status::Nondeterministic, _) => Status::Nondeterministic,
            (_, Termination::Hung) => Status::Violation,
            (_, Termination::Interrupted) => Status::Inconclusive,
            _ if has_empty_row => Status::Inconclusive,
            _ => Status::Pass,
        }
    }
}

/// Metrics are not declared, so a misspelt name looks the same as one that no run measured.
fn describe_unmeasured(name: &str, measured: BTreeSet<&str>) -> Error {
    Error::new(format!(
        "no run measured `{name}`: either the name is wrong, or the runs are too short to measure \
         it. They measured {}",
        Vec::from_iter(measured).join(", ")
    ))
}
