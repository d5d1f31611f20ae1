//! Concurrent producers and consumers on an embedded queue, with reopens and maintenance.
//!
//! [`seedfall_contract::engine::Queue`] is the queue's interface.

use seedfall_contract::client::Reply;
use seedfall_contract::engine::{
    EngineClient, EngineRequest, MIN_VALUE_BYTES, ValueId, decode_element, encode_element,
};
use seedfall_contract::{Ratio, Request, SettingError, Settings, Time, Value};
use seedfall_kernel::{Generator, Load, Random, Tasks, Turn, Workload};

use crate::engine_load::EngineLoad;

/// The `queue` workload.
#[derive(Clone, Copy, Debug)]
pub struct QueueWorkload {
    engine: EngineLoad,
    enqueue_probability: Ratio,
}

fn create_enqueue(turn: Turn, length: u64) -> Request {
    Request::new("enqueue", encode_element(turn.unique as ValueId, length))
}

impl Generator for QueueWorkload {
    fn name() -> &'static str {
        "queue"
    }

    fn description() -> &'static str {
        "Threads enqueue and dequeue unique elements on an embedded queue, and reopen it"
    }

    fn configure(settings: &Settings) -> Result<QueueWorkload, SettingError> {
        Ok(QueueWorkload {
            engine: EngineLoad::configure(settings)?,
            enqueue_probability: settings.ratio("enqueues", Ratio::percent(55), Ratio::ALL)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.engine.client_count,
            keys: 0,
        }
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        self.engine
            .sample_exclusive_request(random)
            .unwrap_or_else(|| match random.chance(self.enqueue_probability) {
                true => create_enqueue(turn, self.engine.sample_value_length(random)),
                false => Request::new("dequeue", Value::Nil),
            })
    }

    fn start(&self, turn: Turn, _: &Request, random: &mut Random) -> Time {
        self.engine.sample_start(turn, random)
    }

    /// The queue must accept an element, and the drain after its reopen shows the final state.
    fn closing(&self, turn: Turn) -> Option<Request> {
        match turn.index {
            0 => Some(create_enqueue(turn, MIN_VALUE_BYTES)),
            1 => Some(EngineRequest::Reopen.encode()),
            2 => Some(Request::new("drain", Value::Nil)),
            _ => None,
        }
    }

    fn accepts(&self, request: &Request) -> bool {
        match &*request.function {
            "enqueue" => decode_element(&request.input).is_some(),
            function => matches!(function, "dequeue" | "drain" | "reopen" | "maintain"),
        }
    }
}

impl<C: EngineClient> Workload<C> for QueueWorkload {
    async fn apply(&self, client: &C, _: &Tasks, request: &Request) -> Reply<Value> {
        client.execute(self.engine.parameters, request).await
    }
}
