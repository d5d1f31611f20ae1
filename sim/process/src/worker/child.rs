//! The worker's side: runs plans until the test process closes the socket.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use seedfall_contract::NodeId;
use seedfall_harness::{LocalRunner, Plan, RunOptions};
use seedfall_kernel::Digest;
use seedfall_kernel::trace::Tracer;

use super::protocol::{Connection, JobOptions, JobResult, Response};
use crate::diagnosis::Diagnosis;
use crate::sys::{AddressSpace, Region, Sockets, WorkerToken};
use crate::wire::Wire;

/// What the runs of one worker share.
pub(crate) struct WorkerState {
    pub token: WorkerToken,
    /// The address spaces of the nodes that have no process now.
    idle_spaces: RefCell<BTreeMap<NodeId, AddressSpace>>,
    /// Why the current run was ended. The first report counts.
    pub diagnosis: RefCell<Option<Diagnosis>>,
    /// The hash of the requests of the current run's processes that have ended.
    pub request_digest: std::cell::Cell<u64>,
}

thread_local! {
    static STATE: std::cell::OnceCell<Rc<WorkerState>> = const { std::cell::OnceCell::new() };
}

/// Returns the addresses of `node`, which do not depend on the size of the cluster.
pub(crate) fn get_region(node: NodeId) -> Region {
    Region::new(usize::from(node.number()) * 2 + usize::from(node.is_client()))
}

impl WorkerState {
    /// # Panics
    ///
    /// Outside a worker.
    pub fn get_current() -> Rc<WorkerState> {
        let state = STATE.with(|state| state.get().cloned());
        state.expect("a cluster's plan must be run by `Model::run`, which starts a worker process")
    }

    pub fn take_space(&self, node: NodeId) -> io::Result<AddressSpace> {
        match self.idle_spaces.borrow_mut().remove(&node) {
            Some(space) => Ok(space),
            None => AddressSpace::new(self.token, get_region(node)),
        }
    }

    pub fn return_space(&self, node: NodeId, space: AddressSpace) {
        self.idle_spaces.borrow_mut().insert(node, space);
    }
}

pub(super) fn serve_jobs(
    token: Result<WorkerToken, String>,
    sockets: Sockets,
    run_locally: LocalRunner<'_>,
) {
    let connection = Rc::new(RefCell::new(Connection::new(sockets)));
    let state = token.map(|token| {
        let state = WorkerState {
            token,
            idle_spaces: RefCell::default(),
            diagnosis: RefCell::default(),
            request_digest: Default::default(),
        };
        STATE.with(|cell| Rc::clone(cell.get_or_init(|| Rc::new(state))))
    });
    let mut charged_cpu_time = std::time::Duration::ZERO;
    loop {
        let Ok((options, plan)) = connection.borrow_mut().receive::<(JobOptions, Plan)>() else {
            return;
        };
        let mut run_job = || {
            let state = state
                .as_ref()
                .map_err(|cause| format!("cannot run processes: {cause}"))?;
            let mut run = run_locally(&plan, create_run_options(&options, &connection))?;
            run.digest = Digest::of(&(run.digest, state.request_digest.take()));
            let cpu_time = state.token.get_cpu_time();
            Ok(JobResult {
                run,
                diagnosis: state.diagnosis.take(),
                cpu_time: cpu_time - std::mem::replace(&mut charged_cpu_time, cpu_time),
            })
        };
        let response = run_job().map_or_else(Response::Failed, Response::Finished);
        if connection
            .borrow_mut()
            .send(|output| response.encode(output))
            .is_err()
        {
            return;
        }
    }
}

fn create_run_options(options: &JobOptions, connection: &Rc<RefCell<Connection>>) -> RunOptions {
    let connection = Rc::clone(connection);
    // Each event is sent at once, so that the trace is complete even if the worker dies.
    let tracer: Tracer = Box::new(move |event| {
        let response = Response::Trace(event);
        connection
            .borrow_mut()
            .send(|output| response.encode(output))
            .ok();
    });
    RunOptions {
        keep_going: options.keep_going,
        max_events: options.max_events,
        disk_recording: options.disk_recording,
        hash_messages: options.hash_messages,
        record_choices: options.record_choices,
        tracer: options.is_traced.then_some(tracer),
        ..RunOptions::default()
    }
}
