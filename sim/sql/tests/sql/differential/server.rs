//! The real server's side of the differential test.
#![allow(clippy::disallowed_methods, reason = "a real server runs on real time")]

use std::time::{Duration, Instant};

use seedfall_sql::Response;
use seedfall_sql::spec::{RemoteConnection, Wait, has_cycle};

use super::trace::Database;
use crate::remote::get_server_url;

/// The server's `deadlock_timeout` is 1 ms, so a check has usually run after this long.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Server {
    connections: Vec<RemoteConnection>,
    monitor: RemoteConnection,
    /// How long a new wait is left alone, so that its deadlock check runs before the next step.
    pub pause: Duration,
}

fn open_connection() -> RemoteConnection {
    let settings = [("deadlock_timeout", "1ms"), ("TimeZone", "UTC")];
    RemoteConnection::open(&get_server_url("postgres"), &settings).unwrap()
}

impl Server {
    /// Applies `settings` to the whole server, then opens `connection_count` connections.
    pub fn connect(connection_count: usize, settings: &[(&str, i32)]) -> Server {
        let mut monitor = open_connection();
        let mut query = |sql: &str| monitor.query(sql).unwrap();
        for (name, value) in settings {
            query(&format!("ALTER SYSTEM SET {name} = {value}"));
            query("SELECT pg_reload_conf()");
            while query(&format!("SHOW {name}")) != [[value.to_string().into()]] {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        // Each schedule leaves dead rows in the catalogs.
        query("VACUUM");
        Server {
            connections: (0..connection_count).map(|_| open_connection()).collect(),
            monitor,
            pause: Duration::ZERO,
        }
    }

    /// Returns the wait of each busy connection, or `None` if one of them is running.
    fn list_waits(&mut self) -> Option<Vec<Wait>> {
        let busy = self
            .connections
            .iter_mut()
            .filter(|it| it.partial.is_some());
        let waits = busy.map(|connection| {
let process_id = connection.process_id;
            let sql = format!(
                "SELECT unnest(pg_blocking_pids({process_id}) || pg_safe_snapshot_blocking_pids({process_id}))"
            );
            let blockers = self.monitor.query(&sql).unwrap().concat();
            (!blockers.is_empty() || connection.awaits_safe_snapshot(&mut self.monitor).unwrap()).then(|| (process_id.to_string().into(), blockers))
        });
        waits.collect()
    }
}

impl Database for Server {
    fn send(&mut self, connection: usize, sql: &str) {
        self.connections[connection].send(sql).unwrap();
        let has_timeout = sql.contains(" lock_timeout") || sql.contains(" statement_timeout");
        let timeout = if has_timeout {
            SETTLE_TIMEOUT
        } else {
            POLL_INTERVAL
        };
        self.connections[connection].receive(timeout).unwrap();
        // The waits are not read atomically, so they count only when two reads agree.
        let (start, mut previous) = (Instant::now(), None);
        loop {
            assert!(
                start.elapsed() < SETTLE_TIMEOUT,
                "the server never settled after {sql}"
            );
            for connection in &mut self.connections {
                connection.receive(Duration::ZERO).unwrap();
            }
            let waits = self.list_waits().filter(|it| !has_cycle(it.clone()));
            match &waits {
                Some(list) if list.is_empty() || waits == previous => return,
                Some(_) => std::thread::sleep(self.pause),
                None => std::thread::sleep(POLL_INTERVAL),
            }
            previous = waits;
        }
    }

    fn take_response(&mut self, connection: usize) -> Option<Response> {
        self.connections[connection].response.take()
    }
}
