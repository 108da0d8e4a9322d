//! Guesses whether the application is about to answer a message.
//!
//! If it is, the message's ACK can wait and leave in the same system call as the answer, which
//! takes one call of two off the round trip. A wrong guess delays the ACK until the engine's thread
//! takes over, so it is made only of an application that has come back promptly many times running.

const PROMPT_NANOS: u64 = 20_000;
const STREAK: u8 = 8;
/// Behind more than this, the sender may be waiting for the ACK to send on.
const MAX_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Replies {
    /// When a small message was handed over, if the application has not come back since.
    handed_over: Option<u64>,
    streak: u8,
    is_off: bool,
}

impl Replies {
    /// A turn that received `bytes` has finished a receive.
    pub(super) fn on_message(&mut self, now: u64, bytes: usize) {
        self.handed_over = (bytes <= MAX_BYTES && !self.is_off).then_some(now);
    }

    /// The engine has been sending until `now`, which is not the application's time.
    pub(super) fn on_delay(&mut self, now: u64) {
        self.handed_over = self.handed_over.and(Some(now));
    }

    pub(super) fn expect_none(&mut self) {
        self.is_off = true;
    }

    /// The application has sent or polled.
    pub(super) fn on_call(&mut self, now: u64) {
        if let Some(at) = self.handed_over.take() {
            self.streak = if now - at <= PROMPT_NANOS { STREAK.min(self.streak + 1) } else { 0 };
        }
    }

    pub(super) fn is_expected(&self) -> bool {
        self.handed_over.is_some() && self.streak == STREAK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_prompt_answers_to_small_messages_holds_an_ack_back() {
        let mut replies = Replies::default();
        let mut is_held = |bytes, answer_after| {
            replies.on_message(0, bytes);
            let is_held = replies.is_expected();
            replies.on_call(answer_after);
            assert!(!replies.is_expected());
            is_held
        };
        assert!((0..STREAK).all(|_| !is_held(100, 1000)));
        assert!(!is_held(1 << 20, 1000));
        assert!(is_held(100, 1_000_000));
        assert!(!is_held(100, 1000));
    }

    #[test]
    fn the_time_that_its_ack_took_is_not_held_against_an_answer() {
        let mut replies = Replies { streak: STREAK - 1, ..Replies::default() };
        replies.on_message(0, 100);
        replies.on_delay(PROMPT_NANOS);
        replies.on_call(2 * PROMPT_NANOS);
        assert_eq!(replies.streak, STREAK);
    }

    #[test]
    fn it_can_be_turned_off() {
        let mut replies = Replies { streak: STREAK, ..Replies::default() };
        replies.expect_none();
        replies.on_message(0, 100);
        assert!(!replies.is_expected());
    }
}
