//! The parameters of the builders, and the checks that they share.

use spraynet_transport::units::{Duration, Rate};

use crate::topology::clos::{MAX_HOSTS, MAX_LATENCY, ShapeError, Tier};

/// The keys of a built-in fabric. A builder refuses those that its kind has no use for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Params {
    /// The number of servers.
    pub hosts: Option<u64>,
    /// The NICs of each server, if servers have an inside. Then a single one makes a fabric.
    pub nics: Option<u32>,
    /// The number of pods of a fat tree.
    pub pods: Option<u64>,
    /// The number of leaves in all.
    pub leaves: Option<u64>,
    /// The number of spines in all.
    pub spines: Option<u64>,
    /// The number of cores of a fat tree.
    pub cores: Option<u64>,
    /// The bandwidth of all hosts over that of the links into the top tier. It sets the number of
    /// switches in that tier.
    pub oversubscription: Option<f64>,
    /// Parallel links between each pair of joined switches. Default: 1.
    pub links: Option<u64>,
    /// The rate of the hosts' links. Default: 100 Gb/s.
    pub rate: Option<Rate>,
    /// The rate of the links between switches. Default: `rate`.
    pub uplink_rate: Option<Rate>,
    /// The latency of each link. Default: 1 us.
    pub latency: Option<Duration>,
    /// The time that a packet spends in each switch before it is queued. Default: 0.
    pub switch_latency: Option<Duration>,
}

impl Params {
    pub(super) fn refuse(&self, kind: &str, keys: &[&str]) -> Result<(), ShapeError> {
        let given = [
            ("pods", self.pods.is_some()),
            ("leaves", self.leaves.is_some()),
            ("spines", self.spines.is_some()),
            ("cores", self.cores.is_some()),
            ("oversubscription", self.oversubscription.is_some()),
        ];
        match given.into_iter().find(|(key, is_given)| *is_given && keys.contains(key)) {
            None => Ok(()),
            Some((key, _)) => Err(ShapeError::new(
                key,
                format!("{key} does not apply to a {kind} fabric; remove it, or use another kind"),
            )),
        }
    }

    pub(super) fn host_count(&self, default: u32) -> Result<u32, ShapeError> {
        let least = if self.nics.is_some() { 1 } else { 2 };
        let hosts = in_range("hosts", self.hosts.unwrap_or(default.into()), least)?;
        let (nics, most) = (self.nics(), MAX_HOSTS / self.nics());
        if hosts > most {
            let message = format!("hosts is {hosts}; with {nics} NICs each, use at most {most}");
            return Err(ShapeError::new("hosts", message));
        }
        Ok(hosts)
    }

    pub(super) fn nics(&self) -> u32 {
        self.nics.unwrap_or(1)
    }

    /// The tier that the hosts hang from, and every tier above it.
    pub(super) fn tiers(&self) -> Result<[Tier; 2], ShapeError> {
        let latency = self.latency.unwrap_or(Duration::from_micros(1));
        let switch_latency = self.switch_latency.unwrap_or(Duration::ZERO);
        if latency == Duration::ZERO {
            let message = "latency is zero, but a link must take time; use a value such as \"1us\"";
            return Err(ShapeError::new("latency", message.to_owned()));
        }
        for (key, time) in [("latency", latency), ("switch_latency", switch_latency)] {
            if time > MAX_LATENCY {
                return Err(ShapeError::new(
                    key,
                    format!("{key} is {time}; use at most {MAX_LATENCY}"),
                ));
            }
        }
        let rate = self.rate.unwrap_or(Rate::from_gbps(100));
        let edge = Tier { rate, latency, switch_latency, bundle: 1 };
        let bundle = count("links", self.links)?.unwrap_or(1);
        Ok([edge, Tier { rate: self.uplink_rate.unwrap_or(rate), bundle, ..edge }])
    }

    /// These parameters with the defaults that all kinds share.
    pub(super) fn filled(&self, hosts: u32) -> Result<Self, ShapeError> {
        let [edge, fabric] = self.tiers()?;
        Ok(Self {
            hosts: Some(hosts.into()),
            links: Some(fabric.bundle.into()),
            rate: Some(edge.rate),
            uplink_rate: Some(fabric.rate),
            latency: Some(edge.latency),
            switch_latency: Some(edge.switch_latency),
            ..*self
        })
    }

    /// The number of top-tier switches, a multiple of `step`, if it is `given` under `key` or follows
    /// from the oversubscription. Each is joined once to each group of `hosts` hosts.
    pub(super) fn upper_switches(
        &self,
        key: &str,
        given: Option<u32>,
        hosts: u32,
        step: u32,
    ) -> Result<Option<u32>, ShapeError> {
        let Some(wanted) = self.oversubscription else { return Ok(given) };
        let fail = |problem: String| {
            Err(ShapeError::new(
                "oversubscription",
                format!("oversubscription is {wanted}{problem}"),
            ))
        };
        if !(wanted.is_finite() && wanted > 0.0) {
            return fail("; use a number above 0, such as 4 for 4:1".to_owned());
        }
        let [edge, fabric] = self.tiers()?;
        let non_blocking = f64::from(hosts) * edge.rate.bps() as f64
            / (f64::from(fabric.bundle) * fabric.rate.bps() as f64);
        let ratio = |switches: f64| rounded(non_blocking / switches);
        let (step, exact) = (f64::from(step), non_blocking / wanted);
        if exact > f64::from(MAX_HOSTS) {
            return fail(format!(", which needs more than {MAX_HOSTS} {key}; use a larger value"));
        }
        let switches = given.map_or((exact / step).round().max(1.0) * step, f64::from);
        // The slack lets 1.333 stand for 4:3.
        if (exact / switches - 1.0).abs() < 1e-3 {
            Ok(Some(switches as u32))
        } else if given.is_some() {
            fail(format!(
                ", but {key} = {switches} makes it {}; remove one of the two",
                ratio(switches)
            ))
        } else {
            let mut nearest = vec![(exact / step).ceil() * step, (exact / step).floor() * step];
            nearest.retain(|&switches| switches > 0.0);
            let cures: Vec<_> =
                nearest.iter().map(|&n| format!("{} ({key} = {n})", ratio(n))).collect();
            fail(format!(", which no even wiring gives; use {}", cures.join(" or ")))
        }
    }
}

/// `value` to four significant digits, which is within the slack of the oversubscription.
fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

pub(super) fn count(key: &'static str, value: Option<u64>) -> Result<Option<u32>, ShapeError> {
    value.map(|value| in_range(key, value, 1)).transpose()
}

fn in_range(key: &'static str, value: u64, least: u32) -> Result<u32, ShapeError> {
    u32::try_from(value).ok().filter(|value| (least..=MAX_HOSTS).contains(value)).ok_or_else(|| {
        ShapeError::new(key, format!("{key} is {value}; use a number from {least} to {MAX_HOSTS}"))
    })
}

/// Shares `items` out evenly among `groups`, each given with its name, or blames `key`.
pub(super) fn divide(
    (items_name, items): (&str, u32),
    (groups_name, groups): (&str, u32),
    key: &'static str,
) -> Result<u32, ShapeError> {
    if items % groups == 0 {
        return Ok(items / groups);
    }
    let message = format!(
        "{items} {items_name} cannot be shared evenly among {groups} {groups_name}; make {items_name} \
         a multiple of {groups_name}, such as {}",
        items.next_multiple_of(groups)
    );
    Err(ShapeError::new(key, message))
}
