//! The thread schedule: which thread runs next, and when a running thread is preempted.
//!
//! Each decision is a choice of the kernel, where 0 means no preemption or the thread that has been
//! runnable longest. The policy only samples them, so a pin that fixes them does not depend on it.
//! Each process draws its own rates (swarm testing): one bug needs a switch in a narrow window, and
//! another needs one thread to run far ahead.

use std::time::Duration;

use seedfall_kernel::{Host, Random};

use crate::scheduler::ThreadIndex;

/// A process that is not preempted is interrupted after this many allocations, only to count them.
pub(crate) const MAX_ALLOCATION_COUNTDOWN: u32 = 4096;
/// The mean number of system calls between two preemptions.
const CALL_PERIODS: [u64; 5] = [2, 2, 8, 64, 1024];
/// The mean number of allocations between two preemptions.
const ALLOCATION_PERIODS: [u64; 4] = [4, 32, 256, 2048];
/// How many preemptions precede the first stall. Zero means no stalls.
const STALL_PERIODS: [u64; 4] = [0, 4, 32, 256];
/// How many thread switches precede the first window of atomic instructions. Zero means none.
const WINDOW_PERIODS: [u64; 4] = [0, 1, 1, 16];
/// A stall lasts up to 2^11 microseconds, and a window up to 1 + 2^5 instructions.
const MAX_STALL_BITS: u64 = 11;
const MAX_WINDOW_BITS: u64 = 5;

/// Selects ever rarer occurrences of an event, so that early ones are covered densely, and the
/// number selected grows more slowly than the length of a run.
#[derive(Default)]
struct BackoffSampler {
    period: u64,
    selected_count: u64,
    countdown: u64,
}

impl BackoffSampler {
    fn new(random: &mut Random, periods: &[u64]) -> BackoffSampler {
        let period = *random.pick(periods);
        BackoffSampler {
            period,
            selected_count: 0,
            countdown: match period {
                0 => u64::MAX,
                _ => random.below(period * 2),
            },
        }
    }

    /// Counts an occurrence. If it is selected, returns a number from 1 to `2^max_bits`, with small
    /// ones more likely.
    fn sample(&mut self, random: &mut Random, max_bits: u64) -> Option<u64> {
        if self.countdown > 0 {
            self.countdown -= 1;
            return None;
        }
        self.selected_count += 1;
        self.countdown = random.below(self.period * (1 + self.selected_count.pow(2) / 16));
        let bits = random.between(0..=max_bits);
        Some(1 + random.below(1 << bits))
    }
}

/// The preemption policy of a process that has started a second thread.
#[derive(Default)]
pub(crate) struct PreemptionPolicy {
    call_period: u64,
    allocation_period: u64,
    stalls: BackoffSampler,
    windows: BackoffSampler,
    /// If present, the runnable thread with the highest priority runs next, and then draws a new one
    /// (partial order sampling). So a thread is passed over n times with probability 1/n, not 2^-n.
    priorities: Option<Vec<u64>>,
}

impl PreemptionPolicy {
    pub fn generate(host: &Host) -> PreemptionPolicy {
        let mut policy = PreemptionPolicy::default();
        host.choose("preemption policy", 0, |random| {
            policy = PreemptionPolicy {
                call_period: *random.pick(&CALL_PERIODS),
                allocation_period: *random.pick(&ALLOCATION_PERIODS),
                stalls: BackoffSampler::new(random, &STALL_PERIODS),
                windows: BackoffSampler::new(random, &WINDOW_PERIODS),
                priorities: random.one_in(2).then(Vec::new),
            };
            0
        });
        policy
    }

    /// Returns the index in `run_queue` of the thread that runs next.
    pub fn choose_next_thread(&mut self, host: &Host, run_queue: &[ThreadIndex]) -> usize {
        let max_index = run_queue.len() as u64 - 1;
        host.choose("next thread in the run queue", max_index, |random| {
            let Some(priorities) = &mut self.priorities else {
                return random.between(0..=max_index);
            };
            let thread_count = run_queue
                .iter()
                .fold(0, |count, it| count.max(*it as usize + 1));
            priorities.resize_with(thread_count.max(priorities.len()), || random.bits());
            let get_priority = |index: &u64| priorities[run_queue[*index as usize] as usize];
            let index = (0..=max_index).max_by_key(get_priority).unwrap_or(0);
            priorities[run_queue[index as usize] as usize] = random.bits();
            index
        }) as usize
    }

    #[inline]
    pub fn preempts_call(&self, host: &Host) -> bool {
        let sample = |random: &mut Random| random.one_in(self.call_period).into();
        host.choose("preemption at a system call", 1, sample) == 1
    }

    pub fn preempts_atomic(&self, host: &Host) -> bool {
        let sample = |random: &mut Random| random.one_in(2).into();
        host.choose("preemption at an atomic instruction", 1, sample) == 1
    }

    /// Returns after how many allocations the process is preempted, or else
    /// [`MAX_ALLOCATION_COUNTDOWN`].
    pub fn choose_allocation_countdown(&self, host: &Host) -> u32 {
        let sample = |random: &mut Random| 1 + random.below(self.allocation_period * 2);
        let max_count = u64::from(MAX_ALLOCATION_COUNTDOWN) - 1;
        match host.choose(
            "count of allocations before a preemption",
            max_count,
            sample,
        ) {
            0 => MAX_ALLOCATION_COUNTDOWN,
            count => count as u32,
        }
    }

    /// Returns how long a preempted thread stays off the processor, while messages and timers
    /// arrive. Usually it is runnable again at once.
    pub fn choose_stall(&mut self, host: &Host) -> Duration {
        let sample = |random: &mut Random| self.stalls.sample(random, MAX_STALL_BITS).unwrap_or(0);
        let name = "stall of a preempted thread in microseconds";
        Duration::from_micros(host.choose(name, 1 << MAX_STALL_BITS, sample))
    }

    /// Returns at how many atomic instructions the thread that runs next can be preempted.
    pub fn choose_atomic_window(&mut self, host: &Host) -> u32 {
        let sample = |random: &mut Random| {
            (self.windows.sample(random, MAX_WINDOW_BITS)).map_or(0, |length| length + 1)
        };
        let name = "count of preemptible atomic instructions";
        host.choose(name, 1 + (1 << MAX_WINDOW_BITS), sample) as u32
    }
}
