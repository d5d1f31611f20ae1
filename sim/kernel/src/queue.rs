//! The event queue: a priority queue ordered by time, and then by insertion order.
//!
//! Nearly every event is due within 130 ms. Those go into a timing wheel, whose buckets are short
//! sorted linked lists, with a bitmap to skip the empty buckets. Other events go into an overflow
//! heap. Simulated time in which nothing happens costs nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use seedfall_contract::Time;

const BUCKET_SHIFT: u32 = 5;
const BUCKET_COUNT: usize = 64 * 64;
/// An insertion that would traverse more slots than this goes to the overflow heap, so that a
/// burst into one bucket does not take quadratic time.
const MAX_LIST_TRAVERSAL: usize = 8;
const NONE: u32 = u32::MAX;
const NEVER: u64 = u64::MAX;

struct Slot<E> {
    time: Time,
    sequence: u64,
    event: E,
    next: u32,
}

/// The head of each bucket's list, and a two-level bitmap of the non-empty buckets.
struct Wheel {
    heads: [u32; BUCKET_COUNT],
    /// One bit per bucket that holds an event.
    occupied: [u64; 64],
    /// One bit per word of `occupied` that is not zero.
    summary: u64,
    /// The number of the earliest non-empty bucket, counted from time zero. It is computed in
    /// advance, so that `pop` does not wait for the bitmap search.
    first: u64,
}

pub(crate) struct Queue<E> {
    now: Time,
    push_count: u64,
    slots: Vec<Slot<E>>,
    /// Head of the free list, which ends at `slots.len()`.
    free_index: u32,
    wheel: Wheel,
    overflow: BinaryHeap<Reverse<(Time, u64, u32)>>,
    /// The due time of the earliest event in `overflow`.
    overflow_min_time: Time,
}

impl<E: Copy + Default> Queue<E> {
    pub fn new() -> Self {
        Queue {
            now: Time::ZERO,
            push_count: 0,
            slots: Vec::new(),
            free_index: 0,
            wheel: Wheel {
                heads: [NONE; BUCKET_COUNT],
                occupied: [0; 64],
                summary: 0,
                first: NEVER,
            },
            overflow: BinaryHeap::new(),
            overflow_min_time: Time(NEVER),
        }
    }

    /// Returns the due time of the event that was popped last.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// Sets the current time, forwards or backwards. The queue must be empty.
    pub fn set_now(&mut self, time: Time) {
        assert!(self.wheel.summary == 0 && self.overflow.is_empty());
        self.now = time;
    }

    /// Returns the largest number of events that the queue has held.
    pub fn peak_length(&self) -> usize {
        self.slots.len()
    }

    /// Adds `event`. A `time` in the past means now.
    #[inline(always)]
    pub fn push(&mut self, time: Time, event: E) {
        let time = time.max(self.now);
        let (index, number, sequence) =
            (self.free_index, time.0 >> BUCKET_SHIFT, self.push_count + 1);
        self.push_count = sequence;
        let slot = match self.slots.get_mut(index as usize) {
            Some(slot) => slot,
            None => push_free_slot(&mut self.slots),
        };
        self.free_index = slot.next;
        (slot.time, slot.sequence, slot.event, slot.next) = (time, sequence, event, NONE);
        if self.is_in_wheel_range(number) && self.wheel.heads[get_bucket_index(number)] == NONE {
            self.wheel.insert_into_empty_bucket(number, index);
        } else {
            self.insert_slow(index, time);
        }
    }

    /// Removes the earliest event and advances the current time to its due time.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<E> {
        let head = self.wheel.heads[get_bucket_index(self.wheel.first)];
        let (index, slot) = match self.slots.get_mut(head as usize) {
            Some(slot) if slot.time < self.overflow_min_time => {
                self.wheel.pop_head(slot.next);
                (head, slot)
            }
            _ => {
                let index = self.pop_with_overflow(head)?;
                (index, &mut self.slots[index as usize])
            }
        };
        slot.next = std::mem::replace(&mut self.free_index, index);
        self.now = slot.time;
        Some(slot.event)
    }

    /// Removes the earlier of the wheel's `head` and the heap's minimum, and returns its slot index.
    #[inline(never)]
    fn pop_with_overflow(&mut self, head: u32) -> Option<u32> {
        let Reverse((time, sequence, index)) = *self.overflow.peek()?;
        if let Some(slot) = self.slots.get(head as usize)
            && (slot.time, slot.sequence) < (time, sequence)
        {
            self.wheel.pop_head(slot.next);
            return Some(head);
        }
        self.overflow.pop();
        self.overflow_min_time = self.overflow.peek().map_or(Time(NEVER), |next| next.0.0);
        Some(index)
    }

    #[inline]
    fn is_in_wheel_range(&self, number: u64) -> bool {
        number.wrapping_sub(self.now.0 >> BUCKET_SHIFT) < BUCKET_COUNT as u64
    }

    /// Inserts a slot whose bucket is occupied or beyond the wheel's range.
    #[inline(never)]
    fn insert_slow(&mut self, index: u32, time: Time) {
        if !self.is_in_wheel_range(time.0 >> BUCKET_SHIFT) || !self.insert_into_bucket(index, time)
        {
            self.overflow.push(Reverse((time, self.push_count, index)));
            self.overflow_min_time = self.overflow_min_time.min(time);
        }
    }

    /// Inserts a slot into its bucket's non-empty list. Returns `false` if the list is too long.
    #[inline]
    fn insert_into_bucket(&mut self, index: u32, time: Time) -> bool {
        let bucket = get_bucket_index(time.0 >> BUCKET_SHIFT);
        let mut before = self.wheel.heads[bucket];
        if time < self.slots[before as usize].time {
            self.slots[index as usize].next = before;
            self.wheel.heads[bucket] = index;
            return true;
        }
        for _ in 0..MAX_LIST_TRAVERSAL {
            let after = self.slots[before as usize].next;
            if after == NONE || time < self.slots[after as usize].time {
                self.slots[index as usize].next = after;
                self.slots[before as usize].next = index;
                return true;
            }
            before = after;
        }
        false
    }
}

impl Wheel {
    /// Makes the slot at `index` the head of the empty bucket `number`.
    #[inline(always)]
    fn insert_into_empty_bucket(&mut self, number: u64, index: u32) {
        let bucket = get_bucket_index(number);
        self.heads[bucket] = index;
        self.occupied[bucket / 64] |= 1 << (bucket % 64);
        self.summary |= 1 << (bucket / 64);
        self.first = self.first.min(number);
    }

    /// Makes `next` the head of the first bucket, and updates `first` if that empties the bucket.
    #[inline(always)]
    fn pop_head(&mut self, next: u32) {
        let bucket = get_bucket_index(self.first);
        let (word, bit) = (bucket / 64, bucket % 64);
        self.heads[bucket] = next;
        self.occupied[word] &= !(u64::from(next == NONE) << bit);
        let rest = self.occupied[word] >> bit;
        self.first = match rest {
            0 => self.find_next_bucket(word),
            _ => self.first + u64::from(rest.trailing_zeros()),
        };
    }

    /// Returns the first non-empty bucket after bitmap word `word`, wrapping around the wheel.
    #[inline(always)]
    fn find_next_bucket(&mut self, word: usize) -> u64 {
        self.summary &= !(u64::from(self.occupied[word] == 0) << word);
        if self.summary == 0 {
            return NEVER;
        }
        let words = self.summary.rotate_right(word as u32 + 1).trailing_zeros() + 1;
        let bits = self.occupied[(word + words as usize) % 64];
        (self.first & !63) + u64::from(words * 64 + bits.trailing_zeros())
    }
}

#[cold]
fn push_free_slot<E: Default>(slots: &mut Vec<Slot<E>>) -> &mut Slot<E> {
    slots.push_mut(Slot {
        time: Time::ZERO,
        sequence: 0,
        event: E::default(),
        next: slots.len() as u32 + 1,
    })
}

/// Returns the index in the wheel of the bucket `number`, which is counted from time zero.
#[inline]
fn get_bucket_index(number: u64) -> usize {
    (number % BUCKET_COUNT as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn pops_in_the_order_of_a_stable_sort() {
        for seed in 0..200 {
            let mut random = Random::new(seed, "queue", 0);
            let max_delay = 1 << random.below(22);
            let mut queue = Queue::new();
            let mut expected = std::collections::BTreeSet::new();
            for event in 0..3_000_u32 {
                let time = Time(queue.now().0 + random.magnitude(0..=max_delay));
                queue.push(time, event);
                expected.insert((time, event));
                while random.chance(seedfall_contract::Ratio::percent(48)) {
                    let popped = queue.pop().map(|event| (queue.now(), event));
                    assert_eq!(popped, expected.pop_first());
                }
            }
        }
    }
}
