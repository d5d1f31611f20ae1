//! Single runs of a plan: fault injection, fault generation, stages and the built-in checks.

mod events;
mod fixture;
mod generation;
mod injection;
mod runs;
