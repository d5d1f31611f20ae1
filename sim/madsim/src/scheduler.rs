//! A madsim runtime, run a batch of events at a time.
//!
//! Between batches the thread is outside the runtime, so checkers see the real clocks that madsim
//! replaces inside it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::time::Duration;

use madsim::rand::{RngCore, thread_rng};
use madsim::runtime::Runtime;
use madsim::time::timeout;
use seedfall_kernel::backend::{Bridge, Scheduler};

use crate::cluster::{Cluster, Traffic};

/// A service can be busy without one event of the kernel's, so a batch also ends by time.
const LONGEST_BATCH: Duration = Duration::from_secs(1);

pub struct Madsim {
    runtime: Runtime,
    bridge: Bridge,
    traffic: Traffic,
    /// It is made in the first batch, when the kernel has its first commands ready.
    cluster: Option<Rc<Cluster>>,
    messages_counted: u64,
}

impl Madsim {
    pub fn start(bridge: Bridge, traffic: Traffic) -> Box<dyn Scheduler> {
        let (least, most) = bridge.get_latency_range().into_inner();
        let mut config = madsim::Config::default();
        config.net.send_latency = least..most + Duration::from_nanos(1);
        Box::new(Madsim {
            runtime: Runtime::with_seed_and_config(bridge.get_schedule_seed(), config),
            bridge,
            traffic,
            cluster: None,
            messages_counted: 0,
        })
    }

    /// Runs a batch. Gives a draw from madsim's random stream, which depends on every poll so far.
    fn run_runtime(&mut self) -> u64 {
        let (bridge, traffic) = (self.bridge.clone(), self.traffic);
        let is_first = self.cluster.is_none();
        self.runtime.block_on(async move {
            let cluster = match is_first {
                true => Cluster::install(bridge, traffic),
                false => Cluster::current(),
            };
            timeout(LONGEST_BATCH, cluster.batch()).await.ok();
            cluster.guard(|| ());
            // madsim remembers every task that a node ever had, until it is asked to count them.
            madsim::runtime::Handle::current().metrics().num_tasks();
            thread_rng().next_u64()
        })
    }
}

impl Scheduler for Madsim {
    fn run_batch(&mut self) -> bool {
        let batch = catch_unwind(AssertUnwindSafe(|| self.run_runtime()));
        let cluster = self.cluster.get_or_insert_with(Cluster::current);
        if let Some(panic) = cluster.panic.take() {
            resume_unwind(panic);
        }
        let fingerprint = batch.unwrap_or_else(|panic| {
            self.bridge.advance_time(cluster.clock.now());
            self.bridge.mark_panic_origin_unknown();
            resume_unwind(panic)
        });
        if self.traffic == Traffic::Direct {
            let messages = cluster.net.stat().msg_count;
            let counted = std::mem::replace(&mut self.messages_counted, messages);
            self.bridge
                .count_external_messages(messages - counted, fingerprint);
        }
        !cluster.is_over()
    }
}

/// A runtime that is dropped with live tasks leaks them all.
impl Drop for Madsim {
    fn drop(&mut self) {
        if let Some(cluster) = self.cluster.take() {
            self.runtime.block_on(async move { cluster.kill_all() });
        }
        Cluster::uninstall();
    }
}
