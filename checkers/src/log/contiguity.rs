//! The invariant that lets a compare-and-set find the head by looking at two rows.

use seedfall_contract::{Checker, History, Observed, Verdict, Violation};

use super::table::{Row, Table, entries};
use super::witness::{doer, edit, numbers};
use crate::metadata::checker_metadata;

/// After every commit and recovery, a shard's entries have consecutive numbers.
#[derive(Default)]
pub struct Contiguity {
    table: Table,
    checked_count: u64,
}

impl Checker for Contiguity {
    checker_metadata!(
        "log-contiguous",
        WhiteBox,
        "After every commit, the entries of a log's shard have consecutive numbers"
    );

    fn observe(&mut self, event: &Observed) -> Result<(), Violation> {
        for change in self.table.see(event) {
            self.checked_count += 1;
            let rows = self.table.rows(change.shard);
            let start = |number: i64| rows.partition_point(|row| row.number < number);
            let is_repeated = |row: &Row| {
                (rows.get(start(row.number) + 1)).is_some_and(|next| next.number == row.number)
            };
            // With no number twice, the two ends and the count tell whether any is missing.
            let count = rows.len() - start(0);
            let has_gap = (rows.get(start(0)).zip(rows.back()))
                .is_some_and(|(first, last)| last.number - first.number >= count as i64);
            let (kind, fault) = match entries(&change.added).iter().any(is_repeated) {
                true => ("number-repeated", "a number twice"),
                false if has_gap => ("gap", "a gap"),
                false => continue,
            };
            let summary = format!("shard {} has {fault}: rows {}", change.shard, numbers(rows));
            let violation = Violation::new(kind, summary);
            return Err(violation.with_detail(format!("{} {}", doer(&change), edit(&change))));
        }
        Ok(())
    }

    fn finish(&mut self, _: &History) -> Verdict {
        self.table.unreadable().unwrap_or(Verdict::Held {
            judged: self.checked_count,
            unit: "commits",
        })
    }
}
