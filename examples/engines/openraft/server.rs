//! A server: it starts openraft, answers requests, and changes the membership while it leads.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use engines_common::seedfall::process::instrument::{is_mutation_enabled, probe};
use openraft::{Config, EmptyNode, SnapshotPolicy};
use tokio::io::BufReader;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::api::{self, Network, Raft};
use crate::log::LogStore;
use crate::machine::StateMachine;
use crate::observer::Observer;
use crate::rpc::{self, ClientReply, Request, Stream};

/// Ends a connection whose peer has gone without a reset.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MEMBERSHIP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Server {
    id: u64,
    pub raft: Raft,
    pub observer: Observer,
    machine: StateMachine,
}

fn read_setting(key: &str) -> u64 {
    std::env::var(key).unwrap().parse().unwrap()
}

#[tokio::main]
pub async fn run_server() {
    let name = std::env::args().next().unwrap();
    let id = name.trim_start_matches("server-").parse().unwrap();
    let config = Config {
        snapshot_policy: SnapshotPolicy::LogsSinceLast(read_setting("snapshot_logs_since_last")),
        snapshot_max_chunk_size: read_setting("snapshot_max_chunk_size"),
        max_in_snapshot_log_to_keep: read_setting("max_in_snapshot_log_to_keep"),
        max_payload_entries: read_setting("max_payload_entries"),
        #[cfg(not(feature = "v0_9"))]
        enable_pre_vote: Some(read_setting("enable_pre_vote") == 1),
        ..Config::default()
    };
    let config = Arc::new(config.validate().unwrap());
    let observer = Observer::new(id);
    let machine = StateMachine::open(observer.clone()).unwrap();
    let log = LogStore::open(observer.clone()).unwrap();
    let network = Network(observer.clone());
    let raft = Raft::new(id, config, network, log, machine.clone())
        .await
        .unwrap();
    // This is safe on every server, and fails once the server has a vote or an entry.
    raft.initialize(BTreeSet::from_iter(0..rpc::count_servers()))
        .await
        .ok();

    let server = Arc::new(Server {
        id,
        raft,
        observer,
        machine,
    });
    tokio::spawn(Arc::clone(&server).accept_connections());
    tokio::spawn(Arc::clone(&server).change_membership_repeatedly());
    let waiter = server.raft.wait(None);
    let metrics = waiter
        .metrics(|it| it.running_state.is_err(), "a fatal error")
        .await;
    panic!("openraft stopped: {:?}", metrics.map(|it| it.running_state));
}

impl Server {
    async fn accept_connections(self: Arc<Self>) {
        let listener = TcpListener::bind(("0.0.0.0", rpc::PORT)).await.unwrap();
        loop {
            let (stream, _) = listener.accept().await.unwrap();
            tokio::spawn(Arc::clone(&self).serve_connection(BufReader::new(stream)));
        }
    }

    async fn serve_connection(self: Arc<Self>, mut stream: Stream) -> io::Result<()> {
        loop {
            let request = timeout(IDLE_TIMEOUT, rpc::read_frame(&mut stream)).await??;
            let leader = self.get_leader();
            let reply = match rpc::decode(&request) {
                Request::Raft(request) => api::handle_request(&self, *request).await?,
                _ if leader != Some(self.id) => rpc::encode(&ClientReply::NotLeader(leader)),
                Request::Read(key) => rpc::encode(&self.read_key(key).await),
                Request::Write(command) => {
                    rpc::encode(&match self.raft.client_write(command).await {
                        Ok(response) => ClientReply::Value(response.data),
                        Err(_) => ClientReply::Unknown,
                    })
                }
            };
            rpc::write_frame(&mut stream, &reply).await?;
        }
    }

    /// In 0.9.24, `Raft::current_leader` does not name a leader that has become a learner.
    fn get_leader(&self) -> Option<u64> {
        let vote = api::read_metrics(&self.raft, |it| it.vote);
        vote.committed.then_some(vote.leader_id.node_id)
    }

    async fn read_key(&self, key: u64) -> ClientReply {
        match is_mutation_enabled("read-not-confirmed") || api::confirm_read(&self.raft).await {
            true => ClientReply::Value(self.machine.get_value(key)),
            false => ClientReply::NotLeader(None),
        }
    }

    /// Acts as an operator who keeps making random sets of servers the voters.
    async fn change_membership_repeatedly(self: Arc<Self>) {
        let interval_ms @ 1.. = read_setting("membership_interval_ms") else {
            return;
        };
        loop {
            sleep(Duration::from_millis(fastrand::u64(..2 * interval_ms))).await;
            let servers = 0..rpc::count_servers();
            let voters = BTreeSet::from_iter(servers.filter(|_| fastrand::u8(..4) > 0));
            if self.get_leader() == Some(self.id) && !voters.is_empty() {
                timeout(MEMBERSHIP_TIMEOUT, self.change_membership(voters))
                    .await
                    .ok();
            }
        }
    }

    async fn change_membership(&self, voters: BTreeSet<u64>) -> Option<()> {
        let membership =
            api::read_metrics(&self.raft, |it| it.membership_config.membership().clone());
        let retains_learners = fastrand::bool();
        println!("changes the voters to {voters:?}, with retain={retains_learners}");
        for &id in voters.iter().filter(|id| membership.get_node(id).is_none()) {
            self.raft.add_learner(id, EmptyNode {}, false).await.ok()?;
        }
        self.raft
            .change_membership(voters, retains_learners)
            .await
            .ok()?;
        probe("membership-changed");
        Some(())
    }
}
