//! The choice among the states that a power loss can leave.

use std::fmt;
use std::str::FromStr;

/// Which of a disk's unsynced changes survive a power loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DiskState {
    /// `random`: any subset that the disk model allows.
    #[default]
    Random,
    /// `lost`: none.
    Lost,
    /// `kept`: all.
    Kept,
    /// `only-names`: the changes to directories.
    OnlyNames,
    /// `only-data`: the written data, within each file's old length.
    OnlyData,
    /// `no-names`: all but the changes to directories.
    NoNames,
    /// `no-data`: all but the written data, so that an append leaves zeros.
    NoData,
    /// `last-name`: all data, and the last change to a directory with those that it depends on.
    LastName,
    /// `partial-3`: like `Random`, but less often none, and often all but a part of one
    /// write, or all but a change of length. Each number selects another random stream.
    Partial(u32),
}

/// The amount of a disk's changes that a power loss can undo.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnsyncedChanges {
    /// The number of files with unsynced data or an unsynced length.
    pub file_count: usize,
    /// The number of unsynced changes to directories.
    pub name_count: usize,
}

impl UnsyncedChanges {
    /// Yields each fixed state that can differ from the earlier ones, and then `partial_count`
    /// partial states unless the fixed ones are all that there are.
    pub fn iter_states(self, partial_count: u32) -> impl Iterator<Item = DiskState> {
        let (has_data, has_names) = (self.file_count > 0, self.name_count > 0);
        let fixed_states = [
            (DiskState::Lost, true),
            (DiskState::Kept, has_data || has_names),
            (DiskState::OnlyNames, has_data && has_names),
            (DiskState::OnlyData, has_data),
            (DiskState::NoNames, has_data && has_names),
            (DiskState::NoData, has_data),
            (DiskState::LastName, self.name_count > 1),
        ];
        let partial_states = (1..=partial_count).map(DiskState::Partial);
        (fixed_states.into_iter())
            .filter_map(|(state, can_differ)| can_differ.then_some(state))
            .chain(partial_states.take_while(move |_| has_data || self.name_count > 1))
    }
}

const NAMES: [(&str, DiskState); 8] = [
    ("random", DiskState::Random),
    ("lost", DiskState::Lost),
    ("kept", DiskState::Kept),
    ("only-names", DiskState::OnlyNames),
    ("only-data", DiskState::OnlyData),
    ("no-names", DiskState::NoNames),
    ("no-data", DiskState::NoData),
    ("last-name", DiskState::LastName),
];

impl fmt::Display for DiskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let DiskState::Partial(number) = self {
            return write!(f, "partial-{number}");
        }
        let entry = NAMES.iter().find(|(_, state)| state == self);
        f.write_str(entry.expect("every other state has a name").0)
    }
}

impl FromStr for DiskState {
    type Err = String;

    fn from_str(text: &str) -> Result<DiskState, String> {
        let name = text.trim().to_lowercase();
        let parse_partial = || name.strip_prefix("partial-")?.parse().ok();
        let entry = NAMES.iter().find(|(candidate, _)| *candidate == name);
        let state = entry.map(|(_, state)| *state);
        (state.or_else(|| parse_partial().map(DiskState::Partial))).ok_or_else(|| {
            let names = NAMES.map(|(name, _)| name).join(", ");
            format!("`{text}` is not a disk state: expected {names} or partial-N")
        })
    }
}
