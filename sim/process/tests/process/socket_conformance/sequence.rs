//! Generates and runs one sequence of non-blocking calls.
//!
//! On Linux, a sequence binds only to 127.0.0.1, and sends only to ports that it holds at the time.

use std::fmt::Debug;
use std::io::{self, IoSlice, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::{Errno, Result};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketAddrAny, SocketFlags, SocketType,
    sockopt,
};
use rustix::pipe::{PipeFlags, pipe_with};
use seedfall_kernel::Random;

const STEP_COUNT: usize = 60;
const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const NO_WAIT: Option<&Timespec> = Some(&Timespec {
    tv_sec: 0,
    tv_nsec: 0,
});

/// The objects that a sequence uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    Tcp,
    Udp,
    /// Pipes, eventfds and socket pairs.
    Local,
}

impl Domain {
    pub const ALL: [Domain; 3] = [Domain::Tcp, Domain::Udp, Domain::Local];
}

struct Slot {
    id: u64,
    descriptor: OwnedFd,
    /// The address that the socket is known to hold, and that others may connect or send to.
    target_address: Option<SocketAddr>,
    /// A TCP socket that neither listens nor has a connection.
    is_idle: bool,
    /// Linux releases an ephemeral port when a TCP socket disconnects, and the model does not.
    may_bind: bool,
    /// Versions of Linux differ on whether a listener may connect after `shutdown`.
    may_connect: bool,
}

struct Sequence {
    domain: Domain,
    random: Random,
    slots: Vec<Slot>,
    slot_count: u64,
    epoll: OwnedFd,
    /// Whether interests may be edge-triggered. Linux reports spurious edges after a TCP
    /// `shutdown`, at times that depend on delayed acknowledgements, so such a sequence has none.
    uses_edges: bool,
    transcript: Vec<String>,
}

/// Returns one line for each call of sequence `seed`, with its result.
pub fn run_sequence(domain: Domain, seed: u64) -> Vec<String> {
    let mut sequence = Sequence {
        domain,
        random: Random::new(seed, "conformance", domain as u64),
        slots: Vec::new(),
        slot_count: 0,
        epoll: epoll::create(CreateFlags::CLOEXEC).unwrap(),
        uses_edges: seed.is_multiple_of(2),
        transcript: Vec::new(),
    };
    if domain == Domain::Tcp {
        sequence.open_connection();
    }
    for _ in 0..STEP_COUNT {
        sequence.run_step();
    }
    sequence.transcript
}

impl Sequence {
    fn record<T: Debug>(&mut self, index: usize, call: &str, result: Result<T>) -> Option<T> {
        let text = match &result {
            Ok(value) => format!("{value:?}"),
            Err(errno) => format!("{} {}", errno.raw_os_error(), format_kind(*errno)),
        };
        (self.transcript).push(format!("#{} {call} = {text}", self.slots[index].id));
        result.ok()
    }

    fn add_slot(&mut self, descriptor: OwnedFd, origin: &str) -> usize {
        self.slots.push(Slot {
            id: self.slot_count,
            descriptor,
            target_address: None,
            is_idle: origin == "tcp",
            may_bind: matches!(origin, "tcp" | "udp"),
            may_connect: true,
        });
        (self.transcript).push(format!("#{} {origin}", self.slot_count));
        self.slot_count += 1;
        self.slots.len() - 1
    }

    fn create_object(&mut self) -> usize {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let create_socket =
            |kind| net::socket_with(AddressFamily::INET, kind, flags, None).unwrap();
        let (first, second, origins) = match (self.domain, self.random.below(4)) {
            (Domain::Tcp, _) => {
                let socket = create_socket(SocketType::STREAM);
                sockopt::set_tcp_nodelay(&socket, true).unwrap();
                return self.add_slot(socket, "tcp");
            }
            (Domain::Udp, _) => return self.add_slot(create_socket(SocketType::DGRAM), "udp"),
            (Domain::Local, 0) => {
                let mode = *(self.random).pick(&[EventfdFlags::SEMAPHORE, EventfdFlags::empty()]);
                let counter = eventfd(1, EventfdFlags::NONBLOCK | mode).unwrap();
                return self.add_slot(counter, &format!("eventfd {mode:?}"));
            }
            (Domain::Local, 1) => {
                let (reader, writer) = pipe_with(PipeFlags::NONBLOCK).unwrap();
                (reader, writer, ["pipe reader", "pipe writer"])
            }
            (Domain::Local, _) => {
                let pair = net::socketpair(AddressFamily::UNIX, SocketType::STREAM, flags, None);
                let (first, second) = pair.unwrap();
                (first, second, ["socket pair", "its peer"])
            }
        };
        self.add_slot(first, origins[0]);
        self.add_slot(second, origins[1])
    }

    fn open_connection(&mut self) {
        let [listener, client] = [(); 2].map(|()| self.create_object());
        self.bind(listener, None);
        self.listen(listener);
        self.connect(client, listener);
        self.accept(listener);
    }

    fn run_step(&mut self) {
        if self.slots.len() < 2 || (self.slots.len() < 5 && self.random.one_in(12)) {
            self.create_object();
        }
        let [index, other] = [(); 2].map(|()| self.random.below(self.slots.len() as u64) as usize);
        let is_local = self.domain == Domain::Local;
        match self.random.below(24) {
            0 if !is_local => self.bind(index, None),
            1 if !is_local => self.bind(index, Some(other)),
            2 => self.listen(index),
            3..=4 if !is_local => self.connect(index, other),
            5 => self.accept(index),
            6 => self.shut_down(index),
            // A UDP socket stays open, so that no peer sends to a port that has been released.
            7 if self.domain != Domain::Udp => self.close(index),
            8 => self.set_option(index),
            9 => self.query_state(index),
            10..=11 => self.poll(index),
            12..=13 => self.control_epoll(index),
            14..=16 => self.wait_on_epoll(),
            17..=20 => self.receive(index),
            _ => self.send(index, other),
        }
    }

    /// Binds to an ephemeral port, or to the port of slot `other`.
    fn bind(&mut self, index: usize, other: Option<usize>) {
        let taken_address = other.and_then(|other| self.slots[other].target_address);
        let slot = &mut self.slots[index];
        if slot.may_bind {
            let result = net::bind(&slot.descriptor, &taken_address.unwrap_or(ANY_PORT));
            if result.is_ok() {
                slot.target_address = convert_address(net::getsockname(&slot.descriptor).ok());
            }
            let call = format!("bind to a used port: {}", taken_address.is_some());
            self.record(index, &call, result);
        }
    }

    /// Binds an unbound socket, which Linux would otherwise bind to every interface.
    fn bind_to_loopback(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        if slot.may_bind && slot.target_address.is_none() {
            self.bind(index, None);
        }
    }

    fn listen(&mut self, index: usize) {
        self.bind_to_loopback(index);
        let slot = &mut self.slots[index];
        if slot.is_idle && !slot.may_bind {
            return;
        }
        let result = net::listen(&slot.descriptor, 64);
        slot.is_idle &= result.is_err();
        self.record(index, "listen", result);
    }

    fn connect(&mut self, index: usize, other: usize) {
        let Some(address) = self.slots[other]
            .target_address
            .filter(|_| index != other && self.slots[index].may_connect)
        else {
            return;
        };
        if self.domain == Domain::Udp {
            self.bind_to_loopback(index);
        }
        let slot = &mut self.slots[index];
        let result = net::connect(&slot.descriptor, &address);
        match result {
            Err(Errno::INPROGRESS) => {
                (slot.target_address, slot.may_bind, slot.is_idle) = (None, false, false);
            }
            Ok(()) | Err(Errno::ISCONN) => {}
            Err(_) => slot.is_idle = true,
        }
        self.record(
            index,
            &format!("connect to #{}", self.slots[other].id),
            result,
        );
    }

    fn accept(&mut self, index: usize) {
        match net::accept_with(&self.slots[index].descriptor, SocketFlags::NONBLOCK) {
            Ok(socket) => drop(self.add_slot(socket, "accepted")),
            Err(errno) => drop(self.record::<()>(index, "accept", Err(errno))),
        }
    }

    fn shut_down(&mut self, index: usize) {
        let how = *(self.random).pick(&[Shutdown::Read, Shutdown::Write, Shutdown::Both]);
        let slot = &mut self.slots[index];
        // On an idle TCP socket, Linux reports `ENOTCONN` and yet sets flags that are not modelled.
        if slot.is_idle || (self.domain == Domain::Tcp && self.uses_edges) {
            return;
        }
        if how != Shutdown::Write && sockopt::socket_acceptconn(&slot.descriptor) == Ok(true) {
            (slot.target_address, slot.may_bind, slot.is_idle) = (None, false, true);
            slot.may_connect = false;
        }
        let result = net::shutdown(&slot.descriptor, how);
        self.record(index, &format!("shutdown {how:?}"), result);
    }

    fn close(&mut self, index: usize) {
        self.record(index, "close", Ok(()));
        self.slots.remove(index);
    }

    fn set_option(&mut self, index: usize) {
        let (socket, value) = (&self.slots[index].descriptor, self.random.below(300) as u32);
        let (name, result) = match self.random.below(5) {
            0 => ("SO_LINGER", {
                sockopt::set_socket_linger(socket, Some(Duration::ZERO))
                    .and_then(|()| sockopt::socket_linger(socket))
                    .map(|linger| linger.is_some().into())
            }),
            1 => ("IP_TTL", {
                sockopt::set_ip_ttl(socket, value).and_then(|()| sockopt::ip_ttl(socket))
            }),
            2 => ("TCP_KEEPCNT", {
                sockopt::set_tcp_keepcnt(socket, value).and_then(|()| sockopt::tcp_keepcnt(socket))
            }),
            3 => ("SO_SNDBUF", {
                sockopt::set_socket_send_buffer_size(socket, 65_536 + value as usize)
                    .and_then(|()| sockopt::socket_send_buffer_size(socket))
                    .map(|size| size as u32)
            }),
            _ => ("TCP_NODELAY", sockopt::tcp_nodelay(socket).map(u32::from)),
        };
        self.record(index, &format!("option {name} {value}"), result);
    }

    fn query_state(&mut self, index: usize) {
        let socket = &self.slots[index].descriptor;
        let error = sockopt::socket_error(socket).map(|error| error.map_err(format_kind));
        let peer = net::getpeername(socket).map(|peer| convert_address(peer).map(|it| it.ip()));
        self.record(index, "SO_ERROR", error);
        self.record(index, "getpeername", peer);
    }

    fn poll(&mut self, index: usize) {
        let events = PollFlags::IN | PollFlags::OUT | PollFlags::RDHUP;
        let mut entries = [PollFd::new(&self.slots[index].descriptor, events)];
        let result = poll(&mut entries, NO_WAIT).map(|count| (count, entries[0].revents()));
        self.record(index, "poll", result);
    }

    fn control_epoll(&mut self, index: usize) {
        let (random, slot) = (&mut self.random, &self.slots[index]);
        let input = EventFlags::IN | EventFlags::RDHUP;
        let mut events = *random.pick(&[input, EventFlags::OUT, input | EventFlags::OUT]);
        events.set(EventFlags::ONESHOT, random.one_in(4));
        if self.uses_edges && !random.one_in(4) {
            // Linux also reports an output edge whenever it frees a buffer that was sent.
            events = input | EventFlags::ET;
        }
        let (epoll, object, data) = (&self.epoll, &slot.descriptor, EventData::new_u64(slot.id));
        let (name, result) = match random.below(6) {
            0 => ("delete", epoll::delete(epoll, object)),
            1..=2 => ("modify", epoll::modify(epoll, object, data, events)),
            _ => ("add", epoll::add(epoll, object, data, events)),
        };
        self.record(index, &format!("epoll {name} {events:?}"), result);
    }

    fn wait_on_epoll(&mut self) {
        let mut events = Vec::with_capacity(STEP_COUNT);
        let buffer = rustix::buffer::spare_capacity(&mut events);
        epoll::wait(&self.epoll, buffer, NO_WAIT).unwrap();
        let mut events = Vec::from_iter(events.iter().map(|it| (it.data.u64(), { it.flags })));
        events.sort_by_key(|(id, _)| *id);
        self.transcript.push(format!("epoll_wait = {events:?}"));
    }

    fn send(&mut self, index: usize, other: usize) {
        // Versions of Linux differ on a write of more than 8 bytes to an eventfd.
        let length = *self.random.pick(&[0, 1, 5, 8, 8]);
        let bytes = Vec::from_iter((0..length).map(|_| self.random.below(4) as u8));
        let mut address = None;
        if self.domain == Domain::Udp {
            self.bind_to_loopback(index);
            address = (self.slots[other].target_address).filter(|_| !self.random.one_in(3));
        }
        let (object, flags) = (&self.slots[index].descriptor, SendFlags::NOSIGNAL);
        let (name, result) = match (address, self.random.below(3)) {
            (Some(address), _) => {
                let name = format!("sendto #{}", self.slots[other].id);
                (name, net::sendto(object, &bytes, flags, &address))
            }
            (None, 0) => ("send".to_owned(), net::send(object, &bytes, flags)),
            (None, 1) if self.domain != Domain::Local && length > 0 => {
                let parts = [&bytes[..length / 2], &bytes[length / 2..]].map(IoSlice::new);
                ("writev".to_owned(), rustix::io::writev(object, &parts))
            }
            (None, _) => ("write".to_owned(), rustix::io::write(object, &bytes)),
        };
        self.record(index, &format!("{name} {bytes:?}"), result);
    }

    fn receive(&mut self, index: usize) {
        if sockopt::socket_type(&self.slots[index].descriptor).is_ok() {
            // After `FIONREAD`, the simulation has no short read of the bytes that it counted.
            let byte_count = rustix::io::ioctl_fionread(&self.slots[index].descriptor);
            self.record(index, "FIONREAD", byte_count);
        }
        let length = *self.random.pick(&[1, 3, 8, 40]);
        let (object, mut buffer) = (&self.slots[index].descriptor, vec![9; length]);
        let (name, result) = match self.random.below(4) {
            0 => ("read".to_owned(), rustix::io::read(object, &mut buffer)),
            1 => {
                let (front, back) = buffer.split_at_mut(length / 2);
                let mut parts = [front, back].map(IoSliceMut::new);
                ("readv".to_owned(), rustix::io::readv(object, &mut parts))
            }
            _ => {
                let flags = [RecvFlags::empty(), RecvFlags::PEEK, RecvFlags::WAITALL];
                let flags = *self.random.pick(&flags);
                let result = net::recvfrom(object, &mut buffer, flags);
                let source = convert_address(result.clone().ok().and_then(|it| it.2));
                let sender =
                    (self.slots.iter()).find(|it| source.is_some() && it.target_address == source);
                let name = format!("recvfrom {flags:?} from {:?}", sender.map(|it| it.id));
                (name, result.map(|it| it.0))
            }
        };
        let result = result.map(|count| &buffer[..count]);
        self.record(index, &format!("{name} {length}"), result);
    }
}

fn convert_address(address: Option<SocketAddrAny>) -> Option<SocketAddr> {
    address?.try_into().ok()
}

fn format_kind(errno: Errno) -> String {
    format!("{:?}", io::Error::from(errno).kind())
}
