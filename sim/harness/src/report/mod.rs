//! Renders results as plain text.
//!
//! A report shows how to run a failure again, but only the caller knows how it was started. So the
//! caller supplies a [`CommandFormatter`].

mod commands;
mod compare;
mod corpus;
mod explain;
pub(crate) mod failure;
mod mutate;
mod replay;
mod sweep;

pub use commands::{CommandFormatter, Commands, RunReference, RunSource};
pub use compare::format_comparison;
pub use corpus::format_corpus;
pub use explain::format_explanation;
pub use failure::{format_finish_command, format_shrunk_failure};
pub use mutate::format_mutate;
pub use replay::format_replay;
pub use sweep::{
    Problem, Verbosity, format_conclusion, format_coverage, format_known_failures, format_sweep,
    format_termination, list_problems,
};

/// Returns `scenario`, or `scenario with mutation`.
pub(crate) fn format_title(scenario: &str, mutation: Option<&str>) -> String {
    mutation.map_or(scenario.to_owned(), |mutation| {
        format!("{scenario} with {mutation}")
    })
}
