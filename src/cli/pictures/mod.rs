//! Visualizations of runs, histories and comparisons.
//!
//! A run's trace and an external history are both converted to a [`Timeline`], from which the page
//! and the Perfetto trace are written.

pub mod history;
pub mod page;
mod perfetto;
pub mod plot;
mod recorder;
mod run;
mod timeline;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use clap::Args;
use seedfall_harness::report::Commands;
use seedfall_harness::{Error, Replay, TracerFactory, Workers};

use recorder::Recorder;
pub use timeline::Timeline;

const MAX_EXCERPT_LINES: usize = 24;

/// The visualizations that `replay` can write.
#[derive(Args)]
pub struct Pictures {
    /// Draw the run as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the run as Chrome trace JSON, for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
}

impl Pictures {
    /// Iterates over the requested output files.
    pub fn iter_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.html.iter().chain(&self.perfetto)
    }

    /// Runs the plan again to record it, now that the time of its violation is known.
    pub fn write_files(
        &self,
        replay: &Replay,
        workers: Workers,
        commands: &Commands,
    ) -> Result<(), Error> {
        if self.iter_paths().next().is_none() {
            return Ok(());
        }
        let violation_time = (replay.result.failure.as_ref()).and_then(|it| it.violation.time);
        let excerpt = replay.excerpt.select_lines(MAX_EXCERPT_LINES);
        let recorder = Recorder::new(violation_time, excerpt.iter().map(|line| line.event.id));
        let recorder = Arc::new(Mutex::new(recorder));
        let shared = Arc::clone(&recorder);
        let tracer: TracerFactory = Box::new(|| {
            Box::new(move |event| shared.lock().expect("recording cannot panic").record(event))
        });
        replay.trace_again(tracer, workers)?;
        // A run that hung still holds the other reference.
        let recorder = std::mem::take(&mut *recorder.lock().expect("recording cannot panic"));
        let timeline = run::build_timeline(recorder.finish(), replay, commands);
        if let Some(note) = &timeline.note {
            writeln!(io::stderr(), "note: {note}").ok();
        }
        if let Some(path) = &self.perfetto {
            perfetto::write_trace(path, &timeline)?;
        }
        (self.html.as_ref()).map_or(Ok(()), |path| page::write_page(path, &[timeline]))
    }
}
