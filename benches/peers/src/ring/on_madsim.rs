//! The ring on madsim's `Endpoint`, with unserialised payloads and a pool of workers per node, so
//! that holding a token spawns no task.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use madsim::net::Endpoint;
use madsim::runtime::Runtime;
use madsim::time::sleep;

use super::{HOLD, LATENCY, Member, NODES, PORT, TICK, TOKENS};

const TAG: u64 = 1;

/// Returns how many messages were delivered.
pub fn run(seed: u64, duration: Duration) -> u64 {
    let mut config = madsim::Config::default();
    config.net.send_latency = LATENCY;
    let runtime = Runtime::with_seed_and_config(seed, config);
    let members: Vec<_> = (0..NODES)
        .map(|number| Arc::new(Mutex::new(Member::new(number, seed))))
        .collect();
    for (number, member) in (0..).zip(&members) {
        let node = runtime.create_node().ip(address(number).ip()).build();
        node.spawn(serve(number, Arc::clone(member)));
    }
    runtime.block_on(async move { sleep(duration).await });
    members
        .iter()
        .map(|member| member.lock().unwrap().deliveries)
        .sum()
}

fn address(node: u32) -> SocketAddr {
    SocketAddr::new(IpAddr::from([10, 0, 0, node as u8 + 1]), PORT)
}

async fn serve(number: u32, member: Arc<Mutex<Member>>) {
    let endpoint = Endpoint::bind(address(number)).await.unwrap();
    // Every node must be bound before the first token leaves.
    sleep(TICK).await;
    for _ in 0..TOKENS {
        madsim::task::spawn(work(endpoint.clone(), Arc::clone(&member)));
    }
    let tokens = member.lock().unwrap().first_tokens();
    for token in tokens {
        let next = member.lock().unwrap().next_node();
        endpoint
            .send_to_raw(address(next), TAG, Box::new(token))
            .await
            .unwrap();
    }
    loop {
        sleep(TICK).await;
    }
}

async fn work(endpoint: Endpoint, member: Arc<Mutex<Member>>) {
    loop {
        let (token, _) = endpoint.recv_from_raw(TAG).await.unwrap();
        let (holds, next) = {
            let mut member = member.lock().unwrap();
            (member.holds(), member.next_node())
        };
        if holds {
            sleep(HOLD).await;
        }
        endpoint
            .send_to_raw(address(next), TAG, token)
            .await
            .unwrap();
    }
}
