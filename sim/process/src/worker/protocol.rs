//! The messages between the test process and a worker: length-prefixed frames on Unix sockets.

use std::io::{self, Write};
use std::time::Duration;

use seedfall_harness::{DiskRecording, RunResult};
use seedfall_kernel::trace::TraceEvent;

use crate::diagnosis::Diagnosis;
use crate::sys::Sockets;
use crate::wire::{Wire, wire_enum, wire_struct};

const HEADER_SIZE: usize = size_of::<usize>();
const READ_SIZE: usize = 64 << 10;

/// The options of a run. Its plan follows in the same frame.
pub(super) struct JobOptions {
    pub keep_going: bool,
    pub is_traced: bool,
    pub hash_messages: bool,
    pub record_choices: bool,
    pub max_events: Option<u64>,
    pub disk_recording: DiskRecording,
}

pub(super) struct JobResult {
    pub run: RunResult,
    pub diagnosis: Option<Diagnosis>,
    pub cpu_time: Duration,
}

#[allow(clippy::large_enum_variant, reason = "each is consumed at once")]
pub(super) enum Response {
    Trace(TraceEvent),
    Finished(JobResult),
    Failed(String),
}

wire_struct! {
    JobOptions { keep_going, is_traced, hash_messages, record_choices, max_events, disk_recording }
    JobResult { run, diagnosis, cpu_time }
}
wire_enum! { Response { Trace(event), Finished(result), Failed(message) } }

pub(super) struct Connection {
    sockets: Sockets,
    output: Vec<u8>,
    input: Vec<u8>,
    /// The part of `input` that has been received and not consumed.
    unread: std::ops::Range<usize>,
}

impl Connection {
    pub fn new(sockets: Sockets) -> Connection {
        Connection {
            sockets,
            output: Vec::new(),
            input: vec![0; READ_SIZE],
            unread: 0..0,
        }
    }

    /// Sends one frame, whose content `encode` appends to its argument.
    pub fn send(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        self.output.clear();
        self.output.resize(HEADER_SIZE, 0);
        encode(&mut self.output);
        let length = self.output.len() - HEADER_SIZE;
        self.output[..HEADER_SIZE].copy_from_slice(&length.to_le_bytes());
        self.sockets.output.write_all(&self.output)
    }

    /// Receives one frame. After the socket's read timeout, it can be called again.
    pub fn receive<T: Wire>(&mut self) -> io::Result<T> {
        loop {
            let mut available = &self.input[self.unread.clone()];
            if let Some(length) = usize::decode(&mut available)
                && let Some(mut frame) = available.get(..length)
            {
                self.unread.start += HEADER_SIZE + length;
                return T::decode(&mut frame).ok_or(io::ErrorKind::InvalidData.into());
            }
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            if self.unread.end == self.input.len() {
                self.input.resize(self.input.len() * 2, 0);
            }
            match io::Read::read(&mut self.sockets.input, &mut self.input[self.unread.end..])? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                length => self.unread.end += length,
            }
        }
    }
}
