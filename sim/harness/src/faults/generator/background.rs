//! Background faults: mild faults that last the whole fault phase, so that a stale message, a lost
//! reply or a slow disk is available whenever another fault makes one matter.

use std::time::Duration;

use seedfall_contract::{Ratio, Time};
use seedfall_kernel::Random;

use super::context::{FaultContext, sample_duration};
use super::single::sample_server_target;
use crate::faults::fault::{Fault, LinkEffect, LinkFault};
use crate::faults::kind::FaultKind::{self, DiskStall, Duplication, Loss, Reordering};
use crate::faults::target::Target::{self, Clients, Servers};

/// The kind of a link fault, its senders, its receivers, and its possible probabilities in percent.
type LinkTemplate = (FaultKind, Target, Target, [u32; 2]);

const DUPLICATED_REQUESTS: LinkTemplate = (Duplication, Clients, Servers, [30, 100]);
const LOST_REPLIES: LinkTemplate = (Loss, Servers, Clients, [10, 25]);

/// Each template, and `n` such that one seed in `n` uses it. Faults on the clients' links hardly
/// slow a cluster down, so they are the most frequent.
const LINK_TEMPLATES: [(LinkTemplate, u64); 6] = [
    (DUPLICATED_REQUESTS, 2),
    (LOST_REPLIES, 3),
    ((Reordering, Clients, Servers, [5, 25]), 4),
    ((Loss, Servers, Servers, [3, 15]), 5),
    ((Reordering, Servers, Servers, [5, 25]), 5),
    ((Duplication, Servers, Servers, [30, 100]), 6),
];

pub(super) fn generate_background_faults(
    context: &FaultContext,
    random: &mut Random,
) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (template, denominator) in LINK_TEMPLATES {
        if random.one_in(denominator) {
            faults.extend(instantiate_template(context, template, random));
        }
    }
    if random.one_in(4) {
        faults.extend(generate_disk_stalls(context, random));
    }
    faults
}

/// Generates duplicated requests and lost replies.
pub(super) fn generate_client_link_faults(
    context: &FaultContext,
    random: &mut Random,
) -> Vec<Fault> {
    let templates = [DUPLICATED_REQUESTS, LOST_REPLIES].into_iter();
    templates
        .filter_map(|template| instantiate_template(context, template, random))
        .collect()
}

fn instantiate_template(
    context: &FaultContext,
    (kind, senders, receivers, percentages): LinkTemplate,
    random: &mut Random,
) -> Option<Fault> {
    let lacks_clients = context.client_count == 0 && [senders, receivers].contains(&Clients);
    if lacks_clients || !context.is_enabled(kind) {
        return None;
    }
    let mut fault = Fault::new(Time::ZERO, kind, senders, context.duration);
    let link = fault.link_mut()?;
    link.peers = vec![receivers];
    link.is_outbound = true;
    link.probability = Ratio::percent(*random.pick(&percentages));
    if let Some(delay) = fault.delay_mut() {
        *delay = sample_duration(context.max_duration / 2, 8, random);
    }
    Some(fault)
}

/// Generates consecutive disk stalls. A server that cannot sync still replies to messages, so the
/// other nodes do not fail over.
pub(super) fn generate_disk_stalls(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    if !context.is_enabled(DiskStall) {
        return Vec::new();
    }
    let (mut faults, mut at) = (Vec::new(), Time::ZERO);
    for _ in 0..context.interval_count() / 4 {
        at = at + random.duration(Duration::ZERO..=context.interval / 2);
        let duration = sample_duration(context.max_duration.min(context.interval * 6), 2, random);
        let target = sample_server_target(context, false, random);
        faults.push(Fault::new(at, DiskStall, target, duration));
        at = at + duration;
    }
    faults
}

/// In one seed of four, duplicates every message of one server with a fixed delay. That replays
/// whole exchanges in their original order, which random duplicates almost never do. It is limited
/// to one server because replayed heartbeats of every leader would prevent all elections.
pub(super) fn generate_message_replay(
    context: &FaultContext,
    random: &mut Random,
) -> Option<Fault> {
    let is_chosen = context.is_enabled(Duplication) && random.one_in(4);
    let sender = context.sample_server(random);
    is_chosen.then(|| {
        let effect = LinkEffect::Duplication {
            delay: sample_duration(context.max_duration / 2, 8, random),
            is_ordered: true,
        };
        let link = LinkFault {
            is_outbound: true,
            ..LinkFault::new(effect)
        };
        Fault::new(Time::ZERO, link, sender, context.duration)
    })
}
