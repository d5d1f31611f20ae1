//! The replicated state: registers, and each client's last answer.
//!
//! Clients resend and the network duplicates, so the log may hold a command many times. It takes
//! effect at most once.

use std::collections::BTreeMap;

use seedfall::kernel::Host;
use seedfall::prelude::Key;
use serde::{Deserialize, Serialize};

use crate::DUPLICATE_APPLIED_AGAIN;

/// What a register holds. It starts as none.
pub type Number = Option<i64>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Action {
    Read(Key),
    Write(Key, Number),
    Swap {
        key: Key,
        expected: Number,
        new: Number,
    },
}

/// The value that the register had just before an action.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Answer(pub Number);

/// A client's process, and the place of a command among those that it sends one at a time.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandId {
    pub session: u64,
    pub sequence: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Command {
    pub id: CommandId,
    pub action: Action,
}

#[derive(Default, Hash)]
pub struct Machine {
    registers: BTreeMap<Key, Number>,
    /// For each session, the sequence number of its latest command, and the answer.
    sessions: BTreeMap<u64, (u64, Answer)>,
}

impl Machine {
    pub fn read(&self, key: Key) -> Answer {
        Answer(self.registers.get(&key).copied().flatten())
    }

    /// Applies a committed command. There is no answer to one that its client has moved on from.
    pub fn apply(&mut self, host: &Host, Command { id, action }: Command) -> Option<Answer> {
        if let Some(&(latest, answer)) = self.sessions.get(&id.session)
            && id.sequence <= latest
            && !host.mutated(DUPLICATE_APPLIED_AGAIN)
        {
            host.probe("duplicate-skipped");
            return (id.sequence == latest).then_some(answer);
        }
        let (Action::Read(key) | Action::Write(key, _) | Action::Swap { key, .. }) = action;
        let answer = self.read(key);
        let value = match action {
            Action::Write(_, new) => new,
            Action::Swap { expected, new, .. } if expected == answer.0 => new,
            Action::Read(_) | Action::Swap { .. } => answer.0,
        };
        self.registers.insert(key, value);
        self.sessions.insert(id.session, (id.sequence, answer));
        Some(answer)
    }
}
