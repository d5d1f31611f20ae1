//! The state machine. It lives in memory, and restarts from its latest snapshot.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use engines_common::seedfall::process::instrument::probe;
use openraft::EntryPayload;
use serde::{Deserialize, Serialize};

use crate::api::{Entry, LogId, StoredMembership};
use crate::log::{read_file, replace_file};
use crate::observer::Observer;
use crate::rpc::{decode, encode};

const PATH: &str = "snapshot";

/// Sets `key` to `value`. With `expected`, it does so only if that is the key's value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub key: u64,
    pub expected: Option<Option<i64>>,
    pub value: Option<i64>,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

/// A snapshot is the encoding of this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub last_applied: Option<LogId>,
    pub membership: StoredMembership,
    pub values: BTreeMap<u64, Option<i64>>,
    /// A hash of every entry applied.
    pub log_hash: u64,
}

#[derive(Clone)]
pub struct StateMachine {
    state: Arc<Mutex<State>>,
    /// The contents of the snapshot file.
    snapshot: Arc<tokio::sync::Mutex<Option<State>>>,
    observer: Observer,
}

impl StateMachine {
    pub fn open(observer: Observer) -> io::Result<StateMachine> {
        let snapshot: Option<State> = read_file(PATH)?.map(|bytes| decode(&bytes));
        let state = snapshot.clone().unwrap_or_default();
        observer.on_snapshot_loaded(&state);
        Ok(StateMachine {
            state: Arc::new(state.into()),
            snapshot: Arc::new(snapshot.into()),
            observer,
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn get_value(&self, key: u64) -> Option<i64> {
        *self.lock().values.get(&key)?
    }

    /// Returns the previous value of the key that `entry` names.
    pub fn apply_entry(&self, entry: Entry) -> Option<i64> {
        let (mut state, mut previous_value) = (self.lock(), None);
        state.log_hash =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((state.log_hash, encode(&entry)));
        state.last_applied = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                state.membership = StoredMembership::new(Some(entry.log_id), membership);
            }
            EntryPayload::Normal(command) => {
                let value = state.values.entry(command.key).or_default();
                previous_value = *value;
                if command.expected.is_none_or(|expected| expected == *value) {
                    *value = command.value;
                }
            }
        }
        self.observer.on_entry_applied(&state);
        previous_value
    }

    pub async fn get_saved_state(&self) -> Option<State> {
        self.snapshot.lock().await.clone()
    }

    /// Takes a snapshot, and returns its state.
    pub async fn save_current_state(&self) -> State {
        let state = self.lock().clone();
        self.save_state(state.clone()).await;
        state
    }

    pub async fn install_state(&self, bytes: &[u8]) {
        let state: State = decode(bytes);
        self.observer.on_snapshot_loaded(&state);
        self.save_state(state.clone()).await;
        *self.lock() = state;
        probe("snapshot-installed");
    }

    /// Makes `state` the durable snapshot, unless a later one was installed meanwhile.
    async fn save_state(&self, state: State) {
        let mut snapshot = self.snapshot.lock().await;
        if snapshot
            .as_ref()
            .is_none_or(|it| it.last_applied < state.last_applied)
        {
            let bytes = encode(&state);
            let task = tokio::task::spawn_blocking(move || replace_file(PATH, &bytes));
            task.await.unwrap().unwrap();
            *snapshot = Some(state);
        }
    }
}
