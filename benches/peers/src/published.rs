//! The bugs of published crates. The runner in `examples/engines` searches for them.

use std::process::{Command, Stdio};

use crate::figure::Figure;
use crate::mutants::CHECKOUT;

/// The target is all but one of the 12 bugs in docs/findings.md that later versions fixed.
pub fn report() -> Figure {
    let mut command = Command::new(env!("CARGO"));
    command.args(["engines", "published"]).current_dir(CHECKOUT);
    let text =
        String::from_utf8(command.stderr(Stdio::inherit()).output().unwrap().stdout).unwrap();
    println!("{text}");
    let found_count = text.matches("| absent from ").count();
    let what = "published bugs found within a CPU minute, and absent once fixed";
    Figure::at_least(what, found_count as f64, 11.0, "")
}
