//! A real server as the target of a search.
//!
//! A replay cannot be handed sequence values, so each batch records the state of every sequence
//! before it drew, and its replay restores that state.

use std::time::Duration;

use super::history::{Tables, accesses_data};
use super::target::Target;
use crate::spec::Spec;
use crate::spec::block::Block;
use crate::spec::error::SpecResult;
use crate::spec::remote::{POLL_INTERVAL, RemotePool, ScratchDatabase};
use crate::{Response, TransactionStatus};

const IS_USER_SCHEMA: &str = "nspname !~ '^pg_' AND nspname <> 'information_schema'";

/// The last value of each sequence, followed by 1 if that was drawn and 0 if not.
type SequenceState = Vec<i64>;

#[derive(Clone, Default)]
struct BatchDraws {
    at_start: SequenceState,
    /// The state when the batch first blocked.
    at_wait: Option<SequenceState>,
}

pub struct ServerTarget<'a> {
    spec: &'a Spec,
    /// A connection for each session, then one for the setups, then one for the invariants.
    pub pool: RemotePool<'a>,
    is_used: bool,
    /// The quoted names of the sequences.
    sequences: Vec<String>,
    draws: Vec<BatchDraws>,
    /// The state when the latest batch was sent, and how many batches have accessed data since.
    latest_state: SequenceState,
    active_batch_count: usize,
    /// Since the last reset, some sequence value could not be attributed to one batch.
    pub has_ambiguous_draws: bool,
}

impl<'a> ServerTarget<'a> {
    pub fn open(spec: &'a Spec, database: &'a ScratchDatabase) -> SpecResult<ServerTarget<'a>> {
        Ok(ServerTarget {
            spec,
            pool: RemotePool::open(database, spec.connection_names())?,
            is_used: false,
            sequences: Vec::new(),
            draws: vec![BatchDraws::default(); spec.sessions.len()],
            latest_state: Vec::new(),
            active_batch_count: 0,
            has_ambiguous_draws: false,
        })
    }

    fn query_column(&mut self, sql: &str) -> SpecResult<Vec<String>> {
        Ok(self
            .pool
            .monitor
            .query(sql)?
            .iter()
            .map(|row| row[0].to_string())
            .collect())
    }

    /// Returns the quoted names of the user's relations with one of these `pg_class.relkind`s.
    fn list_relations(&mut self, kinds: &str) -> SpecResult<Vec<String>> {
        self.query_column(&format!(
            "SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE relkind IN ({kinds}) AND (relkind <> 'm' OR relispopulated) AND {IS_USER_SCHEMA} \
             ORDER BY 1"
        ))
    }

    fn read_sequences(&mut self) -> SpecResult<SequenceState> {
        if self.sequences.is_empty() {
            return Ok(Vec::new());
        }
        let selects = self
            .sequences
            .iter()
            .map(|name| format!("(SELECT ARRAY[last_value, is_called::int] FROM {name})"));
        let values = format!(
            "SELECT unnest({})",
            selects.collect::<Vec<_>>().join(" || ")
        );
        Ok(self
            .query_column(&values)?
            .iter()
            .filter_map(|it| it.parse().ok())
            .collect())
    }

    /// Removes what the last run left, whether or not the spec's teardown does.
    pub fn clear(&mut self) -> SpecResult<()> {
        if !std::mem::take(&mut self.is_used) {
            return Ok(());
        }
        let control = self.spec.sessions.len();
        (0..control).try_for_each(|session| self.disconnect(session))?;
        // Only the teardown can drop what lies outside the database, such as a role.
        if let Some(teardown) = &self.spec.teardown {
            self.pool.run(control, teardown)?;
        }
        self.disconnect(control)?;
        let sql = format!("SELECT quote_ident(nspname) FROM pg_namespace WHERE {IS_USER_SCHEMA}");
        let drops = self
            .query_column(&sql)?
            .into_iter()
            .map(|it| format!("DROP SCHEMA {it} CASCADE;"));
        let sql = drops.collect::<String>()
            + "CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC";
        self.query_column(&sql).map(drop)
    }
}

impl Target for ServerTarget<'_> {
    fn reset(&mut self) -> SpecResult<()> {
        self.clear()?;
        (self.is_used, self.has_ambiguous_draws) = (true, false);
        for block in &self.spec.setups {
            block.check_setup(&self.pool.run(self.spec.sessions.len(), block)?)?;
        }
        self.sequences = self.list_relations("'S'")?;
        Ok(())
    }

    fn start(&mut self, session: usize, block: &Block, _tick: u32) -> SpecResult<()> {
        (self.latest_state, self.active_batch_count) = (self.read_sequences()?, 0);
        self.draws[session] = BatchDraws {
            at_start: self.latest_state.clone(),
            at_wait: None,
        };
        self.pool.send(session, block)
    }

    fn run(&mut self, session: usize) -> SpecResult<Option<Response>> {
        self.pool.wait(session, Duration::ZERO)?;
        let response = self.pool.connections[session].response.take();
        if response.is_none() && self.draws[session].at_wait.is_none() {
            self.draws[session].at_wait = Some(self.read_sequences()?);
        }
        let is_control_only = response.as_ref().is_some_and(|response| {
            response.error.is_none() && !response.results.iter().any(|it| accesses_data(it.command))
        });
        self.active_batch_count += usize::from(!is_control_only);
        Ok(response)
    }

    fn is_blocked(&mut self, session: usize) -> SpecResult<bool> {
        self.pool.is_blocked(session)
    }

    fn get_status(&self, session: usize) -> TransactionStatus {
        self.pool.connections[session].status
    }

    /// The server runs the checks itself, after each waiter's `deadlock_timeout`.
    fn resolve_deadlock(&mut self, waiters: &[usize]) -> SpecResult<bool> {
        loop {
            let has_deadlock = self.pool.has_deadlock(waiters)?;
            for waiter in waiters {
                if !self.pool.is_blocked(*waiter)? {
                    return Ok(true);
                }
            }
            if !has_deadlock {
                return Ok(false);
            }
            self.pool.check_interrupt()?;
            self.pool.connections[waiters[0]].receive(5 * POLL_INTERVAL)?;
        }
    }

    fn disconnect(&mut self, session: usize) -> SpecResult<()> {
        if self.pool.connections[session].partial.is_some() {
            self.pool.cancel(session)?;
        }
        let connection = &mut self.pool.connections[session];
        if connection.status != TransactionStatus::Idle {
            connection.query("ROLLBACK")?;
        }
        connection.query("DISCARD ALL")?;
        Ok(())
    }

    /// Returns a `SequenceState`, followed by 1 if the batch waited.
    fn take_draws(&mut self, session: usize) -> SpecResult<Vec<i64>> {
        let BatchDraws { at_start, at_wait } = std::mem::take(&mut self.draws[session]);
        let Some(at_wait) = at_wait.filter(|state| !state.is_empty()) else {
            return Ok(at_start);
        };
        let (at_end, mut draws) = (self.read_sequences()?, Vec::new());
        for offset in (0..at_start.len()).step_by(2) {
            let [start, wait, resume, end] = [&at_start, &at_wait, &self.latest_state, &at_end]
                .map(|it| &it[offset..offset + 2]);
            let (drew_before_wait, drew_after_wait) = (start != wait, resume != end);
            self.has_ambiguous_draws |= drew_after_wait
                && (self.active_batch_count > 1 || (drew_before_wait && wait != resume));
            draws.extend(if drew_before_wait { start } else { resume });
        }
        draws.push(1);
        Ok(draws)
    }

    fn force_draws(&mut self, _session: usize, draws: &[i64]) -> SpecResult<()> {
        let calls =
            (self.sequences.iter().zip(draws.as_chunks().0)).map(|(name, [value, is_called])| {
                let name = name.replace('\\', "\\\\").replace('\'', "''");
                format!("SELECT setval(E'{name}', {value}, {is_called}::bool);")
            });
        let sql: String = calls.collect();
        if !sql.is_empty() {
            self.pool.monitor.query(&sql)?;
        }
        Ok(())
    }

    fn stop_forcing_sequences(&mut self) {
        self.sequences.clear();
    }

    /// A batch that waited may have drawn after the batch that woke it, as an unforced replay does.
    fn list_alternative_draws(&mut self, _session: usize, forced: &[i64]) -> Vec<Vec<i64>> {
        Vec::from_iter((forced.len() % 2 == 1).then(Vec::new))
    }

    fn dump(&mut self) -> SpecResult<Tables> {
        let mut tables = Tables::new();
        for name in self.list_relations("'r', 'm'")? {
            let mut rows = self
                .pool
                .monitor
                .query(&format!("SELECT * FROM ONLY {name}"))?;
            rows.sort_unstable();
            tables.push((name, rows));
        }
        Ok(tables)
    }

    fn query(&mut self, block: &Block) -> SpecResult<Response> {
        let index = self.spec.sessions.len() + 1;
        let response = self.pool.run(index, block)?;
        self.disconnect(index)?;
        Ok(response)
    }
}
