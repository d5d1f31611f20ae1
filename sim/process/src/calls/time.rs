//! Clocks and sleeps.

use std::time::Duration;

use crate::call::{Call, CallResult, Errno};
use crate::scheduler::WaitReason;

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    let [first, second, third, ..] = call.arguments;
    Some(match call.number {
        libc::SYS_clock_gettime => read_clock(call),
        libc::SYS_clock_getres => write_optional(call, second, [0, 1]),
        libc::SYS_gettimeofday => get_time(call, libc::CLOCK_REALTIME).and_then(|time| {
            write_optional(call, first, [time.as_secs(), time.subsec_micros().into()])
        }),
        libc::SYS_time => get_time(call, libc::CLOCK_REALTIME).and_then(|time| {
            write_optional(call, first, [time.as_secs()]).map(|_| time.as_secs() as usize)
        }),
        libc::SYS_nanosleep => sleep(call, first, None),
        libc::SYS_clock_nanosleep => {
            let is_absolute = call.get_int(1) & libc::TIMER_ABSTIME != 0;
            sleep(call, third, is_absolute.then_some(call.get_int(0)))
        }
        libc::SYS_pause => Err(call.block(WaitReason::Call("pause"))),
        _ => return None,
    })
}

fn write_optional<const N: usize>(call: &mut Call, address: usize, words: [u64; N]) -> CallResult {
    if address != 0 {
        call.memory.write(address, words)?;
    }
    Ok(0)
}

#[inline]
fn get_time(call: &Call, clock_id: i32) -> CallResult<Duration> {
    let (clock, host) = (&call.process.clock, &call.process.context);
    let elapsed = clock.read(host);
    Ok(Duration::from_nanos(match clock_id {
        libc::CLOCK_MONOTONIC
        | libc::CLOCK_MONOTONIC_RAW
        | libc::CLOCK_MONOTONIC_COARSE
        | libc::CLOCK_BOOTTIME => clock.get_start() + elapsed,
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => {
            clock.convert_to_wall_time(host, elapsed)
        }
        // A process is treated as always on the processor.
        libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => elapsed,
        _ => return Err(Errno(libc::EINVAL)),
    }))
}

fn read_clock(call: &mut Call) -> CallResult {
    let time = get_time(call, call.get_int(0))?;
    (call.memory.write(
        call.arguments[1],
        [time.as_secs(), time.subsec_nanos().into()],
    ))
    .map(|()| 0)
}

pub(super) fn read_timespec(call: &Call, address: usize) -> CallResult<Duration> {
    match call.memory.read::<[i64; 2]>(address)? {
        [seconds @ 0..=i64::MAX, nanos @ 0..1_000_000_000] => {
            Ok(Duration::new(seconds as u64, nanos as u32))
        }
        _ => Err(Errno(libc::EINVAL)),
    }
}

/// Returns the time until clock `clock_id` reads `deadline`. A later clock jump does not change it.
pub(super) fn get_time_until(
    call: &Call,
    clock_id: i32,
    deadline: Duration,
) -> CallResult<Duration> {
    Ok(deadline.saturating_sub(get_time(call, clock_id)?))
}

/// Sleeps for the `timespec` at `address`, or until it if it is a reading of `absolute_clock`.
fn sleep(call: &mut Call, address: usize, absolute_clock: Option<i32>) -> CallResult {
    let time = read_timespec(call, address)?;
    let duration = absolute_clock.map_or(Ok(time), |clock| get_time_until(call, clock, time))?;
    match call.check_timeout(duration) {
        true => Ok(0),
        false => Err(call.block(WaitReason::Sleep)),
    }
}
