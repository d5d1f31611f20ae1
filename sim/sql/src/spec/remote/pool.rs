//! Numbered connections to a scratch database, which can tell a blocked statement from a slow one.

use std::io;
use std::time::{Duration, Instant};

use super::{RemoteConnection, ScratchDatabase, has_cycle};
use crate::spec::block::Block;
use crate::spec::error::{SpecError, SpecResult};
use crate::{Datum, Response};

/// How often a running statement is asked whether it waits for a lock.
pub const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// How long a statement that waits for no lock may run.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(300);

impl From<io::Error> for SpecError {
    fn from(error: io::Error) -> SpecError {
        SpecError::without_line(format!("the server failed: {error}"))
    }
}

pub struct RemotePool<'a> {
    database: &'a ScratchDatabase,
    pub connections: Vec<RemoteConnection>,
    /// Runs the client's own queries, and none of the spec's.
    pub monitor: RemoteConnection,
}

impl<'a> RemotePool<'a> {
    /// Opens a connection for each of `names`.
    pub fn open<'n>(
        database: &'a ScratchDatabase,
        names: impl Iterator<Item = &'n str>,
    ) -> SpecResult<RemotePool<'a>> {
        Ok(RemotePool {
            database,
            connections: names
                .map(|name| database.connect(name))
                .collect::<io::Result<_>>()?,
            monitor: database.connect("monitor")?,
        })
    }

    pub fn check_interrupt(&self) -> SpecResult<()> {
        match self.database.is_interrupted() {
            true => Err(SpecError::without_line("interrupted")),
            false => Ok(()),
        }
    }

    pub fn send(&mut self, index: usize, block: &Block) -> SpecResult<()> {
        self.check_interrupt()?;
        Ok(self.connections[index].send(&block.strip_psql_commands())?)
    }

    /// Runs `block`, while no other connection holds a lock.
    pub fn run(&mut self, index: usize, block: &Block) -> SpecResult<Response> {
        self.send(index, block)?;
        self.wait(index, Duration::ZERO)?;
        let response = self.connections[index].response.take();
        response.ok_or_else(|| SpecError::new(block.line, "this SQL waits for a lock"))
    }

    /// Returns `true` once no response is due, or `false` if the connection waits for a lock after
    /// `timeout`.
    pub fn wait(&mut self, index: usize, timeout: Duration) -> SpecResult<bool> {
        let start = Instant::now();
        while !self.connections[index].receive(POLL_INTERVAL)? {
            self.check_interrupt()?;
            if start.elapsed() >= timeout && self.is_blocked(index)? {
                return Ok(false);
            }
            if start.elapsed() >= timeout + STATEMENT_TIMEOUT {
                let seconds = STATEMENT_TIMEOUT.as_secs();
                let cause =
                    format!("a statement ran on the server for more than {seconds} seconds");
                return Err(SpecError::without_line(cause));
            }
        }
        Ok(true)
    }

    /// Whether the connection waits for another of the pool, by `isolationtester`'s test.
    pub fn is_blocked(&mut self, index: usize) -> SpecResult<bool> {
        let process_ids = self.connections.iter().map(|it| it.process_id.to_string());
        let sql = format!(
            "SELECT pg_catalog.pg_isolation_test_session_is_blocked({}, '{{{}}}')",
            self.connections[index].process_id,
            process_ids.collect::<Vec<_>>().join(",")
        );
        let is_blocked = self.monitor.query(&sql)? == [[Datum::Bool(true)]]
            || self.connections[index].awaits_safe_snapshot(&mut self.monitor)?;
        // The wait may have ended since, and a notice may have preceded it.
        Ok(!self.connections[index].receive(Duration::ZERO)? && is_blocked)
    }

    /// Whether some of `waiters` wait for one another in a cycle.
    pub fn has_deadlock(&mut self, waiters: &[usize]) -> SpecResult<bool> {
        let mut waits = Vec::new();
        for waiter in waiters {
            let process_id = self.connections[*waiter].process_id;
            let sql = format!("SELECT unnest(pg_blocking_pids({process_id}))");
            waits.push((
                Datum::from(process_id.to_string()),
                self.monitor.query(&sql)?.concat(),
            ));
        }
        Ok(has_cycle(waits))
    }

    /// Cancels the connection's statement, and waits for its response.
    pub fn cancel(&mut self, index: usize) -> SpecResult<()> {
        let process_id = self.connections[index].process_id;
        self.monitor
            .query(&format!("SELECT pg_cancel_backend({process_id})"))?;
        self.wait(index, STATEMENT_TIMEOUT).map(drop)
    }
}
