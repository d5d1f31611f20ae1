//! Empty. It exists so that the features under `build-dependencies` apply.

fn main() {}
