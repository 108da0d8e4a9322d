//! Tells a longer route from a queue: a queue follows the window, and distance does not.

/// How far the window must have moved, up or down.
const WINDOW_RATIO: f64 = 1.5;
/// Enough for that move to have shown in a queue.
const ROUNDS_TO_SHOW: u64 = 4;

/// A stretch in which the delay has stayed level.
pub(super) struct Plateau {
    delay: f64,
    window: f64,
    moved_in_round: Option<u64>,
}

impl Plateau {
    pub(super) fn new(delay: f64, window: f64) -> Self {
        Self { delay, window, moved_in_round: None }
    }

    pub(super) fn holds(&self, delay: f64, tolerance: f64) -> bool {
        (delay - self.delay).abs() <= tolerance
    }

    /// A move of less than a `packet` may change nothing that is sent.
    pub(super) fn is_distance(&mut self, window: f64, packet: f64, round: u64) -> bool {
        let (less, more) = (window.min(self.window), window.max(self.window));
        if more > less * WINDOW_RATIO && more > less + packet {
            self.moved_in_round.get_or_insert(round);
        }
        self.moved_in_round.is_some_and(|moved| round >= moved + ROUNDS_TO_SHOW)
    }
}
