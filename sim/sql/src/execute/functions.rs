//! Advisory locks, and the functions on transaction ids. None of them uses the snapshot.

use std::rc::Rc;

use super::{Action, Backend};
use crate::error::Fallible;
use crate::locking::{Acquired, Hold, LockMode, Mode, Request, Tag};
use crate::state::State;
use crate::storage::Snapshot;
use crate::syntax::tree::ServerFunction;
use crate::types::Row;
use crate::{Datum, Session};

fn get_process_id(session: Session) -> Datum {
    Datum::Int(1000 + i64::from(session.0))
}

fn get_mode_name(mode: LockMode) -> &'static str {
    if mode == LockMode::Share {
        "ShareLock"
    } else {
        "ExclusiveLock"
    }
}

impl State {
    /// Gives a value that depends on the order of sessions, or the one that a replay asks for.
    pub(super) fn draw(&mut self, session: Session, value: i64) -> i64 {
        let own = &mut self.sessions[session.0 as usize];
        let value = own.forced_draws.pop_front().unwrap_or(value);
        if self.served.is_none() {
            own.draws.push(value);
        }
        value
    }
}

impl Backend {
    pub async fn call(
        &self,
        function: ServerFunction,
        arguments: &[Datum],
        snapshot: Snapshot,
    ) -> Fallible<Datum> {
        let (session, void) = (self.session, || Datum::from(""));
        let key = match *arguments {
            [] => 0,
            [Datum::Int(key)] => key,
            [Datum::Int(high), Datum::Int(low)] => high << 32 | (low & 0xFFFF_FFFF),
            _ => return Ok(Datum::Null),
        };
        let tag = Tag::Advisory(key, arguments.len() as u8);
        let build_request = |mode: Mode, hold| Request {
            session,
            mode: mode.to_advisory_lock_mode(),
            hold,
        };
        Ok(match function {
            ServerFunction::Lock(mode, hold) => {
                self.step(Action::AdvisoryLock(key)).await;
                self.lock(tag, build_request(mode, hold)).await?;
                void()
            }
            ServerFunction::TryLock(mode, hold) => {
                self.step(Action::AdvisoryLock(key)).await;
                (self
                    .state()
                    .locks
                    .acquire(tag, build_request(mode, hold), false)
                    == Acquired::Granted)
                    .into()
            }
            ServerFunction::Unlock(mode) => {
                self.step(Action::AdvisoryUnlock).await;
                let held = self
                    .state()
                    .locks
                    .release(tag, build_request(mode, Hold::Session));
                if !held {
                    self.warn(&format!(
                        "you don't own a lock of type {}",
                        get_mode_name(mode.to_advisory_lock_mode())
                    ));
                }
                held.into()
            }
            ServerFunction::UnlockAll => {
                self.step(Action::AdvisoryUnlock).await;
                self.state().locks.release_all(session, Hold::Session);
                void()
            }
            ServerFunction::TransactionId(_) => {
                self.step(Action::AssignXid).await;
                let xid = self.state().assign_xid(session);
                self.state().draw(session, xid.into()).into()
            }
            ServerFunction::Snapshot => self.with(|it| {
                it.transactions
                    .describe(snapshot, it.transaction(session).xid)
                    .as_str()
                    .into()
            }),
            ServerFunction::ProcessId => get_process_id(session),
            ServerFunction::Time(clock) => self.read_clock(clock)?,
            ServerFunction::RandomUuid => self.generate_uuid(),
        })
    }

    /// The rows of `pg_locks` for advisory locks.
    pub async fn list_advisory_locks(&self) -> Rc<[Row]> {
        self.step(Action::ListLocks).await;
        let row = |(tag, request, granted): (Tag, Request, bool)| {
            let Tag::Advisory(key, form) = tag else {
                return None;
            };
            let [high, low, form] =
                [key >> 32, key, form.into()].map(|it| Datum::Int(it & 0xFFFF_FFFF));
            Some(Row::from([
                "advisory".into(),
                high,
                low,
                form,
                get_process_id(request.session),
                get_mode_name(request.mode).into(),
                granted.into(),
            ]))
        };
        self.state()
            .locks
            .all()
            .into_iter()
            .filter_map(row)
            .collect()
    }
}
