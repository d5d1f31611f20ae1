//! Short runs written by hand: one clean, and one for each way to go wrong.

use seedfall_contract::{
    Checker, HistoryPosition, NodeId, Observation, Observed, Operation, Outcome, Phase, Request,
    Settings, Time, Value, Verdict,
};

use super::{Contiguity, Refinement, ShardedLog};
use crate::linearizability::Linearizable;

const LOST: Outcome = Outcome::Unknown("connection lost");

/// A run on shard 0, in which entry `n` has the value `10 * n`.
#[derive(Default)]
struct Script {
    now: u64,
    history: Vec<Operation>,
    seen: Vec<Observed>,
}

fn rows(numbers: &[i64]) -> Value {
    Value::list(numbers.iter().map(|it| Value::list([0, *it, 10 * it])))
}

fn ok(value: impl Into<Value>) -> Outcome {
    Outcome::Ok(value.into())
}

impl Script {
    /// A log with a marker and the entries 0 to 2.
    fn of_three() -> Script {
        let mut script = Script::default();
        script.recover(&[]);
        for (number, added) in [(0, &[-1, 0][..]), (1, &[1]), (2, &[2])] {
            let append = script.append(0, number);
            script.commit(0, &[], added).end(append, ok(true));
        }
        script
    }

    fn moment(&mut self) -> HistoryPosition {
        self.now += 1;
        HistoryPosition {
            order: self.now,
            time: Time(self.now),
        }
    }

    fn begin(&mut self, client: u16, function: &'static str, arguments: &[i64]) -> usize {
        let invoked = self.moment();
        self.history.push(Operation {
            client: NodeId::client(client),
            phase: Phase::Main,
            request: Request::new(function, Value::list([&[0], arguments].concat())),
            invoked,
            completed: None,
            outcome: LOST,
        });
        self.history.len() - 1
    }

    fn append(&mut self, client: u16, number: i64) -> usize {
        self.begin(client, "compare_and_set", &[number, 10 * number])
    }

    fn end(&mut self, id: usize, outcome: Outcome) -> &mut Script {
        self.history[id].completed = Some(self.moment());
        self.history[id].outcome = outcome;
        self
    }

    fn report(&mut self, kind: &'static str, fact: Value) -> &mut Script {
        let (time, node) = (self.moment().time, NodeId::server(0));
        let what = Observation::Custom(kind, fact);
        self.seen.push(Observed { time, node, what });
        self
    }

    fn commit(&mut self, client: i64, removed: &[i64], added: &[i64]) -> &mut Script {
        let fact = ["entries".into(), client.into(), rows(removed), rows(added)];
        self.report("rows-committed", Value::list(fact))
    }

    fn recover(&mut self, all: &[i64]) -> &mut Script {
        self.report("rows-recovered", Value::list(["entries".into(), rows(all)]))
    }

    fn judge<C: Checker>(&self) -> String {
        let mut checker = C::configure(&Settings::default()).unwrap();
        let early = self
            .seen
            .iter()
            .find_map(|event| checker.observe(event).err());
        match early.map_or_else(|| checker.finish(&self.history), Verdict::Violated) {
            Verdict::Held { .. } => "held".into(),
            Verdict::Violated(violation) => violation.kind.clone(),
            Verdict::Unknown(_) => "unknown".into(),
        }
    }

    /// What refinement, contiguity and linearizability find.
    fn verdicts(&self) -> [String; 3] {
        [
            self.judge::<Refinement>(),
            self.judge::<Contiguity>(),
            self.judge::<Linearizable<ShardedLog>>(),
        ]
    }
}

#[test]
fn a_read_may_see_any_state_while_it_runs_and_no_other() {
    for (head, expected) in [
        (2, ["held"; 3]),
        (3, ["held"; 3]),
        (1, ["wrong-result", "held", "stale-read"]),
        (4, ["wrong-result", "held", "not-linearizable"]),
    ] {
        let mut script = Script::of_three();
        let (read, append) = (script.begin(1, "head", &[]), script.append(0, 3));
        script.commit(0, &[], &[3]).end(append, ok(true));
        script.end(read, ok(Value::list([head, 10 * head])));
        assert_eq!(script.verdicts(), expected, "head {head}");
    }
}

#[test]
fn an_append_is_told_what_became_of_it() {
    for (commits, outcome, kind) in [
        (true, ok(true), "held"),
        (true, LOST, "held"),
        (false, LOST, "held"),
        (false, Outcome::Failed("deadlock"), "held"),
        (true, ok(false), "unclaimed-change"),
        (true, Outcome::Failed("deadlock"), "unclaimed-change"),
        (false, ok(true), "write-not-made"),
        (false, ok(false), "wrong-result"),
    ] {
        let mut script = Script::of_three();
        let append = script.append(1, 3);
        if commits {
            script.commit(1, &[], &[3]);
        }
        script.end(append, outcome.clone());
        assert_eq!(script.judge::<Refinement>(), kind, "{commits}, {outcome}");
    }
}

#[test]
fn of_two_appends_with_no_answer_one_may_win() {
    for (seen, expected) in [
        ([30, 30], true),
        ([31, 31], true),
        ([30, 31], false),
        ([0, 0], false),
    ] {
        let mut script = Script::of_three();
        for (client, value) in [(1, 30), (2, 31)] {
            script.begin(client, "compare_and_set", &[3, value]);
        }
        for value in seen {
            let read = script.begin(0, "head", &[]);
            script.end(read, ok(Value::list([3, value])));
        }
        let verdict = script.judge::<Linearizable<ShardedLog>>();
        assert_eq!(verdict == "held", expected, "{seen:?}: {verdict}");
    }
}

#[test]
fn a_truncate_removes_a_prefix_short_of_the_head_and_counts_it() {
    for (cut, removed, count, kinds) in [
        (2, &[0, 1][..], 2, ["held", "held"]),
        (2, &[-1, 0, 1], 2, ["held", "held"]),
        (3, &[], 0, ["held", "held"]),
        (2, &[0, 1], 1, ["unclaimed-change", "held"]),
        (2, &[0], 1, ["unclaimed-change", "held"]),
        (2, &[], 0, ["wrong-result", "held"]),
        (2, &[1], 1, ["gap", "gap"]),
        (3, &[0, 1, 2], 3, ["head-removed", "held"]),
    ] {
        let mut script = Script::of_three();
        let truncate = script.begin(1, "truncate", &[cut]);
        script.commit(1, removed, &[]).end(truncate, ok(count));
        assert_eq!(script.verdicts()[..2], kinds, "{cut}, {removed:?}, {count}");
    }
}

#[test]
fn a_number_is_written_once() {
    for (number, kinds) in [
        (0, ["fork", "gap", "not-linearizable"]),
        (1, ["fork", "held", "not-linearizable"]),
        (2, ["fork", "number-repeated", "not-linearizable"]),
        (4, ["gap", "gap", "not-linearizable"]),
    ] {
        let mut script = Script::of_three();
        let (late, truncate) = (script.append(1, number), script.begin(0, "truncate", &[2]));
        script.commit(0, &[0, 1], &[]).end(truncate, ok(2));
        script.commit(1, &[], &[number]).end(late, ok(true));
        assert_eq!(script.verdicts(), kinds, "entry {number}");
    }
}

#[test]
fn recovery_may_reveal_lost_answers_and_nothing_else() {
    for (recovered, kind) in [
        (&[-1, 0, 1, 2][..], "held"),
        (&[-1, 0, 1, 2, 3], "held"),
        (&[-1, 2, 3], "held"),
        (&[-1, 1, 2], "wrong-recovery"),
        (&[-1, 0, 1, 2, 3, 4], "wrong-recovery"),
        (&[-1, 0, 1], "wrong-recovery"),
    ] {
        let mut script = Script::of_three();
        let (append, truncate) = (script.append(1, 3), script.begin(2, "truncate", &[2]));
        script.end(append, LOST).end(truncate, LOST);
        script.recover(recovered);
        assert_eq!(script.judge::<Refinement>(), kind, "{recovered:?}");
    }
}

#[test]
fn rows_that_cannot_be_read_are_no_pass() {
    let mut unwatched = Script::of_three();
    unwatched.seen.clear();
    let (mut misshapen, mut two_tables) = (Script::of_three(), Script::of_three());
    let text = Value::list([Value::list(["a", "b", "c"])]);
    misshapen.report("rows-recovered", Value::list(["entries".into(), text]));
    two_tables.report("rows-recovered", Value::list(["other".into(), rows(&[])]));
    for script in [unwatched, misshapen, two_tables] {
        assert_eq!(script.verdicts(), ["unknown", "unknown", "held"]);
    }
}
