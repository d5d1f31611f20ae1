//! The encodings of plans, results and trace events.

use seedfall_contract::{
    HistoryPosition, NodeId, Operation, Outcome, Phase, Ratio, Request, Stage, Time, Verdict,
    Violation,
};
use seedfall_harness::faults::{Fault, FaultAction, LinkEffect, LinkFault, Target, Trigger};
use seedfall_harness::{
    Branch, CheckerResult, DiskRecord, DiskRecording, Operations, Plan, RunResult, Step,
};
use seedfall_kernel::fs::{DiskImage, DiskState, ImageContents, ImageEntry, UnsyncedChanges};
use seedfall_kernel::probes::LoggedHit;
use seedfall_kernel::schedule::{Choice, ChoiceKind, Choices, RecordedChoice};
use seedfall_kernel::trace::{DropReason, TraceEvent, TraceEventKind};
use seedfall_kernel::{FaultId, FileOperation, Run, Sample};

use crate::wire::{Wire, wire_converted, wire_enum, wire_struct};

wire_struct! {
    Time { 0 }
    FaultId { 0 }
    Request { function, input }
    Step { at, client, request }
    Branch { at, schedule_seed }
    Trigger { probe, steps, delay, times, skip }
    ImageEntry { parent_index, name, contents }
    DiskImage { entries }
    FileOperation { time, unsynced }
    UnsyncedChanges { file_count, name_count }
    DiskRecording { image_time, server }
    DiskRecord { images, operations, boots }
    LinkFault { effect, peers, probability, is_outbound }
    Fault { at, trigger, action, targets, duration, is_permanent }
    Plan { settings, operations, faults, schedule_seed, choices, branches, mutation }
    Choice { node, kind, subject, index, value }
    Choices { uses_defaults, overrides }
    RecordedChoice { time, is_default, choice }
    HistoryPosition { order, time }
    Operation { client, phase, request, invoked, completed, outcome }
    LoggedHit { probe_index, node, time }
    Sample { name, time, value }
    Run { duration, simulated_time, event_count, message_count, history, probe_hits, samples }
    CheckerResult { checker, verdict, panic_location }
    RunResult {
        run, checker_results, is_cancelled, digest, message_digest, setup_overran, steps,
        choices, faults, fault_effect_counts, active_faults, mutation_hit_count,
        reached_mutations, hit_log, metrics, disk_record
    }
    TraceEvent { id, cause, time, node, kind }
}

wire_converted! {
    Ratio as u32: |ratio| ratio.of(1_000_000) as u32, Ratio::per_million;
    NodeId as (bool, u16): |id| (id.is_client(), id.number()), |(is_client, number)| {
        if is_client { NodeId::client(number) } else { NodeId::server(number) }
    };
}

wire_enum! { Operations { Generated(seed), Listed(steps) } }
wire_enum! {
    ChoiceKind { Latency, Hit, Delay, Duplicate, Sync, ClockRate, ClockOrigin, Decision, Random }
}
wire_enum! {
    DiskState {
        Random, Lost, Kept, OnlyNames, OnlyData, NoNames, NoData, LastName, Partial(number),
    }
}
wire_enum! {
    ImageContents { Directory, File { length, extents }, Symlink(target), HardLink(index) }
}
wire_enum! { Phase { Setup, Main, Closing } }
wire_enum! { Outcome { Ok(value), Failed(reason), Unknown(reason) } }
wire_enum! { Verdict { Held { judged, unit }, Violated(violation), Unknown(reason) } }
wire_enum! { DropReason { LinkRule(name), SenderDown, ReceiverDown } }
wire_enum! {
    Target { Node(id), Leader(group), LeaderOrServer(group), Trigger, Sender, Servers, Clients }
}
wire_enum! {
    LinkEffect {
        Partition, OneWayPartition, SlowLink { delay }, Clog, Loss,
        Duplication { delay, is_ordered }, Reordering { delay, is_ordered },
    }
}
wire_enum! {
    FaultAction {
        Crash, PowerLoss(state), ClusterPowerLoss, Pause, ClientCrash, ClientPause, Link(link),
        ClockJump { offset, is_backward }, DiskStall, FailedSync, DiskFull, Corruption, ReadError,
        ShortWrite,
    }
}
wire_enum! {
    Stage {
        Setup, Faults, Draining { has_unavailable_servers }, QuorumOnly, Quiescing, FinalRequests,
        CatchingUp, Completed, TimedOut,
    }
}
wire_enum! {
    TraceEventKind {
        StageEntered(stage),
        Booted,
        Stopped { power_lost },
        MessageSent { id, to, message, source_port, destination_port },
        MessageReceived { id, from, message },
        MessageDropped { id, to, reason },
        TimerFired { token },
        ChoiceOverridden(choice),
        FileWritten { file, offset, bytes },
        FileChanged(description),
        SyncStarted { file },
        SyncFinished { file, failed },
        WritesLost(description),
        Corrupted { file, offset, bytes },
        FaultInjected { id, fault_index, kind_name, nodes, description },
        FaultEnded { id, kind_name },
        LeaderElected { group },
        LeaderSteppedDown { group },
        ProbeHit(name),
        MutationHit(name),
        Observed(text),
        OperationInvoked { operation, request },
        OperationCompleted { operation, outcome },
        Log(line),
        ClientLog { client, text },
    }
}

impl Wire for Violation {
    fn encode(&self, output: &mut Vec<u8>) {
        self.kind.encode(output);
        self.summary.encode(output);
        self.witness.encode(output);
        self.time.encode(output);
        self.nodes.encode(output);
        self.evidence_times.encode(output);
        self.evidence_probes.encode(output);
        self.source_event.encode(output);
        self.operations.encode(output);
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        let mut violation = Violation::new(String::decode(input)?, String::decode(input)?);
        violation =
            (Vec::<String>::decode(input)?.into_iter()).fold(violation, Violation::with_detail);
        violation = (Option::decode(input)?.into_iter()).fold(violation, Violation::with_time);
        violation = (Vec::decode(input)?.into_iter()).fold(violation, Violation::with_node);
        violation = (Vec::decode(input)?.into_iter()).fold(violation, Violation::with_evidence_at);
        violation = (Vec::<String>::decode(input)?.into_iter())
            .fold(violation, Violation::with_evidence_probe);
        violation =
            (Option::decode(input)?.into_iter()).fold(violation, Violation::with_source_event);
        Some((Vec::decode(input)?.into_iter()).fold(violation, Violation::involving))
    }
}
