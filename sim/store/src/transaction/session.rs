//! What the transactions and background tasks of one client share.

use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::client::{ClientError, Key, Reply, Timestamp};
use seedfall_kernel::{Tasks, WallTime};

use super::Config;
use super::roster::Roster;
use crate::machine::Span;
use crate::mvcc::{Command, Obstacle, Response};
use crate::router::{CallError, Router};

pub(super) const UNAVAILABLE: ClientError = ClientError::Failed("no leader answered");
pub(super) const CONFLICT: ClientError = ClientError::Failed("write conflict");
pub(super) const LOCKED: ClientError = ClientError::Failed("a key is locked");
pub(super) const ROLLED_BACK: ClientError = ClientError::Failed("rolled back by another client");
pub(super) const TOO_OLD: ClientError = ClientError::Failed("snapshot too old");

/// How long a reader first waits for a live lock, and how long at most.
const BACK_OFF: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(100)];

pub(super) struct Session {
    pub router: Router,
    pub config: Rc<Config>,
    /// The transactions that this client has open.
    pub open: Roster,
    /// The async commits of others that it is recovering.
    pub recovering: Roster,
}

impl Session {
    pub fn new(router: Router, config: Rc<Config>) -> Session {
        Session {
            router,
            config,
            open: Roster::default(),
            recovering: Roster::default(),
        }
    }

    pub async fn timestamp(&self) -> Reply<Timestamp> {
        self.router.fetch_timestamp().await.map_err(|_| UNAVAILABLE)
    }

    /// The current time for lock expiry. It is the oracle's, because the wall clocks of the lock's
    /// holder and of its resolver may differ by any amount.
    pub fn get_lock_time(&self) -> WallTime {
        match self.mutated("lock-expiry-by-client-clock") {
            true => self.wall_time(),
            false => self.router.estimate_oracle_time(),
        }
    }

    /// The expiry time of a lock that is taken or extended now.
    pub fn get_lock_expiry(&self) -> WallTime {
        self.get_lock_time() + self.config.lock_ttl
    }

    /// Sends a command, and again each time that it has cleared a dead transaction's lock out of
    /// the way. It waits for a live one until its `patience` ends, and then answers with the lock.
    pub async fn call_past_locks(
        &self,
        command: Command,
        patience: Duration,
    ) -> Result<Response, CallError> {
        let began = self.now();
        let [mut pause, longest] = BACK_OFF;
        loop {
            let response = self.router.call(&command).await?;
            let Response::Locked(obstacle) = response else {
                return Ok(response);
            };
            let cleared = self.clear(obstacle).await;
            let limit = if cleared {
                self.config.lock_timeout
            } else {
                patience
            };
            if self.now() - began >= limit {
                return Ok(response);
            }
            if !cleared {
                self.sleep(pause).await;
                pause = longest.min(pause * 2);
            }
        }
    }

    /// Resolves a lock, and says whether it is gone. Boxed to keep the common path's future small.
    pub async fn clear(&self, obstacle: Obstacle) -> bool {
        Box::pin(self.resolve(obstacle)).await
    }

    /// Cuts a span at the boundaries of ranges, and has `visit` run each piece. That returns the
    /// key to go on from, which lets it take a piece in several steps.
    pub async fn walk(
        &self,
        mut span: Span,
        command: impl Fn(Span) -> Command,
        patience: Duration,
        mut visit: impl FnMut(Span, Response) -> Reply<Key>,
    ) -> Reply<()> {
        while span.start < span.end {
            let end = span.end.min(self.router.get_range_span(span.start).end);
            let piece = Span { end, ..span };
            match self.call_past_locks(command(piece), patience).await {
                Ok(response) => span.start = visit(piece, response)?,
                Err(CallError::Straddles) => self.probe("span-cut-by-split"),
                Err(CallError::Unavailable) => return Err(UNAVAILABLE),
            }
        }
        Ok(())
    }

    /// Why a transaction fails, given an answer other than the one that it hoped for.
    pub fn refusal(&self, response: &Response) -> ClientError {
        match response {
            Response::Locked(_) => LOCKED,
            Response::Conflict => CONFLICT,
            Response::TooOld => {
                self.probe("snapshot-too-old");
                TOO_OLD
            }
            _ => ROLLED_BACK,
        }
    }
}

impl Deref for Session {
    type Target = Tasks;

    fn deref(&self) -> &Tasks {
        self.router.io()
    }
}
