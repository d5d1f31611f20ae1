//! The echo protocol on turmoil's TCP sockets.

use std::time::Duration;

use tokio::task::spawn_local;
use turmoil::net::{TcpListener, TcpStream};

use super::protocol::{LATENCY, PORT, send_requests, serve_connection};

pub fn run_seed(seed: u64, connection_count: u32) {
    let mut simulation = turmoil::Builder::new()
        .rng_seed(seed)
        .simulation_duration(Duration::from_hours(1))
        .min_message_latency(LATENCY.start)
        .max_message_latency(LATENCY.end)
        .build();
    simulation.host("server", || async {
        let listener = TcpListener::bind(("0.0.0.0", PORT)).await?;
        loop {
            spawn_local(serve_connection(listener.accept().await?.0));
        }
    });
    simulation.client("client", async move {
        let connect_and_send = move || async move {
            let stream = TcpStream::connect(("server", PORT)).await.unwrap();
            send_requests(stream, connection_count).await;
        };
        for task in Vec::from_iter((0..connection_count).map(|_| spawn_local(connect_and_send()))) {
            task.await?;
        }
        Ok(())
    });
    simulation.run().unwrap();
}
