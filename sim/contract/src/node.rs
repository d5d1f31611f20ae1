//! Identifiers of simulated machines.

use std::fmt;
use std::str::FromStr;

/// A server or a client. Each kind counts from zero, so `client-2` is the same client however many
/// servers a plan has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u16);

const CLIENT_BIT: u16 = 1 << 15;

impl NodeId {
    /// The maximum number of servers, and of clients, in one run.
    pub const LIMIT: u16 = CLIENT_BIT - 1;

    /// The server with this number.
    #[inline]
    pub const fn server(number: u16) -> NodeId {
        assert!(number <= Self::LIMIT);
        NodeId(number)
    }

    /// The client with this number.
    #[inline]
    pub const fn client(number: u16) -> NodeId {
        assert!(number <= Self::LIMIT);
        NodeId(number | CLIENT_BIT)
    }

    /// Whether this is a client.
    #[inline]
    pub const fn is_client(self) -> bool {
        self.0 & CLIENT_BIT != 0
    }

    /// The node's number among its own kind.
    #[inline]
    pub const fn number(self) -> u16 {
        self.0 & !CLIENT_BIT
    }

    /// A number that no other server or client has.
    #[inline]
    pub const fn code(self) -> u64 {
        self.0 as u64
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_client() { "client" } else { "server" };
        f.pad(&format!("{kind}-{}", self.number()))
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for NodeId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, number) = text.split_once('-').unwrap_or((text, ""));
        match (kind, number.parse()) {
            ("server", Ok(number @ ..=Self::LIMIT)) => Ok(NodeId::server(number)),
            ("client", Ok(number @ ..=Self::LIMIT)) => Ok(NodeId::client(number)),
            _ => Err(format!(
                "`{text}` is not a node like `server-0` or `client-2`"
            )),
        }
    }
}

crate::serde_as_text!(NodeId);
