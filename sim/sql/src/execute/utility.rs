//! The statements that are not queries: transaction control, SET, LOCK TABLE and VACUUM.

use super::{Action, Backend};
use crate::TransactionStatus::{Idle, Open};
use crate::error::{Fallible, raise};
use crate::locking::{Acquired, LockMode, RelationId, Request, Tag};
use crate::schema::TableId;
use crate::state::Settings;
use crate::syntax::tree::{Command, Modes, QualifiedName, Setting};
use crate::{Column, Config, Prepared, Rows, Type};

fn format_block_requirement(command: &str) -> String {
    format!("{command} can only be used in transaction blocks")
}

impl Settings {
    fn apply(&mut self, setting: &Setting, config: &Config) {
        match setting {
            Setting::DeadlockTimeout(timeout) => {
                self.deadlock_timeout = timeout.unwrap_or(config.deadlock_timeout)
            }
            Setting::LockTimeout(timeout) => self.lock_timeout = *timeout,
            Setting::StatementTimeout(timeout) => self.statement_timeout = *timeout,
            Setting::Defaults(modes) => {
                self.isolation = modes.isolation.unwrap_or(self.isolation);
                self.read_only = modes.read_only.unwrap_or(self.read_only);
                self.deferrable = modes.deferrable.unwrap_or(self.deferrable);
            }
            Setting::SearchPath(path) => self.search_path = path.clone(),
            Setting::SequentialScans(is_enabled) => self.enable_seqscan = *is_enabled,
            Setting::BitmapScans(is_enabled) => self.enable_bitmapscan = *is_enabled,
            Setting::MinMessageLevel(level) => self.min_message_level = *level,
            Setting::Inert => {}
        }
    }
}

impl Backend {
    /// Runs `command` if it is one that takes no step. Several statements in one text form an implicit
    /// transaction block, which `is_one_of_several` indicates.
    pub(super) fn run_control_command(
        &self,
        command: &Command,
        is_one_of_several: bool,
    ) -> Fallible<Option<Rows>> {
        let session = self.session;
        let is_explicit_block = self.state().transaction(session).status != Idle;
        let is_in_block = is_explicit_block || is_one_of_several;
        let warn_outside_block = |name: &str| {
            if !is_in_block {
                self.warn(&format_block_requirement(name));
            }
        };
        let find_savepoint = |command: &str, name: &str| match is_explicit_block {
            true => self.state().transaction(session).find_savepoint(name),
            false => raise("25P01", format_block_requirement(command)),
        };
        let tag = match command {
            Command::Begin(modes) => {
                if is_explicit_block {
                    self.warn("there is already a transaction in progress");
                }
                // A BEGIN that fails opens no block.
                self.set_modes(*modes)?;
                self.state().transaction_mut(session).status = Open;
                "BEGIN"
            }
            Command::Savepoint(_) if !is_explicit_block => {
                return raise("25P01", format_block_requirement("SAVEPOINT"));
            }
            Command::Savepoint(name) => {
                self.state().create_savepoint(session, name);
                "SAVEPOINT"
            }
            Command::Release(name) => {
                let index = find_savepoint("RELEASE SAVEPOINT", name)?;
                self.state().release_savepoint(session, index);
                "RELEASE"
            }
            Command::RollbackTo(name) => {
                let index = find_savepoint("ROLLBACK TO SAVEPOINT", name)?;
                let mut state = self.state();
                state.roll_back_to_savepoint(session, index);
                state.transaction_mut(session).status = Open;
                "ROLLBACK TO"
            }
            Command::SetTransaction(modes) => {
                warn_outside_block("SET TRANSACTION");
                self.set_modes(*modes).map(|()| "SET")?
            }
            Command::Set {
                local,
                setting,
                echoed_value: None,
            } => {
                if *local {
                    warn_outside_block("SET LOCAL");
                }
                self.apply_setting(setting, *local);
                "SET"
            }
            Command::Set {
                local,
                setting,
                echoed_value: Some(value),
            } => {
                self.apply_setting(setting, *local);
                let columns = Some(
                    [Column {
                        name: "set_config".into(),
                        kind: Type::Text,
                    }]
                    .into(),
                );
                return Ok(Some(Rows {
                    columns,
                    rows: vec![vec![value.as_str().into()]],
                    command: "SELECT",
                    count: 1,
                }));
            }
            Command::SetConstraints { .. } => {
                warn_outside_block("SET CONSTRAINTS");
                return Ok(None);
            }
            Command::LockTable { .. } if !is_in_block => {
                return raise("25P01", format_block_requirement("LOCK TABLE"));
            }
            Command::Analyze {
                is_vacuum: true, ..
            } if is_in_block => {
                return raise("25001", "VACUUM cannot run inside a transaction block");
            }
            _ => return Ok(None),
        };
        Ok(Some(Rows::from_tag(tag)))
    }

    /// Runs statement `index` of `sql`, which is neither a query nor a control command, and returns
    /// its command tag.
    pub(super) async fn run_utility(&self, sql: &Prepared, index: usize) -> Fallible<&'static str> {
        match &sql.statements()[index].command {
            Command::SetConstraints { names, deferred } => self
                .set_constraints(names, *deferred)
                .await
                .map(|()| "SET CONSTRAINTS"),
            Command::Define(definition) => self
                .define(sql, index, definition)
                .await
                .map(|()| definition.get_command_tag()),
            Command::LockTable {
                tables,
                mode,
                nowait,
            } => {
                for name in tables {
                    self.lock_named_table(name, *mode, *nowait).await?;
                }
                Ok("LOCK TABLE")
            }
            Command::Analyze { tables, is_vacuum } => {
                self.analyze_tables(tables).await?;
                if *is_vacuum {
                    self.state().vacuum();
                }
                Ok(if *is_vacuum { "VACUUM" } else { "ANALYZE" })
            }
            other => unreachable!("{other:?} is not a utility statement"),
        }
    }

    /// Locks the table called `name`. After a wait the name is resolved again.
    async fn lock_named_table(
        &self,
        name: &QualifiedName,
        mode: LockMode,
        nowait: bool,
    ) -> Fallible<TableId> {
        loop {
            let id = self.with(|it| {
                it.get_catalog(self.session)
                    .resolve_table(name)
                    .map(|it| it.id)
            })?;
            let relation = RelationId::Table(id);
            self.step(Action::LockTable(id, mode)).await;
            if nowait
                && self.state().locks.acquire(
                    Tag::Relation(relation),
                    Request::new(self.session, mode),
                    false,
                ) != Acquired::Granted
            {
                return raise(
                    "55P03",
                    format!("could not obtain lock on relation \"{name}\""),
                );
            }
            self.lock_relation(relation, mode).await?;
            if self
                .state()
                .get_schema(self.session)
                .get_table(id)
                .is_some()
            {
                return Ok(id);
            }
        }
    }

    /// Gives the planner the sizes of the tables `names` or, given none, of all tables.
    async fn analyze_tables(&self, names: &[QualifiedName]) -> Fallible<()> {
        const MODE: LockMode = LockMode::ShareUpdateExclusive;
        let mut ids = Vec::new();
        for name in names {
            ids.push(self.lock_named_table(name, MODE, false).await?);
        }
        let schema = self.state().get_schema(self.session).clone();
        for table in schema.all_tables().filter(|_| names.is_empty()) {
            self.lock_relation(RelationId::Table(table.id), MODE)
                .await?;
            ids.push(table.id);
        }
        ids.into_iter()
            .for_each(|id| self.state().mark_analyzed(id));
        Ok(())
    }

    fn set_modes(&self, modes: Modes) -> Fallible<()> {
        let mut state = self.state();
        let own = state.transaction_mut(self.session);
        let (isolation, read_only) = (
            modes.isolation.unwrap_or(own.isolation),
            modes.read_only.unwrap_or(own.read_only),
        );
        let (has_queried, is_nested) = (own.command_count > 0, !own.savepoints.is_empty());
        let (changes_level, enables_writes) =
            (isolation != own.isolation, own.read_only && !read_only);
        let violations = [
            (
                changes_level && has_queried,
                "SET TRANSACTION ISOLATION LEVEL must be called before any query",
            ),
            (
                changes_level && is_nested,
                "SET TRANSACTION ISOLATION LEVEL must not be called in a subtransaction",
            ),
            (
                enables_writes && is_nested,
                "cannot set transaction read-write mode inside a read-only transaction",
            ),
            (
                enables_writes && has_queried,
                "transaction read-write mode must be set before any query",
            ),
            (
                modes.deferrable.is_some() && is_nested,
                "SET TRANSACTION [NOT] DEFERRABLE cannot be called within a subtransaction",
            ),
            (
                modes.deferrable.is_some() && has_queried,
                "SET TRANSACTION [NOT] DEFERRABLE must be called before any query",
            ),
        ];
        if let Some((_, message)) = violations.iter().find(|it| it.0) {
            return raise("25001", *message);
        }
        (own.isolation, own.read_only) = (isolation, read_only);
        own.deferrable = modes.deferrable.unwrap_or(own.deferrable);
        Ok(())
    }

    fn apply_setting(&self, setting: &Setting, is_local: bool) {
        let state = &mut *self.state();
        let own = &mut state.sessions[self.session.0 as usize];
        own.transaction.settings.apply(setting, &state.config);
        if !is_local {
            let committed = own
                .transaction
                .committed_settings
                .get_or_insert_with(|| Box::new(own.settings.clone()));
            committed.apply(setting, &state.config);
        }
    }
}
