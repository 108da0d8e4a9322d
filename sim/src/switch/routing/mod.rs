//! Ways for a switch to pick among its shortest paths, other than by hash.

mod adaptive;
mod conga;
mod drill;
mod flowlets;
mod letflow;

pub(crate) use conga::CongaTag;
use spraynet_transport::Rng;
use spraynet_transport::units::{Bytes, Duration};

use super::OutputPort;
use crate::frame::Frame;
use crate::topology::{NodeId, Topology};
use crate::{SetupError, Time};

/// ConWeave's simulator has a gap of 100 us and a period of 50 us where the round trip is 8.3 us.
const GAP_ROUND_TRIPS: u64 = 12;
const PERIOD_ROUND_TRIPS: u64 = 6;
/// htsim's lowest level ends at 5% of a buffer of one bandwidth-delay product.
const LEVELS_PER_BDP: u64 = 20;
const DRILL_SAMPLES: u32 = 2;
const MAX_DRILL_SAMPLES: u32 = 64;

/// What a switch goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RoutingKind {
    /// The five-tuple.
    #[default]
    Hash,
    /// For each packet, the coarse length of all its queues.
    Adaptive,
    /// For each packet, the exact length of a few queues.
    Drill,
    /// For each flowlet, chance.
    LetFlow,
    /// For each flowlet, the load on the whole way to the other leaf.
    Conga,
}

/// A kind and its parameters. `None` asks for the default; once resolved, it means no effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Routing {
    /// What a switch goes by.
    pub kind: RoutingKind,
    /// The queue at which the lowest level of load ends.
    pub adaptive_level: Option<Bytes>,
    /// How many ports are drawn for each packet.
    pub drill_samples: Option<u32>,
    /// A longer silence ends a flowlet.
    pub flowlet_gap: Option<Duration>,
    /// How often the measure of a port's load decays.
    pub conga_period: Option<Duration>,
}

impl Routing {
    /// `bdp` is no more than a queue can hold.
    pub(crate) fn resolve(self, base_rtt: Duration, bdp: Bytes) -> Result<Self, SetupError> {
        use RoutingKind::*;
        let Self { kind, adaptive_level, drill_samples, flowlet_gap, conga_period } = self;
        if drill_samples.is_some_and(|samples| !(1..=MAX_DRILL_SAMPLES).contains(&samples)) {
            let message = format!("expected a number from 1 to {MAX_DRILL_SAMPLES}");
            return Err(SetupError::new("fabric.drill_samples", message));
        } else if conga_period == Some(Duration::ZERO) {
            return Err(SetupError::new("fabric.conga_period", "expected a time above zero"));
        }
        Ok(Self {
            kind,
            adaptive_level: (kind == Adaptive)
                .then(|| adaptive_level.unwrap_or(Bytes(bdp.0 / LEVELS_PER_BDP))),
            drill_samples: (kind == Drill).then(|| drill_samples.unwrap_or(DRILL_SAMPLES)),
            flowlet_gap: matches!(kind, LetFlow | Conga)
                .then(|| flowlet_gap.unwrap_or(base_rtt * GAP_ROUND_TRIPS)),
            conga_period: (kind == Conga)
                .then(|| conga_period.unwrap_or(base_rtt * PERIOD_ROUND_TRIPS)),
        })
    }

    /// Whether packets of one five-tuple overtake each other as a matter of course.
    pub(crate) fn reorders(&self) -> bool {
        matches!(self.kind, RoutingKind::Adaptive | RoutingKind::Drill)
    }

    /// For one switch, from resolved parameters. `None` for hashing.
    pub(super) fn router(
        &self,
        topology: &Topology,
        node: NodeId,
        rng: Rng,
    ) -> Option<Box<dyn Router>> {
        let gap = self.flowlet_gap.map(Duration::picos);
        Some(match self.kind {
            RoutingKind::Hash => return None,
            RoutingKind::Adaptive => Box::new(adaptive::Adaptive::new(self.adaptive_level?.0, rng)),
            RoutingKind::Drill => Box::new(drill::Drill::new(self.drill_samples?, rng)),
            RoutingKind::LetFlow => Box::new(letflow::LetFlow::new(gap?, rng)),
            RoutingKind::Conga => {
                let (ports, period) = (topology.ports(node).len(), self.conga_period?.picos());
                Box::new(conga::Conga::new(ports, gap?, period, rng))
            }
        })
    }
}

/// A choice that a switch has.
pub(super) struct Fork<'a> {
    pub(super) now: Time,
    /// The ports on shortest paths: two or more, ascending.
    pub(super) hops: &'a [u16],
    pub(super) ports: &'a [OutputPort],
}

impl Fork<'_> {
    fn port(&self, index: u16) -> &OutputPort {
        &self.ports[usize::from(index)]
    }

    /// The bytes that a frame would wait for.
    fn backlog(&self, index: u16) -> u64 {
        self.port(index).backlog(self.now)
    }

    fn random_hop(&self, rng: &mut Rng) -> u16 {
        self.hops[rng.below(self.hops.len() as u64) as usize]
    }

    /// A route may have gone since the port was chosen.
    fn offers(&self, port: &u16) -> bool {
        self.hops.binary_search(port).is_ok()
    }

    /// Puts up to `count` different hops into `sample`, in random order.
    fn sample(&self, count: usize, sample: &mut Vec<u16>, rng: &mut Rng) {
        sample.clear();
        while sample.len() < count.min(self.hops.len()) {
            sample.extend(Some(self.random_hop(rng)).filter(|hop| !sample.contains(hop)));
        }
    }
}

/// The part of one switch that picks ports.
pub(super) trait Router: Send {
    /// One of the fork's hops, or `None` to leave this frame to the hash.
    fn choose(&mut self, frame: &Frame, fork: &Fork) -> Option<u16>;

    /// `frame` begins to leave through `ports[port]`.
    fn on_departure(&mut self, _: &mut Frame, _port: u16, _now: Time, _ports: &[OutputPort]) {}
}
