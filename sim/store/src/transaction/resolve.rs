//! Finishes another transaction's work on a key. The outcome is read from its primary and only
//! copied, so any number of resolvers, and the owner, end up agreeing.

use super::session::Session;
use crate::mvcc::{Command, Holder, Obstacle, Response};

impl Session {
    /// Returns whether the lock is gone.
    pub(super) async fn resolve(&self, Obstacle { key, holder }: Obstacle) -> bool {
        let start = holder.start;
        let copy = match self.status(key == holder.primary, holder).await {
            Some(Response::Committed(commit)) => {
                self.probe("lock-rolled-forward");
                Command::Commit { key, start, commit }
            }
            Some(Response::RolledBack) => {
                self.probe("lock-rolled-back");
                Command::Rollback { key, start }
            }
            // Nothing is collected before every older lock is resolved.
            Some(Response::TooOld) => return true,
            _ => return false,
        };
        key == holder.primary || self.router.call(&copy).await.is_ok()
    }

    async fn status(&self, met_primary: bool, holder: Holder) -> Option<Response> {
        let now = self.get_lock_time();
        let check = Command::CheckStatus {
            primary: holder.primary,
            start: holder.start,
            now,
            force: holder.expires <= now && (met_primary || self.gives_up_on_absent_primary()),
        };
        self.probe("status-check-sent");
        match self.router.call(&check).await.ok()? {
            Response::Undecided(least_commit, secondaries) => {
                self.recover(holder, least_commit, &secondaries).await
            }
            status => Some(status),
        }
    }

    /// A primary that is prewritten beside its secondaries may lag behind them, or never arrive.
    fn gives_up_on_absent_primary(&self) -> bool {
        !self.mutated("orphan-secondary-never-resolved")
    }
}
