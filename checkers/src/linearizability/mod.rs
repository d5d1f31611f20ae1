//! Linearizability: every operation takes effect at one instant between its invocation and its
//! completion, as a [`Model`] allows. One with an unknown outcome may take effect at any later
//! time, or never. The check is exact, and past its [`Budget`] says that it does not know.
//!
//! A model is a few lines. Register `Linearizable<Counter>` as a checker, or use it directly:
//!
//! ```
//! use seedfall_checkers::linearizability::{Linearizability, Model};
//! use seedfall_checkers::{Budget, Finding, Interval};
//! use seedfall_contract::Value;
//!
//! #[derive(Default)]
//! struct Counter;
//!
//! impl Model for Counter {
//!     const NAME: &str = "counter";
//!     type State = i64;
//!     /// The count that an increment returned, if it is known.
//!     type Action = Option<i64>;
//!
//!     fn parse(&mut self, _: &str, _: &Value, output: Option<&Value>) -> Result<(Value, Option<i64>), String> {
//!         Ok((Value::Nil, output.and_then(Value::as_int)))
//!     }
//!
//!     fn step(&self, count: &i64, returned: &Option<i64>) -> Option<i64> {
//!         returned.is_none_or(|returned| returned == count + 1).then_some(count + 1)
//!     }
//! }
//!
//! let mut check = Linearizability::new(Counter);
//! for (id, invoked, completed) in [(0, 0, 2), (1, 1, 3)] {
//!     check.add(Interval { id, invoked, completed }, "increment", &Value::Nil, Some(&Value::Int(1)))?;
//! }
//! assert!(matches!(check.finish(Budget::steps(1000)), Finding::Invalid(_)));
//! # Ok::<(), String>(())
//! ```

mod explain;
mod models;
mod search;
mod timeline;
mod unique_writes;
mod visited;

use std::hash::Hash;

use seedfall_contract::{Checker, History, Outcome, SettingError, Settings, Value, Verdict};

pub use models::{CasRegister, KeyValue, Mutex};

use self::search::{End, Search, Unknowns};
use crate::finding::{Numbering, record_history};
use crate::{Budget, Finding, Interval};

/// The steps that each object gets before a hard one may hold up the others.
const FIRST_ALLOWANCE: u64 = 1 << 20;

/// How one object behaves when its operations run one at a time.
pub trait Model: Default + 'static {
    /// The name of its checker in scenarios.
    const NAME: &'static str;
    /// The guarantee, in one line.
    const DESCRIPTION: &'static str =
        "Every operation takes effect at one instant, as its model allows";

    /// What the object holds. It starts as [`Model::initial_state`].
    type State: Clone + Default + Eq + Hash;
    /// An operation, with its result if that is known.
    type Action: Eq + Hash;

    /// Reads an operation, and names the object that it is on: a key, a shard, or nil if there is
    /// only one. Objects are checked apart. `output` is none if the outcome is unknown.
    fn parse(
        &mut self,
        function: &str,
        input: &Value,
        output: Option<&Value>,
    ) -> Result<(Value, Self::Action), String>;

    /// The state of each object before its first operation. Called after [`Model::prepare`].
    fn initial_state(&self) -> Self::State {
        Self::State::default()
    }

    /// The state after the action, or none if it could not have had its result in this state.
    fn step(&self, state: &Self::State, action: &Self::Action) -> Option<Self::State>;

    /// Whether the action changes no state in which it is possible. Saying so speeds the search,
    /// and lets a witness name a stale read.
    fn is_read(&self, _action: &Self::Action) -> bool {
        false
    }

    /// Sees all the actions on one object before each search of them. It may use that to merge
    /// states or actions that nothing in the history tells apart.
    fn prepare(&mut self, _actions: &mut [Self::Action]) {}

    /// Decides one object's prepared history without a search, where the model has an algorithm for
    /// that. An operation with an unknown outcome completes at `u64::MAX`.
    fn decide(&self, _actions: &[Self::Action], _intervals: &[Interval]) -> Decision {
        Decision::Undecided
    }
}

/// The result of [`Model::decide`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The history has a linearization.
    Linearizable,
    /// It has none, because the operations that are marked `true` alone have none. If the whole
    /// history is too hard to search for a witness, only they are searched.
    Conflict(Vec<bool>),
    /// The history must be searched.
    Undecided,
}

/// The operations on one object.
struct Object<A> {
    actions: Vec<A>,
    /// For each action. One with an unknown outcome completes at [`NEVER`].
    intervals: Vec<Interval>,
}

impl<A> Object<A> {
    fn retain(&mut self, is_kept: &[bool]) {
        let (mut for_actions, mut for_intervals) = (is_kept.iter(), is_kept.iter());
        self.actions.retain(|_| for_actions.next() == Some(&true));
        self.intervals
            .retain(|_| for_intervals.next() == Some(&true));
    }
}

const NEVER: u64 = u64::MAX;

/// A history that is being gathered, to be checked against a model.
pub struct Linearizability<M: Model> {
    model: M,
    names: Numbering,
    objects: Vec<Object<M::Action>>,
    checked_count: u64,
}

impl<M: Model> Linearizability<M> {
    /// An empty history.
    pub fn new(model: M) -> Self {
        Linearizability {
            model,
            names: Numbering::default(),
            objects: Vec::new(),
            checked_count: 0,
        }
    }

    /// Adds an operation that succeeded with `output`, or whose outcome is unknown. Leave out those
    /// that failed. They may be added in any order.
    pub fn add(
        &mut self,
        mut interval: Interval,
        function: &str,
        input: &Value,
        output: Option<&Value>,
    ) -> Result<(), String> {
        let (name, action) = self.model.parse(function, input, output)?;
        match output {
            Some(_) => self.checked_count += 1,
            None if self.model.is_read(&action) => return Ok(()),
            None => interval.completed = NEVER,
        }
        let number = self.names.number(&name) as usize;
        if number == self.objects.len() {
            self.objects.push(Object {
                actions: Vec::new(),
                intervals: Vec::new(),
            });
        }
        self.objects[number].actions.push(action);
        self.objects[number].intervals.push(interval);
        Ok(())
    }

    /// Says whether the model knows an operation that failed, and so is not added.
    pub(crate) fn validate(&mut self, function: &str, input: &Value) -> Result<(), String> {
        self.model.parse(function, input, None).map(drop)
    }

    /// Searches for an order. Objects take turns with a growing allowance, so one that is too hard
    /// does not hide a plain violation on another.
    pub fn finish(self, budget: Budget) -> Finding {
        let Linearizability {
            mut model,
            mut objects,
            checked_count,
            ..
        } = self;
        let (mut allowance, mut spent) = (FIRST_ALLOWANCE, None);
        while !objects.is_empty() {
            for mut object in std::mem::take(&mut objects) {
                model.prepare(&mut object.actions);
                let steps = allowance.saturating_add(64 * object.actions.len() as u64);
                let turn = Budget {
                    steps: steps.min(budget.steps),
                    ..budget
                };
                let end = match model.decide(&object.actions, &object.intervals) {
                    Decision::Linearizable => End::Ordered,
                    Decision::Undecided => search(&model, &object, turn),
                    Decision::Conflict(is_involved) => {
                        search_for_witness(&model, &mut object, &is_involved, turn)
                    }
                };
                match end {
                    End::Ordered => {}
                    End::Stuck(stuck) => {
                        return Finding::Invalid(vec![explain::anomaly(&model, &object, &stuck)]);
                    }
                    End::OutOf(Resource::Steps) if steps < budget.steps => objects.push(object),
                    End::OutOf(resource) => spent = Some(resource),
                }
            }
            allowance = allowance.saturating_mul(8);
        }
        let resource = match spent {
            None => return Finding::Valid(checked_count),
            Some(Resource::Steps) => format!("{} steps", budget.steps),
            Some(Resource::Memory) => format!("{} MB", budget.bytes >> 20),
            Some(Resource::Time) => "time".to_owned(),
        };
        Finding::Unknown(format!(
            "the search for a linearization used up its budget of {resource}"
        ))
    }
}

#[derive(Clone, Copy)]
enum Resource {
    Steps,
    Memory,
    Time,
}

/// Ruling out every subset of many unknown operations can take very long. A history that has no
/// order even if each may take effect any number of times has none, and that is quick to show.
fn search<M: Model>(model: &M, object: &Object<M::Action>, budget: Budget) -> End {
    let exact = Search::new(model, object, Unknowns::Once, budget).run();
    let has_unknowns = || object.intervals.iter().any(|it| it.completed == NEVER);
    if matches!(exact, End::OutOf(Resource::Steps | Resource::Memory))
        && has_unknowns()
        && let stuck @ End::Stuck(_) =
            Search::new(model, object, Unknowns::Repeatedly, budget).run()
    {
        return stuck;
    }
    exact
}

/// Searches the whole history briefly, since its witness can cite more context, and then only the
/// operations that conflict.
fn search_for_witness<M: Model>(
    model: &M,
    object: &mut Object<M::Action>,
    is_involved: &[bool],
    budget: Budget,
) -> End {
    let brief = Budget {
        steps: budget.steps.min(FIRST_ALLOWANCE),
        ..budget
    };
    match Search::new(model, object, Unknowns::Once, brief).run() {
        End::OutOf(_) => {
            object.retain(is_involved);
            search(model, object, budget)
        }
        end => end,
    }
}

/// The checker of a model inside a simulation. Its setting `steps` bounds the search of each object.
pub struct Linearizable<M> {
    steps: u64,
    model: M,
}

impl<M: Model> Checker for Linearizable<M> {
    fn name() -> &'static str {
        M::NAME
    }

    fn description() -> &'static str {
        M::DESCRIPTION
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        let steps = settings.integer("steps", 20_000_000, 1..=i64::MAX)?;
        Ok(Linearizable {
            steps,
            model: M::default(),
        })
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let mut check = Linearizability::new(std::mem::take(&mut self.model));
        let recorded = record_history(
            history,
            |interval, function, input, outcome| match outcome {
                Outcome::Ok(output) => check.add(interval, function, input, Some(output)),
                Outcome::Unknown(_) => check.add(interval, function, input, None),
                Outcome::Failed(_) => Ok(()),
            },
        );
        match recorded {
            Ok(()) => check
                .finish(Budget::steps(self.steps))
                .verdict(history, "operations"),
            Err(cause) => Verdict::Unknown(cause),
        }
    }
}
