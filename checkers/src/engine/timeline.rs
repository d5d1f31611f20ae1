//! The opens, stops and disk errors of an engine's process, which every engine checker records.

use std::ops::RangeInclusive;

use seedfall_contract::client::Key;
use seedfall_contract::engine::{EngineEvent, ValueId};
use seedfall_contract::observation::lifecycle::{DiskErrorKind, DiskErrorReturned, ProcessStopped};
use seedfall_contract::{Checker, NodeId, Observed, Subscriptions, Time, Violation};

/// The start of an epoch.
pub(super) struct Open {
    pub time: Time,
    /// The engine's contents, sorted by key.
    pub rows: Vec<(Key, ValueId)>,
}

impl Open {
    pub fn get_value(&self, key: Key) -> Option<ValueId> {
        let index = self.rows.binary_search_by_key(&key, |(key, _)| *key).ok()?;
        Some(self.rows[index].1)
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    pub opens: Vec<Open>,
    pub stops: Vec<(Time, ProcessStopped)>,
    pub disk_errors: Vec<(Time, DiskErrorReturned)>,
    /// Whether the running process has had a disk error other than a short write.
    pub has_disk_error_in_process: bool,
    options: String,
}

impl Timeline {
    /// Records events in the timeline that `get_timeline` finds in the checker.
    pub fn subscribe<C: Checker>(
        subscriptions: &mut Subscriptions<C>,
        get_timeline: fn(&mut C) -> &mut Timeline,
    ) {
        subscriptions
            .add(move |checker, event: &Observed<EngineEvent>| {
                let timeline = get_timeline(checker);
                match &event.what {
                    EngineEvent::Configured(options) => timeline.options.clone_from(options),
                    EngineEvent::Opened(rows) => timeline.opens.push(Open {
                        time: event.time,
                        rows: rows.clone(),
                    }),
                    EngineEvent::QueueOpened => timeline.opens.push(Open {
                        time: event.time,
                        rows: Vec::new(),
                    }),
                    _ => {}
                }
            })
            .add(move |checker, event: &Observed<ProcessStopped>| {
                let timeline = get_timeline(checker);
                timeline.stops.push((event.time, event.what));
                timeline.has_disk_error_in_process = false;
            })
            .add(move |checker, event: &Observed<DiskErrorReturned>| {
                let timeline = get_timeline(checker);
                timeline.disk_errors.push((event.time, event.what));
                timeline.has_disk_error_in_process |= event.kind != DiskErrorKind::ShortWrite;
            });
    }

    /// Returns the most damaging disk error in `times`, and of those the last. With a `client`, only
    /// the errors of the thread that runs its requests count.
    pub fn find_disk_error(
        &self,
        times: RangeInclusive<Time>,
        client: Option<NodeId>,
    ) -> Option<(Time, DiskErrorKind)> {
        (self.disk_errors.iter())
            .filter(|(time, error)| {
                times.contains(time) && (client.is_none() || error.client == client)
            })
            .map(|(time, error)| (*time, error.kind))
            .max_by_key(|(_, kind)| *kind)
    }

    /// Adds the engine's options to `violation`, and to its kind the worst disk error before it. A bug
    /// in the handling of such an error is seldom the same as a bug that needs none.
    pub fn qualify_violation(&self, violation: Violation) -> Violation {
        let end = violation.time.unwrap_or_default();
        self.add_options(match self.find_disk_error(Time::ZERO..=end, None) {
            Some((time, error)) => {
                let kind = format!("{}-after-{}", violation.kind, error.get_name());
                violation.with_kind(kind).with_evidence_at(time)
            }
            None => violation,
        })
    }

    /// Creates a qualified violation that was detected at `time`.
    pub fn create_violation(&self, kind: &str, summary: String, time: Time) -> Violation {
        self.qualify_violation(Violation::new(kind, summary).with_time(time))
    }

    pub fn add_options(&self, violation: Violation) -> Violation {
        match self.options.is_empty() {
            true => violation,
            false => violation.with_detail(format!("engine options: {}", self.options)),
        }
    }
}
