//! A node's handle on its machine: everything that a node can do except send messages.

use std::any::Any;
use std::cell::RefMut;
use std::fmt;
use std::ops::RangeInclusive;
use std::rc::{Rc, Weak};
use std::time::Duration;

use seedfall_contract::{NodeId, micros, observation};

use crate::clock::{Instant, WallTime};
use crate::disk::{Disk, RawDisk};
use crate::event::{Event, EventKind};
use crate::machine::{Machine, ProcessState};
use crate::notification::Notification;
use crate::probes::KernelProbe;
use crate::random::Random;
use crate::run::Sample;
use crate::runtime::Runtime;
use crate::schedule::{ChoiceKind, ChoicePoint, Subject};
use crate::trace::TraceEventKind;
use crate::world::World;

/// A handle on one node's clocks, timers, disk, random stream and reports. Cloning is cheap.
#[derive(Clone)]
pub struct Host {
    pub(crate) runtime: Runtime,
    id: NodeId,
    /// The node's index in `World::machines`.
    pub(crate) index: usize,
}

impl Host {
    pub(crate) fn new(runtime: Runtime, id: NodeId) -> Host {
        let index = runtime.borrow_world().get_node_index(id);
        Host { runtime, id, index }
    }

    /// Returns the handle of the node whose code is running. It lets code that cannot be given a
    /// handle, such as a `Send + Sync` storage trait of a library, reach its node.
    ///
    /// # Panics
    ///
    /// If no simulation is running on this thread.
    #[track_caller]
    pub fn current() -> Host {
        Host::try_current().expect("Host::current was called outside a simulated node")
    }

    /// Like [`Host::current`], but returns `None` if no simulation is running on this thread.
    pub fn try_current() -> Option<Host> {
        let runtime = Runtime::try_current()?;
        let id = runtime.get_current_node();
        Some(Host::new(runtime, id))
    }

    /// Returns the id of this node.
    #[inline]
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Reads the monotonic clock, which drifts but never jumps.
    #[inline]
    pub fn now(&self) -> Instant {
        let world = self.runtime.borrow_world();
        world.machines[self.index].clock.read_monotonic(world.now())
    }

    /// Reads the wall clock, which has an offset, drifts and can jump.
    #[inline]
    pub fn wall_time(&self) -> WallTime {
        let world = self.runtime.borrow_world();
        world.machines[self.index].clock.read_wall(world.now())
    }

    /// Schedules a call of [`Node::on_timer`](crate::Node::on_timer) with `token`, for when the
    /// monotonic clock has advanced by `delay`. Only the end of the process cancels a timer.
    #[inline(always)]
    pub fn set_timer(&self, delay: Duration, token: u64) {
        let mut world = self.runtime.borrow_world_mut();
        let machine = &world.machines[self.index];
        if machine.state != ProcessState::Down {
            let deadline = machine.clock.compute_deadline(world.now(), delay);
            let (incarnation, cause) = (machine.incarnation, world.trace.cause);
            let timer = Event::new_local(EventKind::Timer, self.id, incarnation, token, cause);
            world.queue.push(deadline, timer);
        }
    }

    /// Returns this node's disk.
    #[inline]
    pub fn disk(&self) -> Disk<'_> {
        Disk::new(&self.runtime, self.id)
    }

    /// Returns this node's disk as a tree of inodes, for a back end that implements system calls.
    #[inline]
    pub fn get_raw_disk(&self) -> RawDisk<'_> {
        RawDisk::new(&self.runtime, self.id)
    }

    /// Returns a random number below `bound`, from this node's own stream.
    #[inline]
    pub fn random_below(&self, bound: u64) -> u64 {
        let mut world = self.runtime.borrow_world_mut();
        let sampled = world.machines[self.index].random.node.below(bound);
        world.choose(sampled, || {
            let range = 0..=bound.saturating_sub(1);
            ChoicePoint::uniform(self.id, Subject::NumberBelow(bound), range)
        })
    }

    /// Returns a random duration in `range`, from this node's own stream.
    #[inline]
    pub fn random_duration(&self, range: RangeInclusive<Duration>) -> Duration {
        let mut world = self.runtime.borrow_world_mut();
        let (min, max) = range.into_inner();
        let range = micros(min)..=micros(max);
        let sampled = (world.machines[self.index].random.node).between(range.clone());
        let describe = || ChoicePoint::uniform(self.id, Subject::DurationBetween(min, max), range);
        Duration::from_micros(world.choose(sampled, describe))
    }

    /// Makes a decision from `0..=max` whose neutral value is 0, such as whether to preempt a thread.
    /// `sample` draws it from this node's own stream, and must not use the host.
    ///
    /// Shrinking resets every such decision that a failure does not need to 0, and the report lists
    /// the rest under `name`. Decisions with different names do not shift one another in a pin.
    #[inline]
    pub fn choose(
        &self,
        name: &'static str,
        max: u64,
        sample: impl FnOnce(&mut Random) -> u64,
    ) -> u64 {
        let mut world = self.runtime.borrow_world_mut();
        let sampled = sample(&mut world.machines[self.index].random.node).min(max);
        world.choose(sampled, || {
            ChoicePoint::up_to(self.id, ChoiceKind::Decision, Subject::Name(name), max)
        })
    }

    /// Passes `event` to the checkers that subscribe to its type, and adds it to the run's digest.
    #[inline(always)]
    pub fn observe(&self, event: impl observation::Event) {
        let mut world = self.runtime.borrow_world_mut();
        if world.machines[self.index].state == ProcessState::Down {
            return;
        }
        if world.trace.is_enabled() {
            trace_observation(&mut world, self.id, &event);
        }
        world.publish(self.id, event);
    }

    /// Counts a hit of the probe `name` and triggers the faults that wait for it. A link fault
    /// affects the messages sent after this call. Other faults begin after the handler returns.
    ///
    /// # Panics
    ///
    /// If `name` is not in [`System::PROBES`](crate::System::PROBES).
    #[inline]
    #[track_caller]
    pub fn probe(&self, name: &'static str) {
        let Some(probe_index) = self.runtime.probe_table().get_index(name) else {
            panic_on_undeclared_name("probe", name, "PROBES");
        };
        let world = &mut *self.runtime.borrow_world_mut();
        world.trace(self.id, || TraceEventKind::ProbeHit(name));
        world.hit_probe(self.id, probe_index);
        self.runtime.deliver_notifications(world);
    }

    /// Returns whether the mutation `name` is enabled. Call it only where the answer changes what
    /// happens, because each `true` counts as a hit of the mutation.
    ///
    /// # Panics
    ///
    /// If `name` is not in [`System::MUTATIONS`](crate::System::MUTATIONS).
    #[inline]
    #[track_caller]
    pub fn mutated(&self, name: &'static str) -> bool {
        let Some(index) = self.runtime.mutation_table().get_index(name) else {
            panic_on_undeclared_name("mutation", name, "MUTATIONS");
        };
        self.runtime.mark_mutation_reached(index);
        let is_enabled = self.runtime.config().enabled_mutation_index == Some(index);
        if is_enabled {
            self.count_mutation_hit(name);
        }
        is_enabled
    }

    #[cold]
    fn count_mutation_hit(&self, name: &'static str) {
        let mut world = self.runtime.borrow_world_mut();
        world.output.counters.mutation_hit_count += 1;
        let (hit_count, now) = (world.output.counters.mutation_hit_count, world.now());
        world.probes.log_mutation_hit(hit_count, self.id, now);
        world.trace(self.id, || TraceEventKind::MutationHit(name));
    }

    /// Reports that this node became the leader of `group`, so that faults can target leaders and
    /// reports can show them. Groups are numbered from zero.
    pub fn lead(&self, group: u32) {
        let (world, node) = (&mut *self.runtime.borrow_world_mut(), self.id);
        world.trace(node, || TraceEventKind::LeaderElected { group });
        world.notify(Notification::LeaderElected { group, node });
        world.hit_probe(node, KernelProbe::LeaderElected as usize);
        self.runtime.deliver_notifications(world);
    }

    /// Reports that this node is no longer the leader of `group`.
    pub fn step_down(&self, group: u32) {
        let mut world = self.runtime.borrow_world_mut();
        world.trace(self.id, || TraceEventKind::LeaderSteppedDown { group });
    }

    /// Adds `value` to the time series `name`, at the current time.
    pub fn sample(&self, name: &'static str, value: i64) {
        let mut world = self.runtime.borrow_world_mut();
        let time = world.now();
        world.output.samples.push(Sample { name, time, value });
    }

    /// Adds `line` to the trace. It is formatted only if a tracer is attached.
    #[inline]
    pub fn log(&self, line: fmt::Arguments<'_>) {
        let mut world = self.runtime.borrow_world_mut();
        world.trace(self.id, || TraceEventKind::Log(line.to_string()));
    }

    /// Adds `line` to the trace as a step of `client`'s current operation. If a violation names that
    /// operation, its report shows these lines.
    #[inline]
    pub fn log_for_client(&self, client: NodeId, line: fmt::Arguments<'_>) {
        let mut world = self.runtime.borrow_world_mut();
        world.trace(self.id, || TraceEventKind::ClientLog {
            client,
            text: line.to_string(),
        });
    }

    /// Stops this process, which restarts after 250 ms. What the handler sends, writes or observes after
    /// this call has no effect.
    pub fn exit(&self) {
        self.runtime.control(|controls| controls.exit(self.id));
    }

    #[inline]
    pub(crate) fn borrow_machine_mut(&self) -> RefMut<'_, Machine> {
        RefMut::map(self.runtime.borrow_world_mut(), |world| {
            &mut world.machines[self.index]
        })
    }

    /// Lets [`Host::find_process_local`] return `value` for as long as it lives.
    pub(crate) fn register_process_local<T: Any>(&self, value: &Rc<T>) {
        let locals = &mut self.borrow_machine_mut().process_locals;
        locals.push(Rc::downgrade(value) as Weak<dyn Any>);
    }

    pub(crate) fn find_process_local<T: Any>(&self) -> Option<Rc<T>> {
        let locals = &self.borrow_machine_mut().process_locals;
        locals
            .iter()
            .find_map(|local| local.upgrade()?.downcast().ok())
    }
}

#[cold]
fn trace_observation(world: &mut World, node: NodeId, event: &dyn fmt::Debug) {
    world.trace(node, || TraceEventKind::Observed(format!("{event:?}")));
}

#[cold]
#[track_caller]
fn panic_on_undeclared_name(noun: &str, name: &str, constant: &str) -> ! {
    panic!("{noun} `{name}` is not declared in System::{constant}")
}
