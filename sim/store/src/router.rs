//! Client-side routing of requests to the leaders of the ranges and of the timestamp oracle.
//!
//! The router caches each range's descriptor and each group's members and leader. Any of them may
//! be stale:
//!
//! - A follower redirects the client to its leader.
//! - A leader rejects a request from before a split, and returns the new descriptor. Ranges only
//!   shrink, so a cached span always covers the true one.
//! - When no cached member knows a leader, the router asks every server where the group is.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::NodeId;
use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::replication::{Group, TimestampReceived, TimestampRequested};
use seedfall_kernel::{Instant, Io, WallTime};

use crate::config::Config;
use crate::layout::{Descriptor, ORACLE};
use crate::machine::{Span, StateMachine};
use crate::message::{Message, Operation, Packet, Reply, Request};
use crate::oracle_clock::OracleClock;
use crate::{Command, Data, Response};

const INITIAL_BACKOFF: Duration = Duration::from_millis(4);
/// The number of failed attempts that are retried without a delay.
const IMMEDIATE_RETRY_COUNT: u32 = 2;
/// After a timeout, followers may relay this client's requests for this many request timeouts.
const RELAY_TIMEOUT_COUNT: u32 = 6;

/// Why a call has no response. In both cases a copy of the command may have been applied, or may
/// be applied later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallError {
    /// The command's keys lie in more than one range. [`Router::get_range_span`] now knows the boundary.
    Straddles,
    /// No leader responded within `call_timeout`.
    Unavailable,
}

/// Routes commands, follows redirects and retries with backoff. Cloning is cheap.
#[derive(Clone)]
pub(crate) struct Router(Rc<RouterState>);

struct RouterState {
    io: Io<Message>,
    config: Rc<Config>,
    /// Sorted by start key, and covering every key.
    ranges: RefCell<Vec<(Group, Descriptor)>>,
    /// Indexed by group.
    routes: RefCell<Vec<Route>>,
    /// Until this instant, requests ask followers to relay them to the leader.
    relay_deadline: Cell<Instant>,
    next_ticket: Cell<u32>,
    /// Based on the reading that came with the last timestamp.
    oracle_clock: Cell<OracleClock>,
}

/// The cached location of one group.
#[derive(Clone, Default)]
struct Route {
    /// The server that receives the next request.
    target: u16,
    /// The servers believed to hold a replica.
    members: Rc<[u16]>,
    /// The number of attempts that found no leader since the last lookup.
    miss_count: usize,
    /// When the last lookup was sent, if it is unanswered.
    lookup_start: Option<Instant>,
}

impl Route {
    /// A route whose first target is the first of `members`.
    fn new(members: Rc<[u16]>) -> Route {
        Route {
            target: members[0],
            members,
            ..Route::default()
        }
    }

    fn advance_target(&mut self) {
        let index = self.members.iter().position(|it| *it == self.target);
        self.target = self.members[index.map_or(0, |index| (index + 1) % self.members.len())];
        self.miss_count += 1;
    }
}

impl Router {
    pub fn new(io: Io<Message>, config: Rc<Config>) -> Router {
        let layout = &config.layout;
        let mut routes = vec![Route::default(); layout.max_group_count()];
        for (index, (group, _)) in layout.initial_groups().enumerate() {
            let members = layout.initial_voters(index).map(|voter| voter.server);
            routes[group.0 as usize] = Route::new(members.collect());
        }
        let state = Rc::new(RouterState {
            ranges: RefCell::new(layout.initial_ranges().collect()),
            routes: RefCell::new(routes),
            relay_deadline: Cell::new(io.now()),
            next_ticket: Cell::new(0),
            oracle_clock: Cell::new(OracleClock::new(WallTime(0), io.now())),
            io,
            config,
        });
        if state.config.layout.has_spare_stores() {
            state.io.spawn(Rc::clone(&state).receive_locations());
        }
        Router(state)
    }

    /// The client's handle to its tasks, clocks and network.
    pub fn io(&self) -> &Io<Message> {
        &self.0.io
    }

    /// The cached span of the range that holds `key`.
    pub fn get_range_span(&self, key: Key) -> Span {
        self.0.find_range(key).1.span
    }

    /// Runs `command` on the range that holds its keys.
    pub async fn call(&self, command: &Command) -> Result<Response, CallError> {
        match self.0.call_leader(Some(command)).await? {
            Reply::Response(response) => Ok(response),
            other => unreachable!("unexpected reply to a command: {other:?}"),
        }
    }

    /// Fetches a timestamp greater than every one that was issued before this call.
    pub async fn fetch_timestamp(&self) -> Result<Timestamp, CallError> {
        let (state, io) = (&self.0, self.io());
        let ticket = state.next_ticket.get();
        state.next_ticket.set(ticket.wrapping_add(1));
        io.observe(TimestampRequested { request_id: ticket });
        match state.call_leader(None).await? {
            Reply::Timestamp(timestamp, time, _) => {
                io.observe(TimestampReceived {
                    request_id: ticket,
                    timestamp,
                });
                state.oracle_clock.set(OracleClock::new(time, io.now()));
                Ok(timestamp)
            }
            other => unreachable!("unexpected reply from the oracle: {other:?}"),
        }
    }

    /// Estimates the oracle's current time from the last timestamp fetched, without a request.
    pub fn estimate_oracle_time(&self) -> WallTime {
        self.0.oracle_clock.get().estimate_time(self.io().now())
    }
}

impl RouterState {
    /// Retries until a leader runs `command` or, if it is `None`, the oracle issues a timestamp.
    async fn call_leader(&self, command: Option<&Command>) -> Result<Reply, CallError> {
        let start = self.io.now();
        let (mut now, mut failure_count) = (start, 0);
        loop {
            let (group, epoch) = self.find_group(command)?;
            let server = self.routes.borrow()[group.0 as usize].target;
            let request = Message(Packet::Request(Request {
                group,
                epoch,
                should_relay: self.should_relay(now),
                operation: command
                    .cloned()
                    .map_or(Operation::GetTimestamp(None), Operation::Command),
            }));
            let (to, timeout) = (NodeId::server(server), self.config.request_timeout);
            let leader_hint = match self.io.call(to, request, timeout).await {
                Some(Message(Packet::Reply(Reply::NotLeader(leader_hint)))) => {
                    self.io.probe("request-redirected");
                    leader_hint
                }
                Some(Message(Packet::Reply(Reply::StaleEpoch(descriptor)))) => {
                    self.update_descriptor(group, descriptor, server);
                    continue;
                }
                Some(Message(Packet::Reply(reply))) => return Ok(reply),
                _ => {
                    self.io.probe("request-timed-out");
                    let deadline = self.io.now() + timeout * RELAY_TIMEOUT_COUNT;
                    self.relay_deadline.set(deadline);
                    None
                }
            };
            self.update_target(group, server, leader_hint);
            failure_count += 1;
            // Each redirect leads to the leader of a later term, so following it at once cannot spin.
            if leader_hint.is_none() || self.io.mutated("redirect-followed-after-backoff") {
                self.back_off(failure_count).await;
            }
            now = self.io.now();
            // However short `call_timeout` is, the first redirect is followed.
            if failure_count > 1 && now - start >= self.config.call_timeout {
                self.io.probe("call-abandoned");
                return Err(CallError::Unavailable);
            }
        }
    }

    /// A leader that is partitioned from clients only stays leader, and its followers keep
    /// redirecting to it.
    fn should_relay(&self, now: Instant) -> bool {
        now < self.relay_deadline.get() && !self.io.mutated("unreachable-leader-never-bypassed")
    }

    /// Returns the group that serves `command`, and its cached epoch.
    fn find_group(&self, command: Option<&Command>) -> Result<(Group, u32), CallError> {
        let Some(command) = command else {
            return Ok((ORACLE, 0));
        };
        let keys = Data::span(command);
        match self.find_range(keys.start) {
            (group, range) if range.span.covers(keys) => Ok((group, range.epoch)),
            _ => Err(CallError::Straddles),
        }
    }

    fn find_range(&self, key: Key) -> (Group, Descriptor) {
        let ranges = self.ranges.borrow();
        ranges[find_range_index(&ranges, key)]
    }

    /// Chooses the next target after `failed_server` did not serve `group`.
    #[cold]
    fn update_target(&self, group: Group, failed_server: u16, leader_hint: Option<u16>) {
        let route = &mut self.routes.borrow_mut()[group.0 as usize];
        if leader_hint.is_none() {
            self.io.probe("leader-not-found");
        }
        // A concurrent call may have changed the target already.
        if route.target != failed_server {
            return;
        }
        match leader_hint {
            Some(leader) => route.target = leader,
            None => route.advance_target(),
        }
        if route.miss_count >= route.members.len() {
            self.start_lookup(group, route);
        }
    }

    /// Asks every server for the location of `group`, at most once per election timeout while
    /// there is no reply. The call does not wait: it keeps trying the cached members.
    fn start_lookup(&self, group: Group, route: &mut Route) {
        let (now, config) = (self.io.now(), &self.config);
        let is_pending = |start| now - start < config.raft.election_timeout;
        if !config.layout.has_spare_stores()
            || route.lookup_start.is_some_and(is_pending)
            || self.io.mutated("moved-group-never-located")
        {
            return;
        }
        self.io.probe("group-lookup-sent");
        (route.miss_count, route.lookup_start) = (0, Some(now));
        for server in config.layout.iter_stores() {
            self.io.send(server, Message(Packet::LocateGroup(group)));
        }
    }

    /// Applies the replies to lookups.
    async fn receive_locations(self: Rc<Self>) {
        loop {
            if let (_, Message(Packet::GroupLocation(group, members))) = self.io.receive().await {
                self.routes.borrow_mut()[group.0 as usize] = Route::new(members);
            }
        }
    }

    /// Stores the `descriptor` that `server` returned for `group`, if it is newer than the cached
    /// one. The keys that the range lost are cached as one range of epoch 0 with the same members,
    /// which that range's leader corrects in turn.
    fn update_descriptor(&self, group: Group, descriptor: Descriptor, server: u16) {
        let mut ranges = self.ranges.borrow_mut();
        let index = find_range_index(&ranges, descriptor.span.start);
        if ranges[index].1.epoch >= descriptor.epoch {
            return;
        }
        self.io.probe("route-refreshed");
        let previous = std::mem::replace(&mut ranges[index].1, descriptor);
        let (start, end) = (descriptor.span.end, previous.span.end);
        if start < end {
            let (child, span) = (self.config.layout.get_group_at(start), Span { start, end });
            ranges.insert(index + 1, (child, Descriptor { span, epoch: 0 }));
            let mut routes = self.routes.borrow_mut();
            routes[child.0 as usize] = Route {
                target: server,
                ..Route::new(Rc::clone(&routes[group.0 as usize].members))
            };
        }
    }

    /// Exponential backoff with jitter, capped at one tick.
    async fn back_off(&self, failure_count: u32) {
        self.io.probe("backoff-began");
        if let Some(exponent) = failure_count.checked_sub(IMMEDIATE_RETRY_COUNT + 1) {
            let max_delay =
                (INITIAL_BACKOFF * (1 << exponent.min(16))).min(self.config.tick_interval());
            let delay = self.io.random_duration(max_delay / 2..=max_delay);
            self.io.sleep(delay).await;
        }
    }
}

fn find_range_index(ranges: &[(Group, Descriptor)], key: Key) -> usize {
    ranges.partition_point(|(_, range)| range.span.start <= key) - 1
}
