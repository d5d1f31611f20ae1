//! Dependencies as a graph in compressed rows, whose cycles are exactly the forbidden ones.
//!
//! Snapshot isolation allows a cycle with two anti-dependencies in a row. So for it a transaction is
//! two nodes, its snapshot and then its commit. An anti-dependency runs from a snapshot to a commit,
//! and every other dependency from a commit to a snapshot, which leaves no way to chain two.

use super::dependencies::{Dependencies, Dependency, Kind};
use super::transactions::NONE;

/// How many nodes a transaction is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Instant,
    SnapshotAndCommit,
}

#[derive(Clone, Copy)]
pub(super) struct Arc {
    pub to: u32,
    /// Its place among the edges, or none from a snapshot to its own commit.
    pub edge: u32,
}

pub(super) struct Graph {
    shape: Shape,
    transactions: u32,
    first_arc: Vec<u32>,
    arcs: Vec<Arc>,
}

/// Sorts items into numbered groups, in linear time. Returns where each group starts, and the items.
pub(super) fn group<T: Copy, I: Iterator<Item = (usize, T)>>(
    groups: usize,
    items: impl Fn() -> I,
) -> (Vec<u32>, Vec<T>) {
    let mut starts = vec![0_u32; groups + 2];
    items().for_each(|(group, _)| starts[group + 2] += 1);
    for group in 2..starts.len() {
        starts[group] += starts[group - 1];
    }
    let mut sorted = items().next().map_or(Vec::new(), |(_, first)| {
        vec![first; starts[groups + 1] as usize]
    });
    items().for_each(|(group, item)| {
        sorted[starts[group + 1] as usize] = item;
        starts[group + 1] += 1;
    });
    starts.pop();
    (starts, sorted)
}

impl Graph {
    /// The graph of some edges, which are among those of `all`.
    pub fn new(all: &Dependencies, edges: &[Dependency], shape: Shape) -> Graph {
        let transactions = all.history.all.len() as u32;
        let mut graph = Graph {
            shape,
            transactions,
            first_arc: Vec::new(),
            arcs: Vec::new(),
        };
        let split = if shape == Shape::Instant {
            0
        } else {
            transactions
        };
        let arcs = || {
            let inner = (0..split).map(|it| {
                (
                    graph.snapshot(it) as usize,
                    Arc {
                        to: graph.commit(it),
                        edge: NONE,
                    },
                )
            });
            inner.chain((0..).zip(edges).map(|(edge, dependency)| {
                let [from, to] = graph.ends(dependency);
                (from as usize, Arc { to, edge })
            }))
        };
        (graph.first_arc, graph.arcs) = group((all.nodes + split) as usize, arcs);
        graph
    }

    #[inline]
    pub fn snapshot(&self, node: u32) -> u32 {
        match self.shape {
            Shape::Instant => node,
            Shape::SnapshotAndCommit => node + node.min(self.transactions),
        }
    }

    #[inline]
    pub fn commit(&self, node: u32) -> u32 {
        self.snapshot(node)
            + u32::from(self.shape == Shape::SnapshotAndCommit && node < self.transactions)
    }

    #[inline]
    pub fn ends(&self, edge: &Dependency) -> [u32; 2] {
        match edge.kind {
            Kind::ReadWrite => [self.snapshot(edge.from), self.commit(edge.to)],
            _ => [self.commit(edge.from), self.snapshot(edge.to)],
        }
    }

    pub fn len(&self) -> usize {
        self.first_arc.len() - 1
    }

    #[inline]
    pub fn arcs(&self, node: u32) -> &[Arc] {
        &self.arcs
            [self.first_arc[node as usize] as usize..self.first_arc[node as usize + 1] as usize]
    }

    /// The nodes, each after all that lead to it, or none if there is a cycle. A node comes as soon
    /// as its number is reached and it is free, so neighbours in the history stay near each other.
    pub fn sorted(&self) -> Option<Vec<u32>> {
        let mut waiting = vec![0_u32; self.len()];
        self.arcs
            .iter()
            .for_each(|arc| waiting[arc.to as usize] += 1);
        let (mut order, mut done) = (Vec::with_capacity(self.len()), 0);
        let first_junction = self.snapshot(self.transactions);
        order.extend((first_junction..self.len() as u32).filter(|it| waiting[*it as usize] == 0));
        for node in 0..first_junction {
            if waiting[node as usize] == 0 {
                order.push(node);
            }
            while let Some(&free) = order.get(done) {
                done += 1;
                for arc in self.arcs(free) {
                    waiting[arc.to as usize] -= 1;
                    if waiting[arc.to as usize] == 0 && (arc.to <= node || arc.to >= first_junction)
                    {
                        order.push(arc.to);
                    }
                }
            }
        }
        waiting.iter().all(|count| *count == 0).then_some(order)
    }

    /// The strongly connected component of each node, by Tarjan's method with no recursion.
    pub fn components(&self) -> Vec<u32> {
        let (mut component, mut lowest) = (vec![NONE; self.len()], vec![0_u32; self.len()]);
        let (mut open, mut path, mut count) = (Vec::new(), Vec::new(), 0);
        for root in 0..self.len() as u32 {
            let mut entering = (lowest[root as usize] == 0).then_some(root);
            loop {
                if let Some(node) = entering.take() {
                    count += 1;
                    lowest[node as usize] = count;
                    open.push(node);
                    path.push((node, count, self.arcs(node)));
                }
                let Some((node, number, arcs)) = path.last_mut() else {
                    break;
                };
                let node = *node as usize;
                match arcs.first() {
                    Some(arc) if lowest[arc.to as usize] == 0 => entering = Some(arc.to),
                    Some(arc) => {
                        if component[arc.to as usize] == NONE {
                            lowest[node] = lowest[node].min(lowest[arc.to as usize]);
                        }
                        *arcs = &arcs[1..];
                    }
                    None => {
                        while lowest[node] == *number
                            && component[node] == NONE
                            && let Some(member) = open.pop()
                        {
                            component[member as usize] = node as u32;
                        }
                        path.pop();
                    }
                }
            }
        }
        component
    }
}
