//! SurrealKV: an LSM tree on tokio, with a value log and snapshot isolation.

use engines_common::seedfall::Test;
use engines_common::seedfall::process::Cluster;
use engines_common::seedfall::process::engine::*;
use surrealkv::{Durability, Error, LSMIterator, Mode, Tree, TreeBuilder};
use tokio::runtime::Runtime;

struct SurrealKv {
    tree: Tree,
    runtime: Runtime,
}

impl Engine for SurrealKv {
    fn open(options: &mut Options) -> EngineResult<SurrealKv> {
        let mut tree_options = surrealkv::Options::new();
        tree_options.level0_max_files = options.draw_size("level0_max_files", 2..=4) as usize;
        tree_options.max_bytes_for_level = options.draw_size("level_size", 16 << 10..=1 << 20);
        // A commit must fit in a memtable, together with about 200 bytes for each of its entries.
        let min_size = options.get_max_commit_bytes() + (32 << 10);
        let memtable_size = options.draw_size("memtable_size", min_size..=4 * min_size);
        let builder = TreeBuilder::with_options(tree_options)
            .with_path("database".into())
            .with_max_memtable_size(memtable_size as usize)
            .with_block_size(options.draw_size("block_size", 256..=16 << 10) as usize)
            .with_enable_vlog(options.draw_flag("vlog"))
            .with_vlog_max_file_size(options.draw_size("vlog_file_size", 16 << 10..=1 << 20))
            .with_flush_on_close(options.draw_flag("flush_on_close"));
        let runtime = Runtime::new()?;
        let tree = runtime.block_on(async { builder.build() })?;
        Ok(SurrealKv { tree, runtime })
    }

    fn transact(&self, transaction: &mut EngineTransaction) -> EngineResult {
        let _context = self.runtime.enter();
        let mut handle = self
            .tree
            .begin_with_mode(match transaction.is_read_only() {
                true => Mode::ReadOnly,
                false => Mode::ReadWrite,
            })?;
        if transaction.is_synced() {
            handle.set_durability(Durability::Immediate);
        }
        transaction.run(|step, rows| {
            match step {
                Step::Get(key) => rows.push_found(key, handle.get(key)?),
                Step::Put(key, value) => handle.set(key, value)?,
                Step::Delete(key) => handle.delete(key)?,
                Step::Scan(start, end) => {
                    let mut cursor = handle.range(start, end)?;
                    cursor.seek_first()?;
                    while cursor.valid() {
                        rows.push(cursor.key().user_key(), cursor.value()?);
                        cursor.next()?;
                    }
                }
            }
            Ok(())
        })?;
        if transaction.is_read_only() {
            return Ok(());
        }
        match self.runtime.block_on(handle.commit()) {
            Err(Error::TransactionWriteConflict | Error::TransactionRetry) => {
                Err(EngineError::Aborted)
            }
            result => Ok(result?),
        }
    }

    fn close(self) -> EngineResult {
        let tree = self.tree;
        Ok(self.runtime.block_on(async move { tree.close().await })?)
    }
}

fn create_test() -> Test {
    (Cluster::new().name("surrealkv").test_engine::<SurrealKv>())
        .set("engine-isolation.level", "strong-snapshot-isolation")
}

fn main() -> std::process::ExitCode {
    engines_common::run_engine_cli::<SurrealKv>(create_test())
}
