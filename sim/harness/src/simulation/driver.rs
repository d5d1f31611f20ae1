//! The client driver: assigns requests to clients and records the history.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::{HistoryPosition, NodeId, Operation, Outcome, Phase, Request, Time};
use seedfall_kernel::trace::TraceEventKind;
use seedfall_kernel::{Controls, Generator, Random, Turn};

use super::config::RunConfig;
use super::plan::{Operations, PlanError, Step};
use crate::probes::HarnessProbe;

/// The client that runs the setup requests and the final requests.
const SETUP_CLIENT: NodeId = NodeId::client(0);

/// Where a client's steps come from.
enum StepSource {
    Generated {
        random: Box<Random>,
        next_index: u64,
    },
    Listed(VecDeque<Step>),
}

/// A request that a client has not yet invoked.
struct Assignment {
    start: Time,
    phase: Phase,
    request: Request,
}

struct ClientState {
    source: StepSource,
    assignment: Option<Assignment>,
    /// The index in the history of the client's open operation.
    open_operation: Option<usize>,
}

pub(super) struct ClientDriver {
    generator: Rc<dyn Generator>,
    config: RunConfig,
    clients: Vec<ClientState>,
    setup_requests: Vec<Request>,
    /// How many final requests have been generated, including retries.
    final_request_count: i64,
    /// How many clients have an assignment or an open operation.
    busy_client_count: usize,
    /// How many invocations and completions have been recorded.
    history_event_count: u64,
    pub history: Vec<Operation>,
    /// The steps that were assigned in the fault phase.
    pub steps: Vec<Step>,
}

impl ClientDriver {
    pub fn new(
        generator: Rc<dyn Generator>,
        config: RunConfig,
        operations: &Operations,
    ) -> Result<ClientDriver, PlanError> {
        let create_client = |source| ClientState {
            source,
            assignment: None,
            open_operation: None,
        };
        let sources = create_step_sources(generator.as_ref(), operations)?;
        Ok(ClientDriver {
            clients: sources.into_iter().map(create_client).collect(),
            setup_requests: generator.setup(),
            generator,
            config,
            final_request_count: 0,
            busy_client_count: 0,
            history_event_count: 0,
            history: Vec::new(),
            steps: Vec::new(),
        })
    }

    pub fn client_count(&self) -> u16 {
        self.clients.len() as u16
    }

    /// Returns whether no client has an assignment or an open operation.
    pub fn is_idle(&self) -> bool {
        self.busy_client_count == 0
    }

    /// Counts a client as busy, or as no longer busy, although it has no request.
    pub fn set_busy(&mut self, is_busy: bool) {
        match is_busy {
            true => self.busy_client_count += 1,
            false => self.busy_client_count -= 1,
        }
    }

    /// Returns the indexes in the history of the open operations.
    pub fn iter_open_operations(&self) -> impl Iterator<Item = usize> {
        self.clients
            .iter()
            .filter_map(|client| client.open_operation)
    }

    /// Assigns the setup request at `index`, to start at `start`. Returns `false` if there is none.
    pub fn assign_setup_request(
        &mut self,
        controls: &mut Controls<'_>,
        index: u64,
        start: Time,
    ) -> bool {
        let request = self.setup_requests.get(index as usize).cloned();
        let request = request.filter(|_| !self.clients.is_empty());
        request
            .map(|it| self.assign_request(controls, SETUP_CLIENT, start, Phase::Setup, it))
            .is_some()
    }

    /// Assigns the final request at `index`, to start at `start`. Returns `false` if there is none.
    pub fn assign_final_request(
        &mut self,
        controls: &mut Controls<'_>,
        index: u64,
        start: Time,
    ) -> bool {
        if self.clients.is_empty() {
            return false;
        }
        self.final_request_count += 1;
        let request = self.generator.closing(Turn {
            client: SETUP_CLIENT,
            index,
            // Negative, so that it differs from that of every step.
            unique: -self.final_request_count,
            now: start,
        });
        request
            .map(|it| self.assign_request(controls, SETUP_CLIENT, start, Phase::Closing, it))
            .is_some()
    }

    /// Assigns the next step of `client`, unless it has none that starts within the fault phase.
    pub fn assign_next_step(&mut self, controls: &mut Controls<'_>, client: NodeId) {
        let now = controls.now();
        if let Some(step) = self.take_next_step(client, now)
            && step.at.max(now) < self.config.get_fault_phase_end()
        {
            self.assign_request(controls, client, step.at, Phase::Main, step.request.clone());
            self.steps.push(step);
        }
    }

    /// Schedules the signal that makes `client` invoke its assignment, if it has one.
    pub fn schedule_invocation(&mut self, controls: &mut Controls<'_>, client: NodeId) {
        if let Some(assignment) = &self.get_client_mut(client).assignment {
            controls.schedule_signal(assignment.start, client);
        }
    }

    /// Records the invocation of the assignment of `client`, and returns its request.
    pub fn invoke_operation(&mut self, controls: &mut Controls<'_>, client: NodeId) -> Request {
        let operation = self.history.len();
        let state = self.get_client_mut(client);
        let assignment = state.assignment.take();
        let Assignment { phase, request, .. } =
            assignment.expect("a signalled client has a request");
        state.open_operation = Some(operation);
        let invoked = self.next_history_position(controls.now());
        self.history.push(Operation {
            client,
            phase,
            request: request.clone(),
            invoked,
            completed: None,
            outcome: Outcome::Unknown("the run ended"),
        });
        controls.add_to_digest(&request);
        controls.trace(Some(client), || TraceEventKind::OperationInvoked {
            operation,
            request: request.clone(),
        });
        controls.hit_probe(client, HarnessProbe::OperationStarted.index());
        request
    }

    /// Records the completion of the open operation of `client`. Returns `false` if it has none.
    pub fn complete_operation(
        &mut self,
        controls: &mut Controls<'_>,
        client: NodeId,
        outcome: Outcome,
    ) -> bool {
        let Some(operation) = self.get_client_mut(client).open_operation.take() else {
            return false;
        };
        controls.add_to_digest(&outcome);
        controls.trace(Some(client), || TraceEventKind::OperationCompleted {
            operation,
            outcome: outcome.clone(),
        });
        if let Outcome::Ok(_) = outcome {
            controls.hit_probe(client, HarnessProbe::OperationSucceeded.index());
        }
        self.busy_client_count -= 1;
        self.history[operation].completed = Some(self.next_history_position(controls.now()));
        self.history[operation].outcome = outcome;
        true
    }

    fn assign_request(
        &mut self,
        controls: &mut Controls<'_>,
        client: NodeId,
        start: Time,
        phase: Phase,
        request: Request,
    ) {
        self.busy_client_count += 1;
        self.get_client_mut(client).assignment = Some(Assignment {
            start,
            phase,
            request,
        });
        // A client that is down gets its signal when it boots.
        if !controls.is_down(client) {
            self.schedule_invocation(controls, client);
        }
    }

    fn take_next_step(&mut self, client: NodeId, now: Time) -> Option<Step> {
        let client_count = self.clients.len() as u64;
        match &mut self.clients[usize::from(client.number())].source {
            StepSource::Listed(steps) => steps.pop_front(),
            StepSource::Generated { random, next_index } => {
                let index = std::mem::replace(next_index, *next_index + 1);
                let unique = (index * client_count + u64::from(client.number()) + 1) as i64;
                let turn = Turn {
                    client,
                    index,
                    unique,
                    now,
                };
                let request = self.generator.request(turn, random);
                let start = self.generator.start(turn, &request, random);
                let at =
                    start + random.duration(Duration::from_micros(1)..=self.config.max_think_time);
                Some(Step {
                    at,
                    client,
                    request,
                })
            }
        }
    }

    fn get_client_mut(&mut self, client: NodeId) -> &mut ClientState {
        &mut self.clients[usize::from(client.number())]
    }

    fn next_history_position(&mut self, time: Time) -> HistoryPosition {
        self.history_event_count += 1;
        let order = self.history_event_count;
        HistoryPosition { order, time }
    }
}

/// Returns the source of each client, or an error if a listed step is invalid.
fn create_step_sources(
    generator: &dyn Generator,
    operations: &Operations,
) -> Result<Vec<StepSource>, PlanError> {
    let client_count = generator.load().clients;
    match operations {
        Operations::Generated(seed) => {
            let create_source = |number: u16| StepSource::Generated {
                random: Box::new(Random::new(*seed, "operations", number.into())),
                next_index: 0,
            };
            Ok((0..client_count).map(create_source).collect())
        }
        Operations::Listed(steps) => {
            let mut queues = vec![VecDeque::new(); client_count.into()];
            for step in steps {
                if !generator.accepts(&step.request) {
                    return Err(PlanError::UnsupportedRequest(step.request.clone()));
                }
                match queues.get_mut(usize::from(step.client.number())) {
                    Some(queue) if step.client.is_client() => queue.push_back(step.clone()),
                    _ => return Err(PlanError::UnknownClient(step.client)),
                }
            }
            Ok(queues.into_iter().map(StepSource::Listed).collect())
        }
    }
}
