//! The handle through which `async` code spawns tasks, sleeps and syncs.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use super::executor::Executor;
use super::join_handle::{JoinHandle, attach_join_handle};
use crate::clock::Instant;
use crate::disk::{DiskError, File};
use crate::fs::InodeId;
use crate::host::Host;

/// A [`Host`] that can also spawn tasks, and wait for timers and syncs. Cloning is cheap.
#[derive(Clone)]
pub struct Tasks(pub(super) Rc<Executor>);

impl Tasks {
    /// Returns the handle of the [`AsyncNode`](crate::AsyncNode) whose code is running.
    ///
    /// # Panics
    ///
    /// If the running code is not that of an `AsyncNode` or a client.
    #[track_caller]
    pub fn current() -> Tasks {
        let executor = Host::current().find_process_local();
        Tasks(executor.expect("Tasks::current was called outside an AsyncNode"))
    }

    /// Runs `task` in the background until it completes or the process stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.spawn(Box::pin(task));
    }

    /// Like [`Tasks::spawn`], and returns a handle that can await or abort the task.
    pub fn spawn_with_handle<T: 'static>(
        &self,
        task: impl Future<Output = T> + 'static,
    ) -> JoinHandle<T> {
        let (task, handle) = attach_join_handle(task);
        self.spawn(task);
        handle
    }

    /// Waits until the monotonic clock has advanced by `delay`.
    pub async fn sleep(&self, delay: Duration) {
        self.0.create_sleep(delay).await;
    }

    /// Waits until the monotonic clock reaches `deadline`.
    pub async fn sleep_until(&self, deadline: Instant) {
        self.sleep(deadline - self.now()).await;
    }

    /// Runs `future`. If it is still pending after `timeout`, drops it and returns `None`.
    pub async fn timeout<T>(
        &self,
        timeout: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let (mut future, mut sleep) = (pin!(future), self.0.create_sleep(timeout));
        poll_fn(|cx| sleep.poll_as_timeout(future.as_mut(), cx)).await
    }

    /// Makes what has been written to `file` so far durable.
    pub async fn sync(&self, file: File) -> Result<(), DiskError> {
        self.0.sync_inode(file.0).await
    }

    /// Makes the creations, renames and deletions so far durable.
    pub async fn sync_directory(&self) -> Result<(), DiskError> {
        self.0.sync_inode(InodeId::ROOT).await
    }

    /// Polls the runnable tasks, and from now on wakes `waker` whenever a task is woken. This lets
    /// tasks wait on the futures of a [back end](crate::backend). Only the first `waker` is kept.
    pub fn run_with_external_waker(&self, waker: &Waker) {
        self.0.run_queue.set_external_waker(waker);
        self.0.run_until_idle();
    }
}

impl Deref for Tasks {
    type Target = Host;

    #[inline]
    fn deref(&self) -> &Host {
        &self.0.host
    }
}
