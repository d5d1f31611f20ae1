//! The ring on turmoil's UDP sockets.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::sleep;
use turmoil::net::UdpSocket;

use super::{HOLD, LATENCY, Member, NODES, PORT, TICK};

/// Returns how many messages were delivered.
pub fn run(seed: u64, duration: Duration) -> u64 {
    let mut simulation = turmoil::Builder::new()
        .rng_seed(seed)
        .simulation_duration(duration * 2)
        .min_message_latency(LATENCY.start)
        .max_message_latency(LATENCY.end)
        .build();
    let names: Vec<_> = (0..NODES).map(|number| format!("node-{number}")).collect();
    let addresses: Rc<[_]> = names
        .iter()
        .map(|name| SocketAddr::new(simulation.lookup(&**name), PORT))
        .collect();
    let members: Vec<_> = (0..NODES)
        .map(|number| Rc::new(RefCell::new(Member::new(number, seed))))
        .collect();
    for (name, member) in names.iter().zip(&members) {
        let (member, addresses) = (Rc::clone(member), Rc::clone(&addresses));
        simulation.host(&**name, move || {
            serve(Rc::clone(&member), Rc::clone(&addresses))
        });
    }
    while simulation.elapsed() < duration {
        simulation.step().unwrap();
    }
    members
        .iter()
        .map(|member| member.borrow().deliveries)
        .sum()
}

async fn serve(member: Rc<RefCell<Member>>, addresses: Rc<[SocketAddr]>) -> turmoil::Result {
    let socket = Rc::new(UdpSocket::bind(("0.0.0.0", PORT)).await?);
    let next = || addresses[member.borrow_mut().next_node() as usize];
    // Every node must be bound before the first token leaves.
    sleep(TICK).await;
    spawn_local(async {
        loop {
            sleep(TICK).await;
        }
    });
    let tokens = member.borrow().first_tokens();
    for token in tokens {
        socket.send_to(&token.to_le_bytes(), next()).await?;
    }
    loop {
        let mut token = [0; 4];
        socket.recv_from(&mut token).await?;
        let to = next();
        if member.borrow_mut().holds() {
            let socket = Rc::clone(&socket);
            spawn_local(async move {
                sleep(HOLD).await;
                socket.send_to(&token, to).await
            });
        } else {
            socket.send_to(&token, to).await?;
        }
    }
}
