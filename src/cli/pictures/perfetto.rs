//! Writes a timeline in Chrome's trace event format: a process for each node, and one for the run.
//!
//! Slices of one thread must nest, so every interval that can overlap another is an asynchronous slice.

use std::io::Write;
use std::path::Path;

use seedfall_harness::{Error, write_file};
use serde::Serialize;

use super::timeline::{Kind, Mark, Timeline};

const MAX_NAME_BYTES: usize = 60;

/// The threads of each process.
#[derive(Clone, Copy)]
enum Thread {
    Operations = 1,
    Messages,
    Events,
}

/// The fields that every event has, by the format's names.
#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cat: Option<Kind>,
    ts: u64,
    pid: usize,
    tid: usize,
    #[serde(flatten)]
    phase: Phase,
    #[serde(flatten)]
    flow: Option<Flow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Arguments<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "ph")]
enum Phase {
    #[serde(rename = "M")]
    Metadata,
    #[serde(rename = "X")]
    Slice { dur: u64 },
    /// Its scope is `t` for a thread, or `g` for the whole trace.
    #[serde(rename = "i")]
    Instant { s: char },
    #[serde(rename = "b")]
    Begin { id2: AsyncId },
    #[serde(rename = "e")]
    End { id2: AsyncId },
}

/// Links the two ends of an asynchronous slice, and keeps it in its process.
#[derive(Serialize)]
struct AsyncId {
    local: String,
}

/// One end of an arrow between two slices.
#[derive(Serialize)]
#[serde(untagged)]
enum Flow {
    Out { bind_id: String, flow_out: bool },
    In { bind_id: String, flow_in: bool },
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Arguments<'a> {
    Name(&'a str),
    Text(&'a str),
}

impl<'a> Event<'a> {
    fn new(name: &'a str, time: u64, lane: Option<usize>, thread: Thread, phase: Phase) -> Self {
        let pid = lane.map_or(1, |lane| lane + 2);
        // Thread numbers are unique across processes, as they are in an operating system.
        let tid = 1_000_000 + pid * 10 + thread as usize;
        Event {
            name,
            cat: None,
            ts: time,
            pid,
            tid,
            phase,
            flow: None,
            args: None,
        }
    }
}

pub fn write_trace(path: &Path, timeline: &Timeline) -> Result<(), Error> {
    let lanes = timeline.lanes.iter().enumerate();
    let names = lanes.flat_map(|(lane, name)| build_metadata(name, Some(lane)));
    let marks = timeline.marks.iter().enumerate();
    let violations = timeline.witnesses.iter().map(|witness| {
        let last = timeline.marks.last().map_or(0, |mark| mark.start);
        let (time, phase) = (witness.time.unwrap_or(last), Phase::Instant { s: 'g' });
        Event {
            args: Some(Arguments::Text(&witness.summary)),
            ..Event::new(&witness.name, time, None, Thread::Events, phase)
        }
    });
    let events = (build_metadata("run", None).into_iter().chain(names))
        .chain(marks.flat_map(|(index, mark)| build_events(index, mark)))
        .chain(violations);
    write_file(path, |out: &mut dyn Write| {
        let mut line = br#"{"displayTimeUnit":"ms","traceEvents":["#.to_vec();
        for event in events {
            line.push(b'\n');
            serde_json::to_writer(&mut line, &event)?;
            out.write_all(&line)?;
            line.splice(.., *b",");
        }
        out.write_all(b"\n]}\n")
    })
}

fn build_metadata(name: &str, lane: Option<usize>) -> [Event<'_>; 4] {
    [
        ("process_name", Thread::Events, name),
        ("thread_name", Thread::Operations, "operations"),
        ("thread_name", Thread::Messages, "messages"),
        ("thread_name", Thread::Events, "events"),
    ]
    .map(|(field, thread, name)| Event {
        args: Some(Arguments::Name(name)),
        ..Event::new(field, 0, lane, thread, Phase::Metadata)
    })
}

fn build_events(index: usize, mark: &Mark) -> Vec<Event<'_>> {
    let name = mark.text.lines().next().unwrap_or_default();
    let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    let create_event = |time, lane, thread, phase| Event {
        cat: Some(mark.kind),
        ..Event::new(name, time, lane, thread, phase)
    };
    let create_message = |time, lane, flow| Event {
        flow,
        ..create_event(time, lane, Thread::Messages, Phase::Slice { dur: 0 })
    };
    let format_id = || format!("{:#x}", index + 1);
    let (lane, start, end) = (mark.lane, mark.start, mark.end);
    let mut events = match mark.kind {
        Kind::Message => vec![
            create_message(
                start,
                lane,
                Some(Flow::Out {
                    bind_id: format_id(),
                    flow_out: true,
                }),
            ),
            create_message(
                end,
                mark.to,
                Some(Flow::In {
                    bind_id: format_id(),
                    flow_in: true,
                }),
            ),
        ],
        Kind::Lost => vec![create_message(start, lane, None)],
        Kind::Ok | Kind::Failed | Kind::Unknown => {
            vec![create_event(
                start,
                lane,
                Thread::Operations,
                Phase::Slice { dur: end - start },
            )]
        }
        Kind::Fault | Kind::FaultTarget | Kind::Down | Kind::Leader => {
            let create_id = || AsyncId { local: format_id() };
            vec![
                create_event(
                    start,
                    lane,
                    Thread::Events,
                    Phase::Begin { id2: create_id() },
                ),
                create_event(end, lane, Thread::Events, Phase::End { id2: create_id() }),
            ]
        }
        _ => vec![create_event(
            start,
            lane,
            Thread::Events,
            Phase::Instant { s: 't' },
        )],
    };
    events[0].args = Some(Arguments::Text(&mark.text));
    events
}
