//! A connection's balancer and control, and the one place that calls them.

use super::per_path::PerPath;
use crate::packet::Notes;
use crate::policy::{
    AckSummary, CongestionControl, Context, Factory, Feedback, LoadBalancer, PathId, Role, Sent,
    Shared, View,
};
use crate::prefetch;
use crate::statistics::PathStats;
use crate::units::Instant;

pub(super) struct Steering {
    pub(super) view: View,
    pub(super) balancer: Box<dyn LoadBalancer>,
    control: Box<dyn CongestionControl>,
    path: PathId,
    burst_left: u16,
    /// Empty unless the connection is watched.
    pub(super) path_stats: Vec<PathStats>,
}

/// Calls one hook on both policies, and returns their answers.
macro_rules! both {
    ($self:ident, $now:ident, $shared:ident, $hook:ident($balancer:expr, $control:expr)) => {{
        let mut cx = Context { $now, role: Role::Control, view: &mut $self.view, $shared };
        let control = $self.control.$hook(&mut cx, $control);
        cx.view.limit = $self.control.limit();
        cx.role = Role::Balancer;
        ($self.balancer.$hook(&mut cx, $balancer), control)
    }};
}

impl Steering {
    pub(super) fn new(now: Instant, mut view: View, shared: &mut Shared) -> Self {
        let profile = view.profile.clone();
        let (Factory::Balancer(balancer), Factory::Control(control)) =
            (&profile.balancer.factory, &profile.control.factory)
        else {
            unreachable!("the registry finds policies by kind");
        };
        let mut cx = Context { now, role: Role::Control, view: &mut view, shared };
        let control = if profile.settings().per_path {
            Box::new(PerPath::new(&mut cx, control))
        } else {
            control(&mut cx)
        };
        cx.view.limit = control.limit();
        cx.role = Role::Balancer;
        let balancer = balancer(&mut cx);
        Self { view, balancer, control, path: PathId(0), burst_left: 0, path_stats: Vec::new() }
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch::whole(&*self.balancer);
        prefetch::whole(&*self.control);
    }

    #[inline]
    pub(super) fn is_in_burst(&self) -> bool {
        self.burst_left > 0
    }

    #[inline]
    pub(super) fn burst_left(&self) -> u16 {
        self.burst_left
    }

    #[inline]
    pub(super) fn stay_on_path(&mut self, packets: u16) {
        self.burst_left -= packets;
    }

    #[inline]
    pub(super) fn next_path(&mut self, now: Instant, shared: &mut Shared) -> PathId {
        if self.burst_left == 0 || !self.view.paths.is_usable(self.path) {
            let mut cx = Context { now, role: Role::Balancer, view: &mut self.view, shared };
            let picked = self.balancer.pick(&mut cx);
            self.path = if cx.is_usable(picked) { picked } else { cx.random_path() };
            self.burst_left = self.burst();
        }
        self.burst_left -= 1;
        self.path
    }

    /// A burst that suits the host's link is too coarse for a much slower fabric: one path queues
    /// while another idles. So it is at most what the fabric carries of this connection in an idle
    /// round trip. Time in the hosts is left out, since slow hosts need long bursts.
    #[inline]
    fn burst(&self) -> u16 {
        let View { profile, agreement, rtt, limit, .. } = &self.view;
        if !profile.shortens_bursts {
            return profile.burst;
        }
        let window = limit.window as f64 / f64::from(self.view.wire_bytes(agreement.payload));
        let packets = window * agreement.base_rtt.as_secs() / rtt.smoothed_fabric().as_secs();
        (packets.ceil() as u16).clamp(1, profile.burst)
    }

    /// Returns the bytes that the policies put in the packet.
    #[inline(always)]
    pub(super) fn on_sent(&mut self, now: Instant, shared: &mut Shared, packet: &Sent) -> Notes {
        if let Some(stats) = self.path_stats.get_mut(packet.path.index()) {
            stats.bytes += u64::from(packet.bytes - self.view.profile.data_overhead);
        }
        both!(self, now, shared, on_sent(packet, packet));
        let (mut notes, widths) = (Notes::default(), self.view.profile.data_note_bytes);
        if widths != [0; 2] {
            let (balancer, control) = both!(self, now, shared, note(packet, packet));
            notes.push(balancer, widths[0]);
            notes.push(control, widths[1]);
        }
        notes
    }

    #[inline]
    pub(super) fn on_feedback(&mut self, now: Instant, shared: &mut Shared, feedback: &Feedback) {
        self.tell_control(now, shared, feedback);
        self.tell_balancer(now, shared, feedback);
    }

    #[inline]
    pub(super) fn tell_control(&mut self, now: Instant, shared: &mut Shared, feedback: &Feedback) {
        let mut cx = Context { now, role: Role::Control, view: &mut self.view, shared };
        self.control.on_feedback(&mut cx, feedback);
        self.view.limit = self.control.limit();
    }

    #[inline]
    pub(super) fn tell_balancer(&mut self, now: Instant, shared: &mut Shared, feedback: &Feedback) {
        if let Some(stats) = self.path_stats.get_mut(feedback.packet.path.index()) {
            stats.on_feedback(feedback);
        }
        let mut cx = Context { now, role: Role::Balancer, view: &mut self.view, shared };
        self.balancer.on_feedback(&mut cx, feedback);
    }

    #[inline]
    pub(super) fn on_ack(
        &mut self,
        now: Instant,
        shared: &mut Shared,
        ack: AckSummary,
        notes: &Notes,
    ) {
        let notes = notes.split(self.view.profile.ack_note_bytes);
        let [balancer, control] = notes.map(|note| AckSummary { note, ..ack });
        both!(self, now, shared, on_ack(&balancer, &control));
    }

    pub(super) fn fire_timers(&mut self, now: Instant, shared: &mut Shared) {
        for role in [Role::Control, Role::Balancer] {
            if self.view.timers[role as usize].take_if(|at| !now.is_before(*at)).is_some() {
                let mut cx = Context { now, role, view: &mut self.view, shared };
                match role {
                    Role::Balancer => self.balancer.on_timer(&mut cx),
                    Role::Control => self.control.on_timer(&mut cx),
                }
                self.view.limit = self.control.limit();
            }
        }
    }
}
