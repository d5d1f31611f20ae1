//! The model's tests. Those that need a real server are ignored unless asked for.

#[cfg(unix)]
mod differential;
mod engine;
#[cfg(unix)]
mod remote;
mod searches;
mod specs;
