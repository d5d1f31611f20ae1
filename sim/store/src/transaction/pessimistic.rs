//! Pessimistic locks, and the heartbeats that keep a long transaction's locks alive.
//!
//! A transaction that waits for a lock tells the deadlock detector for whom. The one whose wait
//! would close a cycle gives up.

use std::rc::Rc;

use seedfall_contract::Value;
use seedfall_contract::client::{ClientError, Key, Reply, Timestamp};

use super::Transaction;
use super::session::{LOCKED, UNAVAILABLE};
use crate::mvcc::{Change, Command, Holder, Response};

impl Transaction {
    /// Locks a key, and keeps its latest value.
    pub(super) async fn lock_now(&mut self, key: Key) -> Reply<()> {
        // Others judge a lock by its primary, so that must be a key that is locked.
        if self.locked.is_empty() {
            self.primary = Some(key);
        }
        self.locked.insert(key, Value::Nil);
        self.changes.entry(key).or_insert(Change::Lock);
        let (value, at) = self.await_lock(key).await?;
        self.report_read(key, at, &value);
        self.floor = self.floor.max(at);
        self.locked.insert(key, value);
        self.keep_alive();
        Ok(())
    }

    async fn await_lock(&self, key: Key) -> Reply<(Value, Timestamp)> {
        let session = &self.session;
        let (began, mut behind) = (session.now(), None);
        loop {
            let holder = self.holder();
            session.probe("lock-request-sent");
            let request = Command::Lock {
                key,
                holder,
                behind,
            };
            let obstacle = match session
                .router
                .call(&request)
                .await
                .map_err(|_| UNAVAILABLE)?
            {
                Response::Acquired(value, at) => return Ok((value, at)),
                Response::Locked(obstacle) => obstacle,
                other => return Err(session.refusal(&other)),
            };
            let blocker = obstacle.holder.start;
            // The same holder twice means that a whole wait has passed, so it may be dead.
            let overdue = behind.replace(blocker) == Some(blocker);
            let cleared = overdue && session.clear(obstacle).await;
            if overdue && session.now() - began > session.config.lock_timeout {
                return Err(LOCKED);
            }
            if !cleared {
                self.announce_wait(blocker).await?;
            }
        }
    }

    async fn announce_wait(&self, holder: Timestamp) -> Reply<()> {
        let waiter = self.start;
        let wait = Command::WaitsFor { waiter, holder };
        if self.session.router.call(&wait).await == Ok(Response::Deadlock) {
            self.session.probe("deadlock-found");
            return Err(ClientError::Failed("deadlock"));
        }
        Ok(())
    }

    /// Gives up the pessimistic locks of a transaction that can no longer commit.
    pub(super) fn release_locks(&self) {
        self.roll_back_later(self.locked.keys());
    }

    /// Extends the primary's lock from now on, for as long as the transaction is open.
    pub(super) fn keep_alive(&mut self) {
        if !self.session.config.lock_heartbeats || std::mem::replace(&mut self.heart_beats, true) {
            return;
        }
        let (session, holder) = (Rc::clone(&self.session), self.holder());
        self.session.spawn(async move {
            let ttl = session.config.lock_ttl;
            session.sleep(ttl / 2).await;
            while session.open.has(holder.start) {
                session.probe("heartbeat-sent");
                let expires = session.get_lock_expiry();
                let heartbeat = Command::Heartbeat(Holder { expires, ..holder });
                _ = session.router.call(&heartbeat).await;
                session.sleep(ttl / 2).await;
            }
        });
    }
}
