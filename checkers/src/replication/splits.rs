//! A new range is never left with too few copies of its data.
//!
//! Until it has committed an entry, a majority of its replicas may have yet to apply the split, and
//! can get their keys only from the parent's log. One that is taken past the split by a snapshot, or
//! is removed, never gets them. That does harm only if the few that have them are then lost.

use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::observation::replication::{
    EntryApplied, EntryCommitted, Group, Index, RangeSplit, Term, VotersConfigured,
};
use seedfall_contract::{Checker, History, NodeId, Observed, Subscriptions, Verdict, Violation};

use super::tables::ByGroup;
use crate::metadata::checker_metadata;

/// A split whose child has committed nothing.
struct PendingSplit {
    parent: Group,
    index: Index,
    child: Group,
    applied_by: Vec<NodeId>,
}

/// The `splits-backed-up` checker.
#[derive(Default)]
pub struct SplitsBackedUp {
    pending: Vec<PendingSplit>,
    /// The latest term in which each group has committed.
    commit_terms: ByGroup<Option<Term>>,
    /// Servers whose state is past the split of this child. Each may yet report that it applied it.
    suspected_skips: Vec<(NodeId, Group, Violation)>,
    is_run_finished: bool,
    checked_count: u64,
}

impl Checker for SplitsBackedUp {
    checker_metadata!(
        "splits-backed-up",
        WhiteBox,
        "Until a new range has committed, its parent keeps its members, and none skips the split"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_range_split)
            .add(Self::on_entry_committed)
            .add(Self::on_entry_applied)
            .add(Self::on_voters_configured)
            .add(Self::on_run_finished);
    }

    /// A run that ended early may have stopped between a replica's two reports.
    fn finish(&mut self, _: &History) -> Verdict {
        match self
            .suspected_skips
            .first()
            .filter(|_| self.is_run_finished)
        {
            Some((.., violation)) => Verdict::Violated(violation.clone()),
            None => Verdict::Held {
                judged: self.checked_count,
                unit: "splits",
            },
        }
    }
}

impl SplitsBackedUp {
    fn on_range_split(&mut self, event: &Observed<RangeSplit>) {
        let (node, child) = (event.node, event.child);
        self.suspected_skips
            .retain(|it| (it.0, it.1) != (node, child));
        if let Some(split) = self.pending.iter_mut().find(|split| split.child == child) {
            split.applied_by.push(node);
        } else if self.commit_terms.entry(child).is_none() {
            self.checked_count += 1;
            self.pending.push(PendingSplit {
                parent: event.group,
                index: event.index,
                child,
                applied_by: vec![node],
            });
        }
    }

    fn on_entry_committed(&mut self, event: &Observed<EntryCommitted>) {
        let latest = self.commit_terms.entry(event.group);
        *latest = Some(event.term).max(*latest);
        self.pending.retain(|split| split.child != event.group);
    }

    fn on_entry_applied(&mut self, event: &Observed<EntryApplied>) {
        let node = event.node;
        let is_skipped = |split: &&PendingSplit| {
            split.is_at_or_before(event.group, event.index) && !split.applied_by.contains(&node)
        };
        for split in self.pending.iter().filter(is_skipped) {
            let summary = format!("{node} is past a split that it never applied");
            let violation = split.add_details(Violation::new("split-skipped", summary));
            self.suspected_skips.push((
                node,
                split.child,
                violation.with_time(event.time).with_node(node),
            ));
        }
    }

    fn on_voters_configured(
        &mut self,
        event: &Observed<VotersConfigured>,
    ) -> Result<(), Violation> {
        let (group, index) = (event.group, event.index);
        // A deposed leader may not know of the split, and its change cannot commit.
        if Some(event.term) >= *self.commit_terms.entry(group)
            && let Some(split) = self
                .pending
                .iter()
                .find(|it| it.is_at_or_before(group, index))
        {
            let summary = format!("{group:?} changed its members at {index}");
            return Err(split.add_details(Violation::new("parent-moved-early", summary)));
        }
        Ok(())
    }

    fn on_run_finished(&mut self, _: &Observed<RunFinished>) {
        self.is_run_finished = true;
    }
}

impl PendingSplit {
    /// Whether the split is in the log of `group`, at or before `index`.
    fn is_at_or_before(&self, group: Group, index: Index) -> bool {
        self.parent == group && self.index <= index
    }

    fn add_details(&self, violation: Violation) -> Violation {
        let PendingSplit { parent, child, .. } = self;
        let (index, holders) = (self.index, &self.applied_by);
        violation
            .with_detail(format!("entry {index} of {parent:?} split off {child:?}"))
            .with_detail(format!("{child:?} has committed nothing"))
            .with_detail(format!("only {holders:?} had its data"))
    }
}
