//! Connects a machine's storage to simulated time, faults and the trace.

use std::time::Duration;

use seedfall_contract::NodeId;

use crate::event::{Event, EventKind, KernelEvent};
use crate::fs::{FsError, InodeId, SyncTicket};
use crate::machine::ProcessState;
use crate::probes::KernelProbe;
use crate::runtime::Runtime;
use crate::schedule::{ChoiceKind, ChoicePoint};
use crate::storage::{DiskFault, FileOperation, SyncOwner, SyncRequest};
use crate::trace::TraceEventKind;
use crate::world::World;

/// Hits the probe `file-operation`, unless the disk is frozen. The caller must deliver the
/// notification before the disk changes again.
#[inline]
pub(super) fn count_operation(world: &mut World, node: NodeId) {
    let time = world.now();
    let storage = &mut world.get_machine_mut(node).storage;
    if storage.frozen_fs.is_some() {
        return;
    }
    if let Some(log) = &mut storage.operation_log {
        std::hint::cold_path();
        log.push(FileOperation {
            time,
            unsynced: storage.fs.count_unsynced_changes(),
        });
    }
    world.hit_probe(node, KernelProbe::FileOperation as usize);
}

#[inline]
pub(super) fn write_at(
    world: &mut World,
    node: NodeId,
    file: InodeId,
    offset: u64,
    bytes: &[u8],
) -> Result<(), FsError> {
    let fs = &mut world.get_machine_mut(node).storage.fs;
    fs.write_at(file, offset, bytes)?;
    let bytes = bytes.len() as u64;
    world.output.counters.written_byte_count += bytes;
    trace_inode(world, node, file, |file| TraceEventKind::FileWritten {
        file,
        offset,
        bytes,
    });
    count_operation(world, node);
    Ok(())
}

pub(super) fn set_length(
    world: &mut World,
    node: NodeId,
    file: InodeId,
    length: u64,
) -> Result<(), FsError> {
    let fs = &mut world.get_machine_mut(node).storage.fs;
    fs.set_length(file, length)?;
    trace_inode(world, node, file, |file| {
        TraceEventKind::FileChanged(format!("truncates {file} to {length} bytes"))
    });
    count_replacement(world, node);
    Ok(())
}

/// Counts a truncation, rename, link or deletion.
pub(super) fn count_replacement(world: &mut World, node: NodeId) {
    world.hit_probe(node, KernelProbe::FileReplaced as usize);
    count_operation(world, node);
}

#[inline]
pub(super) fn check_free_space(world: &mut World, node: NodeId) -> Result<(), FsError> {
    match apply_fault(world, node, |fault| fault == DiskFault::Full) {
        Some(_) => Err(FsError::NoSpace),
        None => Ok(()),
    }
}

/// Queues the sync of `ticket`, and starts it if the disk is idle.
pub(super) fn request_sync(
    world: &mut World,
    node: NodeId,
    ticket: SyncTicket,
    token: u64,
    owner: SyncOwner,
) {
    let machine = world.get_machine_mut(node);
    let storage = &mut machine.storage;
    storage.syncs.push_back(SyncRequest {
        ticket,
        incarnation: machine.incarnation,
        token,
        owner,
    });
    if storage.syncs.len() == 1 {
        start_next_sync(world, node);
    }
}

fn start_next_sync(world: &mut World, node: NodeId) {
    let machine = world.get_machine_mut(node);
    let storage = &machine.storage;
    let Some(inode) = storage.syncs.front().map(|it| it.ticket.get_inode()) else {
        return;
    };
    let (range, power_cycle) = (storage.get_sync_latency_range(), storage.power_cycle);
    let sampled = machine.random.hardware.between(range.clone());
    let describe = || ChoicePoint::centered(node, ChoiceKind::Sync, "sync", range);
    let latency = Duration::from_micros(world.choose(sampled, describe));
    trace_inode(world, node, inode, |file| TraceEventKind::SyncStarted {
        file,
    });
    let outer_cause = std::mem::replace(&mut world.trace.cause, world.trace.last_id);
    world.schedule(
        world.now() + latency,
        KernelEvent::FinishSync { node, power_cycle },
    );
    world.trace.cause = outer_cause;
    world.hit_probe(node, KernelProbe::SyncStarted as usize);
}

/// Completes the sync in progress, unless the disk is stalled. A sync outlives the process that
/// requested it, but not a power loss.
pub(crate) fn finish_sync(runtime: &Runtime, node: NodeId, power_cycle: u32) {
    let world = &mut *runtime.borrow_world_mut();
    if world.get_machine(node).storage.power_cycle != power_cycle {
        return;
    }
    let now = world.now();
    let is_stall = |fault| matches!(fault, DiskFault::StalledUntil(end) if end > now);
    if let Some(DiskFault::StalledUntil(end)) = apply_fault(world, node, is_stall) {
        return world.schedule(end, KernelEvent::FinishSync { node, power_cycle });
    }
    count_operation(world, node);
    runtime.deliver_notifications(world);
    if world.get_machine(node).storage.frozen_fs.is_some() {
        return;
    }
    let has_io_error = apply_fault(world, node, |fault| fault == DiskFault::FailingSyncs).is_some();

    let machine = world.get_machine_mut(node);
    let request = machine
        .storage
        .syncs
        .pop_front()
        .expect("a sync is in progress");
    let (fs, inode) = (&mut machine.storage.fs, request.ticket.get_inode());
    let is_durable = request.ticket.is_durable();
    fs.finish_sync(request.ticket, has_io_error, &mut machine.random.hardware);
    // An error that a stopped process cannot receive stays on the inode for the next process.
    let is_alive = request.incarnation == machine.incarnation;
    let failed = match is_alive && request.owner != SyncOwner::Raw {
        true => fs.take_sync_error(inode).is_err(),
        false => has_io_error,
    };
    trace_inode(world, node, inode, |file| match is_durable || failed {
        true => TraceEventKind::SyncFinished { file, failed },
        false => TraceEventKind::FileChanged(format!("has written back {file}, not durably")),
    });
    count_operation(world, node);
    runtime.deliver_notifications(world);

    let kind = if failed {
        EventKind::SyncFailed
    } else {
        EventKind::SyncSucceeded
    };
    let completion = Event {
        is_for_executor: request.owner == SyncOwner::Executor,
        ..Event::new_local(
            kind,
            node,
            request.incarnation,
            request.token,
            world.trace.last_id,
        )
    };
    match world.get_machine_mut(node) {
        // Through the queue, a resume in this microsecond could reorder it with earlier completions.
        machine if machine.state == ProcessState::Paused => machine.backlog.push(completion),
        _ => world.queue.push(now, completion),
    }
    start_next_sync(world, node);
}

/// Returns the oldest fault on the disk of `node` that `is_relevant` accepts, and reports to the
/// controller that it took effect.
#[inline]
pub(super) fn apply_fault(
    world: &mut World,
    node: NodeId,
    is_relevant: impl Fn(DiskFault) -> bool,
) -> Option<DiskFault> {
    let index = world.get_node_index(node);
    let on_first_effect = |id| world.control.report_fault_effect(id);
    world.machines[index]
        .storage
        .apply_fault(is_relevant, on_first_effect)
}

/// Emits a trace event about `inode`. `create_kind` receives its name.
#[inline]
pub(super) fn trace_inode(
    world: &mut World,
    node: NodeId,
    inode: InodeId,
    create_kind: impl FnOnce(String) -> TraceEventKind,
) {
    if world.trace.is_enabled() {
        std::hint::cold_path();
        let name = world
            .get_machine(node)
            .storage
            .fs
            .namespace
            .describe_inode(inode);
        world.trace(node, || create_kind(name));
    }
}
