//! The conditions that a policy is put through.

use std::fmt;

use super::guards::PARTNER;
use crate::units::{Duration, Rate};
use crate::{Choice, Hosts, Kind, Network, Settings};

/// What a queue holds, in round trips at the link's rate.
pub(super) const QUEUE_RTTS: u64 = 2;

#[derive(Clone, Copy)]
pub(super) struct Trial {
    what: &'static str,
    pub(super) rate: Rate,
    pub(super) rtt: Duration,
    hosts: Hosts,
    paths: u32,
    burst: Option<u32>,
    quarantine: bool,
    pub(super) per_path: bool,
    pub(super) marks: bool,
    pub(super) trims: bool,
    /// The chance for any packet.
    pub(super) loss: f64,
    /// The chance for any packet.
    pub(super) duplication: f64,
    /// The most that a packet is held up at random, in round trips.
    pub(super) jitter: f64,
    pub(super) mishap: Option<Mishap>,
}

/// What happens a few round trips into the run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    /// Every fourth path, for good.
    DeadPaths,
    /// All paths, for long enough to time out.
    Blackout,
    /// A connection ends with data unsent.
    Departure,
}

pub(super) fn all() -> impl Iterator<Item = Trial> {
    let plain = Trial {
        what: "on a fabric that only drops",
        rate: Rate::from_gbps(100),
        rtt: Duration::from_micros(8),
        hosts: Hosts::IDEAL,
        paths: 16,
        burst: None,
        quarantine: true,
        per_path: false,
        marks: false,
        trims: false,
        loss: 0.0,
        duplication: 0.0,
        jitter: 0.0,
        mishap: None,
    };
    let marking = Trial { marks: true, ..plain };
    let lossy = Trial { loss: 0.01, ..marking };
    let real_hosts = Hosts {
        delay: Duration::from_micros(100),
        jitter: Duration::from_millis(1),
        send_bytes: 64_000,
        receive_bytes: Some(1 << 20),
        ..Hosts::IDEAL
    };
    let (slow, long) = (Rate::from_bps(100_000_000), Duration::from_millis(4));
    let [dead, dark, gone] = [Mishap::DeadPaths, Mishap::Blackout, Mishap::Departure].map(Some);
    [
        plain,
        Trial { what: "with ECN marks", ..marking },
        Trial { what: "with trimming", trims: true, ..marking },
        Trial { what: "with 5% loss", loss: 0.05, ..marking },
        Trial { what: "with reordering and duplicates", jitter: 3.0, duplication: 0.05, ..lossy },
        Trial { what: "with dead paths", mishap: dead, ..marking },
        Trial { what: "when all paths fail for a while", mishap: dark, ..marking },
        Trial { what: "when a sender leaves early", mishap: gone, quarantine: false, ..lossy },
        Trial { what: "on a slow link", rate: slow, rtt: long, ..lossy },
        Trial { what: "on a fast link", rate: Rate::from_gbps(800), ..lossy },
        Trial { what: "with one path", paths: 1, ..lossy },
        Trial { what: "with many paths", paths: 16_384, ..lossy },
        Trial { what: "with bursts of 8 packets", paths: 3, burst: Some(8), ..lossy },
        Trial { what: "between real hosts", rate: Rate::from_gbps(10), hosts: real_hosts, ..lossy },
        Trial { what: "with a control per path", per_path: true, ..lossy },
    ]
    .into_iter()
}

impl Trial {
    pub(super) fn settings(&self, kind: Kind, name: &str) -> Settings {
        let chosen = |role| (kind == role).then(|| Choice::named(name));
        let partner = || Some(Choice::named(PARTNER));
        Settings {
            lb: chosen(Kind::Balancer).or_else(partner),
            cc: chosen(Kind::Control).or_else(partner),
            credit: chosen(Kind::Credit),
            paths: self.paths,
            per_path: self.per_path,
            burst: self.burst,
            quarantine: self.quarantine,
            ..Settings::default()
        }
    }

    pub(super) fn network(&self) -> Network {
        Network {
            rate: self.rate,
            base_rtt: self.rtt,
            queue_time: self.rtt * QUEUE_RTTS,
            hosts: self.hosts,
            overhead: Network::IPV4_OVERHEAD,
            ecn: self.marks,
            trimming: self.trims,
            pause_time: None,
            reorders: self.jitter > 0.0,
            telemetry: true,
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, rate, rtt, paths, .. } = self;
        write!(f, "{what} (rate {rate}, round trip {rtt}, paths {paths})")
    }
}
