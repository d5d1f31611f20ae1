//! Porcupine's etcd and kv histories. Both searches start from the same parsed operations.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use porcupine_rs::Operation;
use seedfall::checkers::linearizability::{CasRegister, KeyValue, Linearizability, Model};
use seedfall::checkers::recorded::{self, Subject};
use seedfall::checkers::{Budget, Finding, Interval};
use seedfall::contract::Value;

use crate::timing::best_of;

/// An operation that did not fail, with its values in the form that seedfall's models take.
#[derive(Clone, Debug)]
struct Call {
    interval: Interval,
    function: String,
    input: Value,
    output: Option<Value>,
}

/// A line's process, type, function and `[key value]`.
type Line = (String, String, String, Value);

pub fn report(rounds: u64, files: &[PathBuf]) {
    let read =
        |path| std::fs::read_to_string(path).unwrap_or_else(|cause| panic!("{path:?}: {cause}"));
    let (kv, etcd): (Vec<_>, Vec<_>) = files
        .iter()
        .map(read)
        .filter(|it| !it.is_empty())
        .partition(|it| it.starts_with('{'));
    compare::<CasRegister, Register>(rounds, "etcd", &etcd, Subject::CasRegister, etcd_line);
    compare::<KeyValue, Strings>(rounds, "kv", &kv, Subject::KeyValue, kv_line);
}

fn compare<Ours: Model, Theirs: Peer>(
    rounds: u64,
    name: &str,
    texts: &[String],
    subject: Subject,
    parse: fn(&str) -> Line,
) {
    if texts.is_empty() {
        return println!("{name}: no histories were given");
    }
    let histories: Vec<_> = texts.iter().map(|text| calls(text, parse)).collect();
    let peers: Vec<Vec<_>> = histories
        .iter()
        .map(|calls| calls.iter().map(Theirs::operation).collect())
        .collect();
    let budget = || Budget::time(Duration::from_secs(600));
    let is_valid = |finding| matches!(finding, Finding::Valid(_));
    let search = |calls: &Vec<Call>| {
        let mut check = Linearizability::new(Ours::default());
        for call in calls {
            check
                .add(
                    call.interval,
                    &call.function,
                    &call.input,
                    call.output.as_ref(),
                )
                .unwrap();
        }
        is_valid(check.finish(budget()))
    };
    let whole = |text: &String| is_valid(recorded::check(text, subject, budget()).unwrap().finding);
    let [ours, with_reading, theirs] = best_of::<Vec<bool>, 3>(
        rounds,
        [
            &|_| histories.iter().map(search).collect(),
            &|_| texts.iter().map(whole).collect(),
            &|_| {
                peers
                    .iter()
                    .map(|it| porcupine_rs::check_operations(it))
                    .collect()
            },
        ],
    );
    assert!(
        ours.work == theirs.work && ours.work == with_reading.work,
        "the verdicts differ"
    );
    let [ours, with_reading, theirs] = [ours, with_reading, theirs].map(|it| it.seconds * 1000.0);
    println!(
        "{name}, {} histories: porcupine-rs {theirs:.1} CPU ms, seedfall {ours:.1} ({:.1}x), or {with_reading:.1} from the text ({:.1}x)",
        texts.len(),
        theirs / ours,
        theirs / with_reading,
    );
}

fn calls(text: &str, parse: fn(&str) -> Line) -> Vec<Call> {
    let (mut open, mut calls) = (BTreeMap::new(), Vec::new());
    for (id, (process, kind, function, value)) in text
        .lines()
        .filter(|it| !it.is_empty())
        .map(parse)
        .enumerate()
    {
        let interval = Interval {
            id,
            invoked: id as u64,
            completed: u32::MAX.into(),
        };
        if kind == "invoke" {
            calls.extend(open.insert(
                process,
                Call {
                    interval,
                    function,
                    input: value,
                    output: None,
                },
            ));
        } else if kind != "info"
            && let Some(mut call) = open.remove(&process)
            && kind == "ok"
        {
            (call.interval.completed, call.output) = (id as u64, Some(value));
            calls.push(call);
        }
    }
    calls.extend(open.into_values());
    calls.retain(|call| call.output.is_some() || !matches!(&*call.function, "read" | "get"));
    calls
}

/// `INFO jepsen.util - 2 :invoke :cas [1 4]`
fn etcd_line(line: &str) -> Line {
    let words: Vec<_> = line
        .split([' ', '\t', ':', '[', ']'])
        .filter(|it| !it.is_empty())
        .skip(3)
        .collect();
    let number = |word: &&str| Value::from(word.parse::<i64>().ok());
    let value = match &words[3..] {
        [one] => number(one),
        two => Value::list(two.iter().map(number)),
    };
    (
        words[0].into(),
        words[1].into(),
        words[2].into(),
        Value::list([Value::Nil, value]),
    )
}

/// `{:process 0, :type :ok, :f :get, :key "7", :value "x"}`
fn kv_line(line: &str) -> Line {
    let field = |place| {
        let (_, value) = line
            .split(", ")
            .nth(place)
            .and_then(|it| it.split_once(' '))
            .unwrap();
        value.trim_matches([':', '"', '}'])
    };
    (
        field(0).into(),
        field(1).into(),
        field(2).into(),
        Value::list([field(3), field(4)]),
    )
}

trait Peer: porcupine_rs::Model {
    fn action(function: &str, key: &Value, value: &Value, is_known: bool) -> Self::Op;

    fn operation(call: &Call) -> Operation<Self> {
        let pair = call
            .output
            .as_ref()
            .unwrap_or(&call.input)
            .as_list()
            .unwrap();
        Operation {
            client_id: None,
            call_time: call.interval.invoked as i64,
            return_time: call.interval.completed as i64,
            op: Self::action(&call.function, &pair[0], &pair[1], call.output.is_some()),
            metadata: None,
        }
    }
}

#[derive(Clone)]
struct Register;

#[derive(Clone, Debug)]
enum RegisterAction {
    Read(Option<i64>),
    Write(Option<i64>),
    Swap {
        expected: i64,
        new: i64,
        is_known: bool,
    },
}

impl Peer for Register {
    fn action(function: &str, _: &Value, value: &Value, is_known: bool) -> RegisterAction {
        match (function, value.as_ints()) {
            ("cas", Some([expected, new])) => RegisterAction::Swap {
                expected,
                new,
                is_known,
            },
            ("read", _) => RegisterAction::Read(value.as_int()),
            _ => RegisterAction::Write(value.as_int()),
        }
    }
}

impl porcupine_rs::Model for Register {
    type State = Option<i64>;
    type Op = RegisterAction;
    type Metadata = ();

    fn init() -> Option<i64> {
        None
    }

    fn step(state: &Option<i64>, action: &RegisterAction) -> (bool, Option<i64>) {
        match *action {
            RegisterAction::Read(value) => (value == *state, *state),
            RegisterAction::Write(value) => (true, value),
            RegisterAction::Swap { expected, new, .. } if *state == Some(expected) => {
                (true, Some(new))
            }
            RegisterAction::Swap { is_known, .. } => (!is_known, *state),
        }
    }
}

#[derive(Clone)]
struct Strings;

#[derive(Clone, Debug)]
enum TextAction {
    Get(String),
    Put(String),
    Append(String),
}

impl Peer for Strings {
    fn action(function: &str, key: &Value, value: &Value, _: bool) -> (Value, TextAction) {
        let action = match function {
            "get" => TextAction::Get,
            "put" => TextAction::Put,
            _ => TextAction::Append,
        };
        (key.clone(), action(value.as_text().unwrap().to_owned()))
    }
}

impl porcupine_rs::Model for Strings {
    type State = String;
    type Op = (Value, TextAction);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        history
            .iter()
            .for_each(|it| by_key.entry(&it.op.0).or_default().push(it.clone()));
        by_key.into_values().collect()
    }

    fn init() -> String {
        String::new()
    }

    fn step(state: &String, (_, action): &Self::Op) -> (bool, String) {
        match action {
            TextAction::Get(text) if text == state => (true, state.clone()),
            TextAction::Get(_) => (false, String::new()),
            TextAction::Put(text) => (true, text.clone()),
            TextAction::Append(text) => (true, [state.as_str(), text].concat()),
        }
    }
}
