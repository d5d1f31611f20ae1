//! The bound sockets of one protocol in one process.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::address::find_node_by_ip;
use super::options::{REUSE_ADDRESS, REUSE_PORT};
use super::socket::Socket;
use crate::call::{CallResult, Errno};
use crate::process::Process;

/// Linux's default `ip_local_port_range`.
const FIRST_EPHEMERAL_PORT: u16 = 32_768;
const EPHEMERAL_PORT_COUNT: u16 = 28_232;

pub(super) struct PortTable<T> {
    /// By port and binding id.
    sockets: RefCell<BTreeMap<(u16, u64), Rc<T>>>,
    binding_count: Cell<u64>,
}

impl<T> Default for PortTable<T> {
    fn default() -> Self {
        PortTable {
            sockets: RefCell::default(),
            binding_count: Cell::new(0),
        }
    }
}

fn get_key_range(port: u16) -> RangeInclusive<(u16, u64)> {
    (port, 0)..=(port, u64::MAX)
}

impl<T: Socket> PortTable<T> {
    /// Implements `bind`. Port 0 selects a free ephemeral port.
    pub fn bind(
        &self,
        process: &Process,
        socket: &Rc<T>,
        mut address: SocketAddr,
    ) -> CallResult<()> {
        if find_node_by_ip(process, address.ip()) != Some(process.context.id()) {
            return Err(Errno(libc::EADDRNOTAVAIL));
        }
        if socket.get_common().binding_id.get().is_some() {
            return Err(Errno(libc::EINVAL));
        }
        if address.port() == 0 {
            address.set_port(self.find_free_port(process)?);
        }
        self.check_conflicts(socket, address)?;
        self.insert(socket, address);
        Ok(())
    }

    /// Binds `socket` to an ephemeral port, unless it is bound.
    pub fn bind_implicitly(&self, process: &Process, socket: &Rc<T>) -> CallResult<()> {
        let common = socket.get_common();
        match common.binding_id.get() {
            Some(_) => Ok(()),
            None => self.bind(process, socket, common.family.get_unspecified_address()),
        }
    }

    /// Adds `socket` at `address`, without a check for conflicts.
    pub fn insert(&self, socket: &Rc<T>, address: SocketAddr) {
        let binding_id = self.binding_count.replace(self.binding_count.get() + 1);
        socket.get_common().binding_id.set(Some(binding_id));
        socket.get_common().local_address.set(address);
        (self.sockets.borrow_mut()).insert((address.port(), binding_id), Rc::clone(socket));
    }

    pub fn remove(&self, socket: &T) {
        let common = socket.get_common();
        if let Some(binding_id) = common.binding_id.take() {
            let key = (common.local_address.get().port(), binding_id);
            self.sockets.borrow_mut().remove(&key);
        }
    }

    pub fn list_sockets(&self) -> Vec<Rc<T>> {
        self.sockets.borrow().values().cloned().collect()
    }

    pub fn remove_all(&self) -> impl Iterator<Item = Rc<T>> {
        self.sockets.take().into_values()
    }

    /// Returns `EADDRINUSE` if another socket prevents `socket` from using `address`.
    pub fn check_conflicts(&self, socket: &T, address: SocketAddr) -> CallResult<()> {
        let (own, ip) = (socket.get_common(), address.ip());
        let is_conflict = |other_socket: &T| {
            let other = other_socket.get_common();
            let other_ip = other.local_address.get().ip();
            let both_have = |key| own.get_option(key) != 0 && other.get_option(key) != 0;
            let may_share =
                both_have(REUSE_PORT) || (both_have(REUSE_ADDRESS) && !other_socket.is_listening());
            let overlaps = own.covers_ip(ip, other_ip) || other.covers_ip(other_ip, ip);
            overlaps && !may_share && !std::ptr::eq(own, other)
        };
        let sockets = self.sockets.borrow();
        match (sockets.range(get_key_range(address.port()))).any(|(_, other)| is_conflict(other)) {
            true => Err(Errno(libc::EADDRINUSE)),
            false => Ok(()),
        }
    }

    /// Returns the socket that receives packets from `source` to `destination`, among those that
    /// satisfy `is_candidate`. The most specific wins, and `source` chooses among equals.
    pub fn find_receiver(
        &self,
        source: SocketAddr,
        destination: SocketAddr,
        is_candidate: impl Fn(&T) -> bool,
    ) -> Option<Rc<T>> {
        let sockets = self.sockets.borrow();
        let on_port = sockets.range(get_key_range(destination.port()));
        let ranked = on_port
            .filter(|(_, it)| is_candidate(it))
            .filter_map(|(key, socket)| {
                let common = socket.get_common();
                let bound_ip = common.local_address.get().ip();
                let is_connected = socket.get_peer_address().is_some();
                let tie_breaker = seedfall_kernel::Digest::of(&(key.1, source.port()));
                let rank = (is_connected, !bound_ip.is_unspecified(), tie_breaker);
                (common.covers_ip(bound_ip, destination.ip())).then_some((rank, socket))
            });
        let (_, socket) = ranked.max_by_key(|(rank, _)| *rank)?;
        Some(Rc::clone(socket))
    }

    fn find_free_port(&self, process: &Process) -> CallResult<u16> {
        let first_offset = process.context.random_below(EPHEMERAL_PORT_COUNT.into()) as u16;
        let sockets = self.sockets.borrow();
        (first_offset..EPHEMERAL_PORT_COUNT)
            .chain(0..first_offset)
            .map(|offset| FIRST_EPHEMERAL_PORT + offset)
            .find(|port| sockets.range(get_key_range(*port)).next().is_none())
            .ok_or(Errno(libc::EADDRINUSE))
    }
}
