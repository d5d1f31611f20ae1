//! One-phase commit: where one range holds every key, one entry checks and commits them all.

use std::rc::Rc;

use seedfall_contract::client::{ClientError, Reply, Timestamp};

use super::Transaction;
use super::commit::Vote;
use crate::mvcc::{Command, OnePhase, Timing};

impl Transaction {
    pub(super) fn fits_one_phase(&self) -> bool {
        self.session.config.one_phase && {
            let range = self.session.router.get_range_span(self.holder().primary);
            self.changes.keys().all(|key| range.contains(*key))
        }
    }

    pub(super) async fn commit_in_one_phase(&mut self) -> Reply<Timestamp> {
        let write = async |it: &mut Transaction, timing| it.offer_all(timing).await;
        let result = self.commit_by_vote(write).await;
        if let Err(ClientError::Failed(_)) = result {
            self.release_locks();
        }
        result
    }

    async fn offer_all(&self, timing: Timing) -> Vote {
        let writes = Rc::new(OnePhase {
            start: self.start,
            changes: self.changes.clone().into_iter().collect(),
            timing,
        });
        self.session.probe("one-phase-sent");
        self.offer(self.holder().primary, Command::OnePhase(writes))
            .await
    }
}
