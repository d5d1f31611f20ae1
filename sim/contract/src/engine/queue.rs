//! The trait that a queue's adapter implements, and the requests of the `queue` workload.
//!
//! | Function | Input | Result |
//! |---|---|---|
//! | `enqueue` | An element, `[id, bytes]` | Nil |
//! | `dequeue` | None | An element, or nil if the queue is empty |
//! | `drain` | None | The elements that it dequeued until the queue was empty |
//! | `reopen`, `maintain` | None | Nil |

use super::{EngineResult, MAX_VALUE_BYTES, MIN_VALUE_BYTES, Options, ValueId};
use crate::Value;

/// A dequeued element is `["corrupt", bytes]` if its contents are those of no id.
pub const CORRUPT_MARKER: &str = "corrupt";

/// An embedded, durable FIFO queue. Several threads call it at once, and its methods may block. A
/// call that returns `Ok` must be durable. One that returns an error may or may not take effect.
pub trait Queue: Send + Sync + Sized + 'static {
    /// Whether a sweep is inconclusive unless the queue replaces or removes a file as it runs.
    const REPLACES_FILES: bool = false;

    /// Opens the queue's files below the working directory, and creates them if they are missing.
    fn open(options: &mut Options) -> EngineResult<Self>;

    /// Adds `element` at the back.
    fn enqueue(&self, element: &[u8]) -> EngineResult;

    /// Removes and returns the front element, or returns `None` if the queue is empty.
    fn dequeue(&self) -> EngineResult<Option<Vec<u8>>>;

    /// Runs a compaction or other maintenance. No other call is in progress.
    fn run_maintenance(&mut self) -> EngineResult {
        Ok(())
    }

    /// Closes the queue. The default drops it.
    fn close(self) -> EngineResult {
        Ok(())
    }
}

/// Returns the element with this `id` and `length` in bytes.
pub fn encode_element(id: ValueId, length: u64) -> Value {
    Value::list([i64::from(id), length as i64])
}

/// Returns the id and length of `element`, or `None` if either is out of range.
pub fn decode_element(element: &Value) -> Option<(ValueId, u64)> {
    let [id, length] = element.as_ints()?;
    let is_valid = |length: &u64| (MIN_VALUE_BYTES..=MAX_VALUE_BYTES).contains(length);
    Some((
        id.try_into().ok()?,
        length.try_into().ok().filter(is_valid)?,
    ))
}
