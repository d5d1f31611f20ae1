//! Quorum rotation: isolates a minority of the servers, and then at once a different one.
//!
//! While every replica has every write, the others mask whatever one of them loses or forgets. Here
//! each write is on a bare quorum, and the next quorum has as little as one server in common with
//! it. That server also restarts, or is paused, at the change.

use std::time::Duration;

use seedfall_contract::{NodeId, Time, micros};
use seedfall_kernel::Random;

use super::client_split::ClientSplit;
use super::context::{FaultContext, sample_duration};
use crate::faults::fault::Fault;
use crate::faults::kind::FaultKind::{self, *};
use crate::faults::target::Target;

/// The maximum number of servers that are isolated together.
const MAX_MINORITY_SIZE: u16 = 4;

const ISOLATING_KINDS: [FaultKind; 8] = [
    Partition,
    Partition,
    Partition,
    Partition,
    OneWayPartition,
    Clog,
    Pause,
    PowerLoss,
];

/// What may happen to the servers that both quorums share.
const HANDOVER_KINDS: [FaultKind; 6] = [Crash, PowerLoss, PowerLoss, Corruption, FailedSync, Pause];

/// Returns no fault if there are fewer than three servers, or no enabled kind can isolate one.
pub(super) fn generate_rotation(context: &FaultContext, random: &mut Random) -> Vec<Fault> {
    let kind = context.sample_enabled_kind(&ISOLATING_KINDS, random);
    let Some(kind) = kind.filter(|_| context.server_count >= 3) else {
        return Vec::new();
    };
    let handover_kind = context.sample_enabled_kind(&HANDOVER_KINDS, random);
    let handover_kind = handover_kind.filter(|_| !random.one_in(3));
    let client_split = ClientSplit::sample(context, random);
    let max_minority_size = ((context.server_count - 1) / 2).min(MAX_MINORITY_SIZE);
    let minority_size = random.between(1..=max_minority_size.into()) as usize;
    let mut servers = Vec::from_iter(
        (0..context.server_count).map(|number| Target::Node(NodeId::server(number))),
    );
    random.shuffle(&mut servers);

    let (mut faults, mut at) = (Vec::new(), Time(random.below(micros(context.interval * 4))));
    for _ in 0..context.interval_count() {
        if at.elapsed() >= context.duration {
            break;
        }
        // The previous minority moves to the end, and the next one comes from the other servers.
        servers.rotate_left(minority_size);
        let previous_start = servers.len() - minority_size;
        random.shuffle(&mut servers[..previous_start]);
        let (minority, shared) = servers[..previous_start].split_at(minority_size);

        let duration = context.sample_failover_time(random);
        let mut isolation = Fault::new(at, kind, Target::Servers, duration);
        isolation.targets = minority.to_vec();
        if let Some(link) = isolation.link_mut() {
            link.peers = vec![Target::Servers];
        }
        faults.extend(client_split.generate_faults(context, &isolation, random));
        faults.push(isolation);
        if let Some(kind) = handover_kind.filter(|_| !random.one_in(3)) {
            faults.extend(generate_handover(context, kind, at, shared, random));
        }
        at = at + duration;
    }
    faults
}

/// Generates the faults of the `shared` servers for a change of quorum at `at`.
fn generate_handover(
    context: &FaultContext,
    kind: FaultKind,
    at: Time,
    shared: &[Target],
    random: &mut Random,
) -> Vec<Fault> {
    let create_fault = |at, kind, duration: Duration| Fault {
        targets: Vec::from_iter(shared.iter().copied().take(MAX_MINORITY_SIZE.into())),
        ..Fault::new(
            at,
            kind,
            Target::Servers,
            duration.min(context.max_duration),
        )
    };
    let downtime = sample_duration(context.interval / 4, 64, random);
    match kind {
        // Their timers, and those of the returning servers, then expire at about the same time.
        Pause => {
            let duration = sample_duration(context.interval * 4, 2, random);
            vec![create_fault(at, Pause, duration)]
        }
        // A node typically reads its disk only during recovery.
        Corruption => vec![
            create_fault(at, Corruption, downtime),
            create_fault(at, Crash, downtime),
        ],
        FailedSync => {
            let lead_time = sample_duration(context.interval, 4, random);
            let start = Time(at.0.saturating_sub(micros(lead_time)));
            vec![
                create_fault(start, FailedSync, lead_time),
                create_fault(at, PowerLoss, downtime),
            ]
        }
        _ => vec![create_fault(at, kind, downtime)],
    }
}
