//! Queues and fires triggers. An AFTER trigger fires at the end of its statement or, if it is deferred,
//! of its transaction.

use std::collections::VecDeque;
use std::rc::Rc;

use super::Backend;
use super::run::{Run, limit_rows};
use crate::error::{Fallible, raise};
use crate::locking::RowId;
use crate::plan::Modify;
use crate::schema::{Table, TableId, Trigger, TriggerAction};
use crate::state::Transaction;
use crate::storage::Tid;
use crate::syntax::definition_tree::{Deferral, Event};
use crate::syntax::tree::QualifiedName;
use crate::types::Row;

/// One call of a trigger.
#[derive(Clone)]
pub struct Firing {
    pub trigger: Rc<Trigger>,
    pub table: Rc<Table>,
    pub event: Event,
    pub old: Option<Row>,
    pub new: Option<Row>,
    /// Where `new` is stored, in an AFTER trigger.
    pub new_tid: Tid,
}

/// The values that the statements of a trigger can read.
pub struct TriggerFrame {
    pub table: TableId,
    pub old: Option<Row>,
    pub new: Option<Row>,
    /// The values of `plan::TRIGGER_VARIABLES`.
    pub variables: Option<Row>,
    /// How many triggers it runs inside.
    pub depth: u32,
}

/// A row that a statement has inserted, updated or deleted.
pub struct RowChange<'a> {
    pub old: Option<(Tid, &'a Row)>,
    pub new: Option<(Tid, &'a Row)>,
    /// The deferrable unique indexes in which `new` may be a duplicate.
    pub unchecked_indexes: &'a [usize],
}

impl Modify {
    /// The triggers that it fires for `event` with this timing and level, in order.
    pub(super) fn list_triggers(
        &self,
        event: Event,
        is_before: bool,
        is_for_each_row: bool,
    ) -> impl Iterator<Item = &Rc<Trigger>> {
        self.table.triggers.iter().filter(move |trigger| {
            let columns = &trigger.updated_columns;
            trigger.is_enabled
                && (trigger.is_before, trigger.is_for_each_row) == (is_before, is_for_each_row)
                && trigger.events.contains(&event)
                && (event != Event::Update
                    || columns.is_empty()
                    || columns.iter().any(|it| self.updated_columns.contains(it)))
        })
    }
}

impl Firing {
    fn new(trigger: &Rc<Trigger>, table: &Rc<Table>, event: Event) -> Firing {
        Firing {
            trigger: trigger.clone(),
            table: table.clone(),
            event,
            old: None,
            new: None,
            new_tid: 0,
        }
    }

    pub fn get_new_row_id(&self) -> RowId {
        RowId {
            table: self.table.id,
            tid: self.new_tid,
        }
    }

    pub fn build_frame(&self, depth: u32) -> TriggerFrame {
        TriggerFrame {
            table: self.table.id,
            old: self.old.clone(),
            new: self.new.clone(),
            variables: None,
            depth,
        }
    }
}

impl Transaction {
    fn is_deferred(&self, trigger: &Trigger) -> bool {
        let applies = |name: &Option<String>| {
            name.as_ref()
                .is_none_or(|it| it == trigger.get_constraint_name())
        };
        let setting = self
            .constraints
            .iter()
            .rfind(|it| applies(&it.0))
            .map(|it| it.1);
        trigger.deferral != Deferral::NotDeferrable
            && setting.unwrap_or(trigger.deferral == Deferral::InitiallyDeferred)
    }
}

impl Run<'_> {
    /// Queues the AFTER ROW triggers that `change` needs.
    pub fn queue_row_triggers(&mut self, modify: &Modify, change: RowChange) {
        let table = &modify.table;
        let event = match (change.old, change.new) {
            (None, _) => Event::Insert,
            (_, None) => Event::Delete,
            _ => Event::Update,
        };
        for trigger in modify.list_triggers(event, false, true) {
            if self
                .backend
                .is_firing_needed(table.id, &trigger.action, &change)
            {
                self.firings.push(Firing {
                    old: change.old.map(|it| it.1.clone()),
                    new: change.new.map(|it| it.1.clone()),
                    new_tid: change.new.map_or(0, |it| it.0),
                    ..Firing::new(trigger, table, event)
                });
            }
        }
    }

    /// Queues the AFTER STATEMENT triggers of `modify`.
    pub fn queue_statement_triggers(&mut self, modify: &Modify) {
        let Modify { table, events, .. } = modify;
        for &event in events.iter().rev().filter(|_| !table.triggers.is_empty()) {
            self.firings.extend(
                modify
                    .list_triggers(event, false, false)
                    .map(|it| Firing::new(it, table, event)),
            );
        }
    }

    pub async fn fire_before_statement(&self, modify: &Modify) -> Fallible<()> {
        let Modify { table, events, .. } = modify;
        for &event in events {
            for trigger in modify.list_triggers(event, true, false) {
                self.backend
                    .call_trigger_function(&Firing::new(trigger, table, event), self.trigger_depth)
                    .await?;
            }
        }
        Ok(())
    }

    /// Fires the BEFORE ROW triggers. Returns the row to store or delete, or `None` to skip it.
    pub async fn fire_before_row(
        &self,
        modify: &Modify,
        event: Event,
        old: Option<Row>,
        mut new: Option<Row>,
    ) -> Fallible<Option<Row>> {
        let table = &modify.table;
        for trigger in modify.list_triggers(event, true, true) {
            let firing = Firing {
                old: old.clone(),
                new: new.clone(),
                ..Firing::new(trigger, table, event)
            };
            let Some(row) = self
                .backend
                .call_trigger_function(&firing, self.trigger_depth)
                .await?
            else {
                return Ok(None);
            };
            new = new.map(|_| row);
        }
        Ok(new.or(old))
    }
}

impl Backend {
    /// Fires or defers each trigger in `queue`, inside `depth` other triggers. The triggers that a
    /// referential action queues join the end of it. If `is_commit`, none is deferred.
    pub async fn dispatch_triggers(
        &self,
        mut queue: VecDeque<Firing>,
        depth: u32,
        is_commit: bool,
    ) -> Fallible<()> {
        let mut fired_count = 0;
        while let Some(firing) = queue.pop_front() {
            if !is_commit
                && self
                    .state()
                    .transaction(self.session)
                    .is_deferred(&firing.trigger)
            {
                self.state()
                    .transaction_mut(self.session)
                    .deferred
                    .push_back(firing);
                continue;
            }
            match &firing.trigger.action {
                TriggerAction::Function(_) => {
                    drop(self.call_trigger_function(&firing, depth).await?)
                }
                TriggerAction::CheckReference(key) => self.check_reference(key, &firing).await?,
                TriggerAction::ReferentialAction(key) => {
                    queue.extend(self.run_referential_action(key, &firing, depth).await?)
                }
                TriggerAction::CheckUnique(position, _) => {
                    self.recheck_unique(&firing, *position).await?
                }
            }
            fired_count += 1;
            limit_rows(fired_count)?;
        }
        Ok(())
    }

    /// Fires the deferred triggers: all of them if `is_commit`, and otherwise those that are deferred no
    /// longer. They may queue others.
    pub async fn fire_deferred(&self, is_commit: bool) -> Fallible<()> {
        let mut fired_count = 0;
        loop {
            let due = self.with(|state| {
                let own = state.transaction_mut(self.session);
                let due;
                (due, own.deferred) = std::mem::take(&mut own.deferred)
                    .into_iter()
                    .partition::<VecDeque<_>, _>(|it| is_commit || !own.is_deferred(&it.trigger));
                due
            });
            if due.is_empty() {
                return Ok(());
            }
            fired_count += due.len();
            limit_rows(fired_count)?;
            self.dispatch_triggers(due, 0, is_commit).await?;
        }
    }

    pub async fn set_constraints(&self, names: &[QualifiedName], deferred: bool) -> Fallible<()> {
        self.with(|state| {
            for QualifiedName { name, .. } in names {
                let tables = || state.get_schema(self.session).all_tables();
                let mut triggers = tables()
                    .flat_map(|it| &it.triggers)
                    .filter(|it| it.is_constraint && it.get_constraint_name() == name)
                    .peekable();
                if triggers.peek().is_none() && !tables().any(|it| it.has_constraint(name)) {
                    return raise("42704", format!("constraint \"{name}\" does not exist"));
                }
                if deferred && triggers.all(|it| it.deferral == Deferral::NotDeferrable) {
                    return raise("42809", format!("constraint \"{name}\" is not deferrable"));
                }
            }
            let targets = names
                .iter()
                .map(|it| Some(it.name.clone()))
                .chain(names.is_empty().then_some(None));
            state
                .transaction_mut(self.session)
                .constraints
                .extend(targets.map(|it| (it, deferred)));
            Ok(())
        })?;
        self.fire_deferred(false).await
    }
}
