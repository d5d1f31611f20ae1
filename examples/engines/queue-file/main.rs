//! queue-file: a ring buffer in one file, which syncs every write.

use std::sync::Mutex;

use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;
use queue_file::QueueFile;

struct RingBuffer(Mutex<QueueFile>);

impl Queue for RingBuffer {
    fn open(options: &mut Options) -> EngineResult<RingBuffer> {
        let mut file = match options.draw_choice("legacy_format", &[false, false, true]) {
            true => QueueFile::open_legacy("queue")?,
            false => QueueFile::open("queue")?,
        };
        file.set_sync_writes(true);
        file.set_overwrite_on_remove(options.draw_flag("overwrite_on_remove"));
        Ok(RingBuffer(Mutex::new(file)))
    }

    fn enqueue(&self, element: &[u8]) -> EngineResult {
        Ok(self.0.lock()?.add(element)?)
    }

    fn dequeue(&self) -> EngineResult<Option<Vec<u8>>> {
        let mut file = self.0.lock()?;
        let Some(element) = file.peek()? else {
            return Ok(None);
        };
        file.remove()?;
        Ok(Some(element.to_vec()))
    }
}

fn main() -> std::process::ExitCode {
    let test = Cluster::new().name("queue-file").test_queue::<RingBuffer>();
    engines_common::run_queue_cli::<RingBuffer>(test)
}
