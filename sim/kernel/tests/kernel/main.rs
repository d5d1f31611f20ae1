//! The kernel's behaviour, on simulations that are stepped by hand through the public API.

mod disk;
mod executor;
mod fixture;
mod lifecycle;
mod network;
mod random;
mod schedule;
mod trace;
