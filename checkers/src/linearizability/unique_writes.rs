//! Decides the linearizability of a register in O(n log n) time, if no observed value is written twice.
//!
//! This extends the zones of Gibbons and Korach ("Testing Shared Memories", 1997) to compare-and-set.
//! A write, the reads of its value, the swap that replaces it, the reads of the new value and so on
//! form a *block*, which no other operation can interrupt. One block must precede another if one of
//! its operations completes before one of the other's is invoked. That relation has a cycle only if it
//! has one of length two.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::models::{CasRegister, RegisterAction};
use super::{Decision, NEVER};
use crate::Interval;

const NO_BLOCK: u32 = u32::MAX;

/// The span of a block's operations. The block of the initial value has no write, and comes first.
#[derive(Clone, Copy)]
struct Block {
    id: u32,
    first_completion: u64,
    last_invocation: u64,
}

struct Register<'a> {
    actions: &'a [RegisterAction],
    intervals: &'a [Interval],
    /// Whether each operation is known to have taken effect.
    is_effective: Vec<bool>,
    /// For each value, the effective reads and swaps that observed it.
    observers: FxHashMap<u32, SmallVec<[u32; 2]>>,
    block_ids: Vec<u32>,
}

fn get_observed_value(action: RegisterAction) -> Option<u32> {
    match action {
        RegisterAction::Holds(value) | RegisterAction::Swap(value, _) => Some(value),
        RegisterAction::Lacks(_) | RegisterAction::Write(_) => None,
    }
}

fn get_written_value(action: RegisterAction) -> Option<u32> {
    match action {
        RegisterAction::Write(value) | RegisterAction::Swap(_, value) => Some(value),
        RegisterAction::Holds(_) | RegisterAction::Lacks(_) => None,
    }
}

/// `actions` must have been [prepared](super::Model::prepare). A failed swap belongs to no block, so a
/// history that has one can only be refuted here.
pub(super) fn decide(initial: u32, actions: &[RegisterAction], intervals: &[Interval]) -> Decision {
    let Some(mut register) = Register::new(initial, actions, intervals) else {
        return Decision::Undecided;
    };
    let conflict = register.find_conflict(initial);
    match conflict {
        Some(ids) => {
            let is_involved = |index: usize| {
                register.is_effective[index] && ids.contains(&register.block_ids[index])
            };
            Decision::Conflict((0..actions.len()).map(is_involved).collect())
        }
        None if (actions.iter()).any(|it| matches!(it, RegisterAction::Lacks(_))) => {
            Decision::Undecided
        }
        None => Decision::Linearizable,
    }
}

impl<'a> Register<'a> {
    /// Returns `None` if an observed value has two sources.
    fn new(initial: u32, actions: &'a [RegisterAction], intervals: &'a [Interval]) -> Option<Self> {
        let mut writers = FxHashMap::default();
        for (index, action) in actions.iter().enumerate() {
            if let Some(value) = get_written_value(*action).filter(|it| *it != CasRegister::UNSEEN)
                && (value == initial || writers.insert(value, index).is_some())
            {
                return None;
            }
        }
        let mut register = Register {
            actions,
            intervals,
            is_effective: vec![false; actions.len()],
            observers: FxHashMap::default(),
            block_ids: vec![NO_BLOCK; actions.len()],
        };
        // An operation with an unknown outcome took effect if an effective one observed its value.
        for known in (0..actions.len()).filter(|it| intervals[*it].completed != NEVER) {
            let mut next =
                Some(known).filter(|it| !matches!(actions[*it], RegisterAction::Lacks(_)));
            while let Some(index) = next.filter(|it| !register.is_effective[*it]) {
                register.is_effective[index] = true;
                next = get_observed_value(actions[index]).and_then(|value| {
                    register
                        .observers
                        .entry(value)
                        .or_default()
                        .push(index as u32);
                    writers.get(&value).copied()
                });
            }
        }
        Some(register)
    }

    /// Returns the ids of one or two blocks that together have no linearization.
    fn find_conflict(&mut self, initial: u32) -> Option<[u32; 2]> {
        let initial_id = self.actions.len() as u32;
        let Some(initial_block) = self.build_block(initial_id, initial) else {
            return Some([initial_id; 2]);
        };
        let mut blocks = Vec::new();
        for (id, action) in (0..).zip(self.actions) {
            if let RegisterAction::Write(value) = *action
                && self.is_effective[id as usize]
            {
                let Some(block) = self.build_block(id, value) else {
                    return Some([id; 2]);
                };
                blocks.push(block);
            }
        }
        // What is left observed a value that no write leads to.
        let mut operations = self.block_ids.iter().zip(&self.is_effective);
        if operations.any(|(id, is_effective)| *id == NO_BLOCK && *is_effective) {
            return Some([NO_BLOCK; 2]);
        }
        blocks.sort_unstable_by_key(|block| block.first_completion);
        match blocks.first() {
            Some(first) if first.first_completion < initial_block.last_invocation => {
                Some([initial_id, first.id])
            }
            _ => find_cycle(&blocks),
        }
    }

    /// Assigns `id` to the write at that index, if there is one, and to all that descends from its
    /// `value`. Returns `None` if those operations alone have no linearization.
    fn build_block(&mut self, id: u32, value: u32) -> Option<Block> {
        let mut block = Block {
            id,
            first_completion: NEVER,
            last_invocation: 0,
        };
        let mut is_valid = true;
        // The operations of one step can come in any order, and must follow those of earlier steps.
        let mut add_step = |indices: &[u32]| {
            let earlier_invocation = block.last_invocation;
            for &index in indices {
                let interval = self.intervals[index as usize];
                self.block_ids[index as usize] = id;
                is_valid &= interval.completed >= earlier_invocation;
                block.first_completion = block.first_completion.min(interval.completed);
                block.last_invocation = block.last_invocation.max(interval.invoked);
            }
        };
        if (id as usize) < self.actions.len() {
            add_step(&[id]);
        }
        let (mut values, mut has_fork) = (SmallVec::<[u32; 2]>::from_slice(&[value]), false);
        while let Some(value) = values.pop() {
            let get_new_value = |index: &u32| get_written_value(self.actions[*index as usize]);
            let observers = self.observers.remove(&value).unwrap_or_default();
            let (swaps, reads): (SmallVec<[u32; 2]>, SmallVec<[u32; 8]>) = (
                observers
                    .iter()
                    .copied()
                    .filter(|it| get_new_value(it).is_some())
                    .collect(),
                observers
                    .iter()
                    .copied()
                    .filter(|it| get_new_value(it).is_none())
                    .collect(),
            );
            add_step(&reads);
            add_step(&swaps);
            has_fork |= swaps.len() > 1;
            values.extend(swaps.iter().filter_map(get_new_value));
        }
        (is_valid && !has_fork).then_some(block)
    }
}

/// Returns two blocks that must each precede the other. `blocks` is sorted by first completion.
fn find_cycle(blocks: &[Block]) -> Option<[u32; 2]> {
    // For each prefix of `blocks`, its block with the last invocation.
    let mut latest: Vec<Block> = Vec::with_capacity(blocks.len());
    for (index, block) in blocks.iter().enumerate() {
        let preceding_count =
            blocks[..index].partition_point(|it| it.first_completion < block.last_invocation);
        if let Some(other) = latest[..preceding_count].last()
            && block.first_completion < other.last_invocation
        {
            return Some([other.id, block.id]);
        }
        let previous = latest
            .last()
            .filter(|it| it.last_invocation > block.last_invocation);
        latest.push(*previous.unwrap_or(block));
    }
    None
}
