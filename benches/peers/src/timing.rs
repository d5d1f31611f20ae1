//! CPU time, taken so that a noisy machine treats every contender alike, and peak memory.

use cpu_time::ProcessTime;

/// One of the things compared. It is given the number of the round, to use as a seed.
pub type Contender<'a, T> = &'a (dyn Fn(u64) -> T + Sync);

/// What a contender did in its best round, and the CPU seconds of the process and its children.
pub struct Timed<T> {
    pub work: T,
    pub seconds: f64,
}

/// Runs the contenders in turn, `rounds` times over, and keeps each one's quickest round.
pub fn best_of<T: Send, const N: usize>(
    rounds: u64,
    contenders: [Contender<T>; N],
) -> [Timed<T>; N] {
    let mut best = contenders.map(|contender| time(contender, 0));
    for round in 1..rounds {
        for (best, contender) in best.iter_mut().zip(contenders) {
            let timed = time(contender, round);
            if timed.seconds < best.seconds {
                *best = timed;
            }
        }
    }
    best
}

/// Each run has a fresh thread, because madsim leaks state between runtimes on one.
fn time<T: Send>(contender: Contender<T>, round: u64) -> Timed<T> {
    let (start, child_start) = (ProcessTime::now(), get_child_cpu_seconds("self"));
    let work = std::thread::scope(|scope| scope.spawn(|| contender(round)).join().unwrap());
    Timed {
        work,
        seconds: start.elapsed().as_secs_f64() + get_child_cpu_seconds("self") - child_start,
    }
}

/// Returns the CPU time of the terminated descendants of `process`: fields 16 and 17 of
/// `/proc/PID/stat`, in hundredths of a second. Returns 0 on a system without that file.
pub fn get_child_cpu_seconds(process: &str) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let (_, from_third_field) = stat.rsplit_once(") ").unwrap_or_default();
    let fields = from_third_field.split(' ').skip(13).take(2);
    fields
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / 100.0
}

/// The most that the process has held. Only on Linux.
pub fn peak_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}
