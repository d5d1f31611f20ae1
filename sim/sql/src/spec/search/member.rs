//! Which transactions a serial order contains, and which of their results it must reproduce.

use super::history::{Execution, History, StatementResult, Transaction, TransactionEnd};
use super::trace::format_rows;
use crate::SqlError;

/// A transaction that an order must contain.
pub struct Member<'a> {
    pub transaction: &'a Transaction,
    /// The index of `transaction` in the history.
    pub history_index: usize,
    /// The batches to replay, and whether the results of each must match.
    pub executions: Vec<(&'a Execution, bool)>,
    /// The next transaction of its session must follow it at once.
    pub is_bound_to_next: bool,
}

/// Returns the transactions that must be ordered: those that committed, and those that failed with
/// an error for which `is_checked` holds.
pub fn select_members<'a>(
    history: &'a History,
    is_checked: &dyn Fn(&SqlError) -> bool,
) -> Vec<Member<'a>> {
    let mut members: Vec<Member> = Vec::new();
    for (history_index, transaction) in history.transactions.iter().enumerate() {
        let mut executions: Vec<_> = transaction.executions.iter().map(|it| (it, true)).collect();
        for (index, execution) in transaction.executions.iter().enumerate() {
            // An unchecked error need not recur, and neither need the query that led to it.
            executions[index].1 =
                execution.error.is_none() || execution.get_cause().is_some_and(is_checked);
            if execution
                .get_cause()
                .is_some_and(|error| !is_checked(error))
                && let Some(query) = executions[..=index].iter_mut().rfind(|it| it.0.has_query())
            {
                query.1 = false;
            }
        }
        if transaction.end != TransactionEnd::Committed {
            let has_checked_error = |it: &Execution| it.get_cause().is_some_and(is_checked);
            let Some(last) = transaction.executions.iter().rposition(has_checked_error) else {
                continue;
            };
            executions.truncate(last + 1);
            // A check in autocommit mode and the write that it fails to protect count as one.
            let previous = members
                .iter_mut()
                .rfind(|it| it.transaction.session == transaction.session);
            if let Some(previous) = previous {
                previous.is_bound_to_next = previous.transaction.end == TransactionEnd::Committed
                    && previous.transaction.has_only_queries();
            }
        }
        members.push(Member {
            transaction,
            history_index,
            executions,
            is_bound_to_next: false,
        });
    }
    members
}

/// Returns how a replay's `results` and `error` first differ from `expected`.
pub fn describe_difference(
    expected: &Execution,
    results: &[StatementResult],
    error: Option<&SqlError>,
) -> Option<String> {
    let format_result = |result: &StatementResult| match result.row_count {
        count @ 1.. if result.rows.is_empty() => format!("a row count of {count}"),
        _ => format_rows(&result.rows),
    };
    let mut pairs = results.iter().zip(&expected.results);
    if let Some((actual, expected)) = pairs.find(|(actual, expected)| actual != expected) {
        return Some(format!(
            "gives {}, not {}",
            format_result(actual),
            format_result(expected)
        ));
    }
    let get_state = |error: &SqlError| error.state;
    let is_same = results.len() == expected.results.len()
        && error.map(get_state) == expected.error.as_ref().map(get_state);
    (!is_same).then(|| error.map_or("succeeds".into(), |error| format!("fails: {error}")))
}
