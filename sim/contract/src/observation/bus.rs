//! Delivers each event to the handlers of its type.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::event::{Event, Observed};

const BUCKET_COUNT: usize = 128;

type Handlers<E> = Vec<Box<dyn FnMut(&Observed<E>)>>;

/// A table from event types to handlers.
///
/// Delivery is synchronous, so handlers see events of all types in the order of publication, and no
/// event is stored or boxed.
pub struct EventBus {
    /// Each item is a `Handlers<E>`. An event's bucket is a compile-time constant, so finding its
    /// handlers usually costs one downcast.
    buckets: Box<[Vec<Box<dyn Any>>; BUCKET_COUNT]>,
    /// The paths of the types that have a handler.
    type_paths: Vec<&'static str>,
}

impl Default for EventBus {
    fn default() -> EventBus {
        let buckets = Box::new([const { Vec::new() }; BUCKET_COUNT]);
        EventBus {
            buckets,
            type_paths: Vec::new(),
        }
    }
}

impl EventBus {
    /// Calls `handler` with each event of type `E` that is published from now on.
    pub fn subscribe<E: Event>(&mut self, handler: impl FnMut(&Observed<E>) + 'static) {
        let handler = Box::new(handler);
        match self.find_handlers() {
            Some(handlers) => handlers.push(handler),
            None => {
                self.type_paths.push(std::any::type_name::<E>());
                let handlers = Box::<Handlers<E>>::new(vec![handler]);
                self.get_bucket::<E>().push(handlers);
            }
        }
    }

    /// Iterates over the unqualified names of the event types that have a handler.
    pub fn iter_type_names(&self) -> impl Iterator<Item = &'static str> {
        let paths = self.type_paths.iter();
        paths.filter_map(|path| path.split('<').next()?.rsplit("::").next())
    }

    /// Passes `event` to each handler of its type, in the order of subscription.
    #[inline]
    pub fn publish<E: Event>(&mut self, event: &Observed<E>) {
        if let Some(handlers) = self.find_handlers() {
            handlers.iter_mut().for_each(|handler| handler(event));
        }
    }

    #[inline]
    fn find_handlers<E: Event>(&mut self) -> Option<&mut Handlers<E>> {
        self.get_bucket::<E>()
            .iter_mut()
            .find_map(|it| it.downcast_mut())
    }

    #[inline]
    fn get_bucket<E: Event>(&mut self) -> &mut Vec<Box<dyn Any>> {
        let hash = FxBuildHasher.hash_one(TypeId::of::<E>());
        &mut self.buckets[hash as usize % BUCKET_COUNT]
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use super::*;
    use crate::{NodeId, Time};

    fn publish(bus: &mut EventBus, what: impl Event) {
        let (time, node) = (Time::ZERO, NodeId::server(0));
        bus.publish(&Observed { time, node, what });
    }

    #[test]
    fn handlers_receive_only_their_type_in_publication_order() {
        let (mut bus, log) = (EventBus::default(), Rc::new(RefCell::new(Vec::new())));
        let [first, second, third] = [(); 3].map(|()| Rc::clone(&log));
        bus.subscribe::<u8>(move |it| first.borrow_mut().push(format!("first {}", it.what)));
        bus.subscribe::<char>(move |it| second.borrow_mut().push(format!("second {}", it.what)));
        bus.subscribe::<u8>(move |it| third.borrow_mut().push(format!("third {}", it.what)));
        publish(&mut bus, 'a');
        publish(&mut bus, 1_u8);
        publish(&mut bus, 2_u16);
        publish(&mut bus, 'b');
        assert_eq!(
            *log.borrow(),
            ["second a", "first 1", "third 1", "second b"]
        );
    }
}
