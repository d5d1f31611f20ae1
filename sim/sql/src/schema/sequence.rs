//! CREATE SEQUENCE and ALTER SEQUENCE, and the sequences of serial and identity columns.

use std::rc::Rc;

use super::builder::SchemaBuilder;
use super::{ObjectName, SequenceId, Table, TableId};
use crate::Type;
use crate::error::{Fallible, SqlError, raise};
use crate::locking::{LockMode, RelationId};
use crate::syntax::definition_tree::SequenceOptions;
use crate::syntax::tree::QualifiedName;

#[derive(Clone, Debug)]
pub struct Sequence {
    pub name: ObjectName,
    kind: Type,
    start: i64,
    pub increment: i64,
    pub min_value: i64,
    pub max_value: i64,
    pub cache: i64,
    /// The index of its counter in storage.
    pub counter: usize,
    /// The table and column with which it is dropped.
    pub owner: Option<(TableId, usize)>,
}

impl Sequence {
    /// The defaults for a sequence of `kind` that counts by `increment`.
    fn get_default_bounds(kind: Type, increment: i64) -> Fallible<(i64, i64)> {
        let max_value = match kind {
            Type::Int2 => i16::MAX.into(),
            Type::Int4 => i32::MAX.into(),
            Type::Int8 => i64::MAX,
            _ => {
                return raise(
                    "22023",
                    "sequence type must be smallint, integer, or bigint",
                );
            }
        };
        match increment {
            0 => raise("22023", "INCREMENT must not be zero"),
            1.. => Ok((1, max_value)),
            _ => Ok((-max_value - 1, -1)),
        }
    }

    /// Checks the options, where the counter is about to start at `restart`, if that is given.
    fn validate(&self, restart: Option<i64>) -> Fallible<()> {
        let Sequence {
            min_value,
            max_value,
            cache,
            kind,
            ..
        } = *self;
        for (option, value) in [("MAXVALUE", max_value), ("MINVALUE", min_value)] {
            if kind.fit(Some(value)).is_err() {
                return raise(
                    "22023",
                    format!("{option} ({value}) is out of range for sequence data type {kind}"),
                );
            }
        }
        if min_value >= max_value {
            return raise(
                "22023",
                format!("MINVALUE ({min_value}) must be less than MAXVALUE ({max_value})"),
            );
        }
        for (option, value) in [
            ("START", self.start),
            ("RESTART", restart.unwrap_or(self.start)),
        ] {
            if value < min_value {
                return raise(
                    "22023",
                    format!("{option} value ({value}) cannot be less than MINVALUE ({min_value})"),
                );
            }
            if value > max_value {
                return raise(
                    "22023",
                    format!(
                        "{option} value ({value}) cannot be greater than MAXVALUE ({max_value})"
                    ),
                );
            }
        }
        match cache {
            1.. => Ok(()),
            _ => raise(
                "22023",
                format!("CACHE ({cache}) must be greater than zero"),
            ),
        }
    }
}

impl SchemaBuilder<'_> {
    pub fn create_sequence(
        &mut self,
        name: ObjectName,
        default_kind: Type,
        options: &SequenceOptions,
    ) -> Fallible<SequenceId> {
        let kind = options
            .kind
            .as_ref()
            .map_or(Ok(default_kind), |it| self.get_catalog().resolve_type(it))?;
        let increment = options.increment.unwrap_or(1);
        let (min_value, max_value) = Sequence::get_default_bounds(kind, increment)?;
        let min_value = options.min_value.flatten().unwrap_or(min_value);
        let max_value = options.max_value.flatten().unwrap_or(max_value);
        let sequence = Sequence {
            name,
            kind,
            start: options
                .start
                .unwrap_or(if increment > 0 { min_value } else { max_value }),
            increment,
            min_value,
            max_value,
            cache: options.cache.unwrap_or(1),
            counter: self.schema.counter_starts.len(),
            owner: self.resolve_owner(options)?.flatten(),
        };
        sequence.validate(options.restart.flatten())?;
        self.schema
            .counter_starts
            .push(options.restart.flatten().unwrap_or(sequence.start));
        self.schema.sequences.push(Some(Rc::new(sequence)));
        Ok(self.schema.sequences.len() - 1)
    }

    pub fn create_column_sequence(
        &mut self,
        table: &Table,
        column: usize,
        options: &SequenceOptions,
    ) -> Fallible<SequenceId> {
        let name = match &options.name {
            Some(name) => name.name.clone(),
            None => self.schema.choose_name(
                table,
                std::slice::from_ref(&table.columns[column].name),
                "seq",
            ),
        };
        let name = ObjectName {
            namespace: table.namespace.clone(),
            name,
        };
        self.reserve_relation_name(&name, false)?;
        let id = self.create_sequence(name, table.columns[column].kind, options)?;
        self.get_sequence_mut(id).owner = Some((table.id, column));
        Ok(id)
    }

    pub fn alter_sequence(
        &mut self,
        name: &QualifiedName,
        options: &SequenceOptions,
    ) -> Fallible<()> {
        if options.kind.is_some() || options.increment.is_some() {
            return Err(SqlError::not_modelled(
                "ALTER SEQUENCE with AS or INCREMENT",
            ));
        }
        let id = self.get_catalog().resolve_sequence(name)?;
        self.lock_relation(RelationId::Sequence(id), LockMode::ShareRowExclusive);
        let (owner, next_counter) = (
            self.resolve_owner(options)?,
            self.schema.counter_starts.len(),
        );
        let sequence = self.get_sequence_mut(id);
        let (min_value, max_value) =
            Sequence::get_default_bounds(sequence.kind, sequence.increment)?;
        sequence.min_value = options
            .min_value
            .map_or(sequence.min_value, |it| it.unwrap_or(min_value));
        sequence.max_value = options
            .max_value
            .map_or(sequence.max_value, |it| it.unwrap_or(max_value));
        sequence.start = options.start.unwrap_or(sequence.start);
        sequence.cache = options.cache.unwrap_or(sequence.cache);
        sequence.owner = owner.unwrap_or(sequence.owner);
        let restart = options.restart.map(|it| it.unwrap_or(sequence.start));
        sequence.validate(restart)?;
        if let Some(restart) = restart {
            sequence.counter = next_counter;
            self.schema.counter_starts.push(restart);
        }
        Ok(())
    }

    fn get_sequence_mut(&mut self, id: SequenceId) -> &mut Sequence {
        Rc::make_mut(
            self.schema.sequences[id]
                .as_mut()
                .expect("the sequence exists"),
        )
    }

    /// The result of OWNED BY, if it was written.
    fn resolve_owner(
        &self,
        options: &SequenceOptions,
    ) -> Fallible<Option<Option<(TableId, usize)>>> {
        let Some(Some((table, column))) = &options.owner else {
            return Ok(options.owner.as_ref().map(|_| None));
        };
        let table = self.get_catalog().resolve_table(table)?;
        Ok(Some(Some((table.id, table.resolve_column(column)?))))
    }
}
