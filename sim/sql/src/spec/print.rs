//! Results as `isolationtester` lays them out, which is by libpq's `PQprint`.

use std::fmt::Write;
use std::iter::repeat_n;

use crate::{Datum, Response};

/// Writes each statement's notices and rows, then the error if there is one. libpq reads on past a
/// result, so a notice comes before the rows of the statement before its own.
pub fn write_response(out: &mut String, session: &str, response: &Response) {
    for statement in 0..=response.results.len() {
        for (_, notice) in response
            .notices
            .iter()
            .filter(|(index, _)| index.saturating_sub(1) == statement)
        {
            write_notice(out, session, notice);
        }
        if let Some(result) = response.results.get(statement)
            && let Some(columns) = &result.columns
        {
            write_table(
                out,
                columns.iter().map(|column| &*column.name),
                &result.rows,
            );
        }
    }
    if let Some(error) = &response.error {
        out.extend(["ERROR:  ", &error.message, "\n"]);
    }
}

pub fn write_notice(out: &mut String, session: &str, notice: &str) {
    out.extend([session, ": ", notice, "\n"]);
}

/// Widths are in bytes, and a column is right-aligned if its text looks like numbers.
pub fn write_table<'a>(
    out: &mut String,
    headings: impl Iterator<Item = &'a str>,
    rows: &[Vec<Datum>],
) {
    let mut cells: Vec<String> = headings.map(str::to_owned).collect();
    let count = cells.len();
    if count == 0 {
        return;
    }
    cells.extend(rows.iter().flatten().map(Datum::to_string));
    let layout: Vec<(usize, bool)> = (0..count)
        .map(|column| {
            let cells = || cells[column..].iter().step_by(count);
            let width = cells().map(String::len).max().unwrap_or(0);
            (
                width,
                cells()
                    .skip(1)
                    .all(|cell| cell.is_empty() || looks_numeric(cell)),
            )
        })
        .collect();
    for (number, line) in cells.chunks(count).enumerate() {
        for (cell, &(width, numeric)) in line.iter().zip(&layout) {
            let padding = width - cell.len();
            out.extend(repeat_n(' ', if numeric { padding } else { 0 }));
            out.push_str(cell);
            out.extend(repeat_n(' ', if numeric { 0 } else { padding }).chain(['|']));
        }
        end_line(out);
        if number == 0 {
            out.extend(
                layout
                    .iter()
                    .flat_map(|&(width, _)| repeat_n('-', width).chain(['+'])),
            );
            end_line(out);
        }
    }
    let plural = if rows.len() == 1 { "" } else { "s" };
    writeln!(out, "({} row{plural})\n", rows.len()).expect("a string can be written");
}

/// Replaces the last separator with a line end.
fn end_line(out: &mut String) {
    out.pop();
    out.push('\n');
}

fn looks_numeric(cell: &str) -> bool {
    cell.bytes()
        .all(|byte| byte.is_ascii_digit() || b".Ee -".contains(&byte))
        && !cell.starts_with(['E', 'e'])
        && cell.ends_with(|last: char| last.is_ascii_digit())
}
