//! `--junit`: one test case for each scenario. Only a scenario that passed is a success.

use std::io;
use std::path::Path;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use seedfall_harness::report::{format_coverage, format_known_failures, list_problems};
use seedfall_harness::{Error, ScenarioReport, Shard, Status, SweepReport, write_file};

use super::terminal::sanitize_lines;

const NAME: &str = "seedfall";

pub fn write_report(path: &Path, sweep: &SweepReport) -> Result<(), Error> {
    let mut suite = TestSuite::new(match sweep.shard {
        Shard::WHOLE => NAME.to_owned(),
        shard => format!("{NAME} shard {shard}"),
    });
    suite
        .set_time(sweep.elapsed_time)
        .add_property(("start", sweep.start.to_string().as_str()))
        .add_property(("digest", sweep.totals.format_digest().as_str()))
        .add_test_cases(sweep.scenarios.iter().map(to_test_case));
    for entry in &sweep.unmatched_entries {
        suite.add_property(("unmatched-known-failure", sanitize_lines(entry).as_str()));
    }
    let mut report = Report::new(NAME);
    report.set_time(sweep.elapsed_time).add_test_suite(suite);
    write_file(path, |out| report.serialize(out).map_err(io::Error::other))
}

/// The library drops most of the characters that XML forbids, but not all.
fn to_test_case(scenario: &ScenarioReport) -> TestCase {
    let mut status = match scenario.verdict {
        // All its seeds belong to other shards.
        Status::Pass if scenario.totals.runs == 0 => TestCaseStatus::skipped(),
        Status::Pass => TestCaseStatus::success(),
        Status::Violation => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let problems = list_problems(scenario);
    if let Some(first) = problems.first() {
        let details: Vec<_> = problems.iter().map(ToString::to_string).collect();
        status
            .set_type(scenario.verdict.name())
            .set_message(sanitize_lines(&first.heading))
            .set_description(sanitize_lines(&details.join("\n")));
    }
    let mut case = TestCase::new(sanitize_lines(&scenario.format_title()), status);
    case.set_classname(NAME)
        .set_time(scenario.cpu_time)
        .set_system_out(sanitize_lines(
            &(format_coverage(scenario) + &format_known_failures(scenario)),
        ));
    case
}
