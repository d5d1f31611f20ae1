//! Interprets the body of a trigger function.

use super::run::Boxed;
use super::trigger::TriggerFrame;
use super::{Backend, Firing};
use crate::Datum;
use crate::error::{Fallible, SqlError, raise};
use crate::schema::TriggerAction;
use crate::syntax::Statement;
use crate::syntax::definition_tree::{FunctionStatement, RaiseLevel, TriggerResult};
use crate::syntax::tree::MessageLevel;
use crate::types::Row;

const MAX_TRIGGER_DEPTH: u32 = 16;

/// The values of `plan::TRIGGER_VARIABLES`.
fn build_variables(firing: &Firing, found: bool) -> Option<Row> {
    let timing = if firing.trigger.is_before {
        "BEFORE"
    } else {
        "AFTER"
    };
    let [operation, name, table, timing] = [
        firing.event.get_command_tag(),
        &firing.trigger.name,
        &firing.table.name,
        timing,
    ]
    .map(Datum::from);
    Some(Row::from([found.into(), operation, name, table, timing]))
}

impl Backend {
    /// Runs the function of `firing` inside `depth` other triggers, and returns the row that it returns.
    pub fn call_trigger_function<'a>(
        &'a self,
        firing: &'a Firing,
        depth: u32,
    ) -> Boxed<'a, Option<Row>> {
        Box::pin(async move {
            if depth > MAX_TRIGGER_DEPTH {
                return Err(SqlError::not_modelled(format!(
                    "triggers nested more than {MAX_TRIGGER_DEPTH} deep"
                )));
            }
            let TriggerAction::Function(name) = &firing.trigger.action else {
                unreachable!("the trigger calls a function");
            };
            let (body, outer_command) = self.with(|it| {
                (
                    it.get_schema(self.session).get_function_body(name).cloned(),
                    it.transaction(self.session).command,
                )
            });
            let body = body.ok_or_else(|| {
                SqlError::not_modelled("a queued trigger whose function has been dropped")
            })?;
            let mut frame = TriggerFrame {
                variables: build_variables(firing, false),
                ..firing.build_frame(depth)
            };
            let result = match &firing.trigger.condition {
                Some(condition) if !self.evaluate_row(condition, &frame).await?[0].is_true() => {
                    Some(if frame.new.is_some() {
                        TriggerResult::New
                    } else {
                        TriggerResult::Old
                    })
                }
                _ => self.run_block(&body, firing, &mut frame).await?,
            };
            // The statement that fired a BEFORE trigger goes on, and must not see the trigger's changes.
            self.state().transaction_mut(self.session).command = outer_command;
            match result {
                Some(TriggerResult::New) => Ok(frame.new),
                Some(TriggerResult::Old) => Ok(frame.old),
                Some(TriggerResult::Null) => Ok(None),
                None => raise(
                    "2F005",
                    "control reached end of trigger procedure without RETURN",
                ),
            }
        })
    }

    /// Runs `statements` up to a RETURN, and returns its operand.
    fn run_block<'a>(
        &'a self,
        statements: &'a [FunctionStatement],
        firing: &'a Firing,
        frame: &'a mut TriggerFrame,
    ) -> Boxed<'a, Option<TriggerResult>> {
        Box::pin(async move {
            for statement in statements {
                match statement {
                    FunctionStatement::Query(query) => {
                        let row_count = self.run_query(query, &[], Some(frame)).await?.count;
                        frame.variables = build_variables(firing, row_count > 0);
                    }
                    FunctionStatement::Assign(query) => {
                        frame.new = Some(self.evaluate_row(query, frame).await?.into())
                    }
                    FunctionStatement::If {
                        branches,
                        otherwise,
                    } => {
                        let mut block = otherwise;
                        for (condition, statements) in branches {
                            if self.evaluate_row(condition, frame).await?[0].is_true() {
                                block = statements;
                                break;
                            }
                        }
                        if let Some(result) = self.run_block(block, firing, frame).await? {
                            return Ok(Some(result));
                        }
                    }
                    FunctionStatement::Raise {
                        level,
                        message_parts,
                        arguments,
                    } => {
                        let arguments = match arguments {
                            Some(query) => self.evaluate_row(query, frame).await?,
                            None => Vec::new(),
                        };
                        self.raise_message(*level, message_parts, &arguments)?;
                    }
                    FunctionStatement::Return(result) => return Ok(Some(*result)),
                }
            }
            Ok(None)
        })
    }

    /// Runs a query that returns exactly one row.
    async fn evaluate_row(&self, query: &Statement, frame: &TriggerFrame) -> Fallible<Vec<Datum>> {
        Ok(Box::pin(self.run_query(query, &[], Some(frame)))
            .await?
            .rows
            .swap_remove(0))
    }

    fn raise_message(
        &self,
        level: RaiseLevel,
        message_parts: &[String],
        arguments: &[Datum],
    ) -> Fallible<()> {
        let mut message = message_parts[0].clone();
        for (argument, part) in arguments.iter().zip(&message_parts[1..]) {
            message += &if argument.is_null() {
                "<NULL>".to_owned()
            } else {
                argument.to_string()
            };
            message += part;
        }
        let level = match level {
            RaiseLevel::Exception(state) => return raise(state.0, message),
            RaiseLevel::Notice => MessageLevel::Notice,
            RaiseLevel::Warning => MessageLevel::Warning,
        };
        self.state().send_message(self.session, level, &message);
        Ok(())
    }
}
