//! Replaces sampled values with overrides and defaults, and records the result.

use std::collections::VecDeque;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use seedfall_contract::text::duration;
use seedfall_contract::{NodeId, Time};

use super::choice::{Choice, ChoiceKind, Choices, RecordedChoice};
use super::message_name::MessageName;
use crate::digest::Digest;
use crate::random::Random;

/// A run records only this many choices, which take about 64 MB.
const MAX_RECORDED_CHOICES: usize = 1 << 20;

/// [`Choice::subject`] before it is formatted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Message(MessageName, NodeId),
    Name(&'static str),
    NumberBelow(u64),
    DurationBetween(Duration, Duration),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Subject::Message(name, receiver) => write!(f, "{name} to {receiver}"),
            Subject::Name(name) => f.write_str(name),
            Subject::NumberBelow(bound) => write!(f, "number below {bound}"),
            Subject::DurationBetween(min, max) => {
                let [min, max] = [min, max].map(duration::format);
                write!(f, "microseconds from {min} to {max}")
            }
        }
    }
}

/// A decision that is about to be made.
pub(crate) struct ChoicePoint {
    pub node: NodeId,
    pub kind: ChoiceKind,
    pub subject: Subject,
    pub range: RangeInclusive<u64>,
    /// The default, or `None` for a uniform sample of `range`.
    pub default: Option<u64>,
}

impl ChoicePoint {
    /// Returns a choice from `0..=max` whose default is 0.
    pub fn up_to(node: NodeId, kind: ChoiceKind, subject: Subject, max: u64) -> ChoicePoint {
        ChoicePoint {
            node,
            kind,
            subject,
            range: 0..=max,
            default: Some(0),
        }
    }

    /// Returns a choice whose default is the middle of `range`.
    pub fn centered(
        node: NodeId,
        kind: ChoiceKind,
        name: &'static str,
        range: RangeInclusive<u64>,
    ) -> ChoicePoint {
        ChoicePoint {
            node,
            kind,
            subject: Subject::Name(name),
            default: Some(range.start().midpoint(*range.end())),
            range,
        }
    }

    /// Returns a choice of the kind [`ChoiceKind::Random`].
    pub fn uniform(node: NodeId, subject: Subject, range: RangeInclusive<u64>) -> ChoicePoint {
        ChoicePoint {
            node,
            kind: ChoiceKind::Random,
            subject,
            range,
            default: None,
        }
    }
}

/// The choices with one node, kind and subject.
struct Sequence {
    subject: Arc<str>,
    next_index: u32,
    /// The indices and values of the overrides that are still ahead, by index.
    overrides: VecDeque<(u32, u64)>,
    defaults: Option<Box<Random>>,
}

type SequenceKey<S> = (NodeId, ChoiceKind, S);

pub(crate) struct Chooser {
    /// If `false`, every sampled value stands, and callers need not describe their choices.
    is_active: bool,
    uses_defaults: bool,
    seed: u64,
    /// The overrides of the sequences that have not started.
    pending_overrides: FxHashMap<SequenceKey<Arc<str>>, Vec<(u32, u64)>>,
    sequences: FxHashMap<SequenceKey<Subject>, Sequence>,
    recorded: Option<Vec<RecordedChoice>>,
    /// In a run of defaults, the overrides that have applied and are not yet in the trace.
    pub untraced_overrides: Vec<Choice>,
}

impl Chooser {
    pub fn new(seed: u64, choices: &Choices, is_recording: bool) -> Chooser {
        let mut pending_overrides = FxHashMap::<_, Vec<_>>::default();
        for choice in &choices.overrides {
            let key = (choice.node, choice.kind, Arc::clone(&choice.subject));
            let overrides = pending_overrides.entry(key).or_default();
            overrides.push((choice.index, choice.value));
        }
        Chooser {
            is_active: is_recording || *choices != Choices::default(),
            uses_defaults: choices.uses_defaults,
            seed,
            pending_overrides,
            sequences: FxHashMap::default(),
            recorded: is_recording.then(Vec::new),
            untraced_overrides: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// Returns the value of the choice at `point`. The caller always samples one, so that its stream
    /// advances as it does without overrides.
    pub fn resolve(&mut self, now: Time, point: ChoicePoint, sampled: u64) -> u64 {
        if !self.is_active {
            return sampled;
        }
        let ChoicePoint { node, kind, .. } = point;
        let entry = self.sequences.entry((node, kind, point.subject));
        let sequence = entry.or_insert_with(|| {
            let subject = Arc::<str>::from(point.subject.to_string());
            let overrides = (self.pending_overrides).remove(&(node, kind, Arc::clone(&subject)));
            let mut overrides = overrides.unwrap_or_default();
            overrides.sort_by_key(|(index, _)| *index);
            overrides.dedup_by_key(|(index, _)| *index);
            Sequence {
                subject,
                next_index: 0,
                overrides: overrides.into(),
                defaults: None,
            }
        });
        let index = sequence.next_index;
        sequence.next_index = index.saturating_add(1);
        let default = point.default.unwrap_or_else(|| {
            let entity = Digest::of(&(node.code(), &sequence.subject));
            let create_stream = || Box::new(Random::new(self.seed, "default", entity));
            let stream = sequence.defaults.get_or_insert_with(create_stream);
            stream.between(point.range.clone())
        });
        let value = match sequence.overrides.pop_front_if(|it| it.0 == index) {
            Some((_, value)) => value.min(*point.range.end()).max(*point.range.start()),
            None if self.uses_defaults => default,
            None => sampled,
        };
        let create_choice = || Choice {
            node,
            kind,
            subject: Arc::clone(&sequence.subject),
            index,
            value,
        };
        if let Some(recorded) = &mut self.recorded
            && recorded.len() < MAX_RECORDED_CHOICES
        {
            recorded.push(RecordedChoice {
                time: now,
                is_default: value == default,
                choice: create_choice(),
            });
        }
        if self.uses_defaults && value != default {
            self.untraced_overrides.push(create_choice());
        }
        value
    }

    /// Makes every later choice a sampled one.
    pub fn discard_choices(&mut self) {
        self.uses_defaults = false;
        self.pending_overrides.clear();
        self.sequences
            .values_mut()
            .for_each(|it| it.overrides.clear());
        self.is_active = self.recorded.is_some();
    }

    pub fn take_recorded(&mut self) -> Vec<RecordedChoice> {
        self.recorded.take().unwrap_or_default()
    }
}
