//! The state of the two ends of a connection.

use std::cell::{Cell, OnceCell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::{NodeId, Time};

use super::stream::Stream;
use crate::net::address::Route;
use crate::net::notifier::Notifier;
use crate::net::options::Keepalive;
use crate::net::timers::TimerHandle;
use crate::process::Process;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Connecting,
    Established,
    /// It was reset, was refused, timed out or sent a reset.
    Aborted,
}

/// The socket options that affect a connection.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub send_buffer_size: usize,
    pub receive_buffer_size: usize,
    pub user_timeout: Option<Duration>,
}

/// Why an endpoint was aborted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AbortCause {
    PowerLoss,
    /// Its retransmissions were not acknowledged in time.
    Timeout,
    /// It sent or received a reset.
    Reset,
}

/// The keepalive timer of an endpoint.
#[derive(Default)]
pub(super) struct KeepaliveState {
    /// `None` without `SO_KEEPALIVE`.
    pub settings: Cell<Option<Keepalive>>,
    /// Counts changes of `settings`, so that earlier timers are ignored.
    pub generation: Cell<u64>,
    /// When the latest segment arrived, as the time since the process started.
    pub last_arrival: Cell<Duration>,
    /// The number of probes since then.
    pub probe_count: Cell<u32>,
}

/// The process that has an endpoint.
pub(super) struct Owner {
    pub notifier: Rc<Notifier>,
    pub timers: TimerHandle,
}

pub(super) struct EndpointState {
    pub node: NodeId,
    pub address: SocketAddr,
    pub phase: Cell<Phase>,
    pub error: Cell<Option<i32>>,
    pub limits: Cell<Limits>,
    pub is_read_shut_down: Cell<bool>,
    pub outgoing: RefCell<Stream>,
    /// Empty on the listening side until the SYN has arrived.
    pub owner: OnceCell<Owner>,
    /// Whether the owner has closed the socket or has ended.
    pub is_closed: Cell<bool>,
    /// Whether a segment was dropped. Nothing more is sent until the retransmission timer fires.
    pub is_stalled: Cell<bool>,
    /// Counts stalls, so that the timers of an earlier one are ignored.
    pub stall_count: Cell<u64>,
    pub keepalive: KeepaliveState,
    /// When and why `phase` became `Aborted`.
    pub abort_record: Cell<Option<(Time, AbortCause)>>,
}

impl EndpointState {
    fn new(node: NodeId, address: SocketAddr) -> EndpointState {
        EndpointState {
            node,
            address,
            phase: Cell::default(),
            error: Cell::default(),
            limits: Cell::default(),
            is_read_shut_down: Cell::default(),
            outgoing: RefCell::default(),
            owner: OnceCell::new(),
            is_closed: Cell::default(),
            is_stalled: Cell::default(),
            stall_count: Cell::default(),
            keepalive: KeepaliveState::default(),
            abort_record: Cell::default(),
        }
    }

    /// Returns the owner, if it can still observe events on this endpoint.
    pub fn get_active_owner(&self) -> Option<&Owner> {
        let is_active = !self.is_closed.get() && self.phase.get() != Phase::Aborted;
        self.owner.get().filter(|_| is_active)
    }

    #[inline]
    pub fn notify(&self, process: &Process, events: u32) {
        if let Some(owner) = self.owner.get().filter(|_| !self.is_closed.get()) {
            owner.notifier.notify(process, events);
        }
    }
}

/// A handle on one end of a connection.
#[derive(Clone)]
pub(super) struct Endpoint {
    /// The connecting end, then the listening end.
    connection: Rc<[EndpointState; 2]>,
    pub is_listening_end: bool,
}

impl Endpoint {
    /// Creates the connecting end of a connection from `port` along `route`.
    pub fn new(process: &Process, port: u16, route: Route) -> Endpoint {
        let local_address = SocketAddr::new(route.source_ip, port);
        Endpoint {
            connection: Rc::new([
                EndpointState::new(process.context.id(), local_address),
                EndpointState::new(route.node, route.destination),
            ]),
            is_listening_end: false,
        }
    }

    #[inline]
    pub fn local(&self) -> &EndpointState {
        &self.connection[usize::from(self.is_listening_end)]
    }

    #[inline]
    pub fn remote(&self) -> &EndpointState {
        &self.connection[usize::from(!self.is_listening_end)]
    }

    #[inline]
    pub fn get_peer(&self) -> Endpoint {
        Endpoint {
            connection: Rc::clone(&self.connection),
            is_listening_end: !self.is_listening_end,
        }
    }

    /// Returns how many more bytes this end may write.
    #[inline]
    pub fn count_writable_bytes(&self) -> usize {
        let capacity = self.local().limits.get().send_buffer_size
            + self.remote().limits.get().receive_buffer_size;
        capacity.saturating_sub(self.local().outgoing.borrow().count_unacknowledged_bytes())
    }

    /// Returns whether this end is in the state that Linux calls `TCP_CLOSE`.
    pub fn is_finished(&self) -> bool {
        let (outgoing, incoming) = (&self.local().outgoing, &self.remote().outgoing);
        self.local().phase.get() == Phase::Aborted
            || (outgoing.borrow().is_fin_queued && incoming.borrow().is_fin_delivered)
    }

    /// Returns whether this end would retransmit something until its peer answered: a part of the
    /// handshake, a segment that has not arrived, or the probe of a closed receive window.
    pub fn is_awaiting_acknowledgement(&self) -> bool {
        let (local, remote) = (self.local(), self.remote());
        let outgoing = local.outgoing.borrow();
        local.phase.get() == Phase::Connecting
            || outgoing.has_segments_in_flight()
            || outgoing.count_unacknowledged_bytes() > remote.limits.get().receive_buffer_size
    }

    /// Returns when and why the peer lost the connection, if nothing will tell this end of it.
    pub fn get_half_open_cause(&self) -> Option<(Time, AbortCause)> {
        let incoming = self.remote().outgoing.borrow();
        let is_unaware = self.local().phase.get() == Phase::Established
            && !incoming.is_fin_delivered
            && !incoming.is_reset_queued;
        self.remote().abort_record.get().filter(|_| is_unaware)
    }
}
