//! What a scheme costs its writers and its readers, worked out from the history.

use std::collections::VecDeque;
use std::time::Duration;

use seedfall_contract::{Metrics, Operation, Outcome, Phase, Time, Value};
use seedfall_kernel::Run;
use seedfall_workloads::percentile;

use super::write::{GAVE_UP, Retries, Write};

/// A write that was acknowledged.
struct Commit {
    write: Write,
    attempts: u32,
    began: Time,
    ended: Time,
}

pub fn all(run: &Run, retries: Retries, metrics: &mut Metrics) {
    let planned = || run.history.iter().filter(|it| it.phase == Phase::Main);
    let commits: Vec<_> = planned().filter_map(Commit::of).collect();
    let gave_up = planned().filter(|it| it.outcome == Outcome::Failed(GAVE_UP));
    let (committed, gave_up) = (commits.len() as f64, gave_up.count() as f64);
    let failed = gave_up * f64::from(retries.most + 1)
        + (commits.iter().map(|it| f64::from(it.attempts - 1))).sum::<f64>();
    let waits = (commits.iter())
        .map(|it| (it.ended - it.began).saturating_sub(it.write.hold * it.attempts));

    let mut set = |name: &str, value: f64| metrics.insert(name.to_owned(), value);
    set("committed", committed);
    set("writes_per_second", committed / run.duration.as_secs_f64());
    set("gave_up", gave_up);
    let attempts = (committed + failed).max(1.0);
    set("failed_attempts_percent", 100.0 * failed / attempts);
    for (name, mut spans) in [
        ("writer_wait_p99_ms", waits.collect()),
        ("visibility_lag_p99_ms", lags(run, &commits)),
    ] {
        if let Some(span) = percentile(&mut spans, 99) {
            set(name, span.as_secs_f64() * 1000.0);
        }
    }
}

impl Commit {
    fn of(operation: &Operation) -> Option<Commit> {
        Some(Commit {
            write: Write::parse(&operation.request.input)?,
            attempts: operation.output()?.as_int()?.try_into().ok()?,
            began: operation.invoked.time,
            ended: operation.completed?.time,
        })
    }
}

/// The time from each acknowledgement to the end of the first read at the head that showed the
/// write. One that no reader saw has waited at least until the last read.
fn lags(run: &Run, commits: &[Commit]) -> Vec<Duration> {
    let mut unseen: Vec<VecDeque<&Commit>> = Vec::new();
    for commit in commits {
        let key = commit.write.key as usize;
        unseen.resize_with(unseen.len().max(key + 1), VecDeque::new);
        unseen[key].push_back(commit);
    }
    let mut observations: Vec<_> = run.history.iter().filter_map(observation).collect();
    observations.sort_by_key(|(time, _)| *time);
    let mut lags = Vec::with_capacity(commits.len());
    for (time, state) in &observations {
        for (newest, waiting) in state.iter().zip(&mut unseen) {
            while let Some(seen) = waiting.pop_front_if(|it| Some(it.write.id) <= newest.as_int()) {
                lags.push(*time - seen.ended);
            }
        }
    }
    if let Some((last, _)) = observations.last() {
        lags.extend(unseen.iter().flatten().map(|it| *last - it.ended));
    }
    lags
}

/// When a read at the head ended, and the state that it gave.
fn observation(operation: &Operation) -> Option<(Time, &[Value])> {
    let output = (operation.output()).filter(|_| operation.request.function == "observe")?;
    let state = output.as_list()?.get(1)?.as_list()?;
    Some((operation.completed?.time, state))
}
