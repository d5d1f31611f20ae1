//! Rebuilds the package when a scenario is added, changed or removed, since they are embedded.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
