//! Every spelling of a history gets the same verdict, and a broken one gets its line and cause.

use proptest::prelude::*;
use seedfall_checkers::recorded::Subject::{self, CasRegister, KeyValue, Mutex};

use crate::{lists, registers, seeded, verdict};

/// A write of 1, and then a read of whatever replaces `SEEN`.
const SPELLINGS: [&str; 6] = [
    r###"; a comment
    [#jepsen.history.Op{:index 0, :process 0, :type :invoke, :f :write, :value 1}
     {:process :nemesis :type :info :f :start :value [:cut {"n1" #{"n2"}} \] 1.5 ##Inf #"\d" #inst "2020"]}
     #_{:type :discarded} {:process 0
       :type :ok :f :write :value 1N :error "a \"}\" \u00e9"}
     {:process 1 :type :invoke :f :read} {:process 1 :type :ok :f :read :value SEEN}]"###,
    "({:process 0 :type :invoke :f :write :value [:k 1]} {:process 0 :type :ok :f :write :value [:k 1]}
      {:process 2 :type :invoke :f :cas :value [:other [nil 2]]}
      {:process 1 :type :invoke :f :read :value [:k nil]} {:process 1 :type :ok :f :read :value [:k SEEN]})",
    r#"[{"process": 0, "type": "invoke", "f": "write", "value": 1},
        {"process": "nemesis", "type": "info", "f": "kill", "value": {"n1": 0.5}},
        {"process": 0, "type": "ok", "f": "write", "value": 1},
        {"process": 1, "type": "invoke", "f": "read", "value": null},
        {"process": 1, "type": "ok", "f": "read", "value": SEEN}]"#,
    r#"{"process": "a", "type": "invoke", "f": "write", "value": 1}
       {"process": "a", "type": "ok", "f": "write", "value": 1}

       {"process": "b", "type": "invoke", "f": "read"}
       {"process": "b", "type": "ok", "f": "read", "value": SEEN}"#,
    "INFO  jepsen.core - Worker 0 starting\nINFO  jepsen.util - 0\t:invoke\t:write\t1
     INFO  jepsen.util - :nemesis\t:info\t:start\tCut off {\nINFO  jepsen.util - 0\t:info\t:write\t:timed-out
     INFO [2020-01-01 10:00:00,000] jepsen worker 1 - jepsen.print 1 :invoke :read nil\nINFO  jepsen.util - 1 :ok :read SEEN",
    "0 :invoke :write 1\n0 :ok :write 1\n1 :invoke :read nil\n1 :ok :read SEEN\n",
];

#[test]
fn every_spelling_gets_the_same_verdict() {
    for spelling in SPELLINGS {
        for text in [
            spelling.replace('\n', "\r"),
            spelling.to_owned(),
            format!("\u{feff}\r\n{}\r\n\r\n", spelling.replace('\n', "\r\n")),
        ] {
            assert_eq!(
                verdict(&text.replace("SEEN", "1"), CasRegister),
                "valid",
                "{text}"
            );
            assert_eq!(
                verdict(&text.replace("SEEN", "2"), CasRegister),
                "not-linearizable",
                "{text}"
            );
        }
    }
}

#[test]
fn a_history_with_brackets_that_is_cut_short_anywhere_is_refused() {
    for spelling in &SPELLINGS[..3] {
        let text = spelling.replace("SEEN", "1");
        for end in text.find(['[', '(']).unwrap() + 1..text.len() {
            assert!(
                verdict(&text[..end], CasRegister).starts_with("line "),
                "{}",
                &text[..end]
            );
        }
    }
}

#[test]
fn bad_input_gets_its_line_and_cause() {
    let deep = |opener: &str, field: &str| format!("\n{{{field} {}", opener.repeat(100_000));
    let appends = lists("serializable");
    let cases: [(&str, Subject, &str); 16] = [
        (
            "0 :invoke :write 1\n0 :ok :write 2\n",
            CasRegister,
            "contradicts",
        ),
        (
            "0 :invoke :write 1\n0 :fail :read nil\n",
            CasRegister,
            "contradicts",
        ),
        (
            "0 :invoke :txn [[:append 1 1]]\n0 :ok :txn [[:append 1 2]]\n",
            appends,
            "contradicts",
        ),
        (
            "0 :invoke :txn [[:r 1 nil]]\n0 :ok :txn []\n",
            appends,
            "contradicts",
        ),
        (
            "0 :invoke :write 1\n1 :ok :write 1\n",
            CasRegister,
            "no invocation",
        ),
        (
            "\n0 :invoke :add 1\n0 :fail :add 1\n",
            CasRegister,
            "no operation `add`",
        ),
        ("\n0 :invoke :put 1\n", KeyValue, "expected a string"),
        ("\n0 :ok :txn [[:w 1 1]]\n", appends, "no step"),
        (
            "0 :ok :txn [[:w 1 1]]\n1 :ok :txn [[:w 1 1]]\n",
            registers("serializable"),
            "already wrote",
        ),
        (
            "0 :invoke :acquire nil\nINFO  jepsen.util - 0 :o",
            Mutex,
            "expected EDN, JSON, or a line",
        ),
        (
            "\nINFO jepsen.util - 0 :invoke :acquire nil INFO jepsen.util - 0 :ok",
            Mutex,
            "run together",
        ),
        ("\n{:type :done}", Mutex, "type must be"),
        ("\n{:type :ok :seedfall/version 2}", Mutex, "version 2"),
        ("{\"type\":\n ok}", Mutex, "expected value"),
        (&deep("[#_", ":value"), Mutex, "nested"),
        (&deep("[", "\"value\":"), Mutex, "nested"),
    ];
    for (text, subject, cause) in cases {
        let error = verdict(text, subject);
        assert!(
            error.starts_with("line 2: ") && error.contains(cause),
            "{cause}: {error}"
        );
    }
}

#[test]
fn a_history_with_nothing_to_judge_is_not_valid() {
    for text in [
        "",
        " \n",
        "[]",
        "; nothing",
        "{:process :nemesis, :type :info, :f :start}",
    ] {
        assert_eq!(verdict(text, CasRegister), "unknown");
        assert_eq!(verdict(text, lists("serializable")), "unknown");
    }
}

#[test]
fn with_no_invocations_a_verdict_never_rests_on_a_guess_about_time() {
    let after = |read: &str| verdict(&format!("0 :ok :write 1\n{read}\n"), CasRegister);
    assert_eq!(after("1 :ok :read 1"), "valid");
    assert_eq!(after("1 :ok :read nil"), "unknown");
    assert_eq!(after("0 :ok :read nil"), "stale-read");
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_history_never_panics(spelling in 0..SPELLINGS.len(), damage in any::<[(prop::sample::Index, u8); 3]>()) {
        let mut bytes = SPELLINGS[spelling].as_bytes().to_vec();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        prop_assert!(!verdict(&String::from_utf8_lossy(&bytes), CasRegister).is_empty());
    }
}

#[test]
fn an_entry_is_never_misread_or_passed_over() {
    let log = "[10:00] INFO p - 0 :invoke :read nil\n[10:01] INFO p - 0 ";
    let ending = |end| verdict(&format!("{log}{end}\n"), CasRegister);
    assert_eq!(ending(":ok :read nil"), "valid");
    assert_eq!(ending(":OK :read 7"), "not-linearizable");
    assert!(ending(":o").contains("expected EDN"));

    let escaped = r#"{:process 0 :type :ok :f :write :value "\ud83d\ude00"}
                     {:process 0 :type :ok :f :read :value "😀"}"#;
    assert_eq!(verdict(escaped, CasRegister), "valid");
    let huge = r#"{"process": 0, "type": "ok", "f": "write", "value": 18446744073709551617}"#;
    assert!(verdict(huge, CasRegister).contains("beyond 64 bits"));
}

#[test]
fn a_transaction_completes_once() {
    let entry = |kind| format!("{{:process 0 :type :{kind} :f :txn :value [[:append 1 1]]}}\n");
    let twice = ["invoke", "fail", "ok"].map(entry).concat();
    assert!(verdict(&twice, lists("serializable")).contains("no invocation"));
}
