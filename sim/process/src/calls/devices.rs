//! The standard streams, and `/dev/null`, `/dev/zero`, `/dev/random` and `/dev/urandom`.

use crate::call::{Call, CallResult};
use crate::descriptor::{FileObject, OpenFile};
use crate::process::Process;
use crate::sys::Buffer;

/// How many lines of a node's output a report of its failure quotes.
const RECENT_LINE_COUNT: usize = 3;
/// A longer line is split.
const MAX_LINE_LENGTH: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
enum Device {
    Null,
    Zero,
    Random,
    /// Standard output (0) or standard error (1), whose lines go to the trace.
    Output(usize),
}

impl FileObject for Device {
    fn describe(&self) -> String {
        format!("the device {self:?}")
    }

    fn get_file_type(&self) -> u32 {
        libc::S_IFCHR
    }

    fn read(&self, call: &mut Call, _: &OpenFile, buffers: &[Buffer]) -> CallResult {
        for buffer in buffers {
            let bytes = call.memory.get_bytes_mut(buffer.address, buffer.length)?;
            match self {
                Device::Null | Device::Output(_) => return Ok(0),
                Device::Zero => bytes.fill(0),
                Device::Random => fill_random(call.process, bytes),
            }
        }
        Ok(Buffer::get_total_length(buffers))
    }

    fn write(&self, call: &mut Call, _: &OpenFile, buffers: &[Buffer]) -> CallResult {
        call.memory.gather(buffers, 0, usize::MAX, |bytes| {
            if let Device::Output(stream) = *self {
                append_output(call.process, stream, bytes);
            }
        })
    }
}

pub(super) fn fill_random(process: &Process, bytes: &mut [u8]) {
    for chunk in bytes.chunks_mut(8) {
        let word = process.context.random_below(u64::MAX).to_le_bytes();
        chunk.copy_from_slice(&word[..chunk.len()]);
    }
}

pub(crate) fn open_standard_streams(process: &Process) {
    for device in [Device::Null, Device::Output(0), Device::Output(1)] {
        (process.descriptors.open(device, libc::O_RDWR)).expect("the table is empty");
    }
}

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    let path_index = match call.number {
        libc::SYS_open => 0,
        libc::SYS_openat => 1,
        _ => return None,
    };
    let device = match call.memory.get_string(call.arguments[path_index]).ok()? {
        b"/dev/null" => Device::Null,
        b"/dev/zero" => Device::Zero,
        b"/dev/random" | b"/dev/urandom" => Device::Random,
        b"/dev/stdout" => Device::Output(0),
        b"/dev/stderr" => Device::Output(1),
        _ => return None,
    };
    Some(
        call.process
            .descriptors
            .open(device, call.get_int(path_index + 1)),
    )
}

fn append_output(process: &Process, stream: usize, bytes: &[u8]) {
    let line = &mut process.partial_lines.borrow_mut()[stream];
    for part in bytes.split_inclusive(|byte| *byte == b'\n') {
        line.extend(part);
        if line.ends_with(b"\n") || line.len() > MAX_LINE_LENGTH {
            emit_line(process, line);
        }
    }
}

/// Logs the incomplete last lines of a process that is ending.
pub(crate) fn flush_output(process: &Process) {
    for line in &mut *process.partial_lines.borrow_mut() {
        if !line.is_empty() {
            emit_line(process, line);
        }
    }
}

fn emit_line(process: &Process, line: &mut Vec<u8>) {
    let text =
        anstream::adapter::strip_str(&String::from_utf8_lossy(line.trim_ascii_end())).to_string();
    line.clear();
    process.context.log(format_args!("prints: {text}"));
    let mut recent_lines = process.recent_lines.borrow_mut();
    if recent_lines.len() == RECENT_LINE_COUNT {
        recent_lines.pop_front();
    }
    recent_lines.push_back(text);
}
