//! Runs a schedule on the model or on the server, and records every step and reply as a line.

use std::time::Duration;

use seedfall_sql::spec::Connections;
use seedfall_sql::{Datum, Response, prepare};

use super::schedule::{MAX_SESSIONS, Schedule};

/// The connection for the setup and the teardown.
const CONTROL: usize = MAX_SESSIONS;
pub const CONNECTION_COUNT: usize = MAX_SESSIONS + 1;

pub trait Database {
    /// Returns once nothing more can happen: every deadlock is broken and the rest wait for locks.
    fn send(&mut self, connection: usize, sql: &str);
    fn take_response(&mut self, connection: usize) -> Option<Response>;
}

impl Database for Connections {
    fn send(&mut self, connection: usize, sql: &str) {
        let prepared = prepare(sql).unwrap_or_else(|refusal| panic!("{refusal}: {sql}"));
        Connections::send(self, connection, &prepared);
        for connection in 0..CONNECTION_COUNT {
            self.wait(connection, Duration::from_secs(60));
        }
    }

    fn take_response(&mut self, connection: usize) -> Option<Response> {
        self.response(connection).take()
    }
}

/// Returns an item for each message of `response`.
pub fn format_response(response: &Response) -> Vec<String> {
    let list_notices = |statement| {
        let notices = response.notices.iter().filter(move |it| it.0 == statement);
        notices.map(|(_, notice)| notice.clone())
    };
    let format_cell = |datum: &Datum| match datum {
        Datum::Null => "NULL".to_owned(),
        _ => datum.to_string(),
    };
    let mut items = Vec::new();
    for (statement, result) in response.results.iter().enumerate() {
        items.extend(list_notices(statement));
        if let Some(columns) = &result.columns {
            let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
            items.push(format!("columns {}", names.join("|")));
        }
        for row in &result.rows {
            items.push(format!(
                "row {}",
                row.iter().map(format_cell).collect::<Vec<_>>().join("|")
            ));
        }
        // The model's tags do not say what kind of object was defined.
        let verb = result.command.split(' ').next().unwrap_or_default();
        items.push(format!(
            "done {} {}",
            verb.replace("START", "BEGIN"),
            result.count
        ));
    }
    items.extend(list_notices(response.results.len()));
    items.extend(
        response
            .error
            .iter()
            .map(|it| format!("error {} {it}", it.state)),
    );
    items
}

/// Returns every step and every reply in order. A step with no reply after it is waiting.
pub fn run_schedule(database: &mut impl Database, schedule: &Schedule) -> Vec<String> {
    let mut lines = Vec::new();
    let mut run = |connection: usize, sql: &str, is_waiting: &mut [bool; CONNECTION_COUNT]| {
        lines.push(format!("{connection}: {sql}"));
        database.send(connection, sql);
        is_waiting[connection] = true;
        for (connection, is_waiting) in is_waiting.iter_mut().enumerate() {
            if let Some(response) = database.take_response(connection) {
                lines.push(format!(
                    "    {connection} <- {}",
                    format_response(&response).join(", ")
                ));
                *is_waiting = false;
            }
        }
    };
    let mut is_waiting = [false; CONNECTION_COUNT];
    run(CONTROL, &schedule.setup, &mut is_waiting);
    let mut steps: Vec<_> = schedule.sessions.iter().map(|it| it.iter()).collect();
    for &turn in schedule.turns.iter().cycle() {
        let is_runnable = |session: &usize| !is_waiting[*session] && steps[*session].len() > 0;
        let runnable: Vec<_> = (0..steps.len()).filter(is_runnable).collect();
        let Some(&session) = runnable.get(usize::from(turn) * runnable.len() / 256) else {
            break;
        };
        run(session, steps[session].next().unwrap(), &mut is_waiting);
    }
    if !is_waiting.contains(&true) {
        run(CONTROL, &schedule.inspection, &mut is_waiting);
        run(CONTROL, &schedule.teardown, &mut is_waiting);
    }
    lines
}

/// Whether some step was not answered before the next was sent.
pub fn has_wait(trace: &[String]) -> bool {
    let mut pairs = trace.windows(2);
    pairs.any(|pair| pair.iter().all(|line| !line.starts_with(' ')))
}
