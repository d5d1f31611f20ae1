//! sled as a queue: ascending ids are the keys, and consumers pop the first row.

use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;

struct SledQueue(sled::Db);

impl Queue for SledQueue {
    fn open(options: &mut Options) -> EngineResult<SledQueue> {
        let config = sled::Config::new()
            .path("database")
            .cache_capacity(options.draw_size("cache_capacity", 4 << 10..=16 << 20))
            .segment_size(options.draw_choice("segment_size", &[4 << 10, 32 << 10, 512 << 10]))
            .flush_every_ms(options.draw_choice("flush_every_ms", &[None, Some(500)]));
        Ok(SledQueue(config.open()?))
    }

    fn enqueue(&self, element: &[u8]) -> EngineResult {
        let id = self.0.generate_id()?;
        self.0.insert(id.to_be_bytes(), element)?;
        Ok(self.0.flush().map(drop)?)
    }

    fn dequeue(&self) -> EngineResult<Option<Vec<u8>>> {
        let row = self.0.pop_min()?;
        self.0.flush()?;
        Ok(row.map(|(_, element)| element.to_vec()))
    }
}

fn main() -> std::process::ExitCode {
    let test = Cluster::new().name("sled-queue").test_queue::<SledQueue>();
    engines_common::run_queue_cli::<SledQueue>(test)
}
