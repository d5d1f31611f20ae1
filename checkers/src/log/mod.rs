//! Checkers of a sharded log with compare-and-set and truncation.
//!
//! | Request | Input | Result |
//! |---|---|---|
//! | `head` | `[shard]` | `[number, value]` of the newest entry, or nil |
//! | `scan` | `[shard, from, limit]` | `[number, value]` for each entry |
//! | `compare_and_set` | `[shard, number, value]` | whether it appended |
//! | `truncate` | `[shard, cut]` | how many entries it removed |
//!
//! An input may also be a list that begins with one of these. `upgrade` touches no log.
//!
//! Two of the checkers read the one table that the server watches. Its first three columns are the
//! shard, the number and the value, and a row numbered below zero is no entry.

mod contiguity;
mod model;
mod refinement;
mod table;
#[cfg(test)]
mod tests;
mod witness;

pub use contiguity::Contiguity;
pub use model::ShardedLog;
pub use refinement::Refinement;
