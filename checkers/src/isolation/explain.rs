//! A cycle in words: its names, and a reason for each edge.

use super::cycles::{Class, Cycle};
use super::dependencies::{Dependencies, Dependency, Kind};
use super::graph::{Graph, Shape};
use super::inference::{Cause, Causes};
use super::paths::{Paths, without_junctions};
use super::transactions::{Datatype, NONE};
use crate::finding::quote;
use crate::{Anomaly, Edge};

/// The arcs that may be visited to find the paths behind inferred orders, beyond a few whole passes.
const SPARE_STEPS: usize = 1_000_000;

pub(super) struct Explainer<'a> {
    all: &'a Dependencies<'a>,
    causes: &'a Causes,
    shape: Shape,
    paths: Option<Paths<'a>>,
}

fn label(kind: Kind) -> &'static str {
    match kind {
        Kind::WriteWrite => "ww",
        Kind::WriteRead => "wr",
        Kind::ReadWrite => "rw",
        Kind::Process => "process",
        Kind::RealTime => "realtime",
    }
}

impl<'a> Explainer<'a> {
    pub fn new(all: &'a Dependencies, causes: &'a Causes, shape: Shape) -> Explainer<'a> {
        Explainer {
            all,
            causes,
            shape,
            paths: None,
        }
    }

    pub fn anomaly(&mut self, cycle: &Cycle) -> Anomaly {
        let (history, (time, class)) = (self.all.history, cycle.name());
        let (formal, everyday) = match class {
            Class::G0 => ("G0", "write cycle"),
            Class::G1c => ("G1c", "circular information flow"),
            Class::Single if time.is_some() => ("G-single", "stale read"),
            Class::Single => ("G-single", "read skew"),
            Class::Nonadjacent => ("G-nonadjacent", "long fork"),
            Class::G2 => ("G2-item", "write skew"),
        };
        let kind = time.map_or(formal.to_owned(), |time| {
            format!("{formal}-{}", label(time))
        });
        let summary = format!(
            "{kind}, {everyday}: {} transactions must each come before the next, in a circle",
            cycle.0.len()
        );
        let forcing = cycle
            .0
            .iter()
            .filter_map(|edge| self.causes.get(&edge.versions))
            .map(|cause| cause.reader);
        let cited = cycle
            .0
            .iter()
            .map(|edge| edge.from)
            .chain(forcing.filter(|reader| *reader != NONE));
        let anomaly = Anomaly::new(kind, summary, cited.map(|it| history.id(it)));
        let edge = |edge: &Dependency| Edge {
            from: history.id(edge.from),
            to: history.id(edge.to),
            kind: label(edge.kind),
            reason: self.reason(edge),
        };
        Anomaly {
            edges: cycle.0.iter().map(edge).collect(),
            ..anomaly
        }
    }

    fn reason(&mut self, edge: &Dependency) -> String {
        let history = self.all.history;
        let (from, to, [first, second]) =
            (history.id(edge.from), history.id(edge.to), edge.versions);
        match edge.kind {
            Kind::Process => return format!("one process ran op {from} and then op {to}"),
            Kind::RealTime => return format!("op {from} ended before op {to} began"),
            _ => {}
        }
        let (key, later) = (
            history.key_name(history.version(second).key),
            history.value(second),
        );
        let (wrote, up_to, nothing) = match history.datatype {
            Datatype::List => ("appended", "up to", "as empty"),
            Datatype::Register => ("wrote", "as", "as nil"),
        };
        let fact = match (edge.kind, first) {
            (Kind::WriteRead, _) => {
                return format!("op {to} read {key} {up_to} {later}, which op {from} {wrote}");
            }
            (_, NONE) => {
                return format!("op {from} read {key} {nothing}, before op {to} {wrote} {later}");
            }
            (Kind::WriteWrite, _) => format!(
                "op {from} {wrote} {} to {key} before op {to} {wrote} {later}",
                history.value(first)
            ),
            _ => format!(
                "op {from} read {key} {up_to} {}, before op {to} {wrote} {later}",
                history.value(first)
            ),
        };
        let key = &history.keys[history.version(second).key as usize];
        match self.causes.get(&edge.versions) {
            Some(cause) => format!("{fact} ({})", self.proof(edge.versions, *cause)),
            None if edge.kind == Kind::ReadWrite => fact,
            None if history.seen(&key.longest).contains(&second) => format!(
                "{fact} (op {} read them in that order)",
                history.id(key.longest_reader)
            ),
            None => format!(
                "{fact} (op {} read only the first)",
                history.id(key.longest_reader)
            ),
        }
    }

    /// The path that forced one version before another.
    fn proof(&mut self, versions: [u32; 2], cause: Cause) -> String {
        let (all, history) = (self.all, self.all.history);
        let paths = self.paths.get_or_insert_with(|| {
            let graph = Graph::new(all, &all.edges, self.shape);
            let everywhere = vec![0; graph.len()];
            Paths::new(all, &all.edges, graph, everywhere)
        });
        let [first, second] = versions.map(|it| history.version(it).writer);
        let [earlier, later] = versions.map(|it| history.value(it));
        let (ends, last, ending) = match cause.reader {
            NONE => (
                [paths.graph.snapshot(first), paths.graph.commit(second)],
                second,
                String::new(),
            ),
            reader => (
                [paths.graph.commit(first), paths.graph.snapshot(reader)],
                reader,
                format!(", which read {later}"),
            ),
        };
        let is_affordable = paths.steps < SPARE_STEPS + 8 * all.edges.len();
        let path = is_affordable
            .then(|| paths.shortest(ends, u32::MAX, cause.edges as usize))
            .flatten();
        let steps = path.map_or(format!(" leads to op {}", history.id(last)), |path| {
            let step =
                |edge: Dependency| format!(" -{}-> op {}", label(edge.kind), history.id(edge.to));
            quote(
                without_junctions(all, path)
                    .into_iter()
                    .map(step)
                    .collect::<String>(),
            )
        });
        format!(
            "{earlier} is older: op {}{steps}{ending}",
            history.id(first)
        )
    }
}
