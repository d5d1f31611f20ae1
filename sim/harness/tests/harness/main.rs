//! The harness, tested through its public API on a toy system.

mod compare;
mod determinism;
mod known;
mod merge;
mod mutate;
mod reports;
mod requirements;
mod scenario;
mod shrink;
mod simulation;
mod sweep;
mod test_builder;
mod toy;
