//! The echo protocol on madsim's TCP sockets.

use std::net::{IpAddr, SocketAddr};

use madsim::net::{TcpListener, TcpStream};
use madsim::runtime::Runtime;
use madsim::task::spawn;

use super::protocol::{LATENCY, PORT, send_requests, serve_connection};

pub fn run_seed(seed: u64, connection_count: u32) {
    let mut config = madsim::Config::default();
    config.net.send_latency = LATENCY;
    let runtime = Runtime::with_seed_and_config(seed, config);
    let [server_ip, client_ip] = [1, 2].map(|host| IpAddr::from([10, 0, 0, host]));
    let [server, client] = [server_ip, client_ip].map(|ip| runtime.create_node().ip(ip).build());
    let address = SocketAddr::new(server_ip, PORT);
    server.spawn(async move {
        let listener = TcpListener::bind(address).await.unwrap();
        loop {
            spawn(serve_connection(listener.accept().await.unwrap().0));
        }
    });
    let tasks = Vec::from_iter((0..connection_count).map(|_| {
        client.spawn(async move {
            // A connection is refused at once if the server has not bound its port.
            madsim::time::sleep(LATENCY.end).await;
            send_requests(TcpStream::connect(address).await.unwrap(), connection_count).await;
        })
    }));
    runtime.block_on(async move {
        for task in tasks {
            task.await.unwrap();
        }
    });
}
