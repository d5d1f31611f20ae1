//! Divides the clients between an isolated server and the other servers.
//!
//! Left alone, all clients time out on an isolated leader and move to its successor together. A
//! stale leader is observable only if one client still uses it after another has moved on.

use std::time::Duration;

use seedfall_contract::NodeId;
use seedfall_kernel::Random;

use super::context::{FaultContext, sample_duration};
use crate::faults::fault::Fault;
use crate::faults::kind::FaultKind::{self, ClientCrash, ClientPause, Partition};
use crate::faults::target::Target;

/// The maximum number of clients that one isolation affects.
const MAX_CLIENT_COUNT: u64 = 3;

/// The kinds of fault that the clients of one seed get with each isolation. There may be none.
pub(super) struct ClientSplit {
    kinds: Vec<FaultKind>,
}

impl ClientSplit {
    pub fn sample(context: &FaultContext, random: &mut Random) -> ClientSplit {
        let choices: [&[FaultKind]; 6] = [
            &[],
            &[],
            &[ClientPause],
            &[ClientPause, Partition],
            &[ClientPause, ClientCrash],
            &[ClientPause, ClientPause, Partition, ClientCrash],
        ];
        ClientSplit {
            kinds: context.filter_enabled_kinds(random.pick::<&[FaultKind]>(&choices)),
        }
    }

    /// Returns faults that begin together with `isolation`, on fewer than all clients.
    ///
    /// A paused client keeps its cached routes, and uses them later in the isolation. A restarted
    /// client, or one that cannot reach the isolated server, looks for another server at once.
    pub fn generate_faults(
        &self,
        context: &FaultContext,
        isolation: &Fault,
        random: &mut Random,
    ) -> Vec<Fault> {
        let client_count = u64::from(context.client_count);
        if self.kinds.is_empty() || client_count < 2 {
            return Vec::new();
        }
        let first_number = random.below(client_count);
        let affected_count = random.between(1..=MAX_CLIENT_COUNT.min(client_count - 1));
        let create_fault = |offset| {
            let client = NodeId::client(((first_number + offset) % client_count) as u16);
            let kind = *random.pick(&self.kinds);
            let duration = match kind {
                Partition => isolation.duration,
                _ => {
                    let sample = random.duration(Duration::ZERO..=isolation.duration);
                    sample_duration(sample, 1, random)
                }
            };
            let mut fault = Fault::new(isolation.at, kind, Target::Node(client), duration);
            fault.trigger.clone_from(&isolation.trigger);
            if let Some(link) = fault.link_mut() {
                link.peers.clone_from(&isolation.targets);
            }
            fault
        };
        (0..affected_count).map(create_fault).collect()
    }
}
