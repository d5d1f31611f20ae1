//! Guests who book a slot only if they find it free: the classic phantom.
//!
//! A booking is a key of its own in its slot's range, so two guests who both find a slot free
//! write different keys, and had no row to lock. A guest who finds a slot taken cancels what is
//! there, so that slots keep coming free. The first key of each range stands for the slot itself.
//!
//! | Request | Input | Result |
//! |---|---|---|
//! | `book` | `[slot, guest]` | `[n]`, where n bookings were found in that slot |
//! | `inspect` | nil | the same number for every slot |

use std::ops::Range;

use seedfall_contract::client::{Database, Key, Reply, Transaction};
use seedfall_contract::{Metrics, Request, SettingError, Settings, Value};
use seedfall_kernel::{Generator, Load, Random, Run, Tasks, Turn, Workload};

use crate::measure;

/// The `booking` workload.
#[derive(Clone, Copy, Debug)]
pub struct Booking {
    slots: u64,
    guests: u16,
    locks: Locks,
}

/// What a guest locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Locks {
    None,
    /// The bookings that it finds.
    Rows,
    /// The slot's own key, which it also writes: a materialised conflict.
    Slot,
}

impl Generator for Booking {
    fn name() -> &'static str {
        "booking"
    }

    fn description() -> &'static str {
        "Guests book a slot if they find it free, which invites phantoms"
    }

    fn configure(settings: &Settings) -> Result<Booking, SettingError> {
        let locks = [
            ("none", Locks::None),
            ("rows", Locks::Rows),
            ("slot", Locks::Slot),
        ];
        Ok(Booking {
            slots: settings.integer("slots", 3, 1..=100)?,
            guests: settings.integer("clients", 4, 1..=100)?,
            locks: settings.choice("locks", &locks)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.guests,
            keys: self.keys(self.slots).start,
        }
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        Request::new(
            "book",
            Value::list([random.below(self.slots) as i64, turn.client.number().into()]),
        )
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        // The inspection comes first, because a booking would mend what it should find.
        let requests = [
            Request::new("inspect", Value::Nil),
            Request::new("book", Value::list([0_i64, 0])),
        ];
        requests.into_iter().nth(turn.index as usize)
    }

    fn accepts(&self, request: &Request) -> bool {
        match (&*request.function, request.input.as_ints()) {
            ("book", Some([slot, guest])) => {
                (0..self.slots as i64).contains(&slot) && (0..self.guests.into()).contains(&guest)
            }
            (function, _) => function == "inspect" && request.input.is_nil(),
        }
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        measure::transactions(run, "book", metrics);
    }
}

impl<D: Database> Workload<D> for Booking {
    async fn apply(&self, database: &D, _: &Tasks, request: &Request) -> Reply<Value> {
        let body = async |it: &mut D::Transaction| match request.input.as_ints() {
            Some([slot, guest]) => self.book(it, slot as u64, guest).await,
            None => self.inspect(it).await,
        };
        database.transact(body).await
    }
}

impl Booking {
    fn keys(&self, slot: u64) -> Range<Key> {
        let width = u64::from(self.guests) + 1;
        slot * width..(slot + 1) * width
    }

    async fn book(
        &self,
        transaction: &mut impl Transaction,
        slot: u64,
        guest: i64,
    ) -> Reply<Value> {
        let Range { start: own, end } = self.keys(slot);
        if self.locks == Locks::Slot {
            transaction.get_for_update(own).await?;
            transaction.put(own, guest.into()).await?;
        }
        let bookings = transaction.scan(own + 1..end).await?;
        for (key, _) in &bookings {
            if self.locks == Locks::Rows {
                transaction.get_for_update(*key).await?;
            }
            transaction.delete(*key).await?;
        }
        if bookings.is_empty() {
            transaction
                .put(own + 1 + guest as u64, guest.into())
                .await?;
        }
        Ok(Value::list([bookings.len() as i64]))
    }

    async fn inspect(&self, transaction: &mut impl Transaction) -> Reply<Value> {
        let rows = transaction.scan(0..self.load().keys).await?;
        let count = |Range { start, end }| {
            rows.iter()
                .filter(|(key, _)| (start + 1..end).contains(key))
                .count() as i64
        };
        Ok(Value::list(
            (0..self.slots).map(|slot| count(self.keys(slot))),
        ))
    }
}
