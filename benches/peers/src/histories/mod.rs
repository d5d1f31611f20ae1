//! The history checkers: linearizability beside porcupine-rs, and isolation at two sizes.

mod linearizable;
mod scaling;
mod transactions;

use std::path::PathBuf;

use crate::figure::Figure;

pub fn report(rounds: u64, files: &[PathBuf]) -> Vec<Figure> {
    linearizable::report(rounds, files);
    transactions::report(rounds);
    scaling::report(rounds)
}
