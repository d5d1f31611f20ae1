//! Moves a run through its stages, and routes the kernel's notifications.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::{NodeId, Outcome, Request, Stage, Time};
use seedfall_kernel::trace::TraceEventKind;
use seedfall_kernel::{Controller, Controls, Notification, Promise, Runtime, WakeupId};

use super::config::RunConfig;
use super::disk_recorder::{DiskRecorder, DiskRecording};
use super::driver::ClientDriver;
use crate::faults::FaultInjector;
use crate::probes::HarnessProbe;

/// The delay before a failed setup request or final request is retried.
const RETRY_DELAY: Duration = Duration::from_millis(100);

pub(super) struct RunController {
    pub driver: ClientDriver,
    pub injector: FaultInjector,
    pub disk_recorder: DiskRecorder,
    config: RunConfig,
    promise: Promise,
    pub stage: Stage,
    /// The wakeup that ends the current stage, or the liveness timeout of its current request.
    deadline: Option<WakeupId>,
    /// The index of the current setup request or final request.
    request_index: u64,
    /// How many operations completed after the fault phase.
    pub completed_after_healing_count: u64,
    /// Whether the setup lasted until the end of the fault phase.
    pub setup_overran: bool,
}

impl RunController {
    pub fn new(
        driver: ClientDriver,
        injector: FaultInjector,
        config: RunConfig,
        promise: Promise,
    ) -> Self {
        RunController {
            driver,
            injector,
            disk_recorder: DiskRecorder::default(),
            config,
            promise,
            stage: Stage::Setup,
            deadline: None,
            request_index: 0,
            completed_after_healing_count: 0,
            setup_overran: false,
        }
    }

    pub fn start_run(&mut self, controls: &mut Controls<'_>, disk_recording: DiskRecording) {
        self.disk_recorder = DiskRecorder::start(controls, disk_recording);
        controls.boot_all();
        self.start_next_request(controls);
    }

    fn enter_stage(&mut self, controls: &mut Controls<'_>, stage: Stage) {
        (self.stage, self.request_index) = (stage, 0);
        controls.trace(None, || TraceEventKind::StageEntered(stage));
        let now = controls.now();
        match stage {
            Stage::Setup | Stage::QuorumOnly | Stage::FinalRequests => {
                self.start_next_request(controls)
            }
            Stage::Faults => {
                let end = self.config.get_fault_phase_end();
                self.setup_overran = now >= end;
                self.set_deadline(controls, end);
                self.injector.schedule_faults(controls);
                for number in 0..self.driver.client_count() {
                    self.driver
                        .assign_next_step(controls, NodeId::client(number));
                }
            }
            Stage::Draining { .. } => {
                self.set_deadline(controls, now + self.config.liveness_timeout);
                self.finish_draining_if_idle(controls);
            }
            Stage::Quiescing => {
                self.injector.heal_faults(controls, 0);
                let last_arrival = now.max(controls.get_last_delayed_arrival());
                self.set_deadline(controls, last_arrival + self.promise.settle);
            }
            Stage::CatchingUp => self.set_deadline(controls, now + self.promise.settle),
            Stage::Completed | Stage::TimedOut => controls.finish_run(),
        }
    }

    /// Replaces the current deadline. The wakeup of the previous one is ignored when it is due.
    fn set_deadline(&mut self, controls: &mut Controls<'_>, time: Time) {
        self.deadline = Some(controls.schedule_wakeup(time));
    }

    fn handle_deadline(&mut self, controls: &mut Controls<'_>) {
        let next_stage = match self.stage {
            Stage::Faults => {
                let unavailable = self.injector.heal_faults(controls, self.promise.outsiders);
                if let Some(server) = unavailable.first() {
                    controls.hit_probe(*server, HarnessProbe::QuorumOnlyHealed.index());
                }
                Stage::Draining {
                    has_unavailable_servers: !unavailable.is_empty(),
                }
            }
            Stage::Quiescing => Stage::FinalRequests,
            Stage::CatchingUp => Stage::Completed,
            _ => Stage::TimedOut,
        };
        self.enter_stage(controls, next_stage);
    }

    fn finish_draining_if_idle(&mut self, controls: &mut Controls<'_>) {
        if let Stage::Draining {
            has_unavailable_servers,
        } = self.stage
            && self.driver.is_idle()
        {
            let next_stage = if has_unavailable_servers {
                Stage::QuorumOnly
            } else {
                Stage::Quiescing
            };
            self.enter_stage(controls, next_stage);
        }
    }

    /// Starts the setup request or final request at `request_index`, with a new liveness timeout.
    fn start_next_request(&mut self, controls: &mut Controls<'_>) {
        let now = controls.now();
        self.set_deadline(controls, now + self.config.liveness_timeout);
        self.attempt_request(controls, now);
    }

    /// Assigns the request at `request_index`, or enters the next stage if there is none.
    fn attempt_request(&mut self, controls: &mut Controls<'_>, start: Time) {
        let (driver, index) = (&mut self.driver, self.request_index);
        let (is_assigned, next_stage) = match self.stage {
            Stage::Setup => (
                driver.assign_setup_request(controls, index, start),
                Stage::Faults,
            ),
            Stage::QuorumOnly => (
                driver.assign_final_request(controls, index, start),
                Stage::Quiescing,
            ),
            _ => (
                driver.assign_final_request(controls, index, start),
                Stage::CatchingUp,
            ),
        };
        if !is_assigned {
            self.enter_stage(controls, next_stage);
        }
    }

    /// Completes the open operation of `client`, if it has one, and decides what it does next.
    fn complete_operation(
        &mut self,
        controls: &mut Controls<'_>,
        client: NodeId,
        outcome: Outcome,
    ) {
        let has_succeeded = matches!(outcome, Outcome::Ok(_));
        if !self.driver.complete_operation(controls, client, outcome) {
            return;
        }
        if !matches!(self.stage, Stage::Setup | Stage::Faults) {
            self.completed_after_healing_count += 1;
        }
        match self.stage {
            Stage::Faults => self.driver.assign_next_step(controls, client),
            Stage::Draining { .. } => self.finish_draining_if_idle(controls),
            _ if has_succeeded => {
                self.request_index += 1;
                self.start_next_request(controls);
            }
            _ => self.attempt_request(controls, controls.now() + RETRY_DELAY),
        }
    }
}

impl Controller for RunController {
    fn handle_notification(&mut self, controls: &mut Controls<'_>, notification: Notification) {
        match notification {
            Notification::Wakeup(id) if self.deadline == Some(id) => self.handle_deadline(controls),
            Notification::Wakeup(id) => self.injector.handle_wakeup(controls, id),
            Notification::ProbeHit(hit) => self.injector.handle_probe_hit(controls, hit),
            Notification::LeaderElected { group, node } => self.injector.record_leader(group, node),
            Notification::FaultTookEffect(id) => self.injector.record_effect(id),
            Notification::Booted(node) if node.is_client() => {
                self.driver.schedule_invocation(controls, node);
            }
            Notification::Stopped(node) if node.is_client() => {
                self.complete_operation(controls, node, Outcome::Unknown("the client crashed"));
            }
            Notification::Booted(server) => self.disk_recorder.record_boot(controls, server),
            Notification::Stopped(_) => {}
        }
    }
}

/// A client process's connection to the client driver. Cloning is cheap.
///
/// When a client's next request is due, its process receives
/// [`Node::on_signal`](seedfall_kernel::Node::on_signal). It then calls
/// [`invoke_operation`](Self::invoke_operation), runs the request, and calls
/// [`complete_operation`](Self::complete_operation).
#[derive(Clone)]
pub struct DriverHandle {
    pub(super) runtime: Runtime,
    pub(super) controller: Rc<RefCell<RunController>>,
}

impl DriverHandle {
    /// Returns the run's current stage.
    pub fn get_stage(&self) -> Stage {
        self.controller.borrow().stage
    }

    /// Records that a client has begun work of its own, which is not in the history. The run times
    /// out unless [`end_work`](Self::end_work) follows within the liveness timeout after healing.
    pub fn begin_work(&self) {
        self.controller.borrow_mut().driver.set_busy(true);
    }

    /// Records the end of the work of one [`begin_work`](Self::begin_work).
    pub fn end_work(&self) {
        self.runtime.control(|controls| {
            let mut controller = self.controller.borrow_mut();
            controller.driver.set_busy(false);
            controller.finish_draining_if_idle(controls);
        });
    }

    /// Ends the run at the current time, with no verdict on progress.
    pub fn abort_run(&self) {
        self.runtime.control(|controls| {
            controls.finish_run();
            controls.schedule_wakeup(controls.now());
        });
    }

    /// Records that `client` invokes its next request, and returns that request.
    pub fn invoke_operation(&self, client: NodeId) -> Request {
        self.runtime.control(|controls| {
            self.controller
                .borrow_mut()
                .driver
                .invoke_operation(controls, client)
        })
    }

    /// Records the `outcome` of the open operation of `client`.
    pub fn complete_operation(&self, client: NodeId, outcome: Outcome) {
        self.runtime.control(|controls| {
            self.controller
                .borrow_mut()
                .complete_operation(controls, client, outcome)
        });
    }
}
