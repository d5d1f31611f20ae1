//! A key-value service on axum, and clients on reqwest, under crashes and network faults.

mod client;
mod server;

use seedfall::Test;
use seedfall::process::Cluster;

fn create_test() -> Test {
    Cluster::new()
        .servers(1, server::main)
        .clients(2, client::main)
        .test()
}

fn main() -> std::process::ExitCode {
    seedfall::cli::main(create_test())
}

#[test]
fn acknowledged_values_survive_faults() {
    create_test().run();
}
