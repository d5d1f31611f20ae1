//! The causal graph of a trace. An event is identified by its index.
//!
//! An event depends on its `cause` and, through its node's state, on the node's previous event.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

/// The length of an edge from an event to the input that its handler received.
const HANDLER_DISTANCE: u32 = 2;
/// From a received message to its sending, or from a finished sync to its start.
const MESSAGE_DISTANCE: u32 = 6;
/// From a timer to the handler that set it.
const TIMER_DISTANCE: u32 = 8;
/// From an event to the previous one on its node.
const PROGRAM_ORDER_DISTANCE: u32 = 1;
/// An effect of an anchor explains less than a cause, so an edge is this much longer forwards.
const FORWARD_FACTOR: u32 = 2;

pub struct CausalGraph<'a> {
    pub events: &'a [TraceEvent],
    causes: Vec<Option<usize>>,
    /// The events whose `cause` each event is.
    effects: Vec<Vec<usize>>,
    /// The neighbours of each event, with the length of the edge.
    edges: Vec<Vec<(usize, u32)>>,
}

impl<'a> CausalGraph<'a> {
    pub fn new(events: &'a [TraceEvent]) -> CausalGraph<'a> {
        let mut graph = CausalGraph {
            events,
            causes: Vec::new(),
            effects: vec![Vec::new(); events.len()],
            edges: vec![Vec::new(); events.len()],
        };
        let mut latest_by_node = BTreeMap::new();
        for (index, event) in events.iter().enumerate() {
            let find_index = |id| events[..index].binary_search_by_key(&id, |it| it.id).ok();
            let cause = event.cause.and_then(find_index);
            graph.causes.push(cause);
            if let Some(cause) = cause {
                graph.effects[cause].push(index);
                graph.add_cause_edge(index, cause);
            }
            // An idle timer changes no state that is worth a line.
            if let Some(node) = event.node
                && !matches!(event.kind, TraceEventKind::TimerFired { .. })
                && let Some(previous) = latest_by_node.insert(node, index)
            {
                graph.add_edge(index, previous, PROGRAM_ORDER_DISTANCE);
            }
        }
        graph
    }

    fn add_cause_edge(&mut self, index: usize, cause: usize) {
        use TraceEventKind::*;
        match self.events[index].kind {
            MessageReceived { .. } | SyncFinished { .. } => {
                self.add_edge(index, cause, MESSAGE_DISTANCE);
            }
            TimerFired { .. } => self.add_edge(index, cause, TIMER_DISTANCE),
            _ if matches!(self.events[cause].kind, TimerFired { .. }) => {
                self.add_edge(index, cause, HANDLER_DISTANCE);
            }
            // Program order leads forwards from the input, so a long handler is not one point.
            _ => self.edges[index].push((cause, HANDLER_DISTANCE)),
        }
    }

    fn add_edge(&mut self, later: usize, earlier: usize, distance: u32) {
        self.edges[later].push((earlier, distance));
        self.edges[earlier].push((later, distance * FORWARD_FACTOR));
    }

    /// Returns `None` if the event has no cause, or if that was not kept.
    pub fn get_cause(&self, index: usize) -> Option<usize> {
        self.causes[index]
    }

    /// Iterates over the event's cause, the cause of that, and so on.
    pub fn iter_ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.causes[index], |it| self.causes[*it])
    }

    /// Returns the sending of the message whose handler produced the event, if one did.
    pub fn find_causing_send(&self, index: usize) -> Option<usize> {
        let arrival = self.get_cause(index)?;
        let is_arrival = matches!(
            self.events[arrival].kind,
            TraceEventKind::MessageReceived { .. }
        );
        self.get_cause(arrival).filter(|_| is_arrival)
    }

    pub fn get_effects(&self, index: usize) -> &[usize] {
        &self.effects[index]
    }

    /// Returns each event's shortest distance from `sources`, each of which has an initial distance.
    pub fn compute_distances(&self, sources: impl Iterator<Item = (usize, u32)>) -> Vec<u32> {
        let mut distances = vec![u32::MAX; self.events.len()];
        let mut queue = BinaryHeap::from_iter(sources.map(|(index, it)| Reverse((it, index))));
        while let Some(Reverse((distance, index))) = queue.pop() {
            if distance < distances[index] {
                distances[index] = distance;
                let edges = self.edges[index].iter();
                queue.extend(edges.map(|(next, length)| Reverse((distance + length, *next))));
            }
        }
        distances
    }
}
