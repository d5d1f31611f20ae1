//! The executor of one process. It polls tasks in the order in which they were woken.
//!
//! Most timeouts never fire. So the executor stores its deadlines itself and sets a kernel timer
//! only for the earliest: a call that is answered in time costs no timer event.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slab::Slab;

use super::oneshot_table::{OneshotTable, Receiver};
use super::run_queue::{RunQueue, Waiter};
use super::small_map::SmallMap;
use crate::clock::Instant;
use crate::disk::DiskError;
use crate::fs::InodeId;
use crate::host::Host;
use crate::storage::SyncOwner;

/// More polls than this within one event count as a livelock.
const MAX_POLLS_PER_EVENT: u32 = 10_000_000;

type BoxedTask = Pin<Box<dyn Future<Output = ()>>>;
type SyncResult = Result<(), DiskError>;

/// A deadline, and a token that orders and distinguishes equal deadlines.
type SleepKey = (Instant, u64);

pub(super) struct Executor {
    pub host: Host,
    pub run_queue: RunQueue,
    /// An entry is `None` while its task is being polled.
    tasks: RefCell<Slab<Option<(BoxedTask, Waker)>>>,
    syncs: OneshotTable<SyncResult>,
    sleeps: RefCell<SmallMap<SleepKey, Waiter>>,
    /// The deadline and token of the earliest kernel timer that is set.
    timer: Cell<Option<(Instant, u64)>>,
    /// Whether a sleep may have a deadline before `timer`.
    is_timer_stale: Cell<bool>,
    next_token: Cell<u64>,
}

impl Executor {
    pub fn new(host: Host) -> Executor {
        Executor {
            host,
            run_queue: RunQueue::default(),
            tasks: RefCell::default(),
            syncs: OneshotTable::new(),
            sleeps: RefCell::default(),
            timer: Cell::new(None),
            is_timer_stale: Cell::new(false),
            next_token: Cell::new(0),
        }
    }

    pub fn spawn(&self, future: BoxedTask) {
        let mut tasks = self.tasks.borrow_mut();
        let task_index = tasks.vacant_key();
        tasks.insert(Some((future, self.run_queue.create_waker(task_index))));
        self.run_queue.wake(Waiter::Task(task_index));
    }

    /// Polls tasks until none is runnable, then sets a kernel timer if one is needed.
    pub fn run_until_idle(&self) {
        let mut poll_count = 0;
        while let Some(task_index) = self.run_queue.pop() {
            poll_count += 1;
            assert!(
                poll_count <= MAX_POLLS_PER_EVENT,
                "livelock: tasks were polled {MAX_POLLS_PER_EVENT} times within one event"
            );
            self.poll_task(task_index);
        }
        if self.is_timer_stale.take() {
            self.update_timer();
        }
    }

    /// Wakes the sleeps that are due.
    pub fn handle_timer(&self, token: u64) {
        if self
            .timer
            .get()
            .is_some_and(|(_, current)| current == token)
        {
            self.timer.set(None);
            self.is_timer_stale.set(true);
        }
        let now = self.host.now();
        let mut sleeps = self.sleeps.borrow_mut();
        while let Some(key) = sleeps
            .get_min_key()
            .filter(|(deadline, _)| *deadline <= now)
            && let Some(waiter) = sleeps.remove(key)
        {
            self.run_queue.wake(waiter);
        }
    }

    /// Requests a sync of `inode`, and returns a future for its result.
    pub fn sync_inode(&self, inode: InodeId) -> Receiver<'_, SyncResult> {
        let token = self.allocate_token();
        self.host
            .disk()
            .request_sync(inode, token, SyncOwner::Executor);
        self.syncs.receive(token, &self.run_queue)
    }

    pub fn handle_sync_result(&self, token: u64, result: SyncResult) {
        self.syncs.send(token, result, &self.run_queue);
    }

    #[inline]
    pub fn create_sleep(&self, delay: Duration) -> Sleep<'_> {
        Sleep {
            executor: self,
            key: (self.host.now() + delay, self.allocate_token()),
            is_registered: false,
        }
    }

    /// Drops every task, including those that destructors spawn. Tasks hold references to the
    /// executor, so it would leak otherwise.
    pub fn drop_tasks(&self) {
        while !self.tasks.borrow().is_empty() {
            drop(self.tasks.take());
        }
    }

    fn allocate_token(&self) -> u64 {
        self.next_token.replace(self.next_token.get() + 1)
    }

    fn poll_task(&self, task_index: usize) {
        let entry = self
            .tasks
            .borrow_mut()
            .get_mut(task_index)
            .and_then(Option::take);
        let Some((mut future, waker)) = entry else {
            return;
        };
        match self
            .run_queue
            .poll_task(task_index, &waker, |cx| future.as_mut().poll(cx))
        {
            Poll::Pending => self.tasks.borrow_mut()[task_index] = Some((future, waker)),
            Poll::Ready(()) => drop(self.tasks.borrow_mut().remove(task_index)),
        }
    }

    #[inline(never)]
    fn update_timer(&self) {
        if let Some((deadline, _)) = self.sleeps.borrow().get_min_key()
            && self.is_before_timer(deadline)
        {
            let token = self.allocate_token();
            self.timer.set(Some((deadline, token)));
            self.host.set_timer(deadline - self.host.now(), token);
        }
    }

    #[inline]
    fn is_before_timer(&self, deadline: Instant) -> bool {
        self.timer
            .get()
            .is_none_or(|(timer_deadline, _)| deadline < timer_deadline)
    }
}

/// A future that is ready after a kernel timer has fired at or after its deadline.
///
/// It waits for a timer even if the deadline has passed. So a loop of zero-length sleeps lets other
/// events run, and after a pause a reply in the backlog can win against its timeout.
pub(super) struct Sleep<'a> {
    executor: &'a Executor,
    key: SleepKey,
    is_registered: bool,
}

impl Future for Sleep<'_> {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let executor = self.executor;
        let mut sleeps = executor.sleeps.borrow_mut();
        if !std::mem::replace(&mut self.is_registered, true) {
            sleeps.insert(self.key, executor.run_queue.create_waiter(cx));
            if executor.is_before_timer(self.key.0) {
                executor.is_timer_stale.set(true);
            }
            return Poll::Pending;
        }
        match sleeps.get_mut(self.key) {
            Some(waiter) => {
                *waiter = executor.run_queue.create_waiter(cx);
                Poll::Pending
            }
            None => Poll::Ready(()),
        }
    }
}

impl Sleep<'_> {
    /// Polls `future`. Returns `Ready(None)` if it is pending and this sleep has ended.
    #[inline]
    pub fn poll_as_timeout<F: Future>(
        &mut self,
        future: Pin<&mut F>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<F::Output>> {
        match future.poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => Pin::new(self).poll(cx).map(|()| None),
        }
    }
}

impl Drop for Sleep<'_> {
    #[inline]
    fn drop(&mut self) {
        self.executor.sleeps.borrow_mut().remove(self.key);
    }
}
