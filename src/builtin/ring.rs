//! The token ring: a system that does next to nothing, and so measures the engine.

use std::collections::VecDeque;
use std::time::Duration;

use seedfall_checkers::{TokenCount, TokenReceived};
use seedfall_contract::{NodeId, SettingError, Settings};
use seedfall_harness::Registry;
use seedfall_kernel::{Address, Context, Idle, Io, Load, Mutation, Node, Promise, System};

const TICK: Duration = Duration::from_millis(100);
const HOLD: Duration = Duration::from_millis(12);
/// A node holds one delivery in this many before it passes the token on.
const HOLD_EVERY: u64 = 4;
/// The timer of the tick. Every other timer is the number of a held token.
const TICK_TIMER: u64 = u64::MAX;

const TICK_DROPS_HELD_TOKEN: &str = "tick-drops-held-token";
const HELD_TOKEN_PASSED_EARLY: &str = "held-token-passed-early";

pub fn register(registry: &mut Registry) {
    registry.model::<Ring, Idle>();
    registry.checker::<TokenCount>();
}

struct Ring {
    nodes: u16,
    tokens: u32,
}

#[derive(Clone, Copy, Debug)]
struct Token {
    number: u32,
    hops: u64,
}

impl System for Ring {
    type Message = Token;
    type Client = ();

    const NAME: &'static str = "ring";
    const MUTATIONS: &'static [Mutation] = &[
        Mutation::new(
            TICK_DROPS_HELD_TOKEN,
            "A node's tick forgets a token that the node holds",
        ),
        Mutation::new(
            HELD_TOKEN_PASSED_EARLY,
            "A node passes a token on and holds it as well",
        ),
    ];

    fn configure(settings: &Settings, _: Load) -> Result<Ring, SettingError> {
        Ok(Ring {
            nodes: settings.integer("nodes", 5, 2..=10_000)?,
            tokens: settings.integer("tokens", 32, 0..=100_000)?,
        })
    }

    fn servers(&self) -> u16 {
        self.nodes
    }

    fn boot(&self, cx: &Context<Token>) -> Box<dyn Node<Token>> {
        let member = Member {
            nodes: self.nodes,
            deliveries: 0,
            held: VecDeque::new(),
        };
        for number in (cx.id().number().into()..self.tokens).step_by(self.nodes.into()) {
            cx.observe(TokenReceived {
                token: number,
                hop_count: 0,
            });
            member.pass(cx, Token { number, hops: 0 });
        }
        cx.set_timer(TICK, TICK_TIMER);
        Box::new(member)
    }

    fn connect(&self, _: Io<Token>) {}

    fn promise(&self) -> Promise {
        Promise {
            settle: Duration::ZERO,
            ..Promise::default()
        }
    }
}

struct Member {
    nodes: u16,
    deliveries: u64,
    /// Each is held equally long, so their timers fire in this order.
    held: VecDeque<Token>,
}

impl Member {
    #[inline(always)]
    fn pass(&self, cx: &Context<Token>, token: Token) {
        let other = cx.random_below(u64::from(self.nodes) - 1) as u16;
        let next = NodeId::server(other + u16::from(other >= cx.id().number()));
        cx.send(
            next,
            Token {
                hops: token.hops + 1,
                ..token
            },
        );
    }
}

impl Node<Token> for Member {
    fn on_message(&mut self, cx: &Context<Token>, _: Address, token: Token) {
        cx.observe(TokenReceived {
            token: token.number,
            hop_count: token.hops,
        });
        self.deliveries += 1;
        let holds = self.deliveries.is_multiple_of(HOLD_EVERY);
        if holds {
            self.held.push_back(token);
            cx.set_timer(HOLD, token.number.into());
        }
        if !holds || cx.mutated(HELD_TOKEN_PASSED_EARLY) {
            self.pass(cx, token);
        }
    }

    fn on_timer(&mut self, cx: &Context<Token>, timer: u64) {
        if timer == TICK_TIMER {
            cx.set_timer(TICK, TICK_TIMER);
            if !self.held.is_empty() && cx.mutated(TICK_DROPS_HELD_TOKEN) {
                self.held.pop_back();
            }
        } else if let Some(token) = self.held.pop_front_if(|it| u64::from(it.number) == timer) {
            self.pass(cx, token);
        }
    }
}
