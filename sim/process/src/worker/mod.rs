//! Runs each plan in a worker process, and brings back its trace and result.

mod child;
mod debugger;
mod encoding;
mod protocol;

use std::io::{self, ErrorKind};
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use seedfall_contract::{NodeId, Verdict, Violation};
use seedfall_harness::{
    CheckerResult, Isolation, LocalRunner, NEVER_RETURNS, NO_HANG, NO_PANIC, Plan, RunOptions,
    RunResult,
};

pub(crate) use self::child::WorkerState;
use self::debugger::Debugger;
use self::protocol::{Connection, JobOptions, Response};
use crate::sys::{Executable, WorkerProcess};
use crate::wire::Wire;

/// How often a thread that waits for a worker checks for cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

struct Worker {
    checker_names: Vec<&'static str>,
    connection: Connection,
    process: WorkerProcess,
}

/// The workers of one cluster. It has at most as many as runs have ever been in progress at once.
pub(crate) struct WorkerPool {
    /// Where the nodes' copies of the executable are, for a debugger.
    image_bases: Vec<usize>,
    idle_workers: Mutex<Vec<Worker>>,
}

impl WorkerPool {
    /// Creates an empty pool. A debugger gets the symbols of `nodes`.
    pub fn new(nodes: impl Iterator<Item = NodeId>) -> WorkerPool {
        WorkerPool {
            image_bases: nodes.map(|node| child::get_region(node).base).collect(),
            idle_workers: Mutex::default(),
        }
    }

    fn lock_idle_workers(&self) -> MutexGuard<'_, Vec<Worker>> {
        (self.idle_workers.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    fn take_worker(
        &self,
        checker_names: &[&'static str],
        run_locally: LocalRunner<'_>,
    ) -> Result<Worker, String> {
        let idle_worker = self.lock_idle_workers().pop();
        if let Some(worker) = idle_worker.filter(|it| it.checker_names == checker_names) {
            return Ok(worker);
        }
        let executable = Executable::load()
            .map_err(|cause| format!("cannot run this executable as a node: {cause}"))?;
        seedfall_harness::install_panic_hook();
        let allows_debugger = Debugger::is_requested();
        let spawn = || -> io::Result<Worker> {
            let (process, sockets) = WorkerProcess::spawn(executable, |token, sockets| {
                if let (Ok(token), true) = (&token, allows_debugger) {
                    token.allow_debugger();
                }
                child::serve_jobs(token, sockets, run_locally);
            })?;
            sockets.input.set_read_timeout(Some(POLL_INTERVAL))?;
            Ok(Worker {
                checker_names: checker_names.to_vec(),
                connection: Connection::new(sockets),
                process,
            })
        };
        spawn().map_err(|cause| format!("cannot start a worker process: {cause}"))
    }
}

impl Isolation for WorkerPool {
    fn run_plan(
        &self,
        plan: &Plan,
        mut options: RunOptions,
        checker_names: &[&'static str],
        run_locally: LocalRunner<'_>,
    ) -> Result<(RunResult, Duration), String> {
        if !options.checkers.is_empty() {
            return Err("a cluster runs only its scenario's checkers".to_owned());
        }
        let mut worker = self.take_worker(checker_names, run_locally)?;
        let heartbeat = options.heartbeat.take();
        // The worker has its own watchdog, so the harness's must not count this thread's wait.
        let beat = || {
            if let Some(count) = &heartbeat {
                count.fetch_add(1, Relaxed);
            }
        };
        let debugger = Debugger::attach_once(worker.process.get_id(), &self.image_bases, &beat)?;
        let job_options = JobOptions {
            keep_going: options.keep_going,
            is_traced: options.tracer.is_some(),
            max_events: options.max_events,
            disk_recording: options.disk_recording,
            hash_messages: options.hash_messages,
            record_choices: options.record_choices,
        };
        // If the worker has died, the receive below reports it.
        let _ = worker.connection.send(|output| {
            job_options.encode(output);
            plan.encode(output);
        });
        let result = loop {
            beat();
            match worker.connection.receive() {
                Ok(Response::Finished(result)) => break result,
                Ok(Response::Failed(message)) => return Err(message),
                Ok(Response::Trace(event)) => {
                    if let Some(tracer) = &mut options.tracer {
                        tracer(event);
                    }
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    if options
                        .cancellation
                        .as_ref()
                        .is_some_and(|flag| flag.load(Relaxed))
                    {
                        let result = RunResult {
                            is_cancelled: true,
                            ..create_empty_result(plan)
                        };
                        return Ok((result, Duration::ZERO));
                    }
                }
                Err(_) => {
                    let result = report_worker_death(plan, worker.process.terminate());
                    return Ok((result, Duration::ZERO));
                }
            }
        };
        let may_be_corrupt = result
            .diagnosis
            .as_ref()
            .is_some_and(|it| it.may_corrupt_worker);
        match debugger {
            Some(debugger) => {
                // The worker exits once its socket is closed.
                drop(worker.connection);
                debugger.wait_for_exit(&beat);
            }
            None if may_be_corrupt => {}
            None => self.lock_idle_workers().push(worker),
        }
        let mut run = result.run;
        if let Some(diagnosis) = result.diagnosis {
            diagnosis.add_to(&mut run.checker_results, &beat);
        }
        Ok((run, result.cpu_time))
    }
}

fn create_empty_result(plan: &Plan) -> RunResult {
    RunResult {
        faults: plan.faults.clone(),
        fault_effect_counts: vec![0; plan.faults.len()],
        ..RunResult::default()
    }
}

fn report_worker_death(plan: &Plan, status: ExitStatus) -> RunResult {
    let (checker, violation) = if WorkerProcess::is_host_hang(status) {
        let summary = "a checker or a workload used a minute of CPU time without returning";
        (NO_HANG, Violation::new(NEVER_RETURNS, summary))
    } else {
        let summary = format!("the worker process ended with {status}");
        let causes = "a node corrupted the simulator's memory, or the machine ran out of memory";
        (
            NO_PANIC,
            Violation::new("worker-died", summary).with_detail(causes),
        )
    };
    RunResult {
        checker_results: vec![CheckerResult::new(checker, Verdict::Violated(violation))],
        ..create_empty_result(plan)
    }
}
