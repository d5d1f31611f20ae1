//! Runs a checker on scripted events.

use std::rc::Rc;

use seedfall_contract::{Checker, Event, EventBus, History, NodeId, Observed, Time, Verdict};

type Publish = dyn Fn(&mut EventBus, Time);

/// An event of any type.
#[derive(Clone)]
pub struct TestEvent {
    pub time: Time,
    publish: Rc<Publish>,
}

impl TestEvent {
    pub fn new(time: Time, node: NodeId, event: impl Event + Clone) -> TestEvent {
        let publish = Rc::new(move |bus: &mut EventBus, time| {
            let what = event.clone();
            bus.publish(&Observed { time, node, what });
        });
        TestEvent { time, publish }
    }
}

/// Returns the first violation that `checker` finds in `events`, or else its final verdict.
pub fn run_checker(checker: impl Checker, events: &[TestEvent], history: &History) -> Verdict {
    let mut bus = EventBus::default();
    let attached = Box::new(checker).attach(&mut bus);
    for event in events {
        (event.publish)(&mut bus, event.time);
    }
    match attached.get_violation() {
        Some(violation) => Verdict::Violated(violation),
        None => attached.borrow_mut().finish(history),
    }
}
