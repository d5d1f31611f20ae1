//! Half-open connections: the keepalive probes that detect them, and their description in a report.

use std::time::Duration;

use seedfall_contract::text::duration;

use super::endpoint::{AbortCause, Endpoint, Phase};
use super::segment::SegmentKind;
use crate::net::options::Keepalive;
use crate::process::Process;

fn get_process_time(process: &Process) -> Duration {
    Duration::from_nanos(process.clock.get_elapsed(&process.context))
}

impl Endpoint {
    /// Restarts or stops the keepalive timer, if `settings` have changed.
    pub fn configure_keepalive(&self, process: &Process, settings: Option<Keepalive>) {
        let state = &self.local().keepalive;
        // No segment within one node is lost, so its probes could never fail.
        if self.local().node == self.remote().node || state.settings.replace(settings) == settings {
            return;
        }
        state.generation.update(|generation| generation + 1);
        if let Some(settings) = settings {
            self.record_arrival(process);
            self.set_keepalive_timer(settings, settings.idle_time);
        }
    }

    /// Notes that a segment has arrived, which postpones the next probe.
    #[inline]
    pub fn record_arrival(&self, process: &Process) {
        let state = &self.local().keepalive;
        if state.settings.get().is_some() {
            state.last_arrival.set(get_process_time(process));
            state.probe_count.set(0);
        }
    }

    fn set_keepalive_timer(&self, settings: Keepalive, delay: Duration) {
        let Some(owner) = self.local().get_active_owner() else {
            return;
        };
        let (endpoint, generation) = (self.clone(), self.local().keepalive.generation.get());
        owner.timers.set_timer(delay, move |process| {
            let local = endpoint.local();
            if local.keepalive.generation.get() == generation
                && local.get_active_owner().is_some()
                && !endpoint.is_finished()
            {
                endpoint.handle_keepalive_timer(process, settings);
            }
        });
    }

    /// Follows Linux's `tcp_keepalive_timer`.
    fn handle_keepalive_timer(&self, process: &Process, settings: Keepalive) {
        let (local, state) = (self.local(), &self.local().keepalive);
        let idle_time = get_process_time(process) - state.last_arrival.get();
        let is_expired = match local.limits.get().user_timeout {
            Some(timeout) => idle_time >= timeout && state.probe_count.get() > 0,
            None => state.probe_count.get() >= settings.max_probe_count,
        };
        let is_retransmitting = local.phase.get() == Phase::Connecting
            || local.is_stalled.get()
            || self.remote().outgoing.borrow().is_reset_queued;
        if is_retransmitting {
            self.set_keepalive_timer(settings, settings.idle_time);
        } else if idle_time < settings.idle_time {
            self.set_keepalive_timer(settings, settings.idle_time - idle_time);
        } else if is_expired {
            self.fail(process, libc::ETIMEDOUT);
        } else {
            state.probe_count.update(|count| count + 1);
            self.send_probe(process);
            self.set_keepalive_timer(settings, settings.interval);
        }
    }

    fn send_probe(&self, process: &Process) {
        // A peer with no process cannot wait for the probe's arrival.
        if self.transmit_segment(process, SegmentKind::KeepaliveProbe, drop)
            && self.remote().get_active_owner().is_none()
        {
            self.get_peer().answer_probe(process);
        }
    }

    pub fn answer_probe(&self, process: &Process) {
        if self.local().phase.get() == Phase::Aborted {
            self.send_reset_once(process);
        } else {
            self.transmit_segment(process, SegmentKind::KeepaliveReply, drop);
        }
    }

    /// Returns the cause and the remedy, if the connection is half-open and this end is the open one.
    pub fn describe_half_open(&self) -> Option<[String; 2]> {
        let (time, cause) = self.get_half_open_cause()?;
        let (local, remote) = (self.local(), self.remote());
        let (node, peer) = (local.node, remote.node);
        let cause = match cause {
            AbortCause::PowerLoss => format!("{peer} lost power at {time}"),
            AbortCause::Timeout => format!("{peer} stopped retransmitting at {time}"),
            AbortCause::Reset => format!("{peer} reset it at {time}, and the reset was lost"),
        };
        let remedy = match local.keepalive.settings.get() {
            None => "enable SO_KEEPALIVE with a short TCP_KEEPIDLE".to_owned(),
            Some(settings) => format!(
                "lower TCP_KEEPIDLE ({}) and TCP_KEEPINTVL ({})",
                duration::format(settings.idle_time),
                duration::format(settings.interval)
            ),
        };
        let (port, peer_port) = (local.address.port(), remote.address.port());
        Some([
            format!(
                "{node} has a half-open connection from port {port} to {peer}:{peer_port}: {cause}"
            ),
            format!(
                "  TCP does not tell a side that only reads. Give the read a timeout, or {remedy}"
            ),
        ])
    }
}
