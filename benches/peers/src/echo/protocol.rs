//! The echo protocol that every simulator runs. `benches/process` includes this file.

use std::ops::Range;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub const PORT: u16 = 9000;
pub const LATENCY: Range<Duration> = Duration::from_millis(1)..Duration::from_millis(10);
/// The round trips of one seed, which its connections share equally.
pub const ROUND_TRIP_COUNT: u32 = 16_000;
const MESSAGE_LENGTH: usize = 64;

/// Writes back what `stream` reads, until it ends.
pub async fn serve_connection(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let mut buffer = [0; 1024];
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        stream.write_all(&buffer[..length]).await.unwrap();
        stream.flush().await.unwrap();
    }
}

/// Makes the round trips of one of `connection_count` connections, and checks each reply.
pub async fn send_requests(mut stream: impl AsyncRead + AsyncWrite + Unpin, connection_count: u32) {
    let mut reply = [0; MESSAGE_LENGTH];
    for index in 0..ROUND_TRIP_COUNT / connection_count {
        let request = [index as u8; MESSAGE_LENGTH];
        stream.write_all(&request).await.unwrap();
        stream.flush().await.unwrap();
        stream.read_exact(&mut reply).await.unwrap();
        assert_eq!(reply, request);
    }
}
