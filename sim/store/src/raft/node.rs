//! A replica's inputs, and its transitions between the follower, candidate and leader roles.

use seedfall_contract::observation::replication::{Group, Index, Position, Replica, Term};
use seedfall_kernel::Instant;

use super::candidate::Candidate;
use super::core::Core;
use super::follower::Follower;
use super::leader::{Leader, LeaderState};
use super::message::CampaignType;
use super::{
    Config, Envelope, Event, HardState, Hooks, Log, LogEntry, Lsn, Message, SnapshotMetadata,
    SnapshotRequest, Write,
};

/// A follower considers its leader live for this many heartbeat intervals after a message.
const LEADER_LIVENESS_TICKS: u32 = 3;

enum Role<E> {
    Follower(Follower<E>),
    Candidate(Candidate),
    Leader(LeaderState),
}

/// One replica of a Raft group, whose log holds entries of type `E`.
pub(crate) struct Raft<E> {
    core: Core<E>,
    role: Role<E>,
}

impl<E: LogEntry> Raft<E> {
    /// Creates an uninitialised follower: it has no log and no membership, but it can vote.
    pub fn new(
        config: Config,
        group: Group,
        id: Replica,
        now: Instant,
        hooks: &mut impl Hooks<E>,
    ) -> Raft<E> {
        let mut core = Core {
            config,
            group,
            id,
            log: Log::default(),
            commit_index: 0,
            hard_state: HardState::default(),
            unsynced_hard_state: None,
            now,
            last_leader_contact: now,
            lease_expiry: now,
            election_deadline: now,
        };
        core.reset_election_timer(hooks);
        let role = Role::Follower(Follower::new());
        Raft { core, role }
    }

    /// Gives a new replica the state that it had before a restart. The log counts as durable only
    /// once [`Raft::write_full_state`] has been synced.
    pub fn restore_state(
        &mut self,
        hard_state: HardState,
        log: Log<E>,
        snapshot: Option<&SnapshotMetadata>,
        hooks: &impl Hooks<E>,
    ) {
        (self.core.hard_state, self.core.log) = (hard_state, log);
        if let Some(snapshot) = snapshot {
            let (log, index) = (&self.core.log, snapshot.position.index);
            let indexes = log.start().index..=log.last_index();
            assert!(
                indexes.contains(&index),
                "the log of {:?} covers indexes {indexes:?}, but its snapshot is at {index}",
                self.core.group,
            );
            self.on_snapshot_taken(snapshot);
            self.core.commit_index = index;
        }
        // A lease may rely on a response that was sent just before the restart.
        let core = &mut self.core;
        if !hooks.is_mutation_enabled("restart-forgets-lease-promise") {
            core.lease_expiry = core.now + core.config.election_timeout;
        }
        core.election_deadline = core.lease_expiry;
    }

    /// Gives an uninitialised replica its group's first state.
    pub fn initialize(&mut self, snapshot: &SnapshotMetadata, hooks: &mut impl Hooks<E>) {
        let term = snapshot.position.term;
        // Other replicas may have been initialised earlier, and this one may have voted for them.
        let keeps_hard_state = self.term() >= term && {
            hooks.hit_probe("split-filled-voter");
            !hooks.is_mutation_enabled("split-resets-child-vote")
        };
        if !keeps_hard_state {
            (self.core).set_hard_state(HardState { term, vote: None }, hooks);
        }
        self.core.reset_log(snapshot, hooks);
    }

    #[inline]
    pub fn group(&self) -> Group {
        self.core.group
    }

    #[inline]
    pub fn id(&self) -> Replica {
        self.core.id
    }

    #[inline]
    pub fn term(&self) -> Term {
        self.core.term()
    }

    #[inline]
    pub fn log(&self) -> &Log<E> {
        &self.core.log
    }

    #[inline]
    pub fn commit_index(&self) -> Index {
        self.core.commit_index
    }

    /// When the replica last heard from a leader, or was one.
    pub fn last_leader_contact(&self) -> Instant {
        self.core.last_leader_contact
    }

    #[inline]
    pub fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader(_))
    }

    /// Returns the leader that this replica follows, if it has heard from it recently.
    pub fn get_live_leader(&self, now: Instant) -> Option<Replica> {
        let timeout = self.core.config.heartbeat_interval * LEADER_LIVENESS_TICKS;
        match &self.role {
            Role::Follower(follower) if now < self.last_leader_contact() + timeout => {
                follower.leader
            }
            _ => None,
        }
    }

    /// Panics unless the replica is the leader.
    #[inline]
    pub fn leader_state(&self) -> &LeaderState {
        match &self.role {
            Role::Leader(state) => state,
            _ => panic!("the replica is not the leader"),
        }
    }

    /// Panics unless the replica is the leader.
    #[inline]
    pub fn as_leader(&mut self, now: Instant) -> Leader<'_, E> {
        let (Role::Leader(state), core) = (&mut self.role, &mut self.core) else {
            panic!("the replica is not the leader");
        };
        core.now = now;
        Leader { state, core }
    }

    /// Handles a message.
    #[inline]
    pub fn step(
        &mut self,
        envelope: &Envelope<E>,
        now: Instant,
        hooks: &mut impl Hooks<E>,
    ) -> Option<SnapshotRequest> {
        self.core.now = now;
        let Envelope { from, term, .. } = *envelope;
        // Vote messages are exempt from the term rules, because a pre-vote carries a future term.
        match envelope.message {
            Message::RequestVote {
                campaign,
                last_entry,
            } => self.handle_vote_request(from, term, campaign, last_entry, hooks),
            Message::RequestVoteResponse(campaign) => self.count_vote(from, term, campaign, hooks),
            Message::AppendEntries(_) | Message::InstallSnapshot(_) if term < self.term() => {
                self.core.send_message(from, Message::StaleTerm, hooks);
            }
            _ if term < self.term() => {}
            ref message => {
                if term > self.term() {
                    self.advance_term(term, hooks);
                }
                return self.step_in_current_term(from, message, hooks);
            }
        }
        None
    }

    #[inline]
    fn step_in_current_term(
        &mut self,
        from: Replica,
        message: &Message<E>,
        hooks: &mut impl Hooks<E>,
    ) -> Option<SnapshotRequest> {
        match message {
            Message::AppendEntries(append) => {
                let (follower, core) = self.ensure_follower(hooks);
                follower.handle_append_entries(from, append, core, hooks);
            }
            Message::InstallSnapshot(snapshot) => {
                let (follower, core) = self.ensure_follower(hooks);
                return follower.handle_install_snapshot(from, snapshot, core, hooks);
            }
            Message::AppendEntriesResponse(result) if self.is_leader() => {
                let mut leader = self.as_leader(self.core.now);
                return leader.handle_append_response(from, *result, hooks);
            }
            Message::TimeoutNow if !self.is_leader() => {
                self.start_campaign(CampaignType::Transfer, hooks);
            }
            _ => {}
        }
        None
    }

    /// Handles the passing of one heartbeat interval.
    pub fn tick(&mut self, now: Instant, hooks: &mut impl Hooks<E>) {
        self.core.now = now;
        if self.is_leader() {
            let mut leader = self.as_leader(now);
            leader.tick(hooks);
            // Followers that still receive heartbeats would otherwise never elect another leader.
            if leader.core.config.check_quorum && !leader.is_quorum_active() {
                hooks.hit_probe("quorum-lost");
                self.become_follower(hooks);
            }
        } else if now >= self.core.election_deadline {
            match self.core.config.pre_vote {
                true => self.start_campaign(CampaignType::PreVote, hooks),
                false => self.start_campaign(CampaignType::Election, hooks),
            }
        }
    }

    /// Sends what was waiting for the writes up to `synced_lsn` to become durable.
    #[inline]
    pub fn on_synced(&mut self, synced_lsn: Lsn, now: Instant, hooks: &mut impl Hooks<E>) {
        self.core.now = now;
        self.core.log.on_synced(synced_lsn);
        if let Some(lsn) = self.core.unsynced_hard_state {
            if lsn > synced_lsn {
                return;
            }
            self.core.unsynced_hard_state = None;
            self.announce_vote(hooks);
        }
        match (&mut self.role, &mut self.core) {
            (Role::Follower(follower), core) => follower.acknowledge_entries(core, hooks),
            (Role::Leader(state), core) => Leader { state, core }.update_own_match_index(hooks),
            (Role::Candidate(_), _) => {}
        }
    }

    /// Campaigns without a timeout or a pre-vote, unless the group has had an election already.
    pub fn start_first_election(&mut self, now: Instant, hooks: &mut impl Hooks<E>) {
        self.core.now = now;
        if self.core.hard_state.vote.is_none() && self.term() == self.core.log.start().term {
            self.start_campaign(CampaignType::Election, hooks);
        }
    }

    /// Releases the memberships that a snapshot of the state machine supersedes.
    pub fn on_snapshot_taken(&mut self, snapshot: &SnapshotMetadata) {
        let (index, membership) = (snapshot.position.index, snapshot.membership.clone());
        self.core.log.set_snapshot_membership(index, membership);
    }

    /// Discards the entries up to and including `index`, which a snapshot must cover.
    #[cold]
    pub fn compact_log(&mut self, index: Index, hooks: &mut impl Hooks<E>) {
        if index > self.core.log.start().index {
            hooks.hit_probe("log-compacted");
            hooks.queue_write(self.core.group, Write::Compact(index));
            self.core.log.compact(index);
        }
    }

    /// Writes the hard state and the whole log again, for a new file.
    pub fn write_full_state(&mut self, hooks: &mut impl Hooks<E>) {
        let (group, log) = (self.core.group, &mut self.core.log);
        hooks.queue_write(group, Write::HardState(self.core.hard_state));
        let mut lsn = hooks.queue_write(group, Write::Reset(log.start()));
        for entry in log.get_entries_after(log.start().index) {
            lsn = hooks.queue_write(group, Write::Append(entry));
        }
        log.record_write(lsn);
    }

    #[cold]
    fn advance_term(&mut self, term: Term, hooks: &mut impl Hooks<E>) {
        (self.core).set_hard_state(HardState { term, vote: None }, hooks);
        self.become_follower(hooks);
    }

    #[cold]
    fn become_follower(&mut self, hooks: &mut impl Hooks<E>) {
        if self.is_leader() {
            hooks.hit_probe("leader-stepped-down");
            self.core.report_event(Event::SteppedDown, hooks);
            self.core.reset_election_timer(hooks);
        }
        self.role = Role::Follower(Follower::new());
    }

    /// A message from the current term's leader ends a campaign.
    #[inline]
    fn ensure_follower(&mut self, hooks: &mut impl Hooks<E>) -> (&mut Follower<E>, &mut Core<E>) {
        if !matches!(self.role, Role::Follower(_)) {
            self.become_follower(hooks);
        }
        match &mut self.role {
            Role::Follower(follower) => (follower, &mut self.core),
            _ => unreachable!("become_follower sets the role"),
        }
    }

    #[cold]
    fn start_campaign(&mut self, campaign: CampaignType, hooks: &mut impl Hooks<E>) {
        self.core.reset_election_timer(hooks);
        let Some(candidate) = Candidate::new(campaign, &self.core, hooks) else {
            return;
        };
        self.role = Role::Candidate(candidate);
        if campaign == CampaignType::PreVote {
            hooks.hit_probe("pre-vote-began");
            self.request_votes(hooks);
        } else {
            // `announce_vote` requests the votes once this is durable.
            let (term, vote) = (Term(self.term().0 + 1), Some(self.core.id));
            self.core.set_hard_state(HardState { term, vote }, hooks);
        }
    }

    fn request_votes(&mut self, hooks: &mut impl Hooks<E>) {
        if let Role::Candidate(candidate) = &self.role {
            candidate.request_votes(&self.core, hooks);
            let term = candidate.get_election_term(&self.core);
            self.count_vote(self.core.id, term, candidate.campaign, hooks);
        }
    }

    /// Acts on the vote in the hard state, which has just become durable.
    #[cold]
    fn announce_vote(&mut self, hooks: &mut impl Hooks<E>) {
        let Some(candidate) = self.core.hard_state.vote else {
            return;
        };
        self.core.report_event(Event::Voted(candidate), hooks);
        if candidate != self.core.id {
            hooks.hit_probe("vote-granted");
            let response = Message::RequestVoteResponse(CampaignType::Election);
            self.core.send_message(candidate, response, hooks);
        } else if matches!(&self.role, Role::Candidate(it) if !it.is_pre_vote()) {
            hooks.hit_probe("election-began");
            self.request_votes(hooks);
        }
    }

    /// Without `check_quorum`, a leader whose members were all removed or lost never learns of a
    /// later term, and a candidate may need its vote. So it counts only while a quorum responds.
    fn has_live_leader(&mut self) -> bool {
        let now = self.core.now;
        now < self.core.lease_expiry
            || (self.is_leader()
                && (self.core.config.check_quorum || self.as_leader(now).is_quorum_active()))
    }

    /// A replica votes even if it does not know that it is a voter, because the candidate may have
    /// a later membership.
    #[cold]
    fn handle_vote_request(
        &mut self,
        candidate: Replica,
        term: Term,
        campaign: CampaignType,
        last_entry: Position,
        hooks: &mut impl Hooks<E>,
    ) {
        let is_pre_vote = campaign == CampaignType::PreVote;
        if term < self.term() || (is_pre_vote && term == self.term()) {
            return self.core.send_message(candidate, Message::StaleTerm, hooks);
        }
        if campaign != CampaignType::Transfer && self.has_live_leader() {
            return hooks.hit_probe("candidate-ignored");
        }
        if !is_pre_vote && term > self.term() {
            self.advance_term(term, hooks);
        }
        // Positions are ordered by term first, so a shorter log can be the more up to date.
        let own_entry = self.core.log.last_position();
        if last_entry < own_entry
            || (last_entry.index < own_entry.index
                && hooks.is_mutation_enabled("vote-demands-term-and-length"))
        {
            return hooks.hit_probe("vote-refused");
        }
        if is_pre_vote {
            let response = Message::RequestVoteResponse(campaign);
            self.core.send_in_term(term, candidate, response, hooks);
        } else if self.core.hard_state.vote.is_none() {
            let vote = Some(candidate);
            self.core.set_hard_state(HardState { term, vote }, hooks);
            self.core.reset_election_timer(hooks);
        }
    }

    #[cold]
    fn count_vote(
        &mut self,
        voter: Replica,
        term: Term,
        campaign: CampaignType,
        hooks: &mut impl Hooks<E>,
    ) {
        let Role::Candidate(candidate) = &mut self.role else {
            return;
        };
        if !candidate.count_vote(voter, term, campaign, &self.core, hooks) {
            return;
        }
        if candidate.is_pre_vote() {
            self.start_campaign(CampaignType::Election, hooks);
        } else {
            self.role = Role::Leader(LeaderState::default());
            self.as_leader(self.core.now).start_term(hooks);
        }
    }
}
