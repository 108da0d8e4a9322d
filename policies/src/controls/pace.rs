//! What the controls that set a rate have in common.

use spraynet_transport::policy::{Context, Feedback, Limit, LossCause, Outcome};
use spraynet_transport::units::Rate;

/// The window, in bandwidth-delay products, of a control that was made for lossless fabrics and
/// finds itself on another.
const LOSSY_BDPS: f64 = 1.5;

/// A rate between a floor and the link's, in bits per second.
pub(super) struct Pace {
    rate: f64,
    floor: f64,
    line: f64,
    /// None, until a packet is dropped or trimmed.
    window: u64,
}

impl Pace {
    /// Starts at the link's rate. The floor is by default a thousandth of that.
    pub(super) fn new(line: Rate, floor: Option<Rate>) -> Self {
        let floor = or_share(floor, line, 1e-3);
        let line = line.bps() as f64;
        Self { rate: line, floor: floor.min(line), line, window: u64::MAX }
    }

    pub(super) fn rate(&self) -> f64 {
        self.rate
    }

    pub(super) fn line(&self) -> f64 {
        self.line
    }

    pub(super) fn set(&mut self, rate: f64) {
        self.rate = rate.clamp(self.floor, self.line);
    }

    /// Whether a full queue refused this packet. The first that is refused brings in the window.
    pub(super) fn notice_overflow(&mut self, cx: &Context, feedback: &Feedback) -> bool {
        let overflowed = is_overflow(feedback);
        if overflowed {
            self.window = (LOSSY_BDPS * cx.bdp() as f64) as u64;
        }
        overflowed
    }

    pub(super) fn limit(&self) -> Limit {
        paced(self.window, self.rate, self.line)
    }
}

/// A window with a rate. The link itself paces at its own rate, with no timer.
pub(super) fn paced(window: u64, rate: f64, line: f64) -> Limit {
    let limit = Limit::window(window);
    if rate < line { limit.paced(Rate::from_bps(rate as u64)) } else { limit }
}

/// A parameter in bits per second, or by default this share of the link's rate.
pub(super) fn or_share(given: Option<Rate>, line: Rate, share: f64) -> f64 {
    given.map_or(line.bps() as f64 * share, |rate| rate.bps() as f64)
}

/// Whether the packet was trimmed, or lost on a path that is not known to be dead.
pub(super) fn is_overflow(feedback: &Feedback) -> bool {
    match feedback.outcome {
        Outcome::Lost(cause) => cause != LossCause::DeadPath,
        outcome => matches!(outcome, Outcome::Trimmed { .. }),
    }
}
