//! The connected Unix stream sockets of `socketpair`.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;

use super::address::Family;
use super::notifier::{ERROR, HANG_UP, READ_CLOSED, READABLE, WRITABLE, select_events};
use super::pipe::Channel;
use super::socket::{Directions, Socket, SocketCommon};
use crate::call::{Call, CallResult, Errno};
use crate::process::Process;
use crate::sys::Buffer;

pub(super) struct PairedSocket {
    common: SocketCommon,
    incoming: Rc<Channel>,
    outgoing: Rc<Channel>,
    /// Set when one socket is closed with unread bytes, until the other has reported `ECONNRESET`.
    is_reset_pending: Rc<Cell<bool>>,
}

impl PairedSocket {
    pub fn create_pair() -> [PairedSocket; 2] {
        let [first, second] = [(); 2].map(|()| SocketCommon::new(Family::Unix, 0));
        let to_first = Rc::new(Channel::new(&first.notifier, &second.notifier));
        let to_second = Rc::new(Channel::new(&second.notifier, &first.notifier));
        let is_reset_pending = Rc::default();
        let sockets = [
            (first, &to_first, &to_second),
            (second, &to_second, &to_first),
        ];
        sockets.map(|(common, incoming, outgoing)| PairedSocket {
            common,
            incoming: Rc::clone(incoming),
            outgoing: Rc::clone(outgoing),
            is_reset_pending: Rc::clone(&is_reset_pending),
        })
    }
}

impl Socket for PairedSocket {
    fn get_common(&self) -> &SocketCommon {
        &self.common
    }

    fn listen(self: Rc<Self>, _process: &Process, _backlog: u32) -> CallResult<()> {
        Err(Errno(libc::EINVAL))
    }

    fn accept(&self, _call: &mut Call, _flags: i32) -> CallResult<(Rc<dyn Socket>, SocketAddr)> {
        Err(Errno(libc::EINVAL))
    }

    fn send(&self, call: &mut Call, buffers: &[Buffer], flags: i32) -> CallResult {
        (self.outgoing).write(call, buffers, self.common.get_send_timeout(flags))
    }

    fn receive(&self, call: &mut Call, buffers: &[Buffer], flags: i32) -> CallResult {
        if self.incoming.get_length() == 0
            && call.progress == 0
            && let Some(errno) = self.take_error()
        {
            return Err(Errno(errno));
        }
        let timeout = self.common.get_receive_timeout(flags);
        let count = self.incoming.read(call, buffers, flags, timeout)?;
        if flags & libc::MSG_WAITALL != 0 && count < Buffer::get_total_length(buffers) {
            // Linux discards the error that cut such a read short.
            self.take_error();
        }
        Ok(count)
    }

    fn shut_down(&self, process: &Process, directions: Directions) -> CallResult<()> {
        if directions.read {
            self.incoming.close(process);
        }
        if directions.write {
            self.outgoing.close(process);
        }
        Ok(())
    }

    fn close(&self, process: &Process) {
        self.is_reset_pending.set(self.incoming.get_length() > 0);
        self.incoming.close(process);
        self.outgoing.close(process);
    }

    fn get_peer_address(&self) -> Option<SocketAddr> {
        Some(Family::Unix.get_unspecified_address())
    }

    fn take_error(&self) -> Option<i32> {
        self.is_reset_pending.take().then_some(libc::ECONNRESET)
    }

    fn count_readable_bytes(&self) -> CallResult {
        Ok(self.incoming.get_length())
    }

    fn get_readiness(&self) -> u32 {
        let (incoming, outgoing) = (&self.incoming, &self.outgoing);
        select_events(incoming.get_length() > 0, READABLE)
            | select_events(incoming.is_closed(), READABLE | READ_CLOSED)
            | select_events(outgoing.is_writable(), WRITABLE)
            | select_events(incoming.is_closed() && outgoing.is_closed(), HANG_UP)
            | select_events(self.is_reset_pending.get(), ERROR)
    }
}
