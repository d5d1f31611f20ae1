//! Writes results, errors and progress. Colour and bars appear only on a terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use seedfall_harness::{Error, Progress};
use serde::Serialize;

const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const SUCCESS: Style = AnsiColor::Green.on_default().bold();

/// The words that are coloured where they begin a line.
const HEADINGS: [(&str, Style); 11] = [
    ("FAILED", ERROR),
    ("NONDETERMINISM", ERROR),
    ("INCONCLUSIVE", WARNING),
    ("STALE", WARNING),
    ("violation:", ERROR),
    ("nondeterministic:", ERROR),
    ("inconclusive:", WARNING),
    ("pass:", SUCCESS),
    ("invalid:", ERROR),
    ("unknown:", WARNING),
    ("valid:", SUCCESS),
];

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints a result. A closed pipe, as after `head`, is not an error.
    pub fn print<J: Serialize>(
        self,
        text: &dyn Display,
        json: impl FnOnce() -> J,
    ) -> Result<(), Error> {
        ignore_broken_pipe(match self {
            Format::Text => write_text(&text.to_string()),
            Format::Json => write_json(&json()),
        })
    }
}

fn ignore_broken_pipe(written: io::Result<()>) -> Result<(), Error> {
    match written {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write the result: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Prints a result that must match another program's byte for byte, except on a terminal.
#[cfg(feature = "sql")]
pub fn print_verbatim(text: &str) -> Result<(), Error> {
    let mut out = io::stdout();
    ignore_broken_pipe(match io::IsTerminal::is_terminal(&out) {
        true => write_text(text),
        false => out.write_all(text.as_bytes()),
    })
}

#[cfg(feature = "sql")]
pub fn print_notes(notes: &[String]) {
    for note in notes {
        writeln!(io::stderr(), "{}", sanitize_line(note)).ok();
    }
}

fn write_text(text: &str) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    for line in text.lines().map(sanitize_line) {
        match HEADINGS.iter().find(|(word, _)| line.starts_with(word)) {
            Some((word, style)) => writeln!(out, "{style}{word}{style:#}{}", &line[word.len()..])?,
            None => writeln!(out, "{line}")?,
        }
    }
    out.flush()
}

fn write_json(json: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, json)?;
    writeln!(out)?;
    out.flush()
}

pub fn print_error(error: &Error) {
    writeln!(
        anstream::stderr(),
        "{ERROR}error:{ERROR:#} {}",
        sanitize_line(&error.to_string())
    )
    .ok();
}

/// Replaces the characters that would control a terminal or are invalid in XML.
pub fn sanitize_line(line: &str) -> String {
    line.replace(
        |character: char| {
            character.is_control() && character != '\t'
                || matches!(character, '\u{fffe}' | '\u{ffff}')
        },
        "\u{fffd}",
    )
}

/// Applies [`sanitize_line`] to each line of `text`.
pub fn sanitize_lines(text: &str) -> String {
    text.lines()
        .map(sanitize_line)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Runs `command` with a progress bar, or with a spinner while the number of seeds is unknown.
pub fn with_progress_bar<T>(command: impl FnOnce(&mut dyn FnMut(Progress)) -> T) -> T {
    let bar = ProgressBar::new_spinner();
    if bar.is_hidden() {
        return command(&mut |_| {});
    }
    bar.enable_steady_tick(Duration::from_millis(100));
    let mut last_planned_count = None;
    let result = command(&mut |progress| {
        if last_planned_count.replace(progress.planned_count) != Some(progress.planned_count) {
            let template = match progress.planned_count {
                Some(_) => "{bar:30} {human_pos}/{human_len} seeds, {eta} left  {wide_msg}",
                None => "{spinner} {human_pos} seeds, {elapsed}  {wide_msg}",
            };
            bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
            bar.set_length(progress.planned_count.unwrap_or(u64::MAX));
        }
        bar.set_position(progress.run_count);
        bar.set_message(match progress.failed_count {
            0 => progress.subject.to_owned(),
            failed_count => format!("{failed_count} failed  {}", progress.subject),
        });
    });
    bar.finish_and_clear();
    result
}
