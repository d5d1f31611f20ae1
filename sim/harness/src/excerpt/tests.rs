//! Excerpts of handwritten traces.

use seedfall_contract::{
    HistoryPosition, NodeId, Operation, Outcome, Phase, Request, Stage, Time, Violation,
};
use seedfall_kernel::schedule::{Choice, ChoiceKind};
use seedfall_kernel::trace::TraceEvent;
use seedfall_kernel::trace::TraceEventKind::{self, *};

use super::context::Context;
use super::*;
use crate::PROGRESS;

const CLIENT: NodeId = NodeId::client(0);
const SERVER: NodeId = NodeId::server(0);
const PEER: NodeId = NodeId::server(1);

/// A trace in which each event is a millisecond after the previous one.
#[derive(Default)]
struct Trace {
    events: Vec<TraceEvent>,
    history: Vec<Operation>,
}

impl Trace {
    /// Returns the event's id.
    fn add(&mut self, node: NodeId, cause: Option<u32>, kind: TraceEventKind) -> u32 {
        let id = self.events.len() as u32 + 1;
        let (time, node) = (get_time(id), Some(node));
        self.events.push(TraceEvent {
            id,
            cause,
            time,
            node,
            kind,
        });
        id
    }

    /// Adds a message and its arrival, and returns the id of the arrival.
    fn send(
        &mut self,
        [from, to]: [NodeId; 2],
        [source_port, destination_port]: [u32; 2],
        cause: Option<u32>,
        text: &str,
    ) -> u32 {
        let (id, message) = (self.events.len() as u64, text.to_owned());
        let sent = MessageSent {
            id,
            to,
            message: message.clone(),
            source_port,
            destination_port,
        };
        let send = self.add(from, cause, sent);
        self.add(to, Some(send), MessageReceived { id, from, message })
    }

    /// Adds routine activity of both servers.
    fn add_heartbeats(&mut self, count: u32) {
        for number in 0..count {
            let timer = self.add(SERVER, None, TimerFired { token: 0 });
            let arrival = self.send(
                [SERVER, PEER],
                [0, 0],
                Some(timer),
                &format!("Heartbeat {number}"),
            );
            self.add(PEER, Some(arrival), ProbeHit("heartbeat-received"));
            self.add(
                PEER,
                Some(arrival),
                Observed(format!("Applied {{ index: {number} }}")),
            );
        }
    }

    fn add_failed_operation(&mut self) {
        let (operation, outcome) = (self.history.len(), Outcome::Failed("no leader"));
        let request = Request::new("write", operation as i64);
        let id = self.add(
            CLIENT,
            None,
            OperationInvoked {
                operation,
                request: request.clone(),
            },
        );
        self.add(
            CLIENT,
            Some(id),
            OperationCompleted {
                operation,
                outcome: outcome.clone(),
            },
        );
        let invoked = HistoryPosition {
            order: id.into(),
            time: get_time(id),
        };
        self.history.push(Operation {
            client: CLIENT,
            phase: Phase::Main,
            request,
            invoked,
            completed: Some(invoked),
            outcome,
        });
    }

    /// Returns the `line_count` best lines for a violation at the last event.
    fn format_excerpt(
        &self,
        checker: &'static str,
        violation: Violation,
        line_count: usize,
    ) -> String {
        let failure = Failure::new(
            checker,
            violation.with_time(get_time(self.events.len() as u32)),
        );
        let mut recorder = Recorder::new(&failure);
        (self.events.iter().cloned()).for_each(|event| recorder.record(event));
        let context = Context {
            failure: &failure,
            history: &self.history,
            fault_effect_counts: &[],
            checked_types: ["Observation", "Read", "Split"].into(),
        };
        let excerpt = TraceExcerpt {
            ranked_lines: ranking::rank_lines(&recorder.finish(), &context),
            ..TraceExcerpt::default()
        };
        let lines = excerpt.select_lines(line_count).into_iter();
        lines.map(|line| format!("{line}\n")).collect()
    }
}

fn get_time(id: u32) -> Time {
    Time(u64::from(id) * 1000)
}

fn new_violation(node: NodeId) -> Violation {
    Violation::new("kind", "summary").with_node(node)
}

#[track_caller]
fn assert_has_lines(excerpt: &str, expected: &[&str]) {
    for text in expected {
        assert!(excerpt.contains(text), "`{text}` is not in:\n{excerpt}");
    }
}

#[test]
fn causes_and_evidence_are_selected_without_shared_text() {
    let mut trace = Trace::default();
    let split = trace.add(PEER, None, Observed("Split { key: 9 }".into()));
    trace.add_heartbeats(50);
    trace.add(
        NodeId::server(2),
        None,
        Observed("Read { index: 8, unrelated }".into()),
    );
    let arrival = trace.send([PEER, SERVER], [0, 0], None, "Transfer { term: 5 }");
    trace.add(SERVER, Some(arrival), Observed("Read { index: 8 }".into()));
    let violation = new_violation(SERVER).with_source_event("Read { index: 8 }".into());
    let excerpt = trace.format_excerpt("reads", violation.with_evidence_at(get_time(split)), 3);
    assert_has_lines(
        &excerpt,
        &["Split { key: 9 }", "Transfer", "Read { index: 8 }"],
    );
}

#[test]
fn rare_probe_is_selected_from_before_the_recent_events() {
    let mut trace = Trace::default();
    trace.add_heartbeats(100);
    trace.add(PEER, None, ProbeHit("tombstone-hit"));
    trace.add_heartbeats(6500);
    let excerpt = trace.format_excerpt("no-panic", new_violation(PEER), 8);
    assert_has_lines(&excerpt, &["hits tombstone-hit"]);
}

#[test]
fn line_logged_at_every_boot_is_shown_once() {
    let mut trace = Trace::default();
    for number in 0..40 {
        let boot = trace.add(SERVER, None, Booted);
        trace.add(
            SERVER,
            Some(boot),
            Log(format!("prints: {number} ms: the manifest is corrupt")),
        );
        trace.add_heartbeats(3);
        trace.add(SERVER, Some(boot), Stopped { power_lost: false });
    }
    let excerpt = trace.format_excerpt("no-panic", new_violation(SERVER), 3);
    assert_has_lines(&excerpt, &["the manifest is corrupt (40 times from"]);
}

#[test]
fn liveness_failure_has_the_step_down_and_one_line_for_the_failing_operations() {
    let mut trace = Trace::default();
    trace.add_heartbeats(20);
    trace.add(SERVER, None, LeaderSteppedDown { group: 1 });
    trace.add(
        SERVER,
        None,
        StageEntered(Stage::Draining {
            has_unavailable_servers: false,
        }),
    );
    for _ in 0..30 {
        trace.add_failed_operation();
        trace.add_heartbeats(20);
    }
    let excerpt = trace.format_excerpt(PROGRESS, new_violation(CLIENT), 20);
    assert_has_lines(
        &excerpt,
        &[
            "stops leading group 1",
            "-> failed: no leader (30 times from",
        ],
    );
    assert_eq!(excerpt.matches("begins op").count(), 1, "{excerpt}");
}

#[test]
fn reply_is_paired_by_port_and_not_by_cause() {
    let mut trace = Trace::default();
    trace.send([CLIENT, SERVER], [1, 0], None, "Get(1)");
    let arrival = trace.send([CLIENT, SERVER], [2, 0], None, "Get(2)");
    trace.send([SERVER, CLIENT], [0, 1], Some(arrival), "Value(10)");
    trace.send([SERVER, CLIENT], [0, 2], Some(arrival), "Value(20)");
    let excerpt = trace.format_excerpt("reads", new_violation(CLIENT), 20);
    assert_has_lines(
        &excerpt,
        &["Get(1) -> Value(10) at 0.006000s", "Get(2) -> Value(20)\n"],
    );
}

#[test]
fn schedule_choice_is_shown_on_its_message() {
    let mut trace = Trace::default();
    let arrival = trace.send([PEER, SERVER], [0, 0], None, "Heartbeat 999");
    let choice = Choice {
        node: PEER,
        kind: ChoiceKind::Latency,
        subject: "Heartbeat to server-0".into(),
        index: 0,
        value: 40_000,
    };
    trace.add(PEER, Some(arrival - 1), ChoiceOverridden(choice));
    trace.add_heartbeats(200);
    let excerpt = trace.format_excerpt("no-panic", new_violation(PEER), 2);
    assert_has_lines(&excerpt, &["Heartbeat 999 (40ms late)"]);
}

#[test]
fn file_operations_before_a_power_loss_are_shown_in_order() {
    let mut trace = Trace::default();
    let replace_file = |trace: &mut Trace| {
        let (file, offset, bytes) = ("new".to_owned(), 0, 8);
        trace.add(
            SERVER,
            None,
            FileWritten {
                file,
                offset,
                bytes,
            },
        );
        trace.add(SERVER, None, ProbeHit("file-written"));
        trace.add(SERVER, None, FileChanged("renames new to value".into()));
    };
    (0..50).for_each(|_| replace_file(&mut trace));
    trace.add(SERVER, None, Stopped { power_lost: true });
    trace.add(SERVER, None, WritesLost("8 unsynced bytes of value".into()));
    trace.add(SERVER, None, Booted);
    (0..50).for_each(|_| replace_file(&mut trace));
    let excerpt = trace.format_excerpt("no-panic", new_violation(SERVER), 5);
    let before_loss = excerpt.split_once("loses 8 unsynced").expect(&excerpt).0;
    assert_has_lines(
        before_loss,
        &[
            "0.148000s server-0  writes 8 bytes",
            "0.150000s server-0  renames",
        ],
    );
}

#[test]
fn chain_of_causes_is_shown_when_every_event_is_frequent() {
    let (mut trace, mut cause) = (Trace::default(), None);
    for hop in 0..500 {
        let link = [[SERVER, PEER], [PEER, SERVER]][hop % 2];
        cause = Some(trace.send(link, [0, 0], cause, &format!("Token {hop}")));
    }
    trace.add(SERVER, cause, Observed("Read { index: 8 }".into()));
    let violation = new_violation(SERVER).with_source_event("Read { index: 8 }".into());
    let excerpt = trace.format_excerpt("reads", violation, 20);
    assert_has_lines(
        &excerpt,
        &["Token 496", "Token 497", "Token 498", "Token 499"],
    );
}

#[test]
fn counted_probe_is_selected_with_the_message_that_caused_it() {
    let mut trace = Trace::default();
    for number in 0..100 {
        let arrival = trace.send([SERVER, PEER], [0, 0], None, &format!("Append {number}"));
        trace.add(PEER, Some(arrival), ProbeHit("rejected"));
    }
    trace.add_heartbeats(50);
    let violation = Violation::new("kind", "summary").with_evidence_probe("rejected");
    let excerpt = trace.format_excerpt("limits", violation, 4);
    assert_has_lines(&excerpt, &["Append 99", "hits rejected"]);
}

#[test]
fn earlier_sending_of_the_causing_message_is_selected() {
    let mut trace = Trace::default();
    let mut arrival = 0;
    for number in (0..200).chain([7]) {
        arrival = trace.send([SERVER, PEER], [0, 0], None, &format!("Token {number};"));
    }
    trace.add(PEER, Some(arrival), Observed("Read".into()));
    let violation = new_violation(PEER).with_source_event("Read".into());
    let excerpt = trace.format_excerpt("tokens", violation, 3);
    assert_eq!(excerpt.matches("Token 7;").count(), 2, "{excerpt}");
}

#[test]
fn wrong_final_state_selects_the_last_exchange_of_its_node() {
    let mut trace = Trace::default();
    trace.add(SERVER, None, StageEntered(Stage::CatchingUp));
    for _ in 0..200 {
        let arrival = trace.send([SERVER, PEER], [0, 0], None, "Append 9");
        trace.send([PEER, SERVER], [0, 0], Some(arrival), "Rejected 6");
    }
    trace.add_heartbeats(50);
    let excerpt = trace.format_excerpt("convergence", new_violation(PEER), 2);
    assert_has_lines(&excerpt, &["Append 9", "Rejected 6"]);
}

#[test]
fn simultaneous_messages_of_one_template_are_one_line() {
    let mut trace = Trace::default();
    for key in 0..20 {
        trace.send([CLIENT, SERVER], [0, 0], None, &format!("Write {key}"));
    }
    trace.events.iter_mut().for_each(|it| it.time = Time::ZERO);
    let excerpt = trace.format_excerpt("no-panic", new_violation(SERVER), 8);
    assert_eq!(excerpt.matches("Write").count(), 1, "{excerpt}");
    assert_has_lines(&excerpt, &["one of 20 at this time"]);
}

#[test]
fn liveness_failure_selects_the_rarest_exchange_of_the_servers() {
    let mut trace = Trace::default();
    for _ in 0..100 {
        let arrival = trace.send([SERVER, PEER], [0, 0], None, "Append 9");
        trace.send([PEER, SERVER], [0, 0], Some(arrival), "Rejected 6");
        trace.add_heartbeats(3);
        trace.add_failed_operation();
    }
    for text in ["Relayed read 1", "Relayed write 1"] {
        let arrival = trace.send([CLIENT, PEER], [0, 0], None, "Request");
        trace.send([PEER, SERVER], [0, 0], Some(arrival), text);
    }
    let excerpt = trace.format_excerpt(PROGRESS, new_violation(CLIENT), 8);
    assert_has_lines(&excerpt, &["Append 9", "Rejected 6"]);
}
