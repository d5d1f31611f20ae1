//! Reads scripted faults, and rejects those that cannot take effect under any seed.

use seedfall_contract::text::duration;
use seedfall_contract::{SettingValues, micros};

use super::Scenario;
use super::build::find_probe;
use super::layer::Layer;
use crate::error::{Error, SourceLocation};
use crate::faults::{Fault, FaultKind, Target, Trigger};
use crate::text::format_count;
use crate::{ConfiguredModel, Model};

/// Takes the `script` list from `layer`, and resolves the probe of each trigger.
pub(super) fn take_script(
    model: &Model,
    layer: &mut Layer,
) -> Result<Vec<(Fault, SourceLocation)>, Error> {
    let mut script = layer.take_list::<Fault>("script")?;
    for (fault, location) in &mut script {
        if let Some(trigger) = fault
            .trigger
            .as_mut()
            .filter(|it| it.probe != Trigger::RARE)
        {
            let probe = find_probe(model, &trigger.probe).map_err(|error| error.at(location))?;
            trigger.probe = probe.to_owned();
        }
    }
    Ok(script)
}

/// Checks each scripted fault against the largest cluster and the longest `duration` that the
/// scenario can sample.
pub(super) fn validate_script(scenario: &Scenario) -> Result<(), Error> {
    if scenario.script.is_empty() {
        return Ok(());
    }
    let limits = Limits {
        server_count: maximize(scenario, |it| it.server_count().into()),
        client_count: maximize(scenario, |it| it.load().clients.into()),
        duration_micros: maximize(scenario, |it| micros(it.duration())),
    };
    for (fault, location) in &scenario.script {
        if let Some(problem) = find_problem(fault, &limits) {
            let message = format!("`script`: the {} fault {problem}", fault.kind());
            return Err(Error::new(message).at(location));
        }
    }
    Ok(())
}

struct Limits {
    server_count: u64,
    client_count: u64,
    duration_micros: u64,
}

/// The maximum of `measure` over the scenario's distributions, optimizing one key at a time.
fn maximize(scenario: &Scenario, measure: fn(&ConfiguredModel) -> u64) -> u64 {
    let evaluate = |values: &SettingValues| {
        // No seed runs with a combination that the model rejects.
        scenario
            .configure_model(values)
            .map_or(0, |model| measure(&model))
    };
    let mut values = scenario.sample_settings(0);
    let mut maximum = evaluate(&values);
    for (key, distribution) in scenario.list_random_settings() {
        for value in distribution.list_boundary_values() {
            let mut candidate = values.clone();
            candidate.insert(key.to_owned(), value);
            let measured = evaluate(&candidate);
            if measured > maximum {
                (maximum, values) = (measured, candidate);
            }
        }
    }
    maximum
}

fn find_problem(fault: &Fault, limits: &Limits) -> Option<String> {
    if fault.at.0 >= limits.duration_micros {
        let end = std::time::Duration::from_micros(limits.duration_micros);
        let [at, end] = [fault.at.elapsed(), end].map(duration::format);
        return Some(format!(
            "is due at {at}, but the fault phase ends at `duration` = {end}"
        ));
    }
    if fault.targets.is_empty() && fault.kind() != FaultKind::ClusterPowerLoss {
        return Some("has no `targets`".to_owned());
    }
    let mut targets = fault.iter_targets_and_peers();
    targets.find_map(|target| {
        let (number, node_count, role) = match *target {
            Target::Node(node) if node.is_client() => {
                (node.number(), limits.client_count, "client")
            }
            Target::Node(node) => (node.number(), limits.server_count, "server"),
            Target::Clients => (0, limits.client_count, "client"),
            Target::Trigger | Target::Sender if fault.trigger.is_none() => {
                return Some(format!("names `{target}`, but has no `on` trigger"));
            }
            _ => return None,
        };
        (u64::from(number) >= node_count).then(|| {
            let nodes = format_count(node_count, role);
            format!("names `{target}`, but the scenario has at most {nodes}, numbered from 0")
        })
    })
}
