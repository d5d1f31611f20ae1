//! Short cycles of each kind, in a graph that is known to have one.
//!
//! Each search stays inside one strongly connected component and starts from an edge that is on a
//! cycle, so the first always succeeds. Later ones look for a shorter witness, and together they
//! take time linear in the graph.

use rustc_hash::FxHashMap;

use super::dependencies::{Dependencies, Dependency, Kind};
use super::graph::{Graph, Shape};
use super::paths::{Paths, without_junctions};
use super::{Base, Level};

/// The arcs that the searches of one graph may visit, beyond twice its size.
const SPARE_STEPS: usize = 100_000;

/// Transactions that each precede the next, with no junctions.
pub(super) struct Cycle(pub Vec<Dependency>);

/// Adya's classes, the gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    G0,
    G1c,
    Single,
    Nonadjacent,
    G2,
}

impl Cycle {
    /// The kind of time that it needs, if any, and its class.
    pub fn name(&self) -> (Option<Kind>, Class) {
        let kinds = || self.0.iter().map(|edge| edge.kind);
        let mut neighbours = kinds().zip(kinds().cycle().skip(1));
        let class = match kinds().filter(|kind| *kind == Kind::ReadWrite).count() {
            0 if kinds().any(|kind| kind == Kind::WriteRead) => Class::G1c,
            0 => Class::G0,
            1 => Class::Single,
            _ if neighbours.any(|pair| pair == (Kind::ReadWrite, Kind::ReadWrite)) => Class::G2,
            _ => Class::Nonadjacent,
        };
        (kinds().filter(|kind| *kind >= Kind::Process).max(), class)
    }

    /// A walk may pass a transaction twice, at its commit and at its snapshot. One of the two loops
    /// that this makes is forbidden too.
    fn simple(edges: Vec<Dependency>) -> Cycle {
        let (mut kept, mut places) = (Vec::<Dependency>::new(), FxHashMap::default());
        for edge in edges {
            if let Some(&place) = places.get(&edge.from) {
                let ends = [kept[place as usize], kept[kept.len() - 1]];
                if ends.iter().any(|it| it.kind != Kind::ReadWrite) {
                    return Cycle(kept.split_off(place as usize));
                }
                kept.drain(place as usize..)
                    .for_each(|it| _ = places.remove(&it.from));
            }
            places.insert(edge.from, kept.len() as u32);
            kept.push(edge);
        }
        Cycle(kept)
    }
}

/// The shortest cycle found of each name: those that need no time first, then the gravest.
pub(super) fn find(all: &Dependencies, level: Level) -> Vec<Cycle> {
    let whole = Graph::new(all, &all.edges, Shape::Instant);
    let core = cyclic(&whole, &whole.components(), &all.edges);
    drop(whole);
    let searches = [
        (Base::ReadUncommitted, Kind::WriteWrite, Shape::Instant),
        (Base::ReadCommitted, Kind::WriteRead, Shape::Instant),
        (
            Base::SnapshotIsolation,
            Kind::ReadWrite,
            Shape::SnapshotAndCommit,
        ),
        (Base::RepeatableRead, Kind::ReadWrite, Shape::Instant),
    ];
    let mut found = Vec::new();
    for (_, data, shape) in searches
        .into_iter()
        .filter(|(base, ..)| level.base >= *base)
    {
        for time in [None, Some(Kind::Process), Some(Kind::RealTime)] {
            let is_allowed = |edge: &&Dependency| {
                edge.kind <= data || (edge.kind >= Kind::Process && Some(edge.kind) <= time)
            };
            let edges: Vec<_> = core.iter().filter(is_allowed).copied().collect();
            let has = |kind| edges.iter().any(|edge| edge.kind == kind);
            if has(data) && time.is_none_or(has) && search(all, &edges, shape, data, &mut found) {
                break;
            }
        }
    }
    found.sort_by_cached_key(|cycle| (cycle.name(), cycle.0.len()));
    found.dedup_by_key(|cycle| cycle.name());
    found
}

/// The edges that lie on a cycle.
fn cyclic(graph: &Graph, components: &[u32], edges: &[Dependency]) -> Vec<Dependency> {
    let is_inside = |edge: &&Dependency| {
        let [from, to] = graph.ends(edge);
        components[from as usize] == components[to as usize]
    };
    edges.iter().filter(is_inside).copied().collect()
}

/// Adds short cycles through an edge of this kind, and says whether there are any.
fn search(
    all: &Dependencies,
    edges: &[Dependency],
    shape: Shape,
    kind: Kind,
    found: &mut Vec<Cycle>,
) -> bool {
    let graph = Graph::new(all, edges, shape);
    let components = graph.components();
    let mut starts = cyclic(&graph, &components, edges);
    starts.retain(|edge| edge.kind == kind && !all.is_junction(edge.from));
    // An edge that points far back in time is the likeliest to be the wrong one.
    let interval = |node: u32| all.history.all.get(node as usize).map(|it| it.interval);
    starts.sort_by_cached_key(|edge| {
        let ends = interval(edge.from).zip(interval(edge.to));
        ends.map_or(0, |(from, to)| {
            i128::from(to.completed) - i128::from(from.invoked)
        })
    });
    let mut paths = Paths::new(all, edges, graph, components);
    let mut shortest = u32::MAX;
    for start in &starts {
        let [goal, origin] = paths.graph.ends(start);
        if let Some(back) = paths.shortest([origin, goal], shortest - 1, edges.len()) {
            let cycle = Cycle::simple(without_junctions(all, [*start].into_iter().chain(back)));
            shortest = shortest.min(cycle.0.len() as u32);
            found.push(cycle);
        }
        if paths.steps > SPARE_STEPS + 2 * edges.len() {
            break;
        }
    }
    !starts.is_empty()
}
