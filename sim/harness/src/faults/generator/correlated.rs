//! Correlated faults: small groups of faults that share a time or a trigger.
//!
//! Each seed uses a random subset of the kinds and probes (swarm testing), so that the combinations
//! which it does allow occur often.

use std::time::Duration;

use seedfall_contract::Ratio;
use seedfall_kernel::Random;

use super::context::{FaultContext, LEADER_ELECTED, sample_duration};
use super::single::generate_fault;
use crate::faults::fault::{Fault, FaultAction, Trigger};
use crate::faults::kind::FaultKind;
use crate::probes::iter_built_in_probes;

/// Roughly the maximum time of one sync or one round trip.
const MAX_FIRST_DELAY: Duration = Duration::from_millis(50);

/// The choices that all groups of one seed share.
struct SwarmConfig {
    kinds: Vec<FaultKind>,
    /// A repeated name has a higher weight.
    probe_names: Vec<&'static str>,
    trigger_probability: Ratio,
    max_duration: Duration,
}

pub(super) fn generate_correlated_faults(
    context: &FaultContext,
    random: &mut Random,
) -> Vec<Fault> {
    let swarm = sample_swarm_config(context, random);
    let max_group_count = context.interval_count();
    let group_count = random.magnitude(max_group_count.div_ceil(8)..=max_group_count);
    (0..group_count)
        .flat_map(|_| generate_group(context, &swarm, random))
        .collect()
}

fn sample_swarm_config(context: &FaultContext, random: &mut Random) -> SwarmConfig {
    let probes = iter_built_in_probes().chain(context.system_probes);
    let mut probe_names: Vec<_> = probes.map(|probe| probe.name).collect();
    // Its hits coincide with those of the more specific probes of the disk.
    probe_names.retain(|name| *name != seedfall_kernel::probes::FILE_OPERATION);
    retain_random_subset(&mut probe_names, random);
    // In any system, bugs concentrate on rare paths and around leader changes.
    let preferred = [
        None,
        Some(Trigger::RARE),
        Some(Trigger::RARE),
        Some(LEADER_ELECTED),
    ];
    if let Some(name) = random.pick(&preferred) {
        probe_names.resize(probe_names.len() * 3, name);
    }
    let mut kinds = context.kinds.clone();
    retain_random_subset(&mut kinds, random);
    SwarmConfig {
        kinds,
        probe_names,
        trigger_probability: context.sample_trigger_probability([25, 50, 75, 90], random),
        max_duration: context.max_duration / *random.pick(&[1, 1, 2, 8]),
    }
}

/// Generates one to three faults with a common time or trigger, and increasing delays after it.
fn generate_group(context: &FaultContext, swarm: &SwarmConfig, random: &mut Random) -> Vec<Fault> {
    let at = context.sample_time(random);
    let trigger = random.chance(swarm.trigger_probability).then(|| Trigger {
        probe: (*random.pick(&swarm.probe_names)).to_owned(),
        steps: 0,
        delay: Duration::ZERO,
        skip: 0,
        times: if random.one_in(3) {
            random.between(2..=6) as u32
        } else {
            1
        },
    });
    let mut delay = match random.one_in(2) {
        true => Duration::ZERO,
        false => sample_duration(MAX_FIRST_DELAY, 500, random),
    };
    let mut faults = Vec::new();
    for _ in 0..*random.pick(&[1, 1, 2, 3]) {
        let kind = *random.pick(&swarm.kinds);
        let mut fault =
            generate_fault(context, kind, trigger.is_some(), swarm.max_duration, random);
        fault.at = if trigger.is_some() { at } else { at + delay };
        fault.trigger = trigger.clone().map(|trigger| Trigger { delay, ..trigger });
        // A node typically reads its disk only during recovery, so a crash follows a corruption.
        if kind == FaultKind::Corruption && context.is_enabled(FaultKind::Crash) {
            faults.push(fault.clone());
            fault.action = FaultAction::Crash;
        }
        faults.push(fault);
        if random.one_in(2) {
            delay += sample_duration(swarm.max_duration / 4, 500, random);
        }
    }
    faults
}

/// Keeps a non-empty random subset of `items`, whose size is log-uniform.
fn retain_random_subset<T>(items: &mut Vec<T>, random: &mut Random) {
    random.shuffle(items);
    items.truncate(random.magnitude(1..=items.len() as u64) as usize);
}
