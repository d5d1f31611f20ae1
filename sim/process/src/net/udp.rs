//! UDP. A datagram is one message of the kernel's network, so every link fault applies to it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::rc::{Rc, Weak};

use seedfall_contract::NodeId;

use super::address::{Family, Route};
use super::notifier::{ALL_EVENTS, ERROR, HANG_UP, READ_CLOSED, READABLE, WRITABLE, select_events};
use super::options::RECEIVE_BUFFER;
use super::packet::{format_payload, transmit_packet};
use super::probes;
use super::socket::{DatagramInfo, Directions, Socket, SocketCommon};
use crate::call::{Call, CallResult, Errno};
use crate::process::Process;
use crate::sys::Buffer;

const MAX_IPV4_PAYLOAD_LENGTH: usize = 65_507;
const MAX_IPV6_PAYLOAD_LENGTH: usize = 65_527;
/// What a queued datagram takes of the receive buffer besides its payload.
const DATAGRAM_OVERHEAD: usize = 512;

#[derive(Clone)]
pub(super) struct Datagram {
    source: SocketAddr,
    destination: SocketAddr,
    /// `None` for the ICMP reply that no socket is bound to `source`.
    payload: Option<Vec<u8>>,
}

impl fmt::Display for Datagram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (source_port, destination_port) = (self.source.port(), self.destination.port());
        let Some(payload) = &self.payload else {
            return write!(f, "ICMP port {source_port} unreachable");
        };
        write!(f, "UDP {source_port}->{destination_port} ")?;
        format_payload(f, payload.len(), payload.iter().copied())
    }
}

pub(super) struct UdpSocket {
    common: SocketCommon,
    this: Weak<UdpSocket>,
    peer_address: Cell<Option<SocketAddr>>,
    /// The source and the payload of each unread datagram.
    queue: RefCell<VecDeque<(SocketAddr, Vec<u8>)>>,
    used_buffer_size: Cell<usize>,
    error: Cell<Option<i32>>,
    is_read_shut_down: Cell<bool>,
    is_write_shut_down: Cell<bool>,
}

impl UdpSocket {
    pub fn new(family: Family) -> Rc<UdpSocket> {
        Rc::new_cyclic(|this| UdpSocket {
            common: SocketCommon::new(family, libc::IPPROTO_UDP),
            this: Weak::clone(this),
            peer_address: Cell::new(None),
            queue: RefCell::default(),
            used_buffer_size: Cell::new(0),
            error: Cell::new(None),
            is_read_shut_down: Cell::new(false),
            is_write_shut_down: Cell::new(false),
        })
    }

    /// Binds the socket if it is unbound, and returns its local address.
    fn bind_implicitly(&self, process: &Process) -> CallResult<SocketAddr> {
        let this = self.this.upgrade().expect("the socket is open");
        process.network.udp_ports.bind_implicitly(process, &this)?;
        Ok(self.common.local_address.get())
    }

    fn check_error(&self) -> CallResult<()> {
        self.error.take().map_or(Ok(()), |errno| Err(Errno(errno)))
    }

    fn enqueue_datagram(&self, process: &Process, source: SocketAddr, payload: Vec<u8>) {
        if self.used_buffer_size.get() > self.common.get_option(RECEIVE_BUFFER) as usize {
            let port = self.common.local_address.get().port();
            let line = format_args!("drops a datagram: the buffer of UDP port {port} is full");
            return process.context.log(line);
        }
        (self.used_buffer_size).update(|size| size + payload.len() + DATAGRAM_OVERHEAD);
        self.queue.borrow_mut().push_back((source, payload));
        self.common.notifier.notify(process, READABLE);
    }
}

fn send_datagram(process: &Process, receiver: NodeId, datagram: Box<Datagram>) {
    let sender = process.context.id();
    let handle_locally = |datagram: Box<Datagram>| handle_datagram(process, sender, *datagram);
    transmit_packet(
        &process.context,
        (sender, receiver),
        datagram,
        handle_locally,
    );
}

pub(super) fn handle_datagram(process: &Process, sender: NodeId, datagram: Datagram) {
    let (source, destination) = (datagram.source, datagram.destination);
    let accepts_source = |it: &UdpSocket| it.peer_address.get().is_none_or(|peer| peer == source);
    let socket = (process.network.udp_ports).find_receiver(source, destination, accepts_source);
    match (socket, datagram.payload) {
        (Some(socket), Some(payload)) => socket.enqueue_datagram(process, source, payload),
        (Some(socket), None) if socket.peer_address.get().is_some() => {
            socket.error.set(Some(libc::ECONNREFUSED));
            socket.common.notifier.notify(process, ERROR);
        }
        (None, Some(_)) => {
            let reply = Box::new(Datagram {
                source: destination,
                destination: source,
                payload: None,
            });
            send_datagram(process, sender, reply);
        }
        (_, None) => {}
    }
}

impl Socket for UdpSocket {
    fn get_common(&self) -> &SocketCommon {
        &self.common
    }

    fn bind(self: Rc<Self>, process: &Process, address: SocketAddr) -> CallResult<()> {
        process.network.udp_ports.bind(process, &self, address)
    }

    fn connect(self: Rc<Self>, call: &mut Call, to: SocketAddr, _flags: i32) -> CallResult<()> {
        let local_address = self.bind_implicitly(call.process)?;
        let route = Route::find(call, local_address.ip(), to)?;
        (self.common.local_address).set(SocketAddr::new(route.source_ip, local_address.port()));
        self.peer_address.set(Some(route.destination));
        Ok(())
    }

    fn listen(self: Rc<Self>, _process: &Process, _backlog: u32) -> CallResult<()> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn accept(&self, _call: &mut Call, _flags: i32) -> CallResult<(Rc<dyn Socket>, SocketAddr)> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn send(&self, call: &mut Call, buffers: &[Buffer], flags: i32) -> CallResult {
        self.send_to(call, buffers, flags, None)
    }

    fn send_to(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        _flags: i32,
        destination: Option<SocketAddr>,
    ) -> CallResult {
        let (process, length) = (call.process, Buffer::get_total_length(buffers));
        let local_address = self.bind_implicitly(process)?;
        let destination = match destination.or(self.peer_address.get()) {
            None => return Err(Errno(libc::EDESTADDRREQ)),
            Some(address) if address.port() == 0 => return Err(Errno(libc::EINVAL)),
            Some(address) => address,
        };
        let route = Route::find(call, local_address.ip(), destination)?;
        let max_length = match destination {
            SocketAddr::V4(_) => MAX_IPV4_PAYLOAD_LENGTH,
            SocketAddr::V6(_) => MAX_IPV6_PAYLOAD_LENGTH,
        };
        if length > max_length {
            return Err(Errno(libc::EMSGSIZE));
        }
        self.check_error()?;
        if self.is_write_shut_down.get() {
            return Err(Errno(libc::EPIPE));
        }
        let mut payload = Vec::with_capacity(length);
        (call.memory).gather(buffers, 0, length, |bytes| payload.extend(bytes))?;
        let datagram = Box::new(Datagram {
            source: SocketAddr::new(route.source_ip, local_address.port()),
            destination: route.destination,
            payload: Some(payload),
        });
        send_datagram(process, route.node, datagram);
        process.context.probe(probes::SOCKET_WRITTEN);
        Ok(length)
    }

    fn receive(&self, call: &mut Call, buffers: &[Buffer], flags: i32) -> CallResult {
        self.receive_from(call, buffers, flags, &mut None)
    }

    fn receive_from(
        &self,
        call: &mut Call,
        buffers: &[Buffer],
        flags: i32,
        info: &mut Option<DatagramInfo>,
    ) -> CallResult {
        self.check_error()?;
        let mut queue = self.queue.borrow_mut();
        let Some(&(source, ref payload)) = queue.front() else {
            if self.is_read_shut_down.get() && flags & libc::MSG_DONTWAIT == 0 {
                return Ok(0);
            }
            let timeout = self.common.get_receive_timeout(flags);
            return Err(self.common.notifier.wait(call, "recv", timeout));
        };
        let (count, length) = (call.memory.scatter(buffers, 0, payload)?, payload.len());
        if flags & libc::MSG_PEEK == 0 {
            queue.pop_front();
            (self.used_buffer_size).update(|size| size - length - DATAGRAM_OVERHEAD);
            call.process.context.probe(probes::SOCKET_READ);
        }
        *info = Some(DatagramInfo {
            source,
            is_truncated: count < length,
        });
        match flags & libc::MSG_TRUNC {
            0 => Ok(count),
            _ => Ok(length),
        }
    }

    fn shut_down(&self, process: &Process, directions: Directions) -> CallResult<()> {
        // Linux shuts the socket down even when it reports `ENOTCONN`.
        self.is_read_shut_down.update(|it| it || directions.read);
        self.is_write_shut_down.update(|it| it || directions.write);
        self.common.notifier.notify(process, ALL_EVENTS);
        (self.peer_address.get().map(drop)).ok_or(Errno(libc::ENOTCONN))
    }

    fn close(&self, process: &Process) {
        process.network.udp_ports.remove(self);
    }

    fn get_peer_address(&self) -> Option<SocketAddr> {
        self.peer_address.get()
    }

    fn take_error(&self) -> Option<i32> {
        self.error.take()
    }

    fn count_readable_bytes(&self) -> CallResult {
        let queue = self.queue.borrow();
        Ok(queue.front().map_or(0, |(_, payload)| payload.len()))
    }

    fn get_readiness(&self) -> u32 {
        let is_read_shut_down = self.is_read_shut_down.get();
        WRITABLE
            | select_events(!self.queue.borrow().is_empty(), READABLE)
            | select_events(is_read_shut_down, READABLE | READ_CLOSED)
            | select_events(is_read_shut_down && self.is_write_shut_down.get(), HANG_UP)
            | select_events(self.error.get().is_some(), ERROR)
    }
}
