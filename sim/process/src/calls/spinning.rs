//! Threads that wait in a loop for another thread. Each time that one is found to spin, it sleeps.
//!
//! If no other thread has run since its last sleep, the loop is still waiting, and the sleep doubles.
//! Otherwise the loop may have ended and another begun, so the sleep grows far more slowly.

use std::time::Duration;

use seedfall_harness::NO_HANG;

use super::failures::describe_thread;
use crate::call::{Call, CallError, CallResult};
use crate::diagnosis::Diagnosis;
use crate::request;

/// A thread makes its first [`request::PAUSE`] after this many `pause` instructions.
pub(crate) const FIRST_PAUSE_COUNT: usize = 256;
/// About as long as those instructions take on a real processor.
const FIRST_SLEEP: Duration = Duration::from_micros(4);
/// The instruction count doubles with the sleep this many times. After that, simulated time passes
/// faster than real time would, which bounds the CPU time of a long wait.
const MAX_PAUSE_COUNT_DOUBLINGS: u32 = 12;
/// A [`request::SPIN`] costs milliseconds of CPU time, so its sleep is at least 2 ms.
const MIN_SPIN_DOUBLINGS: u32 = 9;
/// Sleeps that double this many times add up to 33 s.
const MAX_DOUBLINGS: u32 = 23;
const SCORE_PER_DOUBLING: u32 = 4096;

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    // The increment of the score reflects the CPU time of the request.
    let (min_doublings, small_increment) = match call.number {
        request::PAUSE => (0, 1),
        request::SPIN => (MIN_SPIN_DOUBLINGS, 32),
        _ => return None,
    };
    let mut threads = call.process.scheduler.threads.borrow_mut();
    let turn_count = threads.count_turns();
    let entry = threads.get(call.thread);
    let previous_turn_count = std::mem::replace(&mut entry.turn_count_at_spin, turn_count);
    let has_other_thread_run = turn_count > previous_turn_count + 1;
    let score = entry.spin_score.max(min_doublings * SCORE_PER_DOUBLING);
    let doublings = score / SCORE_PER_DOUBLING;
    let (increment, pause_doublings) = match has_other_thread_run {
        true => (small_increment, 0),
        false => (SCORE_PER_DOUBLING, doublings + 1),
    };
    entry.spin_score = score + increment;
    drop(threads);
    Some(if doublings < MAX_DOUBLINGS {
        call.add_latency(FIRST_SLEEP * 2_u32.pow(doublings));
        Ok(FIRST_PAUSE_COUNT << pause_doublings.min(MAX_PAUSE_COUNT_DOUBLINGS))
    } else if call.number == request::PAUSE {
        // The loop may still end by itself, so counting stops and the watchdog decides.
        Ok(0)
    } else {
        let thread = describe_thread(call);
        let summary = format_args!("hangs: {thread} is in a loop that nothing ends");
        call.process.fail(Diagnosis {
            checker: NO_HANG,
            ..call.process.diagnose(Some("endless-spin"), summary)
        });
        Err(CallError::Terminated)
    })
}
