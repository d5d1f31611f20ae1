//! The state of one simulated machine.

use std::any::Any;
use std::rc::Weak;

use seedfall_contract::NodeId;

use crate::clock::{Clock, sample_clock_error};
use crate::config::HardwareConfig;
use crate::event::Event;
use crate::random::Random;
use crate::schedule::{ChoiceKind, ChoicePoint};
use crate::storage::Storage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProcessState {
    Running,
    Paused,
    Down,
}

/// What runs on a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineStatus {
    /// The operating system and the process, which may be paused.
    ProcessUp,
    /// Only the operating system.
    ProcessDown,
    /// Nothing, from a power loss until the next boot.
    PoweredOff,
}

/// A machine's random streams. They are separate so that a draw from one shifts no other.
pub(crate) struct RandomStreams {
    /// For the node's own code.
    pub node: Random,
    /// For the latencies of the messages that the node sends.
    pub network: Random,
    /// For clock errors, disk latencies and the order of events after a pause.
    pub hardware: Random,
}

impl RandomStreams {
    pub fn new(schedule_seed: u64, node: NodeId) -> RandomStreams {
        RandomStreams {
            node: Random::new(schedule_seed, "node", node.code()),
            network: Random::new(schedule_seed, "network", node.code()),
            hardware: Random::new(schedule_seed, "hardware", node.code()),
        }
    }
}

pub(crate) struct Machine {
    pub id: NodeId,
    pub state: ProcessState,
    pub is_powered: bool,
    /// How many processes have stopped on this machine. A timer or sync completion is delivered
    /// only to the incarnation that requested it.
    pub incarnation: u32,
    /// The events that arrived while the process was paused.
    pub backlog: Vec<Event>,
    /// Ports are never reused, so a reply to a stopped process cannot reach its successor.
    pub last_port: u32,
    /// Values of the current process that code on this node can look up by type.
    pub process_locals: Vec<Weak<dyn Any>>,
    pub clock: Clock,
    pub storage: Storage,
    pub random: RandomStreams,
}

impl Machine {
    /// `choose` returns the value of a choice, given its sampled value.
    pub fn new(
        id: NodeId,
        schedule_seed: u64,
        config: &HardwareConfig,
        mut choose: impl FnMut(ChoicePoint, u64) -> u64,
    ) -> Machine {
        let mut random = RandomStreams::new(schedule_seed, id);
        let [rate, wall_origin] = [
            (ChoiceKind::ClockRate, config.clock.get_rate_range()),
            (ChoiceKind::ClockOrigin, config.clock.get_origin_range()),
        ]
        .map(|(kind, range)| {
            let sampled = sample_clock_error(range.clone(), &mut random.hardware);
            choose(ChoicePoint::centered(id, kind, "clock", range), sampled)
        });
        Machine {
            id,
            state: ProcessState::Down,
            is_powered: true,
            incarnation: 0,
            backlog: Vec::new(),
            last_port: 0,
            process_locals: Vec::new(),
            clock: Clock::new(rate, wall_origin, &mut random.hardware),
            storage: Storage::new(&config.disk),
            random,
        }
    }

    pub fn get_status(&self) -> MachineStatus {
        match self.state {
            ProcessState::Running | ProcessState::Paused => MachineStatus::ProcessUp,
            ProcessState::Down if self.is_powered => MachineStatus::ProcessDown,
            ProcessState::Down => MachineStatus::PoweredOff,
        }
    }
}
