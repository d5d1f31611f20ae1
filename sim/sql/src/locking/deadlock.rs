//! Deadlock detection, after PostgreSQL's `deadlock.c`.
//!
//! A waiter waits hard for the holders that it conflicts with, and softly for those ahead of it in
//! the queue. A cycle with a soft edge is no deadlock if some order of the queues removes it.

use rustc_hash::FxHashSet;

use super::{Locks, Tag};
use crate::Session;

/// The most reorderings that one check tries.
const MAX_REORDERINGS: u32 = 1000;

/// A waiter, and the one ahead of it in the queue of a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SoftEdge(Session, Session, Tag);

impl Locks {
    /// Whom a session waits for, the hard edges first.
    fn list_edges(&self, session: Session) -> Vec<(Session, Option<SoftEdge>)> {
        let Some((tag, lock, position)) = self.find_request(session) else {
            return Vec::new();
        };
        let request = lock.queue[position];
        let hard = lock.holders.iter().filter(|it| it.conflicts(&request));
        let soft = lock
            .queue
            .iter()
            .take(position)
            .filter(|it| it.conflicts(&request));
        let soft = soft.map(|it| (it.session, Some(SoftEdge(session, it.session, tag))));
        hard.map(|it| (it.session, None)).chain(soft).collect()
    }

    pub fn blockers(&self, session: Session) -> Vec<Session> {
        let mut blockers: Vec<_> = self
            .list_edges(session)
            .into_iter()
            .map(|(it, _)| it)
            .collect();
        blockers.sort_unstable();
        blockers.dedup();
        blockers
    }

    /// The soft edges of a cycle through `start`, if there is one.
    fn find_cycle(&self, start: Session) -> Option<Vec<SoftEdge>> {
        let mut seen = FxHashSet::default();
        let mut path = vec![(None, self.list_edges(start).into_iter())];
        while let Some((_, edges)) = path.last_mut() {
            match edges.next() {
                None => drop(path.pop()),
                Some((blocker, soft)) if blocker == start => {
                    return Some(
                        path.iter()
                            .map(|(soft, _)| *soft)
                            .chain([soft])
                            .flatten()
                            .rev()
                            .collect(),
                    );
                }
                Some((blocker, soft)) if seen.insert(blocker) => {
                    path.push((soft, self.list_edges(blocker).into_iter()))
                }
                Some(_) => {}
            }
        }
        None
    }

    /// Whether the session is deadlocked. If reordering queues avoids that, they are reordered.
    pub fn is_deadlocked(&mut self, session: Session) -> bool {
        let (mut reversed, mut tries) = (Vec::new(), MAX_REORDERINGS);
        let is_resolved = self.find_acyclic_order(session, &mut reversed, &mut tries);
        reversed.iter().for_each(|edge| self.grant(edge.2));
        !is_resolved
    }

    fn find_acyclic_order(
        &mut self,
        start: Session,
        reversed: &mut Vec<SoftEdge>,
        tries: &mut u32,
    ) -> bool {
        let moved = reversed.iter().flat_map(|edge| [edge.0, edge.1]);
        let cycles: Vec<_> = moved
            .chain([start])
            .filter_map(|it| self.find_cycle(it))
            .collect();
        let Some(cycle) = cycles.last() else {
            return true;
        };
        if cycles.iter().any(Vec::is_empty) {
            return false;
        }
        for &SoftEdge(waiter, ahead, tag) in cycle {
            if *tries == 0 || reversed.contains(&SoftEdge(ahead, waiter, tag)) {
                continue;
            }
            *tries -= 1;
            let queue = &mut self.table.get_mut(&tag).expect("it has waiters").queue;
            let before = queue.clone();
            let position = |session| {
                before
                    .iter()
                    .position(|it| it.session == session)
                    .expect("it waits")
            };
            queue.make_contiguous()[position(ahead)..=position(waiter)].rotate_right(1);
            reversed.push(SoftEdge(waiter, ahead, tag));
            if self.find_acyclic_order(start, reversed, tries) {
                return true;
            }
            reversed.pop();
            self.table.get_mut(&tag).expect("it has waiters").queue = before;
        }
        false
    }
}
