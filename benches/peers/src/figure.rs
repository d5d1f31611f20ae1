//! A measurement beside its target.

use seedfall::harness::text::format_table;

pub struct Figure {
    pub what: String,
    pub measured: String,
    pub target: String,
    pub is_met: bool,
}

impl Figure {
    pub fn at_least(what: &str, measured: f64, target: f64, unit: &str) -> Figure {
        Figure {
            what: what.to_owned(),
            measured: format!("{measured:.2}{unit}"),
            target: format!("at least {target}{unit}"),
            is_met: measured >= target,
        }
    }

    pub fn at_most(what: &str, measured: f64, target: f64, unit: &str) -> Figure {
        Figure {
            target: format!("at most {target}{unit}"),
            is_met: measured <= target,
            ..Figure::at_least(what, measured, target, unit)
        }
    }
}

pub fn print(figures: Vec<Figure>) {
    let rows = figures.into_iter().map(|figure| {
        let verdict = if figure.is_met { "met" } else { "SHORT" };
        [figure.what, figure.measured, figure.target, verdict.into()]
    });
    print_table(["figure", "measured", "target", ""], rows);
}

pub fn print_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let lines = [heading.map(str::to_owned)].into_iter().chain(rows);
    println!("{}", format_table(lines.map(Vec::from)));
}

pub fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}
