//! The default fault generator.
//!
//! Uniformly random faults rarely align the two or three that a deep bug needs. So each seed uses
//! one strategy, plus background faults. The strategies target only probes and leaders: they know
//! no message type and no mutation.

use seedfall_kernel::Random;

use super::background::{
    generate_background_faults, generate_client_link_faults, generate_disk_stalls,
    generate_message_replay,
};
use super::burst::{generate_burst, generate_burst_of_kinds};
use super::chain::{generate_rare_path_chains, generate_request_chains};
use super::context::FaultContext;
use super::correlated::generate_correlated_faults;
use super::interface::FaultGenerator;
use super::leader_isolation::generate_leader_isolation;
use super::recovery_crash::{generate_failed_sync_restarts, generate_recovery_crashes};
use super::rotation::generate_rotation;
use crate::faults::fault::Fault;
use crate::faults::kind::FaultKind;

type Strategy = fn(&FaultContext, &mut Random) -> Vec<Fault>;

/// A repeated strategy has a higher weight.
const OUTAGE_STRATEGIES: [Strategy; 12] = [
    generate_leader_isolation,
    generate_leader_isolation,
    generate_leader_isolation,
    generate_rotation,
    generate_rotation,
    generate_rotation,
    generate_rare_path_chains,
    generate_rare_path_chains,
    generate_rare_path_chains,
    generate_correlated_faults,
    generate_correlated_faults,
    generate_burst,
];

/// The default generator, `aimed`.
#[derive(Default)]
pub struct Targeted;

impl FaultGenerator for Targeted {
    fn name() -> &'static str {
        "aimed"
    }

    fn generate(&self, context: &FaultContext, random: &mut Random) -> Vec<Fault> {
        // An outage of the only server stops all work, so such a system gets fewer outages.
        let delay_only_weight = if context.server_count > 1 { 4 } else { 9 };
        let mut faults = match random.below(16) < delay_only_weight {
            true => generate_delays(context, random),
            false => Vec::new(),
        };
        if faults.is_empty() {
            faults = generate_outages(context, random);
        }
        faults.extend(generate_message_replay(context, random));
        faults
    }
}

/// The delay-only strategy: slow disks and links, duplicated requests and lost replies.
///
/// Outages cost a cluster most of its throughput. Here it keeps working, so races between requests,
/// retries and a lagging replica get many more attempts.
fn generate_delays(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    let mut faults = generate_client_link_faults(context, random);
    let kinds = [FaultKind::DiskStall, FaultKind::SlowLink];
    match random.below(7) {
        0..2 => faults.extend(generate_burst_of_kinds(context, &kinds, random)),
        2..4 => faults.extend(generate_disk_stalls(context, random)),
        _ => {}
    }
    if random.one_in(2) {
        faults.extend(generate_request_chains(context, random));
    }
    faults
}

/// Chooses one of the strategies that stop or partition nodes, and the additions to it.
fn generate_outages(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    let mut strategies = OUTAGE_STRATEGIES;
    random.shuffle(&mut strategies);
    // A strategy that does not apply to the cluster, or to its enabled kinds, returns no fault.
    let mut faults = (strategies.iter())
        .map(|generate| generate(context, random))
        .find(|faults| !faults.is_empty())
        .unwrap_or_default();
    // The only server has no replica to mask a faulty recovery, so it is restarted more often.
    if random.one_in(if context.server_count > 1 { 4 } else { 2 }) {
        faults.extend(generate_recovery_crashes(context, random));
    } else if context.server_count == 1 || random.one_in(2) {
        faults.extend(generate_failed_sync_restarts(context, random));
    }
    if !random.one_in(4) {
        faults.extend(generate_background_faults(context, random));
    }
    if random.one_in(4) {
        faults.extend(generate_request_chains(context, random));
    }
    faults
}
