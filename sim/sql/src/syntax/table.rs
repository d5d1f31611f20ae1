//! Parses CREATE TABLE and ALTER TABLE.

use std::rc::Rc;

use sqlparser::tokenizer::Token;

use super::definition_tree::{
    Check, ColumnDefault, ColumnDefinition, Deferral, Definition, ForeignKey, Index, IndexKey,
    IndexKind, ReferentialAction, SequenceOptions, TableAction,
};
use super::tree::{Expr, TypeName};
use super::type_name::lower_type;
use super::words::Words;
use super::{Parsed, expression, raise_syntax_error, refuse};
use crate::Type;

const SERIAL_TYPES: [(&str, Type); 6] = [
    ("smallserial", Type::Int2),
    ("serial2", Type::Int2),
    ("serial", Type::Int4),
    ("serial4", Type::Int4),
    ("bigserial", Type::Int8),
    ("serial8", Type::Int8),
];

const REFERENTIAL_ACTIONS: [(&str, ReferentialAction); 5] = [
    ("no action", ReferentialAction::NoAction),
    ("restrict", ReferentialAction::Restrict),
    ("cascade", ReferentialAction::Cascade),
    ("set null", ReferentialAction::SetNull),
    ("set default", ReferentialAction::SetDefault),
];

/// `sqlparser`'s precedence just above IS, so that a default stops before a following NOT NULL.
const DEFAULT_PRECEDENCE: u8 = 45;

impl Words {
    pub fn parse_create_table(&mut self) -> Parsed<Definition> {
        let if_not_exists = self.take("if not exists");
        let (name, mut actions) = (self.parse_qualified_name()?, Vec::new());
        if *self.peek() != Token::LParen {
            return self.refuse_here("CREATE TABLE ");
        }
        self.bracketed(|words| match words.peek() {
            Token::RParen => Ok(()),
            _ => words
                .list(|words| words.parse_table_element(&mut actions))
                .map(drop),
        })?;
        self.parse_storage_parameters()?;
        Ok(Definition::CreateTable {
            name,
            if_not_exists,
            actions,
        })
    }

    pub fn parse_alter_table(&mut self) -> Parsed<Definition> {
        let if_exists = self.take("if exists");
        self.take("only");
        let (name, mut actions) = (self.parse_qualified_name()?, Vec::new());
        self.list(|words| words.parse_table_action(&mut actions))?;
        Ok(Definition::AlterTable {
            name,
            if_exists,
            actions,
        })
    }

    fn parse_table_action(&mut self, actions: &mut Vec<TableAction>) -> Parsed<()> {
        let trigger_states = [("enable trigger", true), ("disable trigger", false)];
        let action = if self.sees("add column if not exists") {
            return refuse("ADD COLUMN IF NOT EXISTS");
        } else if self.take("add column") || self.take("add") {
            return self.parse_table_element(actions);
        } else if self.take("validate constraint") {
            TableAction::ValidateConstraint(self.parse_identifier()?)
        } else if self.take("drop constraint") {
            let if_exists = self.take("if exists");
            TableAction::DropConstraint {
                name: self.parse_identifier()?,
                if_exists,
            }
        } else if let Some(is_enabled) = self.choose(&trigger_states) {
            if self.sees("all") || self.sees("user") {
                return refuse("ENABLE or DISABLE TRIGGER of ALL or USER");
            }
            TableAction::SetTriggerEnabled {
                name: self.parse_identifier()?,
                is_enabled,
            }
        } else if !self.sees("alter constraint")
            && (self.take("alter column") || self.take("alter"))
        {
            self.parse_alter_column()?
        } else {
            return self.refuse_here("ALTER TABLE ");
        };
        actions.push(action);
        Ok(())
    }

    fn parse_alter_column(&mut self) -> Parsed<TableAction> {
        let column = self.parse_identifier()?;
        if let Some(not_null) = self.choose(&[("set not null", true), ("drop not null", false)]) {
            return Ok(TableAction::SetNotNull { column, not_null });
        }
        let default = if self.take("set default") {
            Some(ColumnDefault::Expression(Rc::new(self.expression()?)))
        } else if self.take("add generated") {
            Some(self.parse_generated()?)
        } else if self.take("drop default") {
            None
        } else {
            return self.refuse_here("ALTER COLUMN ");
        };
        Ok(TableAction::SetDefault { column, default })
    }

    /// Parses a column or a table constraint.
    fn parse_table_element(&mut self, actions: &mut Vec<TableAction>) -> Parsed<()> {
        if let Some(constraint) = self.parse_constraint(None)? {
            actions.push(constraint);
            return Ok(());
        }
        if self.sees("like") || self.sees("exclude using") {
            return self.refuse_here("");
        }
        let name = self.parse_identifier()?;
        let serial_type = self.choose(&SERIAL_TYPES);
        let kind = match serial_type {
            Some(kind) => TypeName::Builtin(kind),
            None => lower_type(&self.parser.parse_data_type()?)?,
        };
        let mut column = ColumnDefinition {
            name,
            kind,
            not_null: serial_type.is_some(),
            default: serial_type.map(|_| ColumnDefault::Serial),
        };
        let (mut constraints, mut is_declared_nullable) = (Vec::new(), false);
        loop {
            // PostgreSQL 15 discards the name of a NOT NULL or DEFAULT clause.
            if self.sees("constraint")
                && ["not null", "default"].iter().any(|it| self.sees_at(2, it))
            {
                self.take("constraint");
                self.parse_identifier()?;
            }
            let default = if self.take("not null") {
                column.not_null = true;
                continue;
            } else if self.take("null") {
                is_declared_nullable = true;
                continue;
            } else if self.take("default") {
                let default = self.parser.parse_subexpr(DEFAULT_PRECEDENCE)?;
                ColumnDefault::Expression(Rc::new(expression::lower(&default)?))
            } else if self.take("generated") {
                self.parse_generated()?
            } else if let Some(constraint) = self.parse_constraint(Some(&column.name))? {
                constraints.push(constraint);
                continue;
            } else {
                break;
            };
            column.not_null |= matches!(default, ColumnDefault::Identity { .. });
            if column.default.replace(default).is_some() {
                return refuse(format!("two defaults for the column {}", column.name));
            }
        }
        if is_declared_nullable && column.not_null {
            return refuse(format!(
                "both NULL and NOT NULL for the column {}",
                column.name
            ));
        }
        actions.push(TableAction::AddColumn(column));
        actions.extend(constraints);
        Ok(())
    }

    /// Parses what follows GENERATED.
    fn parse_generated(&mut self) -> Parsed<ColumnDefault> {
        let identities = [
            ("always as identity", true),
            ("by default as identity", false),
        ];
        if let Some(is_always) = self.choose(&identities) {
            let options = match self.peek() {
                Token::LParen => self.bracketed(Words::parse_sequence_options)?,
                _ => SequenceOptions::default(),
            };
            return Ok(ColumnDefault::Identity {
                is_always,
                options: Box::new(options),
            });
        }
        self.expect("always as")?;
        let expr = self.bracketed(Words::expression)?;
        self.expect("stored")?;
        Ok(ColumnDefault::Generated(Rc::new(expr)))
    }

    /// Parses a constraint of `column` or, given `None`, of the table, if one comes next.
    fn parse_constraint(&mut self, column: Option<&String>) -> Parsed<Option<TableAction>> {
        let name = self
            .take("constraint")
            .then(|| self.parse_identifier())
            .transpose()?;
        let parse_columns = |words: &mut Words| match column {
            Some(column) => Ok(vec![column.clone()]),
            None => words.parse_column_list(),
        };
        let index_kinds = [
            ("primary key", IndexKind::PrimaryKey),
            ("unique", IndexKind::UniqueConstraint),
        ];
        Ok(Some(if let Some(kind) = self.choose(&index_kinds) {
            let nulls_are_distinct = self.parse_nulls_distinct();
            let to_key = |column| IndexKey {
                expr: Expr::Column(None, column),
                has_default_order: true,
            };
            TableAction::AddIndex(Index {
                name,
                kind,
                other_method: None,
                keys: parse_columns(self)?.into_iter().map(to_key).collect(),
                included_columns: self.parse_included_columns()?,
                predicate: None,
                nulls_are_distinct,
                deferral: self.parse_deferral()?,
            })
        } else if self.take("check") {
            let condition = self.bracketed(|words| Ok(words.parser.parse_expr()?))?;
            TableAction::AddCheck(Check {
                name,
                condition: Rc::new(expression::lower(&condition)?),
                text: condition.to_string(),
                skips_validation: self.take("not valid"),
            })
        } else if (column.is_none() && self.take("foreign key"))
            || (column.is_some() && self.sees("references"))
        {
            let columns = parse_columns(self)?;
            TableAction::AddForeignKey(self.parse_references(name, columns)?)
        } else if name.is_some() {
            return self.refuse_here("");
        } else {
            return Ok(None);
        }))
    }

    fn parse_references(
        &mut self,
        name: Option<String>,
        columns: Vec<String>,
    ) -> Parsed<ForeignKey> {
        self.expect("references")?;
        let referenced_table = self.parse_qualified_name()?;
        let referenced_columns = match self.peek() {
            Token::LParen => self.parse_column_list()?,
            _ => Vec::new(),
        };
        let is_match_full =
            self.choose(&[("match full", true), ("match simple", false)]) == Some(true);
        let mut actions = [None; 2];
        while let Some(event_index) = self.choose(&[("on delete", 0), ("on update", 1)]) {
            match self.choose(&REFERENTIAL_ACTIONS) {
                Some(_) if actions[event_index].is_some() => {
                    return refuse("two referential actions for one event");
                }
                Some(action) if *self.peek() != Token::LParen => {
                    actions[event_index] = Some(action)
                }
                _ => return self.refuse_here("a referential action with "),
            }
        }
        let [on_delete, on_update] = actions.map(|it| it.unwrap_or(ReferentialAction::NoAction));
        Ok(ForeignKey {
            name,
            columns,
            referenced_table,
            referenced_columns,
            is_match_full,
            on_delete,
            on_update,
            deferral: self.parse_deferral()?,
            skips_validation: self.take("not valid"),
        })
    }

    pub fn parse_deferral(&mut self) -> Parsed<Deferral> {
        let levels = [("deferrable", true), ("not deferrable", false)];
        let is_deferrable = self.choose(&levels);
        let is_deferred =
            self.choose(&[("initially deferred", true), ("initially immediate", false)]);
        match (is_deferrable.or_else(|| self.choose(&levels)), is_deferred) {
            (Some(false), Some(true)) => raise_syntax_error(
                "constraint declared INITIALLY DEFERRED must be DEFERRABLE".into(),
            ),
            (_, Some(true)) => Ok(Deferral::InitiallyDeferred),
            (Some(true), _) => Ok(Deferral::InitiallyImmediate),
            _ => Ok(Deferral::NotDeferrable),
        }
    }
}
