//! A gRPC client that appends entries, and checks that the log keeps every entry that it has seen.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::{sleep, timeout};
use tonic::Status;
use tonic::transport::Endpoint;

use crate::protocol::log_client::LogClient;
use crate::protocol::{Entry, ReadRequest};

const ENTRY_COUNT: u64 = 6;

#[tokio::main(flavor = "current_thread")]
pub async fn main() {
    let channel = Endpoint::from_static("http://server-0:50051").connect_lazy();
    let (mut client, random) = (LogClient::new(channel), RandomState::new());
    let mut previous_log = Vec::new();
    for index in 0..ENTRY_COUNT {
        let value = random.hash_one(index);
        call_with_retries(async || client.append(Entry { value }).await).await;
        sleep(Duration::from_millis(500)).await;
        let log: Vec<Entry> = call_with_retries(async || {
            let entries = client.read(ReadRequest {}).await?.into_inner();
            entries.try_collect().await
        })
        .await;
        assert!(log.contains(&Entry { value }), "{log:?} lacks {value}");
        assert!(
            log.starts_with(&previous_log),
            "{previous_log:?} became {log:?}"
        );
        previous_log = log;
    }
}

async fn call_with_retries<T>(mut call: impl AsyncFnMut() -> Result<T, Status>) -> T {
    loop {
        if let Ok(Ok(response)) = timeout(Duration::from_secs(1), call()).await {
            return response;
        }
        sleep(Duration::from_millis(250)).await;
    }
}
