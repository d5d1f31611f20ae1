//! Sockets, pipes and readiness, on the kernel's network.
//!
//! | Module | Job |
//! |---|---|
//! | [`socket_calls`] | Decodes the socket system calls |
//! | [`socket`], [`options`], [`ports`], [`address`], [`packet`] | What the kinds of socket share |
//! | [`tcp`], [`udp`], [`socket_pair`] | The kinds of socket |
//! | [`pipe`], [`eventfd`], [`timerfd`] | The other objects that a thread can wait for |
//! | [`notifier`], [`epoll`], [`poll`] | Readiness |
//! | [`transfer`] | Copying between a call and a byte stream |
//! | [`timers`], [`probes`] | The network's timers and probes in one process |

mod address;
mod epoll;
mod eventfd;
mod notifier;
mod options;
mod packet;
mod pipe;
mod poll;
mod ports;
mod probes;
mod socket;
mod socket_calls;
mod socket_pair;
mod tcp;
mod timerfd;
mod timers;
mod transfer;
mod udp;

use std::fmt;

use seedfall_contract::NodeId;
use seedfall_kernel::MachineStatus;

pub(crate) use self::address::resolve_host;
pub(crate) use self::epoll::wait_for_events;
use self::ports::PortTable;
pub(crate) use self::probes::PROBES;
use self::socket::Socket;
pub(crate) use self::socket_calls::{receive_from, send_to};
use self::timers::Timers;
use crate::call::{Call, CallResult};
use crate::process::Process;

/// What process nodes send one another.
#[derive(Clone)]
pub struct Packet(Payload);

#[derive(Clone)]
enum Payload {
    Tcp(tcp::Segment),
    Udp(Box<udp::Datagram>),
}

impl From<tcp::Segment> for Packet {
    #[inline]
    fn from(segment: tcp::Segment) -> Packet {
        Packet(Payload::Tcp(segment))
    }
}

impl From<Box<udp::Datagram>> for Packet {
    fn from(datagram: Box<udp::Datagram>) -> Packet {
        Packet(Payload::Udp(datagram))
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Payload::Tcp(segment) => write!(f, "{segment}"),
            Payload::Udp(datagram) => write!(f, "{datagram}"),
        }
    }
}

/// The network's state in one process. A crash drops it.
#[derive(Default)]
pub(crate) struct NetworkState {
    tcp_ports: PortTable<tcp::TcpSocket>,
    udp_ports: PortTable<udp::UdpSocket>,
    timers: Timers,
}

/// Handles `call` if it is a socket, pipe, eventfd, timerfd, poll or epoll call, other than the
/// three most frequent, whose handlers are exported.
pub(crate) fn handle_call(call: &mut Call) -> Option<CallResult> {
    Some(match call.number {
        libc::SYS_socket => socket_calls::create_socket(call),
        libc::SYS_socketpair => socket_calls::create_socket_pair(call),
        libc::SYS_bind => socket_calls::bind(call),
        libc::SYS_listen => socket_calls::listen(call),
        libc::SYS_accept => socket_calls::accept(call, 0),
        libc::SYS_accept4 => socket_calls::accept(call, call.get_int(3)),
        libc::SYS_connect => socket_calls::connect(call),
        libc::SYS_shutdown => socket_calls::shut_down(call),
        libc::SYS_sendmsg => socket_calls::send_message(call),
        libc::SYS_recvmsg => socket_calls::receive_message(call),
        libc::SYS_getsockname => socket_calls::get_local_address(call),
        libc::SYS_getpeername => socket_calls::get_peer_address(call),
        libc::SYS_getsockopt => socket_calls::get_option(call),
        libc::SYS_setsockopt => socket_calls::set_option(call),
        libc::SYS_pipe => pipe::create_pipe(call, 0),
        libc::SYS_pipe2 => pipe::create_pipe(call, call.get_int(1)),
        libc::SYS_eventfd => eventfd::create_eventfd(call, 0),
        libc::SYS_eventfd2 => eventfd::create_eventfd(call, call.get_int(1)),
        libc::SYS_timerfd_create => timerfd::create_timerfd(call),
        libc::SYS_timerfd_settime => timerfd::set_time(call),
        libc::SYS_timerfd_gettime => timerfd::get_time(call),
        libc::SYS_epoll_create | libc::SYS_epoll_create1 => epoll::create_epoll(call),
        libc::SYS_epoll_ctl => epoll::control_interest(call),
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => epoll::wait_for_events(call),
        libc::SYS_poll | libc::SYS_ppoll => poll::poll_descriptors(call),
        libc::SYS_select | libc::SYS_pselect6 => poll::select_descriptors(call),
        _ => return None,
    })
}

/// Handles a packet. Threads that it wakes run afterwards.
#[inline]
pub(crate) fn handle_packet(process: &Process, sender: NodeId, packet: Packet) {
    match packet.0 {
        Payload::Tcp(segment) => tcp::handle_segment(process, &segment),
        Payload::Udp(datagram) => udp::handle_datagram(process, sender, *datagram),
    }
}

/// Handles a timer of a [`timers::TimerHandle`].
pub(crate) fn handle_timer(process: &Process, token: u64) {
    process.network.timers.fire_timer(process, token);
}

/// Called when the process has ended, before its state is dropped. After a crash the operating
/// system closes its connections. After a power loss they are gone, and no peer is told.
pub(crate) fn handle_stop(process: &Process) {
    let status = process.context.get_machine_status(process.context.id());
    for socket in process.network.tcp_ports.remove_all() {
        match status {
            MachineStatus::ProcessDown => socket.close(process),
            MachineStatus::PoweredOff => socket.abort(process),
            // The run has ended.
            MachineStatus::ProcessUp => {}
        }
    }
}

/// Returns the lines of a report on the half-open connections that the process waits on.
pub(crate) fn describe_half_open_connections(process: &Process) -> Vec<String> {
    const MAX_CONNECTION_COUNT: usize = 3;
    let sockets = process.network.tcp_ports.list_sockets();
    let descriptions = sockets.iter().filter_map(|it| it.describe_half_open());
    descriptions.take(MAX_CONNECTION_COUNT).flatten().collect()
}
