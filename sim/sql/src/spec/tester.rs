//! Runs permutations as `isolationtester` does, and writes what it writes.
//!
//! What it prints depends on time: it sees a wait only after polling for it, and deadlock checks
//! fall due meanwhile. So the same polls are made here in the same order, on the clock of the
//! [`Client`], which for the model is simulated.

use std::time::Duration;

use super::client::Client;
use super::invariant::Invariant;
use super::{Block, Entry, Marker, Spec, SpecError, permutations, print};
use crate::Response;

/// How long a step runs before it is asked whether it waits for a lock.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long a step that must finish may wait before it is cancelled.
const STEP_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_TRANSCRIPT_BYTES: usize = 1 << 29;

/// What `isolationtester` prints for a spec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transcript {
    /// Its standard output.
    pub output: String,
    /// The lines of its standard error: unused steps, and teardowns that failed.
    pub notes: Vec<String>,
    /// How many permutations ran.
    pub permutations: u64,
    /// For each invariant that failed, the `permutation` line and a description.
    pub violations: Vec<(String, String)>,
}

/// Runs the listed permutations, or all of them if none is listed.
pub fn run_permutations(
    spec: &Spec,
    client: &mut dyn Client,
    invariants: &[String],
) -> Result<Transcript, SpecError> {
    let session_count = spec.sessions.len();
    let mut tester = Tester {
        spec,
        client,
        invariants: invariants.iter().map(|sql| Invariant::new(sql)).collect(),
        notices: vec![0; session_count],
        waiting: Vec::new(),
        transcript: Transcript {
            output: format!("Parsed test spec with {session_count} sessions\n"),
            notes: spec.unused_steps(),
            ..Transcript::default()
        },
    };
    if spec.permutations.is_empty() {
        permutations::list_all(spec)?.try_for_each(|entries| tester.run_permutation(&entries))?;
    }
    for entries in &spec.permutations {
        tester.run_permutation(entries)?;
    }
    Ok(tester.transcript)
}

struct Tester<'a> {
    spec: &'a Spec,
    /// Its connections are those of `Spec::connection_names`.
    client: &'a mut dyn Client,
    invariants: Vec<Invariant>,
    /// How many notices each session has pending.
    notices: Vec<u64>,
    /// The steps that were sent and are not yet reported complete, oldest first.
    waiting: Vec<PendingStep>,
    transcript: Transcript,
}

struct PendingStep {
    step: usize,
    session: usize,
    line: usize,
    /// Here a count of notices is the total that the other session must reach.
    markers: Vec<Marker>,
    shown_waiting: bool,
}

/// What to do about a step that waits for a lock.
#[derive(Clone, Copy)]
enum IfBlocked {
    Continue,
    Wait,
}

impl Tester<'_> {
    fn run_permutation(&mut self, entries: &[Entry]) -> Result<(), SpecError> {
        let spec = self.spec;
        let control = spec.sessions.len();
        let output = &mut self.transcript.output;
        output.push_str("\nstarting permutation:");
        output.extend(
            entries
                .iter()
                .flat_map(|entry| [" ", &spec.steps[entry.step].name]),
        );
        output.push('\n');

        let sessions = || spec.sessions.iter().enumerate();
        let setups =
            sessions().filter_map(|(index, session)| Some((index, session.setup.as_ref()?)));
        for (connection, block) in spec
            .setups
            .iter()
            .map(|block| (control, block))
            .chain(setups)
        {
            if let Some(failure) = self.run_fixture("setup", connection, block)? {
                return Err(failure);
            }
        }
        entries.iter().try_for_each(|entry| self.launch(entry))?;
        self.poll_all(self.waiting.len(), IfBlocked::Wait)?;
        if let Some(pending) = self.waiting.first() {
            return Err(self.build_marker_error(pending));
        }
        let teardowns =
            sessions().filter_map(|(index, session)| Some((index, session.teardown.as_ref()?)));
        for (connection, block) in teardowns {
            self.run_teardown(connection, block)?;
        }
        self.check_invariants(entries)?;
        if let Some(block) = &spec.teardown {
            self.run_teardown(control, block)?;
        }

        self.client.end_permutation();
        self.transcript.permutations += 1;
        if self.transcript.output.len() > MAX_TRANSCRIPT_BYTES {
            let cause = "the output would pass 512 MiB; list fewer permutations";
            return Err(SpecError::new(entries[0].line, cause));
        }
        Ok(())
    }

    fn check_invariants(&mut self, entries: &[Entry]) -> Result<(), SpecError> {
        let connection = self.spec.sessions.len() + 1;
        for invariant in &self.invariants {
            let run = |block: &Block| run_block(self.client, connection, block, "query");
            if let Some(violation) = invariant.check(run)? {
                let steps: Vec<_> = entries.iter().map(|entry| entry.step).collect();
                let permutation = self.spec.format_permutation(&steps);
                self.transcript.violations.push((permutation, violation));
            }
        }
        Ok(())
    }

    fn run_teardown(&mut self, connection: usize, block: &Block) -> Result<(), SpecError> {
        let failure = self.run_fixture("teardown", connection, block)?;
        self.transcript.notes.extend(failure.map(|it| it.cause));
        Ok(())
    }

    /// Runs a setup or a teardown, of which only the last result shows. Gives its SQL error.
    fn run_fixture(
        &mut self,
        kind: &str,
        connection: usize,
        block: &Block,
    ) -> Result<Option<SpecError>, SpecError> {
        let response = run_block(self.client, connection, block, kind)?;
        block.check_supported(&response)?;
        let session = self.spec.sessions.get(connection);
        if let Some(session) = session {
            for (_, notice) in &response.notices {
                print::write_notice(&mut self.transcript.output, &session.name, notice);
                self.notices[connection] += 1;
            }
        }
        if let Some(error) = &response.error {
            let of = session.map_or(String::new(), |session| {
                format!(" of session {}", session.name)
            });
            return Ok(Some(block.locate_error(
                &response,
                format!("{kind}{of} failed: ERROR:  {error}"),
            )));
        }
        if let Some(last) = response.results.last()
            && let Some(columns) = &last.columns
        {
            let headings = columns.iter().map(|column| &*column.name);
            print::write_table(&mut self.transcript.output, headings, &last.rows);
        }
        Ok(None)
    }

    fn launch(&mut self, entry: &Entry) -> Result<(), SpecError> {
        let step = &self.spec.steps[entry.step];
        self.await_session(step.session)?;
        let markers = entry.markers.iter().map(|&marker| match marker {
            Marker::Notices { step, count } => Marker::Notices {
                step,
                count: count + self.notices[self.spec.steps[step].session],
            },
            other => other,
        });
        let older = self.waiting.len();
        self.waiting.push(PendingStep {
            step: entry.step,
            session: step.session,
            line: entry.line,
            markers: markers.collect(),
            shown_waiting: false,
        });
        self.client.send(step.session, &step.block)?;
        if entry.markers.contains(&Marker::Waits) || !self.poll(older, IfBlocked::Continue)? {
            self.waiting[older].shown_waiting = true;
            let line = [
                "step ",
                &step.name,
                ": ",
                &step.block.text,
                " <waiting ...>\n",
            ];
            self.transcript.output.extend(line);
        }
        self.poll_all(older, IfBlocked::Continue)
    }

    /// Waits until the session's earlier step has been reported.
    fn await_session(&mut self, session: usize) -> Result<(), SpecError> {
        let mut polled = Duration::ZERO;
        while let Some(index) = self
            .waiting
            .iter()
            .position(|pending| pending.session == session)
        {
            if polled > 2 * STEP_TIMEOUT {
                return Err(self.build_marker_error(&self.waiting[index]));
            }
            self.poll(index, IfBlocked::Wait)?;
            self.poll_all(self.waiting.len(), IfBlocked::Continue)?;
            polled += POLL_INTERVAL;
        }
        Ok(())
    }

    /// Polls the oldest `count` waiting steps, and again while that may satisfy a marker.
    fn poll_all(&mut self, mut count: usize, if_blocked: IfBlocked) -> Result<(), SpecError> {
        while count > 0 {
            let before = (count, self.notices.iter().sum::<u64>());
            let mut index = 0;
            while index < count {
                match self.poll(index, if_blocked)? {
                    true => count -= 1,
                    false => index += 1,
                }
            }
            let marked = self.waiting[..count]
                .iter()
                .any(|pending| !pending.markers.is_empty());
            if !marked || before == (count, self.notices.iter().sum()) {
                break;
            }
        }
        Ok(())
    }

    /// Reports a step and forgets it, if it has finished and no marker holds it back.
    fn poll(&mut self, index: usize, if_blocked: IfBlocked) -> Result<bool, SpecError> {
        let PendingStep {
            step,
            session,
            shown_waiting,
            ..
        } = self.waiting[index];
        let (step, name) = (&self.spec.steps[step], &self.spec.sessions[session].name);
        match if_blocked {
            IfBlocked::Continue => _ = self.client.wait(session, POLL_INTERVAL)?,
            IfBlocked::Wait if self.client.wait(session, STEP_TIMEOUT)? => {}
            IfBlocked::Wait => {
                let seconds = STEP_TIMEOUT.as_secs();
                self.transcript.output += &format!(
                    "isolationtester: canceling step {} after {seconds} seconds\n",
                    step.name
                );
                self.client.cancel(session)?;
            }
        }
        let held = self.is_held(&self.waiting[index]);
        for (_, notice) in self.client.take_early_notices(session) {
            print::write_notice(&mut self.transcript.output, name, &notice);
            self.notices[session] += 1;
        }
        let slot = self.client.get_response(session);
        let Some(response) = slot else {
            return Ok(false);
        };
        step.block.check_supported(response)?;
        // The notices that are read with the first result come before the step's line.
        let output = &mut self.transcript.output;
        for (_, notice) in response
            .notices
            .extract_if(.., |(statement, _)| *statement <= 1)
        {
            print::write_notice(output, name, &notice);
            self.notices[session] += 1;
        }
        if held {
            return Ok(false);
        }
        let shown = if shown_waiting {
            "<... completed>"
        } else {
            &step.block.text
        };
        output.extend(["step ", &step.name, ": ", shown, "\n"]);
        print::write_response(output, name, response);
        self.notices[session] += response.notices.len() as u64;
        *slot = None;
        for (sender, channel, payload) in self.client.take_notifications(session) {
            let sender = sender.and_then(|index| self.spec.connection_names().nth(index));
            let sender = sender.unwrap_or("another process");
            *output +=
                &format!("{name}: NOTIFY \"{channel}\" with payload \"{payload}\" from {sender}\n");
        }
        self.waiting.remove(index);
        Ok(true)
    }

    fn is_held(&self, pending: &PendingStep) -> bool {
        pending.markers.iter().any(|&marker| match marker {
            Marker::Waits => false,
            Marker::After { step } => self.waiting.iter().any(|other| other.step == step),
            Marker::Notices { step, count } => self.notices[self.spec.steps[step].session] < count,
        })
    }

    fn build_marker_error(&self, pending: &PendingStep) -> SpecError {
        let name = &self.spec.steps[pending.step].name;
        SpecError::new(
            pending.line,
            format!("the markers of step `{name}` can never be satisfied"),
        )
    }
}

/// Runs `block`, a `kind` of SQL that is not a step, to its end.
fn run_block(
    client: &mut dyn Client,
    connection: usize,
    block: &Block,
    kind: &str,
) -> Result<Response, SpecError> {
    client.send(connection, block)?;
    client.wait(connection, STEP_TIMEOUT)?;
    client.get_response(connection).take().ok_or_else(|| {
        let cause = format!(
            "this {kind} waits for ever for a lock; does a session leave its transaction open?"
        );
        SpecError::new(block.line, cause)
    })
}
