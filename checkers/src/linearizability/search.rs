//! The depth-first search for an order, after Wing and Gong, with Lowe's memory of dead ends.
//!
//! An operation may be placed next if it was invoked before the earliest completion that is left.
//! Three rules cut the search, and each drops a move only where a move at least as good is kept:
//!
//! - A read that fits is placed at once, with no alternative.
//! - Operations with an unknown outcome are tried last, and only if they change the state.
//! - The move after one of those must need it: from the state before, it would have ended elsewhere.

use super::timeline::{KNOWN, Timeline, UNKNOWN};
use super::visited::Visited;
use super::{Model, NEVER, Object, Resource};
use crate::Budget;

/// How many steps pass between looks at the budget.
const STEPS_PER_LOOK: u64 = 1 << 12;

/// How often an operation with an unknown outcome may take effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unknowns {
    Once,
    Repeatedly,
}

pub(super) enum End {
    Ordered,
    Stuck(Stuck),
    OutOf(Resource),
}

/// The furthest that any order gets.
#[derive(Default)]
pub(super) struct Stuck {
    /// The actions of that order.
    pub order: Vec<u32>,
    /// The action whose completion no order gets past.
    pub action: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Known,
    Unknown,
}

/// An operation that has been placed.
struct Move<S> {
    event: u32,
    /// The same, unless that event only stands for an equal one.
    placed: u32,
    kind: Kind,
    before: S,
}

pub(super) struct Search<'a, M: Model> {
    model: &'a M,
    object: &'a Object<M::Action>,
    unknowns: Unknowns,
    budget: Budget,
    steps: u64,
    timeline: Timeline,
    visited: Visited<M::State>,
    state: M::State,
    moves: Vec<Move<M::State>>,
    furthest: Stuck,
    /// The completion at which the furthest order stopped.
    reached: u32,
    /// How many of the current moves the furthest order shares.
    shared: usize,
}

impl<'a, M: Model> Search<'a, M> {
    pub fn new(
        model: &'a M,
        object: &'a Object<M::Action>,
        unknowns: Unknowns,
        budget: Budget,
    ) -> Self {
        let timeline = Timeline::new(object);
        Search {
            model,
            object,
            unknowns,
            budget,
            steps: 0,
            visited: Visited::new(timeline.len()),
            timeline,
            state: model.initial_state(),
            moves: Vec::with_capacity(object.actions.len()),
            furthest: Stuck::default(),
            reached: KNOWN,
            shared: 0,
        }
    }

    pub fn run(mut self) -> End {
        let mut next_look = STEPS_PER_LOOK.min(self.budget.steps);
        loop {
            self.place_reads();
            if self.timeline[KNOWN].next == KNOWN {
                return End::Ordered;
            }
            let mut tried = KNOWN;
            while !self.place_one_after(tried) {
                match self.backtrack() {
                    Some(event) => tried = event,
                    None => return End::Stuck(self.furthest),
                }
            }
            if self.steps >= next_look {
                next_look = self.steps + STEPS_PER_LOOK;
                if let Some(resource) = self.shortage() {
                    return End::OutOf(resource);
                }
            }
        }
    }

    fn shortage(&self) -> Option<Resource> {
        let stack = 2
            * self
                .moves
                .capacity()
                .saturating_sub(self.object.actions.len())
            * size_of::<Move<M::State>>();
        if self.budget.is_overdue() {
            Some(Resource::Time)
        } else if self.visited.bytes() + stack > self.budget.bytes {
            Some(Resource::Memory)
        } else {
            (self.steps >= self.budget.steps).then_some(Resource::Steps)
        }
    }

    fn action(&self, event: u32) -> &'a M::Action {
        &self.object.actions[self.timeline[event].action as usize]
    }

    fn place_reads(&mut self) {
        let (mut kept, mut event) = (KNOWN, self.timeline[KNOWN].next);
        while self.timeline[event].is_invocation {
            self.steps += 1;
            let action = self.action(event);
            if self.model.is_read(action) && self.model.step(&self.state, action).is_some() {
                self.visited.toggle_known(event);
                self.timeline.remove_known(event);
                self.moves.push(Move {
                    event,
                    placed: event,
                    kind: Kind::Read,
                    before: self.state.clone(),
                });
            } else {
                kept = event;
            }
            event = self.timeline[kept].next;
        }
        if event > self.reached {
            self.reached = event;
            self.furthest.action = self.timeline[event].action;
            self.furthest.order.truncate(self.shared);
            let unshared = self.moves[self.shared..].iter();
            self.furthest
                .order
                .extend(unshared.map(|it| self.timeline[it.placed].action));
            self.shared = self.moves.len();
        }
    }

    /// Makes the first move that comes after the one `tried`, and says whether there was one.
    fn place_one_after(&mut self, tried: u32) -> bool {
        let action = self.timeline[tried].action as usize;
        let (known, unknown) =
            match tried != KNOWN && self.object.intervals[action].completed == NEVER {
                true => (None, tried),
                false => (Some(tried), UNKNOWN),
            };
        let mut event = self.timeline[known.unwrap_or(KNOWN)].next;
        while self.timeline[event].is_invocation {
            if known.is_some()
                && !self.model.is_read(self.action(event))
                && self.place(event, Kind::Known)
            {
                return true;
            }
            event = self.timeline[event].next;
        }
        let horizon = self.timeline[event].position;
        event = self.timeline[unknown].next;
        while event != UNKNOWN && self.timeline[event].position <= horizon {
            self.steps += 1;
            let is_invoked = self.timeline[self.timeline.unused(event)].position <= horizon;
            if is_invoked && self.place(event, Kind::Unknown) {
                return true;
            }
            event = self.timeline[event].next;
        }
        false
    }

    fn place(&mut self, event: u32, kind: Kind) -> bool {
        self.steps += 1;
        let (action, placed) = (self.action(event), self.timeline.unused(event));
        let Some(after) = self.model.step(&self.state, action) else {
            return false;
        };
        let needless = |last: &Move<M::State>| {
            last.kind == Kind::Unknown
                && self.model.step(&last.before, action).as_ref() == Some(&after)
        };
        if (kind == Kind::Unknown && after == self.state) || self.moves.last().is_some_and(needless)
        {
            return false;
        }
        match (kind, self.unknowns) {
            (Kind::Unknown, Unknowns::Repeatedly) => {}
            (Kind::Unknown, Unknowns::Once) => {
                self.visited.push_unknown(placed);
                self.timeline.remove_unknown(event);
            }
            _ => {
                self.visited.toggle_known(event);
                self.timeline.remove_known(event);
            }
        }
        if !self.visited.is_new(&after, &mut self.steps) {
            self.undo(event, kind);
            return false;
        }
        let before = std::mem::replace(&mut self.state, after);
        self.moves.push(Move {
            event,
            placed,
            kind,
            before,
        });
        true
    }

    fn undo(&mut self, event: u32, kind: Kind) {
        match (kind, self.unknowns) {
            (Kind::Unknown, Unknowns::Repeatedly) => {}
            (Kind::Unknown, Unknowns::Once) => {
                self.visited.pop_unknown();
                self.timeline.restore_unknown(event);
            }
            _ => {
                self.visited.toggle_known(event);
                self.timeline.restore_known(event);
            }
        }
    }

    /// Takes back moves up to the latest that was a choice, and returns that one.
    fn backtrack(&mut self) -> Option<u32> {
        loop {
            let Move {
                event,
                kind,
                before,
                ..
            } = self.moves.pop()?;
            self.undo(event, kind);
            self.state = before;
            self.shared = self.shared.min(self.moves.len());
            if kind != Kind::Read {
                return Some(event);
            }
        }
    }
}
