//! Each rule passes a history that keeps it, and names the one that breaks it.

use seedfall_contract::{
    Checker, HistoryPosition, Metrics, NodeId, Operation, Outcome, Phase, Request, Time, Value,
    Verdict,
};

use super::{ReadYourWrites, RevisionOrder, SharedRollback, StableReads};

const COMMITTED: Outcome = Outcome::Ok(Value::Int(1));
const FAILED: Outcome = Outcome::Failed("rolled back");
const UNKNOWN: Outcome = Outcome::Unknown("connection lost");

type Call = (Request, Outcome);

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn call(function: &'static str, input: &str, output: &str) -> Call {
    (
        Request::new(function, json(input)),
        Outcome::Ok(json(output)),
    )
}

fn write(id: i64, outcome: Outcome) -> Call {
    (Request::new("write", Value::list([id, 0])), outcome)
}

fn observe(output: &str) -> Call {
    call("observe", "null", output)
}

fn audit(ids: &str, writes: &str) -> Call {
    call("audit", "null", &format!("[{ids}, {writes}]"))
}

/// The verdict on calls that ran one after another, in a few words.
fn judge(checker: &mut impl Checker, calls: impl IntoIterator<Item = Call>) -> String {
    let moment = |order| HistoryPosition {
        order,
        time: Time(order),
    };
    let operation = |((request, outcome), place): (Call, u64)| Operation {
        client: NodeId::client(0),
        phase: Phase::Main,
        request,
        invoked: moment(place * 2),
        completed: Some(moment(place * 2 + 1)),
        outcome,
    };
    let history: Vec<_> = calls.into_iter().zip(0..).map(operation).collect();
    match checker.finish(&history) {
        Verdict::Held { judged, .. } => format!("held {judged}"),
        Verdict::Violated(violation) => violation.kind.clone(),
        Verdict::Unknown(_) => "unknown".to_owned(),
    }
}

#[test]
fn a_read_must_equal_the_final_state_at_its_revision() {
    const LATE: &str = "write-below-observed-revision";
    const VANISHED: &str = "observed-write-vanished";
    // The stamps of key 1 are out of order.
    let last = audit("[]", "[[1, 0, 10], [3, 0, 12], [2, 1, 14], [4, 1, 11]]");
    for (read, expected) in [
        ("[10, [1, null]]", "held 1"),
        ("[11, [1, 4]]", "held 1"),
        ("[99, [3, 4]]", "held 1"),
        ("[9, [null, null]]", "held 0"),
        ("[11, [null, 4]]", LATE),
        ("[12, [1, 4]]", LATE),
        ("[11, [3, 4]]", VANISHED),
        ("[12, [5, 4]]", VANISHED),
        ("[12, [3, 4, 6]]", VANISHED),
        (r#"["12:12:", [1, 4]]"#, "held 1"),
        (r#"["11:15:11,12", [1, 2]]"#, "held 1"),
        (r#"["11:15:11", [1, 2]]"#, LATE),
        (r#"["11:15:11,12", [3, 2]]"#, VANISHED),
        (r#"["soon", [1, 4]]"#, "unknown"),
        ("[11, [1]]", "unknown"),
    ] {
        let verdict = judge(&mut RevisionOrder::default(), [observe(read), last.clone()]);
        assert_eq!(verdict, expected, "{read}");
    }
}

#[test]
fn every_wrong_observation_is_counted() {
    let (mut checker, mut metrics) = (RevisionOrder::default(), Metrics::new());
    let reads = ["[2, [null, 2]]", "[2, [null, 2]]", "[2, [1, 2]]"].map(observe);
    let last = audit("[]", "[[1, 0, 1], [2, 1, 2]]");
    judge(&mut checker, reads.into_iter().chain([last]));
    checker.measure(&mut metrics);
    assert_eq!([metrics["violations"], metrics["observations"]], [2.0, 3.0]);
}

#[test]
fn nothing_is_judged_without_a_readable_audit() {
    let read = || observe("[1, [1]]");
    assert_eq!(judge(&mut RevisionOrder::default(), [read()]), "held 0");
    assert_eq!(judge(&mut SharedRollback, [write(1, COMMITTED)]), "held 0");
    let calls = [read(), audit("[1]", "[[1, 0, null]]")];
    assert_eq!(judge(&mut RevisionOrder::default(), calls), "unknown");
}

#[test]
fn a_committed_write_is_found_at_least_at_its_revision() {
    let at_least = |output| call("at-least", "[5, 0]", output);
    let resolve = |output| call("resolve", "5", output);
    for (outcome, question, expected) in [
        (COMMITTED, at_least("[7, [5]]"), "held 1"),
        (COMMITTED, at_least("[8, [6]]"), "held 1"),
        (COMMITTED, at_least("[6, [4]]"), "own-write-missed"),
        (UNKNOWN, at_least("[6, [null]]"), "own-write-missed"),
        (UNKNOWN, at_least("null"), "held 0"),
        (COMMITTED, at_least("null"), "committed-write-unresolved"),
        (COMMITTED, resolve("null"), "committed-write-unresolved"),
        (COMMITTED, resolve("7"), "held 0"),
        (COMMITTED, resolve("6"), "revision-excludes-write"),
        (COMMITTED, resolve(r#""7:9:7""#), "revision-excludes-write"),
    ] {
        let calls = [write(5, outcome), question, audit("[5]", "[[5, 0, 7]]")];
        assert_eq!(
            judge(&mut ReadYourWrites, calls.clone()),
            expected,
            "{calls:?}"
        );
    }
}

#[test]
fn reads_at_one_revision_agree() {
    for (second, expected) in [
        ("[3, [1], [1]]", "held 1"),
        ("[4, [2], [2]]", "held 1"),
        ("[4, [2]]", "held 0"),
        ("[4, [2], [3]]", "reads-differ"),
        ("[3, [2], [2]]", "reads-differ"),
    ] {
        let calls = [observe("[3, [1]]"), call("at-exactly", "0", second)];
        assert_eq!(judge(&mut StableReads, calls), expected, "{second}");
    }
}

#[test]
fn a_write_shares_the_fate_of_its_row() {
    let (row, stored) = ("[1]", "[[1, 0, 1]]");
    for (outcome, ids, writes, expected) in [
        (COMMITTED, row, stored, "held 1"),
        (FAILED, "[]", "[]", "held 1"),
        (UNKNOWN, row, stored, "held 1"),
        (UNKNOWN, "[]", "[]", "held 1"),
        (UNKNOWN, "[]", stored, "write-without-row"),
        (UNKNOWN, row, "[]", "row-without-write"),
        (COMMITTED, "[]", "[]", "committed-write-lost"),
        (FAILED, row, stored, "failed-write-kept"),
        (FAILED, "[2]", "[[2, 0, 1]]", "write-from-nowhere"),
    ] {
        let calls = [write(1, outcome), audit(ids, writes)];
        assert_eq!(
            judge(&mut SharedRollback, calls.clone()),
            expected,
            "{calls:?}"
        );
    }
}
