//! What the commit protocols share: the choice among them, prewrites, and cleaning up.

use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::client::{ClientError, Key, Reply, Timestamp};
use seedfall_contract::observation::transaction::{TransactionOutcome, WriteIntended};

use super::Transaction;
use super::fan_out::Keys;
use super::session::{CONFLICT, ROLLED_BACK, UNAVAILABLE};
use crate::mvcc::{Command, Prewrite, Response, Timing};
use crate::router::CallError;

pub(super) const UNANSWERED: ClientError = ClientError::Unknown("the commit got no answer");

/// What a range says to a write.
#[derive(Clone, Copy)]
pub(super) enum Vote {
    /// The key is prewritten, and can commit from this timestamp on.
    Yes(Timestamp),
    /// The whole transaction has committed at this timestamp.
    Committed(Timestamp),
    /// Every copy of the write is refused, whenever it arrives.
    Never(ClientError),
    /// This copy of the write is refused, but another may not be.
    NotNow(Key, ClientError),
    /// Likewise, because the key was read above the transaction's floor.
    Pushed(Key),
    /// No answer came.
    Silent,
}

impl Vote {
    /// The timestamp from which the key can commit, or why it cannot.
    pub fn prewritten(self) -> Reply<Timestamp> {
        match self {
            Vote::Yes(least_commit) => Ok(least_commit),
            Vote::Never(error) | Vote::NotNow(_, error) => Err(error),
            Vote::Committed(_) | Vote::Pushed(_) => Err(CONFLICT),
            Vote::Silent => Err(UNAVAILABLE),
        }
    }

    /// The vote of two keys together: the one that says more about the outcome.
    fn and(self, other: Vote) -> Vote {
        let weight = |vote: &Vote| match *vote {
            Vote::Yes(least_commit) => (0, least_commit),
            Vote::Silent => (1, Timestamp(0)),
            Vote::Pushed(_) => (2, Timestamp(0)),
            Vote::NotNow(..) => (3, Timestamp(0)),
            Vote::Never(_) => (4, Timestamp(0)),
            Vote::Committed(commit) => (5, commit),
        };
        std::cmp::max_by_key(self, other, weight)
    }
}

impl Transaction {
    /// Commits, and says how that ended.
    pub(super) async fn finish(&mut self) -> Reply<()> {
        if self.changes.is_empty() {
            self.report_end(TransactionOutcome::ReadOnly);
            return Ok(());
        }
        let start = self.start;
        for (&key, change) in &self.changes {
            let content = change.content();
            self.session.observe(WriteIntended {
                start,
                key,
                content,
            });
        }
        let result = if self.fits_one_phase() {
            Box::pin(self.commit_in_one_phase()).await
        } else if self.session.config.async_commit {
            Box::pin(self.commit_async()).await
        } else {
            self.commit_in_two_phases().await
        };
        self.report_end(match result {
            Ok(commit) => TransactionOutcome::Committed(commit),
            Err(ClientError::Failed(_)) => TransactionOutcome::Failed,
            Err(ClientError::Unknown(_)) => {
                self.session.probe("commit-unknown");
                TransactionOutcome::Unknown
            }
        });
        if result == Err(CONFLICT) && !self.conflict_is_final() {
            return Box::pin(self.resubmit()).await;
        }
        result.map(drop)
    }

    /// The writes rest on reads that the conflict has outdated, so only the caller can retry.
    fn conflict_is_final(&self) -> bool {
        !self.session.mutated("conflict-retry-replays-old-writes")
    }

    async fn resubmit(&mut self) -> Reply<()> {
        let mut again = Transaction::begin(&self.session).await?;
        again.primary = self.primary;
        again.changes = std::mem::take(&mut self.changes);
        again.finish().await
    }

    /// The keys other than the primary.
    pub(super) fn secondaries(&self) -> impl Iterator<Item = Key> {
        let keys = self.changes.keys().copied();
        keys.filter(|key| Some(*key) != self.primary)
    }

    /// Prewrites every key, and gives their joint vote.
    pub(super) async fn prewrite(&mut self, timing: Option<Timing>) -> Vote {
        self.keep_alive();
        let session = &self.session;
        let prewrite = async |key| match self.offer(key, self.prewrite_command(key, timing)).await {
            Vote::Yes(least_commit) => Ok(least_commit),
            other => Err(other),
        };
        session.probe("prewrite-sent");
        let (least_commit, rest): (_, Keys) = if session.config.parallel_prewrite {
            (self.start, self.changes.keys().copied().collect())
        } else {
            let least_commit = match prewrite(self.holder().primary).await {
                Ok(least_commit) => least_commit,
                Err(vote) => return vote,
            };
            session.probe("primary-prewritten");
            (least_commit, self.secondaries().collect())
        };
        let lanes = session.fan_out(&rest, prewrite).await.into_iter();
        let votes = lanes.map(|lane| lane.map_or_else(|vote| vote, Vote::Yes));
        votes.fold(Vote::Yes(least_commit), Vote::and)
    }

    fn prewrite_command(&self, key: Key, timing: Option<Timing>) -> Command {
        let lists_keys = timing.is_some() && Some(key) == self.primary;
        Command::Prewrite(Rc::new(Prewrite {
            key,
            holder: self.holder(),
            change: self.changes[&key].clone(),
            timing,
            secondaries: match lists_keys {
                true => self.secondaries().collect(),
                false => Vec::new(),
            },
        }))
    }

    /// Sends a write. It never waits for a live lock, so writers cannot deadlock.
    pub(super) async fn offer(&self, key: Key, write: Command) -> Vote {
        match self.session.call_past_locks(write, Duration::ZERO).await {
            Ok(Response::Prewritten(least_commit)) => Vote::Yes(least_commit),
            Ok(Response::Committed(commit)) => Vote::Committed(commit),
            Ok(Response::Conflict) => Vote::Never(CONFLICT),
            Ok(Response::RolledBack) => Vote::Never(ROLLED_BACK),
            Ok(Response::Pushed) => Vote::Pushed(key),
            Ok(other) => Vote::NotNow(key, self.session.refusal(&other)),
            Err(CallError::Straddles) => {
                self.session.probe("one-phase-cut-by-split");
                Vote::NotNow(key, ClientError::Failed("the range has split"))
            }
            Err(CallError::Unavailable) => Vote::Silent,
        }
    }

    /// Turns locks into commit records, in the background: the outcome is already decided.
    pub(super) fn commit_later(&self, keys: impl Iterator<Item = Key>, commit: Timestamp) {
        let start = self.start;
        let command = move |key| Command::Commit { key, start, commit };
        self.session.send_later(keys.collect(), command);
    }

    /// Rolls keys back in the background. Only for a transaction that can no longer commit.
    pub(super) fn roll_back_later<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        let (start, keys): (_, Keys) = (self.start, keys.copied().collect());
        if !keys.is_empty() {
            self.session.probe("rollback-sent");
            self.session
                .send_later(keys, move |key| Command::Rollback { key, start });
        }
    }
}
