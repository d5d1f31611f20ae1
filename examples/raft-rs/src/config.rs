//! The `raft` table of a scenario.

use seedfall::prelude::*;

/// A follower stands for election after 10 to 19 ticks of silence. Heartbeats go every second tick.
pub const ELECTION_TICKS: usize = 10;

/// How a read is made linearizable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    /// By `RawNode::read_index`, in its default mode, `ReadOnlyOption::Safe`.
    ReadIndex,
    /// As an entry of the log, like a write.
    Log,
}

#[derive(Clone, Copy)]
pub struct Config {
    pub servers: u16,
    pub reads: Reads,
    pub pre_vote: bool,
    pub check_quorum: bool,
    /// The time between calls of `RawNode::tick`.
    pub tick: Duration,
    /// How long a client waits for one server.
    pub request_timeout: Duration,
}

impl Config {
    pub fn read(settings: &Settings) -> Result<Config, SettingError> {
        let ms = Duration::from_millis;
        let reads = [("read-index", Reads::ReadIndex), ("log", Reads::Log)];
        Ok(Config {
            servers: settings.integer("servers", 3, 1..=9)?,
            reads: settings.choice("reads", &reads)?,
            pre_vote: settings.flag("pre_vote", false)?,
            check_quorum: settings.flag("check_quorum", false)?,
            tick: settings.duration("tick", ms(10), ms(1)..=ms(1_000))?,
            request_timeout: settings.duration("request_timeout", ms(200), ms(1)..=ms(60_000))?,
        })
    }

    /// The crate's settings for one server. Those not named here keep their defaults.
    pub fn for_raft(&self, server: NodeId) -> raft::Config {
        raft::Config {
            election_tick: ELECTION_TICKS,
            pre_vote: self.pre_vote,
            check_quorum: self.check_quorum,
            max_size_per_msg: 1 << 20,
            ..raft::Config::new(raft_id(server))
        }
    }

    pub fn voters(&self) -> Vec<u64> {
        (0..self.servers).map(NodeId::server).map(raft_id).collect()
    }
}

/// The crate keeps the id zero to mean nobody.
fn raft_id(server: NodeId) -> u64 {
    u64::from(server.number()) + 1
}

pub fn server_of(raft_id: u64) -> NodeId {
    NodeId::server((raft_id - 1) as u16)
}
