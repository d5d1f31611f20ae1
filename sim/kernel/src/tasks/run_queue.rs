//! The queue of runnable tasks, in the order in which they were woken.
//!
//! A `Waker` is `Sync`, so each use costs atomic operations. Nearly every task waits on a kernel
//! future with its own waker. Such a future stores the task's index in place of the waker.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Wake, Waker};

/// What a pending future wakes when it becomes ready.
pub(super) enum Waiter {
    /// The task with this index.
    Task(usize),
    /// The waker of a combinator or of another executor.
    Waker(Waker),
}

#[derive(Default)]
pub(super) struct RunQueue {
    task_indexes: RefCell<VecDeque<usize>>,
    shared: Arc<SharedQueue>,
    /// The index of the task that is being polled, and the data pointer of its waker.
    current_task: Cell<Option<(usize, *const ())>>,
}

/// The tasks that were woken through a `Waker` and are not yet in the run queue. The mutex is
/// never contended.
#[derive(Default)]
struct SharedQueue {
    task_indexes: Mutex<Vec<usize>>,
    is_nonempty: AtomicBool,
    /// Also woken on each wake, if tasks can be woken between the node's events.
    external_waker: OnceLock<Waker>,
}

struct TaskWaker {
    task_index: usize,
    shared: Arc<SharedQueue>,
}

impl RunQueue {
    pub fn create_waker(&self, task_index: usize) -> Waker {
        let shared = Arc::clone(&self.shared);
        Arc::new(TaskWaker { task_index, shared }).into()
    }

    pub fn set_external_waker(&self, waker: &Waker) {
        self.shared.external_waker.get_or_init(|| waker.clone());
    }

    /// Calls `poll` with the task at `task_index`, whose waker is `waker`, as the current task.
    #[inline]
    pub fn poll_task<T>(
        &self,
        task_index: usize,
        waker: &Waker,
        poll: impl FnOnce(&mut Context<'_>) -> T,
    ) -> T {
        self.current_task.set(Some((task_index, waker.data())));
        let result = poll(&mut Context::from_waker(waker));
        self.current_task.set(None);
        result
    }

    #[inline]
    pub fn create_waiter(&self, cx: &Context<'_>) -> Waiter {
        match self.current_task.get() {
            Some((task_index, data)) if data == cx.waker().data() => Waiter::Task(task_index),
            _ => Waiter::Waker(cx.waker().clone()),
        }
    }

    #[inline]
    pub fn wake(&self, waiter: Waiter) {
        match waiter {
            Waiter::Task(task_index) => {
                self.drain_shared_queue();
                self.task_indexes.borrow_mut().push_back(task_index);
            }
            Waiter::Waker(waker) => waker.wake(),
        }
    }

    #[inline]
    pub fn pop(&self) -> Option<usize> {
        self.drain_shared_queue();
        self.task_indexes.borrow_mut().pop_front()
    }

    #[inline]
    fn drain_shared_queue(&self) {
        if self.shared.is_nonempty.load(Ordering::Relaxed) {
            self.shared.drain_into(&mut self.task_indexes.borrow_mut());
        }
    }
}

impl SharedQueue {
    fn lock(&self) -> MutexGuard<'_, Vec<usize>> {
        self.task_indexes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn drain_into(&self, queue: &mut VecDeque<usize>) {
        self.is_nonempty.store(false, Ordering::Relaxed);
        queue.extend(self.lock().drain(..));
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.shared.lock().push(self.task_index);
        self.shared.is_nonempty.store(true, Ordering::Relaxed);
        if let Some(waker) = self.shared.external_waker.get() {
            waker.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wakes_by_index_and_by_waker_share_one_order() {
        let queue = RunQueue::default();
        queue.create_waker(5).wake();
        queue.wake(Waiter::Task(2));
        queue.wake(Waiter::Waker(queue.create_waker(9)));
        queue.wake(Waiter::Task(1));
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| queue.pop())),
            [5, 2, 9, 1]
        );
    }

    #[test]
    fn only_the_current_tasks_own_waker_becomes_an_index() {
        let queue = RunQueue::default();
        let other_waker = queue.create_waker(4);
        queue.poll_task(3, &queue.create_waker(3), |cx| {
            assert!(matches!(queue.create_waiter(cx), Waiter::Task(3)));
            let other_cx = Context::from_waker(&other_waker);
            assert!(matches!(queue.create_waiter(&other_cx), Waiter::Waker(_)));
        });
    }
}
