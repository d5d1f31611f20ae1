//! Finds the event at each critical point, and selects the events between the first and the last.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use seedfall_contract::Time;
use seedfall_kernel::schedule::ChoiceKind;
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use super::CriticalPoint;
use crate::runner::{new_run_options, run_traced};
use crate::{Case, Error, Heartbeat};

const MAX_EVENT_COUNT: usize = 10;
/// Between critical points, events of a higher rank are too numerous to mean anything.
const MAX_RANK_BETWEEN_POINTS: u8 = 4;
/// Added to the rank of an event between critical points.
const BETWEEN_POINTS_PENALTY: u8 = 3;

/// Returns how likely an event is to have decided the failure. Rank 0 is the most likely. A timer or
/// a random number has none, because it tells nothing without its effect.
fn get_rank(kind: &TraceEventKind) -> Option<u8> {
    use TraceEventKind::*;
    Some(match kind {
        TimerFired { .. } => return None,
        ChoiceOverridden(choice) if choice.kind == ChoiceKind::Random => return None,
        FaultInjected { .. } | ChoiceOverridden(_) => 0,
        WritesLost(_) | Corrupted { .. } | SyncFinished { failed: true, .. } => 1,
        MutationHit(_) => 2,
        LeaderElected { .. } | LeaderSteppedDown { .. } | Booted | Stopped { .. } => 3,
        FaultEnded { .. } | StageEntered(_) => 3,
        OperationInvoked { .. } | OperationCompleted { .. } => 4,
        MessageSent { .. } => 5,
        MessageDropped { .. } | MessageReceived { .. } => 6,
        SyncStarted { .. } | SyncFinished { .. } => 8,
        _ => 7,
    })
}

/// Finds the event that stands for one critical point: the best one at its time; or else the first
/// effect of a timer at its time; or else the last one before it.
struct PointRecorder {
    point: CriticalPoint,
    /// The ids of the unranked events at the point's time, and of their unranked effects.
    timer_ids: BTreeSet<u32>,
    is_final: bool,
}

impl PointRecorder {
    fn record(&mut self, event: &TraceEvent) {
        let (point, rank) = (&mut self.point, get_rank(&event.kind));
        let current = point.event.as_ref().filter(|it| it.time == point.time);
        let is_effect = event.cause.is_some_and(|id| self.timer_ids.contains(&id));
        if self.is_final || (event.time > point.time && (current.is_some() || !is_effect)) {
            return;
        }
        if rank.is_none() {
            self.timer_ids
                .extend((event.time >= point.time).then_some(event.id));
        } else if current.is_none_or(|it| rank < get_rank(&it.kind)) {
            point.event = Some(event.clone());
            self.is_final = event.time > point.time;
        }
    }
}

struct WindowRecorder {
    points: Vec<PointRecorder>,
    window: RangeInclusive<Time>,
    /// The best-ranked events so far, in trace order.
    events: Vec<(u8, TraceEvent)>,
}

impl WindowRecorder {
    fn record(&mut self, event: TraceEvent) {
        self.points.iter_mut().for_each(|it| it.record(&event));
        let is_at_point = self.points.iter().any(|it| it.point.time == event.time);
        let rank = match get_rank(&event.kind).filter(|_| self.window.contains(&event.time)) {
            Some(rank) if is_at_point => rank,
            Some(rank @ ..=MAX_RANK_BETWEEN_POINTS) => rank + BETWEEN_POINTS_PENALTY,
            _ => return,
        };
        self.events.push((rank, event));
        if self.events.len() > MAX_EVENT_COUNT {
            let worst_index = (0..self.events.len()).max_by_key(|index| self.events[*index].0);
            self.events.remove(worst_index.unwrap_or_default());
        }
    }
}

/// Returns `points` with their events set, and the most significant events of the window.
pub fn record_window(
    case: &Case,
    points: Vec<CriticalPoint>,
    heartbeat: &Heartbeat,
) -> Result<(Vec<CriticalPoint>, Vec<TraceEvent>), Error> {
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return Ok((points, Vec::new()));
    };
    let recorder = WindowRecorder {
        window: first.time..=last.time,
        points: points.into_iter().map(PointRecorder::from).collect(),
        events: Vec::new(),
    };
    let options = new_run_options(heartbeat);
    let (_, recorder) = run_traced(
        &case.scenario,
        &case.plan,
        options,
        recorder,
        WindowRecorder::record,
    )?;
    let points = Vec::from_iter(recorder.points.into_iter().map(|it| it.point));
    let mut events = Vec::from_iter(recorder.events.into_iter().map(|(_, event)| event));
    events.extend(points.iter().filter_map(|it| it.event.clone()));
    events.sort_by_key(|it| it.id);
    events.dedup();
    Ok((points, events))
}

impl From<CriticalPoint> for PointRecorder {
    fn from(point: CriticalPoint) -> PointRecorder {
        PointRecorder {
            point,
            timer_ids: BTreeSet::new(),
            is_final: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the text of the event for a critical point at `time`, in a trace with a timer at 20
    /// whose effect is a timer at 30 and then a probe.
    fn find_event_text(time: u64) -> String {
        use TraceEventKind::*;
        let mut recorder = PointRecorder::from(CriticalPoint {
            time: Time(time),
            percent_before: 0,
            percent_after: 100,
            event: None,
        });
        let trace = [
            (10, None, ProbeHit("earlier")),
            (10, None, Booted),
            (20, None, TimerFired { token: 0 }),
            (25, None, ProbeHit("unrelated")),
            (30, Some(3), TimerFired { token: 0 }),
            (30, Some(5), ProbeHit("election-began")),
            (30, Some(5), ProbeHit("later")),
        ];
        for ((time, cause, kind), id) in trace.into_iter().zip(1..) {
            let (time, node) = (Time(time), None);
            recorder.record(&TraceEvent {
                id,
                cause,
                time,
                node,
                kind,
            });
        }
        recorder.point.event.unwrap().kind.to_string()
    }

    #[test]
    fn critical_point_is_never_a_bare_timer_or_without_an_event() {
        assert_eq!(find_event_text(10), "boots");
        assert_eq!(find_event_text(20), "hits election-began");
        assert_eq!(find_event_text(27), "hits unrelated");
    }
}
