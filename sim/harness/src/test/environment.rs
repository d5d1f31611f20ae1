//! The `SEEDFALL_` environment variables, through which a `#[test]` takes its options.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};

use crate::report::{CommandFormatter, RunReference, RunSource};
use crate::text::quote_shell_word;
use crate::{CrashPoint, Error, seed_from_text};

/// An empty variable counts as unset.
pub(super) struct Environment {
    /// A seed or the path of a pin, to run alone.
    pub seed_or_pin: Option<String>,
    /// The directory for the disk images of `seed_or_pin`.
    pub image_directory: Option<PathBuf>,
    /// The crash point of the seed in `seed_or_pin`.
    pub crash_point: Option<CrashPoint>,
    pub mutation: Option<String>,
    pub start: u64,
    pub seed_count: Option<u64>,
    pub trace: bool,
    pub refresh: bool,
}

impl Environment {
    pub fn read() -> Result<Environment, Error> {
        let parse_count = |text: String| {
            text.parse()
                .map_err(|_| Error::new(format!("SEEDFALL_SEEDS must be an integer, not `{text}`")))
        };
        let read_flag = |name| Ok::<_, Error>(read_variable(name)?.is_some_and(|text| text != "0"));
        Ok(Environment {
            seed_or_pin: read_variable("SEEDFALL_SEED")?,
            image_directory: read_variable("SEEDFALL_DISK_IMAGE")?.map(PathBuf::from),
            crash_point: read_variable("SEEDFALL_CRASH_POINT")?
                .map(|text| text.parse())
                .transpose()
                .map_err(|cause| Error::new(format!("SEEDFALL_CRASH_POINT: {cause}")))?,
            mutation: read_variable("SEEDFALL_MUTATION")?,
            start: read_variable("SEEDFALL_START")?.map_or(0, |text| seed_from_text(&text)),
            seed_count: read_variable("SEEDFALL_SEEDS")?
                .map(parse_count)
                .transpose()?,
            trace: read_flag("SEEDFALL_TRACE")?,
            refresh: read_flag("SEEDFALL_REFRESH")?,
        })
    }
}

fn read_variable(name: &str) -> Result<Option<String>, Error> {
    match env::var(name) {
        Ok(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(cause) => Err(Error::new(format!("{name}: {cause}"))),
    }
}

/// Formats the variables that make the calling test repeat a run, before its `cargo test` command.
#[derive(Debug)]
pub(super) struct TestCommands {
    cargo_command: String,
}

impl TestCommands {
    /// libtest names each thread after its test, and both cargo and nextest set the package name.
    pub fn for_current_test() -> TestCommands {
        let mut cargo_command = "cargo test".to_owned();
        cargo_command.extend(env::var("CARGO_PKG_NAME").map(|name| format!(" -p {name}")));
        let thread = std::thread::current();
        let test_name = thread.name().filter(|name| *name != "main");
        cargo_command.extend(test_name.map(|name| format!(" -- --exact {name}")));
        TestCommands { cargo_command }
    }
}

impl CommandFormatter for TestCommands {
    fn format_replay(&self, run: &RunReference) -> String {
        let mut command = match &run.source {
            RunSource::Seed { seed, .. } => format!("SEEDFALL_SEED={seed} "),
            RunSource::Pin(path) => format!(
                "SEEDFALL_SEED={} ",
                quote_shell_word(&path.to_string_lossy())
            ),
        };
        command.extend(
            run.crash_point
                .map(|point| format!("SEEDFALL_CRASH_POINT={point} ")),
        );
        let mutation = run.overrides.mutation.as_deref().map(quote_shell_word);
        command.extend(mutation.map(|name| format!("SEEDFALL_MUTATION={name} ")));
        command + &self.cargo_command
    }

    fn format_disk_image(&self, run: &RunReference) -> Option<String> {
        Some(format!(
            "SEEDFALL_DISK_IMAGE=disk-image {}",
            self.format_replay(run)
        ))
    }

    fn format_refresh(&self, _path: &Path) -> Option<String> {
        Some(format!("SEEDFALL_REFRESH=1 {}", self.cargo_command))
    }
}
