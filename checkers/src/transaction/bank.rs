//! Every audit of the `bank` workload finds the money that the bank was opened with.

use seedfall_contract::{
    Checker, History, Metrics, Operation, SettingError, Settings, Value, Verdict, Violation,
};

use super::attach_operation;

/// The `bank-total` checker.
#[derive(Default)]
pub struct BankTotal {
    audits: u64,
    wrong_audits: u64,
}

/// The most balances that a witness lists.
const MAX_LISTED: usize = 20;

impl Checker for BankTotal {
    fn name() -> &'static str {
        "bank-total"
    }

    fn description() -> &'static str {
        "Every audit finds every account, none overdrawn, and the total that the bank opened with"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(Self::default())
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let opening = history.iter().find(|it| it.request.function == "open");
        let mut first = None;
        if let Some([accounts, balance]) = opening.and_then(|it| it.request.input.as_ints()) {
            for (index, audit) in history.iter().enumerate().filter(|(_, it)| is_audit(it)) {
                let balances = audit.output().and_then(Value::as_list).unwrap_or_default();
                self.audits += 1;
                if let Err(violation) = check(balances, accounts, balance) {
                    self.wrong_audits += 1;
                    first.get_or_insert_with(|| attach_operation(violation, index, audit));
                }
            }
        }
        let held = Verdict::Held {
            judged: self.audits,
            unit: "audits",
        };
        first.map_or(held, Verdict::Violated)
    }

    fn measure(&self, metrics: &mut Metrics) {
        metrics.insert("audits".into(), self.audits as f64);
        metrics.insert("wrong_audits".into(), self.wrong_audits as f64);
    }
}

fn is_audit(operation: &Operation) -> bool {
    matches!(&*operation.request.function, "audit" | "close") && operation.output().is_some()
}

fn check(balances: &[Value], accounts: i64, opening_balance: i64) -> Result<(), Violation> {
    let numbers = || balances.iter().filter_map(Value::as_int).map(i128::from);
    let (found, total) = (numbers().count(), numbers().sum::<i128>());
    let expected = i128::from(accounts) * i128::from(opening_balance);
    let (kind, what) = if found as i64 != accounts {
        ("account-missing", format!("{found} of {accounts} accounts"))
    } else if total != expected {
        ("wrong-total", format!("a total of {total}, not {expected}"))
    } else if let Some(overdrawn) = numbers().find(|balance| *balance < 0) {
        ("overdrawn", format!("a balance of {overdrawn}"))
    } else {
        return Ok(());
    };
    let violation = Violation::new(kind, format!("an audit found {what}"));
    Err(match balances.len() {
        ..=MAX_LISTED => violation.with_detail(format!("the balances were {balances:?}")),
        _ => violation,
    })
}
