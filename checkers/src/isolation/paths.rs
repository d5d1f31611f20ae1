//! Shortest paths between transactions. Passing a junction adds nothing to a path's length.

use std::collections::VecDeque;

use super::dependencies::{Dependencies, Dependency};
use super::graph::Graph;
use super::transactions::NONE;

/// How a search reached a node.
#[derive(Clone, Copy, Default)]
struct Mark {
    search: u32,
    length: u32,
    from: u32,
    edge: u32,
}

/// Searches of one graph, each of which costs only what it visits.
pub(super) struct Paths<'a> {
    all: &'a Dependencies<'a>,
    edges: &'a [Dependency],
    pub graph: Graph,
    /// A search keeps to the nodes with the same number here as its goal.
    regions: Vec<u32>,
    marks: Vec<Mark>,
    search: u32,
    /// The arcs visited so far.
    pub steps: usize,
}

impl<'a> Paths<'a> {
    pub fn new(
        all: &'a Dependencies,
        edges: &'a [Dependency],
        graph: Graph,
        regions: Vec<u32>,
    ) -> Paths<'a> {
        let marks = vec![Mark::default(); graph.len()];
        Paths {
            all,
            edges,
            graph,
            regions,
            marks,
            search: 0,
            steps: 0,
        }
    }

    /// The shortest path between two nodes, if one of at most `longest` steps is made of the first
    /// `usable` edges.
    pub fn shortest(
        &mut self,
        [origin, goal]: [u32; 2],
        longest: u32,
        usable: usize,
    ) -> Option<Vec<Dependency>> {
        self.search += 1;
        self.marks[origin as usize] = Mark {
            search: self.search,
            length: 0,
            from: NONE,
            edge: NONE,
        };
        let (mut queue, mut node) = (VecDeque::new(), origin);
        while node != goal {
            let before = self.marks[node as usize].length;
            let arcs = self.graph.arcs(node).iter();
            for arc in arcs.filter(|arc| arc.edge == NONE || (arc.edge as usize) < usable) {
                self.steps += 1;
                let edge = self.edges.get(arc.edge as usize);
                let is_step = edge.is_some_and(|edge| !self.all.is_junction(edge.from));
                let (length, mark) = (
                    before + u32::from(is_step),
                    &mut self.marks[arc.to as usize],
                );
                let is_better = mark.search != self.search || length < mark.length;
                if is_better
                    && length <= longest
                    && self.regions[arc.to as usize] == self.regions[goal as usize]
                {
                    *mark = Mark {
                        search: self.search,
                        length,
                        from: node,
                        edge: arc.edge,
                    };
                    match is_step {
                        true => queue.push_back(arc.to),
                        false => queue.push_front(arc.to),
                    }
                }
            }
            node = queue.pop_front()?;
        }
        let back = std::iter::successors(self.marks.get(goal as usize), |mark| {
            self.marks.get(mark.from as usize)
        });
        let mut path: Vec<_> = back
            .filter_map(|mark| self.edges.get(mark.edge as usize).copied())
            .collect();
        path.reverse();
        Some(path)
    }
}

/// Joins the edges of a path that meet at junctions.
pub(super) fn without_junctions(
    all: &Dependencies,
    path: impl IntoIterator<Item = Dependency>,
) -> Vec<Dependency> {
    let mut edges: Vec<Dependency> = Vec::new();
    for edge in path {
        match edges.last_mut().filter(|_| all.is_junction(edge.from)) {
            Some(last) => (last.to, last.versions[1]) = (edge.to, edge.versions[1]),
            None => edges.push(edge),
        }
    }
    edges
}
