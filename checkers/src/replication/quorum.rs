//! A committed entry is on a majority's disks, and stays there.
//!
//! A leader may count an acknowledgement at any time in its term. So a follower that drops what it
//! acknowledged in that term has broken the guarantee, whether or not the count has happened yet.

use seedfall_contract::observation::replication::{
    EntryCommitted, Index, JointVotersConfigured, LogAcknowledged, LogTruncated, Replica,
    VotersConfigured,
};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Verdict, Violation};

use super::configuration::Configuration;
use super::tables::{ByGroup, ByTerm};
use crate::metadata::checker_metadata;

/// The acknowledgements that one term's leader may count.
#[derive(Default)]
struct TermProgress {
    voters: Configuration,
    match_indexes: Vec<(Replica, Index)>,
}

/// Checks each commit against the acknowledgements, and each truncation against them too.
#[derive(Default)]
pub struct CommittedOnQuorum {
    groups: ByGroup<ByTerm<TermProgress>>,
    checked_count: u64,
}

impl Checker for CommittedOnQuorum {
    checker_metadata!(
        "committed-on-quorum",
        WhiteBox,
        "A committed entry is on a majority's disks, and no follower retracts an acknowledgement"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_log_acknowledged)
            .add(Self::on_voters_configured)
            .add(Self::on_joint_voters_configured)
            .add(Self::on_entry_committed)
            .add(Self::on_log_truncated);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.checked_count,
            unit: "commits",
        }
    }
}

impl CommittedOnQuorum {
    fn on_log_acknowledged(&mut self, event: &Observed<LogAcknowledged>) {
        let match_indexes = &mut self
            .groups
            .entry(event.group)
            .entry(event.term)
            .match_indexes;
        match match_indexes.iter_mut().find(|it| it.0 == event.replica) {
            Some((_, index)) => *index = event.entry.index.max(*index),
            None => match_indexes.push((event.replica, event.entry.index)),
        }
    }

    fn on_voters_configured(&mut self, event: &Observed<VotersConfigured>) {
        self.groups.entry(event.group).entry(event.term).voters = (&event.what).into();
    }

    fn on_joint_voters_configured(&mut self, event: &Observed<JointVotersConfigured>) {
        self.groups.entry(event.group).entry(event.term).voters = (&event.what).into();
    }

    fn on_entry_committed(&mut self, event: &Observed<EntryCommitted>) -> Result<(), Violation> {
        self.checked_count += 1;
        let progress = self.groups.entry(event.group).entry(event.term);
        let has_entry = |voter| progress.get_match_index(voter) >= event.entry.index;
        match progress.voters.is_quorum(has_entry) {
            true => Ok(()),
            false => Err(progress.report_minority(event.what)),
        }
    }

    fn on_log_truncated(&mut self, event: &Observed<LogTruncated>) -> Result<(), Violation> {
        let LogTruncated {
            group,
            replica,
            term,
            last_index,
        } = event.what;
        let match_index = self
            .groups
            .entry(group)
            .entry(term)
            .get_match_index(replica);
        if last_index >= match_index {
            return Ok(());
        }
        let summary = format!("{replica:?} dropped acknowledged entries of {group:?}");
        Err(Violation::new("acknowledged-entry-dropped", summary)
            .with_detail(format!(
                "it acknowledged up to {match_index} to the leader of {term:?}"
            ))
            .with_detail(format!(
                "in the same term it truncated its log to {last_index}"
            )))
    }
}

impl TermProgress {
    #[inline]
    fn get_match_index(&self, replica: Replica) -> Index {
        let found = self.match_indexes.iter().find(|it| it.0 == replica);
        found.map_or(0, |(_, index)| *index)
    }

    #[cold]
    fn report_minority(&self, EntryCommitted { group, term, entry }: EntryCommitted) -> Violation {
        let summary = format!("entry {entry:?} of {group:?} was committed on a minority");
        let violation = Violation::new("committed-on-minority", summary);
        self.voters
            .iter_voters()
            .fold(violation, |violation, voter| {
                let index = self.get_match_index(voter);
                violation.with_detail(format!("in {term:?}, {voter:?} has stored up to {index}"))
            })
    }
}
