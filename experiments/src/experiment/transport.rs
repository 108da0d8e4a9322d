//! From `[transport]` to a job's profile.

use serde_json::Value;
use spraynet_files::config::Problem;
use spraynet_sim::Fabric;
use spraynet_transport::packet::MAX_SPAN;
use spraynet_transport::units::Bytes;
use spraynet_transport::{Network, Profile, Recovery, Settings, SettingsError};

use super::Draft;
use crate::config::Routing;

impl Draft<'_> {
    /// No error, so that a sweep can compare kinds of recovery.
    pub(super) fn drop_idle_transport_keys(&mut self) -> Result<(), Problem> {
        let settings = self.job.transport.as_mut().unwrap_or(&mut self.config.transport);
        for (key, recovery, value) in [
            ("duplicate_acks", Recovery::DuplicateAcks, &mut settings.duplicate_acks),
            ("receive_queue", Recovery::GoBackN, &mut settings.receive_queue),
        ] {
            if settings.recovery != recovery && value.take().is_some() {
                settings.rnr_delay.take_if(|_| recovery == Recovery::GoBackN);
                let cause = format!("`{key}` has no effect: it belongs to another `recovery`");
                self.warnings
                    .push(self.tree.blame(&format!("transport.{key}"), Problem::new(cause)));
            }
        }
        Ok(())
    }

    pub(super) fn profile(
        &mut self,
        settings: &Settings,
        fabric: &Fabric,
    ) -> Result<Profile, Problem> {
        let profile = Profile::new(settings, self.shared.registry, fabric.network())
            .map_err(|error| self.refuse_transport(settings, &error))?;
        let payload = Bytes(settings.payload().into());
        if let Some(mtu) = settings.mtu.filter(|&mtu| mtu != payload) {
            let (asked, got) = (mtu.0, payload.0);
            let cause = format!("mtu is {asked} bytes, and is rounded down to {got}");
            let problem = Problem::new(cause).note("messages are cut at multiples of 128 bytes");
            self.warnings.push(self.tree.blame("transport.mtu", problem));
        }
        let Network { rate, base_rtt, .. } = fabric.network();
        let bdp_packets = rate.bytes_in(base_rtt) / payload.0;
        self.warn_of_too_many_paths(profile.settings(), bdp_packets);
        // A window of 1.5 round trips must fit.
        if bdp_packets > MAX_SPAN * 2 / 3 {
            let cause = format!(
                "a connection has at most {MAX_SPAN} packets in flight, too few to be sure of filling this fabric's links"
            );
            self.warnings.push(
                self.tree.blame("transport.mtu", Problem::new(cause).cure("raise transport.mtu")),
            );
        }
        *self.job.transport.as_mut().unwrap_or(&mut self.config.transport) =
            profile.settings().clone();
        Ok(profile)
    }

    /// Each path may always have one packet in flight.
    fn warn_of_too_many_paths(&mut self, settings: &Settings, bdp_packets: u64) {
        let has_control = settings.cc.as_ref().is_some_and(|cc| cc.name != "none");
        let (paths, most) = (settings.paths, bdp_packets.max(1));
        if settings.per_path && has_control && u64::from(paths) > most {
            let cause = format!(
                "with `per_path` the congestion control cannot hold a connection below {paths} \
                 packets in flight, one for each path, and {most} fill its link"
            );
            let cure = format!("set transport.paths to {most} or fewer, or per_path = false");
            let problem = Problem::new(cause).cure(cure);
            self.warnings.push(self.tree.blame("transport.per_path", problem));
        }
    }

    /// Points the way from a name that is well known, but not as a policy.
    fn refuse_transport(&self, settings: &Settings, error: &SettingsError) -> Problem {
        let key = format!("transport.{}", error.key);
        let choice = match &*error.key {
            "lb" => settings.lb.as_ref(),
            "cc" => settings.cc.as_ref(),
            _ => None,
        };
        let name = choice.map(|it| it.name.to_ascii_lowercase()).unwrap_or_default();
        let policies = self.shared.registry.describe();
        let cause = match &*name {
            _ if policies.iter().any(|it| it.name.eq_ignore_ascii_case(&name)) => None,
            "roce" | "uccl" => Some(format!(
                "`{name}` takes several settings together; `spraynet example {name}` prints them"
            )),
            _ => serde_json::from_value::<Routing>(Value::from(&*name))
                .ok()
                .map(|_| format!("`{name}` runs in the switches; set fabric.routing = \"{name}\"")),
        };
        self.blame(&key, cause.as_ref().unwrap_or(&error.message))
    }
}
