//! Awaiting and aborting a spawned task.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures_util::future::{AbortHandle, Aborted, abortable};

/// A future for the output of a task, from [`Tasks::spawn_with_handle`](crate::Tasks::spawn_with_handle).
/// Dropping the handle detaches the task, which keeps running.
pub struct JoinHandle<T> {
    state: Rc<RefCell<JoinState<T>>>,
    abort_handle: AbortHandle,
}

enum JoinState<T> {
    /// With the waker of the task that awaits the handle.
    Running(Option<Waker>),
    /// With the result, until the handle returns it.
    Finished(Option<Result<T, Aborted>>),
}

/// Wraps `task` so that the returned handle can abort it and receives its output.
pub(super) fn attach_join_handle<T>(
    task: impl Future<Output = T>,
) -> (impl Future<Output = ()>, JoinHandle<T>) {
    let (task, abort_handle) = abortable(task);
    let state = Rc::new(RefCell::new(JoinState::Running(None)));
    let handle = JoinHandle {
        state: Rc::clone(&state),
        abort_handle,
    };
    let wrapped = async move {
        let result = task.await;
        if let JoinState::Running(Some(waker)) = state.replace(JoinState::Finished(Some(result))) {
            waker.wake();
        }
    };
    (wrapped, handle)
}

impl<T> JoinHandle<T> {
    /// Drops the task before its next poll, unless it has finished. The handle then returns
    /// [`Aborted`].
    pub fn abort(&self) {
        self.abort_handle.abort();
    }

    /// Returns whether the task has completed, or has been dropped after [`JoinHandle::abort`].
    pub fn is_finished(&self) -> bool {
        matches!(*self.state.borrow(), JoinState::Finished(_))
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, Aborted>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut *self.state.borrow_mut() {
            JoinState::Running(waker) => {
                *waker = Some(cx.waker().clone());
                Poll::Pending
            }
            JoinState::Finished(result) => Poll::Ready(
                result
                    .take()
                    .expect("JoinHandle was polled after completion"),
            ),
        }
    }
}
