//! The interpreter of test scripts: replicas, a network that the script controls, and one clock.

use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::observation::replication::{Position, Replica, Term};
use seedfall_kernel::Instant;

use super::node::{Entry, Node, format_names};
use crate::raft::{Config, Envelope, Membership, Snapshot, SnapshotMetadata, SnapshotRequest};

const DEFAULT_CONFIG: Config = Config {
    election_timeout: Duration::from_millis(500),
    heartbeat_interval: Duration::from_millis(100),
    lease_duration: Duration::from_millis(450),
    pre_vote: false,
    check_quorum: false,
    max_append_entries: 64,
    max_inflight_entries: 256,
};

/// The nodes `n1` to `n5` always exist. Those that are no members are uninitialised.
const NODE_COUNT: u16 = 5;

pub struct Cluster {
    config: Config,
    mutation: Option<&'static str>,
    now: Instant,
    nodes: Vec<Node>,
    initial_snapshot: Option<SnapshotMetadata>,
    in_flight: Vec<Envelope<Entry>>,
    held: Vec<Envelope<Entry>>,
    /// The nodes on one side of a partition. Messages that cross it are lost on delivery.
    isolated: Vec<Replica>,
    output: String,
}

fn get_replica(number: u16) -> Replica {
    Replica {
        server: number,
        serial: number,
        disk: 0,
    }
}

fn parse_replica(name: &str) -> Replica {
    get_replica(name[1..].parse().unwrap())
}

/// An empty list means all nodes.
fn parse_replicas(names: &[&str]) -> Vec<Replica> {
    match names {
        [] => (1..=NODE_COUNT).map(get_replica).collect(),
        _ => names.iter().copied().map(parse_replica).collect(),
    }
}

impl Cluster {
    pub fn new(mutation: Option<&'static str>) -> Cluster {
        Cluster {
            config: DEFAULT_CONFIG,
            mutation,
            now: Instant::from_micros(0),
            nodes: Vec::new(),
            initial_snapshot: None,
            in_flight: Vec::new(),
            held: Vec::new(),
            isolated: Vec::new(),
            output: String::new(),
        }
    }

    /// Runs a command and returns its output. `NODES` is a list of names, and empty means all.
    ///
    /// | Command | Effect |
    /// |---|---|
    /// | `cluster N OPTION...` | Creates a group of `N` voters, whose logs start at `1@t1` |
    /// | `quiet COMMAND` | Runs the command and discards its output |
    /// | `elect NODE` | `timeout NODE`, then `stabilize`, with no output |
    /// | `wait MILLIS` | Advances the clock |
    /// | `timeout NODE` | Advances the clock by an election timeout, and ticks the node |
    /// | `heartbeat NODE` | Ticks twice, since a leader's first tick skips busy followers |
    /// | `sync NODES` | Makes their writes durable |
    /// | `deliver NODES` | Delivers the messages that are in flight to them |
    /// | `stabilize NODES` | Repeats `sync` and `deliver` until neither has an effect |
    /// | `drop`, `duplicate`, `reverse`, `hold NODES` | Alters the messages in flight to them |
    /// | `release` | Puts the held messages in flight again |
    /// | `partition NODES`, `heal` | Separates them from the other nodes, or ends that |
    /// | `status NODES` | Prints term, commit index and log |
    ///
    /// The other commands are those of [`Cluster::run_node_command`].
    pub fn run_command(&mut self, words: &[&str]) -> String {
        self.interpret_command(words);
        std::mem::take(&mut self.output)
    }

    fn interpret_command(&mut self, words: &[&str]) {
        match *words {
            ["cluster", voter_count, ref options @ ..] => {
                self.create_group(voter_count.parse().unwrap(), options);
            }
            ["quiet", ref command @ ..] => _ = self.run_command(command),
            ["elect", name] => {
                self.run_command(&["timeout", name]);
                self.run_command(&["stabilize"]);
                assert!(self.get_node(parse_replica(name)).raft.is_leader());
            }
            ["wait", millis] => self.now += Duration::from_millis(millis.parse().unwrap()),
            ["timeout", name] => {
                self.now += self.config.election_timeout;
                self.interpret_command(&["tick", name]);
            }
            ["heartbeat", name] => {
                self.interpret_command(&["tick", name]);
                self.interpret_command(&["tick", name]);
            }
            ["sync", ref names @ ..] => _ = self.sync_writes(&parse_replicas(names)),
            ["deliver", ref names @ ..] => _ = self.deliver_messages(&parse_replicas(names)),
            ["stabilize", ref names @ ..] => {
                let ids = parse_replicas(names);
                while self.sync_writes(&ids) | self.deliver_messages(&ids) {}
            }
            [
                action @ ("drop" | "duplicate" | "reverse" | "hold"),
                ref names @ ..,
            ] => {
                let messages = self.take_messages(&parse_replicas(names));
                assert!(!messages.is_empty(), "no message to {action}");
                match action {
                    "duplicate" => self.in_flight.extend([&messages[..], &messages].concat()),
                    "reverse" => self.in_flight.extend(messages.into_iter().rev()),
                    "hold" => self.held.extend(messages),
                    _ => {}
                }
            }
            ["release"] => self.in_flight.append(&mut self.held),
            ["partition", ref names @ ..] => self.isolated = parse_replicas(names),
            ["heal"] => self.isolated.clear(),
            ["status", ref names @ ..] => {
                for id in parse_replicas(names) {
                    if self.get_node(id).raft.term() > Term(0) {
                        self.get_node(id).print_status();
                        self.collect_outputs(id);
                    }
                }
            }
            [command, name, ref arguments @ ..] => {
                self.run_node_command(command, parse_replica(name), arguments);
                self.collect_outputs(parse_replica(name));
            }
            _ => panic!("unknown command {words:?}"),
        }
    }

    /// | Command | Effect |
    /// |---|---|
    /// | `tick NODE` | Ticks the node, and leaves the clock unchanged |
    /// | `restart NODE` | Loses its unsynced writes and its volatile state |
    /// | `initialize NODE` | Gives an uninitialised node the group's first state |
    /// | `compact NODE` | Takes a snapshot at the commit index, and discards the log up to it |
    /// | `propose NODE COMMAND...` | Proposes one entry per command |
    /// | `add-learner NODE MEMBER`, `promote NODE`, `remove NODE MEMBER` | Changes the membership |
    /// | `transfer NODE TARGET` | Starts a leadership transfer |
    /// | `read NODE`, `confirmed-reads NODE` | Starts a ReadIndex round; prints the last confirmed |
    /// | `lease NODE` | Prints whether the leader holds a lease |
    fn run_node_command(&mut self, command: &str, id: Replica, arguments: &[&str]) {
        let (config, now) = (self.config, self.now);
        let node = &mut self.nodes[usize::from(id.server) - 1];
        let Node { raft, hooks } = node;
        match (command, arguments) {
            ("tick", []) => raft.tick(now, hooks),
            ("restart", []) => node.restart(config, now),
            ("initialize", []) => {
                let snapshot = self.initial_snapshot.clone().unwrap();
                raft.initialize(&snapshot, hooks);
                hooks.write_snapshot(snapshot);
            }
            ("compact", []) => {
                let metadata = node.get_snapshot_metadata();
                node.raft.on_snapshot_taken(&metadata);
                node.hooks.write_snapshot(metadata.clone());
                node.raft
                    .compact_log(metadata.position.index, &mut node.hooks);
            }
            ("propose", commands) => {
                for &command in commands {
                    let entry = Entry {
                        term: raft.term(),
                        command: command.into(),
                        membership: None,
                    };
                    raft.as_leader(now).propose(entry, hooks);
                }
            }
            ("add-learner", [name]) => propose_membership(node, now, |membership| {
                (membership.with_learner(parse_replica(name).server, 0)).unwrap()
            }),
            ("promote", []) => propose_membership(node, now, Membership::with_learner_promoted),
            ("remove", [name]) => {
                propose_membership(node, now, |it| it.without_member(parse_replica(name)));
            }
            ("transfer", [name]) => {
                (raft.as_leader(now)).transfer_leadership(parse_replica(name), hooks);
            }
            ("read", []) => {
                let round = raft.as_leader(now).start_read_round(hooks);
                hooks.print(format_args!("has started read round {round}"));
            }
            ("confirmed-reads", []) => {
                let round = raft.as_leader(now).confirm_read_rounds();
                hooks.print(format_args!("has confirmed read rounds up to {round}"));
            }
            ("lease", []) => match raft.as_leader(now).get_lease(hooks) {
                Some(_) => hooks.print("holds a lease"),
                None => hooks.print("holds no lease"),
            },
            _ => panic!("unknown command {command} {arguments:?}"),
        }
    }

    /// The options are `pre-vote`, `check-quorum`, `max-append=N`, `max-inflight=N` and
    /// `uninitialized=NODE`.
    fn create_group(&mut self, voter_count: u16, options: &[&str]) {
        let mut uninitialized = None;
        for option in options {
            match option.split_once('=').unwrap_or((option, "")) {
                ("pre-vote", "") => self.config.pre_vote = true,
                ("check-quorum", "") => self.config.check_quorum = true,
                ("max-append", n) => self.config.max_append_entries = n.parse().unwrap(),
                ("max-inflight", n) => self.config.max_inflight_entries = n.parse().unwrap(),
                ("uninitialized", name) => uninitialized = Some(parse_replica(name)),
                _ => panic!("unknown option {option}"),
            }
        }
        let create_node = |id| Node::new(self.config, id, self.now, self.mutation);
        self.nodes = parse_replicas(&[]).into_iter().map(create_node).collect();
        let voters = (1..=voter_count).map(get_replica);
        let position = Position {
            term: Term(1),
            index: 1,
        };
        let membership = Rc::new(Membership::new(voters.clone()));
        self.initial_snapshot = Some(SnapshotMetadata::new(position, membership));
        for id in voters.filter(|id| Some(*id) != uninitialized) {
            self.run_node_command("initialize", id, &[]);
            self.sync_writes(&[id]);
        }
        self.output.clear();
    }

    fn get_node(&mut self, id: Replica) -> &mut Node {
        &mut self.nodes[usize::from(id.server) - 1]
    }

    fn collect_outputs(&mut self, id: Replica) {
        let hooks = &mut self.nodes[usize::from(id.server) - 1].hooks;
        self.output += &std::mem::take(&mut hooks.output);
        self.in_flight.append(&mut hooks.sent);
    }

    /// Returns whether any node had unsynced writes.
    fn sync_writes(&mut self, ids: &[Replica]) -> bool {
        let (now, mut has_writes) = (self.now, false);
        for &id in ids {
            has_writes |= self.get_node(id).sync_writes(now);
            self.collect_outputs(id);
        }
        has_writes
    }

    fn take_messages(&mut self, recipients: &[Replica]) -> Vec<Envelope<Entry>> {
        let is_selected = |envelope: &mut Envelope<Entry>| recipients.contains(&envelope.to);
        self.in_flight.extract_if(.., is_selected).collect()
    }

    /// Returns whether any message was in flight to `recipients`.
    fn deliver_messages(&mut self, recipients: &[Replica]) -> bool {
        let (now, messages) = (self.now, self.take_messages(recipients));
        for envelope in &messages {
            if self.isolated.contains(&envelope.from) != self.isolated.contains(&envelope.to) {
                continue;
            }
            let node = self.get_node(envelope.to);
            match node.raft.step(envelope, now, &mut node.hooks) {
                Some(SnapshotRequest::Send(follower)) => {
                    let (metadata, data) = (node.get_snapshot_metadata(), [].into());
                    let snapshot = Rc::new(Snapshot { metadata, data });
                    (node.raft.as_leader(now)).send_snapshot(follower, snapshot, &mut node.hooks);
                }
                Some(SnapshotRequest::Install(snapshot)) => {
                    node.hooks.write_snapshot(snapshot.metadata.clone());
                }
                None => {}
            }
            self.collect_outputs(envelope.to);
        }
        !messages.is_empty()
    }
}

fn propose_membership(node: &mut Node, now: Instant, change: impl Fn(&Membership) -> Membership) {
    let Node { raft, hooks } = node;
    let (term, commit_index) = (raft.term(), raft.commit_index());
    let membership = change(raft.log().membership().unwrap());
    let mut leader = raft.as_leader(now);
    if !leader.can_change_membership(commit_index, hooks) {
        return hooks.print("cannot change the membership yet");
    }
    let mut command = format!("voters={}", format_names(&membership.voters));
    if let Some(learner) = membership.learner {
        command += &format!("+learner={}", format_names(&[learner]));
    }
    let entry = Entry {
        term,
        command: command.into(),
        membership: Some(Rc::new(membership)),
    };
    leader.propose(entry, hooks);
}
