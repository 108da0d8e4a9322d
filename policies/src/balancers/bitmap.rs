//! The bitmap balancer of Ultra Ethernet, by the rules of that consortium's simulator
//! (ultraethernet/uet-htsim).
//!
//! It walks the oblivious order, and a path that met congestion sits out some turns. Without marks
//! it goes by trims and losses alone.

use spraynet_transport::policy::{
    Context, Definition, Feedback, LoadBalancer, LossCause, Outcome, PathId,
};

use super::oblivious::Oblivious;

spraynet_transport::parameters! {
    struct Parameters {
        /// Turns that a mark costs a path.
        mark_penalty: u8 = 1;
        /// Turns that a trim costs, or a drop on a path that delivers later packets.
        trim_penalty: u8 = 4;
        /// Turns that any other loss costs. No path owes more than this.
        max_penalty: u8 = 15;
    }
}

pub(crate) fn definition() -> Definition {
    Definition::balancer(
        "bitmap",
        "Every path in turn, skipping those lately marked, trimmed or lost (Ultra Ethernet)",
        |parameters: &Parameters, cx| Bitmap {
            order: Oblivious::default(),
            penalties: vec![0; cx.path_count().into()].into(),
            parameters: parameters.clone(),
        },
    )
}

struct Bitmap {
    order: Oblivious,
    penalties: Box<[u8]>,
    parameters: Parameters,
}

impl LoadBalancer for Bitmap {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        let first = self.order.pick(cx);
        let Some(left) = self.penalties[first.index()].checked_sub(1) else { return first };
        // Only the first path skipped pays, so penalties last longer when many paths have one.
        self.penalties[first.index()] = left;
        let mut others = (0..cx.path_count()).map(|_| self.order.pick(cx));
        others.find(|path| self.penalties[path.index()] == 0).unwrap_or(first)
    }

    fn on_feedback(&mut self, _: &mut Context, feedback: &Feedback) {
        let Parameters { mark_penalty, trim_penalty, max_penalty } = self.parameters;
        let turns = match feedback.outcome {
            Outcome::Lost(LossCause::Time | LossCause::Timeout) => max_penalty,
            Outcome::Lost(_) | Outcome::Trimmed { last_hop: false, .. } => trim_penalty,
            // A trim on the last hop is no fault of the path, so only its mark counts.
            _ if feedback.marked => mark_penalty,
            _ => return,
        };
        let penalty = &mut self.penalties[feedback.packet.path.index()];
        *penalty = penalty.saturating_add(turns).min(max_penalty);
    }
}
