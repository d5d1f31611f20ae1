//! Random schedules: a few sessions' SQL, drawn from `grammar.toml`, and whose turn it is when.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::Union;

pub const MAX_SESSIONS: usize = 4;

/// Each rule's alternatives. In one of them, `{name}` stands for any alternative of that rule.
type Rules = BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug)]
pub struct Schedule {
    pub setup: String,
    pub sessions: Vec<Vec<String>>,
    /// Each picks among the sessions that have steps left and are not waiting.
    pub turns: Vec<u8>,
    /// Reads every table once the sessions are done.
    pub inspection: String,
    pub teardown: String,
}

/// A strategy for each pairing of a theme with a mix of isolation levels, under its name.
pub fn build_strategies() -> Vec<(String, BoxedStrategy<Schedule>)> {
    // Reading the files at run time lets the grammar change without a rebuild.
    let read = |name| {
        let directory = env!("CARGO_MANIFEST_DIR");
        std::fs::read_to_string(format!("{directory}/tests/sql/differential/{name}.toml")).unwrap()
    };
    let grammar: BTreeMap<String, BTreeMap<String, Rules>> =
        toml::from_str(&["grammar", "applications"].map(read).concat()).unwrap();
    let mut strategies = Vec::new();
    for (theme_name, theme) in &grammar["themes"] {
        for (mix_name, mix) in &grammar["levels"] {
            let mut rules = grammar["shared"]["rules"].clone();
            rules.extend(theme.clone().into_iter().chain(mix.clone()));
            strategies.push((format!("{theme_name} {mix_name}"), build_schedules(&rules)));
        }
    }
    strategies
}

fn build_schedules(rules: &Rules) -> BoxedStrategy<Schedule> {
    let rule = |name| expand(rules, name);
    let block = |begin, statement, lengths| {
        (rule(begin), vec(rule(statement), lengths), rule("end"))
            .prop_map(|(begin, statements, end)| [vec![begin], statements, vec![end]].concat())
    };
    let transaction = prop_oneof![
        1 => vec(rule("alone"), 1),
        1 => block("begin-reading", "query", 1..=2),
        2 => block("begin", "statement", 1..=2),
        6 => block("begin", "statement", 2..=4),
    ]
    .boxed();
    let transactions = prop_oneof![3 => vec(transaction.clone(), 1), 1 => vec(transaction, 1..=3)];
    let session = (transactions, rule("leave")).prop_map(|(transactions, leave)| {
        transactions
            .concat()
            .into_iter()
            .chain([leave])
            .filter(|sql| !sql.is_empty())
            .collect()
    });
    let turns =
        vec((any::<u8>(), prop_oneof![4 => Just(1), 1 => 1..6usize]), 60).prop_map(|slices| {
            slices
                .into_iter()
                .flat_map(|(turn, length)| vec![turn; length])
                .collect()
        });
    (
        rule("setup"),
        vec(session, 2..=MAX_SESSIONS),
        turns,
        rule("inspection"),
        rule("teardown"),
    )
        .prop_map(|(setup, sessions, turns, inspection, teardown)| Schedule {
            setup,
            sessions,
            turns,
            inspection,
            teardown,
        })
        .boxed()
}

fn expand(rules: &Rules, name: &str) -> BoxedStrategy<String> {
    let alternatives = rules
        .get(name)
        .unwrap_or_else(|| panic!("no rule is named {name}"));
    let alternatives = alternatives.iter().map(|alternative| {
        let parts = alternative
            .split(['{', '}'])
            .enumerate()
            .map(|(index, part)| match index % 2 {
                0 => Just(part.to_owned()).boxed(),
                _ => expand(rules, part),
            });
        parts.collect::<Vec<_>>().prop_map(|parts| parts.concat())
    });
    Union::new(alternatives).boxed()
}
