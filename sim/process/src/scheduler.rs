//! The threads of one process: which are runnable, and what the others wait for.

use std::cell::RefCell;

use smallvec::SmallVec;

use crate::call::CallState;

/// A thread's index in its process. The main thread has index 0. Indexes are reused.
pub(crate) type ThreadIndex = u32;

/// What a blocked thread waits for, for reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitReason {
    /// An operation, such as "read" or "accept", on a descriptor.
    Descriptor(&'static str, i32),
    /// A call that is described by its name alone, such as "poll".
    Call(&'static str),
    Futex {
        address: usize,
        expected: u32,
    },
    Join(ThreadIndex),
    Sleep,
    Sync,
    /// Its call has finished, and it waits out that call's latency, a stall or a time slice.
    Processor,
}

impl WaitReason {
    /// Returns whether only another thread of the process can end the wait, apart from a timeout.
    #[inline]
    pub fn is_on_thread(self) -> bool {
        matches!(self, WaitReason::Futex { .. } | WaitReason::Join(_))
    }
}

/// The threads that wait for a change of one object.
#[derive(Default)]
pub(crate) struct WaitQueue {
    /// Each thread with the [`ThreadEntry::attempt`] that subscribed. Older attempts are stale.
    waiters: RefCell<SmallVec<[(ThreadIndex, u64); 1]>>,
}

impl WaitQueue {
    pub fn is_empty(&self) -> bool {
        self.waiters.borrow().is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    /// Running, or in the run queue.
    Runnable,
    Blocked(WaitReason),
    /// It has exited with this value, and has not been joined.
    Exited(usize),
}

pub(crate) struct ThreadEntry {
    pub status: Status,
    /// The call that it is in.
    pub call: CallState,
    /// The call's return value, if the handler has finished. Otherwise the handler runs again.
    pub result: Option<isize>,
    /// Identifies the handler attempt that runs now or blocked last. Unique in the process.
    attempt: u64,
    pub name: String,
    pub is_detached: bool,
    /// Grows with each time slice that the thread exhausts without blocking.
    pub busy_score: u32,
    /// Grows each time that it is found spinning, until its next call or allocation request.
    pub spin_score: u32,
    /// The value of [`Threads::count_turns`] when it was last found spinning.
    pub turn_count_at_spin: u64,
}

impl ThreadEntry {
    /// Names the thread, whose index is `index`, in a report.
    pub fn describe(&self, index: ThreadIndex) -> String {
        match self.name.as_str() {
            "" if index == 0 => "thread 0 (main)".to_owned(),
            "" => format!("thread {index}"),
            name => format!("thread {index} ({name})"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Threads {
    pub entries: slab::Slab<ThreadEntry>,
    pub run_queue: Vec<ThreadIndex>,
    last_attempt: u64,
}

impl Threads {
    #[inline]
    pub fn get(&mut self, index: ThreadIndex) -> &mut ThreadEntry {
        &mut self.entries[index as usize]
    }

    /// Adds a runnable thread. Its index is [`Threads::get_next_index`].
    pub fn insert(&mut self) {
        self.last_attempt += 1;
        let index = self.entries.insert(ThreadEntry {
            status: Status::Runnable,
            call: CallState::default(),
            result: Some(0),
            attempt: self.last_attempt,
            name: String::new(),
            is_detached: false,
            busy_score: 0,
            spin_score: 0,
            turn_count_at_spin: 0,
        });
        self.run_queue.push(index as ThreadIndex);
    }

    /// Returns how often a thread has started to run after it was created or woken.
    pub fn count_turns(&self) -> u64 {
        self.last_attempt - self.run_queue.len() as u64
    }

    pub fn get_next_index(&self) -> ThreadIndex {
        self.entries.vacant_key() as ThreadIndex
    }

    /// Wakes each thread whose deadline is at most `now`, and returns the earliest other deadline.
    pub fn wake_expired(&mut self, now: u64) -> Option<u64> {
        let mut expired = SmallVec::<[usize; 8]>::new();
        let mut next_deadline = None;
        for (index, entry) in &self.entries {
            match (entry.status, entry.call.deadline) {
                (Status::Blocked(_), Some(deadline)) if deadline <= now => expired.push(index),
                (Status::Blocked(_), Some(deadline)) => {
                    next_deadline = Some(deadline.min(next_deadline.unwrap_or(u64::MAX)));
                }
                _ => {}
            }
        }
        expired
            .into_iter()
            .for_each(|index| self.wake(index as ThreadIndex));
        next_deadline
    }

    /// Makes thread `index` runnable, if it is blocked.
    #[inline]
    pub fn wake(&mut self, index: ThreadIndex) {
        let entry = &mut self.entries[index as usize];
        if let Status::Blocked(_) = entry.status {
            self.last_attempt += 1;
            entry.attempt = self.last_attempt;
            entry.status = Status::Runnable;
            self.run_queue.push(index);
        }
    }
}

#[derive(Default)]
pub(crate) struct Scheduler {
    pub threads: RefCell<Threads>,
    /// Woken when a thread exits.
    pub exits: WaitQueue,
}

impl Scheduler {
    #[inline]
    pub fn subscribe(&self, queue: &WaitQueue, index: ThreadIndex) {
        let attempt = self.threads.borrow_mut().get(index).attempt;
        let mut waiters = queue.waiters.borrow_mut();
        match waiters.iter_mut().find(|(waiter, _)| *waiter == index) {
            Some(stale) => stale.1 = attempt,
            None => waiters.push((index, attempt)),
        }
    }

    #[inline]
    pub fn wake_all(&self, queue: &WaitQueue) {
        let mut waiters = queue.waiters.borrow_mut();
        if waiters.is_empty() {
            return;
        }
        let mut threads = self.threads.borrow_mut();
        for &(index, attempt) in waiters.iter() {
            let entry = threads.entries.get(index as usize);
            if entry.is_some_and(|entry| entry.attempt == attempt && entry.result.is_none()) {
                threads.wake(index);
            }
        }
        waiters.clear();
    }
}
