//! The types and traits of openraft 0.9.

use std::fmt::Debug;
use std::io::{self, Cursor};
use std::ops::RangeBounds;

use openraft::error::{InstallSnapshotError, RPCError, RaftError, RemoteError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::*;
use openraft::storage::{LogFlushed, RaftLogStorage, RaftStateMachine};
use openraft::{
    EmptyNode, LogState, RaftLogReader, RaftNetwork, RaftNetworkFactory, RaftSnapshotBuilder,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log::{LogStore, Record};
use crate::machine::{Command, State, StateMachine};
use crate::observer::Observer;
use crate::rpc::{Connection, Request, encode};
use crate::server::Server;

openraft::declare_raft_types!(pub Types: D = Command, R = Option<i64>, Node = EmptyNode);

pub type Raft = openraft::Raft<Types>;
pub type Entry = openraft::Entry<Types>;
pub type LogId = openraft::LogId<u64>;
pub type Vote = openraft::Vote<u64>;
pub type Membership = openraft::Membership<u64, EmptyNode>;
pub type StoredMembership = openraft::StoredMembership<u64, EmptyNode>;
type Snapshot = openraft::Snapshot<Types>;
type SnapshotMeta = openraft::SnapshotMeta<u64, EmptyNode>;
type StorageResult<T = ()> = Result<T, openraft::StorageError<u64>>;
type RpcResult<T, E = RaftError<u64>> = Result<T, RPCError<u64, EmptyNode, E>>;

pub async fn confirm_read(raft: &Raft) -> bool {
    raft.ensure_linearizable().await.is_ok()
}

pub fn read_metrics<T>(raft: &Raft, read: fn(&openraft::RaftMetrics<u64, EmptyNode>) -> T) -> T {
    read(&raft.metrics().borrow())
}

#[derive(Serialize, Deserialize)]
pub enum RaftRequest {
    Vote(VoteRequest<u64>),
    AppendEntries(AppendEntriesRequest<Types>),
    InstallSnapshot(InstallSnapshotRequest<Types>),
}

/// Returns the encoded reply to `request`.
pub async fn handle_request(server: &Server, request: RaftRequest) -> io::Result<Vec<u8>> {
    Ok(match request {
        RaftRequest::Vote(request) => {
            let vote = request.vote;
            let reply = server.raft.vote(request).await;
            if reply.as_ref().is_ok_and(|it| it.vote_granted) {
                server.observer.on_vote_sent(vote);
            }
            encode(&reply)
        }
        RaftRequest::AppendEntries(request) => {
            let last_log_id = request.entries.last().map(|it| it.log_id);
            let (vote, log_id) = (request.vote, last_log_id.or(request.prev_log_id));
            let reply = server.raft.append_entries(request).await;
            if reply.as_ref().is_ok_and(|it| it.is_success()) {
                server.observer.on_acknowledgement_sent(vote, log_id);
            }
            encode(&reply)
        }
        RaftRequest::InstallSnapshot(request) => {
            let (vote, log_id, is_last) = (request.vote, request.meta.last_log_id, request.done);
            let reply = server.raft.install_snapshot(request).await;
            if is_last && reply.as_ref().is_ok_and(|it| it.vote == vote) {
                server.observer.on_acknowledgement_sent(vote, log_id);
            }
            encode(&reply)
        }
    })
}

pub struct Network(pub Observer);

pub struct Peer(Connection, Observer);

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Peer {
        Peer(Connection::new(target), self.0.clone())
    }
}

impl Peer {
    async fn call<T, E>(&mut self, request: RaftRequest, option: RPCOption) -> RpcResult<T, E>
    where
        T: DeserializeOwned,
        E: DeserializeOwned + std::error::Error,
    {
        let request = Request::Raft(request.into());
        let reply = self
            .0
            .call::<Result<T, E>>(&request, option.hard_ttl())
            .await;
        let reply = reply.map_err(|error| Unreachable::new(&error))?;
        reply.map_err(|error| RemoteError::new(self.0.server, error).into())
    }
}

impl RaftNetwork<Types> for Peer {
    async fn vote(
        &mut self,
        request: VoteRequest<u64>,
        option: RPCOption,
    ) -> RpcResult<VoteResponse<u64>> {
        self.1.on_vote_sent(request.vote);
        self.call(RaftRequest::Vote(request), option).await
    }

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<u64>> {
        self.call(RaftRequest::AppendEntries(request), option).await
    }

    async fn install_snapshot(
        &mut self,
        request: InstallSnapshotRequest<Types>,
        option: RPCOption,
    ) -> RpcResult<InstallSnapshotResponse<u64>, RaftError<u64, InstallSnapshotError>> {
        self.call(RaftRequest::InstallSnapshot(request), option)
            .await
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> StorageResult<Vec<Entry>> {
        Ok(self.lock().get_entries(range))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = LogStore;

    async fn get_log_reader(&mut self) -> LogStore {
        self.clone()
    }

    async fn get_log_state(&mut self) -> StorageResult<LogState<Types>> {
        let log = self.lock();
        Ok(LogState {
            last_purged_log_id: log.last_purged,
            last_log_id: log.get_last_log_id(),
        })
    }

    async fn read_vote(&mut self) -> StorageResult<Option<Vote>> {
        Ok(self.lock().vote)
    }

    async fn save_vote(&mut self, vote: &Vote) -> StorageResult {
        self.write_record(Record::Vote(*vote)).await
    }

    async fn read_committed(&mut self) -> StorageResult<Option<LogId>> {
        Ok(self.lock().committed)
    }

    async fn save_committed(&mut self, log_id: Option<LogId>) -> StorageResult {
        self.write_record(Record::Committed(log_id)).await
    }

    async fn append<I: IntoIterator<Item = Entry>>(
        &mut self,
        entries: I,
        callback: LogFlushed<Types>,
    ) -> StorageResult {
        let record = Record::Append(Vec::from_iter(entries));
        self.submit_record(record, || callback.log_io_completed(Ok(())));
        Ok(())
    }

    async fn truncate(&mut self, log_id: LogId) -> StorageResult {
        self.write_record(Record::Truncate(log_id.index)).await
    }

    async fn purge(&mut self, log_id: LogId) -> StorageResult {
        self.write_record(Record::Purge(log_id)).await
    }
}

fn create_snapshot(state: State) -> Snapshot {
    Snapshot {
        snapshot: Box::new(Cursor::new(encode(&state))),
        meta: SnapshotMeta {
            // Equal log ids imply equal bytes.
            snapshot_id: format!("{:?}", state.last_applied.map(|it| it.index)),
            last_log_id: state.last_applied,
            last_membership: state.membership,
        },
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    async fn build_snapshot(&mut self) -> StorageResult<Snapshot> {
        Ok(create_snapshot(self.save_current_state().await))
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotBuilder = StateMachine;

    async fn applied_state(&mut self) -> StorageResult<(Option<LogId>, StoredMembership)> {
        let state = self.lock();
        Ok((state.last_applied, state.membership.clone()))
    }

    async fn apply<I: IntoIterator<Item = Entry>>(
        &mut self,
        entries: I,
    ) -> StorageResult<Vec<Option<i64>>> {
        Ok(entries
            .into_iter()
            .map(|entry| self.apply_entry(entry))
            .collect())
    }

    async fn get_snapshot_builder(&mut self) -> StateMachine {
        self.clone()
    }

    async fn get_current_snapshot(&mut self) -> StorageResult<Option<Snapshot>> {
        Ok(self.get_saved_state().await.map(create_snapshot))
    }

    async fn begin_receiving_snapshot(&mut self) -> StorageResult<Box<Cursor<Vec<u8>>>> {
        Ok(Box::default())
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMeta,
        data: Box<Cursor<Vec<u8>>>,
    ) -> StorageResult {
        self.install_state(data.get_ref()).await;
        Ok(())
    }
}
