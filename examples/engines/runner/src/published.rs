//! Finds bugs of the table from a fresh seed, and checks that its fixed version lacks it.

use std::process::{ExitCode, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use engines_common::seedfall::harness::{FailedSeed, Status, SweepReport, seed_from_text};

use crate::build::{Executable, build_adapter};
use crate::table::{Bug, Release, Table, get_workspace_directory};

/// A bug counts as found only within this CPU time.
const MAX_CPU_TIME: Duration = Duration::from_mins(1);
/// The fixed version runs this many times the seeds that the search took, and at least the minimum.
const FIXED_SEED_FACTOR: u64 = 5;
const MIN_FIXED_SEED_COUNT: u64 = 500;
const FIRST_BATCH_SIZE: u64 = 32;
const MAX_BATCH_SIZE: u64 = 512;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these, each `ADAPTER`, `ADAPTER@VERSION` or the name of a bug. The default is every bug
    /// that a later version fixed.
    selectors: Vec<String>,
    /// The first seed: a number, or text that is hashed to one. The default is the current time.
    #[arg(long)]
    start: Option<String>,
    /// Also shrinks each failure, and rewrites its pin and its report.
    #[arg(long)]
    write: bool,
    /// The wall time that one shrink may take.
    #[arg(long, default_value = "5m", requires = "write")]
    shrink_budget: String,
}

/// The first seed that shows a bug, and the cost of the seeds up to it.
struct Discovery {
    failure: FailedSeed,
    seed_count: u64,
    cpu_time: Duration,
}

/// Prints one row of a Markdown table for each bug. Fails if a bug is missed or not fixed.
pub fn find_bugs(table: &Table, arguments: &Arguments) -> Result<ExitCode> {
    let all_bugs = (table.releases.iter())
        .flat_map(|release| release.bugs.iter().map(move |bug| (release, bug)));
    let bugs = Vec::from_iter(all_bugs.filter(|(release, bug)| {
        let is_selected = |selector: &String| release.matches(selector) || *selector == bug.name;
        match &arguments.selectors[..] {
            [] => bug.fixed_in.is_some(),
            selectors => selectors.iter().any(is_selected),
        }
    }));
    ensure!(
        !bugs.is_empty(),
        "versions.toml has no bug that matches {:?}",
        arguments.selectors
    );
    let start = match &arguments.start {
        Some(text) => seed_from_text(text),
        None => SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64,
    };
    println!("From --start {start}:\n");
    println!("| Version | Symptom | Seeds | CPU time | Fixed version |\n|---|---|---|---|---|");
    let mut has_passed = true;
    for (release, bug) in bugs {
        let executable = build_adapter(release)?;
        let symptom = &bug.symptom;
        let Some(discovery) = search_for_bug(&executable, bug, start)? else {
            println!("| {release} | {symptom} | MISSED | over {MAX_CPU_TIME:?} | |");
            has_passed = false;
            continue;
        };
        let (seed_count, seconds) = (discovery.seed_count, discovery.cpu_time.as_secs_f64());
        let (is_absent, fix) = match &bug.fixed_in {
            Some(version) => {
                let fixed = table.find_release(&format!("{}@{version}", release.adapter))?;
                check_fixed_version(fixed, bug, start, seed_count)?
            }
            None => (true, "none".to_owned()),
        };
        has_passed &= is_absent;
        println!("| {release} | {symptom} | {seed_count} | {seconds:.2} s | {fix} |");
        if arguments.write {
            write_pin_and_report(&executable, release, bug, &discovery.failure, arguments)?;
        }
    }
    Ok(ExitCode::from(u8::from(!has_passed)))
}

fn run_sweep(executable: &Executable, bug: &Bug, start: u64, count: u64) -> Result<SweepReport> {
    let mut command = executable.create_command();
    command.args(["sweep", "--json", "--no-shrink", "--jobs=1"]);
    command.args([format!("--start={start}"), format!("--seeds={count}")]);
    let output = (command.args(&bug.arguments).stderr(Stdio::inherit())).output()?;
    let report: SweepReport = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("`{} sweep` printed no report", executable.user_command))?;
    ensure!(
        report.verdict != Status::Nondeterministic,
        "`{} sweep --start {start} --seeds {count}` is nondeterministic",
        executable.user_command
    );
    Ok(report)
}

fn has_symptom(failure: &FailedSeed, bug: &Bug) -> bool {
    failure.signature.contains(&bug.signature)
}

/// Returns `None` if no seed shows `bug` within [`MAX_CPU_TIME`].
fn search_for_bug(executable: &Executable, bug: &Bug, start: u64) -> Result<Option<Discovery>> {
    let (mut run_count, mut cpu_time) = (0, Duration::ZERO);
    while cpu_time < MAX_CPU_TIME {
        let batch_start = start.wrapping_add(run_count);
        let batch_size = run_count.clamp(FIRST_BATCH_SIZE, MAX_BATCH_SIZE);
        let report = run_sweep(executable, bug, batch_start, batch_size)?;
        let get_seed_count = |failure: &FailedSeed| failure.seed.0.wrapping_sub(batch_start) + 1;
        let matches = report.failures.iter().filter(|it| has_symptom(it, bug));
        if let Some(failure) = matches.min_by_key(|it| get_seed_count(it)) {
            // The batch runs again up to that seed, so that later seeds are not charged.
            let count = get_seed_count(failure);
            cpu_time += run_sweep(executable, bug, batch_start, count)?.cpu_time;
            return Ok((cpu_time < MAX_CPU_TIME).then(|| Discovery {
                failure: failure.clone(),
                seed_count: run_count + count,
                cpu_time,
            }));
        }
        run_count += report.totals.runs.max(1);
        cpu_time += report.cpu_time;
    }
    Ok(None)
}

/// Returns whether `bug` is absent from `fixed`, and the table's cell that says so.
fn check_fixed_version(
    fixed: &Release,
    bug: &Bug,
    start: u64,
    search_seed_count: u64,
) -> Result<(bool, String)> {
    let executable = build_adapter(fixed)?;
    let seed_count = (FIXED_SEED_FACTOR * search_seed_count).max(MIN_FIXED_SEED_COUNT);
    let (mut run_count, mut other_count) = (0, 0);
    // A hang ends a sweep early, so one sweep may not be enough.
    while run_count < seed_count {
        let batch_start = start.wrapping_add(run_count);
        let report = run_sweep(&executable, bug, batch_start, seed_count - run_count)?;
        if let Some(failure) = report.failures.iter().find(|it| has_symptom(it, bug)) {
            return Ok((false, format!("STILL FAILS: {}", failure.replay)));
        }
        ensure!(
            report.totals.inconclusive <= report.totals.runs / 2 && report.totals.runs > 0,
            "most seeds of {fixed} are inconclusive"
        );
        run_count += report.totals.runs;
        other_count += report.totals.failed;
    }
    let version = &fixed.version;
    let cell =
        format!("absent from {version} in {seed_count} seeds ({other_count} fail otherwise)");
    Ok((true, cell))
}

fn write_pin_and_report(
    executable: &Executable,
    release: &Release,
    bug: &Bug,
    failure: &FailedSeed,
    arguments: &Arguments,
) -> Result<()> {
    let repository = (get_workspace_directory().ancestors().nth(2)).context("no repository")?;
    let (adapter, version, name) = (&release.adapter, &release.version, &bug.name);
    let stem = format!("examples/engines/{adapter}/findings/{version}-{name}");
    let run_command = |words: &[&str], extra: &[String]| {
        let mut command = executable.create_command();
        command.current_dir(repository).args(words).args(extra);
        command.stderr(Stdio::inherit()).output()
    };
    // `shrink` never replaces the pin of another seed, so it writes beside the old one.
    let (pin, new_pin) = (format!("{stem}.json"), format!("{stem}.new.json"));
    let (seed, budget) = (failure.seed.0.to_string(), &arguments.shrink_budget);
    let mut words = vec!["shrink", &failure.scenario, "--seed", &seed];
    words.extend(["--out", &new_pin, "--budget", budget]);
    let output = run_command(&words, &bug.arguments)?;
    std::fs::rename(repository.join(&new_pin), repository.join(&pin)).with_context(|| {
        let text = String::from_utf8_lossy(&output.stdout);
        format!("cannot shrink seed {seed} of {release}: {text}")
    })?;
    let output = run_command(&["replay", &pin], &[])?;
    ensure!(output.status.code() == Some(1), "{pin} does not fail");
    Ok(std::fs::write(
        repository.join(format!("{stem}.txt")),
        output.stdout,
    )?)
}
