//! Sends a command for each of many keys, side by side but with few in flight to any one range.
//!
//! Sent all at once, the commands of a large transaction would queue for longer than their
//! timeout, and their resent copies would keep the queue full.

use std::rc::Rc;

use seedfall_contract::client::{Key, Timestamp};
use seedfall_kernel::join_all;
use smallvec::{SmallVec, smallvec};

use super::session::Session;
use crate::mvcc::Command;

const LANES_PER_RANGE: usize = 16;

pub(super) type Keys = SmallVec<[Key; 4]>;

impl Session {
    /// Deals keys, which are in order, into lanes that each take one key at a time. A lane gives
    /// the highest of its timestamps, or stops at its first error.
    pub(super) async fn fan_out<E>(
        &self,
        keys: &[Key],
        call: impl AsyncFn(Key) -> Result<Timestamp, E>,
    ) -> SmallVec<[Result<Timestamp, E>; 2]> {
        if let [key] = *keys {
            return smallvec![call(key).await];
        }
        let lane = async |keys: &[Key]| {
            let mut highest = Timestamp::default();
            for key in keys {
                highest = highest.max(call(*key).await?);
            }
            Ok(highest)
        };
        let range_of = |key: &Key| self.router.get_range_span(*key);
        let ranges = keys.chunk_by(|one, next| range_of(one) == range_of(next));
        let lanes = ranges.flat_map(|keys| keys.chunks(self.keys_per_lane(keys.len())));
        join_all(lanes.map(lane)).await.into()
    }

    fn keys_per_lane(&self, keys: usize) -> usize {
        match keys > LANES_PER_RANGE && self.mutated("fan-out-unbounded") {
            true => 1,
            false => keys.div_ceil(LANES_PER_RANGE),
        }
    }

    /// Sends commands and waits for nothing. If one is lost, whoever meets the lock does the work.
    pub(super) fn send_later(
        self: &Rc<Self>,
        keys: Keys,
        command: impl Fn(Key) -> Command + 'static,
    ) {
        let session = Rc::clone(self);
        self.spawn(async move {
            let send = async |key| {
                let answer = session.router.call(&command(key)).await;
                answer.map(|_| Timestamp::default())
            };
            session.fan_out(&keys, send).await;
        });
    }
}
