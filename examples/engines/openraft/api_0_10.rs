//! The types and traits of openraft 0.10.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;

use futures_util::{Stream, TryStreamExt};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse, VoteRequest,
    VoteResponse,
};
use openraft::storage::{EntryResponder, IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias;
use openraft::{
    EmptyNode, LogState, RaftLogReader, RaftNetworkFactory, RaftSnapshotBuilder, ReadPolicy,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log::{LogStore, Record};
use crate::machine::{Command, State, StateMachine};
use crate::observer::Observer;
use crate::rpc::{Connection, Request, decode, encode};
use crate::server::Server;

openraft::declare_raft_types!(pub Types: D = Command, R = Option<i64>, Node = EmptyNode);

pub type Raft = openraft::Raft<Types, StateMachine>;
pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = openraft::Membership<u64, EmptyNode>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
type Snapshot = alias::SnapshotOf<Types, Vec<u8>>;
type SnapshotMeta = alias::SnapshotMetaOf<Types>;
type RpcResult<T> = Result<T, RPCError<Types>>;

pub async fn confirm_read(raft: &Raft) -> bool {
    raft.ensure_linearizable(ReadPolicy::ReadIndex)
        .await
        .is_ok()
}

pub fn read_metrics<T>(raft: &Raft, read: fn(&openraft::RaftMetrics<Types>) -> T) -> T {
    read(&raft.metrics().borrow_watched())
}

#[derive(Serialize, Deserialize)]
pub enum RaftRequest {
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    AppendEntries(AppendEntriesRequest<Types>),
    InstallSnapshot(Vote, Vec<u8>),
}

/// `AppendError` leaves its encoding to the transport.
#[derive(Serialize, Deserialize)]
enum Rejection {
    Conflict(LogId, Option<Vec<LogId>>),
    HigherVote(Vote),
}

/// Returns the encoded reply to `request`.
pub async fn handle_request(server: &Server, request: RaftRequest) -> io::Result<Vec<u8>> {
    let (raft, observer) = (&server.raft, &server.observer);
    Ok(match request {
        RaftRequest::Vote(request) => {
            let vote = request.vote;
            let reply = raft.vote(request).await.map_err(io::Error::other)?;
            if reply.vote_granted {
                observer.on_vote_sent(vote);
            }
            encode(&reply)
        }
        RaftRequest::PreVote(request) => {
            encode(&raft.pre_vote(request).await.map_err(io::Error::other)?)
        }
        RaftRequest::AppendEntries(request) => {
            let vote = request.vote;
            let reply = raft
                .append_entries(request)
                .await
                .map_err(io::Error::other)?;
            if let Ok(log_id) = reply {
                observer.on_acknowledgement_sent(vote, log_id);
            }
            encode(&reply.map_err(|error| match error {
                AppendError::Conflict { log_id, hint } => {
                    Rejection::Conflict(log_id, hint.map(|it| it.log_ids))
                }
                AppendError::HigherVote(vote) => Rejection::HigherVote(vote),
            }))
        }
        RaftRequest::InstallSnapshot(vote, bytes) => {
            let snapshot = create_snapshot(decode(&bytes));
            let log_id = snapshot.meta.last_log_id;
            let reply = raft.install_full_snapshot(vote, snapshot).await;
            let reply = reply.map_err(io::Error::other)?;
            if reply.vote == vote {
                observer.on_acknowledgement_sent(vote, log_id);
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
    async fn call<T: DeserializeOwned>(
        &mut self,
        request: RaftRequest,
        option: RPCOption,
    ) -> RpcResult<T> {
        let request = Request::Raft(request.into());
        let reply = self.0.call(&request, option.hard_ttl()).await;
        reply.map_err(|error| Unreachable::new(&error).into())
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Vec<u8>;

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> RpcResult<VoteResponse<Types>> {
        self.1.on_vote_sent(request.vote);
        self.call(RaftRequest::Vote(request), option).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> RpcResult<VoteResponse<Types>> {
        self.call(RaftRequest::PreVote(request), option).await
    }

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> RpcResult<AppendResult<Types>> {
        let request = RaftRequest::AppendEntries(request);
        let reply: Result<_, Rejection> = self.call(request, option).await?;
        Ok(reply.map_err(|rejection| match rejection {
            Rejection::Conflict(log_id, log_ids) => AppendError::Conflict {
                log_id,
                hint: log_ids.map(ConflictHint::new),
            },
            Rejection::HigherVote(vote) => AppendError::HigherVote(vote),
        }))
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let request = RaftRequest::InstallSnapshot(vote, snapshot.snapshot);
        Ok(self.call(request, option).await?)
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        Ok(self.lock().get_entries(range))
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.lock().vote)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = LogStore;

    async fn get_log_reader(&mut self) -> LogStore {
        self.clone()
    }

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.lock();
        Ok(LogState {
            last_purged_log_id: log.last_purged,
            last_log_id: log.get_last_log_id(),
        })
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write_record(Record::Vote(*vote)).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.lock().committed)
    }

    async fn save_committed(&mut self, log_id: Option<LogId>) -> io::Result<()> {
        self.write_record(Record::Committed(log_id)).await
    }

    async fn append<I: IntoIterator<Item = Entry>>(
        &mut self,
        entries: I,
        callback: IOFlushed<Types>,
    ) -> io::Result<()> {
        let record = Record::Append(Vec::from_iter(entries));
        self.submit_record(record, || callback.io_completed(Ok(())));
        Ok(())
    }

    async fn truncate_after(&mut self, log_id: Option<LogId>) -> io::Result<()> {
        self.write_record(Record::Truncate(log_id.map_or(0, |it| it.index + 1)))
            .await
    }

    async fn purge(&mut self, log_id: LogId) -> io::Result<()> {
        self.write_record(Record::Purge(log_id)).await
    }
}

fn create_snapshot(state: State) -> Snapshot {
    Snapshot {
        snapshot: encode(&state),
        meta: SnapshotMeta {
            last_log_id: state.last_applied,
            last_membership: state.membership,
        },
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Vec<u8>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(create_snapshot(self.save_current_state().await))
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Vec<u8>;
    type SnapshotBuilder = StateMachine;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let state = self.lock();
        Ok((state.last_applied, state.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let previous_value = self.apply_entry(entry);
            if let Some(responder) = responder {
                responder.send(previous_value);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> StateMachine {
        self.clone()
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.get_saved_state().await.map(create_snapshot))
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, bytes: Vec<u8>) -> io::Result<()> {
        self.install_state(&bytes).await;
        Ok(())
    }
}
