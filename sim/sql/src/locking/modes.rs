//! Lock modes and their conflict tables.

/// The four row-lock modes, weakest first. Advisory locks use `Share` and `Exclusive`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    KeyShare,
    Share,
    NoKeyExclusive,
    Exclusive,
}

impl Mode {
    /// Two modes conflict when their ranks, from 0 to 3, add up to 3 or more.
    #[inline]
    pub fn conflicts(self, other: Mode) -> bool {
        self as u8 + other as u8 >= 3
    }

    pub fn command(self) -> &'static str {
        match self {
            Mode::KeyShare => "SELECT FOR KEY SHARE",
            Mode::Share => "SELECT FOR SHARE",
            Mode::NoKeyExclusive => "SELECT FOR NO KEY UPDATE",
            Mode::Exclusive => "SELECT FOR UPDATE",
        }
    }

    pub fn clause(self) -> &'static str {
        &self.command()["SELECT ".len()..]
    }

    /// The lock-manager mode in which a waiter for this row lock queues.
    pub fn to_tuple_lock_mode(self) -> LockMode {
        match self {
            Mode::KeyShare => LockMode::AccessShare,
            Mode::Share => LockMode::RowShare,
            Mode::NoKeyExclusive => LockMode::Exclusive,
            Mode::Exclusive => LockMode::AccessExclusive,
        }
    }

    /// The lock-manager mode of an advisory lock.
    pub fn to_advisory_lock_mode(self) -> LockMode {
        match self {
            Mode::KeyShare | Mode::Share => LockMode::Share,
            Mode::NoKeyExclusive | Mode::Exclusive => LockMode::Exclusive,
        }
    }
}

/// The eight modes of the lock manager, in the order of PostgreSQL's `lockdefs.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

impl LockMode {
    /// Each mode with its name in `LOCK TABLE`. A name precedes every prefix of itself.
    pub const NAMES: [(&str, LockMode); 8] = [
        ("access share", LockMode::AccessShare),
        ("row share", LockMode::RowShare),
        ("row exclusive", LockMode::RowExclusive),
        ("share update exclusive", LockMode::ShareUpdateExclusive),
        ("share row exclusive", LockMode::ShareRowExclusive),
        ("share", LockMode::Share),
        ("exclusive", LockMode::Exclusive),
        ("access exclusive", LockMode::AccessExclusive),
    ];

    /// This mode as a member of a bit set.
    #[inline]
    pub fn to_bit(self) -> u8 {
        1 << self as u8
    }

    /// The bit set of the modes that conflict with this one.
    #[inline]
    pub fn get_conflict_mask(self) -> u8 {
        match self {
            LockMode::AccessShare => 0b1000_0000,
            LockMode::RowShare => 0b1100_0000,
            LockMode::RowExclusive => 0b1111_0000,
            LockMode::ShareUpdateExclusive => 0b1111_1000,
            LockMode::Share => 0b1110_1100,
            LockMode::ShareRowExclusive => 0b1111_1100,
            LockMode::Exclusive => 0b1111_1110,
            LockMode::AccessExclusive => 0b1111_1111,
        }
    }

    #[inline]
    pub fn conflicts(self, other: LockMode) -> bool {
        self.get_conflict_mask() & other.to_bit() != 0
    }

    pub fn get_name(self) -> &'static str {
        let entry = LockMode::NAMES.iter().find(|(_, mode)| *mode == self);
        entry.expect("every mode has a name").0
    }
}

/// The scope of a lock: the end of the transaction or of the session releases it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Transaction,
    Session,
}

/// The response to a conflicting lock. When clauses disagree, the greatest applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitPolicy {
    Wait,
    /// SKIP LOCKED.
    Skip,
    /// NOWAIT.
    Error,
}
