//! A system of your own under the harness. `cargo test --example register` sweeps it, and
//! `cargo run --release --example register -- mutate` gives it the whole command line.

mod paxos;

use seedfall::prelude::*;

struct Paxos;

impl System for Paxos {
    type Message = paxos::Message;
    type Client = paxos::Client;

    const NAME: &str = "paxos";
    const MUTATIONS: &[Mutation] = paxos::MUTATIONS;

    fn configure(_: &Settings, _: Load) -> Result<Paxos, SettingError> {
        Ok(Paxos)
    }

    fn boot(&self, cx: &Context<paxos::Message>) -> Box<dyn Node<paxos::Message>> {
        AsyncNode::boot(cx, paxos::serve)
    }

    fn connect(&self, io: Io<paxos::Message>) -> paxos::Client {
        paxos::Client(io)
    }
}

fn simulation() -> Test {
    Test::new::<Paxos, Register>().checker::<Linearizable<CasRegister>>()
}

fn main() -> std::process::ExitCode {
    seedfall::cli::main(simulation())
}

#[test]
fn the_register_is_linearizable_and_its_bug_is_caught() {
    simulation().run();
    simulation().mutate();
}
