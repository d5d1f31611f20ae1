//! The checker trait, and the connection between a checker and an event bus.

use std::any::TypeId;
use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::observation::lifecycle::RunFinished;
use crate::observation::{Event, EventBus, Observed};
use crate::{History, SettingError, Settings, Verdict, Violation};

/// Named measurements of a finished run. They never affect a run, so they may be floats.
pub type Metrics = BTreeMap<String, f64>;

/// Which part of a system a checker reads. `--black-box` runs only black-box checkers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Only what clients can observe.
    BlackBox,
    /// Also the events that servers report about their internal state.
    WhiteBox,
}

/// Checks one run. Each run has a new instance, which cannot see which mutation is enabled.
pub trait Checker: Attach + 'static {
    /// The name in scenarios and reports, such as `bank-total`.
    fn name() -> &'static str
    where
        Self: Sized;

    /// The guarantee, in one line.
    fn description() -> &'static str
    where
        Self: Sized;

    /// Which part of the system the checker reads.
    fn visibility() -> Visibility
    where
        Self: Sized,
    {
        Visibility::BlackBox
    }

    /// Creates the checker from the scenario's table that has its name.
    fn configure(settings: &Settings) -> Result<Self, SettingError>
    where
        Self: Sized;

    /// Registers the checker's event handlers. Each handler's signature names its event type.
    fn subscribe(_subscriptions: &mut Subscriptions<Self>)
    where
        Self: Sized,
    {
    }

    /// Handles an untyped [`Observation`](crate::Observation). It is always subscribed.
    fn observe(&mut self, _event: &Observed) -> Result<(), Violation> {
        Ok(())
    }

    /// The counters that the checker reads. The harness fills them in before [`Checker::finish`].
    fn run_counters(&mut self) -> &mut [RunCounter] {
        &mut []
    }

    /// Returns the verdict. This is also called on a run that ended early, because of a panic, the
    /// event budget or a liveness timeout, so check final state only after [`RunFinished`].
    fn finish(&mut self, history: &History) -> Verdict;

    /// Adds the checker's metrics, such as `wrong_audits`. Called after [`Checker::finish`].
    fn measure(&self, _metrics: &mut Metrics) {}
}

/// A count over a whole run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunCounter {
    /// A probe name, or `messages` (delivered), `bytes-written` or `seconds` (rounded up).
    pub name: String,
    /// The count at the end of the run.
    pub count: u64,
}

/// The return type of an event handler: `Result<(), Violation>`, or `()` if it cannot fail.
pub trait HandlerResult {
    /// Converts the value to a `Result`.
    fn into_result(self) -> Result<(), Violation>;
}

impl HandlerResult for () {
    #[inline]
    fn into_result(self) -> Result<(), Violation> {
        Ok(())
    }
}

impl HandlerResult for Result<(), Violation> {
    #[inline]
    fn into_result(self) -> Result<(), Violation> {
        self
    }
}

struct CheckerState<C: ?Sized> {
    /// `false` while a handler runs, and permanently once one has failed or panicked.
    is_ready: bool,
    violation: Option<Violation>,
    checker: C,
}

/// Collects the event handlers of checker `C`. See [`Checker::subscribe`].
pub struct Subscriptions<'a, C> {
    bus: &'a mut EventBus,
    state: &'a Rc<RefCell<CheckerState<C>>>,
}

impl<C: Checker> Subscriptions<'_, C> {
    /// Calls `handler` with each event of type `E`.
    ///
    /// If it returns a violation, the event's time and node are added to the violation, the run
    /// fails, and the checker receives no more events.
    pub fn add<E: Event, R: HandlerResult>(
        &mut self,
        handler: impl Fn(&mut C, &Observed<E>) -> R + 'static,
    ) -> &mut Self {
        let state = Rc::clone(self.state);
        self.bus.subscribe(move |event: &Observed<E>| {
            let state = &mut *state.borrow_mut();
            if !std::mem::take(&mut state.is_ready) {
                return;
            }
            match handler(&mut state.checker, event).into_result() {
                Ok(()) => state.is_ready = true,
                Err(violation) => {
                    std::hint::cold_path();
                    let has_node = TypeId::of::<E>() != TypeId::of::<RunFinished>();
                    let node = has_node.then_some(event.node);
                    let violation = violation.with_source_event(format!("{:?}", event.what));
                    state.violation = Some(violation.with_source(event.time, node));
                }
            }
        });
        self
    }
}

/// Connects a boxed checker to a bus. It is implemented for every [`Checker`].
pub trait Attach {
    /// Subscribes the checker's handlers to `bus`.
    fn attach(self: Box<Self>, bus: &mut EventBus) -> AttachedChecker;
}

impl<C: Checker> Attach for C {
    fn attach(self: Box<Self>, bus: &mut EventBus) -> AttachedChecker {
        let state = Rc::new(RefCell::new(CheckerState {
            is_ready: true,
            violation: None,
            checker: *self,
        }));
        C::subscribe(Subscriptions { bus, state: &state }.add(C::observe));
        AttachedChecker(state)
    }
}

/// A checker that receives events from a bus.
pub struct AttachedChecker(Rc<RefCell<CheckerState<dyn Checker>>>);

impl AttachedChecker {
    /// Whether a handler has returned a violation or panicked.
    #[inline]
    pub fn has_failed(&self) -> bool {
        !self.0.borrow().is_ready
    }

    /// Whether a handler panicked. The panic unwinds through the code that published the event.
    pub fn has_panicked(&self) -> bool {
        self.has_failed() && self.0.borrow().violation.is_none()
    }

    /// Returns the violation that a handler reported.
    pub fn get_violation(&self) -> Option<Violation> {
        self.0.borrow().violation.clone()
    }

    /// Borrows the checker. No event may be published during the borrow.
    pub fn borrow_mut(&self) -> RefMut<'_, dyn Checker> {
        RefMut::map(self.0.borrow_mut(), |state| &mut state.checker)
    }
}
