//! The echo protocol on real tokio, as process nodes: `echo CONNECTION_COUNT SEED_COUNT`.

#[path = "../../peers/src/echo/protocol.rs"]
mod protocol;

use protocol::{LATENCY, PORT, send_requests, serve_connection};
use seedfall::process::Cluster;
use tokio::net::{TcpListener, TcpStream};

#[tokio::main(flavor = "current_thread")]
async fn run_server() {
    let listener = TcpListener::bind(("0.0.0.0", PORT)).await.unwrap();
    loop {
        tokio::spawn(serve_connection(listener.accept().await.unwrap().0));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run_client() {
    let connection_count = std::env::var("CONNECTION_COUNT").unwrap().parse().unwrap();
    let mut tasks = Vec::new();
    for _ in 0..connection_count {
        // An address and not a name, which tokio would resolve on a second thread.
        let stream = TcpStream::connect(("10.0.0.1", PORT));
        tasks.push(tokio::spawn(async move {
            send_requests(stream.await.unwrap(), connection_count).await;
        }));
    }
    for task in tasks {
        task.await.unwrap();
    }
}

fn main() {
    let [_, connection_count, seed_count] = &Vec::from_iter(std::env::args())[..] else {
        panic!("usage: echo CONNECTION_COUNT SEED_COUNT");
    };
    Cluster::new()
        .env("CONNECTION_COUNT", connection_count)
        .servers(1, run_server)
        .clients(1, run_client)
        .test()
        .set("seeds", seed_count)
        .set("duration", "10min")
        .set("faults.kinds", "[]")
        .set("network.latency", format!("{:?}", LATENCY.start))
        .set(
            "network.jitter",
            format!("{:?}", LATENCY.end - LATENCY.start),
        )
        .set("network.spread", "0s")
        .set("network.tail_chance", "0%")
        .run();
}
