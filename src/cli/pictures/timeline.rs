//! The data of a visualization: lanes, the marks on them, and the witnesses among the marks.
//!
//! The page's script reads these types as JSON; `page/types.d.ts` describes them there.

use serde::{Serialize, Serializer};

/// The maximum length of one mark's text. A snapshot in a message can be megabytes long.
const MAX_TEXT_BYTES: usize = 2_000;

/// One run or one history.
#[derive(Serialize)]
pub struct Timeline {
    pub title: String,
    pub verdict: &'static str,
    /// The command that replays a run, or the model against which a history was checked.
    pub subtitle: String,
    /// What was omitted, if anything.
    pub note: Option<String>,
    pub axis: Axis,
    pub lanes: Vec<String>,
    /// In order of their start.
    pub marks: Vec<Mark>,
    pub witnesses: Vec<Witness>,
}

/// The unit of a mark's `start` and `end`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Axis {
    Microseconds,
    /// Indexes of a history's entries, which alone determine concurrency.
    Entries,
}

/// What a mark represents, which determines how it is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Stage,
    Fault,
    /// A fault, on the lane of one of its targets.
    FaultTarget,
    Down,
    Leader,
    Ok,
    Failed,
    Unknown,
    Message,
    /// A message that was dropped, or was in flight at the end of the run.
    Lost,
    Damage,
    Mutation,
    Disk,
    Observation,
    Probe,
    Log,
    Timer,
}

/// An event or an interval.
#[derive(Clone)]
pub struct Mark {
    pub kind: Kind,
    /// `None` if it concerns the whole run.
    pub lane: Option<usize>,
    pub start: u64,
    pub end: u64,
    /// For a message, the receiver's lane.
    pub to: Option<usize>,
    pub text: String,
}

/// A violation. Its marks are indexes into [`Timeline::marks`].
#[derive(Default, Serialize)]
pub struct Witness {
    pub name: String,
    pub summary: String,
    pub lines: Vec<String>,
    /// When it was detected.
    pub time: Option<u64>,
    pub lanes: Vec<usize>,
    /// The operations or the observation that it names.
    pub marks: Vec<usize>,
    /// The one of `marks` whose result is wrong.
    pub blamed: Option<usize>,
    /// The events of the failure report.
    pub excerpt: Vec<usize>,
    /// The most relevant faults, lost writes and late messages of `excerpt`.
    pub causes: Vec<usize>,
    /// Dependencies between marks, with their labels.
    pub edges: Vec<(usize, usize, &'static str)>,
}

impl Mark {
    /// Creates a mark of zero length.
    pub fn new(kind: Kind, lane: Option<usize>, time: u64, text: String) -> Mark {
        Mark {
            kind,
            lane,
            start: time,
            end: time,
            to: None,
            text: truncate_text(text),
        }
    }
}

/// Truncates `text` to [`MAX_TEXT_BYTES`] and an ellipsis.
pub fn truncate_text(text: String) -> String {
    match text.len() {
        ..=MAX_TEXT_BYTES => text,
        _ => format!("{} ...", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]),
    }
}

/// A mark is an array, because field names would be most of a large page.
impl Serialize for Mark {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Mark {
            kind,
            lane,
            start,
            end,
            to,
            text,
        } = self;
        (kind, lane, start, end - start, to, text).serialize(serializer)
    }
}
