//! An open transaction: it reads one snapshot, and keeps its writes to itself until it commits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use seedfall_contract::Value;
use seedfall_contract::client::{self, Key, Reply, Timestamp};
use seedfall_contract::observation::transaction::{
    Content, GapRead, Isolation, KeyRead, SnapshotRequested, TransactionBegan, TransactionEnded,
    TransactionOutcome,
};

use super::roster::Entry;
use super::session::{Session, UNAVAILABLE};
use crate::machine::Span;
use crate::mvcc::{Change, Command, Holder, Response};

/// A transaction of the store.
pub struct Transaction {
    pub(super) session: Rc<Session>,
    pub(super) start: Timestamp,
    /// The latest timestamp at which it has read. It commits above this.
    pub(super) floor: Timestamp,
    /// The first key that it locked or, failing that, the first that it wrote.
    pub(super) primary: Option<Key>,
    pub(super) changes: BTreeMap<Key, Change>,
    /// The keys for which it has asked for a pessimistic lock, each with the value found there.
    pub(super) locked: BTreeMap<Key, Value>,
    /// What it has read from its snapshot, if it is serializable.
    pub(super) reads: Vec<Span>,
    /// Whether a task keeps its primary lock alive.
    pub(super) heart_beats: bool,
    _open: Entry,
}

impl Transaction {
    pub(super) async fn begin(session: &Rc<Session>) -> Reply<Transaction> {
        session.observe(SnapshotRequested);
        let start = session.timestamp().await?;
        let isolation = session.config.isolation;
        session.observe(TransactionBegan { start, isolation });
        Ok(Transaction {
            session: Rc::clone(session),
            start,
            floor: start,
            primary: None,
            changes: BTreeMap::new(),
            locked: BTreeMap::new(),
            reads: Vec::new(),
            heart_beats: false,
            _open: session.open.enter(start),
        })
    }

    /// The terms of a lock that it takes now.
    pub(super) fn holder(&self) -> Holder {
        Holder {
            start: self.start,
            primary: self.primary.expect("a key is written or locked"),
            expires: self.session.get_lock_expiry(),
        }
    }

    pub(super) fn report_read(&self, key: Key, at: Timestamp, value: &Value) {
        self.session.observe(KeyRead {
            start: self.start,
            key,
            read_timestamp: at,
            content: Content::of(value),
        });
    }

    pub(super) fn report_end(&self, ending: TransactionOutcome) {
        let start = self.start;
        self.session.observe(TransactionEnded {
            start,
            outcome: ending,
        });
    }

    fn report_scan(&self, span: Span, rows: &[(Key, Value)]) {
        let (start, mut from) = (self.start, span.start);
        let ends = rows.iter().map(|(key, value)| (*key, Some(value)));
        for (to, value) in ends.chain([(span.end, None)]) {
            if from < to {
                self.session.observe(GapRead { start, from, to });
            }
            if let Some(value) = value {
                self.report_read(to, start, value);
                from = to + 1;
            }
        }
    }

    fn remember_read(&mut self, span: Span) {
        if self.session.config.isolation == Isolation::Serializable {
            self.reads.push(span);
        }
    }

    /// The value that it has written to a key, or has read there under a lock.
    fn own_value(&self, key: Key) -> Option<&Value> {
        let written = self.changes.get(&key).and_then(Change::value);
        written.or_else(|| self.locked.get(&key))
    }

    fn deletion_hides_row(&self) -> bool {
        !self.session.mutated("scan-shows-own-deleted-key")
    }

    /// Has the commit conflict with other writers of a key that it may not write.
    fn lock_at_commit(&mut self, key: Key) {
        if !self.session.mutated("for-update-locks-nothing") {
            self.primary.get_or_insert(key);
            self.changes.entry(key).or_insert(Change::Lock);
        }
    }
}

impl client::Transaction for Transaction {
    async fn get(&mut self, key: Key) -> Reply<Value> {
        if let Some(value) = self.own_value(key) {
            return Ok(value.clone());
        }
        self.remember_read(Span::of(key));
        let (session, at) = (&self.session, self.start);
        session.probe("read-sent");
        let call = session.call_past_locks(Command::Get { key, at }, session.config.lock_timeout);
        match call.await.map_err(|_| UNAVAILABLE)? {
            Response::Value(value) => {
                self.report_read(key, at, &value);
                Ok(value)
            }
            other => Err(session.refusal(&other)),
        }
    }

    async fn get_for_update(&mut self, key: Key) -> Reply<Value> {
        if !self.session.config.pessimistic {
            self.lock_at_commit(key);
        } else if !self.locked.contains_key(&key) {
            Box::pin(self.lock_now(key)).await?;
        }
        self.get(key).await
    }

    async fn scan(&mut self, keys: Range<Key>) -> Reply<Vec<(Key, Value)>> {
        let (start, end) = (keys.start, keys.end.max(keys.start));
        self.remember_read(Span { start, end });
        let (session, at) = (&self.session, self.start);
        let mut found = Vec::new();
        let gather = |piece: Span, response| match response {
            Response::Rows(rows) => {
                self.report_scan(piece, &rows);
                found.extend(rows);
                Ok(piece.end)
            }
            other => Err(session.refusal(&other)),
        };
        session.probe("read-sent");
        let (scan, patience) = (
            |span| Command::Scan { span, at },
            session.config.lock_timeout,
        );
        Box::pin(session.walk(Span { start, end }, scan, patience, gather)).await?;
        if self.changes.range(start..end).next().is_none() {
            return Ok(found);
        }
        let mut found = BTreeMap::from_iter(found);
        for (key, _) in self.changes.range(start..end) {
            match self.own_value(*key) {
                Some(Value::Nil) if found.contains_key(key) && self.deletion_hides_row() => {
                    found.remove(key);
                }
                Some(Value::Nil) | None => {}
                Some(value) => _ = found.insert(*key, value.clone()),
            }
        }
        Ok(found.into_iter().collect())
    }

    async fn put(&mut self, key: Key, value: Value) -> Reply<()> {
        self.primary.get_or_insert(key);
        self.changes.insert(key, Change::Set(value));
        Ok(())
    }

    async fn delete(&mut self, key: Key) -> Reply<()> {
        self.put(key, Value::Nil).await
    }

    async fn commit(mut self) -> Reply<()> {
        self.finish().await
    }

    async fn rollback(self) {
        self.release_locks();
        self.report_end(TransactionOutcome::Failed);
    }
}
