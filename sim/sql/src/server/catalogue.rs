//! The names of the model's mutations and probes.

use seedfall_kernel::{Mutation, Probe};

pub const MUTATIONS: &[Mutation] = &[
    Mutation::new(
        "no-recheck-after-wait",
        "At READ COMMITTED, a statement that waited for a row goes on with the values that it first read",
    ),
    Mutation::new(
        "second-updater-wins",
        "Under one snapshot, a row that has changed since is written all the same",
    ),
    Mutation::new(
        "snapshot-for-each-statement",
        "REPEATABLE READ and SERIALIZABLE take a new snapshot for each statement",
    ),
    Mutation::new(
        "unique-check-ignores-running",
        "A unique check overlooks an insert that has not yet committed",
    ),
    Mutation::new(
        "vacuum-ignores-snapshots",
        "Vacuum removes versions that an open snapshot still sees",
    ),
    Mutation::new(
        "locks-released-before-visibility",
        "A commit releases its locks before it becomes visible",
    ),
    Mutation::new(
        "commit-skips-sync",
        "A commit is visible and acknowledged before its record is durable",
    ),
    Mutation::new(
        "recovered-frame-never-durable",
        "Recovery takes the log's last frame for durable, though its sync may have failed",
    ),
    Mutation::new(
        "log-directory-never-synced",
        "The log's directory is not synced, so under POSIX rules a power loss can remove the log",
    ),
    Mutation::new(
        "siread-locks-dropped-at-commit",
        "A transaction's SIREAD locks end with it",
    ),
    Mutation::new(
        "newer-versions-ignored",
        "A read notes no conflict with the writer of a version that it cannot see",
    ),
    Mutation::new(
        "index-gaps-unlocked",
        "An index scan takes SIREAD locks only on the rows that it finds",
    ),
    Mutation::new(
        "page-split-drops-siread-locks",
        "The new page of a split does not inherit the old page's SIREAD locks",
    ),
    Mutation::new(
        "no-check-at-commit",
        "A commit does not look for the dangerous structures that it completes",
    ),
    Mutation::new(
        "read-locks-released-early",
        "Under two-phase locking, a read lock ends with its statement",
    ),
];

pub const PROBES: &[Probe] = &[
    Probe::new(
        "statement-started",
        "The server began to run a client's SQL",
    ),
    Probe::new("lock-awaited", "A session began to wait for a lock"),
    Probe::new(
        "row-rechecked",
        "A statement moved on to a version newer than its snapshot",
    ),
    Probe::new("deadlock-detected", "A statement failed with 40P01"),
    Probe::new("serialization-failed", "A statement failed with 40001"),
    Probe::new("key-duplicated", "A statement failed with 23505"),
    Probe::new(
        "session-stalled",
        "A session was put aside between two steps, as its query asked",
    ),
    Probe::new(
        "siread-promoted",
        "SIREAD locks gave way to one on their page or relation",
    ),
    Probe::new("latch-awaited", "A step had to wait for the SSI latch"),
    Probe::new("index-page-split", "A leaf page of an index split"),
    Probe::new("index-page-merged", "Vacuum removed an empty leaf page"),
    Probe::new(
        "commit-logged",
        "The server wrote to its log, and began a sync",
    ),
    Probe::new("commits-grouped", "Several commits shared one sync"),
    Probe::new("log-replayed", "The server rebuilt its tables from its log"),
    Probe::new("log-tail-trimmed", "Recovery cut a torn frame from the log"),
    Probe::new(
        "transaction-queued",
        "A transaction had to wait for a free connection",
    ),
    Probe::new(
        "session-abandoned",
        "The server rolled back a transaction whose client had gone",
    ),
    Probe::new(
        "client-drained",
        "The server confirmed that none of a client's SQL still ran",
    ),
    Probe::new(
        "connection-lost",
        "A client gave up its connection with no answer to its SQL",
    ),
];
