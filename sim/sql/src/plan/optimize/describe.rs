//! Describes a planned join in English, for the report of which plan a race assumed.

use super::Optimizer;
use crate::plan::{Access, Join, JoinKind, Path, Query, ScanOrder, Source, TableScan};

impl Optimizer<'_> {
    /// Returns `None` for a join that leaves the planner no choice.
    pub(super) fn describe_join(&self, join: &Join) -> Option<String> {
        match &join.sources[..] {
            [] => None,
            [only] if !matches!(only.access, Access::Table(_) | Access::Join(_)) => None,
            _ => Some(self.describe_sources(join)),
        }
    }

    fn describe_sources(&self, join: &Join) -> String {
        let mut description = String::new();
        for (index, source) in join.sources.iter().enumerate() {
            let method = if matches!(source.access, Access::Buffered(_)) {
                "hash"
            } else {
                "nested-loop"
            };
            let kind = match source.kind {
                JoinKind::Inner => "join",
                JoinKind::Left => "left join",
                JoinKind::Semi => "semi-join",
                JoinKind::Anti => "anti-join",
            };
            if index > 0 {
                description += &format!(", {method} {kind} with ");
            }
            description += &self.describe_access(source, index > 0);
        }
        description
    }

    fn describe_access(&self, source: &Source, is_inner: bool) -> String {
        match &source.access {
            Access::Table(scan) => describe_scan(scan),
            Access::Shared(index) => match &self.shared[*index] {
                shared if shared.is_with_query => "a WITH query".into(),
                shared if matches!(shared.query, Query::Values(_)) => "a VALUES list".into(),
                shared if is_inner && !shared.once => {
                    "a subquery that runs again for each row".into()
                }
                _ => "a subquery".into(),
            },
            Access::Series(..) => "generate_series".into(),
            Access::Unnest(_) => "unnest".into(),
            Access::AdvisoryLocks => "pg_locks".into(),
            Access::Join(join) => format!("({})", self.describe_sources(join)),
            Access::Buffered(buffered) if is_inner => self.describe_sources(&buffered.join),
            Access::Buffered(buffered) => format!(
                "the distinct rows of {}",
                self.describe_sources(&buffered.join)
            ),
        }
    }
}

fn describe_scan(scan: &TableScan) -> String {
    let table = &scan.table.name;
    match &scan.path {
        Path::Sequential => format!("sequential scan of {table}"),
        Path::Ctid(_) => format!("TID scan of {table}"),
        Path::Index(path) => {
            let kind = if path.order == ScanOrder::Heap {
                "bitmap"
            } else {
                "index"
            };
            format!(
                "{kind} scan of {table} using {}",
                scan.table.indexes[path.index].name
            )
        }
    }
}
