//! The events of a trace, and their text.

use std::fmt;

use seedfall_contract::{NodeId, Outcome, Request, Stage, Time};

use crate::notification::FaultId;
use crate::schedule::Choice;

/// One event of a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceEvent {
    /// The event's position in the trace, counted from 1.
    pub id: u32,
    /// The id of the event that caused this one. A received message is caused by its sending.
    /// What a handler does, including the timers that it sets, is caused by the handled event.
    pub cause: Option<u32>,
    /// The true time.
    pub time: Time,
    /// The node, or `None` if the event concerns the whole run.
    pub node: Option<NodeId>,
    /// What happened.
    pub kind: TraceEventKind,
}

/// The payload of a [`TraceEvent`]. The `id` of a message links its sending to each arrival or drop.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum TraceEventKind {
    /// The run entered a stage.
    StageEntered(Stage),
    /// The node's process started.
    Booted,
    /// The node's process stopped.
    Stopped { power_lost: bool },
    /// The node sent a message. The request of a [call](crate::Io::call) has a `source_port` that is
    /// not 0, and its reply has that as its `destination_port`.
    MessageSent {
        id: u64,
        to: NodeId,
        message: String,
        source_port: u32,
        destination_port: u32,
    },
    /// The node received a message.
    MessageReceived {
        id: u64,
        from: NodeId,
        message: String,
    },
    /// A message that the node sent was dropped.
    MessageDropped {
        id: u64,
        to: NodeId,
        reason: DropReason,
    },
    /// A timer fired.
    TimerFired { token: u64 },
    /// In a run whose choices have their defaults, this one was overridden. If it concerns a message,
    /// its cause is the sending.
    ChoiceOverridden(Choice),
    /// The node wrote to a file. The write is not yet durable.
    FileWritten {
        file: String,
        offset: u64,
        bytes: u64,
    },
    /// The node truncated, renamed or deleted a file. The change is not yet durable.
    FileChanged(String),
    /// The disk began a sync.
    SyncStarted { file: String },
    /// The disk finished a sync.
    SyncFinished { file: String, failed: bool },
    /// A power loss discarded the unsynced change with this description.
    WritesLost(String),
    /// Synced bytes were corrupted.
    Corrupted {
        file: String,
        offset: u64,
        bytes: u64,
    },
    /// The plan's fault at `fault_index` was injected on `nodes`. Each injection has its own `id`.
    FaultInjected {
        id: FaultId,
        fault_index: usize,
        kind_name: &'static str,
        nodes: Vec<NodeId>,
        description: String,
    },
    /// The injected fault `id` healed.
    FaultEnded {
        id: FaultId,
        kind_name: &'static str,
    },
    /// The node became the leader of a group.
    LeaderElected { group: u32 },
    /// The node stopped leading a group.
    LeaderSteppedDown { group: u32 },
    /// The node hit a probe.
    ProbeHit(&'static str),
    /// The node reached the site of the enabled mutation.
    MutationHit(&'static str),
    /// The node observed an event, which has this `Debug` text.
    Observed(String),
    /// The client invoked the operation with this index in the history.
    OperationInvoked { operation: usize, request: Request },
    /// The client completed the operation with this index in the history.
    OperationCompleted { operation: usize, outcome: Outcome },
    /// The node logged a line.
    Log(String),
    /// The node logged a line about its work for `client`.
    ClientLog { client: NodeId, text: String },
}

/// Why a message was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropReason {
    /// The [link rule](crate::network::LinkRule) with this name dropped it.
    LinkRule(&'static str),
    /// The sender's process had stopped, and sent it from the rest of a handler or a destructor.
    SenderDown,
    /// The receiver had no process when the message arrived.
    ReceiverDown,
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            DropReason::LinkRule(name) => name,
            DropReason::SenderDown => "the sender has stopped",
            DropReason::ReceiverDown => "the receiver is down",
        })
    }
}

impl TraceEventKind {
    /// Returns the name of the event's subsystem, for filtering.
    pub fn topic(&self) -> &'static str {
        use TraceEventKind::*;
        match self {
            StageEntered(_) => "run",
            Booted | Stopped { .. } => "process",
            MessageSent { .. } | MessageReceived { .. } | MessageDropped { .. } => "network",
            TimerFired { .. } => "timer",
            ChoiceOverridden(_) => "schedule",
            FileWritten { .. } | FileChanged(_) | WritesLost(_) | Corrupted { .. } => "disk",
            SyncStarted { .. } | SyncFinished { .. } => "disk",
            FaultInjected { .. } | FaultEnded { .. } => "fault",
            LeaderElected { .. } | LeaderSteppedDown { .. } => "leader",
            ProbeHit(_) => "probe",
            MutationHit(_) => "mutation",
            Observed(_) => "observation",
            OperationInvoked { .. } | OperationCompleted { .. } => "client",
            Log(_) | ClientLog { .. } => "node",
        }
    }
}

impl fmt::Display for TraceEventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use TraceEventKind::*;
        match self {
            StageEntered(stage) => write!(f, "{stage}"),
            Booted => f.write_str("boots"),
            Stopped { power_lost: true } => f.write_str("loses power"),
            Stopped { power_lost: false } => f.write_str("stops"),
            MessageSent {
                id, to, message, ..
            } => write!(f, "sends #{id} to {to}: {message}"),
            MessageReceived { id, from, message } => {
                write!(f, "receives #{id} from {from}: {message}")
            }
            MessageDropped { id, to, reason } => write!(f, "loses #{id} to {to}: {reason}"),
            TimerFired { token } => write!(f, "timer {token} fires"),
            ChoiceOverridden(choice) => write!(f, "{choice}"),
            FileWritten {
                file,
                offset,
                bytes,
            } => write!(f, "writes {bytes} bytes to {file} at {offset}"),
            SyncStarted { file } => write!(f, "starts to sync {file}"),
            SyncFinished { file, failed } if *failed => write!(f, "fails to sync {file}"),
            SyncFinished { file, .. } => write!(f, "has synced {file}"),
            WritesLost(description) => write!(f, "loses {description}"),
            Corrupted {
                file,
                offset,
                bytes,
            } => write!(
                f,
                "has {bytes} synced bytes of {file} corrupted at {offset}"
            ),
            FaultInjected { description, .. } => f.write_str(description),
            FaultEnded { kind_name, .. } => write!(f, "{kind_name} ends"),
            LeaderElected { group } => write!(f, "leads group {group}"),
            LeaderSteppedDown { group } => write!(f, "stops leading group {group}"),
            ProbeHit(name) => write!(f, "hits {name}"),
            MutationHit(name) => write!(f, "runs mutation {name}"),
            Observed(text) => f.write_str(text),
            OperationInvoked { operation, request } => {
                write!(f, "begins op {operation}: {request}")
            }
            OperationCompleted { operation, outcome } => {
                write!(f, "ends op {operation}: {outcome}")
            }
            ClientLog { client, text } => write!(f, "{client} {text}"),
            FileChanged(text) | Log(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for TraceEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = self.node.map(|node| node.to_string()).unwrap_or_default();
        write!(f, "{:>11} {node:<9} {}", self.time, self.kind)
    }
}
