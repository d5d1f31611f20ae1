//! The fixed-size bit set in which inference tracks a batch of versions.

/// A set of the versions in a batch.
#[derive(Clone, Copy, Default)]
pub(super) struct Set([u64; 4]);

impl Set {
    pub const CAPACITY: usize = 256;

    pub fn of(member: usize) -> Set {
        let mut set = Set::default();
        set.0[member / 64] = 1 << (member % 64);
        set
    }

    #[inline]
    fn combine(self, other: Set, how: impl Fn(u64, u64) -> u64) -> Set {
        Set(std::array::from_fn(|word| how(self.0[word], other.0[word])))
    }

    #[inline]
    pub fn add(&mut self, other: Set) {
        *self = self.combine(other, |ours, theirs| ours | theirs);
    }

    pub fn without(self, other: Set) -> Set {
        self.combine(other, |ours, theirs| ours & !theirs)
    }

    /// Removes the greatest member if `is_excluded` accepts it.
    pub fn without_last_if(self, is_excluded: impl FnOnce(usize) -> bool) -> Set {
        match self.last() {
            Some(last) if is_excluded(last) => self.without(Set::of(last)),
            _ => self,
        }
    }

    pub fn within(self, other: Set) -> Set {
        self.combine(other, |ours, theirs| ours & theirs)
    }

    #[inline]
    pub fn last(self) -> Option<usize> {
        let word = self.0.iter().rposition(|word| *word != 0)?;
        Some(64 * word + self.0[word].ilog2() as usize)
    }
}
