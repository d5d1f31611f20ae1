//! Sets of nodes.

use std::fmt;

use seedfall_contract::NodeId;

/// A set of nodes whose size in memory does not grow with the cluster.
#[derive(Clone, Debug, Default)]
pub struct NodeSet {
    /// Whether the set contains every server.
    pub has_all_servers: bool,
    /// Whether the set contains every client.
    pub has_all_clients: bool,
    /// The other members.
    pub nodes: Vec<NodeId>,
}

impl NodeSet {
    /// The set of every server and client.
    pub const ALL: NodeSet = NodeSet {
        has_all_servers: true,
        has_all_clients: true,
        nodes: Vec::new(),
    };

    /// Returns whether `node` is a member.
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        let has_all_of_its_role = match node.is_client() {
            true => self.has_all_clients,
            false => self.has_all_servers,
        };
        has_all_of_its_role || self.nodes.contains(&node)
    }

    /// Returns whether the set has no member.
    pub fn is_empty(&self) -> bool {
        self.as_list().is_some_and(<[_]>::is_empty)
    }

    /// Returns the members, unless the set contains all servers or all clients.
    pub fn as_list(&self) -> Option<&[NodeId]> {
        (!self.has_all_servers && !self.has_all_clients).then_some(&self.nodes)
    }
}

impl From<NodeId> for NodeSet {
    fn from(node: NodeId) -> NodeSet {
        NodeSet {
            nodes: vec![node],
            ..NodeSet::default()
        }
    }
}

impl fmt::Display for NodeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.nodes.iter().map(NodeId::to_string).collect();
        match (self.has_all_servers, self.has_all_clients) {
            (true, true) => parts = vec!["all nodes".to_owned()],
            (true, false) => parts.push("all servers".to_owned()),
            (false, true) => parts.push("all clients".to_owned()),
            (false, false) => {}
        }
        f.write_str(&parts.join(", "))
    }
}
