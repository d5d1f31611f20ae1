//! Jepsen's bank: transfers move money between accounts, and every read must find the same total.

use rustc_hash::FxHashSet;
use seedfall_contract::Value;

use super::entry::ParseError;
use super::pairing::{Call, Paired, Reader};
use crate::finding::quote;
use crate::{Anomaly, Finding};

/// The rules of a bank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bank {
    /// The sum of all balances. Defaults to the total that the file records, or else to the total
    /// of the first read.
    pub total: Option<i64>,
    /// Whether a balance may be below zero.
    pub allows_negative: bool,
}

#[derive(Default)]
struct BankHistory {
    rules: Bank,
    /// The id and total of each successful read.
    totals: Vec<(usize, i128)>,
    /// The number of reads that found an account. An empty read cannot show that a bank is valid.
    nonempty_read_count: u64,
    transfer_accounts: FxHashSet<Value>,
    read_accounts: FxHashSet<Value>,
    /// Each account that the first nonempty read lacks, with the id of the first read that has it.
    new_accounts: Vec<(Value, usize)>,
    anomalies: Vec<Anomaly>,
}

pub(super) fn check_bank(reader: &Reader, rules: Bank) -> Result<(Finding, Paired), ParseError> {
    let mut history = BankHistory {
        rules,
        ..BankHistory::default()
    };
    let paired = reader.visit_calls(&mut |call| history.record(&call))?;
    Ok((history.finish(rules.total.or(paired.total)), paired))
}

/// JSON has only string keys, so account `"3"` of a read is account `3` of a transfer.
fn normalize_account(account: &Value) -> Value {
    let number = account.as_text().and_then(|text| text.parse().ok());
    number.map_or_else(|| account.clone(), Value::Int)
}

impl BankHistory {
    fn record(&mut self, call: &Call) -> Result<(), String> {
        match (call.function_name(), call.output()) {
            ("read", Some(result)) => return self.record_read(call.interval.id, result),
            ("transfer", _) => self.record_transfer(&call.input),
            _ => {}
        }
        Ok(())
    }

    /// Accepts `{:from 0, :to 1, :amount 5}` and `[0 1 5]`.
    fn record_transfer(&mut self, transfer: &Value) {
        for (index, field) in transfer.as_list().unwrap_or_default().iter().enumerate() {
            let account = match field.as_list() {
                Some([name, account]) if matches!(name.as_text(), Some("from" | "to")) => account,
                None if index < 2 => field,
                _ => continue,
            };
            self.transfer_accounts.insert(normalize_account(account));
        }
    }

    fn record_read(&mut self, id: usize, result: &Value) -> Result<(), String> {
        let describe_error = || {
            let result = quote(result);
            format!("a read must return a map or a list of integer balances, not {result}")
        };
        let (items, mut total) = (result.as_list().ok_or_else(describe_error)?, 0);
        for (index, item) in (0..).zip(items) {
            let (account, balance) = match item.as_list() {
                Some([account, balance]) => (normalize_account(account), balance),
                _ => (Value::Int(index), item),
            };
            let describe = || format!("op {id} found {balance} in account {}", quote(&account));
            match *balance {
                Value::Nil => self.report("nil-balance", [id], describe),
                Value::Int(balance) => {
                    total += i128::from(balance);
                    if balance < 0 && !self.rules.allows_negative {
                        self.report("negative-value", [id], describe);
                    }
                }
                _ => return Err(describe_error()),
            }
            if self.read_accounts.insert(account.clone()) && self.nonempty_read_count > 0 {
                self.new_accounts.push((account, id));
            }
        }
        self.nonempty_read_count += u64::from(!items.is_empty());
        self.totals.push((id, total));
        Ok(())
    }

    /// Adds an anomaly, unless one of its `kind` has been reported.
    fn report(
        &mut self,
        kind: &str,
        operations: impl IntoIterator<Item = usize>,
        describe: impl FnOnce() -> String,
    ) {
        if self.anomalies.iter().all(|it| it.kind != kind) {
            let summary = format!("{kind}: {}", describe());
            self.anomalies.push(Anomaly::new(kind, summary, operations));
        }
    }

    fn finish(mut self, declared_total: Option<i64>) -> Finding {
        let is_unexpected =
            |(account, _): &&(Value, usize)| !self.transfer_accounts.contains(account);
        if let Some((account, id)) = self.new_accounts.iter().find(is_unexpected).cloned() {
            self.report("unexpected-key", [id], || {
                let account = quote(account);
                format!("op {id} found account {account}, which is not in the first read or any transfer")
            });
        }
        let (source, expected) = match (declared_total, self.totals.first()) {
            (None, Some(&(id, total))) => (Some(id), total),
            _ => (None, declared_total.unwrap_or(0).into()),
        };
        if let Some(&(id, total)) = self.totals.iter().find(|(_, total)| *total != expected) {
            self.report("wrong-total", source.into_iter().chain([id]), || {
                format!("op {id} found a total of {total}, not {expected}")
            });
        }
        match self.nonempty_read_count {
            _ if !self.anomalies.is_empty() => Finding::Invalid(self.anomalies),
            0 => Finding::Unknown("no read found an account".into()),
            1 if declared_total.is_none() => Finding::Unknown(
                "only one read succeeded, so there is no total to compare it with; pass --total"
                    .into(),
            ),
            read_count => Finding::Valid(read_count),
        }
    }
}
