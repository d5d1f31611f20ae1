//! A sweep as a plain `#[test]`.

mod environment;
mod session;

use std::fmt::Display;
use std::path::PathBuf;

use seedfall_contract::Checker;
use seedfall_kernel::{System, Workload};
use session::{Outcome, Session};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use crate::faults::FaultGenerator;
use crate::scenario::document::Document;
use crate::scenario::draft::ScenarioSource;
use crate::scenario::layer::INHERITED;
use crate::{CrashPoints, Model, Registry, Status};

/// A first test should not have to use the disk, or to handle its errors.
const DEFAULTS: [(&str, &str); 5] = [
    ("seeds", "200"),
    ("duration", "5s"),
    ("workload.think", r#"{ any = ["10ms", "100ms"] }"#),
    ("faults.kinds", "all"),
    (
        "faults.except",
        r#"["disk-stall", "failed-sync", "disk-full", "corruption", "read-error", "short-write"]"#,
    ),
];

/// A system, a workload and checkers, to be swept from a `#[test]`.
///
/// It is a scenario that is built in code. Convert it [into](From) a [`Registry`] to run the same
/// scenario from the command line. The `seedfall` crate's tutorial lists the environment variables
/// that it reads.
#[derive(Clone)]
#[must_use = "a test does nothing until it is run"]
pub struct Test {
    registry: Registry,
    name: &'static str,
    /// The scenario's dotted keys, in the order in which they were set.
    keys: Vec<(String, KeyValue)>,
    /// The number of leading `keys` that the user did not set.
    default_key_count: usize,
    checkers: Vec<&'static str>,
    known_file: Option<PathBuf>,
}

#[derive(Clone)]
enum KeyValue {
    /// A name, which is never parsed.
    Name(String),
    /// TOML if it parses as that, and otherwise a string.
    Text(String),
}

impl Test {
    /// Sweeps 200 seeds of five seconds, under every network, process and clock fault, and under
    /// power loss. For the other disk faults, [set](Test::set) `faults.except`.
    pub fn new<S: System, W: Workload<S::Client>>() -> Test {
        Test::of(Model::new::<S, W>())
    }

    /// Returns [`Test::new`] for an existing model, such as one that a back end built.
    pub fn of(model: Model) -> Test {
        let test = Test {
            registry: Registry::new(),
            name: model.system,
            keys: Vec::new(),
            default_key_count: 0,
            checkers: Vec::new(),
            known_file: None,
        };
        (DEFAULTS.into_iter()).fold(test.with_model(model), |test, (key, value)| {
            test.set_default(key, value)
        })
    }

    /// Extends a scenario of `registry`, or the scenario file at a path, and keeps its checkers.
    pub fn extending(registry: Registry, scenario: &str) -> Test {
        let test = Test {
            registry,
            name: "custom",
            keys: Vec::new(),
            default_key_count: 0,
            checkers: vec![INHERITED],
            known_file: None,
        };
        test.with_name("extends", scenario)
    }

    /// Runs the workload `W` on the system `S`.
    pub fn workload<S: System, W: Workload<S::Client>>(self) -> Test {
        self.with_model(Model::new::<S, W>())
    }

    /// Generates each seed's faults with `G`, in place of the built-in generator.
    pub fn fault_generator<G: FaultGenerator + Default>(mut self) -> Test {
        self.registry.fault_generator::<G>();
        self
    }

    /// Adds a checker. A test without one never passes.
    pub fn checker<C: Checker>(mut self) -> Test {
        self.registry.checker::<C>();
        self.checkers.push(C::name());
        self
    }

    /// Sets a key of the scenario, such as `seeds`, `duration` or `workload.clients`. A `value` that
    /// is valid TOML, such as `{ between = [1, 5] }`, is read as TOML, and any other as a string.
    pub fn set(mut self, key: &str, value: impl Display) -> Test {
        self.keys
            .push((key.to_owned(), KeyValue::Text(value.to_string())));
        self
    }

    /// Makes [`run`](Test::run) tolerate the failures that the file at `path` lists, in its sweep
    /// and in its pins. Each line is the `known:` line of a failure report.
    pub fn known(mut self, path: impl Into<PathBuf>) -> Test {
        self.known_file = Some(path.into());
        self
    }

    /// Runs the test's pins in the package's `seeds` directory, and then the sweep.
    ///
    /// # Panics
    ///
    /// With the report, unless all pass. The pin of a new failure is written to `seedfall-out`.
    #[track_caller]
    pub fn run(self) {
        self.assert_passes(&|session| session.run_pins_and_sweep(None));
    }

    /// Enables each of the system's mutations in turn, and searches for a seed that catches it.
    ///
    /// # Panics
    ///
    /// With the report, unless every mutation is caught.
    #[track_caller]
    pub fn mutate(self) {
        self.assert_passes(&Session::run_mutations);
    }

    /// Runs one short seed with a power loss of `server-0` after each of its file operations in
    /// turn, and again after each file operation of each recovery. It first runs the test's pins.
    /// `seeds` defaults to 1 here, and `duration` to 200 ms.
    ///
    /// # Panics
    ///
    /// As [`run`](Test::run) does.
    #[track_caller]
    pub fn run_crash_points(self) {
        self.run_crash_points_with(CrashPoints::default());
    }

    /// Like [`run_crash_points`](Test::run_crash_points), with another server, another number of
    /// disk states, or no crashes in recoveries.
    #[track_caller]
    pub fn run_crash_points_with(self, options: CrashPoints) {
        let test = self
            .set_default("seeds", "1")
            .set_default("duration", "200ms");
        test.assert_passes(&|session| session.run_pins_and_sweep(Some(options)));
    }

    /// Sets `key`, unless [`Test::set`] sets it before or after.
    fn set_default(mut self, key: &str, value: &str) -> Test {
        let entry = (key.to_owned(), KeyValue::Text(value.to_owned()));
        self.keys.insert(self.default_key_count, entry);
        self.default_key_count += 1;
        self
    }

    fn with_name(mut self, key: &str, name: &str) -> Test {
        self.keys
            .push((key.to_owned(), KeyValue::Name(name.to_owned())));
        self
    }

    fn with_model(mut self, model: Model) -> Test {
        let (system, workload) = (model.system, model.workload);
        self.registry.add_model(model);
        self.with_name("system", system)
            .with_name("workload.name", workload)
    }

    #[track_caller]
    fn assert_passes(self, default_action: &dyn Fn(&Session) -> Outcome) {
        let (name, known_file) = (self.name, self.known_file.clone());
        let session = Session::new(Registry::from(self), name, known_file.as_deref());
        match session.and_then(|session| session.run(default_action)) {
            Ok((Status::Pass, report)) => println!("{report}"),
            Ok((status, report)) => panic!("seedfall: {}\n\n{report}", status.name()),
            Err(error) => panic!("seedfall: {error}"),
        }
    }

    fn to_table(&self) -> DeTable<'_> {
        let (mut table, mut checkers) = (DeTable::new(), DeArray::new());
        (self.checkers.iter())
            .for_each(|name| checkers.push(without_span(DeValue::String((*name).into()))));
        insert_dotted(&mut table, "checkers", DeValue::Array(checkers));
        for (key, value) in &self.keys {
            let value = match value {
                KeyValue::Text(text) if let Ok(parsed) = DeValue::parse(text) => {
                    parsed.into_inner()
                }
                KeyValue::Text(text) | KeyValue::Name(text) => DeValue::String(text.into()),
            };
            insert_dotted(&mut table, key, value);
        }
        table
    }
}

fn without_span<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}

fn insert_dotted<'a>(table: &mut DeTable<'a>, key: &'a str, value: DeValue<'a>) {
    let (name, value) = match key.split_once('.') {
        None => (key, value),
        Some((name, rest)) => {
            let mut subtable = match table.remove(name.trim()).map(Spanned::into_inner) {
                Some(DeValue::Table(subtable)) => subtable,
                _ => DeTable::new(),
            };
            insert_dotted(&mut subtable, rest, value);
            (name, DeValue::Table(subtable))
        }
    };
    table.insert(without_span(name.trim().into()), without_span(value));
}

/// The test's scenario is named after its system or, if it extends a scenario, `custom`.
impl From<Test> for Registry {
    fn from(test: Test) -> Registry {
        let document = Document::from_table("Test::set", test.to_table());
        let mut registry = test.registry;
        (registry.sources).insert(test.name.to_owned(), ScenarioSource::Document(document));
        registry
    }
}
