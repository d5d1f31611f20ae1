//! persy: an index in one journaled file. Its transactions are read committed, so writers use blind
//! batches and readers use snapshots.

use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;
use persy::{ByteVec, Config, Persy, ValueMode};

const INDEX: &str = "rows";

struct PersyIndex(Persy);

impl Engine for PersyIndex {
    const REPLACES_FILES: bool = false;

    fn open(options: &mut Options) -> EngineResult<PersyIndex> {
        let mut config = Config::new();
        config.change_cache_size(options.draw_size("cache_size", 64 << 10..=16 << 20));
        let persy = Persy::open_or_create_with("database", config, |_| Ok(()))?;
        if !persy.exists_index(INDEX)? {
            let mut writer = persy.begin()?;
            writer.create_index::<ByteVec, ByteVec>(INDEX, ValueMode::Replace)?;
            writer.commit()?;
        }
        Ok(PersyIndex(persy))
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        if transaction.is_read_only() {
            let snapshot = self.0.snapshot()?;
            return transaction.run(|step, rows| {
                if let Step::Get(key) = step {
                    let value: Option<ByteVec> = snapshot.one(INDEX, &ByteVec::from(key))?;
                    rows.push_found(key, value.as_deref());
                } else if let Step::Scan(start, end) = step {
                    for (key, values) in
                        snapshot.range(INDEX, ByteVec::from(start)..ByteVec::from(end))?
                    {
                        values.for_each(|value: ByteVec| rows.push(&*key, &*value));
                    }
                }
                Ok(())
            });
        }
        let mut writer = self.0.begin()?;
        transaction.run(|step, _| match step {
            Step::Put(key, value) => {
                Ok(writer.put(INDEX, ByteVec::from(key), ByteVec::from(value))?)
            }
            Step::Delete(key) => Ok(writer.remove(INDEX, ByteVec::from(key), None::<ByteVec>)?),
            _ => unreachable!("a blind batch has no {step:?}"),
        })?;
        Ok(writer.commit()?)
    }
}

fn main() -> std::process::ExitCode {
    let test = Cluster::new().name("persy").test_engine::<PersyIndex>();
    engines_common::run_engine_cli::<PersyIndex>(test.set("workload.transactions", false))
}
