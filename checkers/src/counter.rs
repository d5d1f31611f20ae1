//! Jepsen's counter: `add delta` changes the counter, and `read` returns its value.
//!
//! A read must include every add that succeeded before it was invoked. It may include any other
//! add that did not fail and was invoked before the read completed. As in Jepsen, only the lower and
//! upper bound of such a read are checked. A final read must also equal one of the possible sums,
//! as in Maelstrom.

use seedfall_contract::{Checker, History, Outcome, Phase, SettingError, Settings, Value, Verdict};

use crate::finding::{quote, record_history};
use crate::{Anomaly, Finding, Interval, StaleReads};

/// Above this many disjoint ranges of possible sums, only the bounds of a final read are checked.
const MAX_SUM_RANGES: usize = 4096;
/// The maximum number of adds that a witness lists.
const MAX_WITNESS_ADDS: usize = 3;

struct Add {
    interval: Interval,
    delta: i128,
    is_acknowledged: bool,
}

struct Read {
    interval: Interval,
    value: i128,
}

/// The operations on one counter.
#[derive(Default)]
pub(crate) struct CounterHistory {
    /// The adds that did not fail.
    adds: Vec<Add>,
    reads: Vec<Read>,
}

/// Running sums of negative and of positive deltas, sorted by position.
struct PrefixSums(Vec<(u64, [i128; 2])>);

impl PrefixSums {
    fn new(deltas: impl Iterator<Item = (u64, i128)>) -> PrefixSums {
        let mut deltas: Vec<_> = deltas.collect();
        deltas.sort_unstable();
        let mut sums = [0, 0];
        let accumulate = |(position, delta): (u64, i128)| {
            sums[usize::from(delta > 0)] += delta;
            (position, sums)
        };
        PrefixSums(deltas.into_iter().map(accumulate).collect())
    }

    fn get_before(&self, position: u64) -> [i128; 2] {
        let count = self.0.partition_point(|it| it.0 < position);
        self.0[..count].last().map_or([0, 0], |it| it.1)
    }
}

impl CounterHistory {
    /// Records an operation. Operations may be recorded in any order.
    pub fn record(
        &mut self,
        interval: Interval,
        function: &str,
        input: &Value,
        outcome: &Outcome,
    ) -> Result<(), String> {
        let parse_integer = |value: &Value| {
            let error = || {
                format!(
                    "the value of `{function}` must be an integer, not {}",
                    quote(value)
                )
            };
            value.as_int().map(i128::from).ok_or_else(error)
        };
        match (function, outcome) {
            ("read", Outcome::Ok(result)) => self.reads.push(Read {
                interval,
                value: parse_integer(result)?,
            }),
            ("read", _) | ("add", Outcome::Failed(_)) => {}
            ("add", _) => self.adds.push(Add {
                interval,
                delta: parse_integer(input)?,
                is_acknowledged: matches!(outcome, Outcome::Ok(_)),
            }),
            _ => return Err(format!("the counter model has no operation `{function}`")),
        }
        Ok(())
    }

    /// Checks a counter that starts at `initial`. A valid history counts its reads.
    ///
    /// If stale reads are allowed, a read must be fresh only if it is final: `may_be_final` accepts
    /// its id, and every add had been invoked, and had succeeded if it ever did, before it began.
    pub fn check(
        self,
        initial: i64,
        stale_reads: StaleReads,
        may_be_final: impl Fn(usize) -> bool,
    ) -> Finding {
        let initial = i128::from(initial);
        let acknowledged = || self.adds.iter().filter(|add| add.is_acknowledged);
        let required = PrefixSums::new(acknowledged().map(|it| (it.interval.completed, it.delta)));
        let invoked = PrefixSums::new(self.adds.iter().map(|it| (it.interval.invoked, it.delta)));
        let positions = required.0.iter().chain(&invoked.0).map(|it| it.0);
        let last_add_position = positions.max().unwrap_or(0);
        let final_sums = std::cell::LazyCell::new(|| self.list_final_sums(initial));
        let mut fresh_read_count = 0;
        for read @ Read { interval, value } in &self.reads {
            let is_final = stale_reads == StaleReads::Allowed
                && interval.invoked >= last_add_position
                && may_be_final(interval.id);
            let must_be_fresh = is_final || stale_reads == StaleReads::Forbidden;
            let [required_negative, required_positive] = match must_be_fresh {
                true => required.get_before(interval.invoked),
                false => [0, 0],
            };
            let [invoked_negative, invoked_positive] = invoked.get_before(interval.completed);
            let lower = initial + required_positive + invoked_negative;
            let upper = initial + required_negative + invoked_positive;
            if !(lower..=upper).contains(value) {
                let cause = format!("outside the possible range {lower} to {upper}");
                return self.report("out-of-bounds", read, &cause);
            }
            let lacks_value =
                |sums: &Vec<[i128; 2]>| sums.iter().all(|it| !(it[0]..=it[1]).contains(value));
            if is_final && final_sums.as_ref().is_some_and(lacks_value) {
                let cause = "which no subset of the indeterminate adds can produce";
                return self.report("impossible-sum", read, cause);
            }
            fresh_read_count += u64::from(must_be_fresh);
        }
        match (self.reads.len(), fresh_read_count) {
            (0, _) => Finding::Unknown("no read of the counter succeeded".into()),
            (_, 0) => {
                Finding::Unknown("stale reads are allowed, and no final read succeeded".into())
            }
            (read_count, _) => Finding::Valid(read_count as u64),
        }
    }

    /// Returns the values that the counter can end with, as sorted inclusive ranges, or `None` if
    /// that takes more than [`MAX_SUM_RANGES`] ranges.
    fn list_final_sums(&self, initial: i128) -> Option<Vec<[i128; 2]>> {
        let (acknowledged, indeterminate): (Vec<_>, Vec<_>) =
            self.adds.iter().partition(|add| add.is_acknowledged);
        let sum = initial + acknowledged.iter().map(|add| add.delta).sum::<i128>();
        let mut ranges = vec![[sum, sum]];
        for add in indeterminate {
            let shifted: Vec<_> = ranges
                .iter()
                .map(|it| it.map(|end| end + add.delta))
                .collect();
            ranges.extend(shifted);
            ranges.sort();
            ranges.dedup_by(|next, previous| {
                let is_adjacent = next[0] <= previous[1] + 1;
                if is_adjacent {
                    previous[1] = previous[1].max(next[1]);
                }
                is_adjacent
            });
            if ranges.len() > MAX_SUM_RANGES {
                return None;
            }
        }
        Some(ranges)
    }

    fn report(&self, kind: &str, Read { interval, value }: &Read, cause: &str) -> Finding {
        let earlier_adds = self.adds.iter().map(|add| add.interval);
        let mut adds: Vec<_> = earlier_adds
            .filter(|it| it.invoked < interval.completed)
            .collect();
        adds.sort_by_key(|add| add.invoked);
        let latest_adds = &adds[adds.len().saturating_sub(MAX_WITNESS_ADDS)..];
        let operations = latest_adds.iter().chain([interval]).map(|it| it.id);
        let summary = format!("{kind}: op {} read {value}, {cause}", interval.id);
        Finding::Invalid(vec![Anomaly::new(kind, summary, operations)])
    }
}

/// The `counter` checker.
pub struct CounterBounds {
    stale_reads: StaleReads,
}

impl Checker for CounterBounds {
    fn name() -> &'static str {
        "counter"
    }

    fn description() -> &'static str {
        "A counter's value includes every acknowledged add, and no add that failed or never ran"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        let stale_reads = settings.choice("stale_reads", &StaleReads::NAMES)?;
        Ok(CounterBounds { stale_reads })
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let mut counter = CounterHistory::default();
        let recorded = record_history(history, |interval, function, input, outcome| {
            counter.record(interval, function, input, outcome)
        });
        let is_closing = |id: usize| history[id].phase == Phase::Closing;
        match recorded {
            Ok(()) => (counter.check(0, self.stale_reads, is_closing))
                .into_count_verdict(history, "reads"),
            Err(cause) => Verdict::Unknown(cause),
        }
    }
}
