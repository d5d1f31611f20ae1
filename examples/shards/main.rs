//! A service written against madsim's own API, under the harness's disks, faults and checkers:
//!
//! ```text
//! cargo madsim-shards sweep
//! cargo madsim-shards sweep --mutation no-sync-after-restart
//! ```

#[cfg(madsim)]
mod service;

use std::process::ExitCode;

#[cfg(madsim)]
fn simulation() -> seedfall::Test {
    use seedfall::prelude::*;

    Test::of(seedfall::madsim::service::<service::Shards, Register>())
        .checker::<Linearizable<CasRegister>>()
        // The files have no checksums, and hardly grow.
        .set("faults.except", r#"["corruption", "disk-full"]"#)
}

#[cfg(madsim)]
fn main() -> ExitCode {
    let mut registry = seedfall::Registry::from(simulation());
    registry.program("cargo madsim-shards");
    seedfall::cli::main(registry)
}

#[cfg(not(madsim))]
fn main() -> ExitCode {
    eprintln!("error: this example needs `--cfg madsim`; run it as `cargo madsim-shards ...`");
    ExitCode::from(2)
}

#[cfg(madsim)]
#[test]
fn the_shards_are_linearizable_and_their_bugs_are_caught() {
    simulation().run();
    simulation().mutate();
}
