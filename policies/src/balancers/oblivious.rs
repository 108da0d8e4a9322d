//! Oblivious spraying in the form of the Ultra Ethernet simulator (ultraethernet/uet-htsim).
//!
//! A counter is XORed with a mask that is drawn anew for each pass. So every path is used once a
//! pass, and two flows do not stay in step.

use spraynet_transport::policy::{Context, Definition, LoadBalancer, NoParameters, PathId};

pub(crate) fn definition() -> Definition {
    Definition::balancer(
        "oblivious",
        "Every path in turn, in a shuffled order, whatever their state",
        |_: &NoParameters, _| Oblivious::default(),
    )
}

#[derive(Default)]
pub(crate) struct Oblivious {
    counter: u16,
    mask: u16,
}

impl LoadBalancer for Oblivious {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        let span = cx.path_count().next_power_of_two();
        // The rest of this pass and all of the next meet every path.
        for _ in 0..2 * u32::from(span) {
            if self.counter == 0 {
                self.mask = cx.rng().below(span.into()) as u16;
            }
            let path = PathId(self.counter ^ self.mask);
            self.counter = (self.counter + 1) & (span - 1);
            if cx.is_usable(path) {
                return path;
            }
        }
        cx.random_path()
    }
}
