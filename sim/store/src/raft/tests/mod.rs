//! Scripted protocol tests.
//!
//! Each file in `scripts` is a transcript. A line that starts with `>` is a command of
//! [`Cluster::run_command`], a line that starts with `#` is a comment, and every other line is the
//! expected output of the command before it. `3@t2` is the entry at index 3, from term 2.
//!
//! `UPDATE_TRANSCRIPTS=1 cargo test -p seedfall-store raft` rewrites the expected output.

mod cluster;
mod node;

use std::fmt::Write;
use std::panic::catch_unwind;

use self::cluster::Cluster;

/// Runs the commands of `script`, and returns it with their actual output.
fn run_script(script: &str, mutation: Option<&'static str>) -> String {
    let (mut cluster, mut transcript) = (Cluster::new(mutation), String::new());
    for line in script.lines() {
        if line.is_empty() || line.starts_with(['#', '>']) {
            writeln!(transcript, "{line}").unwrap();
        }
        if let Some(command) = line.strip_prefix('>') {
            let words: Vec<_> = command.split_whitespace().collect();
            transcript += &cluster.run_command(&words);
        }
    }
    transcript
}

fn check_script(name: &str, script: &str) {
    let actual = run_script(script, None);
    if std::env::var_os("UPDATE_TRANSCRIPTS").is_some() {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/src/raft/tests/scripts");
        return std::fs::write(format!("{directory}/{name}.txt"), actual).unwrap();
    }
    assert!(
        actual.lines().eq(script.lines()),
        "the output of {name}.txt differs. Actual transcript:\n{actual}"
    );
}

macro_rules! script_tests {
    ($($name:ident),* $(,)?) => {
        const SCRIPTS: &[&str] =
            &[$(include_str!(concat!("scripts/", stringify!($name), ".txt"))),*];
        $(#[test]
        fn $name() {
            let name = stringify!($name);
            check_script(name, include_str!(concat!("scripts/", stringify!($name), ".txt")));
        })*
    };
}

script_tests!(
    election_with_three_voters,
    election_with_single_voter,
    election_needs_a_quorum,
    election_repeats_after_split_vote,
    election_vote_survives_restart,
    election_unsynced_vote_is_never_sent,
    election_counts_each_voter_once,
    election_ignores_vote_from_earlier_term,
    election_refuses_outdated_log,
    election_prefers_later_term_to_longer_log,
    election_ends_when_candidate_hears_from_leader,
    election_deposes_stale_leader,
    election_ignored_while_leader_is_live,
    election_with_pre_vote,
    election_pre_vote_keeps_term_of_partitioned_node,
    election_check_quorum_demotes_isolated_leader,
    election_stale_leader_votes_without_check_quorum,
    election_vote_survives_initialization,
    log_entry_commits_on_durable_quorum,
    log_entry_commits_without_leader_disk,
    log_unsynced_entry_is_resent_after_restart,
    log_pipeline_respects_inflight_limit,
    log_catch_up_is_split_into_batches,
    log_reordered_appends_are_buffered,
    log_gap_is_rejected_after_reorder_timeout,
    log_late_append_keeps_later_entries,
    log_duplicate_append_is_idempotent,
    log_conflicting_suffix_is_replaced,
    log_rejection_hint_skips_conflicting_term,
    log_commit_index_covers_only_matching_entries,
    log_entry_of_earlier_term_is_not_committed_by_counting,
    snapshot_replaces_compacted_entries,
    snapshot_is_followed_by_later_entries,
    snapshot_is_resent_after_loss,
    snapshot_arriving_late_keeps_later_entries,
    snapshot_replaces_conflicting_log,
    snapshot_survives_restart,
    membership_adds_and_promotes_learner,
    membership_learner_is_not_counted,
    membership_removal_shrinks_quorum,
    membership_change_waits_for_commit_in_own_term,
    membership_change_is_reverted_by_truncation,
    membership_learner_can_be_elected,
    membership_non_member_never_campaigns,
    transfer_to_up_to_date_follower,
    transfer_waits_for_target_to_catch_up,
    transfer_is_aborted_after_timeout,
    transfer_revokes_lease_for_rest_of_term,
    read_index_is_confirmed_by_quorum,
    read_index_ignores_response_to_earlier_round,
    read_index_is_not_confirmed_on_stale_leader,
    read_index_response_does_not_wait_for_sync,
    read_lease_expires_without_responses,
    read_lease_counts_from_send_time,
    read_lease_is_honoured_after_restart,
);

/// Shows that the scripts cover each rule that has a mutation.
#[test]
fn each_protocol_mutation_changes_a_transcript() {
    for mutation in [
        "append-cuts-matching-suffix",
        "commit-old-term-by-counting",
        "early-append-rejected",
        "learner-never-campaigns",
        "lease-trusted-after-aborted-transfer",
        "lease-without-clock-check",
        "lost-snapshot-never-resent",
        "reconfigure-before-own-term-commit",
        "restart-forgets-lease-promise",
        "snapshot-erases-matching-tail",
        "split-resets-child-vote",
        "vote-demands-term-and-length",
        "votes-tallied-as-bare-counter",
    ] {
        let is_unchanged = |script: &&str| {
            let actual = catch_unwind(|| run_script(script, Some(mutation)));
            actual.is_ok_and(|actual| actual == run_script(script, None))
        };
        assert!(!SCRIPTS.iter().all(is_unchanged), "{mutation}");
    }
}
