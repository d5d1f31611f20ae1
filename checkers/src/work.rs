//! A system does no more work than its design calls for.
//!
//! A retry with no pause, a checkpoint after every entry or a needless rejection breaks no
//! guarantee, and a simulated machine has the speed to hide it. A scenario's rules bound such work
//! by the run's own totals, so that they hold for any seed and any duration.

use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::{
    Checker, History, Observed, RunCounter, SettingError, Settings, Subscriptions, Time, Verdict,
    Violation, Visibility,
};

const FORM: &str = "messages <= 50 + 12 * operation-started + seconds / 2";
/// In all the rules together.
const MAX_TERMS: usize = 1_000;

/// The `work-limits` checker.
#[derive(Default)]
pub struct WorkLimits {
    rules: Vec<Rule>,
    totals: Vec<RunCounter>,
    terms: usize,
    closed: Option<Time>,
}

/// One sum is at most another.
struct Rule {
    text: String,
    sides: [Vec<Term>; 2],
}

/// A number, or a multiple or a fraction of the total at this index.
struct Term {
    total: Option<usize>,
    times: u64,
    over: u64,
}

impl Checker for WorkLimits {
    fn name() -> &'static str {
        "work-limits"
    }

    fn description() -> &'static str {
        "A run's messages, disk writes and probe hits keep to `work-limits.rules`"
    }

    fn visibility() -> Visibility {
        Visibility::WhiteBox
    }

    fn configure(settings: &Settings) -> Result<WorkLimits, SettingError> {
        let mut limits = WorkLimits::default();
        for line in settings.text("rules", "")?.lines() {
            let text = line.split('#').next().unwrap_or_default().trim();
            if !text.is_empty() {
                let refusal = |cause| settings.error("rules", format!("in `{text:.120}`, {cause}"));
                let rule = limits.rule(text).map_err(refusal)?;
                limits.rules.push(rule);
            }
        }
        Ok(limits)
    }

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions.add(|limits, event: &Observed<RunFinished>| limits.closed = Some(event.time));
    }

    fn run_counters(&mut self) -> &mut [RunCounter] {
        &mut self.totals
    }

    /// A run that was cut short may have done the work of operations that it never counted.
    fn finish(&mut self, _: &History) -> Verdict {
        if self.rules.is_empty() {
            return Verdict::Unknown("`work-limits.rules` has no rule".to_owned());
        }
        let mut judged = 0;
        if let Some(closed) = self.closed {
            for rule in &self.rules {
                if let Err(violation) = self.judge(rule) {
                    return Verdict::Violated(violation.with_time(closed));
                }
                judged += 1;
            }
        }
        Verdict::Held {
            judged,
            unit: "limits",
        }
    }
}

impl WorkLimits {
    fn rule(&mut self, text: &str) -> Result<Rule, String> {
        let Some((lesser, greater)) = text.split_once("<=") else {
            return Err(format!("there is no `<=`; a rule reads `{FORM}`"));
        };
        let sides = [self.sum(lesser)?, self.sum(greater)?];
        let is_bounded = |term: &Term| {
            let is_on_both_sides = sides[1].iter().any(|other| other.total == term.total);
            term.total.is_some() && term.times > 0 && !is_on_both_sides
        };
        match sides[0].iter().any(is_bounded) {
            true => Ok(Rule {
                text: text.to_owned(),
                sides,
            }),
            false => Err("no total counts on the left side alone".to_owned()),
        }
    }

    fn sum(&mut self, text: &str) -> Result<Vec<Term>, String> {
        text.split('+').map(|term| self.term(term)).collect()
    }

    fn term(&mut self, text: &str) -> Result<Term, String> {
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return Err(format!("the rules pass their limit of {MAX_TERMS} terms"));
        }
        let (product, over) = text.split_once('/').unwrap_or((text, "1"));
        let mut term = Term {
            total: None,
            times: 1,
            over: number(over)?,
        };
        if term.over == 0 {
            return Err("a term is divided by zero".to_owned());
        }
        for factor in product.split('*').map(str::trim) {
            if factor.starts_with(char::is_alphabetic) && term.total.is_none() {
                term.total = Some(self.place_of(factor));
            } else {
                term.times = term.times.saturating_mul(number(factor)?);
            }
        }
        Ok(term)
    }

    fn place_of(&mut self, name: &str) -> usize {
        let name = name.to_ascii_lowercase();
        let known = self.totals.iter().position(|total| total.name == name);
        known.unwrap_or_else(|| {
            self.totals.push(RunCounter { name, count: 0 });
            self.totals.len() - 1
        })
    }

    fn judge(&self, rule: &Rule) -> Result<(), Violation> {
        let sum = |side: &Vec<Term>| side.iter().map(|term| self.value(term)).sum::<u128>();
        let [lesser, greater] = rule.sides.each_ref().map(sum);
        if lesser <= greater {
            return Ok(());
        }
        let total_of = |term: &Term| Some(&self.totals[term.total?]);
        let bounded = rule.sides[0].iter().filter(|term| term.total.is_some());
        let largest = bounded.max_by_key(|term| self.value(term));
        let largest = largest.and_then(total_of).expect("a rule bounds a total");
        let summary = format!("`{}` fails: {lesser} is above {greater}", rule.text);
        let violation = Violation::new(format!("{}-over-limit", largest.name), summary)
            .with_evidence_probe(&largest.name);
        let named = rule.sides.iter().flatten().filter_map(total_of);
        Err(
            named.fold(violation, |violation, RunCounter { name, count }| {
                violation.with_detail(format!("{name}: {count}"))
            }),
        )
    }

    fn value(&self, term: &Term) -> u128 {
        let count = term.total.map_or(1, |place| self.totals[place].count);
        (count.saturating_mul(term.times) / term.over).into()
    }
}

fn number(text: &str) -> Result<u64, String> {
    let refusal = |_| format!("`{:.40}` stands where a whole number should", text.trim());
    text.trim().replace('_', "").parse().map_err(refusal)
}

#[cfg(test)]
mod tests {
    use seedfall_contract::NodeId;

    use super::*;
    use crate::testing::{TestEvent, run_checker};

    fn limits(rules: &str) -> Result<WorkLimits, SettingError> {
        WorkLimits::configure(&Settings::new([("rules".into(), rules.into())].into()))
    }

    /// The verdict on a closed run with these totals, in the order that the rules name them.
    fn verdict(rules: &str, counts: &[u64]) -> Verdict {
        let mut checker = limits(rules).unwrap();
        assert_eq!(checker.run_counters().len(), counts.len());
        for (total, count) in checker.run_counters().iter_mut().zip(counts) {
            total.count = *count;
        }
        run_checker(
            checker,
            &[TestEvent::new(Time(7), NodeId::server(0), RunFinished)],
            &[],
        )
    }

    #[test]
    fn a_rule_holds_up_to_its_bound_and_no_further() {
        let rules =
            "# Why.\r\n\r\n  sent+lost <= 5 + 2*asked + asked * 3 / 4  # And why.\r\nlost<=9";
        let unit = "limits";
        assert_eq!(
            verdict(rules, &[30, 2, 10]),
            Verdict::Held { judged: 2, unit }
        );
        let Verdict::Violated(violation) = verdict(rules, &[30, 3, 10]) else {
            panic!("33 is above 32");
        };
        assert_eq!(violation.kind, "sent-over-limit");
        assert!(violation.summary.ends_with("33 is above 32"));
        assert!(violation.witness.contains(&"asked: 10".to_owned()));
    }

    #[test]
    fn a_violation_is_named_for_the_largest_total() {
        let Verdict::Violated(violation) = verdict("sent + lost <= 1_000", &[0, 1_001]) else {
            panic!("1,001 is above 1,000");
        };
        assert_eq!(violation.kind, "lost-over-limit");
    }

    #[test]
    fn no_rules_decide_nothing_and_too_many_are_refused() {
        assert!(matches!(verdict("# None.", &[]), Verdict::Unknown(_)));
        let error = limits(&"sent <= 1\n".repeat(MAX_TERMS)).err().unwrap();
        assert!(error.problem.ends_with("limit of 1000 terms"));
    }

    #[test]
    fn a_run_that_never_closed_is_not_judged() {
        let mut checker = limits("sent <= 0").unwrap();
        checker.run_counters()[0].count = 1;
        let unit = "limits";
        assert_eq!(checker.finish(&[]), Verdict::Held { judged: 0, unit });
    }

    #[test]
    fn what_is_no_rule_is_refused_by_its_text() {
        for rule in [
            "sent",
            "sent < 3",
            "sent >= 3",
            "1 <= 2",
            "sent <=",
            "sent <= -1",
            "sent <= 1.5",
            "sent <= 2 asked",
            "sent <= asked / 0",
            "sent <= 3 / asked",
            "sent <= asked * asked",
            "0 * sent <= 0",
            "sent <= Sent",
        ] {
            let error = limits(rule).err().expect(rule);
            assert!(error.problem.contains(rule), "{error}");
        }
    }
}
