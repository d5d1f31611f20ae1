//! The commands that run the real crate on a real disk, with no simulator.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::RwLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use seedfall::contract::engine::{EngineParameters, TransactionMode, ValueId};
use seedfall::contract::{Request, Time};
use seedfall::process::engine::{
    Engine, EngineTransaction, Options, Queue, Step, run_real_transaction,
};
use serde_json::Value;

#[derive(clap::Parser)]
pub enum Command {
    /// Opens the image that `replay PIN --disk-image IMAGE` wrote, and prints the id of each value in
    /// it. Recovery changes the image.
    OpenImage {
        /// The pin, from which the adapter draws the same options as in the failing run.
        pin: PathBuf,
        /// The image's directory.
        image: PathBuf,
    },
    /// Runs the operations of a pin without its faults, each client on a thread, and prints the replies.
    RunPin {
        /// A shrunk pin.
        pin: PathBuf,
        /// The directory for the engine's files. It must not exist.
        directory: PathBuf,
    },
}

/// Reads the pin at `path`, and returns it with the parameters of its run.
fn read_pin(path: &Path) -> Result<(Value, EngineParameters)> {
    let describe = || format!("cannot read {}", path.display());
    let pin: Value = serde_json::from_slice(&std::fs::read(path).with_context(describe)?)
        .with_context(describe)?;
    let get_setting = |key: &str| pin["settings"].get(key).unwrap_or(&pin["defaults"][key]);
    let get_number =
        |key| (get_setting(key).as_u64()).with_context(|| format!("the pin has no {key}"));
    // The workload `queue` has no keys and no steps.
    let max_key_bytes = get_number("workload.key_bytes").unwrap_or(0);
    let compressible = get_setting("workload.compressible").as_str();
    let parameters = EngineParameters {
        options_seed: get_number("workload.options_seed")?,
        has_transactions: get_setting("workload.transactions") == true,
        max_key_bytes,
        max_commit_bytes: seedfall::workloads::KeyValue::compute_max_commit_bytes(
            get_number("workload.steps").unwrap_or(1),
            max_key_bytes,
            get_number("workload.value_bytes")?,
        ),
        compressible_percent: (compressible.and_then(|it| it.strip_suffix('%')?.parse().ok()))
            .context("the pin has no workload.compressible in whole percent")?,
        errors_before_reopen: 1,
    };
    Ok((pin, parameters))
}

/// Changes to the working directory of `image`, and returns the options of the run of `pin`.
fn enter_image(pin: &Path, image: &Path) -> Result<Options> {
    let (_, parameters) = read_pin(pin)?;
    let directory = image.join("server-0/data");
    std::env::set_current_dir(&directory)
        .with_context(|| format!("cannot read {}", directory.display()))?;
    Ok(Options::new(parameters))
}

pub fn run_queue_command<Q: Queue>(command: Command) -> Result<()> {
    match command {
        Command::OpenImage { pin, image } => drain_image::<Q>(enter_image(&pin, &image)?),
        Command::RunPin { .. } => Err(anyhow!("`run-pin` needs a key-value engine")),
    }
}

pub fn run_engine_command<E: Engine>(command: Command) -> Result<()> {
    match command {
        Command::OpenImage { pin, image } => open_image::<E>(enter_image(&pin, &image)?),
        Command::RunPin { pin, directory } => run_pin::<E>(&pin, &directory),
    }
}

/// Drains the queue, and prints the id and the length of each element.
fn drain_image<Q: Queue>(mut options: Options) -> Result<()> {
    let queue = Q::open(&mut options).map_err(|it| anyhow!("open: {it:?}"))?;
    while let Some(element) = queue.dequeue().map_err(|it| anyhow!("dequeue: {it:?}"))? {
        let id = element.first_chunk().map(|it| ValueId::from_le_bytes(*it));
        println!("element {id:?}, {} bytes", element.len());
    }
    println!("the queue is empty");
    queue.close().map_err(|it| anyhow!("close: {it:?}"))
}

fn open_image<E: Engine>(mut options: Options) -> Result<()> {
    let engine = E::open(&mut options).map_err(|it| anyhow!("open: {it:?}"))?;
    let scan = (Step::Scan(vec![0], vec![u8::MAX]), Duration::ZERO);
    let mut transaction = EngineTransaction::new(TransactionMode::ReadOnly, vec![scan]);
    (engine.transact(&mut transaction)).map_err(|it| anyhow!("scan: {it:?}"))?;
    let results = transaction
        .into_results()
        .context("the adapter ran no step")?;
    let headers = results[0]
        .iter()
        .filter_map(|(_, value)| value.first_chunk());
    let ids = Vec::from_iter(headers.map(|header| ValueId::from_le_bytes(*header)));
    println!("{} keys, with the values {ids:?}", ids.len());
    engine.close().map_err(|it| anyhow!("close: {it:?}"))
}

fn run_pin<E: Engine>(path: &Path, directory: &Path) -> Result<()> {
    let (pin, parameters) = read_pin(path)?;
    let operations = (pin["operations"].as_array()).context("the pin lists no operations")?;
    let mut clients = BTreeMap::<_, Vec<(usize, Time, Request)>>::new();
    for (index, operation) in operations.iter().enumerate() {
        let time = serde_json::from_value(operation["at"].clone())?;
        let request = serde_json::from_value(operation.clone())?;
        let client = clients.entry(operation["client"].to_string());
        client.or_default().push((index, time, request));
    }
    (std::fs::create_dir(directory).and_then(|()| std::env::set_current_dir(directory)))
        .with_context(|| format!("cannot create {}", directory.display()))?;

    let open = || E::open(&mut Options::new(parameters)).expect("the engine opens");
    let (engine, start) = (RwLock::new(Some(open())), Instant::now());
    let run_request = |request: &Request| match &*request.function {
        "maintain" => format!(
            "{:?}",
            engine.write().unwrap().as_mut().map(E::run_maintenance)
        ),
        "reopen" => {
            let mut engine = engine.write().unwrap();
            let result = engine.take().map(E::close);
            *engine = Some(open());
            format!("{result:?}")
        }
        _ => {
            let engine = engine.read().unwrap();
            let engine = engine.as_ref().expect("the engine is open");
            let transact = |transaction: &mut EngineTransaction| {
                (engine.transact(transaction)).inspect_err(|error| println!("{error:?}"))
            };
            match run_real_transaction(parameters, request, &transact) {
                Ok(value) => format!("ok {value}"),
                Err(error) => format!("{error:?}"),
            }
        }
    };
    std::thread::scope(|scope| {
        for requests in clients.values() {
            scope.spawn(|| {
                for (index, time, request) in requests.iter() {
                    std::thread::sleep(
                        Duration::from_micros(time.0).saturating_sub(start.elapsed()),
                    );
                    println!("op {index}: {request} -> {}", run_request(request));
                }
            });
        }
    });
    // Every run ends with a reopen.
    println!(
        "reopen -> {}",
        run_request(&Request::new("reopen", None::<i64>))
    );
    Ok(())
}
