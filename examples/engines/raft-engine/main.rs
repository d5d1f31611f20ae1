//! raft-engine as a queue: a producer appends to the log of one Raft group, and a consumer compacts
//! its first entry.

use std::sync::Mutex;

use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::{EngineResult, Options, Queue};
use protobuf::well_known_types::{Any, UInt64Value};
use raft_engine::{Command, Config, Engine, LogBatch, MessageExt, ReadableSize};

const GROUP: u64 = 1;
/// The key of the last entry's index, which the log itself lacks once it is compacted.
const LAST_INDEX_KEY: &[u8] = b"last-index";

/// An entry is any message with a string and bytes. The string holds its index.
struct Entries;

impl MessageExt for Entries {
    type Entry = Any;

    fn index(entry: &Any) -> u64 {
        entry.type_url.parse().expect("an entry holds its index")
    }
}

struct RaftLog {
    engine: Engine,
    producer_lock: Mutex<()>,
    consumer_lock: Mutex<()>,
}

impl Queue for RaftLog {
    const REPLACES_FILES: bool = true;

    fn open(options: &mut Options) -> EngineResult<RaftLog> {
        let mut draw_size = |name, range| ReadableSize(options.draw_size(name, range));
        let target_file_size = draw_size("target_file_size", 256..=1 << 20);
        let config = Config {
            dir: "log".to_owned(),
            target_file_size,
            purge_threshold: ReadableSize(target_file_size.0 * draw_size("purge_files", 1..=8).0),
            batch_compression_threshold: draw_size("compression_threshold", 64..=1 << 20),
            recovery_threads: options.draw_choice("recovery_threads", &[1, 2]),
            ..Config::default()
        };
        Ok(RaftLog {
            engine: Engine::open(config)?,
            producer_lock: Mutex::new(()),
            consumer_lock: Mutex::new(()),
        })
    }

    fn enqueue(&self, element: &[u8]) -> EngineResult {
        let (_guard, mut batch) = (self.producer_lock.lock()?, LogBatch::default());
        let last_index = self.engine.get_message(GROUP, LAST_INDEX_KEY)?;
        let mut last_index: UInt64Value = last_index.unwrap_or_default();
        last_index.value += 1;
        let entry = Any {
            type_url: last_index.value.to_string(),
            value: element.to_vec(),
            ..Any::default()
        };
        batch.add_entries::<Entries>(GROUP, &[entry])?;
        batch.put_message(GROUP, LAST_INDEX_KEY.to_vec(), &last_index)?;
        Ok(self.engine.write(&mut batch, true).map(drop)?)
    }

    fn dequeue(&self) -> EngineResult<Option<Vec<u8>>> {
        let (_guard, mut batch) = (self.consumer_lock.lock()?, LogBatch::default());
        let Some(index) = self.engine.first_index(GROUP) else {
            return Ok(None);
        };
        let entry = self.engine.get_entry::<Entries>(GROUP, index)?;
        batch.add_command(GROUP, Command::Compact { index: index + 1 });
        self.engine.write(&mut batch, true)?;
        Ok(Some(entry.expect("the first entry exists").value))
    }

    fn run_maintenance(&mut self) -> EngineResult {
        Ok(self.engine.purge_expired_files().map(drop)?)
    }
}

fn main() -> std::process::ExitCode {
    let test = Cluster::new().name("raft-engine").test_queue::<RaftLog>();
    engines_common::run_queue_cli::<RaftLog>(test)
}
