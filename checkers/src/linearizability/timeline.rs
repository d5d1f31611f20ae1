//! The operations that a search has yet to place, as linked lists that undo in constant time.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{NEVER, Object};

/// An invocation or a completion, or the head of a list.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub position: u64,
    pub action: u32,
    pub is_invocation: bool,
    pub next: u32,
    previous: u32,
    /// For an invocation, its completion; or the next equal action, if the outcome is unknown.
    partner: u32,
}

/// The head and the end of the events of operations that succeeded.
pub(super) const KNOWN: u32 = 0;
/// The head and the end of the invocations whose outcome is unknown. Equal actions are
/// interchangeable, so the first stands in the list for them all, and they are used in order.
pub(super) const UNKNOWN: u32 = 1;

pub(super) struct Timeline {
    events: Vec<Event>,
    /// For each event in the list of unknowns, the earliest equal one that is unused.
    unused: Vec<u32>,
    /// The unknown events that have been taken out, in order.
    used: Vec<u32>,
}

impl Timeline {
    pub fn new<A: Eq + Hash>(object: &Object<A>) -> Timeline {
        let event = |position, action, is_invocation| Event {
            position,
            action,
            is_invocation,
            next: KNOWN,
            previous: KNOWN,
            partner: KNOWN,
        };
        let mut events = Vec::with_capacity(2 + 2 * object.actions.len());
        events.extend([
            event(NEVER, 0, false),
            Event {
                next: UNKNOWN,
                previous: UNKNOWN,
                ..event(NEVER, 0, false)
            },
        ]);
        for (action, interval) in (0..).zip(&object.intervals) {
            events.push(event(interval.invoked, action, true));
            if interval.completed != NEVER {
                events.push(event(
                    interval.completed.max(interval.invoked),
                    action,
                    false,
                ));
            }
        }
        events[2..].sort_by_key(|event| (event.position, !event.is_invocation));
        let mut timeline = Timeline {
            unused: (0..events.len() as u32).collect(),
            used: Vec::new(),
            events,
        };
        let mut invocations = vec![KNOWN; object.actions.len()];
        let mut latest_equal = FxHashMap::default();
        for index in 2..timeline.events.len() as u32 {
            let Event {
                action,
                is_invocation,
                ..
            } = timeline[index];
            let action = action as usize;
            let (list, earlier) = if object.intervals[action].completed == NEVER {
                (UNKNOWN, latest_equal.insert(&object.actions[action], index))
            } else {
                (KNOWN, (!is_invocation).then_some(invocations[action]))
            };
            invocations[action] = index;
            if let Some(earlier) = earlier {
                timeline.events[earlier as usize].partner = index;
                if list == UNKNOWN {
                    continue;
                }
            }
            let previous = timeline[list].previous;
            let event = &mut timeline.events[index as usize];
            (event.previous, event.next) = (previous, list);
            timeline.relink(index);
        }
        timeline
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// The earliest unused event of those that this one stands for.
    pub fn unused(&self, listed: u32) -> u32 {
        self.unused[listed as usize]
    }

    /// Takes out an operation that succeeded.
    pub fn remove_known(&mut self, invocation: u32) {
        self.unlink(invocation);
        self.unlink(self[invocation].partner);
    }

    /// Undoes the latest removal.
    pub fn restore_known(&mut self, invocation: u32) {
        self.relink(self[invocation].partner);
        self.relink(invocation);
    }

    /// Takes out the earliest unused event of those that this one stands for.
    pub fn remove_unknown(&mut self, listed: u32) {
        let event = self.unused(listed);
        self.used.push(event);
        self.unused[listed as usize] = self[event].partner;
        if self[event].partner == KNOWN {
            self.unlink(listed);
        }
    }

    /// Undoes the latest removal.
    pub fn restore_unknown(&mut self, listed: u32) {
        let event = self.used.pop().expect("something was removed");
        if std::mem::replace(&mut self.unused[listed as usize], event) == KNOWN {
            self.relink(listed);
        }
    }

    fn unlink(&mut self, event: u32) {
        let Event { previous, next, .. } = self[event];
        self.events[previous as usize].next = next;
        self.events[next as usize].previous = previous;
    }

    fn relink(&mut self, event: u32) {
        let Event { previous, next, .. } = self[event];
        self.events[previous as usize].next = event;
        self.events[next as usize].previous = event;
    }
}

impl std::ops::Index<u32> for Timeline {
    type Output = Event;

    #[inline]
    fn index(&self, event: u32) -> &Event {
        &self.events[event as usize]
    }
}
