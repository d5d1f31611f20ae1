//! The event trait, and an event with its time and source.

use std::fmt;
use std::hash::Hash;
use std::ops::Deref;

use crate::{NodeId, Time, Value};

/// A value that a node can report to checkers. It is hashed into the run's digest, and formatted
/// only if a tracer is attached.
pub trait Event: Hash + fmt::Debug + 'static {}

impl<E: Hash + fmt::Debug + 'static> Event for E {}

/// An event with its time and source. It dereferences to the event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observed<E = Observation> {
    /// The true time. Events with equal times are delivered in the order in which they happened.
    pub time: Time,
    /// The node that reported the event.
    pub node: NodeId,
    /// The event.
    pub what: E,
}

impl<E> Deref for Observed<E> {
    type Target = E;

    #[inline]
    fn deref(&self) -> &E {
        &self.what
    }
}

/// An untyped event, for a system and a checker that share no Rust type.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Observation {
    /// The event's name and its data.
    Custom(&'static str, Value),
}

impl fmt::Debug for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Observation::Custom(name, value) = self;
        write!(f, "{name} {value}")
    }
}
