//! Decodes the arguments of the socket system calls, and encodes their results.

use std::mem::offset_of;
use std::net::SocketAddr;
use std::rc::Rc;

use libc::{IPPROTO_IPV6, IPPROTO_TCP, IPPROTO_UDP, SOL_SOCKET};

use super::address::{Family, encode_address, read_address};
use super::options::OptionKey;
use super::pipe::open_pair;
use super::socket::{DatagramInfo, Directions, Socket, SocketFile, get_implied_flags};
use super::socket_pair::PairedSocket;
use super::tcp::TcpSocket;
use super::udp::UdpSocket;
use crate::call::{Call, CallResult, Errno};
use crate::sys::Buffer;

/// The flags that may be added to a socket type. They equal `O_CLOEXEC` and `O_NONBLOCK`.
const OPEN_FLAGS: i32 = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
const SEND_FLAGS: i32 = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL | libc::MSG_EOR | libc::MSG_CONFIRM;
const RECEIVE_FLAGS: i32 = libc::MSG_DONTWAIT
    | libc::MSG_NOSIGNAL
    | libc::MSG_PEEK
    | libc::MSG_WAITALL
    | libc::MSG_CMSG_CLOEXEC;

/// Returns the socket in the first argument, and the `MSG_*` bits that its status flags imply.
#[inline]
fn get_socket(call: &Call) -> CallResult<(Rc<dyn Socket>, i32)> {
    let file = call.get_file(0)?;
    let socket: &SocketFile = file.downcast().ok_or(Errno(libc::ENOTSOCK))?;
    Ok((Rc::clone(&socket.0), get_implied_flags(&file)))
}

/// Decodes the address in argument `index`, whose length is in the next argument.
fn read_address_argument(call: &Call, socket: &dyn Socket, index: usize) -> CallResult<SocketAddr> {
    let (address, length) = (call.arguments[index], call.arguments[index + 1] as u32);
    read_address(call, socket.get_common().family, address, length)
}

/// Copies as much of `value` to `address` as the `socklen_t` at `length_address` allows. Returns
/// the number of bytes copied.
fn write_truncated(
    call: &mut Call,
    value: &[u8],
    (address, length_address): (usize, usize),
) -> CallResult {
    let capacity: i32 = call.memory.read(length_address)?;
    let length = (usize::try_from(capacity).or(Err(Errno(libc::EINVAL)))?).min(value.len());
    call.memory.write_bytes(address, &value[..length])?;
    Ok(length)
}

/// Returns `address` through a pair of `sockaddr` and `socklen_t` pointers. `None` has length 0.
fn write_address(
    call: &mut Call,
    socket: &dyn Socket,
    address: Option<SocketAddr>,
    pointers: (usize, usize),
) -> CallResult {
    let family = socket.get_common().family;
    let bytes = address.map_or(Vec::new(), |address| encode_address(family, address));
    write_truncated(call, &bytes, pointers)?;
    (call.memory.write(pointers.1, bytes.len() as u32)).map(|()| 0)
}

pub(super) fn create_socket(call: &mut Call) -> CallResult {
    let [domain, kind, protocol] = [0, 1, 2].map(|index| call.get_int(index));
    let family = match domain {
        libc::AF_INET => Family::Ipv4,
        libc::AF_INET6 => Family::Ipv6,
        libc::AF_UNIX => return Err(call.reject("socket(AF_UNIX)")),
        _ => return Err(call.reject(format_args!("socket(domain={domain})"))),
    };
    let socket: Rc<dyn Socket> = match (kind & !OPEN_FLAGS, protocol) {
        (libc::SOCK_STREAM, 0 | IPPROTO_TCP) => TcpSocket::new(family),
        (libc::SOCK_DGRAM, 0 | IPPROTO_UDP) => UdpSocket::new(family),
        (libc::SOCK_STREAM, IPPROTO_UDP) | (libc::SOCK_DGRAM, IPPROTO_TCP) => {
            return Err(Errno(libc::EPROTONOSUPPORT));
        }
        (kind, _) => {
            return Err(call.reject(format_args!("socket(type={kind}, protocol={protocol})")));
        }
    };
    (call.process.descriptors).open(SocketFile(socket), libc::O_RDWR | kind & OPEN_FLAGS)
}

pub(super) fn create_socket_pair(call: &mut Call) -> CallResult {
    let flags = libc::O_RDWR | call.get_int(1) & OPEN_FLAGS;
    match (call.get_int(0), call.get_int(1) & !OPEN_FLAGS) {
        (libc::AF_UNIX, libc::SOCK_STREAM) => {
            let sockets = PairedSocket::create_pair().map(|it| (SocketFile(Rc::new(it)), flags));
            open_pair(call, call.arguments[3], sockets)
        }
        (libc::AF_UNIX, kind) => Err(call.reject(format_args!("socketpair(type={kind})"))),
        _ => Err(Errno(libc::EOPNOTSUPP)),
    }
}

pub(super) fn bind(call: &mut Call) -> CallResult {
    let (socket, _) = get_socket(call)?;
    let address = read_address_argument(call, &*socket, 1)?;
    socket.bind(call.process, address).map(|()| 0)
}

pub(super) fn listen(call: &mut Call) -> CallResult {
    let (socket, _) = get_socket(call)?;
    (socket.listen(call.process, call.arguments[1] as u32)).map(|()| 0)
}

pub(super) fn accept(call: &mut Call, open_flags: i32) -> CallResult {
    let (listener, flags) = get_socket(call)?;
    if open_flags & !OPEN_FLAGS != 0 {
        return Err(Errno(libc::EINVAL));
    }
    let (socket, peer_address) = listener.accept(call, flags)?;
    let open = |call: &mut Call| {
        if call.arguments[1] != 0 {
            let pointers = (call.arguments[1], call.arguments[2]);
            write_address(call, &*socket, Some(peer_address), pointers)?;
        }
        (call.process.descriptors).open(SocketFile(Rc::clone(&socket)), libc::O_RDWR | open_flags)
    };
    open(call).inspect_err(|_| socket.close(call.process))
}

pub(super) fn connect(call: &mut Call) -> CallResult {
    let (socket, flags) = get_socket(call)?;
    let address = read_address_argument(call, &*socket, 1)?;
    socket.connect(call, address, flags).map(|()| 0)
}

pub(super) fn shut_down(call: &mut Call) -> CallResult {
    let (socket, _) = get_socket(call)?;
    let how @ libc::SHUT_RD..=libc::SHUT_RDWR = call.get_int(1) else {
        return Err(Errno(libc::EINVAL));
    };
    let (read, write) = (how != libc::SHUT_WR, how != libc::SHUT_RD);
    (socket.shut_down(call.process, Directions { read, write })).map(|()| 0)
}

/// Sends `buffers` with `flags`, to the `sockaddr` with this address and length unless it is null.
#[inline]
fn send_buffers(call: &mut Call, buffers: &[Buffer], flags: i32, name: (usize, u32)) -> CallResult {
    let (socket, implied_flags) = get_socket(call)?;
    // On a stream, `MSG_MORE` only delays transmission.
    if flags & !SEND_FLAGS != 0
        && (flags & !SEND_FLAGS != libc::MSG_MORE || socket.get_common().protocol == IPPROTO_UDP)
    {
        return Err(call.reject(format_args!("send(flags={flags:#x})")));
    }
    let destination = match name {
        (0, _) | (_, 0) => None,
        (address, length) => {
            let family = socket.get_common().family;
            Some(read_address(call, family, address, length)?)
        }
    };
    socket.send_to(call, buffers, flags | implied_flags, destination)
}

#[inline]
pub(crate) fn send_to(call: &mut Call) -> CallResult {
    let [_, address, length, flags, name, name_length] = call.arguments;
    let buffers = [Buffer { address, length }];
    send_buffers(call, &buffers, flags as i32, (name, name_length as u32))
}

pub(super) fn send_message(call: &mut Call) -> CallResult {
    let header: libc::msghdr = call.memory.read(call.arguments[1])?;
    if header.msg_controllen != 0 {
        return Err(call.reject("sendmsg with control messages"));
    }
    let buffers = (call.memory).read_buffers(header.msg_iov.addr(), header.msg_iovlen)?;
    let name = (header.msg_name.addr(), header.msg_namelen);
    send_buffers(call, &buffers, call.get_int(2), name)
}

/// Receives into `buffers` with `flags`, and returns the source through `name` unless it is null.
#[inline]
fn receive_buffers(
    call: &mut Call,
    buffers: &[Buffer],
    flags: i32,
    name: (usize, usize),
    info: &mut Option<DatagramInfo>,
) -> CallResult {
    const PEEK_ALL: i32 = libc::MSG_PEEK | libc::MSG_WAITALL;
    let (socket, implied_flags) = get_socket(call)?;
    if flags != 0 {
        let is_modelled = match socket.get_common().protocol {
            IPPROTO_UDP => flags & !(RECEIVE_FLAGS | libc::MSG_TRUNC) == 0,
            _ => flags & !RECEIVE_FLAGS == 0 && flags & PEEK_ALL != PEEK_ALL,
        };
        if !is_modelled {
            return Err(call.reject(format_args!("recv(flags={flags:#x})")));
        }
    }
    let count = socket.receive_from(call, buffers, flags | implied_flags, info)?;
    if name.0 != 0 {
        write_address(call, &*socket, info.map(|info| info.source), name)?;
    }
    Ok(count)
}

#[inline]
pub(crate) fn receive_from(call: &mut Call) -> CallResult {
    let [_, address, length, flags, name, name_length] = call.arguments;
    let buffers = [Buffer { address, length }];
    receive_buffers(call, &buffers, flags as i32, (name, name_length), &mut None)
}

pub(super) fn receive_message(call: &mut Call) -> CallResult {
    let (address, mut info) = (call.arguments[1], None);
    let header: libc::msghdr = call.memory.read(address)?;
    let buffers = (call.memory).read_buffers(header.msg_iov.addr(), header.msg_iovlen)?;
    let name_length_address = address + offset_of!(libc::msghdr, msg_namelen);
    let name = (header.msg_name.addr(), name_length_address);
    let count = receive_buffers(call, &buffers, call.get_int(2), name, &mut info)?;
    let result_flags = match info.is_some_and(|info| info.is_truncated) {
        true => libc::MSG_TRUNC,
        false => 0,
    };
    (call.memory).write(address + offset_of!(libc::msghdr, msg_flags), result_flags)?;
    (call.memory).write(address + offset_of!(libc::msghdr, msg_controllen), 0_usize)?;
    Ok(count)
}

pub(super) fn get_local_address(call: &mut Call) -> CallResult {
    let (socket, _) = get_socket(call)?;
    let address = socket.get_common().local_address.get();
    let pointers = (call.arguments[1], call.arguments[2]);
    write_address(call, &*socket, Some(address), pointers)
}

pub(super) fn get_peer_address(call: &mut Call) -> CallResult {
    let (socket, _) = get_socket(call)?;
    let address = socket.get_peer_address().ok_or(Errno(libc::ENOTCONN))?;
    let pointers = (call.arguments[1], call.arguments[2]);
    write_address(call, &*socket, Some(address), pointers)
}

/// Returns the option that `call` names, or `errno` if its level is not one of the socket's.
fn read_option_key(call: &Call, socket: &dyn Socket, errno: i32) -> CallResult<OptionKey> {
    let (common, level) = (socket.get_common(), call.get_int(1));
    match level {
        SOL_SOCKET => {}
        _ if common.family == Family::Unix => return Err(Errno(libc::EOPNOTSUPP)),
        IPPROTO_TCP if common.protocol != IPPROTO_TCP => return Err(Errno(errno)),
        IPPROTO_IPV6 if common.family != Family::Ipv6 => return Err(Errno(errno)),
        _ => {}
    }
    Ok((level, call.get_int(2)))
}

pub(super) fn get_option(call: &mut Call) -> CallResult {
    let (socket, _) = get_socket(call)?;
    let common = socket.get_common();
    let key @ (level, name) = read_option_key(call, &*socket, libc::EOPNOTSUPP)?;
    let state = match key {
        (SOL_SOCKET, libc::SO_ERROR) => Some(socket.take_error().unwrap_or(0)),
        (SOL_SOCKET, libc::SO_TYPE) if common.protocol == IPPROTO_UDP => Some(libc::SOCK_DGRAM),
        (SOL_SOCKET, libc::SO_TYPE) => Some(libc::SOCK_STREAM),
        (SOL_SOCKET, libc::SO_DOMAIN) => Some(common.family as i32),
        (SOL_SOCKET, libc::SO_PROTOCOL) => Some(common.protocol),
        (SOL_SOCKET, libc::SO_ACCEPTCONN) => Some(socket.is_listening().into()),
        _ => None,
    };
    let value = (state.map(|state| state.to_ne_bytes().into()))
        .or_else(|| common.options.borrow().encode_value(key))
        .ok_or_else(|| call.reject(format_args!("getsockopt(level={level}, name={name})")))?;
    let length = write_truncated(call, &value, (call.arguments[3], call.arguments[4]))?;
    (call.memory.write(call.arguments[4], length as u32)).map(|()| 0)
}

pub(super) fn set_option(call: &mut Call) -> CallResult {
    let (socket, _) = get_socket(call)?;
    let key = read_option_key(call, &*socket, libc::ENOPROTOOPT)?;
    (socket.get_common().options.borrow_mut()).set_value(call, key)?;
    socket.apply_options(call.process);
    Ok(0)
}
