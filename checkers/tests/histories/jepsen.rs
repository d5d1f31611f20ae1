//! Verdicts on histories in the forms that Jepsen and Maelstrom write.

use seedfall_checkers::recorded::Subject::{CasRegister, Counter, KeyValue, Set};
use seedfall_checkers::recorded::{self, Bank, Options, Subject};
use seedfall_checkers::{Finding, StaleReads};

use crate::{budget, lists, verdict};

/// Expands `function input outcome output; ...` into sequential operations of distinct processes.
fn build_history(operations: &str) -> String {
    let expand = |(process, operation): (usize, &str)| {
        let (request, completion) = operation.trim().split_once(" -> ").unwrap();
        let (function, _) = request.split_once(' ').unwrap();
        let (outcome, output) = completion.split_once(' ').unwrap();
        format!("{process} :invoke :{request}\n{process} :{outcome} :{function} {output}\n")
    };
    operations.split(';').enumerate().map(expand).collect()
}

#[track_caller]
fn assert_verdicts(subject: Subject, cases: &[(&str, &str)]) {
    for (operations, expected) in cases {
        let actual = verdict(&build_history(operations), subject);
        assert!(
            actual.contains(expected),
            "{operations}: expected {expected}, got {actual}"
        );
    }
}

fn check_with(operations: &str, subject: Subject, options: &Options) -> Finding {
    let text = build_history(operations);
    recorded::check_with_options(&text, subject, options, budget())
        .unwrap()
        .finding
}

#[test]
fn history_without_a_successful_operation_is_unknown() {
    let failures = "write 1 -> info 1; read nil -> fail nil; cas [1 2] -> fail [1 2]";
    assert_verdicts(CasRegister, &[(failures, "unknown")]);
    assert_verdicts(Set, &[("add 1 -> info 1; read nil -> ok []", "unknown")]);
    assert_verdicts(
        Counter,
        &[("add 1 -> ok 1; read nil -> info nil", "unknown")],
    );
}

#[test]
fn initial_value_is_applied_and_suggested() {
    for (subject, operations, initial) in [
        (CasRegister, "read nil -> ok 0; cas [0 1] -> ok [0 1]", "0"),
        (CasRegister, "cas [0 1] -> ok [0 1]", "0"),
        (
            KeyValue,
            r#"append "b" -> ok "b"; get nil -> ok "ab""#,
            r#""a""#,
        ),
        (Counter, "add 1 -> ok 1; read nil -> ok 8", "7"),
    ] {
        let mut options = Options::default();
        let Finding::Invalid(anomalies) = check_with(operations, subject, &options) else {
            panic!("{operations} is not invalid without an initial value");
        };
        assert_eq!(
            anomalies[0].summary.contains("--initial 0"),
            subject == CasRegister
        );
        options.initial = recorded::parse_value(initial).ok();
        assert!(matches!(
            check_with(operations, subject, &options),
            Finding::Valid(_)
        ));
    }
    let overwritten = check_with(
        "write 1 -> ok 1; read nil -> ok 0",
        CasRegister,
        &Options::default(),
    );
    assert!(matches!(overwritten, Finding::Invalid(it) if !it[0].summary.contains("--initial")));
}

#[test]
fn write_takes_its_value_from_its_completion() {
    let first = "write [nil 7] -> ok [1 7]";
    assert_verdicts(
        CasRegister,
        &[
            ("write nil -> ok 4; read nil -> ok 4", "valid"),
            ("write nil -> ok 4; read nil -> ok nil", "stale-read"),
            (&format!("{first}; read [nil nil] -> ok [1 7]"), "valid"),
            (
                &format!("{first}; write [nil 8] -> info [nil 8]; read nil -> ok [2 8]"),
                "valid",
            ),
            (
                &format!("{first}; write [nil 8] -> info [nil 8]; read nil -> ok [2 9]"),
                "not-linearizable",
            ),
            (
                "write nil -> info nil; read nil -> ok 4",
                "not-linearizable",
            ),
            (
                "cas [nil [1 2]] -> ok [5 [1 2]]; read nil -> ok 1",
                "must be [expected new]",
            ),
        ],
    );
}

#[test]
fn numbers_compare_by_value_and_differ_from_strings() {
    for (written, read, expected) in [
        ("1", "1.0", "valid"),
        ("100", "1e2", "valid"),
        ("1.50", "15e-1", "valid"),
        ("1.5", "\"1.5\"", "not-linearizable"),
        ("1.5", "1.25", "not-linearizable"),
        (
            "18446744073709551615",
            "\"18446744073709551615\"",
            "not-linearizable",
        ),
    ] {
        let json = format!(
            r#"{{"process": 0, "type": "ok", "f": "write", "value": {written}}}
               {{"Process": 0, "TYPE": "ok", "f": "READ", "Value": {read}}}"#
        );
        assert_eq!(verdict(&json, CasRegister), expected, "{json}");
        let edn = format!("write {written} -> ok {written}; read nil -> ok {read}");
        assert_verdicts(CasRegister, &[(&edn, expected)]);
    }
}

#[test]
fn missing_fields_and_unknown_operations_are_named() {
    for (text, subject, expected) in [
        (
            "{:process 0 :type :ok :f :read :data 1}",
            CasRegister,
            "no entry has a `value` field",
        ),
        (
            "{:process 0 :type :ok :f :write :arg 1} {:process 0 :type :ok :f :read :value nil}",
            CasRegister,
            "`write` has no `value` field",
        ),
        (
            "{:client 0 :type :invoke :f :read} {:client 1 :type :invoke :f :read}",
            CasRegister,
            "no `process` field",
        ),
        (
            "0 :invoke :poll [[:poll]]\n0 :ok :poll [[:poll {}]]",
            CasRegister,
            "no operation `poll`",
        ),
        (
            "0 :invoke :poll [[:poll]]\n0 :ok :poll [[:poll {}]]",
            lists("serializable"),
            "no operation `poll`",
        ),
    ] {
        let actual = verdict(text, subject);
        assert!(actual.contains(expected), "{text}: {actual}");
    }
}

#[test]
fn jepsen_log_yields_only_the_entries_of_its_entry_logger() {
    for logger in ["jepsen.util", "jepsen.print"] {
        let prefix = "2030-01-01 00:00:00,000{GMT}\tINFO\t[jepsen worker 1]";
        let log = format!(
            "{prefix} jepsen.core: Running test:\n{{:gen\n :type :ok\n :n 1}}\n\
             {prefix} jepsen.core: Relative time begins now\n\
             {prefix} {logger}: Waiting for port 80\n\
             {prefix} {logger}: 1\t:invoke\t:write\t3\n\
             {prefix} maelstrom.process: reply 1 :fail :write 3\n\
             {prefix} {logger}: 1\t:ok\t:write\t3\n\
             {prefix} {logger}: :nemesis\t:info\t:kill\t{{\"n1\" \n\
             {prefix} {logger}: 2\t:invoke\t:read\tnil\n\
             java.net.SocketTimeoutException: 5 :ok\n\tat jepsen.util$timeout(util.clj:1)\n\
             {prefix} {logger}: 2\t:ok\t:read\tRESULT\n\nEverything looks good!"
        );
        assert_eq!(verdict(&log.replace("RESULT", "3"), CasRegister), "valid");
        assert_eq!(
            verdict(&log.replace("RESULT", "nil"), CasRegister),
            "stale-read"
        );
        assert!(verdict(&format!("{log}\n{log}"), CasRegister).contains("a second test"));
    }
}

#[test]
fn history_txt_allows_multiline_errors_and_named_clients() {
    let text = "a\t:invoke\t:write\t1\na\t:info\t:write\t1\ttimeout\n  :type :ok\n  Detail: x\n\
                b\t:invoke\t:read\tnil\nb\t:ok\t:read\t1\n";
    assert_eq!(verdict(text, CasRegister), "valid");
    assert!(verdict(&format!("{text}stray text\n"), CasRegister).starts_with("line 7"));
    let corrupt = text.replace("  Detail: x", "3 :okk :read 9");
    assert!(verdict(&corrupt, CasRegister).starts_with("line 4"));
}

#[test]
fn bank_needs_two_totals_and_known_accounts() {
    let first = "read nil -> ok {0 5, 1 5}";
    let subject = Subject::Bank(Bank::default());
    assert_verdicts(
        subject,
        &[
            (first, "unknown"),
            (
                &format!("{first}; lock [0 2] -> ok [0 2]; {first}"),
                "valid",
            ),
            (
                &format!("{first}; read nil -> ok {{0 5, 1 4, 9 1}}"),
                "unexpected-key",
            ),
            (
                &format!(
                    "{first}; transfer {{:from 1 :to 9}} -> ok nil; read nil -> ok {{0 5, 1 4, \"9\" 1}}"
                ),
                "valid",
            ),
        ],
    );
    let exported =
        |total| format!("{{:process 0 :type :ok :f :read :value [5 5] :seedfall/total {total}}}");
    assert_eq!(verdict(&exported(10), subject), "valid");
    assert_eq!(verdict(&exported(11), subject), "wrong-total");
}

#[test]
fn set_keeps_confirmed_elements_and_no_others() {
    let stale = "add 1 -> ok 1; read nil -> ok #{}; read nil -> ok #{1}";
    assert_verdicts(
        Set,
        &[
            (stale, "valid"),
            (
                "add 1 -> ok 1; add 2 -> info 2; read nil -> ok [1]",
                "valid",
            ),
            ("add 1 -> ok 1; read nil -> ok [1]; add 2 -> ok 2", "valid"),
            ("broadcast 1 -> ok 1; read nil -> ok []", "lost-element"),
            (
                "add 1 -> info 1; read nil -> ok [1]; read nil -> ok nil",
                "lost-element",
            ),
            ("add 1 -> ok 1; read nil -> ok [1 2]", "unexpected-element"),
            ("read nil -> ok [1]; add 1 -> ok 1", "unexpected-element"),
            ("add 1 -> fail 1; read nil -> ok [1]", "dirty-read"),
            (
                "add [:a 1] -> ok [:a 1]; add [:b 2] -> ok [:b 2]; read [:a nil] -> ok [:a [1]]",
                "valid",
            ),
            (
                "add [:a 1] -> ok [:a 1]; read [:a nil] -> ok [:a []]",
                "lost-element",
            ),
        ],
    );
    let options = Options {
        stale_reads: Some(StaleReads::Forbidden),
        ..Options::default()
    };
    assert!(
        matches!(check_with(stale, Set, &options), Finding::Invalid(it) if it[0].kind == "stale-read")
    );
    let concurrent =
        "0 :invoke :read nil\n1 :invoke :add 2\n2 :invoke :add 3\n1 :ok :add 2\n0 :ok :read [3]\n";
    assert_eq!(verdict(concurrent, Set), "valid");
}

#[test]
fn counter_reads_stay_within_bounds() {
    let adds = "add 4 -> ok 4; add 3 -> info 3; add -2 -> info -2; add 50 -> fail 50";
    for value in 0..10 {
        let expected = if (2..=7).contains(&value) {
            "valid"
        } else {
            "out-of-bounds"
        };
        assert_verdicts(
            Counter,
            &[(&format!("{adds}; read nil -> ok {value}"), expected)],
        );
    }
    assert_verdicts(
        Counter,
        &[("read nil -> ok 1; add 1 -> ok 1", "out-of-bounds")],
    );
    assert_eq!(
        verdict(
            "0 :invoke :read nil\n1 :invoke :add 2\n1 :ok :add 2\n0 :ok :read 0\n",
            Counter
        ),
        "valid"
    );
}

#[test]
fn eventually_consistent_counter_is_exact_only_in_final_reads() {
    for (final_value, expected) in [
        (4, "valid"),
        (7, "valid"),
        (5, "impossible-sum"),
        (0, "out-of-bounds"),
    ] {
        let marked = format!(
            "{{:process 0 :type :ok :f :add :value 4}} {{:process 0 :type :info :f :add :value 3}}
             {{:process 0 :type :ok :f :read :value 0}}
             {{:process 0 :type :ok :f :read :value {final_value} :final? true}}"
        );
        assert_eq!(verdict(&marked, Counter), expected);
        let unmarked =
            format!("0 :ok :add 4\n0 :info :add 3\n0 :ok :read 0\n0 :ok :read {final_value}\n");
        assert_eq!(verdict(&unmarked, Counter), "out-of-bounds");
        let options = Options {
            stale_reads: Some(StaleReads::Allowed),
            ..Options::default()
        };
        let report = recorded::check_with_options(&unmarked, Counter, &options, budget()).unwrap();
        assert_eq!(
            matches!(report.finding, Finding::Valid(_)),
            expected == "valid"
        );
    }
}
