//! Row versions, indexes, and the transactions that decide which versions a snapshot sees.

mod heap;
mod index;
pub mod log;
mod transactions;
mod vacuum;

pub use heap::{Heap, Holder, Tid, Version};
pub use index::{Edge, Index, Key, Position};
pub use transactions::{NO_XID, Snapshot, Status, Transactions, View, Xid};
pub use vacuum::{Dead, Garbage};

/// One table's contents. The indexes are in the order of its definition.
pub struct Stored {
    pub heap: Heap,
    pub indexes: Vec<Index>,
}
