//! How many bugs that nobody chose are caught. `benches/mutants/run` plants and hunts them.

use std::process::{Command, Stdio};

use crate::figure::Figure;

pub const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub fn report() -> Figure {
    let mut command = Command::new(format!("{CHECKOUT}/benches/mutants/run"));
    let output = command.current_dir(CHECKOUT).stderr(Stdio::inherit());
    let text = String::from_utf8(output.output().unwrap().stdout).unwrap();
    println!("{text}");
    let what = "unchosen mutants caught, of those that change behaviour";
    let figure = |percent| Figure::at_least(what, percent, 90.0, "%");
    // The other parts' figures are worth printing even where cargo-mutants is missing.
    let unmeasured = || Figure {
        measured: "did not finish".to_owned(),
        ..figure(0.0)
    };
    percent_caught(&text).map_or_else(unmeasured, figure)
}

/// The last line begins `caught N of M`.
fn percent_caught(text: &str) -> Option<f64> {
    let line = text.lines().last()?.strip_prefix("caught ")?;
    let mut numbers = line.split([' ', ',', ':', ';']).flat_map(str::parse::<f64>);
    Some(100.0 * numbers.next()? / numbers.next()?)
}
