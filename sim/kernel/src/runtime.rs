//! The shared handle on one run, and the delivery of notifications to its controller.

use std::cell::{Cell, OnceCell, Ref, RefCell, RefMut};
use std::hash::Hasher;
use std::rc::Rc;

use seedfall_contract::{EventBus, NodeId, Time};

use crate::config::RuntimeConfig;
use crate::controls::Controls;
use crate::name_table::NameTable;
use crate::notification::Notification;
use crate::probes::{KERNEL_PROBES, LoggedHit};
use crate::run::Sample;
use crate::schedule::RecordedChoice;
use crate::trace::{MessageDigest, Tracer};
use crate::world::{Counters, World};

thread_local! {
    static CURRENT_RUNTIME: RefCell<Option<Runtime>> = const { RefCell::new(None) };
}

/// Test policy that reacts to a run, such as a fault injector or a client driver.
pub trait Controller {
    /// Handles a notification. It is called before any further code of a node runs, so a link rule
    /// that is added in response to a probe applies to the rest of the handler that hit the probe.
    fn handle_notification(&mut self, controls: &mut Controls<'_>, notification: Notification);
}

/// The machines, network and event queue of one run. Cloning is cheap.
#[derive(Clone)]
pub struct Runtime(Rc<RuntimeState>);

struct RuntimeState {
    world: RefCell<World>,
    controller: OnceCell<Rc<RefCell<dyn Controller>>>,
    probe_names: NameTable,
    mutation_names: NameTable,
    /// For each mutation, whether a node has asked if it is enabled.
    is_mutation_reached: Box<[Cell<bool>]>,
    config: RuntimeConfig,
}

impl Runtime {
    /// Creates a run at time zero, with every node down.
    pub fn new(config: RuntimeConfig) -> Runtime {
        let kernel_probe_names = KERNEL_PROBES.iter().map(|probe| probe.name);
        let probe_names = Vec::from_iter(kernel_probe_names.chain(config.probe_names.clone()));
        Runtime(Rc::new(RuntimeState {
            world: RefCell::new(World::new(&config, probe_names.len())),
            controller: OnceCell::new(),
            probe_names: NameTable::new(probe_names),
            mutation_names: NameTable::new(config.mutation_names.clone()),
            is_mutation_reached: vec![Cell::new(false); config.mutation_names.len()].into(),
            config,
        }))
    }

    /// Returns the configuration that the run was created with.
    #[inline]
    pub fn config(&self) -> &RuntimeConfig {
        &self.0.config
    }

    /// Sets the receiver of notifications. Without one, they are discarded.
    ///
    /// # Panics
    ///
    /// If the run already has a controller.
    pub fn set_controller(&self, controller: Rc<RefCell<dyn Controller>>) {
        let result = self.0.controller.set(controller);
        assert!(result.is_ok(), "the runtime already has a controller");
    }

    /// Attaches `tracer`, or detaches the current one. Tracing does not change the run.
    pub fn set_tracer(&self, tracer: Option<Tracer>) {
        let mut world = self.borrow_world_mut();
        world.trace.tracer = tracer;
        // The clocks were chosen before a tracer could be attached.
        world.trace_overrides(0);
    }

    /// Starts to hash the `Debug` text of sent messages: the first 4,096 of each enum variant, and
    /// every 64th after that. Hashing does not change the run.
    pub fn enable_message_digest(&self) {
        self.borrow_world_mut().trace.message_digest = Some(MessageDigest::default());
    }

    /// Runs `action` with the run's controls. The controller receives every pending notification
    /// before and after it.
    pub fn control<T>(&self, action: impl FnOnce(&mut Controls<'_>) -> T) -> T {
        let world = &mut *self.borrow_world_mut();
        self.deliver_notifications(world);
        let result = action(&mut Controls(world));
        self.deliver_notifications(world);
        result
    }

    /// Makes this the thread's current runtime until the guard is dropped, so that
    /// [`Host::current`](crate::Host::current) finds it. The event loop does so itself.
    pub fn enter(&self) -> CurrentRuntimeGuard {
        CurrentRuntimeGuard(CURRENT_RUNTIME.replace(Some(self.clone())))
    }

    /// Returns the true time.
    pub fn now(&self) -> Time {
        self.borrow_world().now()
    }

    /// Returns the node whose code runs now, or ran last.
    pub fn get_current_node(&self) -> NodeId {
        self.borrow_world().current.node
    }

    /// Returns the totals of the run so far.
    pub fn get_counters(&self) -> Counters {
        let world = self.borrow_world();
        let counters = world.output.counters;
        Counters {
            peak_pending_count: counters.peak_pending_count.max(world.queue.peak_length()),
            ..counters
        }
    }

    /// Returns the names of the kernel's probes, then those of the configuration.
    pub fn get_probe_names(&self) -> &[&'static str] {
        self.0.probe_names.names()
    }

    /// Returns the name and hit count of every probe.
    pub fn list_probe_hits(&self) -> Vec<(&'static str, u64)> {
        let names = self.get_probe_names().iter().copied();
        names
            .zip(self.borrow_world().probes.iter_hit_counts())
            .collect()
    }

    /// Returns the names of the mutations whose sites a node has reached, enabled or not.
    pub fn list_reached_mutations(&self) -> Vec<&'static str> {
        let names = self.0.mutation_names.names().iter();
        let reached = (names.zip(&self.0.is_mutation_reached)).filter(|(_, it)| it.get());
        reached.map(|(name, _)| *name).collect()
    }

    /// Removes and returns the first hits of the enabled mutation's site, and the first hits of
    /// each probe after the first of those.
    pub fn take_hit_log(&self) -> Vec<LoggedHit> {
        std::mem::take(&mut self.borrow_world_mut().probes.hit_log)
    }

    /// Sets the bus that receives what nodes [observe](crate::Host::observe), and the simulator's
    /// [lifecycle events](seedfall_contract::observation::lifecycle). Its handlers must not call
    /// into the run.
    pub fn set_event_bus(&self, bus: EventBus) {
        self.borrow_world_mut().output.event_bus = bus;
    }

    /// Removes and returns the points that nodes recorded with [`Host::sample`](crate::Host::sample).
    pub fn take_samples(&self) -> Vec<Sample> {
        std::mem::take(&mut self.borrow_world_mut().output.samples)
    }

    /// Removes and returns the first 2^20 choices, if [`RuntimeConfig::records_choices`] is set.
    pub fn take_choices(&self) -> Vec<RecordedChoice> {
        self.borrow_world_mut().chooser.take_recorded()
    }

    /// Returns the digest of the events, the observations, and the values given to
    /// [`Controls::add_to_digest`].
    pub fn get_digest(&self) -> u64 {
        self.borrow_world().output.digest.finish()
    }

    /// Returns the digest of message contents, if it was [enabled](Runtime::enable_message_digest).
    pub fn get_message_digest(&self) -> Option<u64> {
        let world = self.borrow_world();
        world
            .trace
            .message_digest
            .as_ref()
            .map(MessageDigest::finish)
    }

    pub(crate) fn try_current() -> Option<Runtime> {
        CURRENT_RUNTIME.try_with(|it| it.borrow().clone()).ok()?
    }

    #[inline]
    pub(crate) fn borrow_world(&self) -> Ref<'_, World> {
        self.0.world.borrow()
    }

    #[inline]
    pub(crate) fn borrow_world_mut(&self) -> RefMut<'_, World> {
        self.0.world.borrow_mut()
    }

    #[inline]
    pub(crate) fn probe_table(&self) -> &NameTable {
        &self.0.probe_names
    }

    #[inline]
    pub(crate) fn mutation_table(&self) -> &NameTable {
        &self.0.mutation_names
    }

    #[inline]
    pub(crate) fn mark_mutation_reached(&self, index: usize) {
        self.0.is_mutation_reached[index].set(true);
    }

    /// Passes the pending notifications to the controller, including those that it causes.
    #[inline]
    pub(crate) fn deliver_notifications(&self, world: &mut World) {
        if !world.control.notifications.is_empty() {
            self.deliver_pending_notifications(world);
        }
    }

    #[inline(never)]
    fn deliver_pending_notifications(&self, world: &mut World) {
        let outer_cause = world.trace.cause;
        while let Some((notification, cause)) = world.control.notifications.pop_front() {
            if let Some(controller) = self.0.controller.get() {
                world.trace.cause = cause;
                let controls = &mut Controls(world);
                controller
                    .borrow_mut()
                    .handle_notification(controls, notification);
            }
        }
        world.trace.cause = outer_cause;
    }
}

/// Restores the thread's previous runtime when it is dropped. See [`Runtime::enter`].
#[must_use = "the runtime is current only while the guard lives"]
pub struct CurrentRuntimeGuard(Option<Runtime>);

impl Drop for CurrentRuntimeGuard {
    fn drop(&mut self) {
        CURRENT_RUNTIME.set(self.0.take());
    }
}

/// Returns the true time and the node whose code is running on this thread, for labelling log
/// lines. Returns `None` outside a run and inside the kernel, which includes a tracer.
pub fn get_current_location() -> Option<(Time, NodeId)> {
    let runtime = Runtime::try_current()?;
    let world = runtime.0.world.try_borrow().ok()?;
    Some((world.now(), world.current.node))
}
