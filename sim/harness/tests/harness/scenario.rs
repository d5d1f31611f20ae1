//! Loading and validating scenarios, and generating plans.

use std::collections::BTreeSet;
use std::fs;

use seedfall_contract::Value;
use seedfall_harness::{Case, Error, Overrides, Plan, Scenario};

use crate::toy::{assert_contains, load_toy, new_registry, parse_overrides};

/// Loads a scenario that extends `toy`. The body begins on line 3.
fn load(body: &str, reference: &str) -> Result<Scenario, Error> {
    let text = format!("version = 1\nextends = \"toy\"\n{body}");
    new_registry()
        .scenario("mine", &text)
        .load(reference, &Overrides::default())
}

fn generate_plan(scenario: &Scenario, seed: u64) -> Plan {
    Case::generate(scenario.clone(), seed).unwrap().plan
}

fn sample_setting(scenario: &Scenario, seed: u64, key: &str) -> Value {
    generate_plan(scenario, seed).settings[key].clone()
}

fn list_checkers(scenario: &Scenario) -> Vec<&str> {
    scenario
        .checkers
        .iter()
        .map(|checker| checker.name)
        .collect()
}

#[test]
fn invalid_scenario_is_rejected_with_line_and_cause() {
    let cases = [
        (
            "[toy]\nndoes = 3",
            "mine.toml:4: unknown key `toy.ndoes`; did you mean `toy.nodes`?",
        ),
        (
            "nodes = 3",
            "mine.toml:3: unknown key `nodes`; did you mean `toy.nodes`?",
        ),
        (
            "\n\ntoy.nodes = 0",
            "mine.toml:5: `toy.nodes`: must be an integer from 1 to 9, not 0",
        ),
        ("toy.nodes = 2.5", "must be an integer"),
        (
            "toy.nodes = { any = [1, 2, 3, 4, 77] }",
            "mine.toml:3: `toy.nodes`: must be an integer",
        ),
        (
            "toy.tick = { between = [\"1ms\", \"2s\"] }",
            "`toy.tick`: must be from 1ms to 1s",
        ),
        ("toy.nodes = { between = [5, 2] }", "lower bound first"),
        ("toy.nodes = { between = [5, \"2s\"] }", "two integers"),
        ("toy.nodes = { any = [] }", "`any` takes from 1"),
        ("toy.nodes = { betwen = [1, 2] }", "did you mean `between`?"),
        ("toy.nodes = 1\n\"toy.nodes\" = 2", "given twice"),
        (
            "checkers = [\n\"outer\",\n\"innr\"]",
            "mine.toml:5: unknown checker `innr`; did you mean `inner`?",
        ),
        (
            "checkers = [\"unused\"]\nunused.strict = 3",
            "`unused.strict`: must be true or false",
        ),
        ("system = \"tyo\"", "did you mean `toy`?"),
        ("workload = \"idle\"", "`workload.name`"),
        ("mutation = \"harmles\"", "did you mean `harmless`?"),
        ("require.probes = [\"tickd\"]", "did you mean `ticked`?"),
        (
            "seeds = 0",
            "mine.toml:3: `seeds`: must be a positive integer",
        ),
        ("purpose = \"tests\"", "did you mean `test`?"),
        ("[toy]\ndescription = \"x\"", "belongs at the top"),
        (
            "[[script]]\nat = \"1s\"",
            "mine.toml:3: `script`: missing field `kind`",
        ),
        ("[[variants]]\nname = \"a\"", "[variants.NAME]"),
        (
            "[variants.a]\nextends = \"b\"",
            "unknown scenario or earlier variant `b`",
        ),
        ("toy.nodes = ", "mine.toml:3: not valid TOML"),
    ];
    for (body, expected) in cases {
        assert_contains(load(body, "mine").err().expect(body), expected);
    }
    assert_contains(load("", "mien").err().unwrap(), "did you mean `mine`?");
    assert_contains(
        load("[variants.fast]", "mine:fsat").err().unwrap(),
        "did you mean `fast`?",
    );
}

#[test]
fn unknown_version_and_cyclic_extends_are_rejected() {
    let cases = [
        ("system = \"toy\"", "version = 1"),
        (
            "version = 2",
            "mine.toml:1: this seedfall reads scenarios of `version` 1, not 2",
        ),
        (
            "version = 1\nextends = \"mine\"",
            "mine.toml:2: `extends` has a cycle",
        ),
        ("version = 1", "`system` is missing"),
    ];
    for (text, expected) in cases {
        let loaded = new_registry()
            .scenario("mine", text)
            .load("mine", &Overrides::default());
        assert_contains(loaded.err().expect(text), expected);
    }
}

#[test]
fn distributions_cover_their_range_and_are_independent() {
    let more = load_toy(&[
        "tick={ between = [\"1ms\", \"9ms\"] }",
        "toy.jitter={ between = [\"1%\", \"2%\"] }",
    ]);
    let plain = load_toy(&[]);
    let values = |scenario, key| {
        (0..50)
            .map(|seed| sample_setting(scenario, seed, key))
            .collect::<Vec<_>>()
    };
    assert_eq!(values(&plain, "toy.nodes"), values(&more, "toy.nodes"));
    assert_eq!(
        BTreeSet::from_iter(values(&plain, "toy.nodes")),
        [2, 3, 4].map(Value::Int).into()
    );
    for key in ["toy.tick", "toy.jitter"] {
        assert!(BTreeSet::from_iter(values(&more, key)).len() > 40, "{key}");
    }
}

#[test]
fn variants_extend_their_scenario_and_each_other() {
    let body = "checkers = [\"...\", \"unused\"]\n\
        [variants.b]\ntoy.nodes = 7\nmutation = \"harmless\"\n\
        [variants.a]\nextends = \"b\"\ncheckers = [\"undecided\", \"...\"]";
    assert_eq!(
        list_checkers(&load(body, "mine").unwrap()),
        ["outer", "inner", "unused"]
    );
    let variant = load(body, "mine:a").unwrap();
    assert_eq!(
        list_checkers(&variant),
        ["undecided", "outer", "inner", "unused"]
    );
    assert_eq!(
        (sample_setting(&variant, 0, "toy.nodes"), variant.mutation),
        (7.into(), Some("harmless"))
    );
    assert_eq!(variant.name, "mine:a");
}

#[test]
fn assignment_accepts_toml_bare_values_and_key_suffixes() {
    let scenario = load_toy(&[
        "nodes=1",
        "toy.nodes = 5",
        "tick=20ms",
        "bug=\"none\"",
        "kinds=crash, pause",
        "checkers=[inner]",
    ]);
    assert_eq!(sample_setting(&scenario, 0, "toy.nodes"), 5.into());
    assert_eq!(sample_setting(&scenario, 0, "toy.tick"), "20ms".into());
    assert_eq!(
        sample_setting(&scenario, 0, "faults.kinds"),
        Value::list(["crash", "pause"])
    );
    assert_eq!(list_checkers(&scenario), ["inner"]);
    assert_eq!(load_toy(&["after_seeds=7"]).require.after_seeds, 7);
    let error = |set| {
        new_registry()
            .load("toy", &parse_overrides(&[set]))
            .err()
            .expect(set)
    };
    assert_contains(
        error("jitter=1%"),
        "could be any of disk.jitter, network.jitter, toy.jitter",
    );
    assert_contains(error("nodez=1"), "did you mean `toy.nodes`?");
    assert_contains(
        error("nodes=many"),
        "--set nodes=many: `toy.nodes`: must be an integer",
    );
}

#[test]
fn file_with_bom_and_crlf_extends_sibling_and_gives_same_plan() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("my scenario.toml");
    fs::write(
        directory.path().join("base.toml"),
        "version = 1\nextends = \"TOY\"",
    )
    .unwrap();
    fs::write(
        &path,
        "\u{feff}version = 1\r\n\r\nextends = \"base.toml\"\r\n",
    )
    .unwrap();
    let scenario = new_registry()
        .load(path.to_str().unwrap(), &Overrides::default())
        .unwrap();
    assert_eq!(
        generate_plan(&scenario, 9),
        generate_plan(&load_toy(&[]), 9)
    );
}

#[test]
fn scripted_fault_is_in_plan() {
    let body =
        "[[script]]\nat = \"10ms\"\nkind = \"crash\"\ntargets = [\"server-0\"]\nlasts = \"5ms\"";
    let plan = generate_plan(&load(body, "mine").unwrap(), 4);
    assert_eq!(
        plan.faults
            .iter()
            .map(|fault| fault.kind().name())
            .collect::<Vec<_>>(),
        ["crash"]
    );
}
