//! Converts trace events to marks, pairing the event that starts an interval with the one that ends it.
//!
//! All faults, leaderships and operations are kept. Messages and other details can number millions,
//! so only those before the violation are kept, or else the last ones.

use std::collections::{BTreeMap, VecDeque};

use seedfall_contract::{NodeId, Outcome, Time};
use seedfall_kernel::trace::{DropReason, TraceEvent, TraceEventKind};

use super::timeline::{Kind, Mark, truncate_text};

/// A browser opens this many in a second or two.
const MAX_DETAILS: usize = 400_000;
/// How many details after the violation may evict earlier ones.
const MAX_DETAILS_AFTER_VIOLATION: usize = MAX_DETAILS / 10;

/// An interval that has started and not ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Span {
    Down(NodeId),
    Leader(NodeId, u32),
    Fault(u32),
    Operation(usize),
}

/// A mark whose lanes are not yet assigned.
pub struct RecordedMark {
    pub mark: Mark,
    pub node: Option<NodeId>,
    /// For a message, its id and its receiver.
    pub message: Option<(u64, NodeId)>,
    /// For an operation, its index in the history.
    pub operation: Option<usize>,
    /// The id of the trace event that started it.
    event_id: u32,
    /// For a message, whether it has been neither delivered nor dropped.
    is_in_flight: bool,
}

/// The marks of a run.
pub struct Recording {
    /// In trace order.
    pub marks: Vec<RecordedMark>,
    /// What was omitted, if anything.
    pub note: Option<String>,
    start_ids: BTreeMap<u32, u32>,
}

impl Recording {
    /// Returns the index of the mark that shows the excerpt's event `event_id`.
    pub fn find_mark(&self, event_id: u32) -> Option<usize> {
        let start_id = *self.start_ids.get(&event_id)?;
        // A fault's own mark follows those of its targets.
        let end = self.marks.partition_point(|it| it.event_id <= start_id);
        (end.checked_sub(1)).filter(|index| self.marks[*index].event_id == start_id)
    }
}

#[derive(Default)]
pub struct Recorder {
    violation_time: Option<Time>,
    /// The time and the id of the current event.
    now: u64,
    event_id: u32,
    /// The marks that are never evicted.
    major_marks: Vec<RecordedMark>,
    /// The indexes in `major_marks` of each open span.
    open_spans: BTreeMap<Span, Vec<usize>>,
    details: VecDeque<RecordedMark>,
    evicted_count: usize,
    after_violation_count: usize,
    is_partial: bool,
    /// The index of each kept message among all details, including the evicted ones.
    message_indexes: BTreeMap<u64, usize>,
    /// For each event of the excerpt, the id of the event that starts its mark.
    start_ids: BTreeMap<u32, u32>,
}

impl Recorder {
    pub fn new(
        violation_time: Option<Time>,
        excerpt_ids: impl IntoIterator<Item = u32>,
    ) -> Recorder {
        Recorder {
            violation_time,
            start_ids: excerpt_ids.into_iter().map(|id| (id, id)).collect(),
            ..Recorder::default()
        }
    }

    pub fn record(&mut self, event: TraceEvent) {
        use TraceEventKind::*;
        (self.now, self.event_id) = (event.time.0, event.id);
        if self.start_ids.contains_key(&event.id)
            && let Some(start) = self.find_started_mark(&event.kind)
        {
            self.start_ids.insert(event.id, start.event_id);
        }
        let node = event.node;
        match (event.kind, node) {
            (
                MessageSent {
                    id, to, message, ..
                },
                _,
            ) => self.add_message(node, id, to, message),
            (MessageReceived { id, .. }, _) => self.end_message(id, None),
            (MessageDropped { id, reason, .. }, _) => self.end_message(id, Some(reason)),
            (
                FaultInjected {
                    id,
                    nodes,
                    description,
                    ..
                },
                _,
            ) => {
                for target in nodes {
                    self.start_span(
                        Span::Fault(id.0),
                        Kind::FaultTarget,
                        Some(target),
                        &description,
                    );
                }
                self.start_span(Span::Fault(id.0), Kind::Fault, None, description);
            }
            (FaultEnded { id, .. }, _) => self.end_span(Span::Fault(id.0)),
            (kind @ Stopped { .. }, Some(id)) => {
                let leaderships = self
                    .open_spans
                    .range(Span::Leader(id, 0)..=Span::Leader(id, u32::MAX));
                for span in Vec::from_iter(leaderships.map(|(span, _)| *span)) {
                    self.end_span(span);
                }
                self.start_span(Span::Down(id), Kind::Down, node, kind);
            }
            (kind @ Booted, Some(id)) => {
                self.end_span(Span::Down(id));
                self.add_instant(node, &kind);
            }
            (kind @ LeaderElected { group }, Some(id)) => {
                self.end_span(Span::Leader(id, group));
                self.start_span(Span::Leader(id, group), Kind::Leader, node, kind);
            }
            (kind @ LeaderSteppedDown { group }, Some(id)) => {
                self.end_span(Span::Leader(id, group));
                self.add_instant(node, &kind);
            }
            (OperationInvoked { operation, request }, _) => {
                let text = format!("op {operation}: {request}");
                self.start_span(Span::Operation(operation), Kind::Unknown, node, text);
            }
            (OperationCompleted { operation, outcome }, _) => {
                self.end_operation(operation, &outcome)
            }
            (kind, _) => self.add_instant(node, &kind),
        }
    }

    /// Returns the mark that an event of this `kind` ends, if the event has no mark of its own.
    fn find_started_mark(&self, kind: &TraceEventKind) -> Option<&RecordedMark> {
        use TraceEventKind::*;
        match kind {
            MessageReceived { id, .. } | MessageDropped { id, .. } => {
                (self.details).get(self.message_indexes.get(id)? - self.evicted_count)
            }
            OperationCompleted { operation, .. } => {
                (self.major_marks).get(self.open_spans.get(&Span::Operation(*operation))?[0])
            }
            _ => None,
        }
    }

    fn create_mark(&self, kind: Kind, node: Option<NodeId>, text: String) -> RecordedMark {
        RecordedMark {
            mark: Mark::new(kind, None, self.now, text),
            node,
            message: None,
            operation: None,
            event_id: self.event_id,
            is_in_flight: false,
        }
    }

    fn add_instant(&mut self, node: Option<NodeId>, event_kind: &TraceEventKind) {
        use TraceEventKind::*;
        let kind = match event_kind {
            StageEntered(_) => Kind::Stage,
            WritesLost(_) | Corrupted { .. } => Kind::Damage,
            MutationHit(_) => Kind::Mutation,
            Observed(_) => Kind::Observation,
            ProbeHit(_) => Kind::Probe,
            TimerFired { .. } => Kind::Timer,
            _ if event_kind.topic() == "disk" => Kind::Disk,
            _ => Kind::Log,
        };
        let mark = self.create_mark(kind, node, event_kind.to_string());
        match kind {
            Kind::Stage | Kind::Damage => self.major_marks.push(mark),
            _ => _ = self.add_detail(mark),
        }
    }

    fn start_span(&mut self, span: Span, kind: Kind, node: Option<NodeId>, text: impl ToString) {
        let mut mark = self.create_mark(kind, node, text.to_string());
        if let Span::Operation(operation) = span {
            mark.operation = Some(operation);
        }
        (self.open_spans.entry(span).or_default()).push(self.major_marks.len());
        self.major_marks.push(mark);
    }

    fn end_span(&mut self, span: Span) {
        for index in self.open_spans.remove(&span).unwrap_or_default() {
            self.major_marks[index].mark.end = self.now;
        }
    }

    fn end_operation(&mut self, operation: usize, outcome: &Outcome) {
        let span = Span::Operation(operation);
        for index in self.open_spans.get(&span).into_iter().flatten() {
            let mark = &mut self.major_marks[*index].mark;
            mark.text += &truncate_text(format!(" → {outcome}"));
            mark.kind = match outcome {
                Outcome::Ok(_) => Kind::Ok,
                Outcome::Failed(_) => Kind::Failed,
                Outcome::Unknown(_) => Kind::Unknown,
            };
        }
        self.end_span(span);
    }

    /// Adds `mark`, evicting the oldest detail if necessary. Returns `false` if it is omitted instead.
    fn add_detail(&mut self, mark: RecordedMark) -> bool {
        let is_after_violation = self.violation_time.is_some_and(|time| self.now > time.0);
        self.after_violation_count += usize::from(is_after_violation);
        if self.details.len() == MAX_DETAILS {
            self.is_partial = true;
            if self.after_violation_count > MAX_DETAILS_AFTER_VIOLATION {
                return false;
            }
            if let Some((id, _)) = self.details.pop_front().and_then(|oldest| oldest.message) {
                self.message_indexes.remove(&id);
            }
            self.evicted_count += 1;
        }
        self.details.push_back(mark);
        true
    }

    fn add_message(&mut self, sender: Option<NodeId>, id: u64, receiver: NodeId, text: String) {
        let mark = RecordedMark {
            message: Some((id, receiver)),
            is_in_flight: true,
            ..self.create_mark(Kind::Lost, sender, text)
        };
        if self.add_detail(mark) {
            let index = self.evicted_count + self.details.len() - 1;
            self.message_indexes.insert(id, index);
        }
    }

    /// Ends a message's mark or, if that has ended, adds one for the duplicate.
    fn end_message(&mut self, id: u64, drop_reason: Option<DropReason>) {
        let Some(index) = self.message_indexes.get(&id) else {
            return;
        };
        let now = self.now;
        let set_end = |mark: &mut Mark| {
            (mark.kind, mark.end) = (drop_reason.map_or(Kind::Message, |_| Kind::Lost), now);
            mark.text
                .extend(drop_reason.map(|it| format!("\ndropped: {it}")));
        };
        let original = &mut self.details[index - self.evicted_count];
        if std::mem::take(&mut original.is_in_flight) {
            return set_end(&mut original.mark);
        }
        let message = original.mark.text.lines().next().unwrap_or_default();
        let text = format!("{message}\na duplicate");
        let mut duplicate = RecordedMark {
            mark: Mark {
                text,
                ..original.mark
            },
            ..*original
        };
        set_end(&mut duplicate.mark);
        self.add_detail(duplicate);
    }

    pub fn finish(mut self) -> Recording {
        while let Some((span, _)) = self.open_spans.first_key_value() {
            self.end_span(*span);
        }
        for message in self.details.iter_mut().filter(|it| it.is_in_flight) {
            message.mark.text += "\nnot delivered by the end of the run";
        }
        let note = self.describe_omission();
        let mut marks = self.major_marks;
        marks.extend(self.details);
        marks.sort_by_key(|it| it.event_id);
        Recording {
            marks,
            note,
            start_ids: self.start_ids,
        }
    }

    fn describe_omission(&self) -> Option<String> {
        let starts = self.details.iter().map(|it| Time(it.mark.start));
        let (first, last) = (starts.clone().next()?, starts.max()?);
        self.is_partial.then(|| {
            format!("the run is long, so messages and other details are drawn only from {first} to {last}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record_event(recorder: &mut Recorder, time: u64, kind: TraceEventKind) {
        let node = Some(NodeId::server(0));
        recorder.record(TraceEvent {
            id: 0,
            cause: None,
            time: Time(time),
            node,
            kind,
        });
    }

    fn list_spans<'a>(marks: impl IntoIterator<Item = &'a RecordedMark>) -> Vec<(Kind, u64, u64)> {
        let get_span = |it: &RecordedMark| (it.mark.kind, it.mark.start, it.mark.end);
        marks.into_iter().map(get_span).collect()
    }

    #[test]
    fn stop_ends_leadership_and_duplicate_gets_its_own_mark() {
        let (mut recorder, id, peer) = (Recorder::default(), 7, NodeId::server(1));
        let message = String::new;
        record_event(&mut recorder, 1, TraceEventKind::LeaderElected { group: 3 });
        record_event(
            &mut recorder,
            2,
            TraceEventKind::MessageSent {
                id,
                to: peer,
                message: message(),
                source_port: 0,
                destination_port: 0,
            },
        );
        record_event(
            &mut recorder,
            3,
            TraceEventKind::MessageReceived {
                id,
                from: peer,
                message: message(),
            },
        );
        record_event(
            &mut recorder,
            4,
            TraceEventKind::Stopped { power_lost: true },
        );
        record_event(
            &mut recorder,
            5,
            TraceEventKind::MessageDropped {
                id,
                to: peer,
                reason: DropReason::LinkRule("down"),
            },
        );
        record_event(&mut recorder, 6, TraceEventKind::Booted);
        assert_eq!(
            list_spans(&recorder.major_marks),
            [(Kind::Leader, 1, 4), (Kind::Down, 4, 6)]
        );
        assert_eq!(
            list_spans(&recorder.details)[..2],
            [(Kind::Message, 2, 3), (Kind::Lost, 2, 5)]
        );
    }

    #[test]
    fn long_run_keeps_details_around_its_violation() {
        let (violation_time, max_count) = (500_000, MAX_DETAILS as u64);
        let mut recorder = Recorder::new(Some(Time(violation_time)), []);
        (0..3 * max_count).for_each(|time| {
            record_event(&mut recorder, time, TraceEventKind::TimerFired { token: 0 })
        });
        let (kept, last) = (
            list_spans(&recorder.details),
            violation_time + MAX_DETAILS_AFTER_VIOLATION as u64,
        );
        assert_eq!(
            (kept[0].1, kept[MAX_DETAILS - 1].1),
            (last + 1 - max_count, last)
        );
        assert!(recorder.describe_omission().is_some());
    }
}
