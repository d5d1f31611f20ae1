//! Merges related events into candidate lines: a request with its reply, a message with what the
//! network did to it, an operation with its outcome, and a probe with the message that follows it.

use std::collections::BTreeMap;
use std::time::Duration;

use seedfall_contract::text::duration;
use seedfall_contract::{NodeId, Outcome};
use seedfall_kernel::schedule::{Choice, ChoiceKind};
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use super::graph::CausalGraph;
use super::line::{ExcerptLine, LineResult};
use super::recorder::RecordedTrace;
use super::template::get_template;

/// How far a chain of causes is followed from a reply to its request.
const MAX_REPLY_DEPTH: usize = 64;
const MAX_PROBES_PER_LINE: usize = 3;
/// A probe beside another event is shown only if the run hit it at most this often, or if it is
/// less frequent than that event.
const MAX_RARE_PROBE_COUNT: u64 = 2;
/// A message is late if its latency is this many times the median, and at least a millisecond more.
const LATE_FACTOR: u64 = 8;

/// A line that the excerpt may show.
pub struct Candidate {
    pub line: ExcerptLine,
    /// The index of the line's event.
    pub index: usize,
    /// The indexes of the other events that the line stands for.
    pub merged_indexes: Vec<usize>,
    /// The number of hits in the run, and the name, of each probe among those.
    pub probe_counts: Vec<(u64, &'static str)>,
    /// Whether it is an operation that succeeded.
    pub has_succeeded: bool,
}

impl Candidate {
    /// Iterates over the indexes of all events that the line stands for.
    pub fn iter_indexes(&self) -> impl Iterator<Item = usize> {
        self.merged_indexes.iter().copied().chain([self.index])
    }

    fn set_result(&mut self, index: usize, event: &TraceEvent, text: String) {
        self.merged_indexes.push(index);
        self.line.result = Some(LineResult {
            text,
            time: event.time,
            is_interleaved: false,
        });
    }
}

/// Returns a candidate for every event that is not merged into another, in trace order.
pub fn build_candidates(trace: &RecordedTrace, graph: &CausalGraph) -> Vec<Candidate> {
    let mut builder = Builder {
        graph,
        late_latency: compute_late_latency(graph),
        candidates: BTreeMap::new(),
        invocations: BTreeMap::new(),
        calls: BTreeMap::new(),
        requests_by_reply: BTreeMap::new(),
    };
    (0..graph.events.len()).for_each(|index| builder.add_event(index));
    builder.add_probes(trace);
    builder.candidates.into_values().collect()
}

/// Returns the latency, in microseconds, above which a message is late.
fn compute_late_latency(graph: &CausalGraph) -> u64 {
    let arrivals = graph.events.iter().enumerate();
    let mut latencies = Vec::from_iter(arrivals.filter_map(|(index, event)| {
        let send = &graph.events[graph.get_cause(index)?];
        matches!(event.kind, TraceEventKind::MessageReceived { .. })
            .then(|| event.time.0 - send.time.0)
    }));
    latencies.sort_unstable();
    let median = latencies.get(latencies.len() / 2).copied().unwrap_or(0);
    median.saturating_mul(LATE_FACTOR).max(median + 1000)
}

/// Describes a choice about a message, or returns `None` for any other choice.
fn describe_message_choice(choice: &Choice) -> Option<String> {
    let length = duration::format(Duration::from_micros(choice.value));
    Some(match choice.kind {
        ChoiceKind::Latency => format!("{length} late"),
        ChoiceKind::Delay => format!("delayed by {length}"),
        ChoiceKind::Duplicate => format!("arrives again {length} later"),
        ChoiceKind::Hit => "hit by a link fault".to_owned(),
        _ => return None,
    })
}

/// Events are identified by their index.
struct Builder<'a> {
    graph: &'a CausalGraph<'a>,
    late_latency: u64,
    candidates: BTreeMap<usize, Candidate>,
    /// The invocation of each operation.
    invocations: BTreeMap<usize, usize>,
    /// The request of the latest call from each node and port.
    calls: BTreeMap<(NodeId, u32), usize>,
    /// The request into whose line each reply was merged.
    requests_by_reply: BTreeMap<usize, usize>,
}

impl Builder<'_> {
    fn insert(&mut self, index: usize) -> &mut Candidate {
        self.candidates.entry(index).or_insert_with(|| Candidate {
            line: self.graph.events[index].clone().into(),
            index,
            merged_indexes: Vec::new(),
            probe_counts: Vec::new(),
            has_succeeded: false,
        })
    }

    fn add_event(&mut self, index: usize) {
        use TraceEventKind::*;
        let (events, event) = (self.graph.events, &self.graph.events[index]);
        let send = (self.graph.get_cause(index))
            .filter(|it| matches!(events[*it].kind, MessageSent { .. }));
        match (&event.kind, send) {
            (TimerFired { .. } | SyncStarted { .. } | ProbeHit(_), _)
            | (MessageDropped { .. }, None) => {}
            (ChoiceOverridden(choice), _) if choice.kind == ChoiceKind::Random => {}
            (ChoiceOverridden(choice), Some(send))
                if let Some(note) = describe_message_choice(choice) =>
            {
                let line = &mut self.insert(send).line;
                line.notes.push(note);
                line.is_disturbance = true;
            }
            (MessageSent { source_port, .. }, _) => {
                let port = event.node.zip(Some(*source_port).filter(|port| *port != 0));
                self.calls.extend(port.map(|port| (port, index)));
                self.insert(index);
            }
            (MessageReceived { message, .. }, Some(send)) => self.add_arrival(index, send, message),
            (MessageDropped { reason, .. }, Some(send)) => {
                self.insert(send)
                    .line
                    .notes
                    .push(format!("dropped: {reason}"));
            }
            (OperationInvoked { operation, .. }, _) => {
                self.invocations.insert(*operation, index);
                self.insert(index);
            }
            (OperationCompleted { operation, outcome }, _)
                if let Some(&invocation) = self.invocations.get(operation) =>
            {
                let candidate = self.insert(invocation);
                candidate.set_result(index, event, outcome.to_string());
                candidate.has_succeeded = matches!(outcome, Outcome::Ok(_));
            }
            _ => _ = self.insert(index),
        }
    }

    /// An arrival has its own line only if it is a duplicate, or late and not a reply.
    fn add_arrival(&mut self, index: usize, send: usize, message: &str) {
        let (graph, events) = (self.graph, self.graph.events);
        let send_time = events[send].time;
        let is_arrival =
            |it: &&usize| matches!(events[**it].kind, TraceEventKind::MessageReceived { .. });
        if graph.get_effects(send).iter().find(is_arrival) != Some(&index) {
            let note = format!("a duplicate, sent at {send_time}");
            self.insert(index).line.notes.push(note);
        } else if let Some(request) = self.find_request(send) {
            if !self.insert(send).line.is_disturbance {
                self.candidates.remove(&send);
                self.requests_by_reply.insert(send, request);
            }
            let request = self.insert(request);
            request.merged_indexes.push(send);
            request.set_result(index, &events[index], message.to_owned());
        } else if events[index].time.0 - send_time.0 > self.late_latency {
            let note = format!("late, sent at {send_time}");
            self.insert(index).line.notes.push(note);
        } else {
            self.insert(send).merged_indexes.push(index);
        }
    }

    /// Returns the unanswered request to which the message `send` replies. Outside a call, that is
    /// the client's request that caused it.
    fn find_request(&self, send: usize) -> Option<usize> {
        let events = self.graph.events;
        let TraceEventKind::MessageSent {
            to,
            destination_port,
            ..
        } = events[send].kind
        else {
            return None;
        };
        let is_plain_request = |index: &usize| matches!(events[*index].kind, TraceEventKind::MessageSent { to, source_port: 0, .. } if Some(to) == events[send].node);
        let request = match destination_port {
            0 if to.is_client() => (self.graph.iter_ancestors(send).take(MAX_REPLY_DEPTH))
                .find(|index| events[*index].node == Some(to))
                .filter(is_plain_request)?,
            port => *self.calls.get(&(to, port))?,
        };
        (self.candidates.get(&request)?.line.result.is_none()).then_some(request)
    }

    fn add_probes(&mut self, trace: &RecordedTrace) {
        let mut first_probes = BTreeMap::new();
        for (index, event) in trace.events.iter().enumerate() {
            let TraceEventKind::ProbeHit(name) = event.kind else {
                continue;
            };
            let owner = match self.find_following_send(index) {
                Some(send) => self.requests_by_reply.get(&send).copied().unwrap_or(send),
                None if let Some(restated) = self.find_restated_event(index) => restated,
                None => *first_probes
                    .entry((event.cause, event.node, event.time))
                    .or_insert(index),
            };
            let candidate = self.insert(owner);
            candidate.merged_indexes.push(index);
            (candidate.probe_counts).push((trace.count_template(&get_template(event)), name));
        }
        for Candidate {
            line, probe_counts, ..
        } in self.candidates.values_mut()
        {
            probe_counts.sort_unstable();
            probe_counts.dedup();
            let mut probes = probe_counts.iter().take(MAX_PROBES_PER_LINE);
            // A line of probes alone is that of the rarest.
            if let TraceEventKind::ProbeHit(name) = &mut line.event.kind {
                *name = probes.next().map_or(name, |it| it.1);
            }
            let event_count = trace.count_template(&get_template(&line.event));
            let rare =
                probes.filter(|(count, _)| *count <= MAX_RARE_PROBE_COUNT || *count < event_count);
            line.probes = rare.map(|(_, name)| *name).collect();
        }
    }

    /// Returns the file operation or the log line that is next to `probe`, in the same handler.
    fn find_restated_event(&self, probe: usize) -> Option<usize> {
        use TraceEventKind::*;
        let events = self.graph.events;
        [probe.wrapping_sub(1), probe + 1]
            .into_iter()
            .find(|index| {
                events.get(*index).is_some_and(|it| {
                    it.cause == events[probe].cause
                        && matches!(it.kind, FileWritten { .. } | FileChanged(_) | Log(_))
                })
            })
    }

    /// Returns the next message that the handler of `probe` sent, unless it did other I/O first.
    fn find_following_send(&self, probe: usize) -> Option<usize> {
        use TraceEventKind::*;
        let events = self.graph.events;
        let is_same_handler = |index: &usize| {
            let [first, second] = [probe, *index].map(|it| (events[it].node, events[it].cause));
            first == second
        };
        let mut following = (probe + 1..events.len()).take_while(is_same_handler);
        let next = following
            .find(|it| !matches!(events[*it].kind, ProbeHit(_) | MutationHit(_) | Observed(_)))?;
        matches!(events[next].kind, MessageSent { .. }).then_some(next)
    }
}
