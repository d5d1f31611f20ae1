//! A system whose servers observe zero on a timer, with a setting for each kind of bug.

use std::num::NonZero;
use std::time::Duration;

use seedfall_contract::client::{ClientError, Reply};
use seedfall_contract::{
    Checker, History, Metrics, NodeId, Observation, Observed, Ratio, Request, SettingError,
    Settings, Value, Verdict, Violation, Visibility,
};
use seedfall_harness::{
    Case, Overrides, Registry, Replay, ReplayOptions, Scenario, Sweep, SweepReport, Workers,
};
use seedfall_kernel::{
    Address, Context, Generator, Idle, Io, Load, Mutation, Node, Probe, Random, System, Tasks,
    Turn, Workload,
};

const TOY: &str = r#"
version = 1
system = "toy"
checkers = ["outer", "inner"]
seeds = 10
duration = "100ms"
[toy]
nodes = { between = [2, 4] }
"#;

pub fn new_registry() -> Registry {
    let mut registry = Registry::new();
    registry.model::<Toy, Idle>().scenario("toy", TOY);
    registry.checker::<Zero<OUTER>>().checker::<Zero<INNER>>();
    registry.checker::<Zero<UNUSED>>().checker::<Undecided>();
    registry
}

pub fn parse_overrides(set: &[&str]) -> Overrides {
    Overrides {
        set: set.iter().map(|text| text.parse().unwrap()).collect(),
        ..Overrides::default()
    }
}

pub fn load_toy(set: &[&str]) -> Scenario {
    new_registry().load("toy", &parse_overrides(set)).unwrap()
}

pub fn new_workers(jobs: usize) -> Workers {
    Workers {
        jobs: NonZero::new(jobs).unwrap(),
        ..Workers::default()
    }
}

pub fn new_sweep(count: u64) -> Sweep {
    Sweep {
        seeds: Some(count),
        workers: new_workers(2),
        ..Sweep::default()
    }
}

pub fn run_sweep(count: u64, set: &[&str]) -> SweepReport {
    new_sweep(count).run([load_toy(set)]).unwrap()
}

pub fn replay_seed(scenario: Scenario, seed: u64, options: ReplayOptions) -> Replay {
    Replay::run(Case::generate(scenario, seed).unwrap(), options).unwrap()
}

#[track_caller]
pub fn assert_contains(text: impl ToString, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    None,
    Wrong,
    HashOrder,
    DeepHashOrder,
    Panic,
    PanicInMeasure,
    Hang,
    Livelock,
    Silent,
    ClockInMessage,
}

const BUGS: &[(&str, Bug)] = &[
    ("none", Bug::None),
    ("wrong", Bug::Wrong),
    ("hash-order", Bug::HashOrder),
    ("deep-hash-order", Bug::DeepHashOrder),
    ("panic", Bug::Panic),
    ("panic-in-measure", Bug::PanicInMeasure),
    ("silent", Bug::Silent),
    ("clock-in-message", Bug::ClockInMessage),
    ("hang", Bug::Hang),
    ("livelock", Bug::Livelock),
];

#[derive(Clone)]
pub struct Toy {
    nodes: u16,
    tick: Duration,
    bug: Bug,
    has_mutation_sites: bool,
    leads: bool,
}

impl System for Toy {
    type Message = u64;
    type Client = ();

    const NAME: &'static str = "toy";
    const MUTATIONS: &'static [Mutation] = &[
        Mutation::new("rarely-wrong", "One report in thousands is not zero"),
        Mutation::new("wrong-inside", "Only an internal report is wrong"),
        Mutation::new("harmless", "Nothing changes"),
        Mutation::new("panics", "A tick panics"),
        Mutation::new("unreachable", "It has no mutation site"),
    ];
    const PROBES: &'static [Probe] = &[
        Probe::new("ticked", "A tick"),
        Probe::new("never", "Nothing"),
    ];

    fn configure(settings: &Settings, _: Load) -> Result<Toy, SettingError> {
        let ms = Duration::from_millis;
        settings.ratio("jitter", Ratio::ZERO, Ratio::percent(50))?;
        Ok(Toy {
            nodes: settings.integer("nodes", 3, 1..=9)?,
            tick: settings.duration("tick", ms(50), ms(1)..=ms(1000))?,
            bug: settings.choice("bug", BUGS)?,
            leads: settings.flag("leads", false)?,
            has_mutation_sites: settings.flag("has_mutation_sites", true)?,
        })
    }

    fn servers(&self) -> u16 {
        self.nodes
    }

    fn boot(&self, cx: &Context<u64>) -> Box<dyn Node<u64>> {
        if self.bug != Bug::Silent {
            cx.set_timer(self.tick, 0);
        }
        if self.leads {
            cx.lead(0);
        }
        Box::new(self.clone())
    }

    fn connect(&self, _: Io<u64>) {}

    fn measure(&self, _: &seedfall_kernel::Run, metrics: &mut Metrics) {
        assert!(self.bug != Bug::PanicInMeasure, "cannot measure");
        metrics.insert("nodes".to_owned(), self.nodes.into());
    }
}

impl Node<u64> for Toy {
    fn on_message(&mut self, _: &Context<u64>, _: Address, _: u64) {}

    #[allow(
        clippy::disallowed_types,
        reason = "the nondeterminism that a sweep must report"
    )]
    fn on_timer(&mut self, cx: &Context<u64>, _: u64) {
        let mutated = |name| self.has_mutation_sites && cx.mutated(name);
        let rare = cx.random_below(2000) == 0;
        let wrong = self.bug == Bug::Wrong || (mutated("rarely-wrong") && rare);
        cx.probe("ticked");
        cx.observe(Observation::Custom(NAMES[OUTER], i64::from(wrong).into()));
        cx.observe(Observation::Custom(
            NAMES[INNER],
            i64::from(wrong || mutated("wrong-inside")).into(),
        ));
        cx.send(NodeId::server(0), u64::from(mutated("harmless")));
        assert!(
            self.bug != Bug::Panic && !mutated("panics"),
            "the tick panicked"
        );
        match self.bug {
            Bug::HashOrder | Bug::DeepHashOrder => {
                (self.bug == Bug::DeepHashOrder).then(use_large_stack);
                let peers: std::collections::HashSet<_> =
                    (0..self.nodes).map(NodeId::server).collect();
                peers.into_iter().for_each(|peer| cx.send(peer, 7));
            }
            #[allow(clippy::disallowed_methods, reason = "a sweep must report it")]
            Bug::ClockInMessage => {
                let now = std::time::UNIX_EPOCH.elapsed().unwrap();
                cx.send(NodeId::server(0), now.as_nanos() as u64);
            }
            Bug::Hang => loop {
                std::thread::park();
            },
            Bug::Livelock => self.tick = Duration::ZERO,
            _ => {}
        }
        cx.set_timer(self.tick, 0);
    }
}

/// A workload whose operations succeed only if `is_available`. Its final request always succeeds.
pub struct Requests {
    is_available: bool,
}

impl Generator for Requests {
    fn name() -> &'static str {
        "requests"
    }

    fn description() -> &'static str {
        "Requests that need no server"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        // Loading a scenario checks only the bounds of a range.
        if settings.integer::<u8>("size", 0, 0..=99)? == 42 {
            return Err(settings.error("size", "must not be 42"));
        }
        let is_available = settings.flag("is_available", true)?;
        Ok(Requests { is_available })
    }

    fn load(&self) -> Load {
        Load {
            clients: 1,
            keys: 0,
        }
    }

    fn request(&self, _: Turn, _: &mut Random) -> Request {
        Request::new("main", 0)
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        (turn.index == 0).then(|| Request::new("final", 0))
    }

    fn accepts(&self, _: &Request) -> bool {
        true
    }
}

impl Workload<()> for Requests {
    async fn apply(&self, (): &(), tasks: &Tasks, request: &Request) -> Reply<Value> {
        tasks.sleep(Duration::from_millis(10)).await;
        match self.is_available || request.function == "final" {
            true => Ok(Value::Nil),
            false => Err(ClientError::Failed("unavailable")),
        }
    }
}

/// Uses more stack than a thread has by default.
#[inline(never)]
fn use_large_stack() {
    std::hint::black_box(&mut [0_u8; 4 << 20]);
}

const NAMES: [&str; 3] = ["outer", "inner", "unused"];
pub const OUTER: usize = 0;
const INNER: usize = 1;
const UNUSED: usize = 2;

/// Checks that every observation with its own name is zero.
pub struct Zero<const INDEX: usize>(u64);

impl<const INDEX: usize> Checker for Zero<INDEX> {
    fn name() -> &'static str {
        NAMES[INDEX]
    }

    fn description() -> &'static str {
        "Every report is zero"
    }

    fn visibility() -> Visibility {
        if INDEX == INNER {
            Visibility::WhiteBox
        } else {
            Visibility::BlackBox
        }
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        settings.flag("strict", false)?;
        Ok(Zero(0))
    }

    fn observe(&mut self, seen: &Observed) -> Result<(), Violation> {
        match &seen.what {
            Observation::Custom(name, value) if *name == NAMES[INDEX] => {
                self.0 += 1;
                let violation =
                    || Violation::new("not-zero", "a report is not zero").with_time(seen.time);
                if value.as_int() == Some(0) {
                    Ok(())
                } else {
                    Err(violation())
                }
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.0,
            unit: "observations",
        }
    }
}

struct Undecided;

impl Checker for Undecided {
    fn name() -> &'static str {
        "undecided"
    }

    fn description() -> &'static str {
        "Never returns a verdict"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(Undecided)
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Unknown("out of budget".to_owned())
    }
}
