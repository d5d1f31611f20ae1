//! `nextval`, `currval` and `setval`. None of them is undone by a rollback or uses the snapshot.

use std::rc::Rc;

use super::{Action, Backend};
use crate::error::{Fallible, SqlError, raise};
use crate::locking::{LockMode, RelationId};
use crate::schema::{Sequence, SequenceId};
use crate::state::State;
use crate::storage::log::Record;
use crate::syntax::tree::SequenceFunction;
use crate::{Datum, Session};

/// A sequence is logged this many values ahead, so most calls of `nextval` write nothing.
const LOGGED_VALUE_COUNT: i128 = 32;

/// The state of a sequence that all sessions share. It can step past the range of `bigint`.
pub struct Counter {
    next_value: i128,
    /// The next value after a crash.
    logged_value: i128,
}

impl Counter {
    pub fn new(next_value: i64) -> Counter {
        Counter {
            next_value: next_value.into(),
            logged_value: next_value.into(),
        }
    }
}

/// One session's part of a sequence.
#[derive(Clone, Default)]
pub struct CachedSequence {
    /// The value of `currval`.
    last_value: Option<i64>,
    /// The next of the values that the session has reserved, and how many of them are left.
    next_value: i128,
    remaining_count: i64,
}

impl State {
    fn get_cached_sequence(
        &mut self,
        session: Session,
        sequence: &Sequence,
    ) -> &mut CachedSequence {
        let cached = &mut self.session_mut(session).cached_sequences;
        if cached.len() <= sequence.counter {
            cached.resize(sequence.counter + 1, CachedSequence::default());
        }
        &mut cached[sequence.counter]
    }

    fn log_counter(&mut self, session: Session, counter: usize, logged_value: i128) {
        self.counters[counter].logged_value = logged_value;
        if let Some(served) = &mut self.served {
            served.log.push(Record::Sequence(
                counter,
                logged_value.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            ));
        }
        self.assign_xid(session);
        self.transaction_mut(session).logged = true;
    }

    fn advance_sequence(&mut self, session: Session, sequence: &Sequence) -> Fallible<i64> {
        let increment = i128::from(sequence.increment);
        let mut cached = self.get_cached_sequence(session, sequence).clone();
        if cached.remaining_count == 0 {
            let counter = &mut self.counters[sequence.counter];
            (cached.next_value, cached.remaining_count) = (counter.next_value, sequence.cache);
            counter.next_value = counter
                .next_value
                .saturating_add(increment * i128::from(sequence.cache));
            if counter.next_value.cmp(&counter.logged_value) == increment.cmp(&0) {
                let logged_value = counter
                    .next_value
                    .saturating_add(increment * LOGGED_VALUE_COUNT);
                self.log_counter(session, sequence.counter, logged_value);
            }
        }
        let in_range = |it: &i64| (sequence.min_value..=sequence.max_value).contains(it);
        let Some(value) = i64::try_from(cached.next_value).ok().filter(in_range) else {
            let (bound, limit) = if increment > 0 {
                ("maximum", sequence.max_value)
            } else {
                ("minimum", sequence.min_value)
            };
            self.counters[sequence.counter].next_value = cached.next_value;
            return raise(
                "2200H",
                format!(
                    "nextval: reached {bound} value of sequence \"{}\" ({limit})",
                    sequence.name.name
                ),
            );
        };
        let forced_value = self.draw(session, value);
        let value = if self.forces_sequences {
            forced_value
        } else {
            value
        };
        *self.get_cached_sequence(session, sequence) = CachedSequence {
            last_value: Some(value),
            next_value: cached.next_value + increment,
            remaining_count: cached.remaining_count - 1,
        };
        Ok(value)
    }

    fn set_sequence(
        &mut self,
        session: Session,
        sequence: &Sequence,
        value: i64,
        is_called: bool,
    ) -> Fallible<i64> {
        let Sequence {
            min_value,
            max_value,
            name,
            ..
        } = sequence;
        if !(min_value..=max_value).contains(&&value) {
            return raise(
                "22003",
                format!(
                    "setval: value {value} is out of bounds for sequence \"{}\" ({min_value}..{max_value})",
                    name.name
                ),
            );
        }
        let next_value = i128::from(value)
            + if is_called {
                sequence.increment.into()
            } else {
                0
            };
        self.counters[sequence.counter].next_value = next_value;
        self.log_counter(session, sequence.counter, next_value);
        let cached = self.get_cached_sequence(session, sequence);
        cached.remaining_count = 0;
        cached.last_value = is_called.then_some(value).or(cached.last_value);
        Ok(value)
    }
}

impl Backend {
    /// Calls `function` on the sequence `id`, with the `arguments` that follow its name.
    pub async fn call_sequence_function(
        &self,
        function: SequenceFunction,
        id: SequenceId,
        arguments: &[Datum],
    ) -> Fallible<Datum> {
        let session = self.session;
        self.step(Action::Draw(id)).await;
        self.lock_relation(RelationId::Sequence(id), LockMode::RowExclusive)
            .await?;
        let mut state = self.state();
        let Some(sequence) = state.get_schema(session).get_sequence(id).map(Rc::clone) else {
            return Err(SqlError::not_modelled(
                "a sequence that is dropped while a statement waits for it",
            ));
        };
        let read_only = state.transaction(session).read_only;
        Ok(Datum::Int(match (function, arguments) {
            (SequenceFunction::Current, _) => {
                match state.get_cached_sequence(session, &sequence).last_value {
                    Some(value) => value,
                    None => {
                        return raise(
                            "55000",
                            format!(
                                "currval of sequence \"{}\" is not yet defined in this session",
                                sequence.name.name
                            ),
                        );
                    }
                }
            }
            (SequenceFunction::Next, _) if read_only => {
                return raise(
                    "25006",
                    "cannot execute nextval() in a read-only transaction",
                );
            }
            (SequenceFunction::Set, _) if read_only => {
                return raise(
                    "25006",
                    "cannot execute setval() in a read-only transaction",
                );
            }
            (SequenceFunction::Next, _) => state.advance_sequence(session, &sequence)?,
            (SequenceFunction::Set, [Datum::Int(value)]) => {
                state.set_sequence(session, &sequence, *value, true)?
            }
            (SequenceFunction::Set, [Datum::Int(value), Datum::Bool(is_called)]) => {
                state.set_sequence(session, &sequence, *value, *is_called)?
            }
            (SequenceFunction::Set, _) => return Ok(Datum::Null),
        }))
    }
}
