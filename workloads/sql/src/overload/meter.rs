//! What a run's history says of its load, as figures and as time series.
//!
//! Latency counts from an append's arrival, so it includes the wait for its writer to be free.

use std::ops::Range;
use std::time::Duration;

use seedfall_contract::{Metrics, SettingError, Settings, Time, micros};
use seedfall_kernel::{Run, Sample};

use super::schedule::{HOUR, Schedule};

const MILLISECOND: Duration = Duration::from_millis(1);
/// A longer run gets wider windows.
const MOST_WINDOWS: u64 = 10_000;

pub struct Meter {
    /// The span of one point of a series.
    window: Duration,
    /// Where the figures for the held load begin.
    measure_from: Time,
    /// An append that takes longer shows that the server has not yet recovered.
    slow_latency: Duration,
}

/// An append that has ended, one way or another.
pub struct Answer {
    pub arrived: Time,
    pub ended: Time,
    pub served: bool,
}

/// What became of the load in one span of time.
struct Reading {
    offered_per_second: f64,
    served_per_second: f64,
    failed_per_second: f64,
    /// The median and the 99th percentile in microseconds, if anything was served.
    latencies: Option<[u64; 2]>,
}

impl Reading {
    /// The answers are in order of their ends.
    fn of(span: Range<Time>, schedule: &Schedule, answers: &[Answer]) -> Reading {
        let place = |time| answers.partition_point(|it| it.ended < time);
        let answers = &answers[place(span.start)..place(span.end)];
        let served = answers.iter().filter(|it| it.served);
        let mut latencies: Vec<_> = served.map(|it| micros(it.ended - it.arrived)).collect();
        let (count, seconds) = (latencies.len(), (span.end - span.start).as_secs_f64());
        let [median, tail] = [50, 99].map(|it| seedfall_workloads::percentile(&mut latencies, it));
        Reading {
            offered_per_second: schedule.arrivals(&span) as f64 / seconds,
            served_per_second: count as f64 / seconds,
            failed_per_second: (answers.len() - count) as f64 / seconds,
            latencies: median.zip(tail).map(Into::into),
        }
    }
}

impl Meter {
    pub fn read(settings: &Settings, schedule: &Schedule) -> Result<Meter, SettingError> {
        let from = settings.duration("measure_from", Duration::ZERO, Duration::ZERO..=HOUR)?;
        if Time::ZERO + from >= schedule.cut_at() {
            return Err(settings.error("measure_from", "must come before `cut_at`"));
        }
        let span = |key, default| settings.duration(key, MILLISECOND * default, MILLISECOND..=HOUR);
        Ok(Meter {
            window: span("window", 250)?,
            measure_from: Time::ZERO + from,
            slow_latency: span("slow_latency", 100)?,
        })
    }

    /// Each whole window of the run, by its end.
    fn windows(&self, run: &Run, schedule: &Schedule, answers: &[Answer]) -> Vec<(Time, Reading)> {
        let whole = micros(run.duration);
        let width = micros(self.window).max(whole / MOST_WINDOWS);
        let spans = (0..whole / width).map(|it| Time(it * width)..Time((it + 1) * width));
        spans
            .map(|span| (span.end, Reading::of(span, schedule, answers)))
            .collect()
    }

    pub fn measure(&self, run: &Run, schedule: &Schedule, answers: &[Answer], out: &mut Metrics) {
        let mut set = |name: &str, value: f64| out.insert(name.to_owned(), value);
        let windows = self.windows(run, schedule, answers);
        let served = windows.iter().map(|(_, it)| it.served_per_second);
        set("peak_per_second", served.fold(0.0, f64::max));
        let slow = answers
            .iter()
            .rfind(|it| it.ended - it.arrived > self.slow_latency);
        let slow_until = slow.map_or(Time::ZERO, |it| it.ended);
        set("slow_until_s", slow_until.elapsed().as_secs_f64());

        let end = Time::ZERO + run.duration;
        let held = self.measure_from..schedule.cut_at().min(end);
        if held.is_empty() {
            return;
        }
        let locks = (run.samples.iter())
            .filter(|it| it.name == "siread_locks" && held.contains(&it.time))
            .map(|it| it.value as f64);
        if let count @ 1.. = locks.clone().count() {
            set("siread_locks", locks.sum::<f64>() / count as f64);
        }
        let reading = Reading::of(held, schedule, answers);
        set("offered_per_second", reading.offered_per_second);
        set("served_per_second", reading.served_per_second);
        set("failed_per_second", reading.failed_per_second);
        if let Some([median, tail]) = reading.latencies {
            set("latency_p50_ms", median as f64 / 1000.0);
            set("latency_p99_ms", tail as f64 / 1000.0);
        }
    }

    pub fn series(&self, run: &Run, schedule: &Schedule, answers: &[Answer]) -> Vec<Sample> {
        let mut samples = Vec::new();
        for (time, reading) in self.windows(run, schedule, answers) {
            let mut add = |name, value| samples.push(Sample { name, time, value });
            add("offered_per_second", reading.offered_per_second as i64);
            add("served_per_second", reading.served_per_second as i64);
            if let Some([median, tail]) = reading.latencies {
                add("latency_p50_us", median as i64);
                add("latency_p99_us", tail as i64);
            }
        }
        samples
    }
}
