//! Formats the shell commands that reports show, so that each can be pasted unchanged.

use std::path::Path;

use seedfall_harness::Overrides;
use seedfall_harness::report::{CommandFormatter, RunReference, RunSource};
use seedfall_harness::text::quote_shell_word;

#[derive(Debug)]
pub struct ShellCommands {
    /// The shell text that starts this program.
    pub program: String,
    /// The value of `--backend`.
    pub backend: Option<String>,
}

impl ShellCommands {
    fn format_command(&self, subcommand: &str, arguments: Vec<String>) -> String {
        let arguments: Vec<_> = arguments.iter().map(|it| quote_shell_word(it)).collect();
        format!("{} {subcommand} {}", self.program, arguments.join(" "))
    }

    fn list_run_arguments(&self, run: &RunReference) -> Vec<String> {
        let mut arguments = match &run.source {
            RunSource::Seed { scenario, seed } => {
                vec![scenario.clone(), "--seed".to_owned(), seed.to_string()]
            }
            RunSource::Pin(path) => vec![format_path(path)],
        };
        if let Some(point) = run.crash_point {
            arguments.extend(["--crash-point".to_owned(), point.to_string()]);
        }
        arguments.extend(self.format_overrides(&run.overrides));
        if let Some(backend) = run.backend.or(self.backend.as_deref()) {
            arguments.extend(["--backend", backend].map(str::to_owned));
        }
        arguments
    }
}

/// Keeps a path that begins with `-` from being read as an option.
fn format_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    format!("{}{text}", if text.starts_with('-') { "./" } else { "" })
}

impl CommandFormatter for ShellCommands {
    fn format_replay(&self, run: &RunReference) -> String {
        self.format_command("replay", self.list_run_arguments(run))
    }

    fn format_shrink(&self, run: &RunReference, output: &Path) -> Option<String> {
        let mut arguments = self.list_run_arguments(run);
        arguments.extend(["--out".to_owned(), format_path(output)]);
        Some(self.format_command("shrink", arguments))
    }

    fn format_disk_image(&self, run: &RunReference) -> Option<String> {
        Some(format!(
            "{} --disk-image disk-image",
            self.format_replay(run)
        ))
    }

    fn format_refresh(&self, path: &Path) -> Option<String> {
        Some(self.format_command("corpus", vec![format_path(path), "--refresh".to_owned()]))
    }

    fn format_pin_mutations(&self, mutations: &[&str], directory: &Path) -> Option<String> {
        let mut arguments = Vec::from_iter(mutations.iter().map(ToString::to_string));
        arguments.extend(["--out".to_owned(), format_path(directory)]);
        Some(self.format_command("mutate", arguments))
    }

    fn format_overrides(&self, overrides: &Overrides) -> Vec<String> {
        let mutation = overrides
            .mutation
            .iter()
            .map(|name| ["--mutation".to_owned(), name.clone()]);
        let set = overrides
            .set
            .iter()
            .map(|it| ["--set".to_owned(), it.to_string()]);
        let black_box = overrides.black_box.then(|| "--black-box".to_owned());
        mutation.chain(set).flatten().chain(black_box).collect()
    }
}
