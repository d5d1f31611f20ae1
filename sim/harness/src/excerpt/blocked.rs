//! Tracks the last messages of the clients that a liveness failure names.

use std::collections::BTreeMap;

use seedfall_contract::{NodeId, Time};
use seedfall_kernel::trace::{DropReason, TraceEvent, TraceEventKind};

struct LoggedMessage {
    id: u64,
    peer: NodeId,
    time: Time,
    text: String,
}

#[derive(Default)]
enum Delivery {
    #[default]
    InFlight,
    Delivered,
    Dropped(DropReason),
}

/// The last messages of a client whose operation never completed.
#[derive(Default)]
struct BlockedClient {
    last_sent: Option<LoggedMessage>,
    delivery: Delivery,
    last_received: Option<LoggedMessage>,
}

pub struct BlockedClients(BTreeMap<NodeId, BlockedClient>);

impl BlockedClients {
    pub fn new(nodes: &[NodeId]) -> BlockedClients {
        let clients = nodes.iter().map(|node| (*node, BlockedClient::default()));
        BlockedClients(clients.collect())
    }

    pub fn record(
        &mut self,
        TraceEvent {
            time, node, kind, ..
        }: &TraceEvent,
    ) {
        let Some(node) = *node else { return };
        let create_entry = |id: u64, peer: NodeId, text: &String| {
            Some(LoggedMessage {
                id,
                peer,
                time: *time,
                text: text.clone(),
            })
        };
        let (sender, id, delivery) = match (kind, self.0.get_mut(&node)) {
            (
                TraceEventKind::MessageSent {
                    id, to, message, ..
                },
                Some(client),
            ) => {
                client.last_sent = create_entry(*id, *to, message);
                (node, id, Delivery::InFlight)
            }
            (TraceEventKind::MessageReceived { id, from, message }, client) => {
                if let Some(client) = client {
                    client.last_received = create_entry(*id, *from, message);
                }
                (*from, id, Delivery::Delivered)
            }
            (TraceEventKind::MessageDropped { id, reason, .. }, _) => {
                (node, id, Delivery::Dropped(*reason))
            }
            _ => return,
        };
        if let Some(client) = self.0.get_mut(&sender)
            && client.last_sent.as_ref().is_some_and(|sent| sent.id == *id)
        {
            client.delivery = delivery;
        }
    }

    /// Describes the last message that each blocked client sent, and the last that it received.
    pub fn describe_states(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (node, client) in &self.0 {
            let delivery = match client.delivery {
                Delivery::InFlight => "in flight".to_owned(),
                Delivery::Delivered => "delivered".to_owned(),
                Delivery::Dropped(reason) => format!("dropped: {reason}"),
            };
            lines.push(match &client.last_sent {
                Some(LoggedMessage {
                    peer, time, text, ..
                }) => format!("{node} last sent to {peer} at {time} ({delivery}): {text}"),
                None => format!("{node} has sent nothing"),
            });
            if let Some(LoggedMessage {
                peer, time, text, ..
            }) = &client.last_received
            {
                lines.push(format!(
                    "{node} last received from {peer} at {time}: {text}"
                ));
            }
        }
        lines
    }
}
