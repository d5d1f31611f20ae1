//! Things that fall due on madsim's clock, given out in order of time and then of arrival.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use madsim::time::{Sleep, TimeHandle};
use seedfall_contract::Time;

/// madsim's shortest sleep.
pub const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
/// A run's time starts this late, when every node has bound its endpoint and booted.
pub const WARM_UP: Duration = Duration::from_millis(2);

/// The run's true time, read from madsim's clock.
#[derive(Clone)]
pub struct Clock {
    time: TimeHandle,
    origin: Instant,
}

impl Clock {
    pub fn start() -> Clock {
        let time = TimeHandle::current();
        let origin = time.now_instant() + WARM_UP;
        Clock { time, origin }
    }

    pub fn now(&self) -> Time {
        Time::ZERO + (self.time.now_instant()).saturating_duration_since(self.origin)
    }

    /// A sleep that ends on time, however soon that is. Only a new one is rounded up.
    pub fn sleep_until(&self, time: Time) -> Sleep {
        let deadline = self.origin + time.elapsed();
        let mut sleep = self.time.sleep_until(deadline);
        Pin::new(&mut sleep).reset(deadline);
        sleep
    }
}

/// A queue by time, for one task to wait on.
pub struct Agenda<T> {
    items: RefCell<BTreeMap<(Time, u64), T>>,
    added: Cell<u64>,
    waiter: Cell<Option<Waker>>,
}

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Agenda {
            items: RefCell::default(),
            added: Cell::new(0),
            waiter: Cell::new(None),
        }
    }

    /// Always wakes the task. Every poll draws from madsim's one random stream, so if a wake
    /// depended on later items, dropping a late fault would change the run before it.
    pub fn add(&self, at: Time, item: T) {
        let order = self.added.replace(self.added.get() + 1);
        self.items.borrow_mut().insert((at, order), item);
        if let Some(waiter) = self.waiter.take() {
            waiter.wake();
        }
    }

    pub fn clear(&self) {
        self.items.take();
        self.waiter.take();
    }

    /// Sleeps until the first item is due.
    pub async fn next(&self, clock: &Clock) -> T {
        let mut sleep = None;
        poll_fn(|cx| {
            if let Some(first) = self.items.borrow_mut().first_entry() {
                let at = first.key().0;
                if at <= clock.now()
                    || Pin::new(sleep.insert(clock.sleep_until(at)))
                        .poll(cx)
                        .is_ready()
                {
                    return Poll::Ready(first.remove());
                }
            }
            self.waiter.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await
    }
}
