//! The probes and mutations of replication. Each mutation is checked where its rule is enforced.

use seedfall_kernel::{Mutation, Probe};

#[rustfmt::skip]
pub(crate) const PROBES: &[Probe] = &[
    Probe::new("pre-vote-began", "A replica asked whether it could win an election"),
    Probe::new("election-began", "A candidate asked for votes"),
    Probe::new("candidate-ignored", "A replica ignored a candidate because it has a live leader"),
    Probe::new("vote-granted", "A replica sent its vote"),
    Probe::new("vote-refused", "A candidate's log was less up to date than a voter's"),
    Probe::new("leader-stepped-down", "A leader became a follower"),
    Probe::new("quorum-lost", "A leader stepped down because a quorum was silent"),
    Probe::new("take-over-sent", "A leader sent TimeoutNow"),
    Probe::new("transfer-abandoned", "A transfer of leadership timed out"),
    Probe::new("command-proposed", "A leader appended a client's command to its log"),
    Probe::new("append-acknowledged", "A follower acknowledged more entries as durable"),
    Probe::new("append-rejected", "A follower lacked the entry that precedes an AppendEntries"),
    Probe::new("log-truncated", "A follower dropped entries that conflict with its leader's"),
    Probe::new("entry-committed", "A leader's commit index advanced"),
    Probe::new("command-answered", "A leader applied a command and replied to its client"),
    Probe::new("read-index-began", "A leader asked its followers to confirm a read"),
    Probe::new("read-index-served", "A leader served a confirmed read"),
    Probe::new("read-repeated", "A leader was asked to confirm the same read again"),
    Probe::new("lease-read-served", "A leader served a read under its lease"),
    Probe::new("log-compacted", "A replica wrote a checkpoint and dropped old entries"),
    Probe::new("snapshot-sent", "A leader sent a snapshot"),
    Probe::new("snapshot-received", "A follower began to install a snapshot"),
    Probe::new("snapshot-installed", "A snapshot became durable and replaced a follower's state"),
    Probe::new("snapshot-not-needed", "A snapshot reached a follower whose log already had its entries"),
    Probe::new("learner-added", "A leader proposed a new member"),
    Probe::new("learner-promoted", "A leader proposed to make a learner a voter"),
    Probe::new("learner-elected", "A learner won an election"),
    Probe::new("learner-abandoned", "A leader proposed to remove a silent learner"),
    Probe::new("voter-removed", "A leader proposed to remove a voter, to end a move"),
    Probe::new("lost-replica-removed", "A leader proposed to remove a member whose disk was lost"),
    Probe::new("membership-change-committed", "A leader applied a change of membership"),
    Probe::new("replica-erased", "A server discarded a replica that had been removed"),
    Probe::new("tombstone-hit", "A server refused to recreate a removed replica"),
    Probe::new("split-proposed", "A leader proposed a split"),
    Probe::new("split-applied", "A replica applied a split"),
    Probe::new("split-filled-voter", "A split found the new range's uninitialised replica already in a term"),
    Probe::new("read-during-split", "A pending split kept a leader from using its lease"),
    Probe::new("command-outrun-by-split", "A command reached the log after a split had taken its keys"),
    Probe::new("oracle-window-proposed", "The oracle proposed to reserve more timestamps"),
    Probe::new("oracle-window-refused", "A new oracle's window lay below the stored bound"),
    Probe::new("oracle-window-awaited", "A request for a timestamp found none reserved"),
    Probe::new("timestamp-issued", "The oracle issued a timestamp"),
    Probe::new("request-timed-out", "A request to a server timed out"),
    Probe::new("request-redirected", "A client asked a server that does not lead"),
    Probe::new("request-relayed", "A follower relayed a request to its leader"),
    Probe::new("route-refreshed", "A client learned of a split"),
    Probe::new("leader-not-found", "A request timed out, or reached a server that knows no leader"),
    Probe::new("backoff-began", "A client applied its backoff before a retry"),
    Probe::new("group-lookup-sent", "A client asked every server where a group is"),
    Probe::new("call-abandoned", "A client found no leader within `call_timeout`"),
    Probe::new("wal-rewrite-began", "A server began to rewrite its log file"),
    Probe::new("wal-disk-full", "A batch had to wait for space on the disk"),
    Probe::new("wal-sync-failed", "A sync of the log failed"),
    Probe::new("torn-tail-trimmed", "Recovery dropped a batch that was never synced"),
    Probe::new("batch-restored-from-mirror", "Recovery took a batch from its mirror"),
    Probe::new("disk-wiped", "Recovery found synced records corrupted, and discarded the disk"),
    Probe::new("disk-rebuilt", "Every group has replaced the replicas of a discarded disk"),
];

pub(crate) const MUTATIONS: &[Mutation] = &[
    Mutation::new(
        "commit-old-term-by-counting",
        "A leader commits an entry of an earlier term because a quorum has stored it",
    )
    .seen_in("https://github.com/logcabin/logcabin/issues/44"),
    Mutation::new(
        "votes-tallied-as-bare-counter",
        "Every vote response is counted, even a duplicate or one from an earlier term",
    )
    .seen_in("https://github.com/ktoso/akka-raft/issues/45"),
    Mutation::new(
        "append-cuts-matching-suffix",
        "A follower truncates its log at the end of each AppendEntries, although the rest matches the leader's",
    )
    .seen_in("https://github.com/databendlabs/openraft/commit/9540c904da4ae005baec01868e01016f3bc76810"),
    Mutation::new(
        "vote-demands-term-and-length",
        "A shorter log gets no vote, even when it ends in a later term",
    )
    .seen_in("https://github.com/databendlabs/openraft/commit/a48a3282c58bdcae3309545a06431aecf3e65db8"),
    Mutation::new(
        "snapshot-erases-matching-tail",
        "A late snapshot replaces a log that already reaches past it",
    )
    .seen_in("https://github.com/etcd-io/raft/commit/80615be9bb783f5ae358b643c971241d43108b20"),
    Mutation::new(
        "reconfigure-before-own-term-commit",
        "A leader changes the membership while none of its own entries is committed",
    )
    .seen_in("https://github.com/atomix/copycat/issues/23"),
    Mutation::new(
        "read-index-before-own-term-commit",
        "A leader serves reads as soon as it is elected, before it has applied an entry of its own term",
    )
    .seen_in("https://github.com/tikv/tikv/commit/52c22db355f14c191dd525621010c54719c01e74"),
    Mutation::new(
        "read-index-ack-reused",
        "A duplicated read shares the first copy's round of heartbeats, so old responses confirm it and every read ahead of it",
    )
    .seen_in("https://github.com/etcd-io/raft/commit/63903dd1ecd953554ff835b6ec85e1e15f2735c6"),
    Mutation::new(
        "lease-without-clock-check",
        "A lease lasts until the leader hears that it was deposed",
    )
    .seen_in("https://github.com/tikv/tikv/issues/964"),
    Mutation::new(
        "restart-forgets-lease-promise",
        "A restarted follower votes at once, although its leader's lease may still rely on it",
    )
    .seen_in("https://github.com/tikv/tikv/issues/15035"),
    Mutation::new(
        "lease-trusted-after-aborted-transfer",
        "A transfer that times out gives the leader its lease back, though the successor may yet campaign",
    )
    .seen_in("https://github.com/tikv/raft-rs/issues/234"),
    Mutation::new(
        "lost-snapshot-never-resent",
        "A leader sends each follower one snapshot in a term, and never resends it",
    ),
    Mutation::new(
        "append-acked-without-sync",
        "A batch that holds only entries counts as durable once it is written",
    )
    .seen_in("https://github.com/tikv/raft-rs/commit/2f5d963b8757290843a84264b5e890d3f0a380c3"),
    Mutation::new(
        "applied-index-saved-before-data",
        "A checkpoint's index goes to disk one batch before its state",
    )
    .seen_in("https://github.com/etcd-io/etcd/blob/main/Documentation/postmortems/v3.5-data-inconsistency.md"),
    Mutation::new(
        "log-compacted-before-state-sync",
        "Entries are dropped from disk one batch before the checkpoint that replaces them",
    )
    .seen_in("https://github.com/tikv/tikv/pull/2308"),
    Mutation::new(
        "failed-sync-retried-as-success",
        "A server repeats a failed sync, and trusts its success",
    )
    .seen_in("https://knowledge.enterprisedb.com/hc/en-us/articles/13522554539164-Lost-async-page-write-Linux-and-fsync-errors"),
    Mutation::new(
        "mid-log-damage-taken-for-end",
        "Recovery trims the log at the first bad frame, though later ones were synced",
    )
    .seen_in("https://github.com/camunda/camunda/issues/6098"),
    Mutation::new(
        "split-resets-child-vote",
        "A split resets the new range's term and vote, although its uninitialised replica has voted",
    )
    .seen_in("https://github.com/cockroachdb/cockroach/issues/16749"),
    Mutation::new(
        "split-child-state-not-atomic",
        "The new range reaches the disk one batch after the parent has given up its keys",
    )
    .seen_in("https://github.com/cockroachdb/cockroach/pull/20939"),
    Mutation::new(
        "parent-leaves-newborn-behind",
        "A range sends snapshots and changes members while few replicas have applied its last split",
    ),
    Mutation::new(
        "parent-reads-during-pending-split",
        "A lease still covers the keys that a split in the log is giving away",
    )
    .seen_in("https://github.com/tikv/tikv/commit/001ba7bbe35ef35e4c74be3b725027492d16df6c"),
    Mutation::new(
        "apply-overlaps-snapshot-install",
        "Later entries are applied to the old state while a snapshot waits to replace it",
    )
    .seen_in("https://github.com/tikv/tikv/pull/1287"),
    Mutation::new(
        "snapshot-omits-buffered-applies",
        "A snapshot holds the last checkpoint's state under the latest applied index",
    )
    .seen_in("https://github.com/tikv/tikv/commit/16b242722548e71094bc65364a1b45bb5eb998cb"),
    Mutation::new(
        "removed-replica-leaves-no-tombstone",
        "A server keeps no record of a removed replica, so a late message recreates it with no state",
    )
    .seen_in("https://github.com/cockroachdb/cockroach/issues/768"),
    Mutation::new(
        "tso-serves-without-lease",
        "The oracle issues timestamps for as long as it is in the leader role, with no lease",
    )
    .seen_in("https://github.com/tikv/pd/issues/1661"),
    Mutation::new(
        "tso-refused-save-looks-successful",
        "The oracle uses a window that was refused for lying below the stored bound",
    )
    .seen_in("https://github.com/tikv/pd/commit/4b8162f9df59c26358785a7716750825b92851e3"),
    Mutation::new(
        "tso-starts-from-own-clock",
        "A new oracle's first timestamp is its clock, even below the stored bound",
    ),
    Mutation::new(
        "tso-waits-for-wall-clock",
        "The oracle's time is its wall clock, however far that is behind earlier timestamps, so earlier locks do not expire",
    ),
    Mutation::new(
        "learner-promoted-before-catch-up",
        "A learner becomes a voter before it has any of the log",
    ),
    Mutation::new(
        "lost-voter-never-replaced",
        "A member whose disk is lost is removed, and no other is added",
    ),
    Mutation::new(
        "learner-never-campaigns",
        "Only voters campaign, so a learner with the most up to date log blocks every candidate that counts it as a voter",
    ),
    Mutation::new(
        "move-keeps-old-voter",
        "A move promotes its new voter, and never removes an old one",
    ),
    Mutation::new(
        "early-append-rejected",
        "A follower rejects an AppendEntries that has only arrived out of order",
    ),
    Mutation::new(
        "unreachable-leader-never-bypassed",
        "A client keeps being sent to a leader that it cannot reach, and asks no follower to relay",
    ),
    Mutation::new(
        "redirect-followed-after-backoff",
        "A client backs off after a redirect too, although the redirect names the leader",
    ),
    Mutation::new(
        "moved-group-never-located",
        "A client retries only the members that it has cached, although the group has moved to other servers",
    ),
];
