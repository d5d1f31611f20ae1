//! The operations of test policy on a run: process lifecycle, hardware faults and wakeups.

use std::hash::Hash;
use std::time::Duration;

use seedfall_contract::observation::lifecycle::{DiskCorrupted, ProcessStopped};
use seedfall_contract::{NodeId, Time};

use crate::digest::Digest;
use crate::event::{Event, EventKind, KernelEvent};
use crate::fs::DiskState;
use crate::machine::{ProcessState, RandomStreams};
use crate::network::LinkRule;
use crate::notification::{FaultId, Notification, WakeupId};
use crate::probes::KernelProbe;
use crate::random::Random;
use crate::schedule::{ChoicePoint, Subject};
use crate::storage::DiskFault;
use crate::trace::TraceEventKind;
use crate::world::World;

/// How long a process that exits stays down.
pub const RESTART_DELAY: Duration = Duration::from_millis(250);
/// A resumed process handles its backlog within this many microseconds.
const BACKLOG_WINDOW_MICROS: u64 = 200;

/// Acts on a run. No method calls a node or the controller: each only changes state and queues
/// events and [`Notification`]s, so the caller is never re-entered.
///
/// Methods that take a node panic if the run does not [contain](Controls::contains_node) it.
pub struct Controls<'a>(pub(crate) &'a mut World);

/// Time, wakeups and the trace.
impl Controls<'_> {
    /// Returns the true time.
    pub fn now(&self) -> Time {
        self.0.now()
    }

    /// Returns the current schedule seed.
    pub fn get_schedule_seed(&self) -> u64 {
        self.0.schedule_seed
    }

    /// Replaces the schedule seed at `time`, and samples every choice from then on. What happens
    /// before that time does not change.
    pub fn schedule_reseed(&mut self, time: Time, schedule_seed: u64) {
        self.0.schedule(time, KernelEvent::Reseed(schedule_seed));
    }

    pub(crate) fn reseed(&mut self, schedule_seed: u64) {
        self.0.schedule_seed = schedule_seed;
        for machine in &mut self.0.machines {
            machine.random = RandomStreams::new(schedule_seed, machine.id);
        }
        self.0.network.reseed(schedule_seed);
        self.0.chooser.discard_choices();
    }

    /// Schedules a [`Notification::Wakeup`]. A `time` in the past means now.
    pub fn schedule_wakeup(&mut self, time: Time) -> WakeupId {
        self.0.control.last_wakeup_id += 1;
        let id = WakeupId(self.0.control.last_wakeup_id);
        self.0.schedule(time, KernelEvent::Wakeup(id));
        id
    }

    /// Ends the run: at once if called on a wakeup, and otherwise within the current microsecond.
    pub fn finish_run(&mut self) {
        self.0.control.is_finished = true;
        self.0.schedule(self.now(), KernelEvent::Deadline);
    }

    /// Adds `value` to the run's digest.
    pub fn add_to_digest(&mut self, value: &impl Hash) {
        value.hash(&mut self.0.output.digest);
    }

    /// Returns whether a tracer is attached.
    pub fn is_tracing(&self) -> bool {
        self.0.trace.is_enabled()
    }

    /// Emits a trace event, and makes it the cause of what follows. `create_kind` runs only if a
    /// tracer is attached.
    pub fn trace(&mut self, node: Option<NodeId>, create_kind: impl FnOnce() -> TraceEventKind) {
        self.0.trace_as_cause(node, self.0.trace.cause, create_kind);
    }
}

/// Probes.
impl Controls<'_> {
    /// Counts a hit by `node` of the probe at `probe_index`.
    pub fn hit_probe(&mut self, node: NodeId, probe_index: usize) {
        self.0.hit_probe(node, probe_index);
    }

    /// Sets whether each hit of the probe at `probe_index` gives a [`Notification::ProbeHit`].
    pub fn watch_probe(&mut self, probe_index: usize, is_watched: bool) {
        self.0.probes.set_watched(probe_index, is_watched);
    }

    /// Also watches every probe whose hit count is at most `max_hit_count`. Zero turns this off.
    pub fn watch_rare_probes(&mut self, max_hit_count: u64) {
        self.0.probes.watched_hit_limit = max_hit_count;
    }
}

/// Process lifecycle.
impl Controls<'_> {
    /// Returns the servers, then the clients.
    pub fn list_nodes(&self) -> Vec<NodeId> {
        self.0.list_nodes()
    }

    /// Returns the number of servers.
    pub fn server_count(&self) -> u16 {
        self.0.server_count()
    }

    /// Returns whether `node` is one of the run's servers or clients.
    pub fn contains_node(&self, node: NodeId) -> bool {
        self.0.contains_node(node)
    }

    /// Returns whether `node` has no process, running or paused.
    pub fn is_down(&self, node: NodeId) -> bool {
        self.0.get_machine(node).state == ProcessState::Down
    }

    /// Returns how many processes have stopped on `node`.
    pub fn get_incarnation(&self, node: NodeId) -> u32 {
        self.0.get_machine(node).incarnation
    }

    /// Schedules a boot of `node`, which is down, for the current time.
    pub fn boot(&mut self, node: NodeId) {
        self.0.schedule(self.now(), KernelEvent::Boot(node));
    }

    /// Schedules a boot of every node.
    pub fn boot_all(&mut self) {
        for node in self.list_nodes() {
            self.boot(node);
        }
    }

    /// Schedules a call of [`Node::on_signal`](crate::Node::on_signal) on the current process of
    /// `node`. A pause delays the signal, and a crash discards it.
    pub fn schedule_signal(&mut self, time: Time, node: NodeId) {
        let (incarnation, cause) = (self.get_incarnation(node), self.0.trace.cause);
        let signal = Event::new_local(EventKind::Signal, node, incarnation, 0, cause);
        self.0.queue.push(time, signal);
    }

    /// Kills the process of `node` and keeps its page cache. Returns `false` if it had none.
    pub fn crash(&mut self, node: NodeId) -> bool {
        self.stop_process(node, false)
    }

    /// Kills the process of `node`, resets its monotonic clock, and keeps the unsynced changes
    /// that `state` selects. Returns `false` if it had no process.
    pub fn cut_power(&mut self, node: NodeId, state: DiskState, random: &mut Random) -> bool {
        let had_process = self.stop_process(node, true);
        if !had_process {
            self.report_stop(node, true);
        }
        let machine = self.0.get_machine_mut(node);
        machine.is_powered = false;
        machine.clock.reset_monotonic(random);
        for loss in machine.storage.lose_power(state, random) {
            self.0
                .trace(node, || TraceEventKind::WritesLost(loss.to_string()));
            self.0
                .hit_probe(node, KernelProbe::UnsyncedWriteLost as usize);
        }
        had_process
    }

    /// Stops the process of `node` as if it had exited, and schedules its restart.
    pub fn exit(&mut self, node: NodeId) {
        if self.stop_process(node, false) {
            self.0
                .schedule(self.now() + RESTART_DELAY, KernelEvent::Boot(node));
        }
    }

    /// Pauses the process of `node`. Returns `false` if it was not running.
    pub fn pause(&mut self, node: NodeId) -> bool {
        let is_running = self.0.get_machine(node).state == ProcessState::Running;
        if is_running {
            self.set_state(node, ProcessState::Paused);
        }
        is_running
    }

    /// Resumes the process of `node`, if it is paused.
    pub fn resume(&mut self, node: NodeId) {
        if self.0.get_machine(node).state == ProcessState::Paused {
            self.set_state(node, ProcessState::Running);
            self.requeue_backlog(node);
        }
    }

    fn set_state(&mut self, node: NodeId, state: ProcessState) {
        self.0.get_machine_mut(node).state = state;
        self.0.control.fault_version += 1;
    }

    fn stop_process(&mut self, node: NodeId, power_lost: bool) -> bool {
        if self.is_down(node) {
            return false;
        }
        self.set_state(node, ProcessState::Down);
        self.0.get_machine_mut(node).incarnation += 1;
        self.requeue_backlog(node);
        self.0.schedule(self.now(), KernelEvent::DropProcess(node));
        self.report_stop(node, power_lost);
        self.0.notify(Notification::Stopped(node));
        true
    }

    fn report_stop(&mut self, node: NodeId, power_lost: bool) {
        self.0
            .trace(node, || TraceEventKind::Stopped { power_lost });
        self.0.publish(node, ProcessStopped { power_lost });
    }

    /// Within the backlog, each sender's messages keep their order, and so do timers. The order between those sources
    /// is random, as it is between the sockets of a real process. Sync completions go first,
    /// because the disk may be about to complete a later sync.
    fn requeue_backlog(&mut self, node: NodeId) {
        let now = self.now();
        let machine = self.0.get_machine_mut(node);
        let sampled = machine.random.hardware.bits();
        let backlog = std::mem::take(&mut machine.backlog);
        let salt = self.0.choose(sampled, || {
            ChoicePoint::uniform(node, Subject::Name("backlog order"), 0..=u64::MAX)
        });
        for event in backlog {
            let delay_micros = match event.kind {
                EventKind::SyncSucceeded | EventKind::SyncFailed => 0,
                _ => Digest::of(&(salt, event.sender)) % BACKLOG_WINDOW_MICROS,
            };
            self.0.queue.push(Time(now.0 + delay_micros), event);
        }
    }
}

/// Hardware faults.
impl Controls<'_> {
    /// Applies `rule` to the messages that are sent from now on.
    pub fn add_link_rule(&mut self, id: FaultId, rule: LinkRule) {
        self.0.network.add_rule(id, rule);
        self.0.control.fault_version += 1;
    }

    /// Removes the link rule that was added under `id`.
    pub fn remove_link_rule(&mut self, id: FaultId) {
        self.0.network.remove_rule(id);
        self.0.control.fault_version += 1;
    }

    /// Returns the latest arrival time of any message that a link rule delayed or duplicated.
    pub fn get_last_delayed_arrival(&self) -> Time {
        self.0.network.get_last_delayed_arrival()
    }

    /// Moves the wall clock of `node` by `offset_micros`.
    pub fn shift_wall_clock(&mut self, node: NodeId, offset_micros: i64) {
        self.0.get_machine_mut(node).clock.shift_wall(offset_micros);
    }

    /// Applies `fault` to the disk of `node` from now on.
    pub fn add_disk_fault(&mut self, node: NodeId, id: FaultId, fault: DiskFault) {
        self.0.get_machine_mut(node).storage.add_fault(id, fault);
    }

    /// Removes the fault that was added to the disk of `node` under `id`.
    pub fn remove_disk_fault(&mut self, node: NodeId, id: FaultId) {
        self.0.get_machine_mut(node).storage.remove_fault(id);
    }

    /// Corrupts a few synced bytes on the disk of `node`. Returns `false` if it has none.
    pub fn corrupt_disk(&mut self, node: NodeId, random: &mut Random) -> bool {
        let Some(corruption) = self.0.get_machine_mut(node).storage.corrupt(random) else {
            return false;
        };
        self.0.trace(node, || TraceEventKind::Corrupted {
            file: corruption.path,
            offset: corruption.offset,
            bytes: corruption.byte_count,
        });
        self.0.publish(node, DiskCorrupted);
        true
    }

    /// Returns the nodes whose disks were corrupted and are not yet
    /// [rebuilt](crate::Disk::rebuilt).
    pub fn list_corrupted_nodes(&self) -> Vec<NodeId> {
        let corrupted = self.0.machines.iter().filter(|it| it.storage.is_corrupted);
        corrupted.map(|machine| machine.id).collect()
    }
}
