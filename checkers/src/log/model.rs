//! The abstract log: what each operation does and answers when it runs alone.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use seedfall_contract::Value;

use crate::finding::quote;
use crate::linearizability::Model;

/// An operation on one shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Head,
    Scan { from: i64, limit: i64 },
    CompareAndSet { number: i64, value: i64 },
    Truncate { cut: i64 },
}

/// A shard's entries, which are numbered from `first` on.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    pub first: i64,
    pub values: &'a [i64],
}

/// What a call does to a shard.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    Append(i64),
    /// So many of the oldest entries, and at least one.
    Remove(usize),
}

impl Call {
    /// The shard and the call of a request, unless it touches no log.
    pub fn parse(function: &str, input: &Value) -> Result<Option<(i64, Call)>, String> {
        let arguments = match input.as_list() {
            Some([inner @ Value::List(_), ..]) => inner,
            _ => input,
        };
        let call = match function {
            "upgrade" => return Ok(None),
            "head" => arguments.as_ints().map(|[shard]| (shard, Call::Head)),
            "scan" => (arguments.as_ints())
                .map(|[shard, from, limit]| (shard, Call::Scan { from, limit })),
            "compare_and_set" => (arguments.as_ints())
                .map(|[shard, number, value]| (shard, Call::CompareAndSet { number, value })),
            "truncate" => (arguments.as_ints()).map(|[shard, cut]| (shard, Call::Truncate { cut })),
            _ => None,
        };
        let refusal = || format!("a log has no `{} {}`", quote(function), quote(input));
        call.map(Some).ok_or_else(refusal)
    }

    pub fn effect(self, log: Entries) -> Effect {
        match self {
            Call::CompareAndSet { number, value } if number == log.next() => Effect::Append(value),
            Call::Truncate { cut } if log.first < cut && cut < log.next() => {
                Effect::Remove((cut - log.first) as usize)
            }
            _ => Effect::Nothing,
        }
    }

    pub fn answer(self, log: Entries) -> Value {
        let from = |number: i64| {
            let skipped = number.clamp(log.first, log.next()) - log.first;
            let entries = (log.first + skipped..).zip(&log.values[skipped as usize..]);
            entries.map(|(number, value)| Value::list([number, *value]))
        };
        match (self, self.effect(log)) {
            (Call::Head, _) => from(log.next() - 1).next().into(),
            (Call::Scan { from: start, limit }, _) => {
                Value::list(from(start).take(limit.max(0) as usize))
            }
            (Call::CompareAndSet { .. }, effect) => (effect != Effect::Nothing).into(),
            (Call::Truncate { .. }, Effect::Remove(count)) => Value::Int(count as i64),
            (Call::Truncate { .. }, _) => Value::Int(0),
        }
    }
}

impl Entries<'_> {
    /// The number that the next entry must have.
    pub fn next(self) -> i64 {
        self.first + self.values.len() as i64
    }
}

/// The model of a log, whose shards are checked apart.
#[derive(Default)]
pub struct ShardedLog;

impl Model for ShardedLog {
    const NAME: &str = "log-linearizable";
    const DESCRIPTION: &str =
        "Every head, scan, compare-and-set and truncate of a log takes effect at one instant";
    /// The number of the first entry, and the values.
    type State = (i64, Rc<[i64]>);
    /// The call, unless it touches no log, and its result if that is known.
    type Action = (Option<Call>, Option<Value>);

    fn parse(
        &mut self,
        function: &str,
        input: &Value,
        output: Option<&Value>,
    ) -> Result<(Value, Self::Action), String> {
        let (shard, call) = Call::parse(function, input)?.unzip();
        Ok((shard.into(), (call, output.cloned())))
    }

    fn step(&self, state: &Self::State, (call, output): &Self::Action) -> Option<Self::State> {
        let (first, values) = (state.0, &*state.1);
        let Some(call) = call else {
            return Some(state.clone());
        };
        let log = Entries { first, values };
        if output.as_ref().is_some_and(|it| *it != call.answer(log)) {
            return None;
        }
        Some(match call.effect(log) {
            Effect::Nothing => state.clone(),
            Effect::Append(value) => (first, values.iter().copied().chain([value]).collect()),
            Effect::Remove(count) => (first + count as i64, values[count..].into()),
        })
    }

    fn is_read(&self, (call, output): &Self::Action) -> bool {
        match call {
            Some(Call::CompareAndSet { .. }) => *output == Some(Value::Bool(false)),
            Some(Call::Truncate { .. }) => *output == Some(Value::Int(0)),
            _ => true,
        }
    }

    /// A number is written once. So an append with no answer did nothing if another value is known
    /// to have had its number, and if none is known its value does not matter.
    fn prepare(&mut self, actions: &mut [Self::Action]) {
        let mut known = FxHashMap::default();
        for action in &*actions {
            let entries = match action {
                (Some(Call::CompareAndSet { number, value }), Some(Value::Bool(true))) => {
                    known.insert(*number, *value);
                    continue;
                }
                (Some(Call::Head), Some(entry)) => std::slice::from_ref(entry),
                (Some(Call::Scan { .. }), Some(Value::List(entries))) => entries,
                _ => continue,
            };
            let entries = entries.iter().filter_map(Value::as_ints);
            known.extend(entries.map(|[number, value]| (number, value)));
        }
        for (call, _) in actions.iter_mut().filter(|(_, output)| output.is_none()) {
            if let Some(Call::CompareAndSet { number, value }) = call {
                match known.get(number) {
                    None => *value = 0,
                    Some(winner) if winner == value => {}
                    Some(_) => *call = None,
                }
            }
        }
    }
}
