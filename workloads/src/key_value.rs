//! Batches and transactions on an embedded storage engine, with reopens and maintenance.
//!
//! [`seedfall_contract::engine`] defines the requests.

use seedfall_contract::client::Reply;
use seedfall_contract::engine::{
    EngineClient, EngineRequest, MAX_VALUE_BYTES, MIN_KEY_BYTES, MIN_VALUE_BYTES, RequestStep,
    TransactionMode, ValueId,
};
use seedfall_contract::{Ratio, Request, SettingError, Settings, Time, Value};
use seedfall_kernel::{Generator, Load, Random, Tasks, Turn, Workload};

use crate::MAX_KEYS;
use crate::engine_load::EngineLoad;

/// The most reads and writes in a transaction.
const MAX_STEPS: i64 = 100;
/// The values of one transaction are together at most this many times `value_bytes`.
const MAX_FULL_VALUES: u64 = 4;
/// The most keys that a scan covers.
const MAX_SCAN_LENGTH: u64 = 32;
/// The longest sleep inside a transaction, in microseconds.
const MAX_SLEEP_MICROS: u64 = 200_000;

/// The `key-value` workload.
#[derive(Clone, Copy, Debug)]
pub struct KeyValue {
    engine: EngineLoad,
    key_count: u64,
    max_step_count: u64,
    synced_probability: Ratio,
}

impl KeyValue {
    /// Returns the most bytes that a commit writes, given `steps`, `key_bytes` and `value_bytes`.
    pub fn compute_max_commit_bytes(step_count: u64, key_bytes: u64, value_bytes: u64) -> u64 {
        MAX_FULL_VALUES * value_bytes + step_count * (key_bytes + MIN_VALUE_BYTES)
    }

    fn generate_read(&self, random: &mut Random) -> RequestStep {
        let key = random.below(self.key_count);
        if !random.one_in(4) {
            return RequestStep::Get(key);
        }
        let end = key + random.magnitude(1..=MAX_SCAN_LENGTH);
        RequestStep::Scan(key, end.min(self.key_count))
    }

    /// Samples the length of a value in a transaction of `step_count` steps.
    fn sample_value_length(&self, step_count: u64, random: &mut Random) -> u64 {
        let max_length = self.engine.max_value_bytes;
        let share = max_length * MAX_FULL_VALUES / step_count;
        random.magnitude(MIN_VALUE_BYTES..=share.clamp(MIN_VALUE_BYTES, max_length))
    }

    fn generate_transaction(&self, turn: Turn, random: &mut Random) -> EngineRequest {
        let mode = match random.below(32) {
            0..6 => TransactionMode::ReadOnly,
            6 => TransactionMode::RolledBack,
            _ if random.chance(self.synced_probability) => TransactionMode::Synced,
            _ => TransactionMode::Unsynced,
        };
        let may_read = self.engine.parameters.has_transactions && !random.one_in(4);
        let step_count = random.magnitude(1..=self.max_step_count);
        let mut steps = Vec::new();
        for index in 0..step_count {
            if mode == TransactionMode::ReadOnly || may_read && random.one_in(4) {
                steps.push(self.generate_read(random));
                continue;
            }
            let key = random.below(self.key_count);
            // A read before the write shows the order of the key's versions.
            if may_read && !random.one_in(4) {
                steps.push(RequestStep::Get(key));
            }
            let length = self.sample_value_length(step_count, random);
            steps.push(match random.one_in(8) {
                true => RequestStep::Delete(key),
                false => RequestStep::Put(key, get_value_id(turn, index), length),
            });
        }
        if random.one_in(4) {
            let sleep = RequestStep::Sleep(random.magnitude(1..=MAX_SLEEP_MICROS));
            steps.insert(random.between(1..=steps.len() as u64) as usize, sleep);
        }
        EngineRequest::Transact(mode, steps)
    }

    fn accepts_step(&self, mode: TransactionMode, step: RequestStep) -> bool {
        let is_in_range = match step {
            RequestStep::Get(key) | RequestStep::Delete(key) => key < self.key_count,
            RequestStep::Scan(start, end) => start < end && end <= self.key_count,
            RequestStep::Put(key, _, length) => {
                key < self.key_count && (MIN_VALUE_BYTES..=MAX_VALUE_BYTES).contains(&length)
            }
            RequestStep::Sleep(micros) => micros <= MAX_SLEEP_MICROS,
        };
        let is_allowed = match mode {
            TransactionMode::ReadOnly => !step.is_write(),
            _ => self.engine.parameters.has_transactions || !step.is_read(),
        };
        is_in_range && is_allowed
    }
}

fn get_value_id(turn: Turn, step_index: u64) -> ValueId {
    (turn.unique * MAX_STEPS + step_index as i64) as ValueId
}

impl Generator for KeyValue {
    fn name() -> &'static str {
        "key-value"
    }

    fn description() -> &'static str {
        "Threads commit batches and transactions to an embedded engine, and reopen it"
    }

    fn configure(settings: &Settings) -> Result<KeyValue, SettingError> {
        let mut engine = EngineLoad::configure(settings)?;
        let key_lengths = MIN_KEY_BYTES as i64..=MAX_VALUE_BYTES as i64;
        engine.parameters.has_transactions = settings.flag("transactions", true)?;
        engine.parameters.max_key_bytes = settings.integer("key_bytes", 16, key_lengths)?;
        let max_step_count: u64 = settings.integer("steps", 4, 1..=MAX_STEPS)?;
        engine.parameters.max_commit_bytes = KeyValue::compute_max_commit_bytes(
            max_step_count,
            engine.parameters.max_key_bytes,
            engine.max_value_bytes,
        );
        Ok(KeyValue {
            engine,
            key_count: settings.integer("keys", 16, 1..=MAX_KEYS)?,
            max_step_count,
            synced_probability: settings.ratio("synced", Ratio::percent(50), Ratio::ALL)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.engine.client_count,
            keys: self.key_count,
        }
    }

    fn request(&self, turn: Turn, random: &mut Random) -> Request {
        (self.engine.sample_exclusive_request(random))
            .unwrap_or_else(|| self.generate_transaction(turn, random).encode())
    }

    fn start(&self, turn: Turn, _: &Request, random: &mut Random) -> Time {
        self.engine.sample_start(turn, random)
    }

    /// The engine must accept a write, and the scan after its reopen shows the final state.
    fn closing(&self, turn: Turn) -> Option<Request> {
        let put = RequestStep::Put(0, get_value_id(turn, 0), MIN_VALUE_BYTES);
        match turn.index {
            0 => Some(EngineRequest::Transact(TransactionMode::Synced, vec![put]).encode()),
            1 => Some(EngineRequest::Reopen.encode()),
            _ => None,
        }
    }

    fn accepts(&self, request: &Request) -> bool {
        match EngineRequest::decode(request) {
            Some(EngineRequest::Transact(mode, steps)) => {
                steps.iter().all(|step| self.accepts_step(mode, *step))
            }
            other => other.is_some(),
        }
    }
}

impl<C: EngineClient> Workload<C> for KeyValue {
    async fn apply(&self, client: &C, _: &Tasks, request: &Request) -> Reply<Value> {
        client.execute(self.engine.parameters, request).await
    }
}
