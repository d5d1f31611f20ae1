//! `cargo engines`: builds an adapter against one version of its crate, and runs it.
//!
//! Cargo cannot lock two semver-compatible versions of a crate, so each version gets a generated
//! manifest. All of them share one target directory.

mod build;
mod published;
mod table;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use table::Table;

/// The exit code of seedfall for bad usage or bad input.
const EXIT_BAD_INPUT: u8 = 2;

/// Runs the seedfall command line on a published crate, as in
/// `cargo engines redb@2.2.0 sweep --seeds 500`. Without a version, it runs the newest.
#[derive(Parser)]
#[command(bin_name = "cargo engines")]
enum Command {
    /// Lists the adapters, their versions and their bugs.
    List,
    /// Finds each bug of the table again, and checks that its fixed version lacks it.
    Published(published::Arguments),
    #[command(external_subcommand)]
    Run(Vec<String>),
}

fn run_command(command: Command) -> Result<ExitCode> {
    let table = Table::load()?;
    match command {
        Command::List => {
            for release in &table.releases {
                println!("{release} ({})", release.role.get_name());
                for bug in &release.bugs {
                    println!("    {}: {}", bug.name, bug.symptom);
                }
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Published(arguments) => published::find_bugs(&table, &arguments),
        Command::Run(words) => {
            let executable = build::build_adapter(table.find_release(&words[0])?)?;
            let status = executable.create_command().args(&words[1..]).status()?;
            Ok((status.code()).map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
        }
    }
}

fn main() -> ExitCode {
    run_command(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(EXIT_BAD_INPUT)
    })
}
