//! The guarantee of a log whose shards have one writer each, which needs no search to check.
//!
//! A client's shard has its number. `append [_, value]` gives the number of the new entry,
//! `truncate` deletes all but the head, and `scan shard` gives every entry as `[number, value]`.

use std::collections::BTreeMap;

use seedfall_contract::{
    Checker, History, Outcome, SettingError, Settings, Value, Verdict, Violation, Visibility,
};

/// Checks that a writer's acknowledged appends are numbered without a gap, and stay until truncated.
pub struct AppendsKept;

#[derive(Default)]
struct Shard {
    /// The number after the last that was acknowledged.
    next: i64,
    /// How many appends since then may have taken effect.
    doubtful: i64,
    /// The acknowledged entries that no truncate may have deleted, each with its operation.
    kept: Vec<([i64; 2], usize)>,
}

impl Shard {
    fn may_have_next(&self, next: i64) -> bool {
        (self.next..=self.next.saturating_add(self.doubtful)).contains(&next)
    }

    fn append(&mut self, entry @ [number, _]: [i64; 2], operation: usize) -> Result<(), Violation> {
        if !self.may_have_next(number) {
            let summary = format!("entry {number} was acknowledged when {} was due", self.next);
            return Err(Violation::new("append-out-of-turn", summary));
        }
        (self.next, self.doubtful) = (number + 1, 0);
        self.kept.push((entry, operation));
        Ok(())
    }

    fn truncate(&mut self) {
        let surely_the_head = self.kept.pop().filter(|_| self.doubtful == 0);
        self.kept.clear();
        self.kept.extend(surely_the_head);
    }

    fn scan(&self, found: &Value) -> Result<(), Violation> {
        let rows = found.as_list().unwrap_or_default();
        let entries: Vec<[i64; 2]> = rows.iter().filter_map(Value::as_ints).collect();
        if !entries.is_sorted_by(|a, b| a[0].checked_add(1) == Some(b[0])) {
            let summary = format!("a scan found a gap in {found}");
            return Err(Violation::new("gap-in-shard", summary));
        }
        let is_lost = |(entry, _): &&_| entries.binary_search(entry).is_err();
        if let Some((entry, operation)) = self.kept.iter().find(is_lost) {
            let summary = format!("{entry:?} was acknowledged, but a scan found {found}");
            return Err(Violation::new("append-lost", summary).involving(*operation));
        }
        if !self.may_have_next(entries.last().map_or(0, |it| it[0].saturating_add(1))) {
            let summary = format!("a scan found {found} when entry {} was due", self.next);
            return Err(Violation::new("wrong-head", summary));
        }
        Ok(())
    }
}

impl Checker for AppendsKept {
    fn name() -> &'static str {
        "appends-kept"
    }

    fn description() -> &'static str {
        "A shard's one writer gets numbers with no gap, and its entries stay until it truncates them"
    }

    fn visibility() -> Visibility {
        Visibility::BlackBox
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(AppendsKept)
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let (mut shards, mut judged) = (BTreeMap::<i64, Shard>::new(), 0);
        for (index, operation) in history.iter().enumerate() {
            let input = &operation.request.input;
            let number = input.as_int().unwrap_or(operation.client.number().into());
            let shard = shards.entry(number).or_default();
            let mut held = Ok(());
            match (&*operation.request.function, &operation.outcome) {
                (_, Outcome::Failed(_)) => {}
                ("append", Outcome::Ok(Value::Int(entry))) => {
                    let [_, value] = input.as_ints().unwrap_or_default();
                    held = shard.append([*entry, value], index);
                    judged += 1;
                }
                ("append", _) => shard.doubtful += 1,
                ("truncate", _) => shard.truncate(),
                ("scan", Outcome::Ok(found)) => held = shard.scan(found),
                _ => {}
            }
            if let Err(violation) = held {
                let end = operation.completed.unwrap_or(operation.invoked).time;
                let place = format!("op {index} of {} is on shard {number}", operation.client);
                return Verdict::Violated(
                    violation.with_detail(place).involving(index).with_time(end),
                );
            }
        }
        Verdict::Held {
            judged,
            unit: "appends",
        }
    }
}
