//! Two-phase commit: prewrite every key, then commit the primary. That one entry is the commit
//! point. Until it is sent, the client may give up as it likes.

use seedfall_contract::client::{ClientError, Reply, Timestamp};

use super::Transaction;
use super::commit::UNANSWERED;
use super::session::{ROLLED_BACK, UNAVAILABLE};
use crate::mvcc::{Command, Response};

impl Transaction {
    pub(super) async fn commit_in_two_phases(&mut self) -> Reply<Timestamp> {
        let result = self.reach_commit_point().await;
        match result {
            Ok(commit) => {
                self.session.probe("primary-committed");
                self.commit_later(self.secondaries(), commit);
            }
            Err(ClientError::Failed(_)) => self.roll_back_later(self.changes.keys()),
            Err(ClientError::Unknown(_)) => {}
        }
        result
    }

    async fn reach_commit_point(&mut self) -> Reply<Timestamp> {
        self.prewrite(None).await.prewritten()?;
        self.session.probe("all-prewritten");
        // Whoever read one of the keys without meeting its lock had an older timestamp than this.
        let fresh = self.session.timestamp().await?;
        if self.is_serializable() {
            Box::pin(self.refresh(fresh)).await?;
        }
        let (key, start) = (self.holder().primary, self.start);
        let commit = fresh.max(self.floor.next());
        let command = Command::Commit { key, start, commit };
        self.session.probe("commit-sent");
        match self.session.router.call(&command).await {
            Ok(Response::Committed(commit)) => Ok(commit),
            Ok(Response::RolledBack) => Err(ROLLED_BACK),
            _ => Err(self.unanswered_commit()),
        }
    }

    /// The primary may have committed, and then the secondaries must not be rolled back.
    fn unanswered_commit(&self) -> ClientError {
        match self.session.mutated("cleanup-after-unknown-commit") {
            true => UNAVAILABLE,
            false => UNANSWERED,
        }
    }
}
