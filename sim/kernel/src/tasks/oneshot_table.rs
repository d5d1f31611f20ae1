//! One-shot channels that are addressed by a token and need no allocation each.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::run_queue::{RunQueue, Waiter};
use super::small_map::SmallMap;

enum Channel<T> {
    Waiting(Waiter),
    Ready(T),
}

pub(super) struct OneshotTable<T>(RefCell<SmallMap<u64, Channel<T>>>);

impl<T> OneshotTable<T> {
    pub fn new() -> Self {
        OneshotTable(RefCell::default())
    }

    /// Returns a future for the value sent to `token`. The channel is open from the future's first
    /// poll until it is dropped.
    pub fn receive<'a>(&'a self, token: u64, run_queue: &'a RunQueue) -> Receiver<'a, T> {
        Receiver {
            table: self,
            run_queue,
            token,
            is_open: false,
        }
    }

    /// Sends `value` to `token`. It is dropped if that channel is closed or already has a value.
    #[inline]
    pub fn send(&self, token: u64, value: T, run_queue: &RunQueue) {
        if let Some(channel @ Channel::Waiting(_)) = self.0.borrow_mut().get_mut(token)
            && let Channel::Waiting(waiter) = std::mem::replace(channel, Channel::Ready(value))
        {
            run_queue.wake(waiter);
        }
    }
}

pub(super) struct Receiver<'a, T> {
    table: &'a OneshotTable<T>,
    run_queue: &'a RunQueue,
    token: u64,
    is_open: bool,
}

impl<T> Future for Receiver<'_, T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let mut channels = self.table.0.borrow_mut();
        if self.is_open
            && let Some(Channel::Ready(value)) = channels.remove(self.token)
        {
            self.is_open = false;
            return Poll::Ready(value);
        }
        self.is_open = true;
        channels.insert(
            self.token,
            Channel::Waiting(self.run_queue.create_waiter(cx)),
        );
        Poll::Pending
    }
}

impl<T> Drop for Receiver<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.is_open {
            self.table.0.borrow_mut().remove(self.token);
        }
    }
}
