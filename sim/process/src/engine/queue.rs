//! Runs the `queue` workload's requests on a queue. This code runs inside the guest.

use std::collections::BTreeSet;

use seedfall_contract::client::{ClientError, Key, Reply};
use seedfall_contract::engine::{
    CORRUPT_MARKER, EngineCall, EngineError, EngineEvent, EngineResult, MAX_VALUE_BYTES, Options,
    Queue, decode_element, encode_element,
};
use seedfall_contract::{Request, Value};

use super::host::{EngineHost, HostedEngine};

/// The bytes of an element are those of a value of this key.
const ELEMENT_KEY: Key = 0;

pub(super) struct QueueEngine<Q>(Q);

impl<Q: Queue> QueueEngine<Q> {
    fn enqueue_element(&self, host: &EngineHost<Self>, element: &Value) -> Reply<Value> {
        let (id, length) = decode_element(element).expect("the workload accepted the element");
        let result = (self.0).enqueue(&host.codec.encode_value(ELEMENT_KEY, id, length));
        let result = host.record_result(EngineCall::Enqueue, result);
        result.map(|()| Value::Nil).map_err(convert_error)
    }

    fn dequeue_element(&self, host: &EngineHost<Self>) -> Reply<Value> {
        let result = host.record_result(EngineCall::Dequeue, self.0.dequeue());
        let Some(bytes) = result.map_err(convert_error)? else {
            return Ok(Value::Nil);
        };
        let length = bytes.len() as u64;
        let id = (length <= MAX_VALUE_BYTES).then(|| host.codec.decode_value(ELEMENT_KEY, &bytes));
        Ok(match id {
            Some(Ok(id)) => encode_element(id, length),
            _ => Value::list([CORRUPT_MARKER.into(), Value::Int(length as i64)]),
        })
    }

    /// Stops at a repeated or corrupt element, because such a queue may never become empty.
    fn drain_elements(&self, host: &EngineHost<Self>) -> Reply<Value> {
        let (mut elements, mut seen) = (Vec::new(), BTreeSet::new());
        loop {
            let element = match self.dequeue_element(host) {
                Ok(Value::Nil) => return Ok(Value::list(elements)),
                Ok(element) => element,
                Err(error) if elements.is_empty() => return Err(error),
                Err(_) => return Err(ClientError::Unknown("the drain stopped at an error")),
            };
            let is_new = decode_element(&element).is_some_and(|it| seen.insert(it));
            elements.push(element);
            if !is_new {
                return Ok(Value::list(elements));
            }
        }
    }
}

fn convert_error(error: EngineError) -> ClientError {
    match error {
        EngineError::Aborted => ClientError::Failed("aborted"),
        EngineError::Failed(_) => ClientError::Unknown("the call failed"),
    }
}

impl<Q: Queue> HostedEngine for QueueEngine<Q> {
    fn open(options: &mut Options) -> EngineResult<Self> {
        Q::open(options).map(QueueEngine)
    }

    fn describe_open(&self, _: &EngineHost<Self>) -> Option<EngineEvent> {
        Some(EngineEvent::QueueOpened)
    }

    fn run_request(&self, host: &EngineHost<Self>, request: &Request) -> Reply<Value> {
        match &*request.function {
            "enqueue" => self.enqueue_element(host, &request.input),
            "dequeue" => self.dequeue_element(host),
            _ => self.drain_elements(host),
        }
    }

    fn run_maintenance(&mut self) -> EngineResult {
        self.0.run_maintenance()
    }

    fn close(self) -> EngineResult {
        self.0.close()
    }
}
