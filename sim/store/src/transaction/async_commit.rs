//! Async commit: the transaction has committed once every key is prewritten, at the highest of the
//! timestamps that the ranges computed. Anyone who finds all the locks can tell the same.
//!
//! So a prewrite here is as weighty as a commit. One with no answer leaves the outcome unknown,
//! and a refused one ends the transaction only once no other copy of it can be accepted.

use seedfall_contract::client::{ClientError, Key, Reply, Timestamp};

use super::Transaction;
use super::commit::{UNANSWERED, Vote};
use super::session::{Session, UNAVAILABLE};
use crate::mvcc::{Command, Holder, Response, Timing};

/// How often a serializable transaction tries, while readers keep pushing its writes.
const MOST_ATTEMPTS: u32 = 4;
const OVERTAKEN: ClientError = ClientError::Failed("pushed by readers too often");

impl Transaction {
    pub(super) async fn commit_async(&mut self) -> Reply<Timestamp> {
        let prewrite = async |it: &mut Transaction, timing| it.prewrite(Some(timing)).await;
        let result = self.commit_by_vote(prewrite).await;
        match result {
            Ok(commit) => {
                self.session.probe("async-committed");
                self.commit_later(self.changes.keys().copied(), commit);
            }
            Err(ClientError::Failed(_)) => self.roll_back_later(self.changes.keys()),
            Err(ClientError::Unknown(_)) => {}
        }
        result
    }

    /// Runs a protocol in which the ranges' votes are the decision.
    pub(super) async fn commit_by_vote(
        &mut self,
        write: impl AsyncFn(&mut Transaction, Timing) -> Vote,
    ) -> Reply<Timestamp> {
        let timing = self.timing().await?;
        let mut vote = write(self, timing).await;
        for _ in 1..MOST_ATTEMPTS {
            let Vote::Pushed(key) = vote else { break };
            self.session.probe("commit-pushed");
            vote = match self.timing().await {
                Ok(timing) => write(self, timing).await,
                Err(error) => Vote::NotNow(key, error),
            };
        }
        match vote {
            Vote::Yes(commit) | Vote::Committed(commit) => Ok(commit),
            Vote::Never(error) => Err(error),
            Vote::NotNow(key, error) => self.withdraw(key, error).await,
            Vote::Pushed(key) => self.withdraw(key, OVERTAKEN).await,
            Vote::Silent => Err(self.unanswered_write()),
        }
    }

    /// A commit timestamp is one above a timestamp that the oracle has issued, and never more. So
    /// a transaction that begins after the commit cannot get a snapshot below it.
    async fn timing(&mut self) -> Reply<Timing> {
        let pinned = self.is_serializable();
        if pinned {
            self.refresh(self.session.timestamp().await?).await?;
        } else if self.floor > self.start {
            self.floor = self.floor.max(self.session.timestamp().await?);
        }
        Ok(Timing {
            floor: self.floor,
            pinned,
            last_read: Timestamp::default(),
        })
    }

    /// Gives up on a refused write, of which another copy may be under way or already applied.
    async fn withdraw(&self, key: Key, error: ClientError) -> Reply<Timestamp> {
        if !self.seals_refused_write() {
            return Err(error);
        }
        self.session.probe("seal-sent");
        let start = self.start;
        match self
            .session
            .router
            .call(&Command::Seal { key, start })
            .await
        {
            Ok(Response::RolledBack) => Err(error),
            Ok(Response::Committed(commit)) => Ok(commit),
            _ => Err(UNANSWERED),
        }
    }

    fn seals_refused_write(&self) -> bool {
        !self.session.mutated("refused-write-left-unsealed")
    }

    fn unanswered_write(&self) -> ClientError {
        match self.session.mutated("async-prewrite-timeout-means-abort") {
            true => UNAVAILABLE,
            false => UNANSWERED,
        }
    }
}

impl Session {
    /// Decides an async commit whose primary has expired, and writes the outcome to the primary.
    /// Gives that outcome, or none if it is not known yet.
    pub(super) async fn recover(
        &self,
        holder: Holder,
        mut commit: Timestamp,
        secondaries: &[Key],
    ) -> Option<Response> {
        let Holder { start, primary, .. } = holder;
        // A writer of many keys meets many of these locks at once, and each recovery asks them all.
        if self.recovering.has(start) {
            return None;
        }
        let _recovering = self.recovering.enter(start);
        self.probe("seal-sent");
        let seal = async |key| match self.router.call(&Command::Seal { key, start }).await {
            Ok(Response::Prewritten(at) | Response::Committed(at)) => Ok(at),
            other => Err(other),
        };
        let (key, answers) = (primary, self.fan_out(secondaries, seal).await);
        let decision = if answers.contains(&Err(Ok(Response::RolledBack))) {
            self.probe("async-commit-abandoned");
            Command::Rollback { key, start }
        } else {
            for answer in answers {
                commit = commit.max(answer.ok()?);
            }
            self.probe("async-commit-recovered");
            Command::Commit { key, start, commit }
        };
        self.router.call(&decision).await.ok()
    }
}
