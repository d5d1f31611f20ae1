//! The systems, workloads, checkers and scenarios that ship with seedfall.

mod history;
#[cfg(feature = "sql")]
mod log;
#[cfg(feature = "sql")]
mod postgres;
mod replication;
#[cfg(feature = "sql")]
mod revisions;
pub(crate) mod ring;
mod store;

use include_dir::{Dir, include_dir};
use seedfall_harness::Registry;

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
/// How the names begin of the scenarios that need the `sql` feature.
const ON_POSTGRES: [&str; 3] = ["log", "postgres", "revision"];

/// A registry of everything built in. Add your own workloads, checkers and scenarios to it.
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    #[cfg(madsim)]
    registry.backend(&seedfall_madsim::BACKEND);
    history::register(&mut registry);
    replication::register(&mut registry);
    ring::register(&mut registry);
    store::register(&mut registry);
    #[cfg(feature = "sql")]
    for register in [log::register, postgres::register, revisions::register] {
        register(&mut registry);
    }
    for file in SCENARIOS.files() {
        if let Some(name) = file.path().to_string_lossy().strip_suffix(".toml")
            && (cfg!(feature = "sql") || !ON_POSTGRES.iter().any(|it| name.starts_with(it)))
        {
            registry.scenario(name, file.contents_utf8().expect("scenarios are UTF-8"));
        }
    }
    registry
}
