//! `list`: the names that scenarios and commands can use.

use seedfall_contract::text::duration;
use seedfall_contract::{Domain, Visibility};
use seedfall_harness::faults::FaultKind;
use seedfall_harness::text::format_table;
use seedfall_harness::{
    EVENT_BUDGET, Error, NO_HANG, NO_PANIC, Overrides, PROGRESS, Purpose, Registry, Status,
    iter_built_in_probes,
};
use serde::Serialize;

use super::arguments::{ListArguments, ListKind};
use super::json::VERSION;
use super::terminal::Format;

/// The checks that every run has, whatever its scenario lists.
const BUILT_IN_CHECKERS: [(&str, Visibility, &str); 4] = [
    (
        PROGRESS,
        Visibility::BlackBox,
        "Once faults heal, every operation completes and the final requests succeed",
    ),
    (NO_PANIC, Visibility::WhiteBox, "Nothing panics"),
    (
        EVENT_BUDGET,
        Visibility::WhiteBox,
        "A run ends within its budget of events",
    ),
    (
        NO_HANG,
        Visibility::WhiteBox,
        "Every handler and checker returns",
    ),
];

/// The heading of the scenarios of each purpose.
const HEADINGS: [(Purpose, &str); 3] = [
    (
        Purpose::Test,
        "Tests, for `sweep NAME`. A bare `sweep` runs them all:",
    ),
    (Purpose::Compare, "Experiments, for `compare NAME`:"),
    (Purpose::Base, "Bases, for your own scenarios to extend:"),
];

#[derive(Serialize)]
struct ListJson {
    version: u32,
    items: Vec<Item>,
}

/// One entry of any list. Each kind of list sets its own optional fields.
#[derive(Default, Serialize)]
struct Item {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    purpose: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<String>,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    variants: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'static str>,
    /// For a setting, the scenario's value. It is `null` if the scenario gives none.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Option<String>>,
}

impl Item {
    fn new(name: impl Into<String>, description: impl Into<String>) -> Item {
        Item {
            name: name.into(),
            description: description.into(),
            ..Item::default()
        }
    }

    /// Returns the item's row, and a labelled row below it for any further detail.
    fn format_rows(&self) -> Vec<Vec<String>> {
        let columns = [
            Some(&*self.name),
            self.system,
            self.evidence,
            self.default.as_deref(),
            Some(&self.description),
        ];
        let row = Vec::from_iter(columns.into_iter().flatten().map(str::to_owned));
        // The variants of a comparison are left for `compare` to show.
        let variants = self
            .variants
            .as_ref()
            .filter(|_| self.purpose == Some(Purpose::Test.name()));
        let details = [
            ("variants", variants.map(|names| names.join(", "))),
            ("source", self.source.map(str::to_owned)),
            ("value", self.value.clone().flatten()),
        ];
        let padding = vec![String::new(); row.len() - 1];
        let detail_rows = details.into_iter().filter_map(|(label, text)| {
            let text = text.filter(|text| !text.is_empty())?;
            Some([padding.clone(), vec![format!("  {label}: {text}")]].concat())
        });
        std::iter::once(row).chain(detail_rows).collect()
    }
}

pub fn run_list(
    registry: &Registry,
    arguments: &ListArguments,
    format: Format,
) -> Result<Status, Error> {
    let items = list_items(registry, arguments)?;
    let text = match arguments.kind {
        ListKind::Scenarios => format_by_purpose(&items),
        _ => format_table(items.iter().flat_map(Item::format_rows)),
    };
    format.print(&text, || ListJson {
        version: VERSION,
        items,
    })?;
    Ok(Status::Pass)
}

fn list_items(registry: &Registry, arguments: &ListArguments) -> Result<Vec<Item>, Error> {
    Ok(match (arguments.kind, &arguments.scenario) {
        (ListKind::Settings, Some(scenario)) => list_settings(registry, scenario)?,
        (ListKind::Settings, None) | (_, Some(_)) => {
            return Err(Error::new(
                "`list settings` takes a scenario, and no other list does",
            ));
        }
        (ListKind::Scenarios, None) => (registry.list_scenarios()?.into_iter())
            .map(|it| Item {
                purpose: Some(it.purpose.name()),
                variants: Some(it.variants),
                ..Item::new(it.name, it.description)
            })
            .collect(),
        (ListKind::Mutations, None) => (registry.list_mutations()?.into_iter())
            .map(|it| Item {
                system: Some(it.system),
                source: Some(it.mutation.source),
                ..Item::new(it.mutation.name, it.mutation.rule)
            })
            .collect(),
        (ListKind::Workloads, None) => (registry.models().iter())
            .map(|it| Item {
                system: Some(it.system),
                ..Item::new(it.workload, it.workload_description)
            })
            .collect(),
        (ListKind::Checkers, None) => list_checkers(registry),
        (ListKind::Probes, None) => list_probes(registry),
        (ListKind::Faults, None) => (FaultKind::ALL.iter())
            .map(|(name, kind)| Item::new(*name, kind.description()))
            .collect(),
    })
}

fn list_checkers(registry: &Registry) -> Vec<Item> {
    let registered =
        (registry.checkers().iter()).map(|it| (it.name, it.visibility, it.description.to_owned()));
    let built_in = BUILT_IN_CHECKERS
        .map(|(name, evidence, text)| (name, evidence, format!("{text} (always on)")));
    let to_item = |(name, evidence, description)| Item {
        evidence: Some(match evidence {
            Visibility::BlackBox => "clients",
            Visibility::WhiteBox => "internals",
        }),
        ..Item::new(name, description)
    };
    registered.chain(built_in).map(to_item).collect()
}

fn list_probes(registry: &Registry) -> Vec<Item> {
    let systems = std::collections::BTreeMap::from_iter(
        registry.models().iter().map(|it| (it.system, it.probes)),
    );
    (systems.into_iter())
        .flat_map(|(system, probes)| probes.iter().map(move |probe| (system, probe)))
        .chain(iter_built_in_probes().map(|probe| ("any", probe)))
        .map(|(system, probe)| Item {
            system: Some(system),
            ..Item::new(probe.name, probe.description)
        })
        .collect()
}

fn list_settings(registry: &Registry, scenario: &str) -> Result<Vec<Item>, Error> {
    let scenario = registry.load(scenario, &Overrides::default())?;
    let items = scenario.schema.iter().map(|setting| Item {
        default: Some(setting.default.to_string()),
        value: Some(
            scenario
                .get_distribution(&setting.key)
                .map(ToString::to_string),
        ),
        ..Item::new(&setting.key, describe_domain(&setting.domain))
    });
    Ok(items.collect())
}

fn describe_domain(domain: &Domain) -> String {
    match domain {
        Domain::Flag => "true or false".to_owned(),
        Domain::Integer(range) => format!("{} to {}", range.start(), range.end()),
        Domain::Duration(range) => [range.start(), range.end()]
            .map(|end| duration::format(*end))
            .join(" to "),
        Domain::Ratio(max) => format!("0% to {max}"),
        Domain::Choice(names) => format!("one of {}", names.join(", ")),
        Domain::Choices(names) => format!("all, or some of {}", names.join(", ")),
        Domain::Text => "text".to_owned(),
    }
}

fn format_by_purpose(scenarios: &[Item]) -> String {
    let format_group = |(purpose, heading): &(Purpose, &str)| {
        let items = scenarios
            .iter()
            .filter(|item| item.purpose == Some(purpose.name()));
        let table = format_table(items.flat_map(Item::format_rows));
        (!table.is_empty()).then(|| format!("{heading}\n\n{table}"))
    };
    Vec::from_iter(HEADINGS.iter().filter_map(format_group)).join("\n")
}
