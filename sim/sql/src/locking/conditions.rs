//! Strict two-phase locking on conditions, which PostgreSQL does not have.
//!
//! A scan claims a condition, and a write claims the row as it was and as it becomes. A claim waits
//! for each other transaction with a row that its condition matches, or the other way round, and is
//! kept until its own transaction ends. A predicate lock claims all of a scan's condition. An
//! index-range lock claims only the part that the index enforces.

use crate::error::Fallible;
use crate::execute::{Backend, Bindings};
use crate::plan::Expr;
use crate::schema::TableId;
use crate::storage::Xid;
use crate::types::Row;

#[derive(PartialEq, Eq)]
enum Claim {
    /// The conditions take the columns of a row as their parameters.
    Read {
        conditions: Vec<Expr>,
        for_update: bool,
    },
    Write(Row),
}

impl Claim {
    fn conflicts(&self, other: &Claim) -> bool {
        match (self, other) {
            (Claim::Read { conditions, .. }, Claim::Write(row))
            | (Claim::Write(row), Claim::Read { conditions, .. }) => {
                let bindings = Bindings {
                    parameters: row,
                    ..Bindings::default()
                };
                conditions
                    .iter()
                    .all(|it| bindings.evaluate(it).map_or(true, |it| it.is_true()))
            }
            // Were both let in, each would wait for the other as soon as it wrote.
            (Claim::Read { for_update, .. }, Claim::Read { .. }) => *for_update && self == other,
            (Claim::Write(_), Claim::Write(_)) => false,
        }
    }
}

#[derive(Default)]
pub struct Claims {
    held: Vec<(Xid, TableId, Claim)>,
    /// How many claims have been tested against new ones.
    pub examined: u64,
}

impl Claims {
    pub fn release(&mut self, xid: Xid) {
        self.held.retain(|(holder, ..)| *holder != xid);
    }

    pub fn release_reads(&mut self, xid: Xid) {
        self.held
            .retain(|(holder, _, claim)| *holder != xid || matches!(claim, Claim::Write(_)));
    }
}

impl Backend {
    pub async fn claim_read(
        &self,
        table: TableId,
        conditions: Vec<Expr>,
        for_update: bool,
    ) -> Fallible<()> {
        self.claim(
            table,
            Claim::Read {
                conditions,
                for_update,
            },
        )
        .await
        .map(drop)
    }

    /// Claims a row under two-phase locking, and says whether it had to wait.
    pub async fn claim_write(&self, table: TableId, row: &Row) -> Fallible<bool> {
        if !self.state().uses_claims(self.session) {
            return Ok(false);
        }
        Box::pin(self.claim(table, Claim::Write(row.clone()))).await
    }

    async fn claim(&self, table: TableId, claim: Claim) -> Fallible<bool> {
        let own = self.state().assign_xid(self.session);
        let (entry, mut waited) = ((own, table, claim), false);
        while !self.state().claims.held.contains(&entry) {
            let blocker = self.with(|state| {
                state.claims.examined += state.claims.held.len() as u64;
                let mut others = state
                    .claims
                    .held
                    .iter()
                    .filter(|it| it.0 != own && it.1 == table);
                others.find(|it| it.2.conflicts(&entry.2)).map(|it| it.0)
            });
            let Some(blocker) = blocker else {
                self.state().claims.held.push(entry);
                break;
            };
            self.await_end(blocker).await?;
            waited = true;
        }
        Ok(waited)
    }
}
