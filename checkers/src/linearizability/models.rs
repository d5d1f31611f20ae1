//! The built-in models. Every input is `[key, argument]`, and a read returns `[key, value]`, as in
//! Jepsen's tests of independent keys.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use seedfall_contract::Value;

use super::{Decision, Model, unique_writes};
use crate::Interval;
use crate::finding::{Numbering, quote};

fn pair<'a>(value: &'a Value, shape: &str) -> Result<(&'a Value, &'a Value), String> {
    match value.as_list() {
        Some([first, second]) => Ok((first, second)),
        _ => Err(format!("expected {shape}, not {}", quote(value))),
    }
}

fn keyed(value: &Value) -> Result<(&Value, &Value), String> {
    pair(value, "[key value]")
}

fn unknown<T>(function: &str, known: &str) -> Result<T, String> {
    Err(format!(
        "the model has no operation `{}`, only {known}",
        quote(function)
    ))
}

/// Registers that start at nil, with `read`, `write` and `cas`. The argument of `cas` is
/// `[expected, new]`, and a result of `false` says that the register held something else.
#[derive(Default)]
pub struct CasRegister {
    values: Numbering,
    initial: u32,
}

/// An operation on a register. Values are numbered, and nil is zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RegisterAction {
    Holds(u32),
    Lacks(u32),
    Write(u32),
    Swap(u32, u32),
}

impl CasRegister {
    /// Stands for every value that nothing is compared with.
    pub(super) const UNSEEN: u32 = u32::MAX;

    /// Registers that start at `value` instead of nil.
    pub fn with_initial_value(value: &Value) -> CasRegister {
        let mut model = CasRegister::default();
        model.initial = model.number(value);
        model
    }

    fn number(&mut self, value: &Value) -> u32 {
        match value {
            Value::Nil => 0,
            value => 1 + self.values.number(value),
        }
    }
}

impl Model for CasRegister {
    const NAME: &str = "linearizable";
    const DESCRIPTION: &str =
        "Every read, write and compare-and-set of a register takes effect at one instant";
    type State = u32;
    type Action = RegisterAction;

    fn parse(
        &mut self,
        function: &str,
        input: &Value,
        output: Option<&Value>,
    ) -> Result<(Value, RegisterAction), String> {
        let (key, argument) = keyed(input)?;
        let action = match function {
            "read" => RegisterAction::Holds(self.number(keyed(output.unwrap_or(input))?.1)),
            "write" => RegisterAction::Write(self.number(argument)),
            "cas" => {
                let (expected, new) = pair(argument, "[expected new]")?;
                match (self.number(expected), self.number(new)) {
                    (expected, _) if output == Some(&Value::Bool(false)) => {
                        RegisterAction::Lacks(expected)
                    }
                    (expected, new) if expected == new => RegisterAction::Holds(expected),
                    (expected, new) => RegisterAction::Swap(expected, new),
                }
            }
            _ => return unknown(function, "read, write and cas"),
        };
        Ok((key.clone(), action))
    }

    fn initial_state(&self) -> u32 {
        self.initial
    }

    #[inline]
    fn step(&self, state: &u32, action: &RegisterAction) -> Option<u32> {
        match *action {
            RegisterAction::Holds(value) => (*state == value).then_some(*state),
            RegisterAction::Lacks(value) => (*state != value).then_some(*state),
            RegisterAction::Write(value) => Some(value),
            RegisterAction::Swap(expected, new) => (*state == expected).then_some(new),
        }
    }

    #[inline]
    fn is_read(&self, action: &RegisterAction) -> bool {
        matches!(action, RegisterAction::Holds(_) | RegisterAction::Lacks(_))
    }

    /// Values that nothing is compared with all become one, so their writes are interchangeable.
    fn prepare(&mut self, actions: &mut [RegisterAction]) {
        use RegisterAction::{Holds, Lacks, Swap, Write};
        let compared = actions.iter().filter_map(|action| match *action {
            Holds(value) | Lacks(value) | Swap(value, _) => Some(value),
            Write(_) => None,
        });
        let compared: FxHashSet<u32> = compared.collect();
        for action in actions {
            if let Write(value) | Swap(_, value) = action
                && !compared.contains(value)
            {
                *value = Self::UNSEEN;
            }
        }
    }

    fn decide(&self, actions: &[RegisterAction], intervals: &[Interval]) -> Decision {
        unique_writes::decide(self.initial, actions, intervals)
    }
}

/// Strings that start empty, with `get`, `put` and `append`.
#[derive(Default)]
pub struct KeyValue {
    /// What was read of the current key, in order and without repeats.
    reads: Vec<Arc<str>>,
    initial: Arc<str>,
}

/// An operation on a string.
#[derive(PartialEq, Eq, Hash)]
pub enum TextAction {
    /// What it returned, and where that is in the sorted reads.
    Get(Arc<str>, usize),
    Put(Arc<str>),
    Append(Arc<str>),
}

/// A string matters only as the start of something that was read. So it is kept as its length and
/// the first such read, and all strings that start no read are one state.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Prefix {
    first_read: usize,
    length: usize,
}

impl KeyValue {
    const UNSEEN: Prefix = Prefix {
        first_read: usize::MAX,
        length: 0,
    };

    /// Strings that start as `text` instead of empty.
    pub fn with_initial_value(text: &str) -> KeyValue {
        KeyValue {
            reads: Vec::new(),
            initial: text.into(),
        }
    }

    fn append(&self, prefix: Prefix, text: &str) -> Prefix {
        let Prefix { first_read, length } = prefix;
        let Some(first) = self.reads.get(first_read) else {
            return Self::UNSEEN;
        };
        let (start, text) = (&first.as_bytes()[..length], text.as_bytes());
        let longer = |first_read| Prefix {
            first_read,
            length: length + text.len(),
        };
        if first.as_bytes()[length..].starts_with(text) {
            return longer(first_read);
        }
        let later = &self.reads[first_read..];
        let skipped = later.partition_point(|read| {
            read.as_bytes()
                .strip_prefix(start)
                .is_some_and(|rest| rest < text)
        });
        match later
            .get(skipped)
            .and_then(|read| read.as_bytes().strip_prefix(start))
        {
            Some(rest) if rest.starts_with(text) => longer(first_read + skipped),
            _ => Self::UNSEEN,
        }
    }
}

impl Model for KeyValue {
    const NAME: &str = "kv";
    type State = Prefix;
    type Action = TextAction;

    fn parse(
        &mut self,
        function: &str,
        input: &Value,
        output: Option<&Value>,
    ) -> Result<(Value, TextAction), String> {
        let text = |value: &Value| match value {
            Value::Text(text) => Ok(Arc::clone(text)),
            Value::Nil if function == "get" => Ok("".into()),
            _ => Err(format!("expected a string, not {}", quote(value))),
        };
        let (key, argument) = keyed(input)?;
        let action = match function {
            "get" => TextAction::Get(text(keyed(output.unwrap_or(input))?.1)?, 0),
            "put" => TextAction::Put(text(argument)?),
            "append" => TextAction::Append(text(argument)?),
            _ => return unknown(function, "get, put and append"),
        };
        Ok((key.clone(), action))
    }

    fn initial_state(&self) -> Prefix {
        self.append(Prefix::default(), &self.initial)
    }

    #[inline]
    fn step(&self, state: &Prefix, action: &TextAction) -> Option<Prefix> {
        match action {
            TextAction::Get(text, place) => {
                (state.first_read == *place && state.length == text.len()).then_some(*state)
            }
            TextAction::Put(text) => Some(self.append(Prefix::default(), text)),
            TextAction::Append(text) => Some(self.append(*state, text)),
        }
    }

    #[inline]
    fn is_read(&self, action: &TextAction) -> bool {
        matches!(action, TextAction::Get(..))
    }

    fn prepare(&mut self, actions: &mut [TextAction]) {
        let reads = actions.iter_mut().filter_map(|action| match action {
            TextAction::Get(text, place) => Some((&*text, place)),
            _ => None,
        });
        let mut reads: Vec<_> = reads.collect();
        reads.sort_by_key(|(text, _)| *text);
        self.reads.clear();
        for (text, place) in reads {
            if self.reads.last() != Some(text) {
                self.reads.push(Arc::clone(text));
            }
            *place = self.reads.len() - 1;
        }
    }
}

/// Locks that start free, with `acquire` and `release`.
#[derive(Default)]
pub struct Mutex;

impl Model for Mutex {
    const NAME: &str = "mutex";
    /// Whether it is held.
    type State = bool;
    /// Whether it is held afterwards.
    type Action = bool;

    fn parse(
        &mut self,
        function: &str,
        input: &Value,
        _: Option<&Value>,
    ) -> Result<(Value, bool), String> {
        match function {
            "acquire" | "release" => Ok((keyed(input)?.0.clone(), function == "acquire")),
            _ => unknown(function, "acquire and release"),
        }
    }

    #[inline]
    fn step(&self, held: &bool, acquires: &bool) -> Option<bool> {
        (held != acquires).then_some(*acquires)
    }
}
