//! A workload and a checker of your own, on the built-in store: clients draw numbered tickets.
//!
//! ```text
//! cargo run --release --example tickets -- sweep custom
//! cargo run --release --example tickets -- sweep custom --mutation prewrite-skips-conflict-check
//! ```

use std::collections::BTreeMap;

use seedfall::prelude::*;
use seedfall::store::Store;

struct Tickets {
    clients: u16,
}

impl Generator for Tickets {
    fn name() -> &'static str {
        "tickets"
    }

    fn description() -> &'static str {
        "Clients draw numbered tickets from one register"
    }

    fn configure(settings: &Settings) -> Result<Self, SettingError> {
        Ok(Tickets {
            clients: settings.integer("clients", 3, 1..=100)?,
        })
    }

    fn load(&self) -> Load {
        Load {
            clients: self.clients,
            keys: 1,
        }
    }

    fn request(&self, _: Turn, _: &mut Random) -> Request {
        Request::new("draw", Value::Nil)
    }

    fn closing(&self, turn: Turn) -> Option<Request> {
        (turn.index == 0).then(|| Request::new("draw", Value::Nil))
    }
}

impl<C: Registers> Workload<C> for Tickets {
    async fn apply(&self, register: &C, _: &Tasks, _: &Request) -> Reply<Value> {
        let last = register.read(0).await?;
        let ticket = Value::Int(last.as_int().unwrap_or(0) + 1);
        let won = register.compare_and_set(0, last, ticket.clone()).await?;
        won.then_some(ticket)
            .ok_or(ClientError::Failed("another client was quicker"))
    }
}

struct UniqueTickets;

impl Checker for UniqueTickets {
    fn name() -> &'static str {
        "unique-tickets"
    }

    fn description() -> &'static str {
        "No ticket is drawn twice"
    }

    fn configure(_: &Settings) -> Result<Self, SettingError> {
        Ok(UniqueTickets)
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let mut holders = BTreeMap::new();
        for (second, operation) in history.iter().enumerate() {
            if let Some(ticket) = operation.output()
                && let Some(first) = holders.insert(ticket, second)
            {
                let summary = format!("ops {first} and {second} both drew ticket {ticket}");
                let violation = Violation::new("ticket-drawn-twice", summary);
                return Verdict::Violated(violation.involving(first).involving(second));
            }
        }
        Verdict::Held {
            judged: holders.len() as u64,
            unit: "tickets",
        }
    }
}

/// The store with every feature drawn per seed, under every fault, judged by our checker alone.
fn simulation() -> Test {
    Test::extending(seedfall::builtin::registry(), "transactions-chaos")
        .workload::<Store, Tickets>()
        .checker::<UniqueTickets>()
        .set("checkers", r#"["unique-tickets"]"#)
        .set("seeds", 50)
}

fn main() -> std::process::ExitCode {
    seedfall::cli::main(simulation())
}

#[test]
fn no_ticket_is_drawn_twice() {
    simulation().run();
}
