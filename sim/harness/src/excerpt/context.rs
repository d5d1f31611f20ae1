//! What is known of a failed run besides its trace.

use std::collections::BTreeSet;

use seedfall_contract::History;
use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

use super::template::get_type_name;
use crate::{Failure, PROGRESS};

pub struct Context<'a> {
    pub failure: &'a Failure,
    pub history: &'a History,
    pub fault_effect_counts: &'a [u32],
    /// The names of the event types that the failed checker reads.
    pub checked_types: BTreeSet<&'static str>,
}

impl Context<'_> {
    pub fn is_liveness_failure(&self) -> bool {
        self.failure.checker == PROGRESS
    }

    /// Whether `event` is on a node that the violation names, or the violation names none.
    pub fn is_involved(&self, event: &TraceEvent) -> bool {
        let nodes = &self.failure.violation.nodes;
        nodes.is_empty() || event.node.is_some_and(|node| nodes.contains(&node))
    }

    /// Whether `event` is a hit of a probe that the violation counts.
    pub fn is_counted_hit(&self, event: &TraceEvent) -> bool {
        let probes = &self.failure.violation.evidence_probes;
        matches!(event.kind, TraceEventKind::ProbeHit(name) if probes.iter().any(|it| it == name))
    }

    /// Whether `event` is an observation that the failed checker may have read.
    pub fn is_checked(&self, event: &TraceEvent) -> bool {
        let TraceEventKind::Observed(text) = &event.kind else {
            return false;
        };
        // The text of an enum or of an untyped observation does not begin with its type's name.
        let is_untyped =
            self.checked_types.len() == 1 && self.failure.violation.source_event.is_some();
        is_untyped || self.checked_types.contains(get_type_name(text))
    }
}
