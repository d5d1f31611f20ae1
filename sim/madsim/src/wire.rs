//! The kernel's messages on madsim's endpoints.
//!
//! What travels is a ticket for the message, which stays with the kernel and so need not be
//! `Send`. Every ticket goes back to the kernel once: as an arrival, or as a loss.

use std::net::SocketAddr;
use std::rc::Rc;

use madsim::net::Endpoint;
use madsim::task::spawn_local;
use seedfall_contract::{NodeId, Time};
use seedfall_kernel::backend::PendingEvent;

use crate::address;
use crate::cluster::Cluster;

const PORT: u16 = 9000;
const TAG: u64 = 0;
/// A receive keeps its task for a millisecond, so a node needs several to keep up.
const SERVER_RECEIVERS: usize = 32;
const CLIENT_RECEIVERS: usize = 8;

struct Ticket(Option<PendingEvent>);

/// madsim tells nobody of a message that it loses, but it does drop it.
impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(event) = self.0.take()
            && let Some(cluster) = Cluster::try_current()
        {
            cluster.lost.borrow_mut().push(event);
        }
    }
}

/// Binds the endpoint of the node whose task this is, and handles what arrives there.
pub async fn listen(cluster: &Rc<Cluster>, node: NodeId) {
    let bound = Endpoint::bind(SocketAddr::new(address(node), PORT)).await;
    let endpoint = bound.expect("a kill frees the port");
    let receivers = match node.is_client() {
        true => CLIENT_RECEIVERS,
        false => SERVER_RECEIVERS.max(cluster.members.len()),
    };
    for _ in 0..receivers {
        spawn_local(receive_messages(Rc::clone(cluster), endpoint.clone()));
    }
    cluster.members[&node].endpoint.replace(Some(endpoint));
}

async fn receive_messages(cluster: Rc<Cluster>, endpoint: Endpoint) {
    while let Ok((mut payload, _)) = endpoint.recv_from_raw(TAG).await {
        let ticket = payload.downcast_mut::<Ticket>();
        cluster.handle(
            ticket
                .and_then(|it| it.0.take())
                .expect("only tickets are sent"),
        );
    }
}

/// A send also takes a millisecond. Its task is not the sender's, so that a message which has
/// been sent survives a crash just after.
pub fn send_message(cluster: &Cluster, at: Time, from: NodeId, to: NodeId, event: PendingEvent) {
    let endpoint = cluster.members[&from].endpoint.borrow().clone();
    let endpoint = endpoint.expect("a node binds before it boots");
    let held = (at > cluster.clock.now()).then(|| cluster.clock.sleep_until(at));
    let ticket = Box::new(Ticket(Some(event)));
    cluster.stage.spawn(async move {
        if let Some(held) = held {
            held.await;
        }
        let receiver = SocketAddr::new(address(to), PORT);
        // An error would drop the ticket, which is a loss like any other.
        endpoint.send_to_raw(receiver, TAG, ticket).await.ok();
        report_losses(&Cluster::current());
    });
}

pub fn report_losses(cluster: &Cluster) {
    let lost = cluster.lost.take();
    if !lost.is_empty() {
        cluster.guard(|| {
            lost.into_iter()
                .for_each(|event| cluster.bridge.drop_message(event))
        });
    }
}
