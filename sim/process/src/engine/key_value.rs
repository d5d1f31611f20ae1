//! Runs transactions on a key-value engine. This code runs inside the guest.

use std::ops::Range;
use std::time::Duration;

use seedfall_contract::client::{ClientError, Key, Reply};
use seedfall_contract::engine::{
    Engine, EngineCall, EngineError, EngineEvent, EngineParameters, EngineRequest, EngineResult,
    EngineTransaction, Options, RequestStep, Rows, Step, TransactionMode, ValueId, encode_rows,
};
use seedfall_contract::{Request, Value};

use super::host::{EngineHost, HostedEngine, publish_event};
use super::payload::{ALL_KEYS, Codec};

pub(super) struct KeyValueEngine<E>(E);

impl<E: Engine> HostedEngine for KeyValueEngine<E> {
    fn open(options: &mut Options) -> EngineResult<Self> {
        E::open(options).map(KeyValueEngine)
    }

    /// Scans every key.
    fn describe_open(&self, host: &EngineHost<Self>) -> Option<EngineEvent> {
        let scan = [RequestStep::Scan(ALL_KEYS.start, ALL_KEYS.end)];
        let mut transaction = create_transaction(&host.codec, TransactionMode::ReadOnly, &scan);
        let result = self.0.transact(&mut transaction);
        host.record_result(EngineCall::Scan, result).ok()?;
        check_rows(&host.codec, &get_results(transaction)[0], ALL_KEYS).map(EngineEvent::Opened)
    }

    fn run_request(&self, host: &EngineHost<Self>, request: &Request) -> Reply<Value> {
        run_transaction(&host.codec, request, &|transaction| {
            host.record_result(EngineCall::Transaction, self.0.transact(transaction))
        })
    }

    fn run_maintenance(&mut self) -> EngineResult {
        self.0.run_maintenance()
    }

    fn close(self) -> EngineResult {
        self.0.close()
    }
}

/// Has `transact` run the transaction that `request` describes, outside a simulation. The reply is
/// the one that a history would hold.
pub fn run_real_transaction(
    parameters: EngineParameters,
    request: &Request,
    transact: &dyn Fn(&mut EngineTransaction) -> EngineResult,
) -> Reply<Value> {
    run_transaction(&Codec::new(parameters), request, transact)
}

fn run_transaction(
    codec: &Codec,
    request: &Request,
    transact: &dyn Fn(&mut EngineTransaction) -> EngineResult,
) -> Reply<Value> {
    let Some(EngineRequest::Transact(mode, steps)) = EngineRequest::decode(request) else {
        return Err(ClientError::Failed("the request is not a transaction"));
    };
    let mut transaction = create_transaction(codec, mode, &steps);
    let result = transact(&mut transaction);
    create_reply(codec, &steps, transaction, result)
}

fn create_transaction(
    codec: &Codec,
    mode: TransactionMode,
    steps: &[RequestStep],
) -> EngineTransaction {
    let mut byte_steps = Vec::<(Step<Vec<u8>>, Duration)>::with_capacity(steps.len());
    for step in steps {
        let byte_step = match *step {
            RequestStep::Get(key) => Step::Get(codec.encode_key(key)),
            RequestStep::Scan(start, end) => {
                Step::Scan(codec.encode_bound(start), codec.encode_bound(end))
            }
            RequestStep::Put(key, id, length) => {
                Step::Put(codec.encode_key(key), codec.encode_value(key, id, length))
            }
            RequestStep::Delete(key) => Step::Delete(codec.encode_key(key)),
            RequestStep::Sleep(micros) => {
                if let Some((_, delay)) = byte_steps.last_mut() {
                    *delay += Duration::from_micros(micros);
                }
                continue;
            }
        };
        byte_steps.push((byte_step, Duration::ZERO));
    }
    EngineTransaction::new(mode, byte_steps)
}

fn get_results(transaction: EngineTransaction) -> Vec<Rows> {
    let problem = "`Engine::transact` returned `Ok` although `EngineTransaction::run` had not";
    transaction.into_results().expect(problem)
}

/// Returns the numbers and ids of `rows`. If their bytes are wrong, it publishes that instead.
fn check_rows(codec: &Codec, rows: &Rows, range: Range<Key>) -> Option<Vec<(Key, ValueId)>> {
    let result = codec.decode_rows(rows, range);
    (result.map_err(|problem| publish_event(EngineEvent::WrongData(problem)))).ok()
}

fn create_reply(
    codec: &Codec,
    steps: &[RequestStep],
    transaction: EngineTransaction,
    result: EngineResult,
) -> Reply<Value> {
    let results = match result {
        Ok(()) => get_results(transaction),
        Err(EngineError::Aborted) => return Err(ClientError::Failed("aborted")),
        Err(_) if transaction.into_results().is_none() => {
            return Err(ClientError::Failed("an error before the commit"));
        }
        Err(_) => return Err(ClientError::Unknown("the commit failed")),
    };
    let steps = steps.iter().filter(|it| it.is_read() || it.is_write());
    let encode_result = |(step, rows): (&RequestStep, Rows)| match *step {
        RequestStep::Get(key) => Some(
            check_rows(codec, &rows, key..key + 1)
                .map(|rows| rows.first().map(|(_, id)| i64::from(*id)).into()),
        ),
        RequestStep::Scan(start, end) => {
            Some(check_rows(codec, &rows, start..end).map(|rows| encode_rows(&rows)))
        }
        _ => None,
    };
    let values: Option<Vec<Value>> = steps.zip(results).filter_map(encode_result).collect();
    (values.map(Value::list)).ok_or(ClientError::Unknown("a read returned wrong data"))
}
