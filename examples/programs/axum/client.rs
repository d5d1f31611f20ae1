//! An HTTP client that creates keys, and checks that each acknowledged value can be read.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode};
use tokio::time::sleep;

const KEY_COUNT: u64 = 6;

#[tokio::main(flavor = "current_thread")]
pub async fn main() {
    let client = Client::builder().timeout(Duration::from_secs(1));
    let (client, random) = (client.build().unwrap(), RandomState::new());
    for index in 0..KEY_COUNT {
        let url = format!("http://server-0:8080/keys/{}", random.hash_one(index));
        let value = format!("value {index}");
        send_with_retries(client.post(&url).body(value.clone())).await;
        sleep(Duration::from_millis(500)).await;
        let response = send_with_retries(client.get(&url)).await;
        assert_eq!(response, (StatusCode::OK, value), "GET {url}");
    }
}

/// Repeats `request` until it has a complete response that is not a server error.
async fn send_with_retries(request: RequestBuilder) -> (StatusCode, String) {
    loop {
        if let Ok(response) = request.try_clone().unwrap().send().await
            && let status = response.status()
            && !status.is_server_error()
            && let Ok(body) = response.text().await
        {
            return (status, body);
        }
        sleep(Duration::from_millis(250)).await;
    }
}
