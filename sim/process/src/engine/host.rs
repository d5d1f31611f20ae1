//! Opens and closes an engine, and passes it the workload's requests.
//! This code runs inside the guest.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{OnceLock, RwLock};
use std::time::Duration;

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::engine::{
    EngineCall, EngineError, EngineEvent, EngineParameters, EngineResult, Options,
};
use seedfall_contract::{Request, Value};
use seedfall_instrument::probe;

use super::payload::Codec;
use super::{ENGINE_CLOSING, ENGINE_MAINTAINING, ENGINE_OPENING};
use crate::request;
use crate::wire::{Wire, wire_enum, wire_struct};
use crate::workload::{Session, Sessions, send_request};

/// The delay before an open, so that no transaction of an earlier epoch ends at the same time.
const OPEN_DELAY: Duration = Duration::from_micros(10);

wire_enum!(EngineCall {
    Open,
    Scan,
    Transaction,
    Enqueue,
    Dequeue,
    Maintenance,
    Close
});
wire_enum! {
    EngineEvent {
        Configured(options), Opened(rows), QueueOpened, Closing, Failed(call, message),
        WrongData(text),
    }
}
wire_struct! {
    EngineParameters {
        options_seed, has_transactions, max_key_bytes, max_commit_bytes, compressible_percent,
        errors_before_reopen
    }
}

pub(super) fn publish_event(event: EngineEvent) {
    send_request(request::PUBLISH_ENGINE_EVENT, &event.to_bytes(), &mut []);
}

/// An adapter, with what its kind of engine needs from the host.
pub(super) trait HostedEngine: Send + Sync + Sized {
    fn open(options: &mut Options) -> EngineResult<Self>;

    /// Returns the event that announces the open, or `None` if the engine cannot be read.
    fn describe_open(&self, host: &EngineHost<Self>) -> Option<EngineEvent>;

    /// Runs a request other than `reopen` and `maintain`.
    fn run_request(&self, host: &EngineHost<Self>, request: &Request) -> Reply<Value>;

    fn run_maintenance(&mut self) -> EngineResult;

    fn close(self) -> EngineResult;
}

/// An engine that the first request opens.
pub(super) struct EngineHost<E> {
    parameters: EngineParameters,
    pub codec: Codec,
    /// A transaction holds the read lock until it has replied, so that it ends within its epoch.
    engine: RwLock<Option<E>>,
    /// The number of calls that have failed since the engine opened.
    error_count: AtomicU64,
}

pub(super) fn serve_engine<E: HostedEngine>(sessions: Sessions) {
    let host = OnceLock::new();
    sessions.serve_each(|session| {
        loop {
            let (parameters, request) = session.receive_engine_request();
            let host = host.get_or_init(|| EngineHost::<E> {
                parameters,
                codec: Codec::new(parameters),
                engine: RwLock::new(None),
                error_count: AtomicU64::new(0),
            });
            host.handle_request(&session, request);
        }
    });
}

impl<E: HostedEngine> EngineHost<E> {
    fn handle_request(&self, session: &Session, request: Request) {
        let lock_exclusively = || self.engine.write().expect("a panic ends the run");
        match &*request.function {
            "reopen" => {
                let mut engine = lock_exclusively();
                self.close_engine(&mut engine);
                *engine = Some(self.open_engine(session));
                session.send_reply(Ok(Value::Nil));
            }
            "maintain" => {
                let mut engine = lock_exclusively();
                let engine = engine.get_or_insert_with(|| self.open_engine(session));
                probe(ENGINE_MAINTAINING);
                let result = self.record_result(EngineCall::Maintenance, engine.run_maintenance());
                let reply = result.map_err(|_| ClientError::Failed("the maintenance failed"));
                session.send_reply(reply.map(|()| Value::Nil));
            }
            _ => loop {
                if let Some(engine) = &*self.engine.read().expect("a panic ends the run") {
                    session.send_reply(engine.run_request(self, &request));
                    break;
                }
                lock_exclusively().get_or_insert_with(|| self.open_engine(session));
            },
        }
        if self.has_too_many_errors() {
            let mut engine = lock_exclusively();
            if self.has_too_many_errors() {
                self.close_engine(&mut engine);
            }
        }
    }

    fn has_too_many_errors(&self) -> bool {
        self.error_count.load(Ordering::Relaxed) >= self.parameters.errors_before_reopen
    }

    /// Counts and publishes the failure of `call`, if `result` is one.
    pub fn record_result<T>(&self, call: EngineCall, result: EngineResult<T>) -> EngineResult<T> {
        let message = match (&result, call) {
            (Err(EngineError::Failed(message)), _) => message.clone(),
            (
                Err(EngineError::Aborted),
                EngineCall::Open | EngineCall::Scan | EngineCall::Close,
            ) => "the adapter returned `EngineError::Aborted`".to_owned(),
            _ => return result,
        };
        self.error_count.fetch_add(1, Ordering::Relaxed);
        publish_event(EngineEvent::Failed(call, message));
        result
    }

    /// Opens and scans the engine. If that fails, the request of `session` fails and the process exits.
    #[allow(clippy::disallowed_methods, reason = "the thread is a simulated one")]
    fn open_engine(&self, session: &Session) -> E {
        std::thread::sleep(OPEN_DELAY);
        probe(ENGINE_OPENING);
        let mut options = Options::new(self.parameters);
        let result = E::open(&mut options);
        publish_event(EngineEvent::Configured(options.describe_draws()));
        if let Ok(engine) = self.record_result(EngineCall::Open, result)
            && let Some(event) = engine.describe_open(self)
        {
            self.error_count.store(0, Ordering::Relaxed);
            publish_event(event);
            return engine;
        }
        exit_process(session)
    }

    fn close_engine(&self, engine: &mut Option<E>) {
        if let Some(engine) = engine.take() {
            publish_event(EngineEvent::Closing);
            probe(ENGINE_CLOSING);
            self.record_result(EngineCall::Close, engine.close()).ok();
        }
    }
}

fn exit_process(session: &Session) -> ! {
    session.send_reply(Err(ClientError::Failed("the engine did not open")));
    std::process::exit(1)
}
