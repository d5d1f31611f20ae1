//! jammdb: a copy-on-write B-tree in one mapped file, with one writer at a time.

use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;
use jammdb::{DB, Error, OpenOptions};

struct Jammdb(DB);

impl Engine for Jammdb {
    const REPLACES_FILES: bool = false;

    fn open(options: &mut Options) -> EngineResult<Jammdb> {
        let builder = OpenOptions::new()
            .pagesize(options.draw_choice("pagesize", &[1024, 4096]))
            .num_pages(options.draw_size("num_pages", 32..=1024) as usize);
        Ok(Jammdb(builder.open("database")?))
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        let is_writer = !transaction.is_read_only();
        let inner = self.0.tx(is_writer)?;
        let bucket = match inner.get_bucket("rows") {
            Err(Error::BucketMissing) if is_writer => inner.create_bucket("rows")?,
            Err(Error::BucketMissing) => return transaction.run(|_, _| Ok(())),
            result => result?,
        };
        transaction.run(|step, rows| {
            match step {
                Step::Get(key) => {
                    (bucket.get_kv(key).iter()).for_each(|it| rows.push(key, it.value()))
                }
                Step::Scan(start, end) => (bucket.range(start..end))
                    .for_each(|row| rows.push(row.kv().key(), row.kv().value())),
                Step::Put(key, value) => drop(bucket.put(key.to_vec(), value.to_vec())?),
                Step::Delete(key) => match bucket.delete(key) {
                    Ok(_) | Err(Error::KeyValueMissing) => {}
                    Err(error) => return Err(error.into()),
                },
            }
            Ok(())
        })?;
        drop(bucket);
        if is_writer {
            inner.commit()?;
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    let test = Cluster::new().name("jammdb").test_engine::<Jammdb>();
    engines_common::run_engine_cli::<Jammdb>(test)
}
