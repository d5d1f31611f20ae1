//! atomicwrites: a queue that is one file of length-prefixed elements, replaced on every change.

use std::io::{ErrorKind, Write};
use std::sync::Mutex;

use atomicwrites::{AllowOverwrite, AtomicFile};
use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;

const PATH: &str = "./queue";
/// Every version of the file begins with this, so none is empty.
const HEADER: &[u8] = b"queue";

struct ReplacedFile(Mutex<AtomicFile>);

/// Returns the contents of the file after its header.
fn read_elements() -> EngineResult<Vec<u8>> {
    let bytes = match std::fs::read(PATH) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        result => result?,
    };
    match bytes.strip_prefix(HEADER) {
        Some(elements) => Ok(elements.to_vec()),
        None if bytes.is_empty() => Err(EngineError::Failed("the file is empty".into())),
        None => Err(EngineError::Failed("the file has no header".into())),
    }
}

impl Queue for ReplacedFile {
    fn open(_: &mut Options) -> EngineResult<ReplacedFile> {
        read_elements()?;
        Ok(ReplacedFile(AtomicFile::new(PATH, AllowOverwrite).into()))
    }

    fn enqueue(&self, element: &[u8]) -> EngineResult {
        let file = self.0.lock()?;
        let length = element.len().to_le_bytes();
        let bytes = [HEADER, &read_elements()?, &length, element].concat();
        Ok(file.write(|out| out.write_all(&bytes))?)
    }

    fn dequeue(&self) -> EngineResult<Option<Vec<u8>>> {
        let (file, elements) = (self.0.lock()?, read_elements()?);
        let Some((length, rest)) = elements.split_first_chunk() else {
            return Ok(None);
        };
        let (element, rest) = rest.split_at(usize::from_le_bytes(*length).min(rest.len()));
        file.write(|out| out.write_all(&[HEADER, rest].concat()))?;
        Ok(Some(element.to_vec()))
    }
}

fn main() -> std::process::ExitCode {
    let test = Cluster::new()
        .name("atomicwrites")
        .test_queue::<ReplacedFile>();
    engines_common::run_queue_cli::<ReplacedFile>(test)
}
