//! Host names, the nodes' IP addresses, and the `sockaddr` encoding.
//!
//! `server-N` is 10.0.0.0 + N + 1, and `client-N` is 10.1.0.0 + N + 1. IPv6 has only `::1`, `::`
//! and IPv4-mapped addresses, which are held in their IPv4 form.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use seedfall_contract::NodeId;

use crate::call::{Call, CallResult, Errno};
use crate::process::Process;

const FIRST_OCTET: u8 = 10;
/// The shortest `sockaddr_in6` that Linux accepts: one without `sin6_scope_id`.
const MIN_IPV6_LENGTH: usize = 24;

/// The address family of a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Ipv4 = libc::AF_INET as isize,
    Ipv6 = libc::AF_INET6 as isize,
    Unix = libc::AF_UNIX as isize,
}

impl Family {
    /// Returns the address of a socket that is not bound.
    pub fn get_unspecified_address(self) -> SocketAddr {
        match self {
            Family::Ipv6 => (Ipv6Addr::UNSPECIFIED, 0).into(),
            _ => (Ipv4Addr::UNSPECIFIED, 0).into(),
        }
    }
}

fn get_node_ip(node: NodeId) -> Ipv4Addr {
    let [high, low] = (node.number() + 1).to_be_bytes();
    Ipv4Addr::new(FIRST_OCTET, node.is_client().into(), high, low)
}

fn find_node(process: &Process, is_client: bool, number: u16) -> Option<NodeId> {
    match is_client {
        true => (number < process.run.client_count).then(|| NodeId::client(number)),
        false => (number < process.run.server_count).then(|| NodeId::server(number)),
    }
}

/// Returns the node that `ip` names, as seen from `process`.
pub(super) fn find_node_by_ip(process: &Process, ip: IpAddr) -> Option<NodeId> {
    match ip {
        _ if ip.is_loopback() || ip.is_unspecified() => Some(process.context.id()),
        IpAddr::V4(ip) => match ip.octets() {
            [FIRST_OCTET, kind @ (0 | 1), high, low] => {
                let number = u16::from_be_bytes([high, low]).checked_sub(1)?;
                find_node(process, kind == 1, number)
            }
            _ => None,
        },
        IpAddr::V6(_) => None,
    }
}

/// Resolves `host_name`, which may be a dotted address, for `getaddrinfo`.
pub(crate) fn resolve_host(process: &Process, host_name: &str) -> Option<Ipv4Addr> {
    let name = host_name.strip_suffix('.').unwrap_or(host_name);
    if name.eq_ignore_ascii_case("localhost") {
        return Some(Ipv4Addr::LOCALHOST);
    }
    let Some((kind, number)) = name.split_once('-') else {
        return host_name.parse().ok();
    };
    let is_client = kind.eq_ignore_ascii_case("client");
    let node = find_node(process, is_client, number.parse().ok()?)?;
    (name.eq_ignore_ascii_case(&node.to_string())).then(|| get_node_ip(node))
}

/// The path of a packet that leaves a process.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub node: NodeId,
    pub source_ip: IpAddr,
    pub destination: SocketAddr,
}

impl Route {
    /// Finds the route to `destination` from a socket that is bound to `bound_ip`.
    pub fn find(call: &Call, bound_ip: IpAddr, mut destination: SocketAddr) -> CallResult<Route> {
        let (process, ip) = (call.process, destination.ip());
        if ip.is_multicast() || ip == Ipv4Addr::BROADCAST {
            return Err(call.reject(format_args!("the multicast or broadcast address {ip}")));
        }
        let node = find_node_by_ip(process, ip).ok_or(Errno(libc::ENETUNREACH))?;
        let loopback_ip = match ip {
            IpAddr::V4(_) => IpAddr::from(Ipv4Addr::LOCALHOST),
            IpAddr::V6(_) => IpAddr::from(Ipv6Addr::LOCALHOST),
        };
        if ip.is_unspecified() {
            destination.set_ip(loopback_ip);
        }
        let source_ip = match bound_ip.is_unspecified() {
            true if destination.ip().is_loopback() => loopback_ip,
            true => get_node_ip(process.context.id()).into(),
            false if bound_ip.is_ipv4() != ip.is_ipv4() => return Err(Errno(libc::ENETUNREACH)),
            false => bound_ip,
        };
        if source_ip.is_loopback() && node != process.context.id() {
            return Err(Errno(libc::EINVAL));
        }
        Ok(Route {
            node,
            source_ip,
            destination,
        })
    }
}

/// Decodes the `sockaddr` of `length` bytes at `address`, for a socket of `family`.
pub(super) fn read_address(
    call: &Call,
    family: Family,
    address: usize,
    length: u32,
) -> CallResult<SocketAddr> {
    let min_length = match family {
        Family::Ipv4 => size_of::<libc::sockaddr_in>(),
        Family::Ipv6 => MIN_IPV6_LENGTH,
        Family::Unix => return Err(call.reject("a named Unix domain socket")),
    };
    if !(min_length..=size_of::<libc::sockaddr_storage>()).contains(&(length as usize)) {
        return Err(Errno(libc::EINVAL));
    }
    let [address_family, port] = call.memory.read::<[u16; 2]>(address)?;
    let ip = match i32::from(address_family) {
        libc::AF_UNSPEC => return Err(call.reject("a socket address of family AF_UNSPEC")),
        other if other != family as i32 => return Err(Errno(libc::EAFNOSUPPORT)),
        libc::AF_INET => IpAddr::from(call.memory.read::<[u8; 4]>(address + 4)?),
        _ => IpAddr::from(call.memory.read::<[u8; 16]>(address + 8)?),
    };
    Ok(SocketAddr::new(ip.to_canonical(), u16::from_be(port)))
}

/// Encodes `address` as a `sockaddr` of `family`. A Unix socket is always unnamed.
pub(super) fn encode_address(family: Family, address: SocketAddr) -> Vec<u8> {
    let (family_bytes, port) = ((family as u16).to_ne_bytes(), address.port().to_be_bytes());
    let ipv6 = match (family, address.ip()) {
        (Family::Unix, _) => return family_bytes.to_vec(),
        (Family::Ipv4, IpAddr::V4(ip)) => {
            return [&family_bytes[..], &port, &ip.octets(), &[0; 8]].concat();
        }
        (_, IpAddr::V4(ip)) => ip.to_ipv6_mapped(),
        (_, IpAddr::V6(ip)) => ip,
    };
    [&family_bytes[..], &port, &[0; 4], &ipv6.octets(), &[0; 4]].concat()
}
