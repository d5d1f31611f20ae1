//! A TCP socket: idle, listening, or an end of a connection.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use seedfall_kernel::MachineStatus;

use super::endpoint::{Endpoint, Limits, Phase};
use super::io::ConnectionIo;
use super::segment::{Segment, SegmentKind};
use crate::call::{Call, CallResult, Errno};
use crate::net::address::{Family, Route};
use crate::net::notifier::{ALL_EVENTS, HANG_UP, READABLE, WRITABLE, select_events};
use crate::net::options::{RECEIVE_BUFFER, SEND_BUFFER, USER_TIMEOUT};
use crate::net::probes;
use crate::net::socket::{Directions, Socket, SocketCommon};
use crate::net::timers::Timers;
use crate::process::Process;
use crate::sys::Buffer;

/// Linux's default `somaxconn`.
const MAX_BACKLOG: u32 = 4096;
const SYN_INTERVAL: Duration = Duration::from_secs(1);
/// Linux's limit with the default `tcp_syn_retries`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(127);

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Listening {
        backlog: usize,
        /// The connections that have not been accepted, each with its peer's address.
        queue: VecDeque<(Rc<TcpSocket>, SocketAddr)>,
    },
    Connected(ConnectionIo),
}

/// What a further `connect` does on a socket that has a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ConnectStatus {
    /// It returns the outcome of the handshake.
    Pending,
    /// It gives `EISCONN`.
    Reported,
    /// It gives `EINVAL`, because `shutdown` found that the pending connection had ended.
    Abandoned,
}

pub(in crate::net) struct TcpSocket {
    common: SocketCommon,
    state: RefCell<State>,
    connect_status: Cell<ConnectStatus>,
}

#[inline]
pub(in crate::net) fn handle_segment(process: &Process, segment: &Segment) {
    let endpoint = &segment.receiver;
    endpoint.record_arrival(process);
    match segment.kind {
        SegmentKind::Data { span, consumed } => endpoint.receive_span(process, span, consumed),
        SegmentKind::Syn => handle_syn(process, endpoint),
        SegmentKind::KeepaliveProbe => endpoint.answer_probe(process),
        SegmentKind::KeepaliveReply => {}
    }
}

/// Sends the SYN of `endpoint`, and repeats it until the handshake ends or `timeout` expires.
fn send_syn(process: &Process, endpoint: Endpoint, timeout: Duration) {
    let remote = endpoint.remote();
    let handle_locally = |segment: Segment| handle_syn(process, &segment.receiver);
    if remote.phase.get() == Phase::Connecting
        && endpoint.transmit_segment(process, SegmentKind::Syn, handle_locally)
        && process.context.get_machine_status(remote.node) == MachineStatus::ProcessDown
    {
        endpoint.get_peer().abort(process);
    }
    if endpoint.local().phase.get() != Phase::Connecting {
        return;
    }
    let delay = SYN_INTERVAL.min(timeout);
    Timers::get_handle(process).set_timer(delay, move |process| {
        match endpoint.local().phase.get() {
            Phase::Connecting if timeout > delay => send_syn(process, endpoint, timeout - delay),
            Phase::Connecting => endpoint.fail(process, libc::ETIMEDOUT),
            _ => {}
        }
    });
}

fn handle_syn(process: &Process, endpoint: &Endpoint) {
    let (local, remote) = (endpoint.local(), endpoint.remote());
    if local.phase.get() != Phase::Connecting || remote.phase.get() != Phase::Connecting {
        return;
    }
    let ports = &process.network.tcp_ports;
    match ports.find_receiver(remote.address, local.address, TcpSocket::is_listening) {
        Some(listener) => listener.enqueue_connection(process, endpoint),
        None => endpoint.abort(process),
    }
}

impl TcpSocket {
    pub fn new(family: Family) -> Rc<TcpSocket> {
        Rc::new(TcpSocket {
            common: SocketCommon::new(family, libc::IPPROTO_TCP),
            state: RefCell::default(),
            connect_status: Cell::new(ConnectStatus::Reported),
        })
    }

    /// Resets the socket's connection, or those that wait in its accept queue.
    pub fn abort(&self, process: &Process) {
        self.disconnect(process, true);
    }

    fn disconnect(&self, process: &Process, is_abortive: bool) {
        self.connect_status.set(ConnectStatus::Reported);
        match self.state.take() {
            State::Idle => {}
            State::Listening { queue, .. } => {
                for (socket, _) in queue {
                    socket.abort(process);
                    socket.close(process);
                }
            }
            State::Connected(io) => io.endpoint.close(process, is_abortive),
        }
    }

    fn get_limits(&self) -> Limits {
        let timeout = Duration::from_millis(self.common.get_option(USER_TIMEOUT) as u64);
        Limits {
            send_buffer_size: self.common.get_option(SEND_BUFFER) as usize,
            receive_buffer_size: self.common.get_option(RECEIVE_BUFFER) as usize,
            user_timeout: Some(timeout).filter(|timeout| !timeout.is_zero()),
        }
    }

    fn get_endpoint(&self) -> Option<Endpoint> {
        match &*self.state.borrow() {
            State::Connected(io) => Some(io.endpoint.clone()),
            _ => None,
        }
    }

    fn open_connection(&self, process: &Process, endpoint: &Endpoint) {
        self.common.local_address.set(endpoint.local().address);
        *self.state.borrow_mut() = State::Connected(ConnectionIo::new(endpoint.clone()));
        endpoint.open(process, &self.common.notifier, self.get_limits());
        endpoint.configure_keepalive(process, self.common.options.borrow().get_keepalive());
    }

    /// Returns the lines of a report, if the socket waits on a half-open connection.
    pub fn describe_half_open(&self) -> Option<[String; 2]> {
        let endpoint = self.get_endpoint()?;
        (self.common.notifier.is_watched()).then(|| endpoint.describe_half_open())?
    }

    /// Completes the handshake of `endpoint`. If the accept queue is full, the SYN is ignored.
    fn enqueue_connection(&self, process: &Process, endpoint: &Endpoint) {
        let socket = TcpSocket::new(self.common.family);
        match &mut *self.state.borrow_mut() {
            State::Listening { backlog, queue } if queue.len() <= *backlog => {
                queue.push_back((Rc::clone(&socket), endpoint.remote().address));
            }
            _ => return,
        }
        (socket.common.options).replace(self.common.options.borrow().clone());
        (process.network.tcp_ports).insert(&socket, endpoint.local().address);
        socket.open_connection(process, endpoint);
        self.common.notifier.notify(process, READABLE);
    }

    fn start_connection(self: &Rc<Self>, call: &Call, to: SocketAddr) -> CallResult<()> {
        let process = call.process;
        let route = Route::find(call, self.common.local_address.get().ip(), to)?;
        (process.network.tcp_ports.bind_implicitly(process, self))
            .or(Err(Errno(libc::EADDRNOTAVAIL)))?;
        let port = self.common.local_address.get().port();
        self.connect_status.set(ConnectStatus::Pending);
        let endpoint = Endpoint::new(process, port, route);
        self.open_connection(process, &endpoint);
        let timeout = endpoint.local().limits.get().user_timeout;
        send_syn(process, endpoint, timeout.unwrap_or(CONNECT_TIMEOUT));
        Ok(())
    }
}

impl Socket for TcpSocket {
    fn get_common(&self) -> &SocketCommon {
        &self.common
    }

    fn bind(self: Rc<Self>, process: &Process, address: SocketAddr) -> CallResult<()> {
        process.network.tcp_ports.bind(process, &self, address)
    }

    fn connect(self: Rc<Self>, call: &mut Call, to: SocketAddr, flags: i32) -> CallResult<()> {
        let timeout = self.common.get_send_timeout(flags);
        if matches!(*self.state.borrow(), State::Idle) {
            // Marks the call that started the connection, across its attempts.
            call.progress = 1;
            self.start_connection(call, to)?;
            if timeout == Some(Duration::ZERO) {
                return Err(Errno(libc::EINPROGRESS));
            }
        }
        let endpoint = match (self.get_endpoint(), self.connect_status.get()) {
            (Some(endpoint), ConnectStatus::Pending) => endpoint,
            (_, ConnectStatus::Abandoned) => return Err(Errno(libc::EINVAL)),
            _ => return Err(Errno(libc::EISCONN)),
        };
        let local = endpoint.local();
        match local.phase.get() {
            Phase::Connecting => Err(match self.common.notifier.wait(call, "connect", timeout) {
                Errno(_) if call.progress == 1 => Errno(libc::EINPROGRESS),
                Errno(_) => Errno(libc::EALREADY),
                blocked => blocked,
            }),
            _ if endpoint.is_finished() => {
                self.abort(call.process);
                self.common.notifier.notify(call.process, ALL_EVENTS);
                Err(Errno(local.error.get().unwrap_or(libc::ECONNABORTED)))
            }
            _ => {
                self.connect_status.set(ConnectStatus::Reported);
                Ok(())
            }
        }
    }

    fn listen(self: Rc<Self>, process: &Process, backlog: u32) -> CallResult<()> {
        let (ports, new_backlog) = (&process.network.tcp_ports, backlog.min(MAX_BACKLOG));
        match &mut *self.state.borrow_mut() {
            State::Idle => {}
            State::Listening { backlog, .. } => {
                *backlog = new_backlog as usize;
                return Ok(());
            }
            State::Connected(_) => return Err(Errno(libc::EINVAL)),
        }
        ports.bind_implicitly(process, &self)?;
        ports.check_conflicts(&self, self.common.local_address.get())?;
        *self.state.borrow_mut() = State::Listening {
            backlog: new_backlog as usize,
            queue: VecDeque::new(),
        };
        let address = self.common.local_address.get();
        process.context.log(format_args!("listens on {address}"));
        Ok(())
    }

    fn accept(&self, call: &mut Call, flags: i32) -> CallResult<(Rc<dyn Socket>, SocketAddr)> {
        let State::Listening { queue, .. } = &mut *self.state.borrow_mut() else {
            return Err(Errno(libc::EINVAL));
        };
        let Some((socket, peer_address)) = queue.pop_front() else {
            let timeout = self.common.get_receive_timeout(flags);
            return Err(self.common.notifier.wait(call, "accept", timeout));
        };
        call.process.context.probe(probes::CONNECTION_ACCEPTED);
        Ok((socket, peer_address))
    }

    fn send(&self, call: &mut Call, buffers: &[Buffer], flags: i32) -> CallResult {
        let State::Connected(io) = &*self.state.borrow() else {
            return Err(Errno(libc::EPIPE));
        };
        let timeout = self.common.get_send_timeout(flags);
        io.send(call, buffers, (&self.common.notifier, timeout))
    }

    fn receive(&self, call: &mut Call, buffers: &[Buffer], flags: i32) -> CallResult {
        let State::Connected(io) = &*self.state.borrow() else {
            return Err(Errno(libc::ENOTCONN));
        };
        let timeout = self.common.get_receive_timeout(flags);
        io.receive(call, buffers, flags, (&self.common.notifier, timeout))
    }

    fn shut_down(&self, process: &Process, directions: Directions) -> CallResult<()> {
        match self.get_endpoint() {
            None if !self.is_listening() => return Err(Errno(libc::ENOTCONN)),
            None if !directions.read => return Ok(()),
            None => self.abort(process),
            Some(endpoint) if endpoint.local().phase.get() == Phase::Connecting => {
                self.abort(process);
            }
            Some(endpoint) if endpoint.is_finished() => {
                if self.connect_status.get() == ConnectStatus::Pending {
                    self.connect_status.set(ConnectStatus::Abandoned);
                }
                self.common.notifier.notify(process, ALL_EVENTS);
                return Err(Errno(libc::ENOTCONN));
            }
            Some(endpoint) => {
                self.connect_status.set(ConnectStatus::Reported);
                let local = endpoint.local();
                local.is_read_shut_down.update(|it| it || directions.read);
                if directions.write {
                    local.outgoing.borrow_mut().queue_fin();
                    endpoint.flush(process);
                }
            }
        }
        self.common.notifier.notify(process, ALL_EVENTS);
        Ok(())
    }

    fn close(&self, process: &Process) {
        process.network.tcp_ports.remove(self);
        let is_abortive = self.common.options.borrow().is_close_abortive();
        self.disconnect(process, is_abortive);
    }

    fn get_peer_address(&self) -> Option<SocketAddr> {
        let endpoint = self.get_endpoint()?;
        let is_established = endpoint.local().phase.get() == Phase::Established;
        (is_established && !endpoint.is_finished()).then(|| endpoint.remote().address)
    }

    fn take_error(&self) -> Option<i32> {
        self.get_endpoint()?.local().error.take()
    }

    fn count_readable_bytes(&self) -> CallResult {
        match &*self.state.borrow() {
            State::Idle => Ok(0),
            State::Listening { .. } => Err(Errno(libc::EINVAL)),
            State::Connected(io) => Ok(io.observe_readable_bytes()),
        }
    }

    fn get_readiness(&self) -> u32 {
        match &*self.state.borrow() {
            State::Idle => WRITABLE | HANG_UP,
            State::Listening { queue, .. } => select_events(!queue.is_empty(), READABLE),
            State::Connected(io) => io.get_readiness(),
        }
    }

    fn is_listening(&self) -> bool {
        matches!(*self.state.borrow(), State::Listening { .. })
    }

    fn apply_options(&self, process: &Process) {
        if let State::Connected(io) = &*self.state.borrow() {
            let was_full = io.endpoint.count_writable_bytes() == 0;
            io.endpoint.local().limits.set(self.get_limits());
            let keepalive = self.common.options.borrow().get_keepalive();
            io.endpoint.configure_keepalive(process, keepalive);
            io.update_window(process);
            (self.common.notifier).notify(process, select_events(was_full, WRITABLE));
        }
    }
}
