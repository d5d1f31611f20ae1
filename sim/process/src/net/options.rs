//! The values of a socket's options.

use std::time::Duration;

use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET};

use crate::call::{Call, CallResult, Errno};
use crate::sys::Plain;

/// An option's level and name.
pub(super) type OptionKey = (i32, i32);

pub(super) const REUSE_ADDRESS: OptionKey = (SOL_SOCKET, libc::SO_REUSEADDR);
pub(super) const REUSE_PORT: OptionKey = (SOL_SOCKET, libc::SO_REUSEPORT);
pub(super) const SEND_BUFFER: OptionKey = (SOL_SOCKET, libc::SO_SNDBUF);
pub(super) const RECEIVE_BUFFER: OptionKey = (SOL_SOCKET, libc::SO_RCVBUF);
pub(super) const USER_TIMEOUT: OptionKey = (IPPROTO_TCP, libc::TCP_USER_TIMEOUT);
pub(super) const IPV6_ONLY: OptionKey = (IPPROTO_IPV6, libc::IPV6_V6ONLY);
const KEEPALIVE: OptionKey = (SOL_SOCKET, libc::SO_KEEPALIVE);
const KEEPALIVE_IDLE: OptionKey = (IPPROTO_TCP, libc::TCP_KEEPIDLE);
const KEEPALIVE_INTERVAL: OptionKey = (IPPROTO_TCP, libc::TCP_KEEPINTVL);
const KEEPALIVE_COUNT: OptionKey = (IPPROTO_TCP, libc::TCP_KEEPCNT);

const DEFAULT_BUFFER_SIZE: i32 = 128 << 10;
const MAX_REQUESTED_BUFFER_SIZE: u32 = 4 << 20;

/// How `setsockopt` converts an integer.
#[derive(Clone, Copy)]
enum Conversion {
    Boolean,
    /// A value outside these bounds gives `EINVAL`.
    Range(i32, i32),
    /// -1 selects the default.
    HopLimit,
    /// Linux doubles the value, and raises it to this minimum.
    BufferSize(i32),
}

/// The integer options, with their defaults. Those without a constant above are only stored.
const INTEGER_OPTIONS: [(OptionKey, i32, Conversion); 17] = {
    use Conversion::{Boolean, BufferSize, HopLimit, Range};
    [
        (REUSE_ADDRESS, 0, Boolean),
        (REUSE_PORT, 0, Boolean),
        (SEND_BUFFER, DEFAULT_BUFFER_SIZE, BufferSize(4608)),
        (RECEIVE_BUFFER, DEFAULT_BUFFER_SIZE, BufferSize(2304)),
        (USER_TIMEOUT, 0, Range(0, i32::MAX)),
        (IPV6_ONLY, 0, Boolean),
        (KEEPALIVE, 0, Boolean),
        ((SOL_SOCKET, libc::SO_BROADCAST), 0, Boolean),
        ((IPPROTO_TCP, libc::TCP_NODELAY), 0, Boolean),
        ((IPPROTO_TCP, libc::TCP_QUICKACK), 1, Boolean),
        (KEEPALIVE_IDLE, 7200, Range(1, 32_767)),
        (KEEPALIVE_INTERVAL, 75, Range(1, 32_767)),
        (KEEPALIVE_COUNT, 9, Range(1, 127)),
        ((IPPROTO_IP, libc::IP_TTL), 64, HopLimit),
        ((IPPROTO_IP, libc::IP_TOS), 0, Range(0, 255)),
        ((IPPROTO_IPV6, libc::IPV6_UNICAST_HOPS), 64, HopLimit),
        ((IPPROTO_IPV6, libc::IPV6_TCLASS), 0, Range(0, 255)),
    ]
};

fn find_integer_option(key: OptionKey) -> Option<usize> {
    INTEGER_OPTIONS.iter().position(|option| option.0 == key)
}

/// `TCP_KEEPIDLE`, `TCP_KEEPINTVL` and `TCP_KEEPCNT`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Keepalive {
    pub idle_time: Duration,
    pub interval: Duration,
    pub max_probe_count: u32,
}

#[derive(Clone)]
pub(super) struct Options {
    pub receive_timeout: Option<Duration>,
    pub send_timeout: Option<Duration>,
    /// `l_onoff` and `l_linger`.
    linger: [i32; 2],
    /// In the order of [`INTEGER_OPTIONS`].
    integers: [i32; INTEGER_OPTIONS.len()],
}

impl Default for Options {
    fn default() -> Options {
        Options {
            receive_timeout: None,
            send_timeout: None,
            linger: [0; 2],
            integers: INTEGER_OPTIONS.map(|(_, default, _)| default),
        }
    }
}

impl Options {
    /// Returns the value of one of this module's constants.
    pub fn get_integer(&self, key: OptionKey) -> i32 {
        self.integers[find_integer_option(key).expect("the option is in INTEGER_OPTIONS")]
    }

    /// Returns the keepalive parameters, if `SO_KEEPALIVE` is set.
    pub fn get_keepalive(&self) -> Option<Keepalive> {
        let get_seconds = |key| Duration::from_secs(self.get_integer(key) as u64);
        (self.get_integer(KEEPALIVE) != 0).then(|| Keepalive {
            idle_time: get_seconds(KEEPALIVE_IDLE),
            interval: get_seconds(KEEPALIVE_INTERVAL),
            max_probe_count: self.get_integer(KEEPALIVE_COUNT) as u32,
        })
    }

    /// Returns whether `SO_LINGER` makes `close` reset the connection.
    pub fn is_close_abortive(&self) -> bool {
        self.linger == [1, 0]
    }

    /// Returns the bytes that `getsockopt` gives for `key`, or `None` if it is not modelled.
    pub fn encode_value(&self, key: OptionKey) -> Option<Vec<u8>> {
        let encode_timeout = |timeout: Option<Duration>| {
            let timeout = timeout.unwrap_or_default();
            let fields = [timeout.as_secs(), timeout.subsec_micros().into()];
            fields.map(u64::to_ne_bytes).concat()
        };
        Some(match key {
            (SOL_SOCKET, libc::SO_RCVTIMEO) => encode_timeout(self.receive_timeout),
            (SOL_SOCKET, libc::SO_SNDTIMEO) => encode_timeout(self.send_timeout),
            (SOL_SOCKET, libc::SO_LINGER) => self.linger.map(i32::to_ne_bytes).concat(),
            _ => self.integers[find_integer_option(key)?]
                .to_ne_bytes()
                .into(),
        })
    }

    /// Sets `key` to the value in the arguments of the `setsockopt` call.
    pub fn set_value(&mut self, call: &Call, key: OptionKey) -> CallResult<()> {
        match key {
            (SOL_SOCKET, libc::SO_RCVTIMEO) => self.receive_timeout = read_timeout(call)?,
            (SOL_SOCKET, libc::SO_SNDTIMEO) => self.send_timeout = read_timeout(call)?,
            (SOL_SOCKET, libc::SO_LINGER) => {
                self.linger = match read_value::<[i32; 2]>(call)? {
                    [0, _] => [0, self.linger[1]],
                    [_, seconds] => [1, seconds],
                }
            }
            (level, name) => {
                let index = find_integer_option(key).ok_or_else(|| {
                    call.reject(format_args!("setsockopt(level={level}, name={name})"))
                })?;
                let (_, default, conversion) = INTEGER_OPTIONS[index];
                self.integers[index] = match (conversion, read_value::<i32>(call)?) {
                    (Conversion::Boolean, value) => (value != 0).into(),
                    (Conversion::Range(min, max), value) if (min..=max).contains(&value) => value,
                    (Conversion::HopLimit, -1) => default,
                    (Conversion::HopLimit, value @ 1..=255) => value,
                    (Conversion::BufferSize(min), value) => {
                        min.max(2 * MAX_REQUESTED_BUFFER_SIZE.min(value as u32) as i32)
                    }
                    _ => return Err(Errno(libc::EINVAL)),
                };
            }
        }
        Ok(())
    }
}

fn read_value<T: Plain>(call: &Call) -> CallResult<T> {
    if call.get_int(4) < size_of::<T>() as i32 {
        return Err(Errno(libc::EINVAL));
    }
    call.memory.read(call.arguments[3])
}

fn read_timeout(call: &Call) -> CallResult<Option<Duration>> {
    let time: libc::timeval = read_value(call)?;
    match (time.tv_sec, time.tv_usec) {
        (0, 0) => Ok(None),
        (..0, 0..1_000_000) => Ok(Some(Duration::ZERO)),
        (seconds, micros @ 0..1_000_000) => {
            Ok(Some(Duration::new(seconds as u64, micros as u32 * 1_000)))
        }
        _ => Err(Errno(libc::EDOM)),
    }
}
