//! Tells what happened to a shard while one operation ran, with its rows after each step.

use std::collections::VecDeque;

use seedfall_contract::{History, Time, Violation};

use super::model::Call;
use super::table::{Change, Row};

/// The most steps that a witness lists, and the most runs of numbers in one set.
const MAX_LISTED: usize = 7;

/// The numbers of some rows, which are in order: `{-1, 3..7}`.
pub fn numbers<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
    let numbers: Vec<_> = rows.into_iter().map(|row| row.number).collect();
    let runs = numbers.chunk_by(|a, b| *a >= 0 && a.checked_add(1) == Some(*b));
    let mut runs: Vec<_> = (runs.take(MAX_LISTED + 1))
        .map(|run| match run {
            [first, .., last] => format!("{first}..{last}"),
            _ => run[0].to_string(),
        })
        .collect();
    if let Some(rest) = runs.get_mut(MAX_LISTED) {
        *rest = "...".into();
    }
    format!("{{{}}}", runs.join(", "))
}

/// Who made a change.
pub fn doer(change: &Change) -> String {
    (change.client).map_or("recovery".into(), |client| client.to_string())
}

/// What a change did.
pub fn edit(change: &Change) -> String {
    let parts = [("removed", &change.removed), ("added", &change.added)].into_iter();
    let parts: Vec<_> = (parts.filter(|(_, rows)| !rows.is_empty()))
        .map(|(verb, rows)| format!("{verb} {}", numbers(rows)))
        .collect();
    parts.join(" and ")
}

pub struct Story<'a> {
    pub history: &'a History,
    pub changes: &'a [Change],
    /// The operation that made each change, as far as that is known.
    authors: Vec<Option<usize>>,
}

impl<'a> Story<'a> {
    pub fn new(history: &'a History, changes: &'a [Change]) -> Story<'a> {
        Story {
            history,
            changes,
            authors: vec![None; changes.len()],
        }
    }

    pub fn credit(&mut self, change: usize, operation: usize) {
        self.authors[change] = Some(operation);
    }

    /// Adds the steps from the start of the culprit up to a change that should not have been.
    pub fn of_change(
        &mut self,
        violation: Violation,
        place: usize,
        culprit: Option<usize>,
    ) -> Violation {
        self.authors[place] = culprit;
        self.tell(violation, self.changes[place].shard, culprit, place + 1)
    }

    /// Adds the steps from the start of an operation to its end.
    pub fn of_result(&self, violation: Violation, shard: i64, operation: usize) -> Violation {
        let until = violation.time.unwrap_or(Time(u64::MAX));
        let count = self.changes.partition_point(|it| it.time <= until);
        self.tell(violation, shard, Some(operation), count)
    }

    fn name(&self, id: usize) -> String {
        let operation = &self.history[id];
        let request = &operation.request;
        let call = match Call::parse(&request.function, &request.input) {
            Ok(Some((_, Call::CompareAndSet { number, .. }))) => format!(" of entry {number}"),
            Ok(Some((_, Call::Truncate { cut }))) => format!(" below {cut}"),
            Ok(Some((_, Call::Scan { from, limit }))) => format!(" of {limit} from {from}"),
            _ => String::new(),
        };
        let (client, function) = (operation.client, &request.function);
        format!("op {id} of {client}, {function}{call},")
    }

    /// Tells of a shard up to so many changes, from the start of the culprit or else the last.
    fn tell(
        &self,
        mut violation: Violation,
        shard: i64,
        culprit: Option<usize>,
        count: usize,
    ) -> Violation {
        let start = culprit.map(|id| self.history[id].invoked.time);
        let own =
            (self.changes[..count].iter().zip(&self.authors)).filter(|it| it.0.shard == shard);
        let own: Vec<_> = own.collect();
        let earlier = match start {
            Some(start) => own.partition_point(|(change, _)| change.time < start),
            None => own.len() - 1,
        };
        let mut rows = VecDeque::new();
        own[..earlier].iter().for_each(|it| it.0.apply(&mut rows));
        let rows_then = numbers(&rows);
        violation = match culprit.zip(start) {
            Some((id, start)) => violation
                .with_detail(format!(
                    "{start} {} began on rows {rows_then}",
                    self.name(id)
                ))
                .with_node(self.history[id].client)
                .involving(id),
            None => violation.with_detail(format!("the rows were {rows_then}")),
        };
        let unlisted = (own.len() - earlier).saturating_sub(MAX_LISTED);
        if unlisted > 0 {
            violation = violation.with_detail(format!("{unlisted} steps later:"));
        }
        for (nth, (change, author)) in own[earlier..].iter().enumerate() {
            change.apply(&mut rows);
            if nth >= unlisted {
                let who = author.filter(|_| change.client.is_some());
                let who = who.map_or_else(|| doer(change), |id| self.name(id));
                let (time, edit, rows) = (change.time, edit(change), numbers(&rows));
                violation = violation
                    .with_detail(format!("{time} {who} {edit}: rows {rows}"))
                    .with_evidence_at(time);
            }
        }
        violation
    }
}
