//! The token ring's guarantee: no token is lost or duplicated.

use std::time::Duration;

use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::{Checker, History, Observed, Subscriptions, Time, Verdict, Violation};

use crate::metadata::checker_metadata;

/// A token is lost if it has not been received for this multiple of the longest hop.
const TIMEOUT_FACTOR: u32 = 10;

/// A node of the ring received a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenReceived {
    /// The token's number.
    pub token: u32,
    /// The number of times that it has been passed.
    pub hop_count: u64,
}

#[derive(Clone, Copy, Default)]
struct TokenState {
    next_hop: u64,
    last_received: Time,
}

/// Checks that each token makes every hop once, and is still moving at the end of the run.
#[derive(Default)]
pub struct TokenCount {
    tokens: Vec<TokenState>,
    max_hop_micros: u64,
}

impl Checker for TokenCount {
    checker_metadata!(
        "token-count",
        WhiteBox,
        "No token of the ring is lost or duplicated"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_token_received)
            .add(Self::on_run_finished);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        let hop_counts = self.tokens.iter().map(|it| it.next_hop.saturating_sub(1));
        Verdict::Held {
            judged: hop_counts.sum(),
            unit: "hops",
        }
    }
}

impl TokenCount {
    fn on_token_received(&mut self, event: &Observed<TokenReceived>) -> Result<(), Violation> {
        let (token, hop_count) = (event.token as usize, event.hop_count);
        if self.tokens.len() <= token {
            self.tokens.resize(token + 1, TokenState::default());
        }
        let state = &mut self.tokens[token];
        if hop_count != state.next_hop {
            return Err(report_duplicate(event, state.next_hop));
        }
        self.max_hop_micros = self
            .max_hop_micros
            .max(event.time.0 - state.last_received.0);
        *state = TokenState {
            next_hop: hop_count + 1,
            last_received: event.time,
        };
        Ok(())
    }

    fn on_run_finished(&mut self, event: &Observed<RunFinished>) -> Result<(), Violation> {
        let timeout = Duration::from_micros(self.max_hop_micros) * TIMEOUT_FACTOR;
        let is_lost =
            |it: &TokenState| !timeout.is_zero() && event.time - it.last_received > timeout;
        let Some(token) = self.tokens.iter().position(is_lost) else {
            return Ok(());
        };
        let summary = format!(
            "token {token} was last seen at {}",
            self.tokens[token].last_received
        );
        Err(Violation::new("token-lost", summary))
    }
}

#[cold]
fn report_duplicate(
    TokenReceived { token, hop_count }: &TokenReceived,
    expected: u64,
) -> Violation {
    let summary = format!("token {token} made hop {hop_count} when hop {expected} was due");
    Violation::new("token-doubled", summary)
}
