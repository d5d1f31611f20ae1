//! Pipes, and the one-way channel of which pipes and socket pairs are made.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::notifier::{
    ALL_EVENTS, ERROR, HANG_UP, Notifier, READABLE, WRITABLE, get_file_timeout, select_events,
};
use super::transfer::{copy_from_queue, copy_to_queue, receive_parts, return_count, transfer_all};
use crate::call::{Call, CallResult, Errno};
use crate::descriptor::{FileObject, OpenFile};
use crate::process::Process;
use crate::scheduler::WaitQueue;
use crate::sys::Buffer;

const CAPACITY: usize = 64 << 10;

/// A bounded byte queue within one process.
#[derive(Default)]
pub(super) struct Channel {
    bytes: RefCell<VecDeque<u8>>,
    is_closed: Cell<bool>,
    reader: Rc<Notifier>,
    writer: Rc<Notifier>,
}

impl Channel {
    pub fn new(reader: &Rc<Notifier>, writer: &Rc<Notifier>) -> Channel {
        Channel {
            bytes: RefCell::default(),
            is_closed: Cell::new(false),
            reader: Rc::clone(reader),
            writer: Rc::clone(writer),
        }
    }

    pub fn get_length(&self) -> usize {
        self.bytes.borrow().len()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub fn is_writable(&self) -> bool {
        CAPACITY - self.get_length() >= libc::PIPE_BUF
    }

    /// Makes writes fail with `EPIPE`, and reads return 0 once the queue is empty.
    pub fn close(&self, process: &Process) {
        self.is_closed.set(true);
        self.reader.notify(process, ALL_EVENTS);
        self.writer.notify(process, ALL_EVENTS);
    }

    /// Reads into `buffers`. `flags` holds `MSG_*` bits.
    pub fn read(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        flags: i32,
        timeout: Option<Duration>,
    ) -> CallResult {
        let length = Buffer::get_total_length(buffers);
        receive_parts(call, length, flags, |call, remaining| {
            if self.get_length() == 0 && !self.is_closed() {
                return Err(self.reader.wait(call, "read", timeout));
            }
            let (count, was_writable) = (remaining.min(self.get_length()), self.is_writable());
            copy_from_queue(call, buffers, count, &self.bytes.borrow())?;
            if flags & libc::MSG_PEEK == 0 {
                self.bytes.borrow_mut().drain(..count);
            }
            if !was_writable {
                self.writer.notify(call.process, WRITABLE);
            }
            Ok(count)
        })
    }

    /// Writes `buffers`. A write of at most `PIPE_BUF` bytes is atomic.
    pub fn write(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        timeout: Option<Duration>,
    ) -> CallResult {
        let length = Buffer::get_total_length(buffers);
        transfer_all(call, length, |call, remaining| {
            if self.is_closed() {
                return Err(Errno(libc::EPIPE));
            }
            let count = remaining.min(CAPACITY - self.get_length());
            if count < remaining && (count == 0 || length <= libc::PIPE_BUF) {
                return Err(self.writer.wait(call, "write", timeout));
            }
            if count > 0 {
                copy_to_queue(call, buffers, count, &mut self.bytes.borrow_mut())?;
                self.reader.notify(call.process, READABLE);
            }
            Ok(count)
        })
    }
}

pub(super) struct PipeEnd {
    channel: Rc<Channel>,
    is_reader: bool,
}

impl PipeEnd {
    pub fn get_notifier(&self) -> &Notifier {
        match self.is_reader {
            true => &self.channel.reader,
            false => &self.channel.writer,
        }
    }
}

pub(super) fn create_pipe(call: &mut Call, flags: i32) -> CallResult {
    if flags & libc::O_DIRECT != 0 {
        return Err(call.reject("pipe2(O_DIRECT)"));
    }
    if flags & !(libc::O_CLOEXEC | libc::O_NONBLOCK) != 0 {
        return Err(Errno(libc::EINVAL));
    }
    let channel = Rc::new(Channel::default());
    let ends = [libc::O_RDONLY, libc::O_WRONLY].map(|access_mode| {
        let (channel, is_reader) = (Rc::clone(&channel), access_mode == libc::O_RDONLY);
        (PipeEnd { channel, is_reader }, access_mode | flags)
    });
    open_pair(call, call.arguments[0], ends)
}

/// Opens each object with its flags, and writes the two descriptors to `address`.
pub(super) fn open_pair(
    call: &mut Call,
    address: usize,
    [first, second]: [(impl FileObject, i32); 2],
) -> CallResult {
    call.memory.get_bytes_mut(address, size_of::<[i32; 2]>())?;
    let descriptors = &call.process.descriptors;
    let first = descriptors.open(first.0, first.1)? as i32;
    let second = descriptors.open(second.0, second.1).inspect_err(|_| {
        descriptors.close(call.process, first).ok();
    })?;
    (call.memory.write(address, [first, second as i32])).map(|()| 0)
}

impl FileObject for PipeEnd {
    fn describe(&self) -> String {
        "pipe".to_owned()
    }

    fn get_file_type(&self) -> u32 {
        libc::S_IFIFO
    }

    fn read(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        match Buffer::get_total_length(buffers) {
            _ if !self.is_reader => Err(Errno(libc::EBADF)),
            0 => Ok(0),
            _ => self.channel.read(call, buffers, 0, get_file_timeout(file)),
        }
    }

    fn write(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        match Buffer::get_total_length(buffers) {
            _ if self.is_reader => Err(Errno(libc::EBADF)),
            0 => Ok(0),
            _ => self.channel.write(call, buffers, get_file_timeout(file)),
        }
    }

    fn fcntl(&self, call: &mut Call, _file: &OpenFile, command: i32) -> CallResult {
        match command {
            libc::F_GETPIPE_SZ => Ok(CAPACITY),
            _ => Err(call.reject(format_args!("fcntl({command}) on a pipe"))),
        }
    }

    fn ioctl(&self, call: &mut Call, _file: &OpenFile, request: u32) -> CallResult {
        match request.into() {
            libc::FIONREAD => return_count(call, self.channel.get_length()),
            _ => Err(call.reject(format_args!("ioctl({request:#x}) on a pipe"))),
        }
    }

    fn get_readiness(&self) -> u32 {
        let (channel, is_closed) = (&self.channel, self.channel.is_closed());
        if self.is_reader {
            select_events(channel.get_length() > 0, READABLE) | select_events(is_closed, HANG_UP)
        } else {
            select_events(channel.is_writable(), WRITABLE) | select_events(is_closed, ERROR)
        }
    }

    fn get_wait_queue(&self) -> Option<&WaitQueue> {
        Some(&self.get_notifier().waiters)
    }

    fn close(&self, process: &Process) {
        self.channel.close(process);
    }
}
