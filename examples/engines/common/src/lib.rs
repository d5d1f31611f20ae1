//! What every adapter shares.

mod real_disk;

use std::process::ExitCode;

pub use seedfall;
use seedfall::process::engine::{Engine, Queue};
use seedfall::{Registry, Test};

/// The environment variable in which the runner passes the command that started an adapter.
pub const COMMAND_VARIABLE: &str = "ENGINES_COMMAND";

/// Runs the seedfall command line on `registry`. Replay commands name the adapter's version.
pub fn run_cli(registry: impl Into<Registry>) -> ExitCode {
    let mut registry = registry.into();
    if let Ok(command) = std::env::var(COMMAND_VARIABLE) {
        registry.program(&command);
    }
    seedfall::cli::main(registry)
}

/// Like [`run_cli`], for the `test` of the engine `E`. It adds the commands `open-image`
/// and `run-pin`.
pub fn run_engine_cli<E: Engine>(test: Test) -> ExitCode {
    run_real_disk_cli(test, real_disk::run_engine_command::<E>)
}

/// Like [`run_engine_cli`], for the `test` of the queue `Q`.
pub fn run_queue_cli<Q: Queue>(test: Test) -> ExitCode {
    run_real_disk_cli(test, real_disk::run_queue_command::<Q>)
}

fn run_real_disk_cli(
    test: Test,
    run_command: fn(real_disk::Command) -> anyhow::Result<()>,
) -> ExitCode {
    if std::env::args_os()
        .nth(1)
        .is_none_or(|word| word != "open-image" && word != "run-pin")
    {
        return run_cli(test);
    }
    match run_command(clap::Parser::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
