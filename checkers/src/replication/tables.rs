//! Tables by group, term and replica. Most events read them, so they are vectors, not maps.

use seedfall_contract::observation::replication::{Group, Replica, Term};

/// Returns `items[index]`, first extending `items` with defaults if it is too short.
#[inline]
pub(super) fn get_or_grow<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        grow(items, index + 1);
    }
    &mut items[index]
}

#[cold]
fn grow<T: Default>(items: &mut Vec<T>, length: usize) {
    items.resize_with(length, T::default);
}

#[derive(Default)]
pub(super) struct ByGroup<T>(Vec<T>);

impl<T: Default> ByGroup<T> {
    #[inline]
    pub fn entry(&mut self, group: Group) -> &mut T {
        get_or_grow(&mut self.0, group.0 as usize)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Group, &mut T)> {
        (0..).map(Group).zip(&mut self.0)
    }
}

/// In order of term. Nearly every search is for the latest.
#[derive(Default)]
pub(super) struct ByTerm<T>(Vec<(Term, T)>);

impl<T: Default> ByTerm<T> {
    #[inline]
    pub fn entry(&mut self, term: Term) -> &mut T {
        let index = self
            .find_last(term)
            .unwrap_or_else(|| self.find_or_insert(term));
        &mut self.0[index].1
    }

    #[inline]
    pub fn get(&self, term: Term) -> Option<&T> {
        Some(&self.0[self.find(term).ok()?].1)
    }

    /// The terms before this one, and those after it.
    #[allow(clippy::type_complexity, reason = "two halves of one list")]
    pub fn split_around(&self, term: Term) -> (&[(Term, T)], &[(Term, T)]) {
        let (before, rest) = match self.find(term) {
            Ok(index) => (index, index + 1),
            Err(index) => (index, index),
        };
        (&self.0[..before], &self.0[rest..])
    }

    #[inline]
    fn find_last(&self, term: Term) -> Option<usize> {
        (self.0.last()?.0 == term).then(|| self.0.len() - 1)
    }

    #[inline]
    fn find(&self, term: Term) -> Result<usize, usize> {
        let search = || self.0.binary_search_by_key(&term, |(term, _)| *term);
        self.find_last(term).map_or_else(search, Ok)
    }

    #[cold]
    fn find_or_insert(&mut self, term: Term) -> usize {
        self.find(term).unwrap_or_else(|index| {
            self.0.insert(index, (term, T::default()));
            index
        })
    }
}

/// One group's replicas: by server, and there in the order that they appeared.
#[derive(Default)]
pub(super) struct ByReplica<T>(Vec<Vec<(Replica, T)>>);

impl<T: Default> ByReplica<T> {
    #[inline]
    pub fn entry(&mut self, replica: Replica) -> &mut T {
        let entries = get_or_grow(&mut self.0, replica.server.into());
        let index = match entries.last() {
            Some((latest, _)) if *latest == replica => entries.len() - 1,
            _ => Self::find_or_insert(entries, replica),
        };
        &mut entries[index].1
    }

    #[cold]
    fn find_or_insert(entries: &mut Vec<(Replica, T)>, replica: Replica) -> usize {
        let index = entries.iter().rposition(|(id, _)| *id == replica);
        index.unwrap_or_else(|| {
            entries.push((replica, T::default()));
            entries.len() - 1
        })
    }

    #[inline]
    pub fn get(&self, replica: Replica) -> Option<&T> {
        let entries = self.0.get(usize::from(replica.server))?;
        Some(&entries.iter().rfind(|(id, _)| *id == replica)?.1)
    }

    /// The latest replica on each server.
    pub fn iter_latest(&self) -> impl Iterator<Item = &(Replica, T)> {
        self.0.iter().filter_map(|entries| entries.last())
    }

    /// Every replica that has been on one server.
    pub fn iter_on_server(&mut self, server: u16) -> impl Iterator<Item = &mut (Replica, T)> {
        self.0.get_mut(usize::from(server)).into_iter().flatten()
    }
}

/// Whether more than half of the voters satisfy `predicate`.
#[inline]
pub(super) fn is_majority(voters: &[Replica], predicate: impl Fn(Replica) -> bool) -> bool {
    voters.iter().filter(|voter| predicate(**voter)).count() * 2 > voters.len()
}
