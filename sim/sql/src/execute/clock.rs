//! The simulated time that SQL reads, and random UUIDs.

use std::time::Duration;

use seedfall_kernel::Random;

use super::Backend;
use crate::error::Fallible;
use crate::state::State;
use crate::syntax::tree::Clock;
use crate::types::Timestamp;
use crate::{Datum, Session, TransactionStatus};

/// When a session's current SQL and its current transaction started, in Unix microseconds.
#[derive(Clone, Copy, Default)]
pub struct StartTimes {
    statement: i64,
    transaction: i64,
}

impl State {
    /// The time of a new engine, 2027-01-15 08:00 UTC, at which a simulated wall clock also starts.
    pub const INITIAL_TIME: Duration = Duration::from_secs(1_800_000_000);

    /// Returns the time and advances it by a microsecond, so that no two readings are equal.
    fn tick_clock(&mut self) -> i64 {
        self.clock_micros += 1;
        self.clock_micros - 1
    }

    /// Records that `session` receives SQL now.
    pub fn record_statement_start(&mut self, session: Session) {
        self.session_mut(session).start_times.statement = self.tick_clock();
        self.record_transaction_start(session);
    }

    /// Outside a transaction block, makes the start of the current SQL that of the transaction.
    pub fn record_transaction_start(&mut self, session: Session) {
        let own = self.session_mut(session);
        if own.transaction.status == TransactionStatus::Idle {
            own.start_times.transaction = own.start_times.statement;
        }
    }
}

impl Backend {
    pub(super) fn read_clock(&self, clock: Clock) -> Fallible<Datum> {
        let mut state = self.state();
        let start_times = state.session(self.session).start_times;
        Timestamp::convert_unix_time(match clock {
            Clock::Transaction => start_times.transaction,
            Clock::Statement => start_times.statement,
            Clock::Current => {
                let now = state.tick_clock();
                state.draw(self.session, now)
            }
        })
    }

    /// Derives a UUID from the seed, the time and the number of UUIDs so far. The time keeps those of
    /// a restarted server distinct.
    pub(super) fn generate_uuid(&self) -> Datum {
        let mut state = self.state();
        state.uuid_count += 1;
        let seed = state.config.seed ^ state.uuid_count.rotate_left(32);
        let bits = Random::new(seed, "uuid", state.clock_micros as u64).bits();
        let bits = state.draw(self.session, bits as i64) as u64;
        let high_bits = Random::new(bits, "uuid", 0).bits();
        Datum::new_random_uuid((u128::from(high_bits) << 64 | u128::from(bits)).to_be_bytes())
    }
}
