//! The measurements that transactional workloads share.

use seedfall_contract::{Metrics, Outcome, Phase};
use seedfall_kernel::Run;

/// Counts how the plan's operations of one function ended, and times those that committed.
pub fn transactions(run: &Run, function: &str, metrics: &mut Metrics) {
    let (mut latencies, mut aborted, mut unknown) = (Vec::new(), 0_u32, 0_u32);
    let planned = run.history.iter().filter(|it| it.phase == Phase::Main);
    for operation in planned.filter(|it| it.request.function == function) {
        match (&operation.outcome, operation.completed) {
            (Outcome::Ok(_), Some(end)) => latencies.push(end.time.0 - operation.invoked.time.0),
            (Outcome::Failed(_), _) => aborted += 1,
            _ => unknown += 1,
        }
    }
    let mut set = |name: &str, value: f64| metrics.insert(name.to_owned(), value);
    let (committed, aborted) = (latencies.len() as f64, f64::from(aborted));
    set("committed", committed);
    set("aborted", aborted);
    set("unknown", unknown.into());
    set(
        "aborted_percent",
        100.0 * aborted / (committed + aborted).max(1.0),
    );
    if let Some(median) = percentile(&mut latencies, 50) {
        let total = latencies.iter().sum::<u64>();
        set("latency_mean_ms", total as f64 / committed / 1000.0);
        set("latency_p50_ms", median as f64 / 1000.0);
    }
}

/// The value with this many hundredths of the others below it, unless there are none. It reorders
/// them.
pub fn percentile<T: Copy + Ord>(values: &mut [T], hundredths: usize) -> Option<T> {
    let rank = (values.len() * hundredths / 100).min(values.len().checked_sub(1)?);
    Some(*values.select_nth_unstable(rank).1)
}
