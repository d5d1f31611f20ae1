//! The text of one run: its steps, in the format of `isolationtester`, and its final rows.

use super::history::Tables;
use super::script::Scripts;
use crate::spec::print;
use crate::{Datum, Step};

const MAX_LISTED_ROWS: usize = 20;

#[derive(Default)]
pub struct Trace {
    text: String,
    /// The batch that is running. Its line is written once it finishes, blocks or is preempted.
    slice: Option<Slice>,
    /// The unfinished batches whose SQL has been written.
    started_batches: Vec<usize>,
}

struct Slice {
    batch: usize,
    heading: String,
    last_action: String,
}

impl Trace {
    /// Records a `step` of `batch`, which `action` describes.
    pub fn record_step(
        &mut self,
        scripts: &Scripts,
        session: usize,
        batch: usize,
        step: &Step,
        action: String,
    ) {
        if let Some(paused) = self.slice.take_if(|slice| slice.batch != batch) {
            self.text += &format!("{} <paused: {}>\n", paused.heading, paused.last_action);
        }
        let (label, sql) = (
            &scripts.batches[batch].label,
            &scripts.batches[batch].block.text,
        );
        let heading = match self.slice.take() {
            Some(slice) => slice.heading,
            None if self.started_batches.contains(&batch) => format!("step {label}: <... resumed>"),
            None => {
                self.started_batches.push(batch);
                format!("step {label}: {sql}")
            }
        };
        match step {
            Step::Progressed => {
                self.slice = Some(Slice {
                    batch,
                    heading,
                    last_action: action,
                });
            }
            Step::Blocked => self.text += &format!("{heading} <waiting ...>\n"),
            Step::Finished(response) => {
                self.started_batches.retain(|started| *started != batch);
                self.text += &format!("{heading}\n");
                print::write_response(
                    &mut self.text,
                    &scripts.spec.sessions[session].name,
                    response,
                );
            }
        }
    }

    /// Returns the steps, followed by the rows of the `tables` that have any.
    pub fn finish(self, tables: &Tables) -> String {
        let mut text = self.text.trim_end().to_owned() + "\n\n";
        for (name, rows) in tables.iter().filter(|(_, rows)| !rows.is_empty()) {
            text += &format!("left in {name}: {}\n", format_rows(rows));
        }
        text
    }
}

pub fn format_rows(rows: &[Vec<Datum>]) -> String {
    let format_cell = |datum: &Datum| match datum {
        Datum::Null => "NULL".to_owned(),
        datum => datum.to_string(),
    };
    let format_row = |row: &Vec<Datum>| {
        format!(
            "({})",
            row.iter().map(format_cell).collect::<Vec<_>>().join(", ")
        )
    };
    let listed: Vec<_> = rows.iter().take(MAX_LISTED_ROWS).map(format_row).collect();
    match rows.len() {
        0 => "no rows".to_owned(),
        1..=MAX_LISTED_ROWS => listed.join(" "),
        count => format!("{} and {} more", listed.join(" "), count - MAX_LISTED_ROWS),
    }
}
