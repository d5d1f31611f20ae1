//! A process as a node of the kernel: runs its threads whenever an event makes one runnable.

use std::ffi::CString;
use std::hash::Hasher;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::Stage;
use seedfall_kernel::{Address, Context, Digest, DiskError, Node};

use crate::call::{Call, CallError, CallResult, CallState, ReturnValue};
use crate::calls::FIRST_PAUSE_COUNT;
use crate::cluster::CLIENT_RETURNED;
use crate::diagnosis::{Detail, Diagnosis};
use crate::net::{self, Packet};
use crate::preemption::{MAX_ALLOCATION_COUNTDOWN, PreemptionPolicy};
use crate::process::{Process, RunState, Termination, TokenOwner};
use crate::scheduler::{Status, ThreadIndex, WaitReason};
use crate::sys::{AddressSpace, EntryPoint, MAX_THREADS};
use crate::workload::SESSION_TIMER;
use crate::{calls, liveness, request};

/// Code takes no simulated time, except that a thread sleeps once its process has done this much
/// work without becoming idle. So time passes during a loop that polls.
const TIME_SLICE_NANOS: u64 = 1_000_000;
const CALL_NANOS: u64 = 200;
const ALLOCATION_NANOS: u64 = 20;
/// That sleep doubles for each such part of a thread's busy score, so an endless loop reaches the
/// liveness timeout in seconds of CPU time.
const BUSY_SCORE_PER_DOUBLING: u32 = 128;
const MAX_SLICE_DOUBLINGS: u32 = 8;
const MAX_BACKTRACE_FRAMES: usize = 8;

pub(crate) struct ProcessNode {
    process: Process,
    /// `None` once the process can no longer run.
    space: Option<AddressSpace>,
    /// `None` until it starts a second thread.
    policy: Option<PreemptionPolicy>,
    allocation_countdown: u32,
    slice_nanos: u64,
    /// The earliest deadline for which a timer is set.
    armed_deadline: Option<u64>,
    request_digest: Digest,
}

impl ProcessNode {
    pub fn boot(
        cx: &Context<Packet>,
        run: &Rc<RunState>,
        entry: EntryPoint,
        environment: &[CString],
        sessions: Range<u16>,
    ) -> ProcessNode {
        let process = Process::new(cx, run, sessions.clone());
        sessions.for_each(|number| run.sessions.attach(number, cx));
        if process.is_plain_client() {
            run.driver.begin_work();
        }
        calls::open_standard_streams(&process);
        process.scheduler.threads.borrow_mut().insert();
        let name = CString::new(cx.id().to_string()).expect("a node's name has no NUL");
        let space = run.worker.take_space(cx.id()).and_then(|mut space| {
            space.start_process(entry, &name, environment)?;
            space.set_allocation_countdown(MAX_ALLOCATION_COUNTDOWN);
            space.set_clock_start(process.clock.get_start());
            Ok(space)
        });
        let mut node = ProcessNode {
            process,
            space: None,
            policy: None,
            allocation_countdown: MAX_ALLOCATION_COUNTDOWN,
            slice_nanos: 0,
            armed_deadline: None,
            request_digest: Digest::default(),
        };
        match space {
            Ok(space) => node.space = Some(space),
            Err(cause) => {
                let mut diagnosis = node
                    .process
                    .diagnose(None, format_args!("cannot start: {cause}"));
                diagnosis.may_corrupt_worker = true;
                node.end_run(diagnosis);
            }
        }
        node.run_threads();
        node
    }

    /// Runs threads until none is runnable.
    #[inline]
    fn run_threads(&mut self) {
        let mut may_deadlock = false;
        while self.space.is_some() {
            let mut threads = self.process.scheduler.threads.borrow_mut();
            let thread = match (&mut self.policy, &threads.run_queue[..]) {
                (Some(policy), run_queue @ [_, _, ..]) => {
                    let index = policy.choose_next_thread(&self.process.context, run_queue);
                    threads.run_queue.remove(index)
                }
                _ => match threads.run_queue.pop() {
                    Some(thread) => thread,
                    None => break,
                },
            };
            drop(threads);
            match self.run_thread(thread) {
                Ok(waits_for_thread) => may_deadlock = waits_for_thread,
                Err(()) => self.handle_termination(thread),
            }
        }
        self.slice_nanos = 0;
        if may_deadlock
            && let Some(space) = &mut self.space
            && let Some(diagnosis) = liveness::detect_deadlock(&self.process, space)
        {
            self.end_run(diagnosis);
        }
    }

    /// Runs `thread` until it blocks, is preempted or exits, and returns whether it may have been
    /// the last that could wake another. An error means that the process has a [`Termination`].
    #[inline]
    fn run_thread(&mut self, thread: ThreadIndex) -> Result<bool, ()> {
        let (process, host) = (&self.process, &*self.process.context);
        let space = self.space.as_mut().expect("the process can run");
        let (mut result, mut state, mut is_spinning) = {
            let mut threads = process.scheduler.threads.borrow_mut();
            let entry = threads.get(thread);
            (entry.result.take(), entry.call, entry.spin_score > 0)
        };
        space.advance_clock(process.clock.get_elapsed(host));
        if let Some(policy) = &mut self.policy
            && let length @ 1.. = policy.choose_atomic_window(host)
            && let Err(cause) = space.open_atomic_window(length)
        {
            process.fail(
                process.diagnose(None, format_args!("cannot make its code writable: {cause}")),
            );
            return Err(());
        }
        loop {
            let mut is_preemptible = true;
            if let Some(result) = result {
                space.advance_clock(process.clock.get_last_reading());
                let request = space.resume(thread as usize, result);
                process.clock.set_last_reading(space.get_clock_reading());
                is_preemptible = request.is_preemptible;
                state = CallState::new(request.number, request.arguments);
                if is_spinning
                    && !matches!(
                        state.number,
                        request::SPIN | request::PAUSE | request::ATOMIC_INSTRUCTION
                    )
                {
                    process
                        .scheduler
                        .threads
                        .borrow_mut()
                        .get(thread)
                        .spin_score = 0;
                    is_spinning = false;
                    if self.policy.is_some() {
                        space.set_pause_countdown(thread as usize, FIRST_PAUSE_COUNT);
                    }
                }
            }
            let (outcome, mut latency) = if state.number == request::SPAWN_THREAD {
                let outcome = spawn_thread(process, space, thread, state.arguments).into();
                let policy = self
                    .policy
                    .get_or_insert_with(|| PreemptionPolicy::generate(host));
                self.allocation_countdown = policy.choose_allocation_countdown(host);
                space.set_allocation_countdown(self.allocation_countdown);
                // The guest yields once it has stored the new thread's handle.
                is_preemptible = false;
                (outcome, Duration::ZERO)
            } else {
                let mut call = Call::new(process, space.get_memory(), thread, state);
                let outcome = calls::handle_call(&mut call);
                if outcome == ReturnValue::BLOCKED {
                    let (reason, state) = (call.wait_reason, call.get_state());
                    self.suspend(thread, reason, state, None);
                    return Ok(state.deadline.is_none() && reason.is_on_thread());
                }
                (outcome, call.latency)
            };
            let ReturnValue(value) = outcome;
            if outcome == ReturnValue::TERMINATED {
                return match state.number {
                    libc::SYS_exit => process.check_running().map(|()| true),
                    _ => Err(()),
                };
            } else if value < 0 {
                crate::fs::report_disk_error(process, thread, state.number, -value as i32);
            }
            result = Some(value);
            self.request_digest
                .write_u64((state.number as u64) << 40 ^ value as u64);

            let mut cost = CALL_NANOS;
            let is_preempted = match (state.number, &self.policy) {
                (request::ALLOCATION, policy) => {
                    let count = self.allocation_countdown;
                    cost = u64::from(count) * ALLOCATION_NANOS;
                    if let Some(policy) = policy {
                        self.allocation_countdown = policy.choose_allocation_countdown(host);
                    }
                    space.set_allocation_countdown(self.allocation_countdown);
                    policy.is_some() && count < MAX_ALLOCATION_COUNTDOWN
                }
                (_, None) => false,
                (libc::SYS_sched_yield, _) => true,
                (request::ATOMIC_INSTRUCTION, Some(policy)) => policy.preempts_atomic(host),
                (_, Some(policy)) => policy.preempts_call(host),
            };
            self.slice_nanos += cost;
            if !is_preemptible && latency.is_zero() {
                continue;
            }
            if self.slice_nanos >= TIME_SLICE_NANOS {
                self.slice_nanos = 0;
                latency += end_time_slice(process, thread, state.number);
            } else if is_preempted && let Some(policy) = &mut self.policy {
                latency += policy.choose_stall(host);
            }
            if !latency.is_zero() {
                state.deadline = Some(process.clock.get_elapsed(host) + latency.as_nanos() as u64);
                self.suspend(thread, WaitReason::Processor, state, result);
                return Ok(false);
            }
            if is_preempted {
                let mut threads = process.scheduler.threads.borrow_mut();
                if !threads.run_queue.is_empty() {
                    threads.get(thread).result = result;
                    threads.run_queue.push(thread);
                    return Ok(false);
                }
            }
        }
    }

    #[inline]
    fn suspend(
        &mut self,
        thread: ThreadIndex,
        reason: WaitReason,
        call: CallState,
        result: Option<isize>,
    ) {
        let mut threads = self.process.scheduler.threads.borrow_mut();
        let entry = threads.get(thread);
        (entry.status, entry.call, entry.result) = (Status::Blocked(reason), call, result);
        if result.is_none() {
            entry.busy_score = 0;
        }
        drop(threads);
        if let Some(deadline) = call.deadline {
            self.arm_timer(deadline);
        }
    }

    /// Sets a timer for `deadline`, unless an earlier one is set. Most timeouts never expire, and a
    /// kernel timer cannot be cancelled.
    #[inline]
    fn arm_timer(&mut self, deadline: u64) {
        /// A timeout of more than 30 years is treated as none.
        const MAX_DEADLINE: u64 = 1 << 60;
        if deadline < self.armed_deadline.unwrap_or(MAX_DEADLINE) {
            self.armed_deadline = Some(deadline);
            let host = &self.process.context;
            let nanos = deadline.saturating_sub(self.process.clock.get_elapsed(host));
            host.set_timer(
                Duration::from_micros(nanos.div_ceil(1000)),
                TokenOwner::Scheduler.encode(0),
            );
        }
    }

    fn wake_expired_threads(&mut self) {
        let now = self.process.clock.get_elapsed(&self.process.context);
        self.armed_deadline.take_if(|deadline| *deadline <= now);
        let next_deadline = self
            .process
            .scheduler
            .threads
            .borrow_mut()
            .wake_expired(now);
        if let Some(deadline) = next_deadline {
            self.arm_timer(deadline);
        }
    }

    #[cold]
    fn handle_termination(&mut self, thread: ThreadIndex) {
        let process = &self.process;
        match process
            .termination
            .take()
            .expect("a call that terminates records why")
        {
            Termination::Failure(mut diagnosis) => {
                let space = self.space.as_mut().expect("the process has just run");
                let frame_count = if diagnosis.kind.is_some() {
                    MAX_BACKTRACE_FRAMES
                } else {
                    2
                };
                let backtrace = space.capture_backtrace(thread as usize);
                diagnosis
                    .details
                    .push(Detail::Backtrace(backtrace, frame_count));
                self.end_run(*diagnosis);
            }
            Termination::Exit(status) if process.is_plain_client() && status != 0 => {
                let summary = format_args!("exited with status {status}");
                self.end_run(liveness::diagnose(process, "client-failed", summary));
            }
            Termination::Exit(status) => {
                calls::flush_output(process);
                process
                    .context
                    .log(format_args!("exits with status {status}"));
                process.descriptors.close_all(process);
                if process.is_plain_client() {
                    // The node stays up, so that its sockets finish sending.
                    process.context.probe(CLIENT_RETURNED);
                    process.run.driver.end_work();
                } else {
                    process.context.exit();
                }
                self.release_space();
            }
        }
    }

    #[cold]
    fn end_run(&mut self, mut diagnosis: Diagnosis) {
        calls::flush_output(&self.process);
        if diagnosis.kind.is_some() {
            let lines = self.process.recent_lines.take().into_iter();
            diagnosis
                .details
                .extend(lines.map(|line| Detail::Line(format!("last output: {line}"))));
        }
        let run = &self.process.run;
        run.worker.diagnosis.borrow_mut().get_or_insert(diagnosis);
        run.driver.abort_run();
        self.release_space();
    }

    fn release_space(&mut self) {
        if let Some(space) = self.space.take() {
            (self.process.run.worker).return_space(self.process.context.id(), space);
        }
    }
}

fn spawn_thread(
    process: &Process,
    space: &mut AddressSpace,
    parent: ThreadIndex,
    arguments: [usize; 6],
) -> CallResult {
    let mut threads = process.scheduler.threads.borrow_mut();
    let index = threads.get_next_index();
    if index as usize >= MAX_THREADS {
        process.report_unmodelled(&format_args!("more than {MAX_THREADS} threads"));
        return Err(CallError::Terminated);
    }
    if let Err(cause) = space.spawn_thread(index as usize, arguments) {
        process.fail(process.diagnose(None, format_args!("cannot start a thread: {cause}")));
        return Err(CallError::Terminated);
    }
    for thread in [parent, index] {
        space.set_pause_countdown(thread as usize, FIRST_PAUSE_COUNT);
    }
    threads.insert();
    threads.get(index).is_detached = arguments[3] != 0;
    Ok(index as usize)
}

/// Returns how long `thread` sleeps for having exhausted the time slice at request `number`.
#[cold]
fn end_time_slice(process: &Process, thread: ThreadIndex, number: i64) -> Duration {
    let mut threads = process.scheduler.threads.borrow_mut();
    let score = &mut threads.get(thread).busy_score;
    // A thread that only allocates is probably computing. One that makes calls is probably polling.
    *score += if number == request::ALLOCATION { 1 } else { 8 };
    let doublings = (*score / BUSY_SCORE_PER_DOUBLING).min(MAX_SLICE_DOUBLINGS);
    Duration::from_nanos(TIME_SLICE_NANOS << doublings)
}

impl Node<Packet> for ProcessNode {
    #[inline]
    fn on_message(&mut self, _: &Context<Packet>, from: Address, packet: Packet) {
        net::handle_packet(&self.process, from.node, packet);
        self.run_threads();
    }

    fn on_timer(&mut self, _: &Context<Packet>, token: u64) {
        match TokenOwner::decode(token) {
            (TokenOwner::Network, payload) => net::handle_timer(&self.process, payload),
            _ if token == SESSION_TIMER => self.process.wake_all(&self.process.session_waiters),
            _ if self.space.is_some() => self.wake_expired_threads(),
            _ => {}
        }
        self.run_threads();
    }

    fn on_synced(&mut self, _: &Context<Packet>, token: u64, result: Result<(), DiskError>) {
        let thread = TokenOwner::decode(token).1 as ThreadIndex;
        let mut threads = self.process.scheduler.threads.borrow_mut();
        threads.get(thread).call.sync_result = Some(result);
        threads.wake(thread);
        drop(threads);
        self.run_threads();
    }
}

impl Drop for ProcessNode {
    fn drop(&mut self) {
        let (process, run) = (&self.process, &self.process.run);
        if let Some(space) = &mut self.space
            && run.driver.get_stage() == Stage::TimedOut
        {
            liveness::report_timeout(process, space);
        }
        net::handle_stop(process);
        process
            .sessions
            .clone()
            .for_each(|number| run.sessions.detach(number));
        let own_digest = self.request_digest.finish();
        (run.worker.request_digest).update(|digest| Digest::of(&(digest, own_digest)));
        self.release_space();
    }
}
