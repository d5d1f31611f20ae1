//! Symbolic targets, and their resolution to nodes when a fault is injected.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use seedfall_contract::NodeId;
use seedfall_kernel::network::NodeSet;
use seedfall_kernel::{Controls, ProbeHit};

/// The node or nodes that a fault affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// `server-1` or `client-0`.
    Node(NodeId),
    /// `leader-2`: the latest leader of that group. The number is taken modulo the number of groups
    /// that have had a leader, because a plan cannot know how many there will be.
    Leader(u32),
    /// `leader-or-server-2`: like `Leader` or, while no node has led, that server modulo the number
    /// of servers. Generators use it because they cannot know whether a system has leaders.
    LeaderOrServer(u32),
    /// `trigger`: the node that hit the fault's probe.
    Trigger,
    /// `sender`: the sender of the message that the `trigger` node was handling.
    Sender,
    /// `servers`: every server.
    Servers,
    /// `clients`: every client.
    Clients,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::Node(node) => write!(f, "{node}"),
            Target::Leader(group) => write!(f, "leader-{group}"),
            Target::LeaderOrServer(number) => write!(f, "leader-or-server-{number}"),
            Target::Trigger => f.write_str("trigger"),
            Target::Sender => f.write_str("sender"),
            Target::Servers => f.write_str("servers"),
            Target::Clients => f.write_str("clients"),
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse_number = |prefix| text.strip_prefix(prefix)?.parse().ok();
        let target = match text {
            "trigger" => Some(Target::Trigger),
            "sender" => Some(Target::Sender),
            "servers" => Some(Target::Servers),
            "clients" => Some(Target::Clients),
            _ => (parse_number("leader-").map(Target::Leader))
                .or_else(|| parse_number("leader-or-server-").map(Target::LeaderOrServer))
                .or_else(|| text.parse().ok().map(Target::Node)),
        };
        target.ok_or_else(|| {
            format!(
                "`{text}` is not a target like server-0, client-0, leader-0, trigger, sender, \
                 servers or clients"
            )
        })
    }
}

seedfall_contract::serde_as_text!(Target);

/// The state of a run that targets refer to.
pub(super) struct TargetResolver<'a> {
    pub controls: &'a Controls<'a>,
    /// The latest leader of each group.
    pub leaders: &'a BTreeMap<u32, NodeId>,
    /// The probe hit that triggered the fault.
    pub hit: Option<ProbeHit>,
}

impl TargetResolver<'_> {
    /// Returns the existing nodes that `targets` stand for.
    pub fn resolve_targets(&self, targets: &[Target]) -> NodeSet {
        let mut set = NodeSet {
            has_all_servers: targets.contains(&Target::Servers),
            has_all_clients: targets.contains(&Target::Clients),
            nodes: Vec::new(),
        };
        for node in targets
            .iter()
            .filter_map(|it| self.resolve_single_node(*it))
        {
            if self.controls.contains_node(node) && !set.contains(node) {
                set.nodes.push(node);
            }
        }
        set
    }

    fn resolve_single_node(&self, target: Target) -> Option<NodeId> {
        match target {
            Target::Node(node) => Some(node),
            Target::LeaderOrServer(number) if self.leaders.is_empty() => {
                let server_count = u32::from(self.controls.server_count());
                Some(NodeId::server((number % server_count) as u16))
            }
            Target::Leader(group) | Target::LeaderOrServer(group) => {
                let index = (group as usize).checked_rem(self.leaders.len())?;
                self.leaders.values().nth(index).copied()
            }
            Target::Trigger => self.hit.map(|hit| hit.node),
            Target::Sender => self.hit.map(|hit| hit.sender),
            Target::Servers | Target::Clients => None,
        }
    }
}
