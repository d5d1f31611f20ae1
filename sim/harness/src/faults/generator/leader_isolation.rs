//! Repeated leader isolation: partitions a leader from the other servers, and then its successor.
//!
//! Clients still reach each isolated leader, so each accumulates writes that no other server has.
//! Faults at random times almost never isolate two consecutive leaders. If the fault is a clog, the
//! old leader's messages arrive in a later term.

use std::time::Duration;

use seedfall_contract::Time;
use seedfall_kernel::Random;

use super::client_split::ClientSplit;
use super::context::{FaultContext, LEADER_ELECTED, sample_duration, sample_leader};
use crate::faults::fault::{Fault, LinkEffect, LinkFault, Trigger};
use crate::faults::kind::FaultKind::*;
use crate::faults::target::Target;

/// The number of intervals that one round's elections need.
const INTERVALS_PER_ROUND: u64 = 7;

/// Returns no fault if there is one server, or if no enabled kind can isolate a server.
pub(super) fn generate_leader_isolation(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    let kind = (context
        .sample_enabled_kind(&[Partition, Partition, OneWayPartition, Clog], random))
    .or_else(|| context.sample_enabled_kind(&[Crash, PowerLoss, Pause], random));
    let Some(kind) = kind.filter(|_| context.server_count > 1) else {
        return Vec::new();
    };
    let time_scale = sample_duration(context.interval * 7, 2, random).min(context.max_duration / 2);
    let isolate = |at, trigger, target, random: &mut Random| {
        let mut fault = Fault::new(
            at,
            kind,
            target,
            sample_duration(time_scale * 3 / 2, 2, random),
        );
        fault.trigger = trigger;
        if let Some(link) = fault.link_mut() {
            link.peers = vec![Target::Servers];
        }
        fault
    };
    let rounds = context.divide_into_rounds(INTERVALS_PER_ROUND);
    let successor_count = *random.pick(&[1, 1, 2, 3]);
    let starts_on_rare_probe = random.one_in(4);
    let ends_with_permanent_fault =
        context.max_unavailable_servers > 0 && kind.can_be_permanent() && !random.one_in(4);
    let client_split = ClientSplit::sample(context, random);

    let mut faults = Vec::new();
    for round_index in 0..rounds.count {
        let at = rounds.sample_start(round_index, random);
        let (trigger, target) = match starts_on_rare_probe {
            true => (
                Some(Trigger::once(Trigger::RARE, Duration::ZERO)),
                Target::Trigger,
            ),
            false => (None, sample_leader(random)),
        };
        let isolation = isolate(at, trigger, target, random);
        faults.extend(client_split.generate_faults(context, &isolation, random));
        faults.push(isolation);
        // A successor that is isolated permanently first gets time to accept writes.
        let is_permanent = ends_with_permanent_fault && round_index + 1 == rounds.count;
        let trigger = Trigger {
            skip: 0,
            probe: LEADER_ELECTED.to_owned(),
            steps: 0,
            delay: match is_permanent || random.one_in(2) {
                true => sample_duration(time_scale / 2, 16, random),
                false => Duration::ZERO,
            },
            times: if is_permanent { 1 } else { successor_count },
        };
        faults.extend(generate_partial_partition(context, at, &trigger, random));
        faults.push(Fault {
            is_permanent,
            ..isolate(at, Some(trigger), Target::Trigger, random)
        });
    }
    faults
}

/// From a successor's election until `isolation` fires, drops its messages to some servers. The
/// logs of the other servers then end in a term that those servers have not seen.
fn generate_partial_partition(
    context: &FaultContext,
    at: Time,
    isolation: &Trigger,
    random: &mut Random,
) -> Option<Fault> {
    if isolation.delay.is_zero() || !context.is_enabled(OneWayPartition) || random.one_in(4) {
        return None;
    }
    let peer_count = context.server_count.div_ceil(2).min(8);
    let link = LinkFault {
        peers: (0..peer_count)
            .map(|_| context.sample_server(random))
            .collect(),
        ..LinkFault::new(LinkEffect::OneWayPartition)
    };
    Some(Fault {
        trigger: Some(Trigger {
            delay: Duration::ZERO,
            ..isolation.clone()
        }),
        ..Fault::new(at, link, Target::Trigger, isolation.delay)
    })
}
