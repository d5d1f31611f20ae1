//! The shrinker, on failures whose minimal plan is known.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seedfall_contract::client::Reply;
use seedfall_contract::{
    Checker, History, NodeId, Observation, Observed, Request, SettingError, Settings, Value,
    Verdict, Violation,
};
use seedfall_harness::faults::{FaultKind, Target};
use seedfall_harness::{
    Limits, LoadedPin, Pin, PinCheck, Registry, Scenario, Shrink, ShrunkFailure,
};
use seedfall_kernel::{
    Address, Context, Generator, Io, Load, Node, Random, System, Tasks, Turn, Workload,
};

use crate::toy::parse_overrides;

const SCENARIO: &str = r#"
version = 1
system = "idle-servers"
checkers = ["forbidden"]
duration = "300ms"
workload.think = "20ms"
"#;

/// Servers that only observe their boots.
struct IdleServers;

impl System for IdleServers {
    type Message = ();
    type Client = ();
    const NAME: &'static str = "idle-servers";

    fn configure(_: &Settings, _: Load) -> Result<Self, SettingError> {
        Ok(IdleServers)
    }

    fn boot(&self, cx: &Context<()>) -> Box<dyn Node<()>> {
        cx.observe(Observation::Custom("boot", 0.into()));
        Box::new(IdleServers)
    }

    fn connect(&self, _: Io<()>) {}
}

impl Node<()> for IdleServers {
    fn on_message(&mut self, _: &Context<()>, _: Address, (): ()) {}
}

/// `server-0` sends `First` and, 5 ms later, `Second` to `server-1`, which panics if they swap.
struct OrderedPair {
    has_first: bool,
}

#[derive(Clone, Debug)]
enum PairMessage {
    First,
    Second,
    Unrelated,
}

impl System for OrderedPair {
    type Message = PairMessage;
    type Client = ();
    const NAME: &'static str = "ordered-pair";

    fn configure(_: &Settings, _: Load) -> Result<Self, SettingError> {
        Ok(OrderedPair { has_first: false })
    }

    fn boot(&self, cx: &Context<PairMessage>) -> Box<dyn Node<PairMessage>> {
        if cx.id() == NodeId::server(0) {
            if SENDS_UNRELATED.load(Relaxed) {
                cx.send(NodeId::server(1), PairMessage::Unrelated);
            }
            cx.send(NodeId::server(1), PairMessage::First);
            cx.set_timer(Duration::from_millis(5), 0);
        }
        Box::new(OrderedPair { has_first: false })
    }

    fn connect(&self, _: Io<PairMessage>) {}
}

impl Node<PairMessage> for OrderedPair {
    fn on_message(&mut self, _: &Context<PairMessage>, _: Address, message: PairMessage) {
        match message {
            PairMessage::First => self.has_first = true,
            PairMessage::Second => assert!(self.has_first),
            PairMessage::Unrelated => {}
        }
    }

    fn on_timer(&mut self, cx: &Context<PairMessage>, _: u64) {
        cx.send(NodeId::server(1), PairMessage::Second);
    }
}

/// Stands for a later build of [`OrderedPair`].
static SENDS_UNRELATED: AtomicBool = AtomicBool::new(false);

#[test]
fn schedule_shrinks_to_one_late_message_that_survives_an_unrelated_change() {
    let text = SCENARIO.replace("idle-servers", "ordered-pair");
    let mut registry = Registry::new();
    registry
        .model::<OrderedPair, Digits>()
        .checker::<Forbidden>()
        .scenario("pair", text.leak());
    let overrides = parse_overrides(&["network.tail_chance=5%", "faults.kinds=[]"]);
    let scenario = registry.load("pair", &overrides).unwrap();
    let shrunk = (0..1_000).find_map(|seed| Shrink::default().seed(&scenario, seed).unwrap());
    let pin = Pin::parse("pin", &shrunk.unwrap().pin.to_string()).unwrap();
    let [choice] = &pin.choices[..] else {
        panic!("{pin}");
    };
    assert_eq!((&*choice.subject, choice.index), ("First to server-1", 0));
    assert!(pin.uses_default_choices && choice.value >= 5_000);

    SENDS_UNRELATED.store(true, Relaxed);
    let loaded = LoadedPin::resolve(&registry, pin, "pin".as_ref(), &Default::default()).unwrap();
    let check = PinCheck::run(&loaded, Default::default()).unwrap();
    assert_eq!((check.status.name(), check.trial_count), ("fails", 1));
}

/// Each operation has a random digit as its input, and does nothing unless `panics` is set.
struct Digits {
    client_count: u16,
    panics: bool,
}

impl Generator for Digits {
    fn name() -> &'static str {
        "digits"
    }

    fn description() -> &'static str {
        "Random digits"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        Ok(Digits {
            client_count: settings.integer("clients", 4, 1..=9)?,
            panics: settings.flag("panics", false)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.client_count,
            keys: 1,
        }
    }

    fn request(&self, _: Turn, random: &mut Random) -> Request {
        Request::new("digit", random.below(10) as i64)
    }

    fn closing(&self, _: Turn) -> Option<Request> {
        None
    }
}

impl Workload<()> for Digits {
    async fn apply(&self, (): &(), _: &Tasks, request: &Request) -> Reply<Value> {
        let digit = request.input.as_int().filter(|_| self.panics);
        assert!(digit != Some(0), "zero");
        assert!(digit.is_none_or(|digit| digit < 5), "five or more");
        Ok(0.into())
    }
}

/// Fails if the history has the subsequence `digits`, or if servers boot `boots` times.
struct Forbidden {
    digits: String,
    remaining_boots: i64,
}

impl Checker for Forbidden {
    fn name() -> &'static str {
        "forbidden"
    }

    fn description() -> &'static str {
        "A given pattern never occurs"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        Ok(Forbidden {
            digits: settings.text("digits", "never")?,
            remaining_boots: settings.integer("boots", 999, 1..=999)?,
        })
    }

    fn observe(&mut self, observed: &Observed) -> Result<(), Violation> {
        self.remaining_boots -= i64::from(matches!(observed.what, Observation::Custom("boot", _)));
        match self.remaining_boots {
            0 => Err(Violation::new("boots", "too many boots").with_time(observed.time)),
            _ => Ok(()),
        }
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let mut inputs = history
            .iter()
            .map(|operation| operation.request.input.to_string());
        match (self.digits.chars()).all(|digit| inputs.any(|input| input == digit.to_string())) {
            true => Verdict::Violated(Violation::new("digits", "the subsequence occurs")),
            false => Verdict::Held {
                judged: 1,
                unit: "histories",
            },
        }
    }
}

fn load_scenario(set: &[&str]) -> Scenario {
    let mut registry = Registry::new();
    registry
        .model::<IdleServers, Digits>()
        .checker::<Forbidden>()
        .scenario("digits", SCENARIO);
    registry.load("digits", &parse_overrides(set)).unwrap()
}

/// Shrinks the first three seeds that fail.
fn shrink_seeds(set: &[&str]) -> Vec<ShrunkFailure> {
    let scenario = load_scenario(set);
    let shrunk = (0..20).filter_map(|seed| Shrink::default().seed(&scenario, seed).unwrap());
    let shrunk = Vec::from_iter(shrunk.take(3));
    assert!(shrunk.len() == 3 && shrunk.iter().all(|it| it.pin.is_fully_shrunk));
    shrunk
}

fn list_digits(pin: &Pin) -> Vec<i64> {
    pin.operations
        .iter()
        .map(|step| step.request.input.as_int().unwrap())
        .collect()
}

#[test]
fn operations_shrink_to_forbidden_subsequence_on_one_client() {
    for ShrunkFailure {
        pin, original_size, ..
    } in shrink_seeds(&["digits=314", "kinds=crash,pause"])
    {
        assert!(original_size.operation_count > 50);
        assert_eq!((list_digits(&pin), pin.faults.len()), (vec![3, 1, 4], 0));
        assert_eq!(pin.settings["workload.clients"], 1.into());
        assert_eq!(pin.settings["forbidden.digits"], "314".into());
    }
}

#[test]
fn faults_shrink_to_one_short_crash() {
    // Three servers boot at the start, so a fourth boot needs one restart.
    for ShrunkFailure { pin, .. } in
        shrink_seeds(&["boots=4", "gap=30ms", "kinds=power-loss,pause"])
    {
        let [fault] = pin.faults.as_slice() else {
            panic!("{pin}")
        };
        assert_eq!((fault.kind(), fault.targets.len()), (FaultKind::Crash, 1));
        assert!(fault.duration <= Duration::from_millis(20), "{pin}");
        assert!(
            pin.operations.len() <= usize::from(fault.trigger.is_some()),
            "{pin}"
        );
    }
}

#[test]
fn panic_keeps_its_source_location() {
    for shrunk in shrink_seeds(&["panics=true"]) {
        let original = crate::toy::replay_seed(
            (*shrunk.case.scenario).clone(),
            shrunk.pin.seed,
            Default::default(),
        );
        let location = original.result.failure.unwrap().panic_location;
        assert!(location.is_some());
        assert_eq!(shrunk.failure.panic_location, location);
        assert_eq!(shrunk.pin.operations.len(), 1);
    }
}

#[test]
fn triggered_fault_is_also_stored_as_timed_fault() {
    let script = "script=[{ at = '50ms', on = { probe = 'operation-started', delay = '1ms' }, \
        kind = 'client-crash', targets = ['trigger'], lasts = '5ms' }]";
    // An expired budget skips the passes, which would remove the fault.
    let limits = Limits::from_budget(Some(Duration::ZERO), Default::default());
    let shrink = Shrink {
        limits,
        ..Shrink::default()
    };
    let pin = shrink
        .seed(&load_scenario(&["digits=7", script]), 0)
        .unwrap()
        .unwrap()
        .pin;
    let ([triggered], [timed]) = (pin.faults.as_slice(), pin.timed_faults.as_slice()) else {
        panic!("{pin}")
    };
    let step = pin
        .operations
        .iter()
        .filter(|it| it.at >= triggered.at)
        .min_by_key(|it| it.at)
        .unwrap();
    assert_eq!(
        (&timed.trigger, timed.at),
        (&None, step.at + Duration::from_micros(1_001))
    );
    assert_eq!(timed.targets, [Target::Node(step.client)]);
}
