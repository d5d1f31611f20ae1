//! Serializability by read refresh: a transaction commits only if all that it read still holds just
//! below its commit timestamp. The order of commit timestamps is then a serial order.
//!
//! A refresh stays true. A later writer either takes a later timestamp from the oracle, or is
//! pushed above the refresh by the range's timestamp cache.

use std::time::Duration;

use seedfall_contract::client::{ClientError, Reply, Timestamp};
use seedfall_contract::observation::transaction::Isolation;
use seedfall_kernel::join_all;

use super::Transaction;
use crate::machine::Span;
use crate::mvcc::{Command, Response};

impl Transaction {
    pub(super) fn is_serializable(&self) -> bool {
        self.session.config.isolation == Isolation::Serializable
    }

    /// Moves every read up to a fresh timestamp, or fails if one of them has been overwritten.
    pub(super) async fn refresh(&mut self, to: Timestamp) -> Reply<()> {
        let exposed = self.reads.iter().filter(|span| !self.write_guards(**span));
        let exposed = exposed.filter(|_| self.checks_reads());
        let refreshes = join_all(exposed.map(|span| self.refresh_span(*span, to))).await;
        refreshes.into_iter().collect::<Reply<()>>()?;
        self.floor = self.floor.max(to);
        Ok(())
    }

    /// Whether the span is one key whose prewrite would conflict with any commit since the start.
    fn write_guards(&self, span: Span) -> bool {
        let key = span.start;
        span == Span::of(key) && self.changes.contains_key(&key) && !self.locked.contains_key(&key)
    }

    async fn refresh_span(&self, span: Span, to: Timestamp) -> Reply<()> {
        let (session, start) = (&self.session, self.start);
        let check = |piece: Span, response| match response {
            Response::Done => Ok(piece.end),
            Response::Conflict | Response::Locked(_) => {
                session.probe("refresh-failed");
                Err(ClientError::Failed("a read was overwritten"))
            }
            other => Err(session.refusal(&other)),
        };
        session.probe("refresh-sent");
        let refresh = |span| Command::Refresh { span, start, to };
        session.walk(span, refresh, Duration::ZERO, check).await
    }

    fn checks_reads(&self) -> bool {
        !self.session.mutated("commit-skips-read-refresh")
    }
}
