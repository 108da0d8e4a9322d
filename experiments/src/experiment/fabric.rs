//! From `[fabric]` to how the switches behave.

use std::sync::Arc;

use spraynet_files::config::Problem;
use spraynet_sim::topology::Topology;
use spraynet_sim::{EcnRange, Fabric, QueueKind, Routing, RoutingKind, SharedBuffer, Switching};

use super::Draft;
use crate::config::{self, Ecn, Queue};

const DEFAULT_ALPHA: f64 = 1.0;

impl Draft<'_> {
    pub(super) fn fabric(&mut self, topology: Arc<Topology>) -> Result<Fabric, Problem> {
        let (asked, payload) = (switching(&self.config.fabric), self.config.largest_payload());
        let build = |switching: Switching| {
            let key = format!("{topology:p} {switching:?} {payload}");
            let make = || Fabric::new(topology.clone(), switching, payload);
            self.shared
                .fabrics
                .get(key, make)
                .map_err(|error| self.blame(error.key, &error.message))
        };
        let mut fabric = build(asked)?;
        if let (Some(Ecn { min, max }), Some(default)) =
            (self.config.fabric.ecn, fabric.switching().ecn)
        {
            let (min, max) = (min.unwrap_or(default.min), max.unwrap_or(default.max));
            fabric = build(Switching { ecn: Some(EcnRange { min, max }), ..asked })?;
        }
        self.fill_in_switching(fabric.switching());
        Ok(fabric)
    }

    fn fill_in_switching(&mut self, Switching { buffer, shared, ecn, routing, .. }: Switching) {
        fn is_idle<T>(key: &mut Option<T>, resolved: Option<T>) -> bool {
            std::mem::replace(key, resolved).is_some() && key.is_none()
        }
        let keys = &mut self.config.fabric;
        keys.buffer = buffer;
        let ecn = ecn.map(|ecn| Ecn { min: Some(ecn.min), max: Some(ecn.max) });
        let alpha = shared.map(|shared| shared.alpha);
        let other_routing = "it belongs to another `routing`";
        let idle = [
            ("ecn", is_idle(&mut keys.ecn, ecn), "a droptail queue never marks"),
            ("alpha", is_idle(&mut keys.alpha, alpha), "there is no `shared_buffer`"),
            (
                "adaptive_level",
                is_idle(&mut keys.adaptive_level, routing.adaptive_level),
                other_routing,
            ),
            (
                "drill_samples",
                is_idle(&mut keys.drill_samples, routing.drill_samples),
                other_routing,
            ),
            ("flowlet_gap", is_idle(&mut keys.flowlet_gap, routing.flowlet_gap), other_routing),
            ("conga_period", is_idle(&mut keys.conga_period, routing.conga_period), other_routing),
        ];
        // No error, so that a sweep can compare queues or routings.
        for (key, _, why) in idle.into_iter().filter(|&(_, is_idle, _)| is_idle) {
            let problem = Problem::new(format!("`{key}` has no effect: {why}"));
            self.warnings.push(self.tree.blame(&format!("fabric.{key}"), problem));
        }
    }
}

/// All but `ecn`, either end of which may be left to its default.
fn switching(keys: &config::Fabric) -> Switching {
    let config::Fabric { adaptive_level, drill_samples, flowlet_gap, conga_period, .. } = *keys;
    let kind = match keys.routing {
        config::Routing::Hash => RoutingKind::Hash,
        config::Routing::Adaptive => RoutingKind::Adaptive,
        config::Routing::Drill => RoutingKind::Drill,
        config::Routing::LetFlow => RoutingKind::LetFlow,
        config::Routing::Conga => RoutingKind::Conga,
    };
    let alpha = keys.alpha.unwrap_or(DEFAULT_ALPHA);
    Switching {
        queue: match keys.queue {
            Queue::Droptail => QueueKind::Droptail,
            Queue::Ecn => QueueKind::Ecn,
            Queue::Trimming => QueueKind::Trimming,
        },
        buffer: keys.buffer,
        shared: keys.shared_buffer.map(|size| SharedBuffer { size, alpha }),
        ecn: None,
        pfc: keys.pfc,
        routing: Routing { kind, adaptive_level, drill_samples, flowlet_gap, conga_period },
        flow_cap: keys.flow_cap,
        path_loss: keys.path_loss.0,
    }
}
