//! An HTTP service that stores each key in a file. It does not know that it is simulated.

use std::io::{self, ErrorKind, Write};
use std::{fs, sync::Arc};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

/// Serializes requests, so that no request sees a value that is not yet durable.
type StoreLock = Arc<Mutex<()>>;

#[tokio::main]
pub async fn main() {
    // The previous process may have crashed between a rename and its sync.
    sync_directory().unwrap();
    let router = Router::new()
        .route("/keys/{key}", get(get_value).post(create_value))
        .with_state(StoreLock::default());
    let listener = TcpListener::bind("0.0.0.0:8080").await.unwrap();
    axum::serve(listener, router).await.unwrap();
}

async fn get_value(
    State(lock): State<StoreLock>,
    Path(key): Path<u64>,
) -> Result<String, StatusCode> {
    run_exclusively(lock, move || fs::read_to_string(key.to_string())).await
}

async fn create_value(
    State(lock): State<StoreLock>,
    Path(key): Path<u64>,
    value: String,
) -> Result<(), StatusCode> {
    run_exclusively(lock, move || {
        let mut file = fs::File::create("temporary")?;
        file.write_all(value.as_bytes())?;
        file.sync_all()?;
        fs::rename("temporary", key.to_string())?;
        sync_directory()
    })
    .await
}

fn sync_directory() -> io::Result<()> {
    fs::File::open(".")?.sync_all()
}

/// Runs `operation` on a blocking thread, which holds `lock` even if the request is cancelled.
async fn run_exclusively<T: Send + 'static>(
    lock: StoreLock,
    operation: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, StatusCode> {
    let task = tokio::task::spawn_blocking(move || {
        let _guard = lock.blocking_lock();
        operation()
    });
    task.await.unwrap().map_err(|error| match error.kind() {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    })
}
