//! The state of one simulated process, as the operating system would hold it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use seedfall_harness::{DriverHandle, NO_PANIC};
use seedfall_kernel::{Context, Digest, Runtime};

use crate::clock::ProcessClock;
use crate::cluster::Cluster;
use crate::descriptor::DescriptorTable;
use crate::diagnosis::Diagnosis;
use crate::fs::FileSystemState;
use crate::net::{NetworkState, Packet};
use crate::scheduler::{Scheduler, ThreadIndex, WaitQueue};
use crate::worker::WorkerState;
use crate::workload::SessionTable;

/// What all nodes of one run share.
pub(crate) struct RunState {
    pub server_count: u16,
    pub client_count: u16,
    pub sessions: Rc<SessionTable>,
    pub cluster: Arc<Cluster>,
    /// `process.cpus`, where zero means that each node draws its own.
    pub cpu_count: u32,
    pub runtime: Runtime,
    pub driver: DriverHandle,
    pub worker: Rc<WorkerState>,
}

impl RunState {
    /// Returns a number that depends only on `key` and the run's schedule seed.
    pub fn derive_number(&self, key: &impl std::hash::Hash) -> u64 {
        let seed = self.runtime.config().schedule_seed;
        seedfall_kernel::Random::new(seed, "process", Digest::of(key)).bits()
    }
}

/// One incarnation of a node's process. A crash drops it.
pub(crate) struct Process {
    /// The node's network, disk, clocks and random stream. Set timers only through `Process`.
    pub context: Context<Packet>,
    pub run: Rc<RunState>,
    pub clock: ProcessClock,
    pub scheduler: Scheduler,
    pub descriptors: DescriptorTable,
    pub file_system: FileSystemState,
    pub network: NetworkState,
    /// The numbers of the workload sessions that it serves.
    pub sessions: Range<u16>,
    /// Woken when one of them may have a command.
    pub session_waiters: WaitQueue,
    /// For each thread that has waited for a command, the number of that session.
    pub thread_sessions: RefCell<BTreeMap<ThreadIndex, u16>>,
    /// The hits of the probe `file-replaced` when its storage engine last opened.
    pub replacement_count_at_engine_open: Cell<Option<u64>>,
    /// The incomplete last lines of standard output and standard error.
    pub partial_lines: RefCell<[Vec<u8>; 2]>,
    /// Its latest complete lines of output, oldest first.
    pub recent_lines: RefCell<std::collections::VecDeque<String>>,
    /// Why it can no longer run. Its node acts on this after the current call.
    pub termination: Cell<Option<Termination>>,
    id: u32,
}

pub(crate) enum Termination {
    Exit(i32),
    /// The calling thread ends the run, and its backtrace is added to the diagnosis.
    Failure(Box<Diagnosis>),
}

/// Who receives a timer or the end of a sync. It is stored in the top two bits of the token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TokenOwner {
    /// The executor that runs a workload on a client node.
    Executor,
    Scheduler,
    Network,
}

impl TokenOwner {
    const SHIFT: u32 = 62;

    #[inline]
    pub fn encode(self, payload: u64) -> u64 {
        (self as u64) << Self::SHIFT | payload
    }

    #[inline]
    pub fn decode(token: u64) -> (TokenOwner, u64) {
        let owner = match token >> Self::SHIFT {
            0 => TokenOwner::Executor,
            1 => TokenOwner::Scheduler,
            _ => TokenOwner::Network,
        };
        (owner, token & ((1 << Self::SHIFT) - 1))
    }
}

impl Process {
    pub fn new(context: &Context<Packet>, run: &Rc<RunState>, sessions: Range<u16>) -> Process {
        Process {
            context: context.clone(),
            run: Rc::clone(run),
            clock: ProcessClock::new(context),
            scheduler: Scheduler::default(),
            descriptors: DescriptorTable::default(),
            file_system: FileSystemState::default(),
            network: NetworkState::default(),
            sessions,
            thread_sessions: RefCell::default(),
            replacement_count_at_engine_open: Cell::new(None),
            session_waiters: WaitQueue::default(),
            partial_lines: RefCell::default(),
            recent_lines: RefCell::default(),
            termination: Cell::new(None),
            id: 2 + context.random_below(1 << 21) as u32,
        }
    }

    pub fn is_plain_client(&self) -> bool {
        self.context.id().is_client() && self.run.cluster.workload.is_none()
    }

    /// Returns an error if the process has a [`Termination`].
    pub fn check_running(&self) -> Result<(), ()> {
        let termination = self.termination.take();
        let result = if termination.is_some() {
            Err(())
        } else {
            Ok(())
        };
        self.termination.set(termination);
        result
    }

    /// Returns the process id.
    pub fn get_id(&self) -> u32 {
        self.id
    }

    /// Creates the diagnosis of a violation of `kind` now, or of an inconclusive run if it is `None`.
    pub fn diagnose(&self, kind: Option<&str>, summary: impl Display) -> Diagnosis {
        Diagnosis {
            checker: NO_PANIC,
            kind: kind.map(str::to_owned),
            summary: format!("{} {summary}", self.context.id()),
            details: Vec::new(),
            location: None,
            time: self.run.runtime.now(),
            node: self.context.id(),
            may_corrupt_worker: false,
        }
    }

    /// Ends the run with `diagnosis`, once the current call has been handled.
    pub fn fail(&self, diagnosis: Diagnosis) {
        self.termination
            .set(Some(Termination::Failure(Box::new(diagnosis))));
    }

    /// Makes every thread that waits on `queue` runnable.
    #[inline]
    pub fn wake_all(&self, queue: &WaitQueue) {
        self.scheduler.wake_all(queue);
    }

    /// Ends the run as inconclusive because the process uses `feature`.
    #[cold]
    pub fn report_unmodelled(&self, feature: &dyn Display) {
        self.fail(self.diagnose(None, format_args!("uses {feature}, which is not modelled")));
    }
}
