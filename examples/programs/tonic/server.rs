//! A gRPC service that appends entries to a file. It does not know that it is simulated.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::transport::Server;
use tonic::{Request, Response, Status};

use crate::protocol::log_server::{Log, LogServer};
use crate::protocol::{Entry, ReadRequest};

/// A value and its complement, which shows whether the record was written in full.
type Record = [[u8; 8]; 2];

fn encode_record(value: u64) -> Record {
    [value, !value].map(u64::to_le_bytes)
}

struct LogFile {
    file: File,
    values: Vec<u64>,
}

impl LogFile {
    /// Recovers the records up to the first invalid one.
    fn open() -> io::Result<LogFile> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let mut file = options.open("log")?;
        file.sync_all()?;
        File::open(".")?.sync_all()?;
        let (mut values, mut record) = (Vec::new(), Record::default());
        while file.read_exact(record.as_flattened_mut()).is_ok()
            && let value = u64::from_le_bytes(record[0])
            && record == encode_record(value)
        {
            values.push(value);
        }
        Ok(LogFile { file, values })
    }

    /// Appends `value` unless the log has it, so that a client may retry.
    fn append(&mut self, value: u64) -> io::Result<()> {
        if !self.values.contains(&value) {
            let offset = (self.values.len() * size_of::<Record>()) as u64;
            (self.file).write_all_at(encode_record(value).as_flattened(), offset)?;
            self.file.sync_data()?;
            self.values.push(value);
        }
        Ok(())
    }
}

struct LogService(Mutex<LogFile>);

#[tonic::async_trait]
impl Log for LogService {
    type ReadStream = BoxStream<'static, Result<Entry, Status>>;

    async fn append(&self, request: Request<Entry>) -> Result<Response<Entry>, Status> {
        let entry = request.into_inner();
        tokio::task::block_in_place(|| self.0.lock().unwrap().append(entry.value))?;
        Ok(Response::new(entry))
    }

    async fn read(&self, _: Request<ReadRequest>) -> Result<Response<Self::ReadStream>, Status> {
        let values = self.0.lock().unwrap().values.clone();
        let entries = stream::iter(values).map(|value| Ok(Entry { value }));
        Ok(Response::new(entries.boxed()))
    }
}

#[tokio::main]
pub async fn main() {
    let service = LogServer::new(LogService(Mutex::new(LogFile::open().unwrap())));
    let router = Server::builder().add_service(service);
    router.serve("[::]:50051".parse().unwrap()).await.unwrap();
}
