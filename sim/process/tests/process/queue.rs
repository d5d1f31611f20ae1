//! The queue kit, on a queue with one file for each element and a mutation for each anomaly.

use std::fs::{self, File};
use std::sync::Mutex;

use seedfall_harness::{Overrides, Registry, Sweep, Test};
use seedfall_process::Cluster;
use seedfall_process::engine::{EngineError, EngineResult, Options, Queue};
use seedfall_process::instrument::is_mutation_enabled;

/// Each mutation, and the kind of violation that it must cause.
const MUTATIONS: [(&str, &str); 6] = [
    (
        "enqueue-skips-directory-sync",
        "lost-element-across-power-loss",
    ),
    ("dequeue-keeps-element", "duplicate-element"),
    ("dequeue-takes-newest", "reordered-element"),
    ("dequeue-misses-last-element", "false-empty"),
    ("aborted-enqueue-takes-effect", "invented-element"),
    ("enqueue-skips-file-sync", "corrupt-element"),
];

/// Each element is the file whose name is its sequence number.
struct DirectoryQueue(Mutex<()>);

fn list_numbers() -> EngineResult<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(".")? {
        numbers.extend(entry?.file_name().to_string_lossy().parse::<u64>());
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn sync_path(path: &str) -> EngineResult {
    Ok(File::open(path)?.sync_all()?)
}

impl Queue for DirectoryQueue {
    fn open(_: &mut Options) -> EngineResult<DirectoryQueue> {
        Ok(DirectoryQueue(Mutex::new(())))
    }

    fn enqueue(&self, element: &[u8]) -> EngineResult {
        let _guard = self.0.lock()?;
        let number = list_numbers()?.last().map_or(0, |last| last + 1);
        fs::write("staging", element)?;
        if !is_mutation_enabled("enqueue-skips-file-sync") {
            sync_path("staging")?;
        }
        fs::rename("staging", number.to_string())?;
        if !is_mutation_enabled("enqueue-skips-directory-sync") {
            sync_path(".")?;
        }
        match element.len().is_multiple_of(4) && is_mutation_enabled("aborted-enqueue-takes-effect")
        {
            true => Err(EngineError::Aborted),
            false => Ok(()),
        }
    }

    fn dequeue(&self) -> EngineResult<Option<Vec<u8>>> {
        let (_guard, numbers) = (self.0.lock()?, list_numbers()?);
        let number = match numbers[..] {
            [] => return Ok(None),
            [1] if is_mutation_enabled("dequeue-misses-last-element") => return Ok(None),
            [.., newest] if is_mutation_enabled("dequeue-takes-newest") => newest,
            [oldest, ..] => oldest,
        };
        let element = fs::read(number.to_string())?;
        if !is_mutation_enabled("dequeue-keeps-element") {
            fs::remove_file(number.to_string())?;
        }
        sync_path(".")?;
        Ok(Some(element))
    }
}

fn create_test() -> Test {
    let declare = |cluster: Cluster, (name, kind)| cluster.mutation(name, kind);
    let cluster = MUTATIONS.into_iter().fold(Cluster::new(), declare);
    (cluster.name("queue").test_queue::<DirectoryQueue>())
        .set("duration", "500ms")
        .set("faults.gap", "50ms")
        .set("workload.interval", "50ms")
        .set("workload.value_bytes", 2000)
}

#[test]
fn correct_queue_passes() {
    create_test().set("seeds", 40).run();
}

#[test]
fn each_mutation_causes_its_anomaly() {
    let registry = Registry::from(create_test());
    let scenario = registry.load("queue", &Overrides::default()).unwrap();
    for (mutation, expected_kind) in MUTATIONS {
        let scenario = scenario.with_mutation(Some(mutation));
        let has_anomaly = |batch_index: u64| {
            let sweep = Sweep {
                start: 4 * batch_index,
                seeds: Some(4),
                shrink: false,
                ..Sweep::default()
            };
            let report = sweep.run([scenario.clone()]).unwrap();
            report.failures.iter().any(|it| it.kind == expected_kind)
        };
        assert!(
            (0..50).any(has_anomaly),
            "{mutation} caused no {expected_kind}"
        );
    }
}
