//! The result of one checker on one run.

use crate::{NodeId, Time};

/// The result of one checker on one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The checker found no violation.
    Held {
        /// The number of items checked. A run in which every checker has zero is inconclusive.
        judged: u64,
        /// The plural name of those items, such as `audits`.
        unit: &'static str,
    },
    /// The checker found a violation.
    Violated(Violation),
    /// The checker could not decide, for this reason.
    Unknown(String),
}

/// A violated guarantee and its witness. It dereferences to [`ViolationDetails`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation(Box<ViolationDetails>);

/// The fields of a [`Violation`], boxed so that `Result<(), Violation>` is one word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ViolationDetails {
    /// A fixed identifier, such as `two-leaders`. Failures of one checker and kind count as one bug.
    pub kind: String,
    /// What happened, in one line.
    pub summary: String,
    /// The facts that prove the violation, one per line.
    pub witness: Vec<String>,
    /// When the violation was detected, if known.
    pub time: Option<Time>,
    /// The nodes involved.
    pub nodes: Vec<NodeId>,
    /// The operations involved, as indexes into the history.
    pub operations: Vec<usize>,
    /// The times of the earlier observations that the witness relies on.
    pub evidence_times: Vec<Time>,
    /// The names of the probes whose hits the witness counts.
    pub evidence_probes: Vec<String>,
    /// The `Debug` text of the event whose handler returned the violation, as the trace has it.
    pub source_event: Option<String>,
}

impl Violation {
    /// Creates a violation with an empty witness.
    #[cold]
    pub fn new(kind: impl Into<String>, summary: impl Into<String>) -> Violation {
        Violation(Box::new(ViolationDetails {
            kind: kind.into(),
            summary: summary.into(),
            witness: Vec::new(),
            time: None,
            nodes: Vec::new(),
            operations: Vec::new(),
            evidence_times: Vec::new(),
            evidence_probes: Vec::new(),
            source_event: None,
        }))
    }

    /// Replaces the kind.
    pub fn with_kind(mut self, kind: impl Into<String>) -> Violation {
        self.0.kind = kind.into();
        self
    }

    /// Appends `line` to the witness.
    pub fn with_detail(mut self, line: impl Into<String>) -> Violation {
        self.0.witness.push(line.into());
        self
    }

    /// Sets the time of detection.
    pub fn with_time(mut self, time: Time) -> Violation {
        self.0.time = Some(time);
        self
    }

    /// Adds `node` to the nodes involved.
    pub fn with_node(mut self, node: NodeId) -> Violation {
        if !self.0.nodes.contains(&node) {
            self.0.nodes.push(node);
        }
        self
    }

    /// Adds the operation at index `operation` of the history to the operations involved.
    pub fn involving(mut self, operation: usize) -> Violation {
        self.0.operations.push(operation);
        self
    }

    /// Sets [`ViolationDetails::source_event`]. A checker's subscription does this for it.
    pub fn with_source_event(mut self, debug_text: String) -> Violation {
        self.0.source_event = Some(debug_text);
        self
    }

    /// Adds the time of an earlier observation that the witness relies on. The failure report shows
    /// that observation, and prefers the events that are causally close to it.
    pub fn with_evidence_at(mut self, time: Time) -> Violation {
        self.0.evidence_times.push(time);
        self
    }

    /// Adds a probe whose hits the witness counts. The failure report shows its last hits, and
    /// prefers the events that are causally close to them.
    pub fn with_evidence_probe(mut self, name: impl Into<String>) -> Violation {
        self.0.evidence_probes.push(name.into());
        self
    }

    /// Sets the time unless it is set, and lists `node` first unless it is listed.
    #[cold]
    pub(crate) fn with_source(mut self, time: Time, node: Option<NodeId>) -> Violation {
        self.0.time.get_or_insert(time);
        if let Some(node) = node.filter(|node| !self.0.nodes.contains(node)) {
            self.0.nodes.insert(0, node);
        }
        self
    }
}

impl std::ops::Deref for Violation {
    type Target = ViolationDetails;

    fn deref(&self) -> &ViolationDetails {
        &self.0
    }
}
