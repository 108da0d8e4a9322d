//! Packet spraying in a fixed order, as in UCCL (uccl-project/uccl).

use spraynet_transport::policy::{Context, Definition, LoadBalancer, NoParameters, PathId};

pub(crate) fn definition() -> Definition {
    Definition::balancer(
        "round-robin",
        "Every path in turn, from a random start",
        |_: &NoParameters, cx| RoundRobin { path: cx.random_path() },
    )
}

struct RoundRobin {
    path: PathId,
}

impl LoadBalancer for RoundRobin {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        for _ in 0..cx.path_count() {
            self.path = PathId((self.path.0 + 1) % cx.path_count());
            if cx.is_usable(self.path) {
                break;
            }
        }
        self.path
    }
}
