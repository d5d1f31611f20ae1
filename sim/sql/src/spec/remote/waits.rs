//! The graph of which backends wait for which.

use crate::Datum;

/// A process id, and the ids of the processes that it waits for.
pub type Wait = (Datum, Vec<Datum>);

/// Whether some of `waits` form a cycle.
pub fn has_cycle(mut waits: Vec<Wait>) -> bool {
    // Removes each waiter that waits for no other waiter, until only cycles are left.
    while let Some(index) = (waits.iter())
        .position(|(_, blockers)| !waits.iter().any(|(other, _)| blockers.contains(other)))
    {
        waits.swap_remove(index);
    }
    !waits.is_empty()
}
