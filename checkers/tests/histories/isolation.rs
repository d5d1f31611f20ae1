//! The graph agrees with running the transactions in every order, from every snapshot.

use proptest::prelude::*;
use seedfall_checkers::isolation::{Base, Datatype, Level, Order, TransactionStatus, Transactions};
use seedfall_checkers::{Finding, Interval};
use seedfall_contract::Value;

use crate::{budget, seeded};

const KEYS: usize = 3;

/// Every write so far to each key. A register shows only the last.
type State = [Vec<i64>; KEYS];

#[derive(Clone, Debug)]
enum Step {
    Read(usize, Vec<i64>),
    Write(usize, i64),
}

#[derive(Clone, Debug)]
struct Transaction {
    interval: Interval,
    process: usize,
    status: TransactionStatus,
    steps: Vec<Step>,
}

impl Transaction {
    fn writes(&self) -> impl Iterator<Item = (usize, i64)> {
        self.steps.iter().filter_map(|step| match step {
            Step::Write(key, value) => Some((*key, *value)),
            Step::Read(..) => None,
        })
    }

    fn must_precede(&self, other: &Transaction, order: Order) -> bool {
        let is_related =
            order == Order::RealTime || (order == Order::Process && self.process == other.process);
        is_related
            && self.status == TransactionStatus::Committed
            && self.interval.completed < other.interval.invoked
    }
}

/// Tries every order of commits, as the definitions of the levels allow.
struct Oracle {
    datatype: Datatype,
    level: Level,
}

impl Oracle {
    fn allows<'a>(
        &self,
        done: &mut Vec<&'a Transaction>,
        states: &mut Vec<State>,
        left: &[&'a Transaction],
    ) -> bool {
        left.iter()
            .all(|it| it.status != TransactionStatus::Committed)
            || left.iter().any(|next| {
                let waits = left
                    .iter()
                    .any(|it| it.must_precede(next, self.level.order));
                if waits
                    || next.status == TransactionStatus::Aborted
                    || !self.may_commit(done, states, next)
                {
                    return false;
                }
                let (mut state, mut rest) = (states[done.len()].clone(), left.to_vec());
                next.writes()
                    .for_each(|(key, value)| state[key].push(value));
                rest.retain(|it| it.interval.id != next.interval.id);
                done.push(next);
                states.push(state);
                let allowed = self.allows(done, states, &rest);
                done.pop();
                states.pop();
                allowed
            })
    }

    fn may_commit(&self, done: &[&Transaction], states: &[State], next: &Transaction) -> bool {
        let is_needed = |it: &&Transaction| {
            it.must_precede(next, self.level.order)
                || it
                    .writes()
                    .any(|(key, _)| next.writes().any(|(ours, _)| key == ours))
        };
        let oldest = done
            .iter()
            .rposition(is_needed)
            .map_or(0, |place| place + 1);
        match self.level.base {
            _ if next.status == TransactionStatus::Unknown => true,
            Base::ReadUncommitted | Base::ReadCommitted => self.reads_fit(next, states),
            Base::SnapshotIsolation => states[oldest..]
                .chunks(1)
                .any(|state| self.reads_fit(next, state)),
            Base::RepeatableRead | Base::Serializable => {
                self.reads_fit(next, &states[done.len()..])
            }
        }
    }

    /// Each read sees one of the states, or the last and its own writes if there are any.
    fn reads_fit(&self, transaction: &Transaction, states: &[State]) -> bool {
        let mut own = State::default();
        transaction.steps.iter().all(|step| match step {
            Step::Write(key, value) => {
                own[*key].push(*value);
                true
            }
            Step::Read(key, seen) => {
                let oldest = if own[*key].is_empty() {
                    0
                } else {
                    states.len() - 1
                };
                let shows =
                    |state: &State| shown(self.datatype, &[&state[*key][..], &own[*key]].concat());
                states[oldest..]
                    .iter()
                    .any(|state| shows(state) == shown(self.datatype, seen))
            }
        })
    }
}

fn shown(datatype: Datatype, writes: &[i64]) -> Value {
    match datatype {
        Datatype::List => Value::list(writes.iter().copied()),
        Datatype::Register => writes.last().copied().into(),
    }
}

/// Transactions that a careless database ran in turn: from old snapshots, keeping or dropping writes
/// against their fate, and now and then garbling a read.
fn histories() -> impl Strategy<Value = Vec<Transaction>> {
    let steps = proptest::collection::vec((0..KEYS, any::<bool>(), 0..100_usize), 1..4);
    let status = prop_oneof![8 => Just(TransactionStatus::Committed), 1 => Just(TransactionStatus::Aborted), 1 => Just(TransactionStatus::Unknown)];
    let transaction = (
        steps,
        status,
        proptest::bool::weighted(0.1),
        0..5_usize,
        0..3_usize,
        [0..5_u64, 0..4_u64],
    );
    proptest::collection::vec(transaction, 2..8).prop_map(|plan| {
        let (mut states, mut history) = (vec![State::default()], Vec::<Transaction>::new());
        for (id, (planned, status, is_contrary, lag, mut process, [start, length])) in
            plan.into_iter().enumerate()
        {
            let (mut view, mut after) = (
                states[id.saturating_sub(lag.saturating_sub(1))].clone(),
                states[id].clone(),
            );
            let mut steps = Vec::new();
            for (value, (key, is_write, noise)) in (10 * id as i64..).zip(planned) {
                if is_write {
                    view[key].push(value);
                    after[key].push(value);
                }
                let mut seen = view[key].clone();
                match noise {
                    0 => seen.reverse(),
                    1 => _ = seen.pop(),
                    2 => seen.push(value + 1),
                    3 => seen.extend(seen.first().copied()),
                    4 if !seen.is_empty() => _ = seen.remove(0),
                    5..10 => seen = after[key].clone(),
                    _ => {}
                }
                steps.push(if is_write {
                    Step::Write(key, value)
                } else {
                    Step::Read(key, seen)
                });
            }
            states.push(if (status == TransactionStatus::Aborted) == is_contrary {
                after
            } else {
                states[id].clone()
            });
            let invoked = 100 * (id as u64 + start) + id as u64;
            let interval = Interval {
                id,
                invoked,
                completed: invoked + 100 * length + 50,
            };
            let overlaps = |it: &Transaction| {
                it.interval.invoked < interval.completed && invoked < it.interval.completed
            };
            if history
                .iter()
                .any(|it| it.process == process && overlaps(it))
            {
                process = 10 + id;
            }
            history.push(Transaction {
                interval,
                process,
                status,
                steps,
            });
        }
        history
    })
}

fn gather(datatype: Datatype, history: &[Transaction]) -> Transactions {
    let write = if datatype == Datatype::List {
        "append"
    } else {
        "w"
    };
    let step = |step: &Step| match step {
        Step::Read(key, seen) => {
            Value::list(["r".into(), Value::Int(*key as i64), shown(datatype, seen)])
        }
        Step::Write(key, value) => {
            Value::list([write.into(), Value::Int(*key as i64), Value::Int(*value)])
        }
    };
    let mut all = Transactions::new(datatype);
    for it in history {
        let steps = Value::list(it.steps.iter().map(step));
        all.add(
            it.interval,
            &Value::Int(it.process as i64),
            it.status,
            &steps,
        )
        .unwrap();
    }
    all
}

/// Whether the documentation promises that nothing is missed.
fn is_complete(datatype: Datatype, base: Base, history: &[Transaction]) -> bool {
    let is_read = |(key, value)| {
        let committed = history
            .iter()
            .filter(|it| it.status == TransactionStatus::Committed);
        committed.flat_map(|it| &it.steps).any(
            |step| matches!(step, Step::Read(read, seen) if *read == key && seen.contains(&value)),
        )
    };
    let reads_first = |it: &Transaction| {
        let first = |key| {
            it.steps
                .iter()
                .find(|(Step::Read(at, _) | Step::Write(at, _))| *at == key)
        };
        it.status != TransactionStatus::Unknown
            && it
                .writes()
                .all(|(key, _)| matches!(first(key), Some(Step::Read(..))))
    };
    match (datatype, base) {
        (_, Base::ReadUncommitted) => false,
        (_, Base::ReadCommitted) | (Datatype::List, Base::RepeatableRead | Base::Serializable) => {
            true
        }
        (Datatype::List, _) => history.iter().flat_map(Transaction::writes).all(is_read),
        (Datatype::Register, _) => history.iter().all(reads_first),
    }
}

fn agrees(datatype: Datatype, history: &[Transaction]) -> Result<(), TestCaseError> {
    let all = gather(datatype, history);
    for (name, level) in Level::ALL {
        let left: Vec<_> = history.iter().collect();
        let allowed =
            Oracle { datatype, level }.allows(&mut Vec::new(), &mut vec![State::default()], &left);
        match all.check(level, budget()) {
            Finding::Valid(_) => prop_assert!(
                allowed || !is_complete(datatype, level.base, history),
                "a miss at {name}"
            ),
            Finding::Unknown(reason) => prop_assert!(false, "{reason}"),
            Finding::Invalid(anomalies) => {
                prop_assert!(!allowed, "a false alarm at {name}: {anomalies:?}");
                for edges in anomalies.iter().map(|it| &it.edges) {
                    let mut joints = edges.iter().zip(edges.iter().cycle().skip(1));
                    prop_assert!(
                        joints.all(|(edge, next)| edge.to == next.from && edge.from != edge.to)
                    );
                }
                let is_write_skew = anomalies.iter().any(|it| it.kind.starts_with("G2"));
                prop_assert!(level.base >= Base::RepeatableRead || !is_write_skew);
            }
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn lists_agree_with_brute_force(history in histories()) {
        agrees(Datatype::List, &history)?;
    }

    #[test]
    fn registers_agree_with_brute_force(history in histories()) {
        agrees(Datatype::Register, &history)?;
    }
}

/// The order of two writes is forced across more versions than one batch of the inference holds.
#[test]
fn a_stale_register_is_found_however_long_ago_it_was_overwritten() {
    let at = |id: usize, step| {
        let interval = Interval {
            id,
            invoked: 2 * id as u64,
            completed: 2 * id as u64 + 1,
        };
        Transaction {
            interval,
            process: 0,
            status: TransactionStatus::Committed,
            steps: vec![step],
        }
    };
    for (seen, is_valid) in [(2997, true), (0, false), (1500, false), (2994, false)] {
        let mut history: Vec<_> = (0..3000)
            .map(|id| at(id, Step::Write(id % KEYS, id as i64)))
            .collect();
        history.push(at(3000, Step::Read(0, vec![seen])));
        let all = gather(Datatype::Register, &history);
        for name in ["strong-session-snapshot-isolation", "strict-serializable"] {
            assert_eq!(
                all.check(crate::level(name), budget()) == Finding::Valid(3001),
                is_valid
            );
        }
        assert_eq!(
            all.check(crate::level("serializable"), budget()),
            Finding::Valid(3001)
        );
    }
}
