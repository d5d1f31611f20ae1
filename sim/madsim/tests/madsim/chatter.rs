//! Three servers that greet each other every few milliseconds and log whom they hear, written once
//! for madsim and once for the kernel.

use std::net::SocketAddr;
use std::time::Duration;

use madsim::net::Endpoint;
use madsim::task::spawn;
use madsim::time::sleep;
use seedfall_contract::{NodeId, SettingError, Settings};
use seedfall_kernel::{Address, Context, Io, Load, Mutation, Node, System};
use seedfall_madsim::{Machine, Service, address};

const SERVERS: u16 = 3;
const PORT: u16 = 1;
const PERIOD: Duration = Duration::from_millis(5);

fn others(own: NodeId) -> impl Iterator<Item = NodeId> {
    let all = (0..SERVERS).map(NodeId::server);
    all.filter(move |node| *node != own)
}

pub struct Direct;

impl Service for Direct {
    type Client = ();

    const NAME: &str = "direct";
    const MUTATIONS: &[Mutation] = &[
        Mutation::new("panic-in-main", "The last server's process panics"),
        Mutation::new("panic-in-task", "A task that it spawned does"),
    ];

    fn configure(_: &Settings, _: Load) -> Result<Direct, SettingError> {
        Ok(Direct)
    }

    fn servers(&self) -> u16 {
        SERVERS
    }

    fn serve(&self, machine: Machine) -> impl Future<Output = ()> + 'static {
        greet(machine)
    }

    fn connect(&self, _: Machine) {}
}

fn panic_if(machine: Machine, mutation: &'static str) {
    let is_last = machine.id().number() == SERVERS - 1;
    assert!(
        !(is_last && machine.with(|host| host.mutated(mutation))),
        "planted"
    );
}

#[allow(clippy::disallowed_types, reason = "madsim seeds them")]
async fn greet(machine: Machine) {
    let endpoint = Endpoint::bind(("0.0.0.0", PORT)).await.unwrap();
    spawn(listen(machine, endpoint.clone()));
    panic_if(machine, "panic-in-main");
    loop {
        sleep(PERIOD).await;
        for node in others(machine.id()).collect::<std::collections::HashSet<_>>() {
            let to = SocketAddr::new(address(node), PORT);
            let greeting = Box::new(machine.id().number());
            endpoint.send_to_raw(to, 0, greeting).await.unwrap();
        }
    }
}

async fn listen(machine: Machine, endpoint: Endpoint) {
    while let Ok((greeting, _)) = endpoint.recv_from_raw(0).await {
        let from = greeting.downcast::<u16>().unwrap();
        machine.with(|host| host.log(format_args!("heard {from}")));
        panic_if(machine, "panic-in-task");
    }
}

pub struct Carried;

impl System for Carried {
    type Message = ();
    type Client = ();

    const NAME: &str = "carried";

    fn configure(_: &Settings, _: Load) -> Result<Carried, SettingError> {
        Ok(Carried)
    }

    fn servers(&self) -> u16 {
        SERVERS
    }

    fn boot(&self, cx: &Context<()>) -> Box<dyn Node<()>> {
        cx.set_timer(PERIOD, 0);
        Box::new(Carried)
    }

    fn connect(&self, _: Io<()>) {}
}

impl Node<()> for Carried {
    fn on_message(&mut self, cx: &Context<()>, from: Address, (): ()) {
        cx.log(format_args!("heard {}", from.node.number()));
    }

    fn on_timer(&mut self, cx: &Context<()>, _: u64) {
        others(cx.id()).for_each(|node| cx.send(node, ()));
        cx.set_timer(PERIOD, 0);
    }
}
