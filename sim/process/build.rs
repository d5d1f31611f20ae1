//! Sets `cfg(supported)` on the platform that can run process nodes.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(supported)");
    let is_supported = [("OS", "linux"), ("ARCH", "x86_64"), ("ENV", "gnu")]
        .into_iter()
        .all(|(key, expected)| {
            env::var(format!("CARGO_CFG_TARGET_{key}")).as_deref() == Ok(expected)
        });
    if is_supported {
        println!("cargo::rustc-cfg=supported");
    }
}
