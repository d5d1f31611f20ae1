//! The garbage collector, which the first client runs.
//!
//! A round fences every range at a safe point, resolves every lock below it, and only then
//! discards records. It keeps no state, so it can be cut short anywhere.

use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::client::{Key, Reply, Timestamp};
use seedfall_contract::observation::transaction::GcRoundFinished;

use super::session::{LOCKED, Session};
use crate::machine::Span;
use crate::mvcc::{Command, Obstacle, Response};

const EVERY_KEY: Span = Span {
    start: 0,
    end: Key::MAX,
};

pub(super) async fn run(session: Rc<Session>) {
    loop {
        let before = session.timestamp().await;
        session.sleep(session.config.gc_life).await;
        if let Ok(before) = before {
            // It spares the transactions that it knows of, which are its own client's.
            let open = session.open.oldest();
            let safe_point = open.map_or(before, |open| open.min(before));
            if round(&session, safe_point).await.is_ok() {
                session.probe("gc-finished");
                session.observe(GcRoundFinished { safe_point });
            }
        }
    }
}

async fn round(session: &Session, safe_point: Timestamp) -> Reply<()> {
    let mut old_locks = Vec::new();
    let gather = |piece: Span, response| {
        if let Response::Fenced(locks) = response {
            old_locks.extend(locks);
        }
        Ok(piece.end)
    };
    session.probe("gc-began");
    let fence = |span| Command::Fence { span, safe_point };
    session
        .walk(EVERY_KEY, fence, Duration::ZERO, gather)
        .await?;
    resolve_old_locks(session, old_locks).await?;
    let go_on = |piece: Span, response| match response {
        Response::ResumeAt(key) => Ok(key),
        _ => Ok(piece.end),
    };
    let collect = |span| Command::Collect { span, safe_point };
    session
        .walk(EVERY_KEY, collect, Duration::ZERO, go_on)
        .await
}

/// The record on a primary is all that can tell how its secondaries must end.
async fn resolve_old_locks(session: &Session, locks: Vec<Obstacle>) -> Reply<()> {
    for obstacle in locks {
        session.probe("gc-met-lock");
        if !session.mutated("gc-skips-lock-resolution") && !session.clear(obstacle).await {
            return Err(LOCKED);
        }
    }
    Ok(())
}
