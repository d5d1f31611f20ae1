//! The interface and the state that all kinds of socket share, and their descriptor object.

use std::cell::{Cell, RefCell};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use super::address::Family;
use super::notifier::Notifier;
use super::options::{IPV6_ONLY, OptionKey, Options};
use super::transfer::return_count;
use crate::call::{Call, CallResult, Errno};
use crate::descriptor::{FileObject, OpenFile};
use crate::process::Process;
use crate::scheduler::WaitQueue;
use crate::sys::Buffer;

pub(super) struct SocketCommon {
    pub family: Family,
    /// `IPPROTO_TCP`, `IPPROTO_UDP`, or 0 for a Unix stream socket.
    pub protocol: i32,
    /// The port is 0 until the socket is bound.
    pub local_address: Cell<SocketAddr>,
    /// Distinguishes the socket from others on its port, once it is in a port table.
    pub binding_id: Cell<Option<u64>>,
    pub options: RefCell<Options>,
    pub notifier: Rc<Notifier>,
}

impl SocketCommon {
    pub fn new(family: Family, protocol: i32) -> SocketCommon {
        SocketCommon {
            family,
            protocol,
            local_address: Cell::new(family.get_unspecified_address()),
            binding_id: Cell::new(None),
            options: RefCell::default(),
            notifier: Rc::default(),
        }
    }

    pub fn get_option(&self, key: OptionKey) -> i32 {
        self.options.borrow().get_integer(key)
    }

    /// Returns whether the socket, if bound to `bound_ip`, receives packets for `ip`.
    pub fn covers_ip(&self, bound_ip: IpAddr, ip: IpAddr) -> bool {
        match bound_ip {
            _ if !bound_ip.is_unspecified() => bound_ip == ip,
            IpAddr::V4(_) => ip.is_ipv4(),
            IpAddr::V6(_) => ip.is_ipv6() || self.get_option(IPV6_ONLY) == 0,
        }
    }

    /// Returns the timeout of a receive or an accept with the `MSG_*` bits in `flags`.
    #[inline]
    pub fn get_receive_timeout(&self, flags: i32) -> Option<Duration> {
        match flags & libc::MSG_DONTWAIT {
            0 => self.options.borrow().receive_timeout,
            _ => Some(Duration::ZERO),
        }
    }

    /// Returns the timeout of a send or a connect with the `MSG_*` bits in `flags`.
    #[inline]
    pub fn get_send_timeout(&self, flags: i32) -> Option<Duration> {
        match flags & libc::MSG_DONTWAIT {
            0 => self.options.borrow().send_timeout,
            _ => Some(Duration::ZERO),
        }
    }
}

/// What a receive reports about a datagram besides its bytes.
#[derive(Clone, Copy)]
pub(super) struct DatagramInfo {
    pub source: SocketAddr,
    pub is_truncated: bool,
}

/// The directions that `shutdown` closes.
#[derive(Clone, Copy)]
pub(super) struct Directions {
    pub read: bool,
    pub write: bool,
}

/// One kind of socket. `flags` holds `MSG_*` bits, with `MSG_DONTWAIT` if the file is non-blocking.
pub(super) trait Socket {
    fn get_common(&self) -> &SocketCommon;

    fn bind(self: Rc<Self>, _process: &Process, _address: SocketAddr) -> CallResult<()> {
        Err(Errno(libc::EINVAL))
    }

    fn connect(self: Rc<Self>, _call: &mut Call, _to: SocketAddr, _flags: i32) -> CallResult<()> {
        Err(Errno(libc::EISCONN))
    }

    fn listen(self: Rc<Self>, process: &Process, backlog: u32) -> CallResult<()>;

    /// Returns the next connection, with the address of its peer.
    fn accept(&self, call: &mut Call, flags: i32) -> CallResult<(Rc<dyn Socket>, SocketAddr)>;

    fn send(&self, call: &mut Call, buffers: &[Buffer], flags: i32) -> CallResult;

    /// A stream socket ignores `destination`.
    #[inline]
    fn send_to(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        flags: i32,
        _destination: Option<SocketAddr>,
    ) -> CallResult {
        self.send(call, buffers, flags)
    }

    fn receive(&self, call: &mut Call, buffers: &[Buffer], flags: i32) -> CallResult;

    /// A datagram socket also fills `info`.
    #[inline]
    fn receive_from(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        flags: i32,
        _info: &mut Option<DatagramInfo>,
    ) -> CallResult {
        self.receive(call, buffers, flags)
    }

    fn shut_down(&self, process: &Process, directions: Directions) -> CallResult<()>;

    fn close(&self, process: &Process);

    /// Returns `None` if the socket is not connected.
    fn get_peer_address(&self) -> Option<SocketAddr>;

    /// Returns and clears the pending `errno`.
    fn take_error(&self) -> Option<i32>;

    /// Implements `FIONREAD`.
    fn count_readable_bytes(&self) -> CallResult;

    fn get_readiness(&self) -> u32;

    fn is_listening(&self) -> bool {
        false
    }

    /// Called after an option has changed.
    fn apply_options(&self, _process: &Process) {}
}

/// The object of a socket's descriptor.
pub(super) struct SocketFile(pub Rc<dyn Socket>);

impl SocketFile {
    pub fn get_notifier(&self) -> &Notifier {
        &self.0.get_common().notifier
    }
}

/// Returns the `MSG_*` bits that the status flags of `file` imply.
#[inline]
pub(super) fn get_implied_flags(file: &OpenFile) -> i32 {
    match file.is_nonblocking() {
        true => libc::MSG_DONTWAIT,
        false => 0,
    }
}

impl FileObject for SocketFile {
    fn describe(&self) -> String {
        let common = self.0.get_common();
        let kind = match common.protocol {
            libc::IPPROTO_TCP => "TCP",
            libc::IPPROTO_UDP => "UDP",
            _ => return "socket pair".to_owned(),
        };
        let local_address = common.local_address.get();
        match self.0.get_peer_address() {
            Some(peer) => format!("{kind} socket {local_address} connected to {peer}"),
            None => format!("{kind} socket {local_address}"),
        }
    }

    fn get_file_type(&self) -> u32 {
        libc::S_IFSOCK
    }

    fn read(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        match Buffer::get_total_length(buffers) {
            0 => Ok(0),
            _ => (self.0).receive(call, buffers, get_implied_flags(file)),
        }
    }

    fn write(&self, call: &mut Call, file: &OpenFile, buffers: &[Buffer]) -> CallResult {
        self.0.send(call, buffers, get_implied_flags(file))
    }

    fn ioctl(&self, call: &mut Call, _file: &OpenFile, request: u32) -> CallResult {
        match request.into() {
            libc::FIONREAD => return_count(call, self.0.count_readable_bytes()?),
            _ => Err(call.reject(format_args!("ioctl({request:#x}) on a socket"))),
        }
    }

    fn get_readiness(&self) -> u32 {
        self.0.get_readiness()
    }

    fn get_wait_queue(&self) -> Option<&WaitQueue> {
        Some(&self.get_notifier().waiters)
    }

    fn close(&self, process: &Process) {
        self.0.close(process);
    }
}
