//! The stale read with no simulator and no adapter: three `RawNode`s on the crate's own
//! `MemStorage`, with default settings, and messages carried by hand.

use raft::prelude::*;
use raft::storage::MemStorage;

const OLD_LEADER: u64 = 1;
const NEW_LEADER: u64 = 2;
const FOLLOWER: u64 = 3;

struct Cluster {
    nodes: Vec<RawNode<MemStorage>>,
    /// Every message that has been delivered.
    delivered: Vec<Message>,
    /// Every read index that a node has given out.
    reads: Vec<ReadState>,
    /// The node whose new messages, in and out, are lost.
    cut_off: Option<u64>,
}

impl Cluster {
    fn new() -> Cluster {
        let ids = [OLD_LEADER, NEW_LEADER, FOLLOWER];
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let start = |id| {
            let storage = MemStorage::new_with_conf_state((ids, []));
            RawNode::new(&Config::new(id), storage, &logger).unwrap()
        };
        Cluster {
            nodes: ids.map(start).into(),
            delivered: Vec::new(),
            reads: Vec::new(),
            cut_off: None,
        }
    }

    fn node(&mut self, id: u64) -> &mut RawNode<MemStorage> {
        &mut self.nodes[id as usize - 1]
    }

    /// Does something to one node, and then carries messages until there are none.
    fn act(&mut self, id: u64, action: impl FnOnce(&mut RawNode<MemStorage>)) {
        action(self.node(id));
        while let Some(node) = self.nodes.iter_mut().find(|node| node.has_ready()) {
            let mut ready = node.ready();
            node.store().wl().append(ready.entries()).unwrap();
            if let Some(state) = ready.hs() {
                node.store().wl().set_hardstate(state.clone());
            }
            self.reads.extend(ready.take_read_states());
            let mut messages = ready.take_messages();
            messages.extend(ready.take_persisted_messages());
            messages.extend(node.advance(ready).take_messages());
            node.advance_apply();
            for message in messages {
                if ![Some(message.from), Some(message.to)].contains(&self.cut_off) {
                    self.delivered.push(message.clone());
                    self.node(message.to).step(message).unwrap();
                }
            }
        }
    }

    /// Delivers a late copy of the last message of this type to the old leader.
    fn deliver_again(&mut self, kind: MessageType) {
        let is_it = |message: &&Message| message.msg_type == kind && message.to == OLD_LEADER;
        let copy = self.delivered.iter().rfind(is_it).unwrap().clone();
        self.act(OLD_LEADER, |node| node.step(copy).unwrap());
    }

    fn index_of(&self, context: &[u8]) -> Option<u64> {
        let read = self.reads.iter().find(|read| read.request_ctx == context);
        read.map(|read| read.index)
    }
}

/// A follower reads. The leader is then cut off and replaced, a write commits at index 3, and only
/// after that is the old leader asked for a second read.
fn deposed_leader_with_a_read() -> Cluster {
    let mut cluster = Cluster::new();
    cluster.act(OLD_LEADER, |node| node.campaign().unwrap());
    cluster.act(FOLLOWER, |node| node.read_index(b"first".into()));
    assert_eq!(cluster.index_of(b"first"), Some(1));

    cluster.cut_off = Some(OLD_LEADER);
    cluster.act(NEW_LEADER, |node| node.campaign().unwrap());
    cluster.act(NEW_LEADER, |node| {
        node.propose(Vec::new(), b"write".into()).unwrap();
    });
    assert_eq!(cluster.node(NEW_LEADER).raft.raft_log.committed, 3);

    cluster.act(OLD_LEADER, |node| node.read_index(b"second".into()));
    assert_eq!(cluster.index_of(b"second"), None);
    cluster
}

#[test]
fn two_old_messages_give_a_new_read_an_index_before_a_committed_write() {
    let mut cluster = deposed_leader_with_a_read();
    cluster.deliver_again(MessageType::MsgReadIndex);
    cluster.deliver_again(MessageType::MsgHeartbeatResponse);
    assert_eq!(cluster.index_of(b"second"), Some(1));
}

#[test]
fn in_the_other_order_they_do_no_harm() {
    let mut cluster = deposed_leader_with_a_read();
    cluster.deliver_again(MessageType::MsgHeartbeatResponse);
    cluster.deliver_again(MessageType::MsgReadIndex);
    assert_eq!(cluster.index_of(b"second"), None);
}
