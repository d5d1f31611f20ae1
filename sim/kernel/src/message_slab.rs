//! Storage for messages in flight. The event queue holds only their indexes, so it is not generic
//! over the message type.

use std::fmt::Debug;
use std::mem::ManuallyDrop;

/// The metadata of a message.
#[derive(Clone, Copy, Default)]
pub(crate) struct Header {
    /// Identifies the message in the trace. A duplicate has the id of its original.
    pub id: u64,
    pub source_port: u32,
    pub destination_port: u32,
}

struct Slot<M> {
    header: Header,
    next_free_index: u32,
    message: Option<M>,
}

/// A slab whose slots are written field by field. The `slab` crate moves a whole entry, which
/// measured as a tenth of the event loop.
pub(crate) struct MessageSlab<M> {
    slots: Vec<Slot<M>>,
    /// Head of the free list, which ends at `slots.len()`.
    free_index: u32,
    sent_count: u64,
}

impl<M> MessageSlab<M> {
    pub fn new() -> Self {
        MessageSlab {
            slots: Vec::new(),
            free_index: 0,
            sent_count: 0,
        }
    }

    /// Stores `message` under a new id and returns its index.
    #[inline(always)]
    pub fn insert(&mut self, source_port: u32, destination_port: u32, message: M) -> u32 {
        self.sent_count += 1;
        let header = Header {
            id: self.sent_count,
            source_port,
            destination_port,
        };
        self.insert_with_header(header, message)
    }

    #[inline(always)]
    fn insert_with_header(&mut self, header: Header, message: M) -> u32 {
        // Without a destructor on the unwind path, the compiler moves the message only once.
        let message = ManuallyDrop::new(message);
        let index = self.free_index;
        let slot = match self.slots.get_mut(index as usize) {
            Some(slot) => slot,
            None => Self::push_free_slot(&mut self.slots),
        };
        self.free_index = slot.next_free_index;
        slot.header = header;
        // A free slot holds `None`, so forgetting the old value omits only dead drop code.
        std::mem::forget(slot.message.replace(ManuallyDrop::into_inner(message)));
        index
    }

    #[cold]
    fn push_free_slot(slots: &mut Vec<Slot<M>>) -> &mut Slot<M> {
        slots.push_mut(Slot {
            header: Header::default(),
            next_free_index: slots.len() as u32 + 1,
            message: None,
        })
    }

    #[inline]
    pub fn get_header(&self, index: u32) -> Header {
        self.slots[index as usize].header
    }

    /// Removes the message at `index` and frees its slot.
    #[inline(always)]
    pub fn remove(&mut self, index: u32) -> M {
        let slot = &mut self.slots[index as usize];
        slot.next_free_index = std::mem::replace(&mut self.free_index, index);
        slot.message.take().expect("a message is removed once")
    }
}

impl<M: Clone + Debug> MessageSlab<M> {
    pub fn get_message(&self, index: u32) -> &M {
        let message = self.slots[index as usize].message.as_ref();
        message.expect("the message is in flight")
    }

    /// Stores a copy of the message at `index`, under the same id, and returns the copy's index.
    pub fn duplicate(&mut self, index: u32) -> u32 {
        self.insert_with_header(self.get_header(index), self.get_message(index).clone())
    }
}
